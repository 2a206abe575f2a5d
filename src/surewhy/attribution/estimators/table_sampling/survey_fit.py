"""From sampled marginal contributions to Shapley values, their errors, and a forecast of those.

Each feature's mean over its cells is a generalised regression estimate: a fit on covariates that are known
for the whole table, plus the Horvitz-Thompson mean of its residuals. As in two-stage sampling, the variance
has a part *between* cells, which ends when every cell is drawn, and a part *within* them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.attribution.estimators.estimator import Estimate, Problem
from surewhy.attribution.estimators.table_sampling.cells import PENALTIES, Cells
from surewhy.statistics.grouped_ridge import grouped_ridge
from surewhy.statistics.intervals import correlation_of, effective_dof
from surewhy.statistics.threads import one_thread

# These were set on the coverage study in benchmarks/tabular.
_PRIOR_REPEATS = 4.0  # repeated cells at which a feature's own share of within-cell noise counts for half
_GAIN_PRIOR = 30.0  # observations at which a feature's own covariance with the total counts for half
_UNSEEN, _UNSEEN_IF_NEVER_ZERO = 0.5, 0.005  # squared size of the allowance, in typical contributions
_MARGIN = 1.12  # on the variance: features that look quiet by luck are sampled less, and stop sooner
_WINNERS_CURSE = 0.6  # standard errors by which the largest estimated variance is too large

_STEPS = np.linspace(0, 1, 40)  # at which a forecast is worked out


def _sum_by(groups: Ints, values: Floats, n_groups: int = 0) -> Floats:
    return np.bincount(groups, values, n_groups).astype(np.float64, copy=False)


@dataclass(frozen=True)
class SampledCells:
    """The cells that have observations, by rising number."""

    features: Ints
    weights: Floats
    chances: Floats  # inclusion probabilities
    counts: Ints
    cell_of_obs: Ints
    obs_features: Ints
    clusters: Ints
    sizes: Ints  # (features,): cells in the whole table
    n_rows: int

    def sum(self, by_cell: Floats) -> Floats:
        sums = np.zeros(len(self.sizes))
        sums[self.features[self._starts]] = np.add.reduceat(by_cell, self._starts)
        return sums

    @cached_property
    def _starts(self) -> Ints:
        return np.flatnonzero(np.diff(self.features, prepend=-1))

    def sum_obs(self, by_obs: Floats) -> Floats:
        return _sum_by(self.obs_features, by_obs, len(self.sizes))

    @cached_property
    def n_obs(self) -> Floats:
        return self.sum(self.counts.astype(float))


class TargetFit:
    """One target's estimate before and after it is made to sum to the total."""

    def __init__(
        self,
        sample: SampledCells,
        means: Floats,
        residuals: Floats,
        scatter: Floats,
        contributions: Floats,
        gap: float,
    ) -> None:
        self.sample, self.means = sample, means
        counts, chances, repeated = sample.counts, sample.chances, sample.counts > 1
        within = np.bincount(sample.cell_of_obs, scatter**2) / np.maximum(counts - 1, 1)
        single = residuals**2 + within * (1 - 1 / counts)  # the squared residual of one observation
        self.within_share = self._within_share(within * repeated, single * repeated)
        share = self.within_share[sample.features]
        self.single = single

        # Each observation's share of the error. Squared and summed, they estimate the variance.
        of = sample.cell_of_obs
        of_residual = residuals * np.sqrt((1 - chances * (1 - share * ~repeated)) / counts) / chances
        of_scatter = np.maximum(counts * (counts - 1), 1) * chances
        self.influence = (of_residual[of] + scatter / np.sqrt(of_scatter)[of]) / sample.n_rows
        self.n_nonzero = sample.sum_obs(contributions != 0)
        self.floor = self._unseen_variance(contributions, gap)
        squares = self.influence**2
        self.sampled = sample.sum_obs(squares)
        self.dof = self._dof(sample.sum_obs(squares**2))

    def _dof(self, fourth_powers: Floats) -> Floats:
        """A sample that missed its rare large terms looks tame, so tails are judged over all features."""
        n = np.maximum(self.sample.n_obs, 3)
        tails = n / effective_dof(self.sampled, fourth_powers, n) - n / (n - 1)
        return np.maximum(1 / (1 / (n - 1) + tails @ self.n_nonzero / max(self.n_nonzero.sum(), 1) / n), 3)

    def _within_share(self, within: Floats, single: Floats) -> Floats:
        """The part of each feature's residual variance that repeats would show. Unknown means all of it."""
        sample = self.sample
        repeats, scale = sample.sum((sample.counts > 1).astype(float)), sample.weights**-2.0
        total = sample.sum(single * scale)
        own = np.minimum(
            np.divide(sample.sum(within * scale), total, out=np.ones(len(total)), where=total > 0), 1
        )
        pooled = (repeats @ own + _PRIOR_REPEATS) / (repeats.sum() + _PRIOR_REPEATS)
        return (repeats * own + _PRIOR_REPEATS * pooled) / (repeats + _PRIOR_REPEATS)

    def _unseen_variance(self, contributions: Floats, gap: float) -> Floats:
        """Seeing no large contribution is no proof of none, so allow for part of one more."""
        sample, seen = self.sample, self.n_nonzero > 0
        squares = sample.sum_obs(contributions**2) / np.maximum(self.n_nonzero, 1)
        usual = np.median(squares[seen]) if seen.any() else gap**2
        size = (self.n_nonzero * squares + usual) / (self.n_nonzero + 1)
        n = np.maximum(sample.n_obs, 1)
        allowance = _UNSEEN_IF_NEVER_ZERO + _UNSEEN * (1 - self.n_nonzero / (n + 1 / n))
        return allowance * size * (sample.sizes / sample.n_rows / n) ** 2

    def estimate(self, total: float | None) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """Values, variances, degrees of freedom, and the gain and cluster sums of the correction."""
        sample, influence, dof = self.sample, self.influence, self.dof
        variance, by_cluster = self.sampled + self.floor, _sum_by(sample.clusters, influence)
        if total is None or not variance.any():
            return self.means, variance * _MARGIN, dof, np.zeros_like(variance), by_cluster

        # The miss of the known total is a control variate. Features share it by their covariance with
        # it, or by their variance while that covariance is still noise.
        with_total = sample.sum_obs(influence * by_cluster[sample.clusters]) + self.floor
        total_variance = with_total.sum()
        takes_part = self.n_nonzero > 0 if self.n_nonzero.any() else variance > 0
        plain = variance * takes_part / (variance @ takes_part)
        credibility = sample.n_obs / (sample.n_obs + _GAIN_PRIOR) * takes_part
        gain = credibility * with_total / total_variance + (1 - credibility) * plain
        gain += (1 - gain.sum()) * plain
        corrected = variance - 2 * gain * with_total + gain**2 * total_variance
        corrected = np.maximum(corrected, 0) * (1 + 2 * credibility / dof) * _MARGIN
        return self.means + gain * (total - self.means.sum()), corrected, dof, gain, by_cluster

    @one_thread()
    def correlation(self, gain: Floats, by_cluster: Floats) -> Floats:
        sample = self.sample
        covariance, step = np.diag(self.floor), 2**19 // len(gain)
        for start in range(0, len(by_cluster), step):
            block = np.zeros((min(step, len(by_cluster) - start), len(gain)))
            observed = np.flatnonzero((sample.clusters >= start) & (sample.clusters < start + step))
            block[sample.clusters[observed] - start, sample.obs_features[observed]] = self.influence[observed]
            covariance += block.T @ block
        correction = np.eye(len(gain)) - gain[:, None]
        return correlation_of(correction @ covariance @ correction.T)


@dataclass(frozen=True)
class Observations:
    cells: Ints  # feature * background rows + row
    clusters: Ints
    contributions: Floats  # (observations, targets)

    def extended(self, cells: Ints, clusters: Ints, contributions: Floats) -> "Observations":
        return Observations(
            np.concatenate([self.cells, cells]),
            np.concatenate([self.clusters, clusters]),
            np.concatenate([self.contributions, contributions]),
        )


@dataclass(frozen=True)
class SurveyFit:
    problem: Problem
    sample: SampledCells
    targets: list[TargetFit]
    rates: Floats

    def noise_per_weight(self) -> Floats:
        """(2, features): the table's total of variance over weight, for first observations and repeats."""
        sample, noise = self.sample, np.zeros((2, len(self.sample.sizes)))
        reach = sample.sum(sample.weights / sample.chances)
        for fit in self.targets:
            total = sample.sum(fit.single / (sample.weights * sample.chances))
            total += fit.floor * sample.n_rows**2 * sample.n_obs / np.maximum(reach, 1)
            noise += total, total * np.maximum(fit.within_share, 0.05)
        return noise

    def estimates(self, allocation: Floats, spent: int) -> list[Estimate]:
        return [self._estimate(i, fit, allocation, spent) for i, fit in enumerate(self.targets)]

    def _estimate(self, i: int, fit: TargetFit, allocation: Floats, spent: int) -> Estimate:
        total = None if self.problem.noise.any() else self.problem.total[i]
        values, variance, dof, gain, by_cluster = fit.estimate(total)
        return Estimate(
            values,
            np.sqrt(variance),
            dof,
            correlation=lambda: fit.correlation(gain, by_cluster),
            shrinkage=lambda more: self._shrinkage(fit, allocation, 1 + more / spent),
        )

    @one_thread()
    def _shrinkage(self, fit: TargetFit, allocation: Floats, growth: Floats) -> Floats:
        """Follow the allocation forward, taking each feature's cells as equal in weight."""
        sample = self.sample
        typical = sample.sum(sample.weights / sample.chances) / np.maximum(sample.sum(1 / sample.chances), 1)
        now = self.rates * typical
        allocation = allocation * typical
        levels = sample.n_obs.sum() / (allocation[0] @ sample.sizes) * 0.05 * (200 * growth[-1]) ** _STEPS
        first, repeat = np.maximum(now[:, None], np.append(0, levels)[:, None] * allocation[:, None]).clip(
            1e-12
        )
        per_cell = np.maximum(np.minimum(first, 1), repeat)
        undrawn = np.maximum(1 / first - 1, 0)
        variance = (1 - fit.within_share) * undrawn + fit.within_share / per_cell
        unseen = fit.floor / np.maximum(fit.floor + fit.sampled, 1e-300)
        ratio = (1 - unseen) * variance / variance[0] + unseen * (per_cell[0] / per_cell) ** 2
        ratio *= np.exp(-_WINNERS_CURSE * np.sqrt(2 / fit.dof) * (1 - np.sqrt(per_cell[0] / per_cell)))
        cost = per_cell @ sample.sizes
        place = np.interp(np.log(growth), np.log(cost / cost[0]), np.arange(len(cost)))
        before = np.minimum(place.astype(int), len(cost) - 2)
        step = (place - before)[:, None]
        return np.sqrt(ratio[before] ** (1 - step) * ratio[before + 1] ** step)


def fit_survey(problem: Problem, cells: Cells, observed: Observations, rates: Floats) -> SurveyFit:
    d, n = cells.weights.shape
    numbers, cell_of_obs, counts = np.unique(observed.cells, return_inverse=True, return_counts=True)
    features, rows = np.divmod(numbers, n)
    weights = cells.weights.take(numbers).astype(np.float64)
    chances = np.minimum(rates[0, features] * weights, 1)
    sample = SampledCells(
        features,
        weights,
        chances,
        counts,
        cell_of_obs,
        features[cell_of_obs],
        observed.clusters,
        cells.sizes,
        n,
    )
    cell_means = np.column_stack([np.bincount(cell_of_obs, one) / counts for one in observed.contributions.T])

    def centred_covariates(block: Ints, index: Ints) -> Floats:
        assert cells.covariates is not None and cells.covariate_means is not None
        return cells.covariates.at(numbers[index], rows[index]) - cells.covariate_means[block].T[:, :, None]

    penalties = PENALTIES[: 0 if cells.covariates is None else None]
    drawn = np.bincount(features, minlength=d)
    means, residuals = grouped_ridge(drawn, centred_covariates, 1 / chances, cell_means, penalties)
    means *= (cells.sizes / n)[:, None]
    scatter = observed.contributions - cell_means[cell_of_obs]
    gaps = np.sqrt(np.mean((problem.base_outputs - problem.prediction) ** 2, axis=0))
    targets = [
        TargetFit(sample, means[:, i], residuals[:, i], scatter[:, i], observed.contributions[:, i], gaps[i])
        for i in range(len(gaps))
    ]
    return SurveyFit(problem, sample, targets, rates)
