"""Shapley values by the process, and by sampling its residuals once it is full."""

from dataclasses import replace

from surewhy.arrays import Bools, Floats
from surewhy.attribution.estimators.estimator import Estimate, Problem
from surewhy.attribution.estimators.gaussian_process.residuals import Residuals
from surewhy.attribution.estimators.gaussian_process.stages import Stages
from surewhy.attribution.estimators.gaussian_process.weightings import shapley_weighting
from surewhy.attribution.estimators.pooling import pool


class BaselineShapley(Stages):
    def __init__(self, problem: Problem, active: Bools, focused: bool) -> None:
        super().__init__(problem, active, focused, shapley_weighting(int(active.sum())))
        self._residuals: Residuals | None = None

    def _next_masks(self, most: int, horizon: int) -> Bools:
        if not self.is_full:
            return super()._next_masks(most, horizon)
        if self._residuals is None:
            self._residuals = Residuals(self._fitted(), self._pairs, self._weighting)
        return self._taken(self._residuals.propose(most))

    def _learn(self, signs: Floats, outputs: Floats) -> None:
        if self._residuals is None:
            super()._learn(signs, outputs)
        else:
            self._residuals.update(signs > 0, (outputs[0] - outputs[1]) / 2)

    def _sampled_estimates(self) -> list[Estimate]:
        estimates = super()._sampled_estimates()
        if self._residuals is not None and self._residuals.is_ready:
            estimates = [pool(*both) for both in zip(estimates, self._residuals.estimate(), strict=True)]
        # The sums are right but for quadrature and rounding.
        return [
            replace(one, values=one.values + (total - one.values.sum()) / len(one.values))
            for one, total in zip(estimates, self._problem.total, strict=True)
        ]
