"""From sampled marginal contributions to Shapley values and their errors: see docs/theory/table-shapley.md.

Each feature's mean over its cells is a generalised regression estimate: a fit on covariates that are known
for the whole table, plus the weighted mean of its residuals. As in two-stage sampling, the variance has a
part *between* cells, which ends when every cell is drawn, and a part *within* them.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array

from surewhy.arrays import Floats, Ints
from surewhy.attribution.estimators.estimator import Estimate, Problem
from surewhy.attribution.estimators.table_sampling.cells import PENALTIES, Cells
from surewhy.attribution.estimators.table_sampling.proxy import KnownGame
from surewhy.statistics.grouped_ridge import grouped_ridge
from surewhy.statistics.intervals import correlation_of, quantile, rule_of_three
from surewhy.statistics.threads import one_thread

# `python -m benchmarks.tabular.allowances` fits these three.
_UNSEEN = 0.25  # of one more contribution that breaks a run of equal ones
_LARGEST = 1.0  # more error terms as large as the largest, which is what a skewed sample tends to lack
_INTERACTIONS = 0.25  # more contributions as large as `Cells.interaction`
# `python -m benchmarks.tabular.ablation` varies these two.
_PRIOR_REPEATS = 1.0  # the weight of the prior on the within-cell share, in repeated cells
_GUESS_PENALTY = 0.2  # in observations, like `PENALTIES`
# `python -m benchmarks.tabular.forecasts` fits these two.
_LIKELY_WITHIN = 0.33  # the within-cell share of the variance, before any cell is repeated
_WASTE = 1.21  # model inputs spent for each that is needed
_LEVELS = np.geomspace(1, 1e-4, 32)
_DENSE_CELLS = 2**18  # below this, a sparse product's set-up outweighs what it saves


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
    interaction: float

    def sum(self, by_cell: Floats) -> Floats:
        return np.bincount(self.features, by_cell, len(self.sizes)).astype(np.float64, copy=False)

    def sum_obs(self, by_obs: Floats) -> Floats:
        return np.bincount(self.obs_features, by_obs, len(self.sizes)).astype(np.float64, copy=False)


def inputs_between(before: Floats, after: Floats) -> Floats:
    """To raise each feature's observations. Each costs two inputs, as does a cluster."""
    return np.asarray(2 * ((after - before).sum(axis=-1) + after.max(axis=-1) - before.max()))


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
        by_obs, residuals = residuals, np.bincount(of, residuals) / counts
        scatter = by_obs - residuals[of]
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
        interactions = _INTERACTIONS * sample.interaction * (sample.sizes / sample.n_rows / self.n_obs) ** 2
        self.allowance = np.maximum(_LARGEST * largest, interactions) + self._unseen_variance(
            contributions, scale
        )

    def _within_share(self, within: Floats) -> Floats:
        """The part of the residual variance that repeats would show: for the error, and for a forecast.

        Before any repeat, the error assumes the worst, which is all of it.
        """
        sample, repeated = self.sample, self.sample.counts > 1
        repeats, scale = sample.sum(1.0 * repeated), repeated / sample.weights**2
        total = sample.sum(self.single * scale)
        own = np.divide(sample.sum(within * scale), total, out=np.ones(len(total)), where=total > 0)
        priors = _PRIOR_REPEATS * np.array([1, _LIKELY_WITHIN])
        return (repeats @ np.minimum(own, 1) + priors) / (repeats.sum() + _PRIOR_REPEATS)

    def _unseen_variance(self, contributions: Floats, scale: float) -> Floats:
        """Equal contributions, such as zeros, are no proof that all are, so allow for one that differs."""
        sample, seen, n, sizes = self.sample, self.n_nonzero > 0, self.n_obs, np.abs(contributions)
        shares = (sizes > 0) / sample.weights[sample.cell_of_obs]
        squares = (sample.sum_obs(sizes * shares) / sample.sum_obs(shares).clip(1e-9)) ** 2
        usual = scale**2
        if seen.any():  # features that have seldom moved show how large a rare effect can be
            ranked, rarity = np.sort(squares[seen]), self.n_nonzero[seen] ** -2.0
            usual = max(ranked[len(ranked) // 2], squares[seen] @ rarity / rarity.sum())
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

    def growth_for(self, shrinkage: Floats) -> Floats:
        """The factor on each feature's observations that would shrink its error by these factors.

        With cells of equal weight, the variance after growth g is a / g - b + c / g^2. Here b is the finite
        population correction, which ends once every cell is drawn, and c is the allowance.
        """
        per_cell, share = self.n_obs / np.maximum(self.sample.sizes, 1), self.likely_share
        c = self.allowance / np.maximum(self.allowance + self.sampled, 1e-300)
        a = (1 - c) / np.maximum(1 - (1 - share) * per_cell, share)
        wanted = np.minimum(shrinkage, 1) ** 2
        branches = (a, wanted + a * (1 - share) * per_cell), (a * share, wanted)
        return np.max([(a + np.sqrt(a**2 + 4 * c * left)) / (2 * left) for a, left in branches], axis=0)

    def estimate(self) -> Estimate:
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
            terms = coo_array((self.influence, (sample.clusters, sample.obs_features)), shape=shape)
            terms = terms.toarray() if math.prod(shape) < _DENSE_CELLS else terms.tocsr()
            correction = np.eye(len(gain)) - gain[:, None]
            return correlation_of(correction @ (terms.T @ terms + np.diag(in_total)) @ correction.T)

        def shrinkage(more: Floats) -> Floats:
            """As if the samples brought the widest intervals down to one level."""
            widths = quantile(0.95, dof) * np.sqrt(variance)
            errors = (widths / (widths.max() or 1)).clip(1e-9)
            inputs = inputs_between(self.n_obs, self.n_obs * self.growth_for(_LEVELS[:, None] / errors))
            precision = np.interp(more, _WASTE * inputs, _LEVELS**-2)
            return np.minimum(precision[:, None] ** -0.5 / errors, 1)

        dof, limit = np.maximum(self.n_obs - 1, 2), sample.detection_limit
        return Estimate(values, np.sqrt(variance), dof, correlation, shrinkage, detection_limit=limit)


def fit_survey(
    problem: Problem, cells: Cells, rates: Floats, observed: Ints, clusters: Ints, measured: Floats
) -> list[TargetFit]:
    """The last three hold each observation's cell number, cluster, and measurements.

    Those are its contribution to every target, and then the guesses of the model's stand-ins.
    """
    (d, n), targets, order = cells.weights.shape, len(problem.prediction), np.argsort(observed, kind="stable")
    observed, contributions, guesses = observed[order], measured[order, :targets], measured[order, targets:].T
    is_first = np.diff(observed, prepend=-1) > 0  # np.unique would sort them again
    numbers, of = observed[is_first], is_first.cumsum() - 1
    counts = np.bincount(of)
    features, weights = numbers // n, cells.weights.take(numbers).astype(np.float64)
    chances = np.minimum(rates[features] * weights, 1)
    # An effect hides best in the lightest cells, and cannot lie in null ones.
    limits = np.minimum(rule_of_three(n * rates * cells.lightest), cells.sizes / n)
    limit = 0.0 if problem.background is None else float(limits.max())
    sample = SampledCells(
        features,
        weights,
        chances,
        counts,
        of,
        features[of],
        clusters[order],
        cells.sizes,
        n,
        limit,
        cells.interaction,
    )
    drawn, outputs, penalties = np.bincount(features[of], minlength=d), contributions.copy(), np.empty(0)
    if cells.stand_ins:
        known = np.vstack([one.totals for one in cells.stand_ins]) / np.maximum(cells.sizes, 1)
        # The known mean counts in the scale, so that a slope seen among small guesses is not carried far.
        scales = np.sqrt([sample.sum_obs(one**2) / np.maximum(drawn, 1) for one in guesses] + known**2)
        guesses = guesses - known[:, sample.obs_features]
        if isinstance(first := cells.stand_ins[0], KnownGame):  # its slopes start at 1
            outputs[:, 0] -= guesses[: len(first.totals)].sum(axis=0)
        guesses /= np.where(scales > 0, scales, np.inf)[:, sample.obs_features]
        penalties = np.append(PENALTIES, np.full(len(guesses), _GUESS_PENALTY))

    def centred_covariates(block: Ints, index: Ints) -> Floats:
        assert cells.covariates is not None and cells.covariate_means is not None
        terms = cells.covariates.at(observed[index], observed[index] % n)
        return np.concatenate([terms - cells.covariate_means[block].T[:, :, None], guesses[:, index]])

    means, residuals = grouped_ridge(
        drawn, centred_covariates, 1 / (chances * counts)[of], outputs, penalties
    )
    means *= (cells.sizes / n)[:, None]
    sums = [None if problem.noise.any() else total for total in problem.total]
    by_target = zip(means.T, residuals.T, contributions.T, sums, problem.output_scale, strict=True)
    return [TargetFit(sample, *parts) for parts in by_target]
