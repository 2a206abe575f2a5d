"""Sample coalitions by size.

A coalition and its complement are an antithetic *pair*. Pairs are stratified by the size of the smaller side.
"""

import math
from functools import lru_cache
from itertools import combinations

import numpy as np

from surewhy.arrays import AnyArray, Bools, Floats, Ints

_HUGE = 2**53  # more than can ever be drawn, and still exact as a float


def pairs_per_stratum(d: int) -> Ints:
    """The number of pairs of d features whose smaller side has 1, 2, ... d // 2 of them."""
    counts = (math.comb(d, size) // (2 if 2 * size == d else 1) for size in range(1, d // 2 + 1))
    return np.array([min(count, _HUGE) for count in counts], dtype=np.int64)


def sizes_per_stratum(d: int) -> Floats:
    """How many sizes of coalition each stratum holds. That is also its leverage in the Shapley regression."""
    return np.where(2 * np.arange(1, d // 2 + 1) == d, 1.0, 2.0)


def random_masks(sizes: Ints, d: int, rng: np.random.Generator) -> Bools:
    """For each size, a mask that keeps that many of d features, chosen uniformly."""
    keys = rng.random((len(sizes), d))
    return keys <= np.sort(keys, axis=1)[np.arange(len(sizes)), sizes - 1, None]


class PairSampler:
    """Draws pairs of d features without replacement. The full and the empty mask are not among them.

    A pair is written as its smaller side, or at equal sizes as the side with the first feature.
    """

    def __init__(self, d: int, rng: np.random.Generator) -> None:
        self.d, self.sizes, self._rng = d, np.arange(1, d // 2 + 1), rng
        self.counts = pairs_per_stratum(d)
        self.left = self.counts.copy()
        self._taken: set[bytes] = set()

    def draw(self, n: int, shares: Floats) -> Bools:
        """n untaken pairs, or all that are left, with about these shares by stratum."""
        return self.draw_by_stratum(apportion(n, shares, self.left, self._rng.random()))

    def draw_by_stratum(self, wanted: Ints) -> Bools:
        found: dict[bytes, Bools] = {}
        # Rejection sampling would be slow in a stratum that is running out.
        scarce = (wanted > 0) & (2 * (self.left - wanted) < self.counts)
        for size, count in zip(self.sizes[scarce].tolist(), wanted[scarce].tolist(), strict=True):
            masks = self._rng.permutation(_whole_stratum(self.d, size))
            found |= [item for item in _keyed(masks) if item[0] not in self._taken][:count]
        missing = wanted * ~scarce
        while missing.any():
            strata = np.repeat(np.arange(len(missing)), missing)
            masks = random_masks(self.sizes[strata], self.d, self._rng)
            masks ^= (2 * self.sizes[strata] == self.d)[:, None] & ~masks[:, :1]
            for which, (key, mask) in zip(strata.tolist(), _keyed(masks), strict=True):
                if key not in self._taken and key not in found:
                    found[key] = mask
                    missing[which] -= 1
        return np.array(list(found.values()), dtype=bool).reshape(-1, self.d)

    def take(self, masks: Bools) -> Bools:
        """Mark drawn pairs as used, and return them. Until then they can be drawn again."""
        self._taken.update(key for key, _ in _keyed(masks))
        self.left -= np.bincount(masks.sum(axis=1) - 1, minlength=len(self.left))
        return masks


def apportion(n: int, shares: Floats, room: Ints, offset: float = 0.5) -> Ints:
    """Whole numbers within `room` that sum to n, or fill it, and are otherwise in proportion to `shares`."""
    given = np.zeros_like(room)
    while (rest := n - given.sum()) > 0 and (weights := np.cumsum(shares * (given < room)))[-1] > 0:
        steps = np.diff(np.floor(weights / weights[-1] * rest + offset), prepend=0).astype(np.int64)
        given = np.minimum(given + steps, room)
    return given


def mask_keys(masks: Bools) -> AnyArray:
    """One comparable element per mask."""
    packed = np.ascontiguousarray(np.packbits(masks, axis=1))
    return packed.view(f"V{packed.shape[1]}")[:, 0]


def _keyed(masks: Bools) -> list[tuple[bytes, Bools]]:
    return list(zip(mask_keys(masks).tolist(), masks, strict=True))


@lru_cache(maxsize=16)
def _whole_stratum(d: int, size: int) -> Bools:
    members: Ints = np.fromiter(combinations(range(d), size), np.dtype((np.int16, (size,))))
    masks = np.zeros((len(members), d), dtype=bool)
    np.put_along_axis(masks, members, True, axis=1)
    return masks[masks[:, 0]] if 2 * size == d else masks
