"""How alike two attribution vectors are."""

import numpy as np
from scipy.stats import rankdata

from surewhy.arrays import Floats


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
