"""Values from a model that has been read. Each row's own answer must bear them out."""

from functools import partial
from typing import Self

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.engine.exact.solution import Solution
from surewhy.attribution.engine.links import apply_link
from surewhy.attribution.engine.read_model import Line, ReadModel
from surewhy.attribution.engine.request import Request
from surewhy.attribution.estimators.interactions import ShapleyInteractions
from surewhy.attribution.maskers.table import BoundTable
from surewhy.attribution.reading.answers import Answers
from surewhy.attribution.reading.reader import Values
from surewhy.results.interactions import symmetric
from surewhy.workers import map_in_threads


class Reading:
    """A `Solver`."""

    workers = 1  # threads do better, since they share the tables

    def __init__(self, read: ReadModel, bound: BoundTable, request: Request) -> None:
        self._read, self._bound, self._link, self._n_jobs = read, bound, request.link, request.options.n_jobs
        self.route, self.n_checked = read.reader.route, read.n_inputs
        d, self._of_pairs = len(bound.donors), isinstance(request.options.method, ShapleyInteractions)
        self.n_ranked = d * (d - 1) // 2 if self._of_pairs else d
        self._width = self.n_ranked + 2 * d * self._of_pairs

    @classmethod
    def of(cls, request: Request, bound: BoundTable) -> Self | None:
        read = request.read
        return cls(read, bound, request) if read and read.adds_up_on(request.link) else None

    def blocks(self) -> list[slice]:
        return self._read.reader.blocks(
            self._bound.schema, len(self._bound), max(self._width // (4 * len(self._bound.donors)), 1)
        )

    def solve(self, block: Answers, columns: Ints) -> Solution:
        read, (n, n_targets), d = self._read, columns.shape, len(block.bound.donors)
        owners = read.reader.owners(block.bound.schema, block.bound.rows, block.matrix)
        against, holds, spent = read.values(owners), np.ones(n, bool), np.ones(n, np.intp)
        values, (predictions, bases) = np.zeros((n, n_targets, self._width)), np.zeros((2, n, n_targets))
        for column in np.flatnonzero(np.bincount(columns.ravel())).tolist():
            at = rows, _ = np.nonzero(columns == column)
            if against is None or (line := read.line(column, self._link)) is None:
                holds[rows] = False
                continue
            own = self._values_of(block, rows, against, line.score)
            values[at] = own = line.slope * own + 0.0  # no zero is left negative
            outputs, bases[at] = block.outputs[rows, column], read.base_value(line)
            summed, linked = bases[at] + own[:, -d:].sum(axis=1), apply_link(self._link, outputs)
            holds[rows] &= line.fits((summed - line.intercept) / line.slope, outputs)
            # A probability next to 0 or 1 has lost the digits of its log-odds, which the reading still has.
            predictions[at] = np.where(np.abs(linked - summed) <= line.tolerance, linked, summed)
            if not (line.is_sure and read.reader.by_column):
                agree = self._mixes_agree(block, rows, owners, column, line)
                holds[rows] &= agree.all(axis=1)
                spent[rows] += agree.shape[1]
        return Solution(values, predictions, bases, np.zeros_like(columns), spent, holds)

    def _values_of(self, block: Answers, rows: Ints, against: Values, score: int) -> Floats:
        """Those of a whole block stay with it, for its letters and for a binary model's other class."""
        key, of_rows = (against, score, self._of_pairs), partial(self._values, against, score)
        if key not in block.values:
            if len(rows) != len(block.matrix):
                return map_in_threads(of_rows, block.matrix[rows], self._n_jobs)
            block.values[key] = map_in_threads(of_rows, block.matrix, self._n_jobs)
        return block.values[key][rows]

    def _values(self, against: Values, score: int, matrix: Floats) -> Floats:
        d = len(self._bound.donors)
        values = against.values(matrix, score, d)
        if not self._of_pairs:
            return values
        pairs = against.pairs(matrix, score, d)
        return np.hstack([pairs, values - symmetric(pairs, 0 * values).sum(axis=2) / 2, values])

    def _mixes_agree(self, block: Answers, rows: Ints, owners: Ints, column: int, line: Line) -> Bools:
        """(rows, mixes)."""
        reader, schema, agree = self._read.reader, block.bound.schema, []
        for part in (rows[some] for some in reader.blocks(schema, len(rows), copies=16)):
            matrix, outputs = self._read.mixes(schema, block.bound.rows[part], block.matrix[part], owners)
            agree.append(
                line.fits(reader.scores(matrix, line.score), outputs[:, column]).reshape(len(part), -1)
            )
        return np.concatenate(agree)
