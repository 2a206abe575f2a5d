"""The pairwise Shapley interaction index as a weighted sum over masks. See docs/theory/interactions.md.

The index of features i and j is their mean second difference, v(S + i + j) - v(S + i) - v(S + j) + v(S),
where S keeps each other feature with a chance that is uniform on [0, 1]. A mask and its complement have the
same weight, so only the game's even part counts.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import comb

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.estimators.coalitions import random_masks, sizes_per_stratum
from surewhy.attribution.estimators.estimator import Estimate


@dataclass(frozen=True, eq=False)
class PairIndex:
    """For some pairs of d features. Masks are signs, +1 for a kept feature."""

    d: int
    first: Ints
    second: Ints

    @classmethod
    def of_all(cls, d: int) -> "PairIndex":
        return cls(d, *np.triu_indices(d, 1))

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, places: Ints) -> "PairIndex":
        return PairIndex(self.d, self.first[places], self.second[places])

    @property
    def shares(self) -> Floats:
        """How often to sample each stratum of masks: by the spread of its weights (Neyman allocation)."""
        sizes = np.arange(1, self.d // 2 + 1)
        return sizes_per_stratum(self.d) / (sizes * (self.d - sizes))

    def products(self, signs: Floats) -> Floats:
        return signs[:, self.first] * signs[:, self.second]

    def pair_weights(self, signs: Floats) -> Floats:
        """(n, pairs): summed over one of each two complementary masks, these weigh the even part."""
        return self._look_up(self._weights, signs)

    def stratum_weights(self, signs: Floats) -> Floats:
        """`pair_weights` times the number of masks in the stratum."""
        return self._look_up(self._weights * self._counts[:, None], signs)

    def weighted_sum(self, signs: Floats, even: Floats, by_stratum: bool = False) -> Floats:
        """`even @ pair_weights(signs)`, or the same of `stratum_weights`, without building those."""
        kept = (signs > 0).astype(np.float64)
        table = self._weights * self._counts[:, None] if by_stratum else self._weights
        none, one, both = table[kept.sum(axis=1).astype(np.intp)].T * even
        singles = (one - none) @ kept
        doubles = (kept.T * (both - 2 * one + none)) @ kept
        return none.sum() + singles[self.first] + singles[self.second] + doubles[self.first, self.second]

    def white_noise_variance(self) -> float:
        """Of each value, if the even part were independent at every mask, with variance 1."""
        return float(8 * np.sum(1 / comb(self.d - 2, np.arange(self.d - 1))) / (self.d - 1) ** 2)

    def reference_masks(self, n: int, rng: np.random.Generator) -> Bools:
        """Masks for `regress`. There is at least one of each size."""
        counts = np.ceil(n * self.shares / self.shares.sum()).astype(np.intp)
        return random_masks(np.repeat(np.arange(1, len(counts) + 1), counts), self.d, rng)

    def regress(self, signs: Floats, even: Floats) -> Floats:
        """The values of a small difference between two games that agree on the full mask."""
        sizes = (signs > 0).sum(axis=1)
        return self.weighted_sum(signs, even / np.bincount(sizes)[sizes], by_stratum=True)

    def sums_by_feature(self, by_pair: Floats) -> Floats:
        return np.add(*(np.bincount(one, by_pair, self.d) for one in (self.first, self.second)), dtype=float)

    @cached_property
    def _weights(self) -> Floats:
        """(d + 1, 3): by the mask's size, and by how many of the two features it keeps."""
        by_others = np.pad(2 / ((self.d - 1) * comb(self.d - 2, np.arange(self.d - 1))), 2)
        return np.column_stack([by_others[2:], -by_others[1:-1], by_others[:-2]])

    @cached_property
    def _counts(self) -> Floats:
        sizes = np.arange(self.d + 1)
        return comb(self.d, sizes) / (1 + (2 * sizes == self.d))

    def _look_up(self, table: Floats, signs: Floats) -> Floats:
        kept = (signs > 0).astype(np.int8)
        return np.take_along_axis(table[kept.sum(axis=1)], kept[:, self.first] + kept[:, self.second], axis=1)


@dataclass(frozen=True)
class PairsEstimate:
    """Of one target against a background."""

    pairs: Estimate
    variances_of_sums: Floats  # of the error in each feature's summed interactions
    # How the pairs, and those sums, vary over the background's rows; or more, with the masks' noise.
    between_rows: Floats
    sums_between_rows: Floats


def with_main_effects(pairs: Estimate, shapley: Estimate, main_errors: Floats) -> Estimate:
    """One estimate of all that a result holds: the pairs, then the main effects, then the Shapley values.

    A main effect is the Shapley value less half of the feature's interactions.
    """
    index = PairIndex.of_all(len(shapley.values))
    pairs = replace(pairs, values=pairs.values * (np.abs(pairs.values) > 1e-9 * pairs.standard_error))
    main = shapley.values - index.sums_by_feature(pairs.values) / 2
    main[np.abs(main) < 1e-13 * np.abs(shapley.values).max(initial=0)] = 0
    parts, of_pairs, of_shapley = (pairs, shapley, shapley), pairs.shrinkage, shapley.shrinkage

    def joined(*by_part: Floats | float) -> Floats:
        shapes = [(*np.shape(one)[:-1], len(part.values)) for one, part in zip(by_part, parts, strict=True)]
        return np.concatenate(list(map(np.broadcast_to, by_part, shapes)), axis=-1)

    return Estimate(
        joined(pairs.values, main, shapley.values),
        joined(pairs.standard_error, main_errors, shapley.standard_error),
        joined(*(part.dof for part in parts)),
        shrinkage=of_pairs and of_shapley and (lambda more: joined(of_pairs(more), *[of_shapley(more)] * 2)),
        detection_limit=max(pairs.detection_limit, shapley.detection_limit),
        ranked=len(index),
    )
