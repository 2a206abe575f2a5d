"""LIME by the same Gaussian process as Shapley values, and by plain regression once that is full."""

from dataclasses import replace

import numpy as np

from surewhy.arrays import Bools, Floats
from surewhy.attribution.estimators.estimator import Estimate, Estimator, Problem, pool
from surewhy.attribution.estimators.gaussian_process.active_learning import ActiveLearner
from surewhy.attribution.estimators.gaussian_process.game_model import GameModel, LinearGame
from surewhy.attribution.estimators.gaussian_process.kernel_fitting import invert
from surewhy.attribution.estimators.gaussian_process.semivalues import lime_semivalue
from surewhy.attribution.perturbations import Perturbations
from surewhy.results.surrogates import Surrogate

_MASKS = 1024  # over which the surrogate's intercept and score are averaged


class BaselineLime(ActiveLearner):
    def __init__(self, problem: Problem, active: Bools, chance: float, regression: Estimator) -> None:
        self._chance, self._regression = chance, regression
        self._moments = np.zeros((2, len(problem.prediction)))  # of the output less the prediction
        super().__init__(problem, active, True, lime_semivalue(int(active.sum()), chance))

    def propose(self, most: int, horizon: int) -> Perturbations:
        self._regressing = self.is_full and horizon < self.exact_cost
        return self._regression.propose(most, horizon) if self._regressing else super().propose(most, horizon)

    def update(self, outputs: Floats) -> None:
        if self._regressing:
            self._regression.update(outputs)
            self._n_later += len(outputs) / 2
        else:
            super().update(outputs)

    def estimate(self) -> list[Estimate]:
        estimates = super().estimate()
        if self.exact_cost == 0:
            return [self._with_exact_fit(estimate, i) for i, estimate in enumerate(estimates)]
        if 2 * self._n_later < self._regression.opening:
            return estimates
        for i, second in enumerate(self._regression.estimate()):
            second = self._with_unseen(isinstance(self._models[i], LinearGame), estimates[i], second)
            # A process that saw nothing move has only guessed its scale, so it gets no vote.
            pooled = pool(estimates[i], second) if np.ptp(self._outputs[:, :, i]) else second
            estimates[i] = replace(pooled, surrogate=second.surrogate)
        return estimates

    def _estimate_from(self, model: GameModel, target: int) -> Estimate:
        """Beyond the odd part, LIME needs the even part's share of the slopes, and the fit's quality."""
        kernel, signs, even = model.kernel, self._signs, self._outputs[:, :, target].mean(axis=0)
        inverse = invert(kernel.even.among(signs))[0]
        weights = inverse @ (even - even.mean())
        loo_errors = (weights / inverse.diagonal())[1:]
        shares = kernel.exponential_values(signs, self._semivalue.nodes, np.array([-0.5, 0.5]))
        estimate = model.estimate(self._seed, loo_errors**2 @ (inverse @ shares)[1:] ** 2)
        values = estimate.values + weights @ shares

        masks = np.random.default_rng(self._seed).random((_MASKS, self._pairs.d)) < self._chance
        near = 2.0 * masks - 1
        even_near = (kernel.hyperbolic(near, signs)[1] + 1) @ weights + even.mean()
        rest = model.predict(near) + even_near - masks @ values
        misfit = rest.var() + np.mean(loo_errors**2) + model.misfit
        fit = _surrogate(values, self._chance, rest.mean(), misfit, self._problem.prediction[target])
        return replace(estimate, values=values, surrogate=fit)

    def _add_to_exact(self, signs: Floats, outputs: Floats) -> None:
        super()._add_to_exact(signs, outputs)
        chances = np.where([signs > 0, signs < 0], self._chance, 1 - self._chance).prod(axis=2)[:, :, None]
        gaps = outputs - self._problem.prediction
        self._moments += np.sum([chances * gaps, chances * gaps**2], axis=(1, 2))

    def _with_exact_fit(self, estimate: Estimate, i: int) -> Estimate:
        values, chance, prediction = estimate.values, self._chance, self._problem.prediction[i]
        mean, square = self._moments[:, i]
        misfit = square - mean**2 - chance * (1 - chance) * values @ values
        intercept = prediction + mean - chance * values.sum()
        return replace(estimate, surrogate=_surrogate(values, chance, intercept, misfit, prediction))


def _surrogate(
    values: Floats, chance: float, intercept: float, misfit: float, prediction: float
) -> Surrogate:
    explained = chance * (1 - chance) * float(values @ values)
    variance, local_prediction = explained + max(misfit, 0), float(intercept + values.sum())
    return Surrogate(
        intercept=float(intercept),
        score=float(explained / variance) if variance > 1e-24 * prediction**2 else 1.0,
        local_prediction=local_prediction,
        miss=local_prediction - float(prediction),
        output_spread=float(np.sqrt(variance)),
    )
