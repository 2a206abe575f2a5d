"""Which estimates can be told apart, whether the largest k are known, and how alike two rankings are."""

from typing import Literal, TypeAlias

import numpy as np
from scipy.stats import rankdata

from surewhy.arrays import Floats, Ints

TopStatus: TypeAlias = Literal["settled", "tie", "open"]

TIE_SHARE = 0.01  # values closer than this share of their size count as equal


def gap_margins(half_widths: Floats, correlation: Floats | None, signs: Floats, a: Ints, b: Ints) -> Floats:
    """(len(a), len(b)) half widths of the differences signs[a] * values[a] - signs[b] * values[b]."""
    first, second = (signs * half_widths)[a, None], (signs * half_widths)[b]
    together = 0 if correlation is None else 2.0 * correlation[np.ix_(a, b)] * first * second
    return np.sqrt(np.maximum(first**2 + second**2 - together, 0))


def top_status(
    values: Floats, half_widths: Floats, correlation: Floats | None, k: int
) -> tuple[TopStatus, float]:
    """Whether the k largest absolute values are known, and by what factor the intervals must shrink if not.

    Every member must beat every outsider. That claim is false as soon as one of its pairs is, so the
    pairs need no correction for their number. A pair is tied once it is shown to differ by
    less than TIE_SHARE of the largest value.
    """
    if k >= len(values):
        return "settled", 1.0
    sizes = np.abs(values)
    order = np.argsort(-sizes, kind="stable")
    inside, outside = order[:k], order[k:]
    gaps = sizes[inside, None] - sizes[outside]
    margins = gap_margins(half_widths, correlation, np.where(values < 0, -1.0, 1.0), inside, outside)
    margins = margins + 1e-12 * sizes.max()  # rounding alone must not order two exact values
    unsettled = gaps <= margins
    if not unsettled.any():
        return "settled", 1.0
    gaps, margins, tolerance = gaps[unsettled], margins[unsettled], TIE_SHARE * sizes.max()
    if (gaps + margins <= tolerance).all():
        return "tie", 1.0
    return "open", float((np.maximum(gaps, tolerance - gaps) / np.maximum(margins, 1e-300)).min())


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
    a, b = rankdata([first, second], axis=1) - (len(first) + 1) / 2
    scale = np.sqrt((a @ a) * (b @ b))
    return float(a @ b / scale) if scale else float(np.array_equal(a, b))


def _relative_change(first: Floats, second: Floats) -> float:
    size = np.linalg.norm(first) or np.linalg.norm(second)
    return float(np.linalg.norm(second - first) / size) if size else 0.0
