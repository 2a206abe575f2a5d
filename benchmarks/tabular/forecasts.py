"""Is `samples_to_go` near what a narrower interval then costs?

python -m benchmarks.tabular.forecasts [--methods shapley lime] [--held-out] [--seeds 2] [--within-share 0.5]

A pilot is asked how many more model inputs would halve its widest interval, and `refine` then spends them.
One kind of pilot has 100 inputs per feature, and the other stops at the default precision. The median ratio
of forecast to cost is what `survey_fit._WASTE` is to be divided by. --within-share tries another
`survey_fit._LIKELY_WITHIN`.
"""

import argparse
import warnings

import pandas as pd

import surewhy as sw
from benchmarks.tabular.cases import add_table_options, cases
from surewhy.attribution.estimators.table_sampling import survey_fit

ROWS = 3


def measure(case, method, seed):
    rows, background = case.rows[seed * ROWS : (seed + 1) * ROWS], case.background
    explainer = sw.Explainer(case.predict, background, method=method, rng=seed)
    for pilot, budget in (("budget", 100 * case.width), ("default", None)):
        for row in rows:
            first = explainer.explain(row, budget=budget)
            if first[0].status == "exact":
                continue
            within = first[0].half_width.max() / 2
            finer = sw.refine(first, case.predict, row, background, within=within)[0]
            if finer.status != "budget_exhausted":
                ratio = first[0].samples_to_go(within) / (finer.n_evaluations - first[0].n_evaluations)
                yield {
                    "method": method,
                    "pilot": pilot,
                    "table": case.table,
                    "model": case.model,
                    "ratio": ratio,
                }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=["shapley"])
    parser.add_argument("--seeds", type=int, default=2, help=f"each with {ROWS} new rows")
    parser.add_argument("--within-share", type=float, default=survey_fit._LIKELY_WITHIN)
    add_table_options(parser)
    options = parser.parse_args()
    survey_fit._LIKELY_WITHIN = options.within_share
    with warnings.catch_warnings(action="ignore", category=sw.PrecisionWarning):
        records = pd.DataFrame(
            record
            for method in options.methods
            for case in cases(options.tables, (None,))
            for seed in range(options.seeds)
            for record in measure(case, method, seed)
        )
    records["near"] = records["ratio"].between(1 / 1.5, 1.5)
    for keys in (["method", "table"], ["method", "model"], ["method", "pilot"], ["method"]):
        summary = records.groupby(keys).agg(
            runs=("near", "size"), near=("near", "mean"), ratio=("ratio", "median")
        )
        print(summary.round(2).to_string(header=keys[-1] == "table"))


if __name__ == "__main__":
    main()
