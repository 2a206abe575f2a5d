"""Rank the gaps to the best model-agnostic peer at equal error, and to the model's own time.

OMP_NUM_THREADS=1 python -m benchmarks.sweep [FEATURE ...]

surewhy runs at its defaults. The error it reaches is each peer's target.
"""

import sys
import warnings

import pandas as pd

from benchmarks.sweep import documents, jobs, tables
from benchmarks.tabular.cases import geometric_mean

# For each feature: (model, features, rows).
CELLS = {
    tables.shapley: [
        *(("free", 5, rows) for rows in (1, 1000, 100_000)),
        *(("free", 50, rows) for rows in (1, 200)),
        ("free", 500, 1),
        ("free", 2000, 1),
        *(("LightGBM", columns, rows) for columns in (5, 50) for rows in (1, 50)),
        ("LightGBM", 500, 1),
        *(("read", columns, rows) for columns in (5, 50) for rows in (1, 1000)),
        ("read", 500, 1),
    ],
    tables.long_strings: [("free", 30, 10)],
    tables.lime: [("free", 5, 1), ("free", 50, 1), ("free", 50, 50), ("free", 500, 1), ("LightGBM", 50, 20)],
    tables.bayeslime: [("free", 50, 10), ("LightGBM", 50, 10)],
    tables.bayesshap: [("free", 50, 10), ("LightGBM", 50, 10)],
    documents.text: [("free", 30, 1), ("free", 300, 1)],
    documents.image: [("free", 16, 1), ("free", 64, 1)],
    tables.counterfactuals: [("free", 5, 1), ("free", 50, 100), ("LightGBM", 50, 20), ("free", 2000, 1)],
    jobs.reasons: [("free", 5, 1000), ("LightGBM", 50, 20), ("read", 50, 1), ("read", 50, 20_000)],
    jobs.interactions: [("free", 5, 10), ("LightGBM", 20, 1), ("read", 50, 1000)],
    jobs.plots: [("free", 5, 10), ("read", 50, 20_000)],
    jobs.report: [("free", 5, 10), ("read", 50, 2000)],
    jobs.real_rows: [("free", 5, 500), ("LightGBM", 50, 5000)],
    jobs.background: [("free", 5, 500), ("LightGBM", 50, 5000)],
    jobs.stability: [("free", 5, 2), ("LightGBM", 50, 5)],
    jobs.faithfulness: [("free", 5, 5), ("LightGBM", 50, 20)],
    jobs.recourse: [("free", 5, 40), ("LightGBM", 50, 40)],
    jobs.disparity: [("free", 5, 500), ("LightGBM", 50, 5000)],
    jobs.monotone: [("free", 5, 500), ("LightGBM", 50, 5000)],
    jobs.attributions: [("free", 5, 50), ("read", 50, 2000)],
    jobs.scaffolding: [("free", 5, 500), ("LightGBM", 50, 500), ("free", 500, 5000)],
}
NAMES = {
    cell: name
    for module in (tables, documents, jobs)
    for name, cell in vars(module).items()
    if callable(cell)
}


def main():
    warnings.simplefilter("ignore")
    list(jobs.interactions("read", 5, 1))  # loading numba is an import, which the peers are not charged for
    records = pd.DataFrame(
        {"feature": NAMES[cell], "model": model, "features": features, "rows": rows} | record
        for cell, sizes in CELLS.items()
        if NAMES[cell] in (sys.argv[1:] or NAMES.values())
        for model, features, rows in sizes
        for record in cell(model, features, rows)
    )
    records["gain"] = records.get("its seconds", float("nan")) / records["seconds"]
    print(
        records.sort_values(["gain", "in model"]).to_string(
            index=False, float_format="{:.3g}".format, na_rep=""
        )
    )
    gains = records["gain"].dropna()
    if len(gains):
        print(
            f"\n{(gains < 1).sum()} of {len(gains)} cells are slower; mean gain {geometric_mean(gains):.1f}"
        )


if __name__ == "__main__":
    main()
