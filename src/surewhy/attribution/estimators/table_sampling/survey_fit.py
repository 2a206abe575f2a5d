"""From sampled marginal contributions to Shapley values and their errors.

Each feature's mean over its cells is a regression estimate, as in survey sampling: a fit on covariates
that are known for the whole table, plus the sampled residuals weighted by their inverse chance.
The fit also forecasts how its errors, from `survey_errors`, would shrink with more units.
"""

from dataclasses import dataclass

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.attribution.estimators.estimator import Estimate, Problem
from surewhy.attribution.estimators.table_sampling.cells import Cells
from surewhy.attribution.estimators.table_sampling.covariates import PENALTIES
from surewhy.attribution.estimators.table_sampling.survey_errors import DrawnCells, TargetFit
from surewhy.statistics.grouped_ridge import grouped_ridge

_STEPS = np.linspace(0, 1, 40)  # at which a forecast is worked out
# Set on the coverage study in benchmarks/tabular.
_WINNERS_CURSE = 0.6  # standard errors by which the largest estimated variance is too large


@dataclass(frozen=True)
class Units:
    cells: Ints  # feature * background rows + row
    visits: Ints
    contributions: Floats  # (units, targets)

    def extended(self, cells: Ints, visits: Ints, contributions: Floats) -> "Units":
        return Units(
            np.concatenate([self.cells, cells]),
            np.concatenate([self.visits, visits]),
            np.concatenate([self.contributions, contributions]),
        )


@dataclass(frozen=True)
class SurveyFit:
    problem: Problem
    sample: DrawnCells
    targets: list[TargetFit]
    rates: Floats

    def noise_per_weight(self) -> Floats:
        """(2, features): the table's total of variance over weight, for first units and for repeats."""
        sample, noise = self.sample, np.zeros((2, len(self.sample.sizes)))
        reach = sample.sum(sample.weights / sample.chances)
        for fit in self.targets:
            total = sample.sum(fit.single / (sample.weights * sample.chances))
            total += fit.floor * sample.n_rows**2 * sample.n_units / np.maximum(reach, 1)
            noise += total, total * np.maximum(fit.within_share, 0.05)
        return noise

    def estimates(self, aim: Floats, spent: int) -> list[Estimate]:
        return [self._estimate(i, fit, aim, spent) for i, fit in enumerate(self.targets)]

    def _estimate(self, i: int, fit: TargetFit, aim: Floats, spent: int) -> Estimate:
        total = None if self.problem.noise.any() else self.problem.total[i]
        values, variance, dof, gain, by_visit = fit.estimate(total)
        return Estimate(
            values,
            np.sqrt(variance),
            dof,
            correlation=lambda: fit.correlation(gain, by_visit),
            shrinkage=lambda more: self._shrinkage(fit, aim, 1 + more / spent),
        )

    def _shrinkage(self, fit: TargetFit, aim: Floats, growth: Floats) -> Floats:
        """Follow the allocation forward, taking each feature's cells as equal in weight."""
        sample = self.sample
        typical = sample.sum(sample.weights / sample.chances) / np.maximum(sample.sum(1 / sample.chances), 1)
        now = self.rates * typical
        aim = aim * typical
        levels = sample.n_units.sum() / (aim[0] @ sample.sizes) * 0.05 * (200 * growth[-1]) ** _STEPS
        first, repeat = np.maximum(now[:, None], np.append(0, levels)[:, None] * aim[:, None]).clip(1e-12)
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


def fit_survey(problem: Problem, cells: Cells, units: Units, rates: Floats) -> SurveyFit:
    d, n = cells.weights.shape
    numbers, cell_of_unit, counts = np.unique(units.cells, return_inverse=True, return_counts=True)
    features, rows = np.divmod(numbers, n)
    weights = cells.weights.take(numbers).astype(np.float64)
    chances = np.minimum(rates[0, features] * weights, 1)
    sample = DrawnCells(
        features, weights, chances, counts, cell_of_unit, features[cell_of_unit], units.visits, cells.sizes, n
    )
    cell_means = np.column_stack([np.bincount(cell_of_unit, one) / counts for one in units.contributions.T])

    def centred_covariates(block: Ints, index: Ints) -> Floats:
        assert cells.covariates is not None and cells.covariate_means is not None
        return cells.covariates.at(numbers[index], rows[index]) - cells.covariate_means[block].T[:, :, None]

    penalties = PENALTIES[: 0 if cells.covariates is None else None]
    drawn = np.bincount(features, minlength=d)
    means, residuals = grouped_ridge(drawn, centred_covariates, 1 / chances, cell_means, penalties)
    means *= (cells.sizes / n)[:, None]
    scatter = units.contributions - cell_means[cell_of_unit]
    gaps = np.sqrt(np.mean((problem.base_outputs - problem.prediction) ** 2, axis=0))
    targets = [
        TargetFit(sample, means[:, i], residuals[:, i], scatter[:, i], units.contributions[:, i], gaps[i])
        for i in range(len(gaps))
    ]
    return SurveyFit(problem, sample, targets, rates)
