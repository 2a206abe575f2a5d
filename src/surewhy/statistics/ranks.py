"""Which estimates can be told apart, whether the largest k are known, and how alike two rankings are."""

from typing import Any, Literal, TypeAlias

import numpy as np
import scipy

from surewhy.arrays import Bools, Floats, Ints
from surewhy.statistics.intervals import quantile

TopStatus: TypeAlias = Literal["settled", "tie", "open"]

TIE_SHARE = 0.01  # values closer than this share of their size count as equal
_LEAST_LEAD = 0.05
_COMPARISONS = 50


def gap_margins(half_widths: Floats, correlation: Floats | None, signs: Floats, a: Ints, b: Ints) -> Floats:
    """(len(a), len(b)) half widths of the differences signs[a] * values[a] - signs[b] * values[b]."""
    first, second = (signs * half_widths)[a, None], (signs * half_widths)[b]
    together = 0 if correlation is None else 2.0 * correlation[np.ix_(a, b)] * first * second
    return np.sqrt(np.maximum(first**2 + second**2 - together, 0))


class Pushes:
    """Features' pushes in one direction, summed within reasons, and which of them can be told apart.

    `reason_of` gives each feature's reason. Reasons are numbered in the fixed order that breaks ties.
    Without a correlation, `pushes` and `margins` may have a line for each of many rows, and so do results.
    """

    def __init__(self, pushes: Floats, margins: Floats, correlation: Floats | None, reason_of: Ints) -> None:
        order, counts = np.argsort(reason_of, kind="stable"), np.bincount(reason_of)
        starts = counts.cumsum() - counts
        self.reason_of, self.sizes = reason_of, np.add.reduceat(pushes[..., order], starts, axis=-1)
        self._rows, self._covariance = tuple(map(np.arange, pushes.shape[:-1])), None
        if correlation is None:
            self.margins = np.sqrt(np.add.reduceat(margins[..., order] ** 2, starts, axis=-1))
        else:
            weights = (reason_of == np.arange(len(counts))[:, None]) * margins.ravel()
            self._covariance = weights @ correlation @ weights.T
            self.margins = np.sqrt(np.maximum(np.diag(self._covariance), 0)).reshape(self.sizes.shape)
        largest = np.abs(self.sizes).max(axis=-1, initial=0, keepdims=True)
        self._rounding, self._is_exact = 1e-12 * largest, not margins.any()
        # Where next to nothing pushes this way, sampling must still end.
        self.resolution = TIE_SHARE * np.maximum(
            self.sizes.max(axis=-1, initial=0, keepdims=True), _LEAST_LEAD * largest
        )

    def of(self, by_reason: Floats, reason: Any) -> Floats:
        """Each row's entry for its `reason`, as a column."""
        return by_reason[(*self._rows, reason, None)]

    def gap_margins(self, reason: Any) -> Floats:
        if self._is_exact:
            return self._rounding
        together = 0 if self._covariance is None else 2 * self._covariance[reason]
        return (
            np.sqrt(np.maximum(self.of(self.margins, reason) ** 2 + self.margins**2 - together, 0))
            + self._rounding
        )

    def leading(self, k: int, principal_only: bool) -> Ints:
        """k reasons, strongest first, and -1 for none. Of those shown to be all but equal, the first wins.

        A principal reason surely pushes this way, and by more than `resolution`.
        """
        remaining = self.sizes > self._rounding + np.maximum(self.margins, self.resolution) * principal_only
        listed = np.full((*self.sizes.shape[:-1], min(k, self.sizes.shape[-1])), -1)
        for place in range(min(k, remaining.sum(axis=-1).max(initial=0))):
            best = np.where(remaining, self.sizes, -np.inf).argmax(axis=-1)
            margins = self.gap_margins(best)
            equal = (self.of(self.sizes, best) - self.sizes <= margins) & (
                margins <= 2 * self.resolution + self._rounding
            )
            first = (remaining & equal).argmax(axis=-1)
            listed[..., place] = np.where(remaining.any(axis=-1), first, -1)
            remaining[(*self._rows, first)] = False
        return listed

    def tied(self, reason: Any) -> Bools:
        """Those that push the same way and cannot be told from this one, or differ by under TIE_SHARE."""
        own = self.of(self.sizes, reason)
        within = np.maximum(self.gap_margins(reason), TIE_SHARE * np.maximum(self.sizes, own))
        return (np.abs(self.sizes - own) <= within) & (self.sizes > self._rounding)

    def marginal(self, listed: Ints) -> Bools:
        """Those that have a place on the list, but may or may not be strong enough to be principal."""
        return (np.abs(self.sizes - self.resolution) <= self.margins) & self._contend(listed)

    def doubts(self, k: int) -> Floats:
        """Per reason of one row, the factor by which its margin must shrink to settle the list and its order.

        That is so once every gap exceeds its margin, or has a margin below `resolution`, which is a tie.
        """
        listed = self.leading(k, principal_only=True)
        least = np.maximum(self.resolution, 1e-300)
        doubts = (
            self.margins / np.maximum(np.abs(self.sizes - self.resolution), least / 3) * self._contend(listed)
        )
        for reason in listed[listed >= 0].tolist():
            against = self.gap_margins(reason) / np.maximum(np.abs(self.sizes - self.sizes[reason]), least)
            against[reason] = 0
            doubts = np.maximum(doubts, against)
            doubts[reason] = max(doubts[reason], against.max())
        return doubts

    def _contend(self, listed: Ints) -> Bools:
        """Those that are listed, or all of them where the list has room."""
        return ((listed[..., None] == np.arange(self.sizes.shape[-1])) | (listed[..., None] < 0)).any(axis=-2)


def letter_margins(half_widths: Floats, confidence: float) -> Floats:
    """Wider than the intervals: a letter rests on several comparisons, each made after every round."""
    return half_widths * quantile(1 - (1 - confidence) / _COMPARISONS, np.inf) / quantile(confidence, np.inf)


def top_status(values: Floats, half_widths: Floats, correlation: Floats | None, k: int) -> TopStatus:
    """Whether the k largest absolute values are known.

    Every member must beat every outsider. That claim is false as soon as one of its pairs is, so the
    pairs need no correction for their number. A pair is tied once it is shown to differ by
    less than TIE_SHARE of the largest value.
    """
    if k >= len(values):
        return "settled"
    _, gaps, margins, doubts = _top_pairs(values, half_widths, correlation, k)
    return "settled" if (gaps > margins).all() else "tie" if doubts.max() <= 1 else "open"


def top_doubts(values: Floats, half_widths: Floats, correlation: Floats | None, k: int) -> Floats:
    """Per value, the factor by which its interval must shrink before all its pairs are settled or tied."""
    order, _, _, pairs = _top_pairs(values, half_widths, correlation, k)
    return np.append(pairs.max(axis=1, initial=0), pairs.max(axis=0))[np.argsort(order)]


def _top_pairs(
    values: Floats, half_widths: Floats, correlation: Floats | None, k: int
) -> tuple[Ints, Floats, Floats, Floats]:
    """The order by size, and (members, outsiders) gaps, their margins, and those margins' excess."""
    sizes = np.abs(values)
    order = np.argsort(-sizes, kind="stable")
    inside, outside = order[:k], order[k:]
    gaps = sizes[inside, None] - sizes[outside]
    margins = gap_margins(half_widths, correlation, np.where(values < 0, -1.0, 1.0), inside, outside)
    margins = margins + 1e-12 * sizes.max()  # rounding alone must not order two exact values
    return order, gaps, margins, margins / np.maximum(gaps, TIE_SHARE * sizes.max() - gaps).clip(1e-100)


def agreement(first: Floats, second: Floats, top: int) -> tuple[float, float, float]:
    """Top overlap, rank correlation and relative change of `second` against `first`."""
    return _top_overlap(first, second, top), _rank_correlation(first, second), _relative_change(first, second)


def _top_overlap(first: Floats, second: Floats, top: int) -> float:
    """Zeros are no reasons, and a feature that ties with the last place counts as on top."""
    leaders = np.argsort(-np.abs(first), kind="stable")[: min(top, int(np.count_nonzero(first)))]
    if not len(leaders):
        return float(not second.any())
    last_place = np.sort(np.abs(second))[-len(leaders)] * (1 - 1e-9)
    return float(np.mean((np.abs(second[leaders]) >= last_place) & (first[leaders] * second[leaders] > 0)))


def _rank_correlation(first: Floats, second: Floats) -> float:
    a, b = scipy.stats.rankdata([first, second], axis=1) - (len(first) + 1) / 2
    scale = np.sqrt((a @ a) * (b @ b))
    return float(a @ b / scale) if scale else float(np.array_equal(a, b))


def _relative_change(first: Floats, second: Floats) -> float:
    size = np.linalg.norm(first) or np.linalg.norm(second)
    return float(np.linalg.norm(second - first) / size) if size else 0.0
