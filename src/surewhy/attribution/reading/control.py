"""A model's additive score as a control variate for a function of it, such as a probability."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.attribution.maskers.table import BoundTable
from surewhy.attribution.perturbations import Perturbations
from surewhy.attribution.reading.reader import Reader

_MOST_KEYS = 2**21  # per stratum; beyond that a row's exact values cost more time than they save


@dataclass(frozen=True, eq=False)
class Control:
    """One input's game under the score, whose Shapley values are known. It costs no model calls.

    It need not agree with the model: a poor control only saves fewer calls. Scores have a column per target,
    rise with it, and lack the model's constant term. They are not stretched by the background's `weights`.
    """

    reader: Reader
    owners: Ints
    cells: Floats  # the input's line of the reader's matrix
    targets: tuple[tuple[int, int], ...]  # as `Reader.score_of` gives them

    @property
    def weights(self) -> Floats:
        """Of the background's rows, with a mean of 1."""
        return self.reader.weights

    @property
    def score(self) -> Floats:
        return self._scores(self.cells[None])[0]

    @property
    def background_scores(self) -> Floats:
        return np.column_stack([sign * self.reader.background_scores(score) for score, sign in self.targets])

    def outputs(self, perturbations: Perturbations) -> Floats:
        """The scores of perturbations that have one donor each."""
        absent = self.reader.background[perturbations.donors]
        return self._scores(np.where(perturbations.keep[:, self.owners], self.cells, absent))

    def values(self, strata: Ints) -> Floats | None:
        """(strata, features, targets): each stratum's part of the exact values, or None if they are too dear.

        A part is the sum over the stratum's background rows of weight times values against that row, over the
        size of the whole background. `strata` numbers those rows from 0. Each new one takes a pass over them.
        """
        if (parts := self.reader.against(self.owners, _MOST_KEYS, strata)) is None:
            return None
        d = len(self.reader.donors)
        values = [
            [sign * one.values(self.cells[None], score, d)[0] for score, sign in self.targets]
            for one in parts
        ]
        return np.array(values).transpose(0, 2, 1)

    def _scores(self, matrix: Floats) -> Floats:
        return np.column_stack([sign * self.reader.scores(matrix, score) for score, sign in self.targets])


@dataclass(frozen=True, eq=False)
class Controls:
    """Those of one request's inputs."""

    reader: Reader
    owners: Ints
    matrix: Floats
    n_outputs: int

    @classmethod
    def of(cls, reader: Reader, bound: BoundTable, n_outputs: int) -> Self | None:
        try:
            matrix = reader.matrix(bound.schema, bound.rows)
            return cls(reader, reader.owners(bound.schema, bound.rows, matrix), matrix, n_outputs)
        except Exception:  # the model meets this too, and the evaluator tells it as the model's
            return None

    def for_input(self, row: int, columns: Ints) -> Control | None:
        targets = tuple(
            filter(None, (self.reader.score_of(column, self.n_outputs) for column in columns.tolist()))
        )
        return Control(self.reader, self.owners, self.matrix[row], targets) if targets else None
