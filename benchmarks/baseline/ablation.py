"""The squared error on the design games without each part of the estimator, relative to that with it.

python -m benchmarks.baseline.ablation [parts|constants|nugget|residuals] [seeds] [--games PREFIX]

`constants` halves and doubles each tuned constant instead: one step of a coordinate search.
`nugget` holds the nugget at its prior median, at the large budget.
`residuals` compares the full process with four times as many calls.
"""

import argparse
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.baseline.accuracy import geometric_mean, measure
from benchmarks.baseline.games import load_games
from surewhy.attribution.estimators.gaussian_process import (
    active_learning,
    blend,
    kernel_fitting,
    process,
)

SHARED = ("log sum(b)", "power of b", "log sum(a)", "power of a", "log nugget")


def entry(name, index, value):
    array = getattr(kernel_fitting, name).copy()
    array[index] = value
    return kernel_fitting, name, array


def _fit_to_odd_part(signs, parts, *others):
    return kernel_fitting.fit_kernel(signs, parts * [[1], [0]], *others)


def _at_random(process, signs, emphasis, count):
    return np.random.default_rng(len(process.signs)).permutation(len(signs))[:count]


def _whole_influence(process):
    return process.inverse @ process.cross_covariance


NO_EMPHASIS = blend.Blend, "steepness", lambda self, signs: np.ones(len(signs))
FIXED_NUGGET = entry("_DEVIATIONS", 4, 1e-6)
# The (module, name, value) settings that switch each part off.
PARTS = {
    "focused sampling": [(blend, "most_informative", _at_random)],
    "warped process": [(blend, "_LEAST_WARPED_WEIGHT", np.inf), NO_EMPHASIS],
    "emphasis": [NO_EMPHASIS],
    "known terms out of the stacking": [(process.Process, "reach", property(_whole_influence))],
    "even part in the fit": [(process, "fit_kernel", _fit_to_odd_part)],
    "own factors": [(kernel_fitting, "_OWN_DEVIATION", 1e-6)],
    "importance": [(kernel_fitting, "_FLOOR", 1e6)],
    "linear term": [entry("_MEANS", 2, -25)],
    "triples": [(process, "_FEWEST_FOR_TRIPLES", np.inf)],
    "pairs that lead to triples": [(kernel_fitting, "_PAIR_EVIDENCE", np.inf)],
}
TUNED = {
    kernel_fitting: ("_OWN_DEVIATION", "_FLOOR", "_EVALUATIONS"),
    active_learning: ("_ROUNDS", "_CANDIDATES"),
}


def constants():
    for factor in (0.5, 2):
        for module, names in TUNED.items():
            for name in names:
                value = getattr(module, name)
                moved = round(value * factor) if isinstance(value, int) else value * factor
                yield f"{name} x {factor}", [(module, name, moved)]
        limit = min(kernel_fitting._LIMIT / factor, kernel_fitting._LIMIT)  # so the kernel stays invertible
        deviations = kernel_fitting, "_DEVIATIONS", kernel_fitting._DEVIATIONS * factor
        yield f"_DEVIATIONS x {factor}", [deviations, (kernel_fitting, "_LIMIT", limit)]
        for index, name in enumerate(SHARED):  # a mean moves by one prior deviation
            moved = kernel_fitting._MEANS[index] + np.log2(factor) * kernel_fitting._DEVIATIONS[index]
            yield f"mean {name} {np.log2(factor):+.0f}", [entry("_MEANS", index, moved)]
        for name in ("_PAIR_EVIDENCE", "_TRIPLE_EVIDENCE"):
            yield (
                f"triples' {name} x {factor}",
                [(kernel_fitting, name, getattr(kernel_fitting, name) * factor)],
            )


def applied(settings):
    stack = ExitStack()
    for setting in settings:
        stack.enter_context(patch.object(*setting))
    return stack


def errors(games, budgets, seeds):
    def kind(game):
        return game.name.split("_")[1] if game.family == "trees, networks" else game.family

    return pd.Series(
        {
            (kind(game), game.name, budget): measure(game, "shapley", budget, seeds)["error"]
            for game in games
            for budget in budgets(game)
        }
    )


def report(label, ratios):
    by_kind = (f"{kind} {ratio:.2f}" for kind, ratio in ratios.groupby(level=0).agg(geometric_mean).items())
    print(f"{label:32} all {geometric_mean(ratios):.2f}", *by_kind, sep=" | ", flush=True)


def compare(variants, games, budgets, seeds):
    reference = errors(games, budgets, seeds)  # a mean of more seeds would have a larger logarithm
    for label, settings in variants.items():
        with applied(settings):
            report(label, errors(games, budgets, seeds) / reference)


def main(arguments):
    games, seeds = [game for game in load_games(arguments.games) if game.d <= 64], arguments.seeds
    if arguments.what == "residuals":
        games = [game for game in games if game.d > 32]
        full, later = (errors(games, lambda game, calls=calls: [calls], 1) for calls in (4100, 16_400))
        return report("sampling the residuals", full.droplevel(2) / later.droplevel(2))
    if arguments.what == "nugget":
        narrow = [game for game in games if game.d <= 14]
        return compare({"fitted nugget": [FIXED_NUGGET]}, narrow, lambda game: game.budgets[2:], seeds)
    variants = PARTS if arguments.what == "parts" else dict(constants())
    # Triples are sought only at larger budgets, and are there for boosted trees.
    triples = {label: settings for label, settings in variants.items() if "triples" in label}
    others = {label: settings for label, settings in variants.items() if label not in triples}
    if arguments.what == "parts":
        compare(others, games, lambda game: game.budgets[:2], seeds)
    else:
        compare(others, games, lambda game: [2 * game.budgets[0]], seeds)
    boosted = [game for game in games if "boosted" in game.name]
    return compare(triples, boosted, lambda game: game.budgets[2:], 2 * seeds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "what", nargs="?", default="parts", choices=["parts", "constants", "nugget", "residuals"]
    )
    parser.add_argument("seeds", nargs="?", type=int, default=3)
    parser.add_argument("--games", default="design")
    main(parser.parse_args())
