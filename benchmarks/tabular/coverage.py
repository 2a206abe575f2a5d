"""Do 95% intervals cover the truth, is `top` right, and is `samples_to_go` near the true need?

python -m benchmarks.tabular.coverage [--methods shapley lime] [--tables german] [--held-out] [--intervals N]
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import surewhy as sw
from benchmarks.tabular.cases import add_table_options, cases
from benchmarks.tabular.lime_truth import continuous_truth, lime_truth
from benchmarks.tabular.truth import ROWS, shapley_truth

METHODS = {
    "shapley": ("shapley", shapley_truth),
    "bayesshap": ("bayesshap", shapley_truth),
    "lime": ("lime", lime_truth),
    "bayeslime": ("bayeslime", lime_truth),
    "continuous": (sw.Lime(continuous=True), continuous_truth),
}
TOP = 3


def measure(case, name, intervals):
    """One record per stopping rule."""
    method, find_truth = METHODS[name]
    truth, d = find_truth(case), case.width
    small, pilot, large = 40 * d, 100 * d, 240 * d
    seeds = range(-(-intervals // (ROWS * d)))

    def runs(rows=slice(ROWS), **goal):
        with warnings.catch_warnings(action="ignore", category=sw.PrecisionWarning):
            return [
                sw.explain(case.predict, case.rows[rows], case.background, method=method, rng=seed, **goal)
                for seed in seeds
            ]

    results = {"small": runs(budget=small), "large": runs(budget=large), "default": runs()}
    results["top"] = runs(top=TOP, budget=2 * large)
    pilots = runs(budget=pilot)
    # Each row's goal is half the width that its pilot typically has. Its true need is what runs that
    # start afresh with that goal spend, so it owes nothing to the pilot's forecast.
    goals = np.median([(e.high - e.values).max(axis=1) for e in pilots], axis=0) / 2
    sampled = np.flatnonzero(goals > 0)
    by_row = {row: runs(slice(row, row + 1), within=goals[row]) for row in sampled}

    records = {rule: _coverage(found, truth) for rule, found in results.items()}
    together = [[one[0] for one in run] for run in zip(*by_row.values(), strict=True)]
    records["within"] = _coverage(together, truth[sampled])
    ratios = [
        e[row].samples_to_go(goals[row]) / (np.median([f[0].n_evaluations for f in fresh]) - pilot)
        for row, fresh in by_row.items()
        for e in pilots
    ]
    records["within"] |= {"forecasts": len(ratios), "near": sum(1 / 1.5 <= ratio <= 1.5 for ratio in ratios)}
    records["within"]["forecast_ratio"] = np.median(ratios) if ratios else np.nan
    right = [
        set(np.argsort(-np.abs(one.values))[:TOP]) == set(np.argsort(-np.abs(true))[:TOP])
        for e in results["top"]
        for one, true in zip(e, truth, strict=True)
        if one.top_status == "settled"
    ]
    records["top"] |= {"settled": len(right), "right": sum(right)}
    return [{"method": name, "case": str(case), "rule": rule, **record} for rule, record in records.items()]


def _coverage(results, truth):
    """Over sampled values whose truth is not zero; the others would be covered for free."""
    if not results:
        return {"intervals": 0, "covered": 0}
    errors = np.array([[row.values for row in e] for e in results]) - truth
    half_widths = np.array([[row.half_width for row in e] for e in results])
    counted = (half_widths > 0) & (np.abs(truth) > 1e-7)
    if not counted.any():
        return {"intervals": 0, "covered": 0}
    errors, half_widths = errors[counted], half_widths[counted]
    return {
        "intervals": len(errors),
        "covered": (np.abs(errors) <= half_widths).sum(),
        "width": np.sqrt(np.mean(half_widths**2) / np.mean(errors**2)) / 1.96,
        "inputs": np.mean([row.n_evaluations for e in results for row in e]),
    }


def summarise(records):
    records = records[records["intervals"] > 0].assign(coverage=lambda t: t["covered"] / t["intervals"])
    by_rule = records.groupby(["method", "rule"], sort=False).agg(
        covered=("covered", "sum"),
        intervals=("intervals", "sum"),
        worst_cell=("coverage", "min"),
        median_width=("width", "median"),
        widest=("width", "max"),
        inputs=("inputs", "median"),
    )
    by_rule.insert(0, "coverage", by_rule.pop("covered") / by_rule["intervals"])
    by_case = records.groupby(["method", "case"], sort=False)[["covered", "intervals"]].sum()
    sums = records.groupby("method", sort=False).sum(numeric_only=True)
    by_method = pd.DataFrame(
        {
            "coverage": sums["covered"] / sums["intervals"],
            "worst_case": (by_case["covered"] / by_case["intervals"]).groupby("method").min(),
            "top_right": sums["right"] / sums["settled"],
            "settled": sums["settled"],
            "to_go_within_1.5x": sums["near"] / sums["forecasts"],
            "to_go_ratio": records.groupby("method")["forecast_ratio"].median(),
        }
    )
    doubtful = records[(records["coverage"] < 0.92) | (records["width"] > 1.5)]
    print(by_rule.round(3).to_string(), by_method.round(3).to_string(), sep="\n\n")
    print("\nCells under 92% or over 1.5x as wide as the error warrants:")
    print(
        doubtful[["method", "case", "rule", "intervals", "coverage", "width"]].round(3).to_string(index=False)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    add_table_options(parser)
    parser.add_argument("--intervals", type=int, default=1000, help="per case and stopping rule")
    parser.add_argument("--csv", help="also write every cell to this file")
    arguments = parser.parse_args()
    records = pd.DataFrame(
        record
        for name in arguments.methods
        for case in cases(arguments.tables, (100, None) if name == "shapley" else (None,))
        for record in measure(case, name, arguments.intervals)
    )
    if arguments.csv:
        records.to_csv(arguments.csv, index=False)
    summarise(records)


if __name__ == "__main__":
    main()
