"""Coverage on skewed and rare columns, where a survey can miss the rows that matter.

python -m benchmarks.interactions.hard_cases [first seed] [runs] [budget]

Each run has its own table of 9 columns and 400 rows. Without a budget, sampling stops by default.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import surewhy as sw
from benchmarks.interactions import truth
from benchmarks.interactions.cases import upper

SIZE = (401, 9)
SHAPES = {
    "normal": lambda rng: rng.normal(size=SIZE),
    "lognormal 1.5": lambda rng: rng.lognormal(0, 1.5, SIZE),
    "Pareto 1.5": lambda rng: rng.pareto(1.5, SIZE),
    "zero-inflated": lambda rng: (
        rng.lognormal(0, 1, SIZE) * (rng.random(SIZE) < np.repeat([0.2, 0.9], [5, 4]))
    ),
}
MODELS = {
    "products": lambda x: x[:, 0] * x[:, 1] + x[:, 2] * x[:, 5] * x[:, 6] / 3 + x.sum(axis=1),
    "ratio": lambda x: (x[:, 0] + x[:, 5] - x[:, 2]) / (0.5 + np.abs(x[:, 3] + x[:, 6])),
    "rules": lambda x: (
        2.0 * (x[:, [0, 5, 6]] > 0.5).all(axis=1) + (x[:, 2] > 1.5) * (x[:, 7] < 1) + x[:, 8] / 9
    ),
    "saturating": lambda x: expit(x @ np.linspace(-1, 1, 9) + np.tanh(x[:, 0] * x[:, 7])),
    "maximum": lambda x: x.max(axis=1),
}


def one_run(model, shape, seed, budget):
    """The coverage of the pairs that are not zero, and of the main effects. Exact runs do not count."""
    row, *background = shape(np.random.default_rng(seed))
    with warnings.catch_warnings(action="ignore", category=sw.PrecisionWarning):
        found = sw.interactions(model, row, np.array(background), budget=budget, rng=seed)[0]
    exact = truth.by_enumeration(model, row, np.array(background), main_effects=True)
    if found.status == "exact":
        return {"pairs": [], "main effects": [], "calls": [found.n_evaluations]}
    covered = np.abs(found.values - exact) <= found.half_width + 1e-9
    return {
        "pairs": upper(covered)[np.abs(upper(exact)) > 1e-9].tolist(),
        "main effects": covered.diagonal()[np.abs(exact.diagonal()) > 1e-9].tolist(),
        "calls": [found.n_evaluations],
    }


if __name__ == "__main__":
    first, runs, budget = (*map(int, sys.argv[1:]), *(1000, 10, None)[len(sys.argv) - 1 :])
    cells = {
        (model, shape): pd.DataFrame(
            [one_run(MODELS[model], SHAPES[shape], seed, budget) for seed in range(first, first + runs)]
        )
        .sum()
        .map(np.mean)
        for model in MODELS
        for shape in SHAPES
    }
    table = pd.DataFrame(cells).T
    print(table.unstack().to_string(float_format="{:.3g}".format), table.mean().to_string(), sep="\n")
