"""The estimator that fits a linear model to samples from a neighbourhood."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.attribution.estimators.estimator import Estimate, Problem
from surewhy.attribution.perturbations import Perturbations
from surewhy.limits import SURROGATE_FEATURES, check_limit
from surewhy.results.surrogates import Surrogate
from surewhy.statistics.intervals import correlation_of
from surewhy.statistics.least_squares import StreamingLeastSquares
from surewhy.statistics.threads import one_thread

_ROUND_CELLS = 2**20  # of the design


@dataclass(frozen=True)
class DesignBatch:
    perturbations: Perturbations
    design: Floats  # (samples, terms) float32
    weights: Floats | None = None  # importance weights with mean 1


@dataclass(frozen=True)
class Terms:
    """The design's columns: an intercept, one per active feature, then any control variates."""

    active: Ints  # the features that vary at all; the others' values are zero
    centres: Floats  # what was subtracted from each active feature's column
    at_input: Floats  # each active feature's column, before centring, for the input itself
    offset: Floats  # (targets, active): a known part of the coefficients, left out of the fit
    penalty: Floats  # (terms, terms)
    inputs_per_sample: int = 1
    bounds: tuple[Floats, Floats] | None = None
    input_offsets: Floats | None = None  # see Surrogate.offsets

    @property
    def main(self) -> slice:
        return slice(1, 1 + len(self.active))

    @property
    def variances(self) -> Floats:
        """Of each column of the design, roughly."""
        variances = np.ones(len(self.penalty))
        variances[self.main] = np.where(self.centres > 0, self.centres * (1 - self.centres), 0.25)
        return variances

    def scatter(self, by_active: Floats, n_features: int, fill: float = 0.0) -> Floats:
        """Spread a vector or a square matrix over all features."""
        result = np.full((n_features,) * by_active.ndim, fill)
        result[np.ix_(*[self.active] * by_active.ndim)] = by_active
        return result


def check_width(n_features: int) -> None:
    remedy = 'Use method="shapley", or group the features.'
    check_limit(n_features, SURROGATE_FEATURES, "This method would fit {} features", remedy)


class Neighbourhood(Protocol):
    @property
    def terms(self) -> Terms: ...

    def draw(self, samples: int) -> DesignBatch: ...

    def response(self, draw: DesignBatch, outputs: Floats) -> Floats:
        """What is regressed on the design, as (samples, targets)."""


class LinearFit:
    def __init__(self, problem: Problem, neighbourhood: Neighbourhood) -> None:
        self.problem, self.neighbourhood, self.terms = problem, neighbourhood, neighbourhood.terms
        self.regression = StreamingLeastSquares(
            self.terms.penalty, self.terms.variances, len(problem.prediction)
        )
        k, cost = len(self.terms.active), self.terms.inputs_per_sample
        self.sums_to_total = cost == 2
        self.least = cost * (k + max(10, k // 4))
        self.opening = cost * max(100, min(8 * k, 2 * k + 1000))
        self.exact_cost = 0 if k <= self.sums_to_total else np.inf

    def propose(self, most: int, horizon: int) -> Perturbations:
        p = len(self.terms.penalty)
        self._batch = self.draw(min(most // self.terms.inputs_per_sample, max(_ROUND_CELLS // p, 8 * p)))
        return self._batch.perturbations

    def draw(self, samples: int) -> DesignBatch:
        return self.neighbourhood.draw(samples)

    def update(self, outputs: Floats) -> None:
        draw = self._batch
        del self._batch
        with one_thread():
            self.regression.add(draw.design, self.neighbourhood.response(draw, outputs), draw.weights)

    def estimate(self) -> list[Estimate]:
        if self.exact_cost == 0:
            return [
                Estimate.exact(self.terms.scatter(row, self.problem.n_features)) for row in self.terms.offset
            ]
        with one_thread():
            return [self.estimate_target(i) for i in range(len(self.problem.prediction))]

    def estimate_target(self, i: int) -> Estimate:
        return self.summarise(i, self.regression.coefficients[:, i], self.sandwich(i))

    def sandwich(self, i: int) -> Floats:
        # Where no sample has moved the output yet, the input and its baseline show how far one could.
        gap = np.mean((self.problem.base_outputs[:, i] - self.problem.prediction[i]) ** 2)
        constant = not self.sums_to_total and self.regression.output_variance[i] <= 1e-12 * gap
        covariance = self.regression.covariance(i, self.terms.main, unseen_square=gap * constant)
        if self.sums_to_total:  # a random model's prediction is itself an estimate
            covariance += self.problem.noise[i] / self.problem.n_repeats / len(covariance) ** 2
        return covariance

    def summarise(self, i: int, coefficients: Floats, covariance: Floats) -> Estimate:
        terms, d, regression = self.terms, self.problem.n_features, self.regression
        residual_dof = regression.residual_dof * terms.inputs_per_sample
        return Estimate(
            values=terms.scatter(coefficients[terms.main] + terms.offset[i], d),
            standard_error=terms.scatter(np.sqrt(np.maximum(np.diag(covariance), 0)), d),
            dof=terms.scatter(regression.dof(i, terms.main), d, np.inf),
            correlation=lambda: correlation_of(terms.scatter(covariance, d)),
            shrinkage=lambda more: np.sqrt(residual_dof / (residual_dof + more))[:, None],
            surrogate=None if self.sums_to_total else self._surrogate(i, coefficients),
            bounds=terms.bounds,
        )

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
