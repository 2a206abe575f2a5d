"""Which average of a feature's marginal contributions is wanted.

Keep every other feature with probability (1 + y) / 2. By Owen's multilinear extension, the Shapley value is
the mean contribution for y uniform on [-1, 1]. LIME's coefficient is the mean at one y, which its kernel
sets: a weighted Banzhaf value.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import gammaln

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.estimators.coalitions import random_masks, sizes_per_stratum


@dataclass(frozen=True, eq=False)
class Semivalue:
    """A quadrature rule over y for the odd part: `masses` at `nodes`, which are symmetric about 0."""

    nodes: Floats
    masses: Floats
    by_size: Floats  # (d,): the weight of a marginal contribution to a coalition of each size
    shares: Floats  # how often to sample each stratum of pairs
    chance: float | None = None  # LIME: of keeping a feature. Away from a half, the even part counts too

    def mask_weights(self, signs: Floats) -> Floats:
        """(n, d): summed over all masks, these times the outputs give the values."""
        sizes, padded = (signs > 0).sum(axis=1), np.pad(self.by_size, 1)
        return np.where(signs > 0, padded[sizes, None], -padded[sizes + 1, None])

    def pair_weights(self, signs: Floats) -> Floats:
        return self.mask_weights(signs) - self.mask_weights(-signs)

    def stratum_weights(self, signs: Floats) -> Floats:
        """`pair_weights` times the number of pairs of the same sizes, which alone can overflow."""
        d, sizes = signs.shape[1], (signs > 0).sum(axis=1)
        with np.errstate(divide="ignore"):
            log_weights = np.log(self.by_size + self.by_size[::-1])
        log_counts = _log_choose(d, sizes) - np.log(2) * (2 * sizes == d)
        kept, absent = (np.exp(log_weights[others] + log_counts)[:, None] for others in (sizes - 1, sizes))
        return np.where(signs > 0, kept, -absent)

    def weighted_sum(self, signs: Floats, odd: Floats) -> Floats:
        return odd @ self.pair_weights(signs)

    def white_noise_covariance(self) -> Floats:
        """Of the values, if the odd part were independent at every pair, with variance 1."""
        d, by_size = len(self.by_size), (self.by_size + self.by_size[::-1]) / 2
        others = np.arange(d)
        with np.errstate(divide="ignore"):
            own = 4 * np.exp(_log_choose(d - 1, others) + 2 * np.log(by_size)).sum()
            steps = np.log(np.abs(np.diff(by_size)))
        between = 2 * np.exp(_log_choose(d - 2, others[:-1]) + 2 * steps).sum()
        return (own - between) * np.eye(d) + between

    def reference_masks(self, n: int, rng: np.random.Generator) -> Bools:
        """Masks for `regress`."""
        d = len(self.by_size)
        if self.chance is None:
            return random_masks(1 + np.arange(n) % (d - 1), d, rng)
        return rng.random((n, d)) < 0.5

    def regress(self, signs: Floats, odd: Floats) -> Floats:
        """The values of a small difference between two games that agree on the full mask."""
        if self.chance is not None:
            return 2 * np.linalg.solve(signs.T @ signs, odd @ signs)
        d, means = signs.shape[1], signs.mean(axis=1)
        centred, weights = signs - means[:, None], 1 / (1 - means**2)
        weighted = centred.T * weights
        values = 2 * np.linalg.solve(weighted @ centred + weights.sum() / d, weighted @ odd)
        return values - values.mean()


def odd_and_even(outputs: Floats) -> Floats:
    """From the outputs for masks and for their complements, along the first axis."""
    return np.stack([outputs[0] - outputs[1], outputs[0] + outputs[1]]) / 2


@cache
def shapley_semivalue(d: int) -> Semivalue:
    nodes, masses = np.polynomial.legendre.leggauss(2 * min(d // 4 + 1, 7))
    return Semivalue(nodes, masses / 2, np.exp(-_log_choose(d - 1, np.arange(d))) / d, sizes_per_stratum(d))


def lime_semivalue(d: int, chance: float) -> Semivalue:
    others, sizes = np.arange(d), np.arange(1, d // 2 + 1)
    by_size = np.exp(others * np.log(chance) + others[::-1] * np.log1p(-chance))
    shares = sizes_per_stratum(d) * np.exp(_log_choose(d, sizes) - d * np.log(2))
    return Semivalue(np.array([-1, 1]) * (2 * chance - 1), np.full(2, 0.5), by_size, shares + 1e-9, chance)


def _log_choose(n: int, k: Ints) -> Floats:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
