"""The error of the pairs, and the coverage and width of their 95% intervals.

python -m benchmarks.interactions.accuracy games|tables [group] [seeds] [--rivals] [--default-stop]

--rivals adds the gain on each case's best peer, for up to 32 features. With 64 they take many minutes a case.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import surewhy as sw
from benchmarks.baseline.accuracy import geometric_mean
from benchmarks.baseline.peers import relative_error
from benchmarks.interactions import cases
from benchmarks.interactions.peers import peer_errors
from benchmarks.tabular.cases import Counted


def runs(case, budget, seeds, first_seed=1000):
    masker = case.background if case.family == "tables" else sw.Array(0)
    for seed in range(first_seed, first_seed + seeds):
        model = Counted(case.function)
        with warnings.catch_warnings(action="ignore", category=sw.PrecisionWarning):
            row = sw.interactions(model, case.row, masker, budget=budget, rng=seed)[0]
        # A table's budget leaves out the one pass over its background, and the checks of the model.
        assert budget is None or model.inputs <= budget + 3 * len(case.background) * (case.family == "tables")
        yield row


def measure(case, budget, seeds):
    """Coverage is over the pairs whose value is not zero, and over the ten strongest."""
    rows, counted = list(runs(case, budget, seeds)), np.abs(case.pairs) > 1e-12
    errors = np.array([cases.upper(row.values) - case.pairs for row in rows])
    halves = np.array([cases.upper(row.half_width) for row in rows])
    covered = np.abs(errors) <= halves + 1e-12
    return {
        "exact": all(row.status == "exact" for row in rows),
        "calls": np.mean([row.n_evaluations for row in rows]),
        "error": np.mean([relative_error(case.pairs + error, case.pairs) for error in errors]),
        "coverage": covered[:, counted].mean(),
        "strongest": covered[:, np.argsort(-np.abs(case.pairs))[:10]].mean(),
        "width": np.sqrt(np.mean(halves**2) / (np.mean(errors**2) or 1)) / 1.96,
    }


def main(arguments):
    lines = []
    for case in getattr(cases, arguments.kind)(arguments.group):
        for place, budget in enumerate([None] if arguments.default_stop else case.budgets):
            if (line := measure(case, budget, arguments.seeds)).pop("exact"):
                continue
            if arguments.rivals and case.family in ("tables", "text, images") and len(case.row) <= 32:
                best, error = min(peer_errors(case, budget).items(), key=lambda item: item[1])
                line |= {"best peer": best, "gain": error / line["error"]}
            lines.append({"case": case.name, "family": case.family, "budget": place} | line)
    lines = pd.DataFrame(lines)
    print(lines.drop(columns="family").to_string(index=False, float_format="{:.3g}".format))
    wanted = {
        "error": geometric_mean,
        "coverage": ["mean", "min"],
        "strongest": "mean",
        "width": geometric_mean,
    }
    wanted |= {"gain": [geometric_mean, "min"]} if "gain" in lines else {}
    print(lines.groupby(["family", "budget"]).agg(wanted).to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["games", "tables"])
    parser.add_argument("group", nargs="?", default="heldout")
    parser.add_argument("seeds", nargs="?", type=int, default=4)
    for flag in ("--default-stop", "--rivals"):
        parser.add_argument(flag, action="store_true")
    main(parser.parse_args())
