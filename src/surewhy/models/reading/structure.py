"""What is read from a model, in one form for every library."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.models.model import Model

MOST_NODES = 500_000  # a larger forest is quicker to sample


@dataclass(frozen=True, eq=False)
class Tree:
    """Arrays by node, with the root first. A number goes left if it is at most the threshold."""

    left: Ints  # negative at a leaf
    right: Ints
    column: Ints
    threshold: Floats
    missing_left: Bools
    values: Floats  # (nodes, width): what a leaf adds to the scores from `first_score` on
    first_score: int = 0
    left_levels: Mapping[int, Ints] = field(default_factory=dict)  # by node, in place of a threshold


@dataclass(frozen=True, eq=False)
class Trees:
    trees: Sequence[Tree]
    n_scores: int

    @property
    def columns_read(self) -> Ints:
        return np.unique(
            np.concatenate([np.empty(0, np.intp), *(one.column[one.left >= 0] for one in self.trees)])
        )


@dataclass(frozen=True, eq=False)
class Linear:
    coefficients: Floats  # (columns, scores)

    @property
    def n_scores(self) -> int:
        return self.coefficients.shape[1]

    @property
    def columns_read(self) -> Ints:
        return np.flatnonzero(self.coefficients.any(axis=1))


@dataclass(frozen=True, eq=False)
class Structure:
    """A model's additive scores, up to a constant: its log-odds, its prediction or a forest's probability."""

    parts: Trees | Linear
    # From a batch to the array or sparse matrix that `parts` splits or multiplies.
    matrix: Callable[[Any], Any]
    absent: float = 0.0  # what a sparse matrix's empty cells stand for
    steps: tuple[Any, ...] = ()  # the fitted transformers that the batch goes through first
    last: Model | None = None  # what the model makes of the transformed batch, where that is one call

    def transformed(self, batch: Any) -> Any:
        for step in self.steps:
            batch = step.transform(batch)
        return batch

    def dense(self, transformed: Any, columns: Ints) -> Floats:
        """Some columns of the matrix."""
        matrix = self.matrix(transformed)
        if not hasattr(matrix, "tocsr"):
            return (matrix if matrix.shape[1] == len(columns) else matrix[:, columns]).astype(
                np.float64, copy=False
            )
        stored = matrix.tocsr()[:, columns].tocoo()
        cells = np.full(stored.shape, self.absent)
        cells[stored.row, stored.col] = stored.data
        return cells


def as_matrix(batch: Any, dtype: Any = np.float64, levels: Mapping[int, Sequence[Any]] | None = None) -> Any:
    """In the precision that a library compares in. A frame's columns in `levels` become level numbers."""
    if hasattr(batch, "tocsr"):
        return batch.astype(dtype)
    if not hasattr(batch, "columns"):
        return np.asarray(batch, dtype=dtype)
    if not levels:
        return (
            batch.to_numpy(dtype, na_value=np.nan)
            if hasattr(batch, "iloc")
            else as_matrix(batch.to_numpy(), dtype)
        )
    matrix, names = np.empty(batch.shape, dtype, order="F"), list(batch.columns)
    numbers = [j for j in range(len(names)) if j not in levels]
    if numbers:
        matrix[:, numbers] = as_matrix(batch[[names[j] for j in numbers]], dtype)
    for j, known in levels.items():
        matrix[:, j] = _positions(batch[names[j]], known)
    return matrix


def _positions(column: Any, levels: Sequence[Any]) -> Floats:
    import pandas as pd

    levels = levels or column.cat.categories  # where the model's are not known, the frame's may be the same
    positions = pd.Index(levels).get_indexer(column.array if hasattr(column, "iloc") else column.to_list())
    return np.where(positions < 0, np.nan, positions)


def set_bits(words: Any) -> Ints:
    """The members of a bitset that is held in 32-bit words."""
    return np.flatnonzero(np.unpackbits(np.array(words, "<u4").view(np.uint8), bitorder="little"))
