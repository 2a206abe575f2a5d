"""Which average of a feature's marginal effects is wanted.

Keep every other feature with chance (1 + y) / 2. The Shapley value is the mean effect for y uniform on
[-1, 1].
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import gammaln

from surewhy.arrays import Bools, Floats, Ints
from surewhy.methods.baseline.pairs import random_masks


@dataclass(frozen=True, eq=False)
class Weighting:
    """The mean effect over `levels` of y, which are symmetric about 0, with weights `masses`."""

    levels: Floats
    masses: Floats
    by_size: Floats  # (d,): the weight of one marginal effect on a mask with this many other features
    shares: Floats  # how often to offer each class of pairs

    def of_pairs(self, signs: Floats) -> Floats:
        """(n, d): summed over all pairs, these times the odd part give the values."""
        sizes, padded = (signs > 0).sum(axis=1), np.pad(self.by_size, 1)
        return 2 * np.where(signs > 0, padded[sizes, None], -padded[sizes + 1, None])

    def white_noise_covariance(self) -> Floats:
        """Of the values, if the odd part were independent at every pair, with variance 1."""
        d = len(self.by_size)
        others = np.arange(d)
        with np.errstate(divide="ignore"):
            own = 4 * np.exp(_log_choose(d - 1, others) + 2 * np.log(self.by_size)).sum()
            steps = np.log(np.abs(np.diff(self.by_size)))
        between = 2 * np.exp(_log_choose(d - 2, others[:-1]) + 2 * steps).sum()
        return (own - between) * np.eye(d) + between

    def reference(self, n: int, rng: np.random.Generator) -> tuple[Bools, Floats]:
        """Masks and their weights, on which a regression of the odd part converges to half the values."""
        d = len(self.by_size)
        sizes = 1 + np.arange(n) % (d - 1)
        return random_masks(sizes, d, rng), 1 / (sizes * (d - sizes))


@cache
def shapley_weighting(d: int) -> Weighting:
    levels, masses = np.polynomial.legendre.leggauss(2 * min(d // 4 + 1, 7))
    shares = np.where(2 * np.arange(1, d // 2 + 1) == d, 1.0, 2.0)
    return Weighting(levels, masses / 2, np.exp(-_log_choose(d - 1, np.arange(d))) / d, shares)


def _log_choose(n: int, k: Ints) -> Floats:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
