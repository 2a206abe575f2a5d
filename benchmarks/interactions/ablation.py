"""The squared error of the pairs without each part of their estimators, relative to that with it.

python -m benchmarks.interactions.ablation games|tables [group] [seeds] [--constants]

--constants also halves and doubles each constant of the estimators for tables.
"""

import argparse

import numpy as np
import pandas as pd

from benchmarks.baseline import ablation
from benchmarks.baseline.accuracy import geometric_mean
from benchmarks.interactions import cases
from benchmarks.interactions.accuracy import measure
from surewhy.attribution.estimators.gaussian_process import kernel_fitting
from surewhy.attribution.estimators.interactions import row_pairs, second_differences, stars

GAMES = {name: ablation.PARTS[name] for name in ("focused sampling", "warped process")}
GAMES["strong pairs"] = [(kernel_fitting, "_PAIR_EVIDENCE", np.inf)]
TABLES = {
    "guesses": [
        (second_differences, "saturation", lambda centres, _, index: np.zeros((len(centres), len(index))))
    ],
    "Neyman allocation": [
        (
            second_differences.SecondDifferences,
            "variances",
            lambda self: np.ones((2, len(self._index))) * [[0], [1]],
        )
    ],
    "solving rows": [(row_pairs, "_FEWEST_PER_TERM", 1e9)],
    "the ridge": [(row_pairs, "_FEWEST_PER_TERM", 1.5)],
}
CONSTANTS = {
    second_differences: ("_PRIOR_DRAWS", "_UNSEEN_DRAWS", "_FEATURE_PRIOR_DRAWS"),
    stars: ("_FIRST_PAIRS",),
    row_pairs: ("_FEWEST_PER_TERM", "_RIDGE"),
}


def measured(chosen, places, seeds):
    row_pairs._even_regression.cache_clear()
    return pd.DataFrame(
        {"family": case.name.split("_")[1]} | measure(case, case.budgets[place], seeds)
        for case in chosen
        for place in places
    )


def main(arguments):
    chosen, variants, places = list(getattr(cases, arguments.kind)(arguments.group)), GAMES, [0]
    if arguments.kind == "tables":
        variants, places = dict(TABLES), [0, 1]
        for module, names in CONSTANTS.items() if arguments.constants else ():
            for name in names:
                variants |= {f"{name} x {k}": [(module, name, k * getattr(module, name))] for k in (0.5, 2)}
    reference = measured(chosen, places, arguments.seeds)
    for label, settings in variants.items():
        with ablation.applied(settings):
            lines = measured(chosen, places, arguments.seeds)
        ratios = (lines["error"] / reference["error"])[~reference["exact"]]
        by_family = ratios.groupby(lines["family"]).agg(geometric_mean).round(2).to_dict()
        print(
            f"{label:28} all {geometric_mean(ratios):.2f}, coverage {lines['coverage'].mean():.3f}",
            by_family,
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["games", "tables"])
    parser.add_argument("group", nargs="?", default="heldout")
    parser.add_argument("seeds", nargs="?", type=int, default=2)
    parser.add_argument("--constants", action="store_true")
    main(parser.parse_args())
