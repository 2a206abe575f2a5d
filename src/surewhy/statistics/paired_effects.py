"""Effect sizes from pairs in which one feature takes a row's value and then a donor's.

Every estimate is returned as one pseudo-value per pair. Their mean is the estimate and their scatter gives
its standard error, so any weighted sum of estimates has an error bar too.
"""

import numpy as np

from surewhy.arrays import Bools, Floats, Ints

_FOLDS = 5
_BINS = 6
_MOST_LEVELS = 16
_MOST_BINS = 96
_RIDGE = 1.0  # one pair's worth, which keeps a rare level from dominating the fit


class Bins:
    """The bins of one feature's columns: each common level, or each sextile, and one for missing values."""

    def __init__(self, columns: Floats, unordered: Bools) -> None:
        self._tables = [_bin_table(column, flag) for column, flag in zip(columns.T, unordered, strict=True)]
        self._kept: Ints | slice = slice(None)
        if sum(table.shape[1] for _, table in self._tables) > _MOST_BINS:  # a wide group
            self._kept = np.argsort(-self(columns).var(axis=0), kind="stable")[:_MOST_BINS]

    def __call__(self, columns: Floats) -> Floats:
        """0/1 indicators. A value that was not seen counts as the next one above it."""
        parts = [
            table[np.minimum(np.searchsorted(levels, column), len(levels) - 1)]
            for (levels, table), column in zip(self._tables, columns.T, strict=True)
        ]
        return np.hstack(parts)[:, self._kept]


def _bin_table(column: Floats, unordered: bool) -> tuple[Floats, Floats]:
    """The sorted levels, and each one's row of indicators."""
    levels, counts = np.unique(column, return_counts=True)
    places = np.arange(len(levels))
    if unordered or len(levels) <= _BINS:
        return levels, (places[:, None] == np.argsort(-counts, kind="stable")[:_MOST_LEVELS]).astype(float)
    cuts = np.searchsorted(counts.cumsum(), np.arange(1, _BINS) * len(column) // _BINS, side="right")
    tied = cuts[counts[cuts] > len(column) / _BINS / 2]  # a heavily tied value, such as zero, is its own bin
    edges = np.unique([*cuts, *(tied + 1), np.count_nonzero(~np.isnan(levels))])
    bins = np.searchsorted(edges, places, side="right")
    return levels, (bins[:, None] == np.unique(bins)).astype(float)


def shapes(design: Floats, changes: Floats, rows: Ints) -> Floats:
    """Out-of-fold fits of `changes` (pairs, contexts, outputs) by g(row's bin) - g(donor's bin).

    Each context's fit is scaled to a mean square of 1/2. A fit never sees the row that it is used on, so
    noise does not pass for an effect.
    """
    flat = changes.reshape(len(changes), -1)
    gram, moments = design.T @ design + _RIDGE * np.eye(design.shape[1]), design.T @ flat
    fitted = np.empty_like(flat)
    for fold in range(_FOLDS):
        held = rows % _FOLDS == fold
        part = design[held]
        fitted[held] = part @ np.linalg.solve(gram - part.T @ part, moments - part.T @ flat[held])
    shape = fitted.reshape(changes.shape)
    size = np.sqrt(2 * (shape**2).sum(axis=2).mean(axis=0))
    return shape / np.where(size > 0, size, 1)[:, None]


def effects_along(shape: Floats, changes: Floats) -> Floats:
    """Pseudo-values (pairs, contexts) for the part of `changes` that follows `shape`.

    Where a feature adds g(x) to the output and the shape is g's, the mean is the standard deviation of g.
    """
    products, squares = (shape * changes).sum(axis=2), (shape**2).sum(axis=2)
    return products - products.mean(axis=0) * (squares - squares.mean(axis=0))


def total_effects(changes: Floats) -> Floats:
    """Pseudo-values (pairs, contexts) for sqrt(mean(change^2) / 2), which counts interactions too."""
    halves = (changes**2).sum(axis=2) / 2
    size = np.sqrt(halves.mean(axis=0))
    return (size + halves / np.where(size > 0, size, 1)) / 2


def standard_errors(pseudo_values: Floats, rows: Ints, donors: Ints) -> Floats:
    """The standard error of the mean over the first axis. Pairs that share a real row are dependent."""
    centred = (pseudo_values - pseudo_values.mean(axis=0)).reshape(len(rows), -1)
    by_row = np.zeros((max(rows.max(), donors.max()) + 1, centred.shape[1]))
    np.add.at(by_row, rows, centred)
    np.add.at(by_row, donors, centred)
    own = (centred**2).sum(axis=0)  # counted twice in the sums by row
    variance = np.maximum((by_row**2).sum(axis=0) - own, own)
    return np.sqrt(variance).reshape(pseudo_values.shape[1:]) / len(rows)
