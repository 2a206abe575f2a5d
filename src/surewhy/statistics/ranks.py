"""Which estimates can be told apart, and whether the largest k are known."""

from typing import Literal, TypeAlias

import numpy as np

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
