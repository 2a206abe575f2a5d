"""A linear score, whose Shapley values are its terms less their means."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.models.reading.structure import Linear


class LinearScore:
    """It offers what a `Forest` does."""

    def __init__(self, read: Linear, columns: Ints, owners: Ints) -> None:
        self.coefficients, self.owners = read.coefficients[columns], owners

    def scores(self, matrix: Floats, score: int) -> Floats:
        return matrix @ self.coefficients[:, score]

    def against(self, background: Floats, weights: Floats, most_keys: int, tabled: bool) -> "LinearValues":
        # Measured from one row, so that a constant column gets exactly zero.
        return LinearValues(self, background[0], weights @ (background - background[0]), weights.sum())


@dataclass(frozen=True, eq=False)
class LinearValues:
    linear: LinearScore
    origin: Floats
    weighted_sum: Floats
    weight: float

    def values(self, matrix: Floats, score: int, n_features: int) -> Floats:
        terms = (self.weight * (matrix - self.origin) - self.weighted_sum) * self.linear.coefficients[
            :, score
        ]
        cells = np.arange(len(matrix))[:, None] * n_features + self.linear.owners
        sums: Any = np.bincount(cells.ravel(), terms.ravel(), len(matrix) * n_features)
        return sums.reshape(-1, n_features)

    def pairs(self, matrix: Floats, score: int, n_features: int) -> Floats:
        return np.zeros((len(matrix), n_features * (n_features - 1) // 2))
