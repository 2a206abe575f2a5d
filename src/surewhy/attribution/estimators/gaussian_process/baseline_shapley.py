"""Shapley values by the Gaussian process, corrected by sampling its residuals once it is full."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from surewhy.arrays import Bools, Floats
from surewhy.attribution.estimators.coalitions import PairSampler, apportion
from surewhy.attribution.estimators.estimator import Estimate, Problem, pool
from surewhy.attribution.estimators.gaussian_process.active_learning import ActiveLearner
from surewhy.attribution.estimators.gaussian_process.game_model import LinearGame, PartModel
from surewhy.attribution.estimators.gaussian_process.semivalues import Semivalue, shapley_semivalue
from surewhy.attribution.estimators.pair_index import PairIndex
from surewhy.statistics.intervals import effective_dof, zero_sum_correlation
from surewhy.statistics.threads import one_thread

_BLOCK_CELLS = 2**21
_LEAST_PAIRS = 128  # before the residuals' variance is known well enough to weigh by


class BaselineShapley(ActiveLearner):
    def __init__(self, problem: Problem, active: Bools, focused: bool) -> None:
        super().__init__(problem, active, focused, shapley_semivalue(int(active.sum())))
        self._correction: DifferenceEstimator | None = None

    def _next_masks(self, most: int, horizon: int) -> Bools:
        if not self.is_full:
            return super()._next_masks(most, horizon)
        if self._correction is None:
            self._correction = DifferenceEstimator(self._fitted(), self._pairs, self._semivalue)
        return self._pairs.take(self._correction.propose(most))

    def _learn(self, signs: Floats, outputs: Floats) -> None:
        if self._correction is None:
            super()._learn(signs, outputs)
        else:
            self._n_later += len(signs)
            self._correction.update(signs > 0, (outputs[0] - outputs[1]) / 2)

    def _sampled_estimates(self) -> list[Estimate]:
        estimates = super()._sampled_estimates()
        if self._correction is not None and self._correction.is_ready:
            is_linear = [isinstance(model, LinearGame) for model in self._models]
            estimates = list(map(self._pooled, is_linear, estimates, self._correction.estimate()))
        # The sums are right but for quadrature and rounding.
        return [
            replace(one, values=one.values + (total - one.values.sum()) / len(one.values))
            for one, total in zip(estimates, self._problem.total, strict=True)
        ]

    def _pooled(self, is_perfect: bool, first: Estimate, second: Estimate) -> Estimate:
        second = self._with_unseen(is_perfect, first, second)
        # A line's error only allows for departures not seen, so it must not outvote one that is.
        return second if is_perfect else pool(first, second)


class DifferenceEstimator:
    """The process's values plus a stratified sample of its residuals, at a cost linear in the calls.

    Pairs are drawn without replacement, so the estimate is unbiased whatever the process did, and exact once
    every pair is drawn.
    """

    def __init__(self, models: Sequence[PartModel], pairs: PairSampler, index: Semivalue | PairIndex) -> None:
        self._models, self._pairs, self._index = models, pairs, index
        d, sizes = pairs.d, pairs.sizes
        self._population = pairs.left.copy()
        self._shares = index.shares / np.sqrt(sizes * (d - sizes))  # Neyman allocation
        # By stratum: the sums of each pair's term, its square and its fourth power. A term is scaled up to
        # stand for its whole stratum, since the weight of one pair alone can underflow.
        self._sums = np.zeros((3, len(models), len(sizes), len(models[0].plain_values)))

    @property
    def drawn(self) -> Floats:
        return (self._population - self._pairs.left).astype(np.float64)

    @property
    def is_ready(self) -> bool:
        every_stratum = np.all(self.drawn >= np.minimum(self._population, 1))
        return bool(every_stratum and self.drawn.sum() >= _LEAST_PAIRS)

    def propose(self, count: int) -> Bools:
        lacking = np.maximum(self._plan(count) - self.drawn, 1e-9)
        return self._pairs.draw_by_stratum(apportion(count, lacking, self._pairs.left))

    def update(self, masks: Bools, part: Floats) -> None:
        sizes = masks.sum(axis=1)
        for size in np.unique(sizes).tolist():
            rows = np.flatnonzero(sizes == size)
            for block in np.array_split(rows, 1 + len(rows) * self._sums.shape[-1] // _BLOCK_CELLS):
                signs = 2.0 * masks[block] - 1
                weights = self._index.stratum_weights(signs)
                for i, model in enumerate(self._models):
                    terms = weights * (part[block, i] - model.predict(signs))[:, None]
                    self._sums[:, i, size - 1] += np.sum([terms, terms**2, (terms**2) ** 2], axis=1)

    def estimate(self) -> list[Estimate]:
        return [self._estimate(model, self._sums[:, i]) for i, model in enumerate(self._models)]

    def _estimate(self, model: PartModel, sums: Floats) -> Estimate:
        drawn = np.maximum(self.drawn, 1)
        factors = self._population / self._pairs.counts / drawn
        undrawn = self._pairs.left / np.maximum(self._population, 1)
        by_stratum = (factors**2 * undrawn)[:, None] * sums[1]
        variance = by_stratum.sum(axis=0)
        dof = effective_dof(variance, (factors**2 * undrawn) ** 2 @ sums[2], drawn.sum())

        @one_thread()
        def shrinkage(more: Floats) -> Floats:
            later = np.array([np.maximum(self._plan(int(inputs) // 2), drawn) for inputs in more])
            now = np.maximum(self._population / drawn - 1, 1e-300)
            left = np.maximum(self._population / later - 1, 0) / now
            return np.sqrt(left @ by_stratum / np.maximum(variance, 1e-300))

        values = model.plain_values + factors @ sums[0]
        return Estimate(values, np.sqrt(variance), dof, lambda: zero_sum_correlation(variance), shrinkage)

    def _plan(self, more: int) -> Floats:
        return apportion(int(self.drawn.sum()) + more, self._shares, self._population).astype(np.float64)
