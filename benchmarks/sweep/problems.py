"""Synthetic tables of any size, with models whose Shapley values are known exactly."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.tabular.truth import tree_values

BACKGROUND_ROWS = 100  # so that the peers, which cannot afford more, have no error from a cut


def table(rows, columns, seed):
    return np.random.default_rng(seed).normal(0.3, 1, (rows, columns)).astype(np.float32).astype(np.float64)


class FreeModel:
    """A linear term with a few strong features, plus products of three. It costs next to nothing."""

    def __init__(self, columns):
        rng = np.random.default_rng(columns)
        self.weights = rng.normal(size=columns) / np.arange(1, columns + 1) ** 0.7
        self.triples = [rng.choice(min(columns, 12), 3, replace=False) for _ in range(4)]

    def __call__(self, rows):
        x = np.asarray(rows)
        return x @ self.weights + sum(x[:, i] * x[:, j] * x[:, k] for i, j, k in self.triples) / 4

    def truth(self, rows, background):
        values = self.weights * (rows - background.mean(axis=0))
        x, b = rows[:, None], background[None]
        for triple in self.triples:
            for i, j, k in (np.roll(triple, shift) for shift in range(3)):
                others = (x[..., j] * x[..., k] + b[..., j] * b[..., k]) / 3
                others += (x[..., j] * b[..., k] + b[..., j] * x[..., k]) / 6
                values[:, i] += ((x[..., i] - b[..., i]) * others).mean(axis=1) / 4
        return values


class BoostedModel:
    """LightGBM, fitted to the free model."""

    def __init__(self, columns):
        from lightgbm import LGBMRegressor

        train = table(2000, columns, seed=2)
        self.trees = LGBMRegressor(n_jobs=1, verbose=-1, max_bin=31).fit(train, FreeModel(columns)(train))

    def __call__(self, rows):
        return self.trees.booster_.predict(np.asarray(rows), num_threads=1)

    def truth(self, rows, background):
        return tree_values(self.trees, rows, background)


class OpenModel(BoostedModel):
    """The same, but surewhy gets the booster itself and not a function around it."""


@cache
def model_for(name, columns):
    return {"free": FreeModel, "LightGBM": BoostedModel, "read": OpenModel}[name](columns)


def names(matrix):
    return [f"x{j}" for j in range(matrix.shape[1])]


CONTAINERS = {
    "array": np.asarray,
    "pandas": lambda matrix: pd.DataFrame(matrix, columns=names(matrix)),
    "polars": lambda matrix: pl.DataFrame(matrix, names(matrix), orient="row"),
}
