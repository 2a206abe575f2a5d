"""Distances between rows in units of cost, for finding examples and judging plausibility."""

import numpy as np

from surewhy.arrays import Floats
from surewhy.recourse.limits import Limits

_NEIGHBOURS = 5
_MOST_ROWS = 300


class Distances:
    """The default cost of turning one row into another, with missing against present counted as 1."""

    def __init__(self, limits: Limits) -> None:
        self._is_category, self._mads = limits.is_category, limits.mads

    def __call__(self, rows: Floats, others: Floats) -> Floats:
        from scipy.spatial.distance import cdist

        plain = ~self._is_category & np.isfinite(rows).all(axis=0) & np.isfinite(others).all(axis=0)
        mads = self._mads[plain]
        distances = np.zeros((len(rows), len(others)))
        if plain.any():
            distances += cdist(rows[:, plain] / mads, others[:, plain] / mads, "cityblock")
        for j in np.flatnonzero(~plain):
            ours, theirs = rows[:, j, None], others[:, j]
            if self._is_category[j]:
                distances += ours != theirs
            else:
                ours, theirs = (np.where(np.isfinite(side), side, np.nan) for side in (ours, theirs))
                gaps = np.abs(ours - theirs) / self._mads[j]
                distances += np.where(np.isnan(gaps), np.isnan(ours) != np.isnan(theirs), gaps)
        return np.round(distances, 9)  # the order of summing depends on the batch


class Plausibility:
    """The share of real rows that lie at least as far from their nearest neighbours as a plan does."""

    def __init__(self, distances: Distances, sample: Floats) -> None:
        self._distances, self._rows = distances, sample[:_MOST_ROWS]
        among = distances(self._rows, self._rows)
        self._real = np.sort(_isolation(np.sort(among, axis=1)[:, 1:])) if len(among) > 1 else np.zeros(1)

    def __call__(self, plans: Floats) -> Floats:
        isolation = _isolation(np.sort(self._distances(plans, self._rows), axis=1))
        return 1 - np.searchsorted(self._real, isolation) / len(self._real)


def _isolation(sorted_distances: Floats) -> Floats:
    return sorted_distances[:, :_NEIGHBOURS].mean(axis=1)
