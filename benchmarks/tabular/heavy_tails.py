"""Coverage of 95% Shapley intervals where a few background rows hold most of a column's mean.

python -m benchmarks.tabular.heavy_tails

The model is linear, so a true value is the weight times the input's distance from the background's mean.
"""

import numpy as np
import pandas as pd

import surewhy as sw

WEIGHTS = np.array([1.5, 1.2, 1, 0.8, 0.5, 0.3, 0.2, 0.1])
COLUMNS = {
    "log-normal, sigma 1": lambda rng, shape: rng.lognormal(0, 1, shape),
    "log-normal, sigma 1.5": lambda rng, shape: rng.lognormal(0, 1.5, shape),
    "log-normal, sigma 2": lambda rng, shape: rng.lognormal(0, 2, shape),
    "Pareto, shape 1.5": lambda rng, shape: rng.pareto(1.5, shape),
}
BACKGROUND_ROWS, ROWS, SEEDS, TOP = 3000, 8, 6, 3


def model(rows):
    return rows @ WEIGHTS


def leaders(values):
    return set(np.argsort(-np.abs(values))[:TOP])


def measure(draw, seed):
    rng = np.random.default_rng(seed)
    background, rows = (draw(rng, (count, len(WEIGHTS))) for count in (BACKGROUND_ROWS, ROWS))
    truth = WEIGHTS * (rows - background.mean(axis=0))
    e = sw.explain(model, rows, background, rng=seed)
    right = [
        leaders(row.values) == leaders(true)
        for row, true in zip(sw.explain(model, rows, background, top=TOP, rng=seed), truth, strict=True)
        if row.top_status == "settled"
    ]
    covered = (e.low - 1e-9 <= truth) & (truth <= e.high + 1e-9)
    return {"intervals": truth.size, "covered": covered.sum(), "settled": len(right), "right": sum(right)}


def main():
    runs = pd.DataFrame(
        {"columns": name, **measure(draw, seed)} for name, draw in COLUMNS.items() for seed in range(SEEDS)
    )
    totals = runs.groupby("columns", sort=False).sum()
    print(totals.assign(coverage=totals["covered"] / totals["intervals"]).round(3).to_string())


if __name__ == "__main__":
    main()
