"""A background table as numbers: one code per row and feature, sorted and binned."""

from functools import cached_property

import numpy as np

from surewhy.arrays import Bools, Floats, Ints


class Background:
    """What methods may know of the rows that stand in for absent features."""

    def __init__(self, codes: Floats, ordered: Bools, numeric: Bools) -> None:
        self.codes = codes  # (rows, features); a group of columns has one code per combination
        self.ordered = ordered  # the code is a position on a scale, not a label
        self.numeric = numeric  # any number is a possible value
        self._edges: dict[int, Floats] = {}

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def order(self) -> Ints:
        """(features, rows): each feature's rows by rising code, missing last."""
        return np.stack([np.argsort(column, kind="stable").astype(np.int32) for column in self.codes.T])

    @cached_property
    def sorted_codes(self) -> Floats:
        return np.take_along_axis(self.codes.T, self.order, axis=1)

    @cached_property
    def n_values(self) -> Ints:
        """The number of different values of each feature, missing aside."""
        return np.count_nonzero(self.sorted_codes[:, 1:] > self.sorted_codes[:, :-1], axis=1) + 1

    @cached_property
    def n_finite(self) -> Ints:
        return np.isfinite(self.codes).sum(axis=0)

    @cached_property
    def mean(self) -> Floats:
        return self.codes.sum(axis=0, where=np.isfinite(self.codes)) / np.maximum(self.n_finite, 1)

    @cached_property
    def deviation(self) -> Floats:
        squares = np.square(self.codes - self.mean).sum(axis=0, where=np.isfinite(self.codes))
        return np.sqrt(squares / np.maximum(self.n_finite, 1))

    @cached_property
    def distinct(self) -> tuple[Ints, Ints]:
        """One index for each different row, and how often that row occurs."""
        rows = np.ascontiguousarray(self.codes).view(f"V{self.codes[0].nbytes}")[:, 0]
        _, first, counts = np.unique(rows, return_index=True, return_counts=True)
        order = np.argsort(first)  # byte order would depend on how the levels were numbered
        return first[order], counts[order]

    def bin_of(self, row: Floats, bins: int) -> tuple[Floats, Floats]:
        """The bounds (low, high] of each feature's quantile bin around `row`.

        Where the bin is the value itself (a category, a missing value, a column with few values), both
        bounds equal that value.
        """
        if bins not in self._edges:
            self._edges[bins] = self._quantile_edges(bins)
        edges = self._edges[bins]
        low = np.where(edges < row[:, None], edges, -np.inf).max(axis=1)
        high = np.where(edges >= row[:, None], edges, np.inf).min(axis=1)
        itself = np.isnan(row) | np.isnan(edges).all(axis=1)
        return np.where(itself, row, low), np.where(itself, row, high)

    def members(self, low: Floats, high: Floats) -> tuple[Ints, Ints]:
        """Where each feature's bin starts and stops in `order`."""
        bounds = [
            (column.searchsorted(a, "right" if a < b else "left"), column.searchsorted(b, "right"))
            for column, a, b in zip(self.sorted_codes, low, high, strict=True)
        ]
        start, stop = np.array(bounds).T
        return start, stop

    def _quantile_edges(self, bins: int) -> Floats:
        """(features, bins - 1) observed values, padded with NaN."""
        edges = np.full((len(self.ordered), bins - 1), np.nan)
        for j in np.flatnonzero(self.ordered & (self.n_values > bins)):
            present = self.sorted_codes[j][~np.isnan(self.sorted_codes[j])]
            cuts = present[(len(present) - 1) * np.arange(1, bins) // bins]
            # An edge at the maximum would leave the top bin empty.
            edges[j] = np.minimum(cuts, present[present.searchsorted(present[-1]) - 1])
        return edges
