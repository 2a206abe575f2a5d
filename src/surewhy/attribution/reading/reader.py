"""A model's structure beside its background: the matrix that it reads, and whose each column of that is."""

import warnings
from functools import partial
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.maskers.table import Donors
from surewhy.attribution.reading.linear_values import LinearScore, LinearValues
from surewhy.caching import Cache
from surewhy.models.evaluator import batch_capacity
from surewhy.models.model import Model
from surewhy.models.reading.structure import Linear, Structure
from surewhy.models.reading.unwrapping import read_structure, works_by_column
from surewhy.results.explanation import Route
from surewhy.tables.schema import Schema

if TYPE_CHECKING:
    from surewhy.attribution.reading.tree_values import Forest, TreeValues

Scorer: TypeAlias = "Forest | LinearScore"
Values: TypeAlias = "TreeValues | LinearValues"

_MOST_CELLS = 2**26  # of the background's matrix
_MOST_STEPS = 2 * 10**10  # nodes times background rows, which is about 15 seconds' work
_MOST_KEPT = 8


class Reader:
    """Nothing here calls the model, and nothing here has been checked against it.

    A column's *owner* is the feature that it is made from. One-hot columns share one.
    """

    def __init__(self, structure: Structure, columns: Ints, schema: Schema, donors: Donors) -> None:
        self.structure, self.columns, self.donors = structure, columns, donors
        self.route: Route = "coefficients" if isinstance(structure.parts, Linear) else "trees"
        self.by_column = all(map(works_by_column, structure.steps))
        self.weights = np.ones(len(donors.codes)) if donors.weights is None else donors.weights
        self.background = self.matrix(schema, donors.codes)
        self._owners = self._trace(schema, donors.codes, self.background, np.full(len(columns), -1))
        self.known_owners = np.maximum(self._owners, 0)
        self._scorers, self._scores = Cache[Scorer](_MOST_KEPT), dict[int, Floats]()
        self._values = Cache["list[Values] | None"](_MOST_KEPT)

    @classmethod
    def of(cls, model: Model, schema: Schema, donors: Donors) -> Self | None:
        """None for a model that cannot be read, or is too large to be worth it."""
        if (structure := read_structure(model)) is None:
            return None
        columns, n_rows = structure.parts.columns_read, len(donors.codes)
        n_nodes = sum(len(tree.left) for tree in getattr(structure.parts, "trees", ()))
        if not 0 < n_rows * len(columns) <= _MOST_CELLS or n_rows * n_nodes > _MOST_STEPS:
            return None
        try:
            return cls(structure, columns, schema, donors)
        except Exception:  # the model takes these rows in some way that its reading does not
            return None

    def blocks(self, schema: Schema, n_rows: int, copies: int = 1) -> list[slice]:
        """Of rows whose matrix takes little memory."""
        step = batch_capacity(copies * max(schema.row_bytes, 8 * len(self.columns)))
        return [slice(start, start + step) for start in range(0, n_rows, step)]

    def matrix(self, schema: Schema, codes: Floats) -> Floats:
        matrix, structure = np.empty((len(codes), len(self.columns))), self.structure
        with warnings.catch_warnings(action="ignore"):  # the model itself has given them already
            for rows in self.blocks(schema, len(codes)):
                matrix[rows] = structure.dense(
                    structure.transformed(schema.decode(codes[rows].copy())), self.columns
                )
        return matrix

    def owners(self, schema: Schema, codes: Floats, matrix: Floats) -> Ints:
        """A column that the background holds constant shows its owner only when one of these rows moves it.

        Until then any owner gives the same values.
        """
        return np.maximum(self._trace(schema, codes, matrix, self._owners), 0)

    def scorer(self, owners: Ints) -> Scorer:
        return self._scorers.get(owners.tobytes(), partial(self._scorer, owners))

    def scores(self, matrix: Floats, score: int) -> Floats:
        return self.scorer(self.known_owners).scores(matrix, score)

    def background_scores(self, score: int) -> Floats:
        if score not in self._scores:
            self._scores[score] = self.scores(self.background, score)
        return self._scores[score]

    def score_of(self, column: int, n_outputs: int) -> tuple[int, int] | None:
        """The score behind one of the model's outputs, and the sign with which it counts."""
        n_scores = self.structure.parts.n_scores
        if n_scores == n_outputs:
            return column, 1
        return (0, 2 * column - 1) if (n_scores, n_outputs) == (1, 2) else None

    def against(self, owners: Ints, most_keys: int, strata: Ints | None = None) -> "list[Values] | None":
        """Each stratum's part of the values, or without strata the whole. None if it is too large."""

        def prepare() -> list[Values] | None:
            scorer, shares = self.scorer(owners), self.weights / len(self.weights)
            groups = [slice(None)] if strata is None else [strata == one for one in range(strata.max() + 1)]
            parts = [
                scorer.against(self.background[rows], shares[rows], most_keys, strata is None)
                for rows in groups
            ]
            return None if None in parts else [part for part in parts if part]

        return self._values.get((owners.tobytes(), most_keys, strata is None or strata.tobytes()), prepare)

    def _scorer(self, owners: Ints) -> Scorer:
        if isinstance(parts := self.structure.parts, Linear):
            return LinearScore(parts, self.columns, owners)
        from surewhy.attribution.reading.tree_values import Forest  # numba is slow to import

        return Forest(parts, self.columns, owners)

    def _trace(self, schema: Schema, codes: Floats, matrix: Floats, known: Ints) -> Ints:
        """Mix a row that moves a column with the background's first. Each mix gives one bit of its owner."""
        unknown, first = np.flatnonzero(known < 0), self.background[0]
        moves = _differ(matrix[:, unknown], first[unknown])
        if not len(moved := unknown[moves.any(axis=0)]):
            return known
        rows, row_of = np.unique(moves.argmax(axis=0)[moves.any(axis=0)], return_inverse=True)
        masks, owners = separating_masks(len(self.donors)), known.copy()
        owners[moved] = 0
        for bit, mask in enumerate(masks):
            mixed = self.matrix(
                schema, np.where(mask[self.donors.of_column], codes[rows], self.donors.codes[0])
            )
            owners[moved] += _differ(mixed[row_of, moved], first[moved]) << bit
        return np.minimum(owners, len(self.donors) - 1)


def separating_masks(n_features: int) -> Bools:
    """The bits of the features' numbers: for any two features, one of these keeps just one of them."""
    return (np.arange(n_features) >> np.arange(max(n_features - 1, 1).bit_length())[:, None]) & 1 > 0


def _differ(first: Floats, second: Floats) -> Bools:
    return (first != second) & ~(np.isnan(first) & np.isnan(second))
