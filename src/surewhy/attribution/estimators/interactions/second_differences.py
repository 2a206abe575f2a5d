"""Interactions as means of the second differences that a survey has seen. See docs/theory/interactions.md."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from surewhy.arrays import Floats, Ints
from surewhy.attribution.estimators.estimator import Estimate
from surewhy.attribution.estimators.pair_index import PairIndex, PairsEstimate
from surewhy.statistics.intervals import effective_dof, rule_of_three

# `python -m benchmarks.interactions.ablation` varies these.
_PRIOR_DRAWS = 4  # the weight of what the other pairs suggest, against a pair's own draws
_UNSEEN_DRAWS = 1.5  # of a typical size, that a pair's sample may have missed
_FEATURE_PRIOR_DRAWS = 5  # the weight of the overall mean, against a feature's own draws
_ROUNDING = 1e-5  # of a float32 model


@dataclass(frozen=True)
class Stars:
    """One round. Its outputs are those of the centres, of the single flips, and of the double flips."""

    rows: Ints  # (stars,): of the background
    weights: Floats  # (stars,): the inverse of the row's relative chance
    signs: Floats  # (stars, features): +1 where a flip keeps the feature; 0 where the row equals the input
    stars: Ints  # of each double flip
    pairs: Ints


class SecondDifferences:
    """One target's. `shares` are those of the background in which both of a pair differ from the input.

    It is a two-phase sample: every star gives a *guess* for every pair, from the single flips, and the double
    flips show what the guesses miss.
    """

    def __init__(self, index: PairIndex, shares: Floats, n_rows: int, scale: float) -> None:
        self._n_rows, self._rows = n_rows, np.empty(0, np.intp)
        self._index, self._shares, self._scale = index, shares, scale
        self._pairs, self._stars = np.empty((2, 0), np.intp)  # these and the next are per double flip
        self._weights, self._differences, self._guesses = np.empty((3, 0))
        self._star_weights, self._guess_sums = np.empty(0), np.empty((0, index.d))
        self._moments = np.zeros((5, len(index)))  # over stars of weight w and guess z: w, wz, ww, wwz, wwzz
        self._singles = np.zeros((2, index.d))  # of single flips that moved: summed squares, and numbers

    def add(self, asked: Stars, outputs: Floats) -> None:
        index, signs, stars, pairs, w = self._index, asked.signs, asked.stars, asked.pairs, asked.weights
        centres, singles, doubles = np.split(outputs, np.cumsum([len(signs), np.count_nonzero(signs)]))
        flipped, directions = np.repeat(centres[:, None], index.d, axis=1), index.products(signs)
        flipped[signs != 0] = singles
        differences = doubles - flipped[stars, index.first[pairs]]
        differences -= flipped[stars, index.second[pairs]] - centres[stars]
        differences *= directions[stars, pairs] * (np.abs(differences) > 1e-13 * np.abs(outputs).max())
        guesses, counted = saturation(centres[:, None], flipped, index) * directions, np.abs(directions)

        self._moments += [w @ counted, w @ guesses, w**2 @ counted, w**2 @ guesses, w**2 @ guesses**2]
        steps = flipped - centres[:, None]
        self._singles += [w**2 @ steps**2, np.count_nonzero(steps, axis=0)]
        self._pairs = np.append(self._pairs, pairs)
        self._stars = np.append(self._stars, stars + len(self._star_weights))
        self._weights = np.append(self._weights, w[stars])
        self._differences = np.append(self._differences, differences)
        self._guesses = np.append(self._guesses, guesses[stars, pairs])
        self._rows = np.append(self._rows, asked.rows)
        self._star_weights = np.append(self._star_weights, w)
        self._guess_sums = np.vstack([self._guess_sums, list(map(index.sums_by_feature, guesses))])
        self._fit_guesses()
        self._fit_prior()

    def variances(self) -> Floats:
        """(2, pairs): of one star's guess, and of one double flip's residual."""
        residual = (self._squares + _PRIOR_DRAWS * self._prior) / (self._counts + _PRIOR_DRAWS)
        return np.stack([self._guess_variance * self._moments[0], residual])

    def estimate(self) -> PairsEstimate:
        shares, counts, weights, pairs = self._shares, self._counts, self._weights, self._pairs
        totals = np.where(counts > 0, self._by_pair(weights), 1)
        means, squares = (self._by_pair(weights * self._residuals**power) / totals for power in (1, 2))
        # A mean of few draws is mostly noise, so it is shrunk towards zero as far as the draws disagree.
        agreement = means**2 * counts / (counts + 1) / np.where(squares > 0, squares, 1)
        kept = counts / (counts + _PRIOR_DRAWS * (1 - agreement) + 1e-9)
        factors = kept * np.sqrt(counts / np.maximum(counts - 1, 1)) / totals
        errors = weights * (self._residuals - means[pairs]) * factors[pairs]
        # A pair that seldom matters may have shown nothing yet.
        other = _UNSEEN_DRAWS * self._typical / (counts + _PRIOR_DRAWS) ** 2 + ((1 - kept) * means) ** 2
        as_if_independent = self._by_pair(errors**2) + self._guess_variance + other
        dof = effective_dof(as_if_independent, self._by_pair(errors**4), counts + _PRIOR_DRAWS)
        excess = weights / totals[pairs] * self._n_rows * shares[pairs]
        variance = variance_by_row(errors, pairs, self._rows[self._stars], excess, len(shares)) + other
        guesses = self._slope * (self._guess_sums - np.average(self._guess_sums, 0, self._star_weights))
        guesses *= (self._star_weights / self._star_weights.sum())[:, None]
        # The guesses are not kept pair by pair, so their sums say how much revisiting rows has gained.
        variance += self._guess_variance * self._by_star_variance(guesses).sum() / (np.sum(guesses**2) or 1)
        limit = float(rule_of_three(np.min(counts[shares > 0] / shares[shares > 0], initial=np.inf)))
        values = shares * (self._guess_mean + kept * means)
        by_star = guesses + self._sums_by_star(errors * shares[pairs])  # the pairs of one star err together
        of_sums = self._by_star_variance(by_star) + self._index.sums_by_feature(shares**2 * other)
        estimate = Estimate(values, shares * np.sqrt(variance), dof, detection_limit=limit)
        between_rows = np.maximum(
            shares * self._by_pair(weights * self._differences**2) / totals - values**2, 0
        )
        return PairsEstimate(estimate, of_sums, between_rows, len(by_star) * np.sum(by_star**2, axis=0))

    def _sums_by_star(self, terms: Floats) -> Floats:
        """(stars, features), from one term per double flip."""
        (n, d), members = self._guess_sums.shape, (self._index.first, self._index.second)
        sums = [np.bincount(self._stars * d + one[self._pairs], terms, n * d) for one in members]
        return np.sum(sums, axis=0, dtype=float).reshape(n, d)

    def _by_star_variance(self, errors: Floats) -> Floats:
        """Of the column sums of (stars, features) errors."""
        (stars, features), d = np.indices(errors.shape).reshape(2, -1), self._index.d
        excess = self._star_weights / self._star_weights.sum() * self._n_rows
        return variance_by_row(errors.ravel(), features, self._rows[stars], excess[stars], d)

    def _fit_guesses(self) -> None:
        weighted = self._weights * self._guesses
        self._slope = float(np.clip(weighted @ self._differences / (weighted @ self._guesses or 1), 0, 1))
        self._residuals = self._differences - self._slope * self._guesses
        self._residuals *= np.abs(self._residuals) > 1e-13 * self._scale
        w, wz, ww, wwz, wwzz = self._moments
        w = np.where(w > 0, w, 1)
        spread = np.maximum(wwzz - 2 * wwz * wz / w + ww * (wz / w) ** 2, 0)
        self._guess_mean, self._guess_variance = self._slope * wz / w, spread * (self._slope / w) ** 2

    def _fit_prior(self) -> None:
        """What its two features' other pairs suggest of each pair: how often it moves, and how far."""
        index, (squares, counts) = self._index, self._singles
        self._counts = self._by_pair(np.ones(len(self._pairs)))
        self._squares = self._by_pair((self._weights * self._residuals) ** 2)
        singles = squares / np.maximum(counts, 1)
        unit = singles.mean() or self._scale**2 or 1.0
        sizes = unit * index.products((singles / unit + 1 / (1 + counts))[None])[0]
        moved = self._by_pair(1.0 * (np.abs(self._residuals) > _ROUNDING * np.sqrt(unit)))
        self._typical = sizes * self._rank_one(self._squares / sizes, moved)  # of a residual that is not 0
        self._prior = self._typical * np.minimum(self._rank_one(moved, self._counts), 1)

    def _rank_one(self, sums: Floats, counts: Floats) -> Floats:
        """Each pair's mean as a product over its features. With no draws at all, it is 1."""
        index, overall = self._index, (sums.sum() + 1) / (counts.sum() + 1)
        means = index.sums_by_feature(sums) + _FEATURE_PRIOR_DRAWS * overall
        means /= index.sums_by_feature(counts) + _FEATURE_PRIOR_DRAWS
        return index.products(means[None])[0] / overall

    def _by_pair(self, terms: Floats) -> Floats:
        return np.bincount(self._pairs, terms, len(self._index)).astype(np.float64)


def variance_by_row(errors: Floats, groups: Ints, rows: Ints, excess: Floats, n_groups: int) -> Floats:
    """Of each group's summed errors. `excess` is a draw's weight over the weight that its row should have.

    Where a row has been drawn several times, its own level counts only as far as its weight is off. That is
    the finite population correction of a two-stage sample.
    """
    cells, cell_of, counts = np.unique(rows * n_groups + groups, return_inverse=True, return_counts=True)
    sums, squares, weights = (np.bincount(cell_of, one, len(cells)) for one in (errors, errors**2, excess))
    within = np.maximum(squares - sums**2 / counts, 0) * counts / np.maximum(counts - 1, 1)
    # A quarter is the most variance that rounding a row's expected draws to a whole number can have.
    off = np.where(counts > 1, np.minimum(counts * (1 - 1 / weights) ** 2 + 0.25 / counts, 1), 1)
    return np.bincount(cells % n_groups, off * squares + (1 - off) * within, n_groups).astype(np.float64)


def saturation(centres: Floats, flipped: Floats, index: PairIndex) -> Floats:
    """(stars, pairs): the second differences of a probability whose log-odds add up. Other outputs get 0."""
    if not np.all((flipped >= 0) & (flipped <= 1)):
        return np.zeros((len(flipped), len(index)))
    centres, flipped = (np.clip(one, 1e-12, 1 - 1e-12) for one in (centres, flipped))
    log_odds, first, second = logit(flipped), index.first, index.second
    both = expit(log_odds[:, first] + log_odds[:, second] - logit(centres))
    return both - flipped[:, first] - flipped[:, second] + centres
