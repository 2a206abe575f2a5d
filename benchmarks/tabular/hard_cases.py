"""Coverage of 95% intervals on skewed columns and rare effects, against exact truth.

python -m benchmarks.tabular.hard_cases [--methods shapley lime] [--held-out] [--tables 16] [--top]

Every column shape is crossed with every model. A miss is *excused* if the interval covers the value
without the model's terms that are rarer than the run's detection limit.
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd

import surewhy as sw
from benchmarks.tabular.simulated import HELD_OUT_MODELS, HELD_OUT_SHAPES, MODELS, SHAPES, simulate

METHODS = {
    "shapley": sw.Shapley(),
    "bayesshap": sw.BayesShap(),
    "lime": sw.Lime(),
    "bayeslime": sw.BayesLime(),
    "continuous": sw.Lime(continuous=True),
}
DESIGN = list(product(SHAPES, MODELS))
HELD_OUT = [
    cell for cell in product(SHAPES | HELD_OUT_SHAPES, MODELS | HELD_OUT_MODELS) if cell not in DESIGN
]
TOP = 3


def measure(name, shape, model, seed, **goal):
    """One record per explained row. Values that are zero in truth and in the estimate are not counted."""
    case = simulate(shape, model, seed)
    rows = np.unique(case.rows, axis=0)
    with warnings.catch_warnings(action="ignore", category=sw.PrecisionWarning):
        found = sw.explain(case.model(seed), rows, case.background, method=METHODS[name], rng=seed, **goal)
    for row, one in zip(rows, found, strict=True):
        parts, shares = case.shapley(row) if one.additive else case.lime(row, name == "continuous")
        truth, limit = parts.sum(axis=0), one.detection_limit
        common = (parts * (shares >= limit)).sum(axis=0)
        counted = (one.status != "exact") & ((truth != 0) | (one.values != 0))
        reach = one.half_width + 1e-9 * np.abs(truth).max()
        covered = np.abs(one.values - truth) <= reach
        order, sizes = np.argsort(-np.abs(one.values)), np.abs(truth)
        settled = one.top_status == "settled"
        yield {
            "method": name,
            "shape": shape,
            "model": model,
            "intervals": counted.sum(),
            "covered": (covered & counted).sum(),
            "excused": (~covered & counted & (np.abs(one.values - common) <= reach)).sum(),
            "settled": settled,
            "right": settled and sizes[order[:TOP]].min() >= sizes[order[TOP:]].max(),
            "error": np.sum((one.values - truth) ** 2) / (truth @ truth or 1),
            "inputs": one.n_evaluations,
            "limit": limit,
            "capped": one.status == "budget_exhausted",
        }


def study(name, cells, tables, first_seed=0, **options):
    """Every cell has seeds of its own, so that one odd table does not count in many."""
    every = DESIGN + HELD_OUT
    return pd.DataFrame(
        record
        for cell, table in product(cells, range(tables))
        for record in measure(name, *cell, first_seed + 1000 * every.index(cell) + table, **options)
    )


def by_cell(records):
    cells = records.groupby(["shape", "model"], sort=False)
    sums = cells[["intervals", "covered", "excused"]].sum()
    sums = sums[sums["intervals"] > 0]
    return sums.assign(
        coverage=100 * sums["covered"] / sums["intervals"],
        with_excused=100 * (sums["covered"] + sums["excused"]) / sums["intervals"],
        inputs=cells["inputs"].median(),
    )


def summarise(records):
    cells, sums = by_cell(records), records.sum(numeric_only=True)
    print(cells[["coverage", "inputs"]].unstack(sort=False).to_string(float_format="{:.0f}".format))
    shares = np.cumsum([sums["covered"], sums["excused"]]) / sums["intervals"]
    print(
        f"{records['method'][0]}: {shares[0]:.1%} of {sums['intervals']:,.0f} cover, "
        f"{shares[1]:.1%} with the excused. Worst of {len(cells)} cells: {cells['coverage'].min():.1f}%, "
        f"{cells['with_excused'].min():.1f}% with the excused. Capped: {records['capped'].mean():.1%}. "
        f"Median inputs {records['inputs'].median():,.0f}, detection limit {records['limit'].median():.2g}."
    )
    if sums["settled"]:
        print(f"Settled and right: {sums['right']:.0f} of {sums['settled']:.0f}, in {len(records)} runs.")
    return cells[cells["coverage"] < 92]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    parser.add_argument("--held-out", action="store_true", help="the cells that no constant was set on")
    parser.add_argument("--tables", type=int, default=16, help="per cell, each with four explained rows")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--top", action="store_true", help=f"stop once the top {TOP} are settled")
    parser.add_argument("--budget", type=int)
    arguments = parser.parse_args()
    options = {"top": TOP if arguments.top else None, "budget": arguments.budget}
    for name in arguments.methods:
        cells = HELD_OUT if arguments.held_out else DESIGN
        low = summarise(study(name, cells, arguments.tables, arguments.seed, **options))
        if len(low):
            again = by_cell(study(name, low.index, 4 * arguments.tables, arguments.seed + 100, **options))
            print("Cells under 92%, and the same on four times as many new tables:")
            print(pd.concat([low, again], axis=1).round(1).to_string())
        print(flush=True)


if __name__ == "__main__":
    main()
