"""Switch off each part of the table estimators, or vary its constant, and see what it was worth.

python -m benchmarks.tabular.ablation [--methods shapley] [--only "cosines"] [--held-out] [--runs 4]

Each line gives the mean squared error on real tables at equal inputs, as a multiple of the full
estimator's: over all cases, and for the model or the table that loses most. It then gives the coverage on
simulated tables at the default stop, pooled and for the worst shape or model, and the inputs and error there.
"""

import argparse

import numpy as np
import pandas as pd

import surewhy as sw
from benchmarks.tabular import hard_cases
from benchmarks.tabular.cases import HELD_OUT, TUNED_ON, Case, geometric_mean
from benchmarks.tabular.parts import PARTS, without


def errors(name, tables, runs):
    """Each row's variance over seeds, which is its mean squared error but for a far smaller bias."""
    found = {}
    for table in tables:
        for model, size, per_column in (
            ("forest", None, 100),
            ("lightgbm", None, 400),
            ("logistic", None, 200),
            ("mlp", 100, 1500),
            ("mlp", 20, 1500),  # near enumeration
        ):
            case = Case(table, model, size)
            options = {"method": hard_cases.METHODS[name], "budget": per_column * min(case.width, 20)}
            values = [
                sw.explain(case.predict, case.rows[:3], case.background, rng=seed, **options).values
                for seed in range(runs)
            ]
            found |= {
                (table, model, size or 0, row): one
                for row, one in enumerate(np.var(values, axis=0).sum(axis=1))
            }
    return pd.Series(found)[lambda each: each > 1e-20]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=list(PARTS), choices=PARTS)
    parser.add_argument("--only", nargs="+", help="the parts to switch off")
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument(
        "--runs", type=int, default=4, help="seeds for a real case; half as many tables a cell"
    )
    arguments = parser.parse_args()
    tables, grid = (HELD_OUT, hard_cases.HELD_OUT) if arguments.held_out else (TUNED_ON, hard_cases.DESIGN)
    for name in arguments.methods:
        parts = [part for part in PARTS[name] if part in (arguments.only or [part])]
        # The default stop is dear for the surrogates, so they get a fixed budget.
        budget = None if name == "shapley" else 4000
        for part in (None, *parts):
            with without(name, part):
                error = errors(name, tables, arguments.runs)
                runs = hard_cases.study(name, grid, arguments.runs // 2, 500, budget=budget)
            runs = runs[runs["intervals"] > 0]
            totals = np.array([geometric_mean(runs["inputs"]), geometric_mean(runs["error"] + 1e-9)])
            if part is None:
                full, full_totals = error, totals
            ratios = (error / full).dropna()
            groups = pd.concat([ratios.groupby(level=level).agg(geometric_mean) for level in (0, 1)])
            sums = [runs.groupby(key)[["covered", "intervals"]].sum() for key in ("shape", "model")]
            coverage = pd.concat([one["covered"] / one["intervals"] for one in sums])
            inputs, simulated = totals / full_totals
            print(
                f"{name:9} {part or 'all parts':21} error {geometric_mean(ratios):.2f},"
                f" {groups.max():.2f} ({groups.idxmax()});"
                f" simulated: cover {runs['covered'].sum() / runs['intervals'].sum():.1%},"
                f" {coverage.min():.1%} ({coverage.idxmin()}), inputs {inputs:.2f}, error {simulated:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
