"""The values at which a forest cuts each column. A rank among them decides every split, in two bytes."""

from collections.abc import Mapping

import numpy as np

from surewhy.arrays import AnyArray, Floats, Ints
from surewhy.attribution.reading import kernels


class Edges:
    """`columns` and `thresholds` are by split. `left_levels` is for the splits on categories."""

    def __init__(
        self, columns: Ints, thresholds: Floats, left_levels: Mapping[int, Ints], n_columns: int
    ) -> None:
        cuts = _points(columns, np.where(np.isin(np.arange(len(columns)), list(left_levels)), -1, thresholds))
        levels = {i: _points(columns[i], own) for i, own in left_levels.items()}
        # A level takes the cells that truncate to it. For level 0 they start above the -1 of `cuts`.
        listed = np.unique(np.concatenate([cuts[:0], *levels.values()]))
        ends = [_points(listed.real, np.nextafter(listed.imag + step, -1)) for step in (0, 1)]
        self._points = np.unique(np.concatenate([cuts, ends[0][listed.imag > 0], ends[1]]))
        self._values = self._points.imag.copy()
        self._firsts = self._points.real.searchsorted(np.arange(n_columns + 1))
        self._dtype = np.uint16 if np.diff(self._firsts).max() < 2**16 - 1 else np.uint32
        self.thresholds = self._rank(cuts)
        self.left_ranks = {i: self._rank(own) for i, own in levels.items()}

    def ranks(self, matrix: Floats) -> AnyArray:
        """(columns, rows)."""
        ranks = np.empty(matrix.shape[::-1], self._dtype)
        kernels.rank_cells(np.require(matrix, requirements=["C", "W"]), self._values, self._firsts, ranks)
        return ranks

    def _rank(self, points: AnyArray) -> Ints:
        return 1 + self._points.searchsorted(points) - self._firsts[points.real.astype(np.intp)]


def _points(columns: AnyArray, values: AnyArray) -> AnyArray:
    """As complex numbers, which NumPy sorts by column and then by value."""
    points = np.empty(len(values), complex)
    points.real, points.imag = columns, values
    return points
