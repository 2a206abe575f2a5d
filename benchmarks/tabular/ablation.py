"""Switch off each part of the table estimators, or vary its constant, and see what it was worth.

python -m benchmarks.tabular.ablation [--methods shapley] [--only "cosines"] [--held-out] [--runs 4]

Each line gives the mean squared error on real tables at equal inputs, as a multiple of the full
estimator's: over all cases, and for the model or the table that loses most. It then gives the coverage on
simulated tables at the default stop, pooled and for the worst shape or model, and the inputs and error there.
"""

import argparse
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pandas as pd

import surewhy as sw
from benchmarks.tabular import hard_cases
from benchmarks.tabular.cases import HELD_OUT, TUNED_ON, Case, geometric_mean
from surewhy.attribution.estimators.linear_surrogate import neighbourhoods
from surewhy.attribution.estimators.table_sampling import background_shapley, cells, survey, survey_fit
from surewhy.statistics import least_squares


def _penalties(terms, factor=1e9):
    penalties = cells.PENALTIES.copy()
    penalties[terms] *= factor
    return [(survey_fit, "PENALTIES", penalties)]


def _rows(gap, extremeness, misfit):
    def row_sizes(problem):
        known, gaps = cells.Covariates.of(problem), np.abs(problem.base_outputs - problem.prediction)[:, 0]
        parts = [cells.relative(part) for part in (np.ones(len(gaps)), gaps, known.extremeness, known.misfit)]
        return np.average(parts, axis=0, weights=[1, gap, extremeness, misfit])

    return [(module, "row_sizes", row_sizes) for module in (cells, neighbourhoods)]


SURROGATES = {
    "largest residual": [(least_squares, "_LARGEST", 0)],
    "margin": [(least_squares, "_MARGIN", 1)],
}
PARTS = {
    "shapley": {
        "value covariate": _penalties([0]),
        "cosines": _penalties(slice(1, -2)),
        "output covariates": _penalties([-2, -1]),
        "penalties x 4": _penalties(slice(None), 4),
        "penalties / 4": _penalties(slice(None), 1 / 4),
        "distance weights": [(cells, "_distances", lambda _, differs: differs.astype(np.float32))],
        "gap weights": _rows(0, 1, 1),
        "extremeness weights": _rows(1, 0, 1),
        "misfit weights": _rows(1, 1, 0),
        "all row weights": _rows(0, 0, 0),
        "Neyman allocation": [(survey, "_LEAST_SHARE", 1e6)],
        "even floor": [(survey, "_LEAST_SHARE", 0.01)],
        "within-cell share": [(survey_fit, "_PRIOR_REPEATS", 1e9)],
        "ties allowance": [(survey_fit, "_UNSEEN", 1e-9)],
        "largest term": [(survey_fit, "_LARGEST", 0)],
        "opening / 2": [(background_shapley, "_OPENING_OBSERVATIONS", 12)],
        "row regression": [(background_shapley, "_SHARE_FOR_REGRESSION", 2)],
    },
    "lime": {
        "rare sides": [(neighbourhoods, "_RARE", 0)],
        "far values": [(neighbourhoods, "_FAR", 1e9)],
        "control variates": [(neighbourhoods, "_MOST_CONTROLLED", 0)],
        "control penalty": [(neighbourhoods, "_CONTROL_PENALTY", 0)],
        **SURROGATES,
    },
    "bayesshap": {"row weights": _rows(0, 0, 0), **SURROGATES},
}


def errors(name, tables, runs):
    """Each row's variance over seeds, which is its mean squared error but for a far smaller bias."""
    found = {}
    for table in tables:
        for model, size, per_column in (
            ("forest", None, 100),
            ("lightgbm", None, 400),
            ("logistic", None, 200),
            ("mlp", 100, 1500),
        ):
            case = Case(table, model, size)
            options = {"method": hard_cases.METHODS[name], "budget": per_column * min(case.width, 20)}
            values = [
                sw.explain(case.predict, case.rows[:3], case.background, rng=seed, **options).values
                for seed in range(runs)
            ]
            found |= {(table, model, row): one for row, one in enumerate(np.var(values, axis=0).sum(axis=1))}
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
        parts = {part: how for part, how in PARTS[name].items() if part in (arguments.only or [part])}
        # The default stop is dear for the surrogates, so they get a fixed budget.
        budget = None if name == "shapley" else 4000
        for part, changes in ({"all parts": []} | parts).items():
            with ExitStack() as stack:
                for change in changes:
                    stack.enter_context(patch.object(*change))
                error = errors(name, tables, arguments.runs)
                runs = hard_cases.study(name, grid, arguments.runs // 2, 500, budget=budget)
            runs = runs[runs["intervals"] > 0]
            totals = np.array([geometric_mean(runs["inputs"]), geometric_mean(runs["error"] + 1e-9)])
            if not changes:
                full, full_totals = error, totals
            ratios = (error / full).dropna()
            groups = pd.concat([ratios.groupby(level=level).agg(geometric_mean) for level in (0, 1)])
            sums = [runs.groupby(key)[["covered", "intervals"]].sum() for key in ("shape", "model")]
            coverage = pd.concat([one["covered"] / one["intervals"] for one in sums])
            inputs, simulated = totals / full_totals
            print(
                f"{name:9} {part:21} error {geometric_mean(ratios):.2f},"
                f" {groups.max():.2f} ({groups.idxmax()});"
                f" simulated: cover {runs['covered'].sum() / runs['intervals'].sum():.1%},"
                f" {coverage.min():.1%} ({coverage.idxmin()}), inputs {inputs:.2f}, error {simulated:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
