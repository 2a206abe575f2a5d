"""The estimator that fits a linear model to samples from a neighbourhood."""

import numpy as np

from surewhy.arrays import Floats
from surewhy.attribution.estimators.estimator import Estimate, Problem
from surewhy.attribution.estimators.linear_surrogate.neighbourhoods import DesignBatch, Neighbourhood
from surewhy.attribution.perturbations import Perturbations
from surewhy.results.surrogates import Surrogate
from surewhy.statistics.intervals import correlation_of, rule_of_three
from surewhy.statistics.least_squares import StreamingLeastSquares
from surewhy.statistics.threads import one_thread

_ROUND_CELLS = 2**20  # of the design
_UNSEEN = 0.5  # of one more residual, as in Jeffreys' prior for a count


class LinearFit:
    def __init__(self, problem: Problem, neighbourhood: Neighbourhood) -> None:
        self.problem, self.neighbourhood, self.terms = problem, neighbourhood, neighbourhood.terms
        self.regression = StreamingLeastSquares(
            self.terms.penalty, self.terms.variances, len(problem.prediction)
        )
        k, cost = len(self.terms.active), self.terms.inputs_per_sample
        self.least = cost * (k + max(10, k // 4))
        self.opening = cost * max(100, min(8 * k, 2 * k + 1000))
        self.exact_cost = 0 if k <= self.terms.sums_to_total else np.inf

    @one_thread()
    def propose(self, most: int, horizon: int) -> Perturbations:
        p = len(self.terms.penalty)
        self._batch = self.draw(min(most // self.terms.inputs_per_sample, max(_ROUND_CELLS // p, 8 * p)))
        return self._batch.perturbations

    def draw(self, samples: int) -> DesignBatch:
        return self.neighbourhood.draw(samples)

    @one_thread()
    def update(self, outputs: Floats) -> None:
        batch = self._batch
        del self._batch
        self.regression.add(batch.design, self.neighbourhood.response(batch, outputs), batch.weights)

    @one_thread()
    def estimate(self) -> list[Estimate]:
        if self.exact_cost == 0:
            active, d = self.terms.active, self.problem.n_features
            return [Estimate.exact(values).expanded(active, d) for values in self.terms.offset]
        return [self.estimate_target(i) for i in range(len(self.problem.prediction))]

    def estimate_target(self, i: int) -> Estimate:
        return self.summarise(i, self.regression.coefficients[:, i], self.sandwich(i))

    def sandwich(self, i: int) -> Floats:
        problem, variance = self.problem, self.regression.output_variance[i]
        # A perfect fit is no proof, so a residual as large as the output's spread is allowed for.
        unseen = _UNSEEN * variance * (problem.background is not None)
        if variance <= 1e-12 * problem.output_scale[i] ** 2:
            unseen = problem.output_scale[i] ** 2
        covariance = self.regression.covariance(i, self.terms.main, unseen)
        if self.terms.sums_to_total:  # a random model's prediction and base value are themselves estimates
            repeats = 1 / problem.n_repeats + (problem.background is not None) / len(problem.base_outputs)
            covariance += problem.noise[i] * repeats / len(covariance) ** 2
        return covariance

    def summarise(self, i: int, coefficients: Floats, covariance: Floats) -> Estimate:
        terms, regression = self.terms, self.regression
        residual_dof = regression.residual_dof * terms.inputs_per_sample
        # The slopes of a constant output are rounding errors.
        moved = regression.output_variance[i] > 1e-14 * regression.output_squares[i] / regression.weight
        limit = rule_of_three(regression.n * terms.least_density) * (self.problem.background is not None)
        return Estimate(
            values=coefficients[terms.main] * moved + terms.offset[i],
            standard_error=np.sqrt(np.maximum(np.diag(covariance), 0)),
            dof=regression.dof(i, terms.main),
            correlation=lambda: correlation_of(covariance),
            shrinkage=lambda more: np.sqrt(residual_dof / (residual_dof + more))[:, None],
            surrogate=None if self.terms.sums_to_total else self._surrogate(i, coefficients),
            bounds=terms.bounds,
            detection_limit=float(limit),
        ).expanded(terms.active, self.problem.n_features)

    def _surrogate(self, i: int, coefficients: Floats) -> Surrogate:
        terms, regression = self.terms, self.regression
        slopes, controls = coefficients[terms.main], slice(terms.main.stop, None)
        intercept = self.problem.base_outputs[:, i].mean() + coefficients[0] - slopes @ terms.centres
        local_prediction = float(intercept + slopes @ terms.at_input)
        # The controls are no part of the explanation, so what they account for is misfit.
        gamma = regression.coefficients[controls, i]
        fitted = min(len(regression.gram), terms.main.stop + regression.n // 10)
        misfit = regression.residual_squares[i] * regression.n / max(regression.n - fitted, 1)
        misfit += gamma @ regression.gram[controls, controls] @ gamma
        variance = regression.output_variance[i]
        return Surrogate(
            intercept=float(intercept),
            score=float(min(1 - misfit / regression.weight / variance, 1)) if variance > 0 else 1.0,
            local_prediction=local_prediction,
            miss=local_prediction - float(self.problem.prediction[i]),
            output_spread=float(np.sqrt(variance)),
            offsets=terms.input_offsets,
        )
