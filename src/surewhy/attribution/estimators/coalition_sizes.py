"""Coalitions by size. A coalition and its complement are a pair, classed by the size of its smaller side."""

import math

import numpy as np

from surewhy.arrays import Bools, Floats, Ints

_HUGE = 2**53  # more than can ever be drawn, and still exact as a float


def pairs_per_class(d: int) -> Ints:
    """The number of pairs of d features whose smaller side has 1, 2, ... d // 2 of them."""
    counts = (math.comb(d, size) // (2 if 2 * size == d else 1) for size in range(1, d // 2 + 1))
    return np.array([min(count, _HUGE) for count in counts], dtype=np.int64)


def sizes_per_class(d: int) -> Floats:
    """How many sizes of coalition each class holds. That is also its leverage in the Shapley regression."""
    return np.where(2 * np.arange(1, d // 2 + 1) == d, 1.0, 2.0)


def random_masks(sizes: Ints, d: int, rng: np.random.Generator) -> Bools:
    """For each size, a mask that keeps that many of d features, chosen uniformly."""
    keys = rng.random((len(sizes), d))
    return keys <= np.sort(keys, axis=1)[np.arange(len(sizes)), sizes - 1, None]
