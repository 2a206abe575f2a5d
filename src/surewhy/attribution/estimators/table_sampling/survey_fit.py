"""From sampled marginal contributions to Shapley values and their errors: see docs/theory/table-shapley.md.

Each feature's mean over its cells is a generalised regression estimate: a fit on covariates that are known
for the whole table, plus the weighted mean of its residuals. As in two-stage sampling, the variance has a
part *between* cells, which ends when every cell is drawn, and a part *within* them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from surewhy.arrays import Floats, Ints
from surewhy.attribution.estimators.estimator import Estimate, Problem
from surewhy.attribution.estimators.table_sampling.cells import PENALTIES, Cells
from surewhy.statistics.grouped_ridge import grouped_ridge
from surewhy.statistics.intervals import correlation_of, rule_of_three
from surewhy.statistics.threads import one_thread

# `python -m benchmarks.tabular.ablation` varies each of these.
_PRIOR_REPEATS = 1.0  # the weight of the prior on the within-cell share, in repeated cells
_UNSEEN = 0.5  # of one more contribution that breaks a run of equal ones, as in Jeffreys' prior for a count
_LARGEST = 1.0  # more error terms as large as the largest, which is what a skewed sample tends to lack


@dataclass(frozen=True)
class SampledCells:
    """The cells that have observations, by rising number, and the observations (`obs`)."""

    features: Ints
    weights: Floats
    chances: Floats  # inclusion probabilities
    counts: Ints
    cell_of_obs: Ints
    obs_features: Ints
    clusters: Ints
    sizes: Ints  # (features,): cells in the whole table
    n_rows: int
    detection_limit: float

    def sum(self, by_cell: Floats) -> Floats:
        return np.bincount(self.features, by_cell, len(self.sizes)).astype(np.float64, copy=False)

    def sum_obs(self, by_obs: Floats) -> Floats:
        return np.bincount(self.obs_features, by_obs, len(self.sizes)).astype(np.float64, copy=False)


class TargetFit:
    """One target's estimate. `total` is what the values must sum to, where that is known exactly."""

    def __init__(
        self,
        sample: SampledCells,
        means: Floats,
        residuals: Floats,
        contributions: Floats,
        total: float | None,
        scale: float,
    ) -> None:
        self.sample, self.means, self.total = sample, means, total
        counts, chances, of, repeated = sample.counts, sample.chances, sample.cell_of_obs, sample.counts > 1
        self.n_obs, self.n_nonzero = (
            np.maximum(sample.sum(1.0 * counts), 1),
            sample.sum_obs(contributions != 0),
        )
        scatter = contributions - (np.bincount(of, contributions) / counts)[of]
        within = np.bincount(of, scatter**2) / np.maximum(counts - 1, 1)
        self.single = residuals**2 + within * (1 - 1 / counts)  # the squared residual of one observation
        self.within_share, self.likely_share = self._within_share(within)

        # Each observation's share of the error. Squared and summed, they estimate the variance.
        of_residual = (
            residuals * np.sqrt((1 - chances * (1 - self.within_share * ~repeated)) / counts) / chances
        )
        of_scatter = np.maximum(counts * (counts - 1), 1) * chances
        self.influence = (of_residual[of] + scatter / np.sqrt(of_scatter)[of]) / sample.n_rows
        self.sampled, largest = sample.sum_obs(self.influence**2), np.zeros(len(means))
        np.maximum.at(largest, sample.obs_features, self.influence**2)
        self.allowance = _LARGEST * largest + self._unseen_variance(contributions, scale)

    def _within_share(self, within: Floats) -> Floats:
        """The part of the residual variance that repeats would show: for the error, and for a forecast.

        Before any repeat, the error assumes the worst, all of it, and the forecast assumes a half.
        """
        sample, repeated = self.sample, self.sample.counts > 1
        repeats, scale = sample.sum(1.0 * repeated), repeated / sample.weights**2
        total = sample.sum(self.single * scale)
        own = np.divide(sample.sum(within * scale), total, out=np.ones(len(total)), where=total > 0)
        priors = _PRIOR_REPEATS * np.array([1, 0.5])
        return (repeats @ np.minimum(own, 1) + priors) / (repeats.sum() + _PRIOR_REPEATS)

    def _unseen_variance(self, contributions: Floats, scale: float) -> Floats:
        """Equal contributions, such as zeros, are no proof that all are, so allow for one that differs."""
        sample, seen, n, sizes = self.sample, self.n_nonzero > 0, self.n_obs, np.abs(contributions)
        shares = (sizes > 0) / sample.weights[sample.cell_of_obs]
        squares = (sample.sum_obs(sizes * shares) / sample.sum_obs(shares).clip(1e-9)) ** 2
        usual = np.median(squares[seen]) if seen.any() else scale**2
        square = (self.n_nonzero * squares + usual) / (self.n_nonzero + 1)
        # Compared as float32, since rounding alone must not tell two contributions apart.
        keys = np.sort(sample.obs_features << 32 | (sizes / (scale or 1)).astype(np.float32).view(np.int32))
        ties = np.bincount(keys[1:][keys[1:] == keys[:-1]] >> 32, minlength=len(n))
        return _UNSEEN * (ties + 1) / n * square * (sample.sizes / sample.n_rows / n) ** 2

    def noise_per_weight(self) -> Floats:
        """Each feature's total over the table of variance divided by weight, for Neyman allocation."""
        sample = self.sample
        reach = np.maximum(sample.sum(sample.weights / sample.chances), 1)
        seen = sample.sum(self.single / (sample.weights * sample.chances))
        return seen + self.allowance * sample.n_rows**2 * self.n_obs / reach

    def estimate(self, spent: int, shares: Floats) -> Estimate:
        """`shares` of the observations are what the features will tend to, for the forecast."""
        sample, values, variance = self.sample, self.means, self.sampled + self.allowance
        # Features that never moved are one long run of zeros, so their sum gets one allowance.
        silent, gain = self.n_nonzero == 0, np.zeros_like(variance)
        in_total = self.allowance / np.where(
            silent & ~silent.all(), np.count_nonzero(variance * silent) or 1, 1
        )
        if self.total is not None and variance.any():
            # The miss of the known total is a control variate, which features share by their variance.
            gain = variance * (~silent | silent.all())
            gain /= gain.sum()
            by_cluster = np.bincount(sample.clusters, self.influence)
            with_total = sample.sum_obs(self.influence * by_cluster[sample.clusters]) + in_total
            variance = np.maximum(variance - 2 * gain * with_total + gain**2 * with_total.sum(), 0)
            values = values + gain * (self.total - values.sum())

        @one_thread()
        def correlation() -> Floats:
            shape = sample.clusters.max(initial=0) + 1, len(gain)
            terms = csr_array((self.influence, (sample.clusters, sample.obs_features)), shape=shape)
            correction = np.eye(len(gain)) - gain[:, None]
            return correlation_of(correction @ (terms.T @ terms + np.diag(in_total)) @ correction.T)

        def shrinkage(more: Floats) -> Floats:
            """As if each feature's cells were equal in weight."""
            due = shares * self.n_obs.sum() / self.n_obs
            growth, share = 1 + more[:, None] / spent * np.maximum(due, 1e-3), self.likely_share
            per_cell = growth * self.n_obs / np.maximum(sample.sizes, 1)
            sampled = (1 - share) * np.maximum(1 / per_cell - 1, 0) + share / per_cell
            part = self.allowance / np.maximum(self.allowance + self.sampled, 1e-300)
            return np.sqrt((1 - part) * sampled / sampled[0] + part / growth**2)

        dof, limit = np.maximum(self.n_obs - 1, 2), sample.detection_limit
        return Estimate(values, np.sqrt(variance), dof, correlation, shrinkage, detection_limit=limit)


def fit_survey(
    problem: Problem, cells: Cells, rates: Floats, observed: Ints, clusters: Ints, contributions: Floats
) -> list[TargetFit]:
    """The last three hold each observation's cell number, cluster, and contribution to every target."""
    d, n = cells.weights.shape
    numbers, of, counts = np.unique(observed, return_inverse=True, return_counts=True)
    features, rows = np.divmod(numbers, n)
    weights = cells.weights.take(numbers).astype(np.float64)
    chances = np.minimum(rates[features] * weights, 1)
    # An effect hides best in the lightest cells, and cannot lie in null ones.
    limits = np.minimum(rule_of_three(n * rates * cells.lightest), cells.sizes / n)
    limit = 0.0 if problem.background is None else float(limits.max())
    sample = SampledCells(
        features, weights, chances, counts, of, features[of], clusters, cells.sizes, n, limit
    )
    cell_means = np.column_stack([np.bincount(of, one) / counts for one in contributions.T])

    def centred_covariates(block: Ints, index: Ints) -> Floats:
        assert cells.covariates is not None and cells.covariate_means is not None
        return cells.covariates.at(numbers[index], rows[index]) - cells.covariate_means[block].T[:, :, None]

    penalties = PENALTIES[: 0 if cells.covariates is None else None]
    drawn = np.bincount(features, minlength=d)
    means, residuals = grouped_ridge(drawn, centred_covariates, 1 / chances, cell_means, penalties)
    means *= (cells.sizes / n)[:, None]
    totals = [None if problem.noise.any() else total for total in problem.total]
    by_target = zip(means.T, residuals.T, contributions.T, totals, problem.output_scale, strict=True)
    return [TargetFit(sample, *parts) for parts in by_target]
