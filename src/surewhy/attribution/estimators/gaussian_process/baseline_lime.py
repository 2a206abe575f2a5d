"""LIME by the same Gaussian process as Shapley values, and by plain regression once that is full."""

from dataclasses import replace

import numpy as np

from surewhy.arrays import Bools, Floats
from surewhy.attribution.estimators.estimator import Estimate, Estimator, Problem, pool
from surewhy.attribution.estimators.gaussian_process.active_learning import ActiveLearner
from surewhy.attribution.estimators.gaussian_process.game_model import GameModel
from surewhy.attribution.estimators.gaussian_process.kernel_fitting import invert
from surewhy.attribution.estimators.gaussian_process.semivalues import Semivalue, lime_semivalue
from surewhy.attribution.perturbations import Perturbations
from surewhy.results.surrogates import Surrogate

_MASKS = 1024


class BaselineLime(ActiveLearner):
    def __init__(self, problem: Problem, active: Bools, chance: float, regression: Estimator) -> None:
        self._chance, self._regression, self._regressed = chance, regression, 0
        self._moments = np.zeros((2, len(problem.prediction)))  # of the output less the prediction
        super().__init__(problem, active, True, lime_semivalue(int(active.sum()), chance))

    def propose(self, most: int, horizon: int) -> Perturbations:
        self._regressing = self.is_full and horizon < self.exact_cost
        return self._regression.propose(most, horizon) if self._regressing else super().propose(most, horizon)

    def update(self, outputs: Floats) -> None:
        if self._regressing:
            self._regression.update(outputs)
            self._regressed += len(outputs)
        else:
            super().update(outputs)

    def estimate(self) -> list[Estimate]:
        estimates = super().estimate()
        if self.exact_cost == 0:
            return [self._with_exact_fit(estimate, i) for i, estimate in enumerate(estimates)]
        if self._regressed < self._regression.opening:
            return estimates
        both = zip(estimates, self._regression.estimate(), strict=True)
        return [replace(pool(first, second), surrogate=second.surrogate) for first, second in both]

    def _estimate_from(self, model: GameModel, target: int) -> Estimate:
        estimate, outputs = super()._estimate_from(model, target), self._outputs[:, :, target]
        return _with_even_part(estimate, model, self._signs, outputs, self._semivalue, self._seed)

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


def _with_even_part(
    estimate: Estimate, model: GameModel, signs: Floats, outputs: Floats, semivalue: Semivalue, seed: int
) -> Estimate:
    """Add what LIME needs beyond the odd part: the even part's share of the slopes, and the fit's quality.

    `outputs` is (2, n), for each row of `signs` and its complement.
    """
    assert semivalue.chance is not None
    kernel, even = model.kernel, outputs.mean(axis=0)
    inverse = invert(kernel.even_among(signs))[0]
    weights = inverse @ (even - even.mean())
    misfit = np.mean((weights / inverse.diagonal())[1:] ** 2)
    values = estimate.values + weights @ kernel.exponential_values(
        signs, semivalue.nodes, np.array([-0.5, 0.5])
    )
    # That share is the node y times a sum of d pairwise terms, each known to about misfit / n.
    n, d = signs.shape
    variance = estimate.standard_error**2 + 2 * semivalue.nodes[1] ** 2 * d * misfit / n

    masks = np.random.default_rng(seed).random((_MASKS, d)) < semivalue.chance
    near = 2.0 * masks - 1
    predicted = (
        model.predict(near) + kernel.hyperbolic(near, signs)[1] @ weights + weights.sum() + even.mean()
    )
    rest = predicted - masks @ values
    fit = _surrogate(values, semivalue.chance, rest.mean(), rest.var() + misfit + model.misfit, outputs[0, 0])
    return replace(estimate, values=values, standard_error=np.sqrt(variance), surrogate=fit)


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
