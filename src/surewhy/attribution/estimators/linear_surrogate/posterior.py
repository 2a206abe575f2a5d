"""The Bayesian linear model of Slack et al. (2021), on the sums of a linear fit."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from surewhy.arguments import check_between, check_choice
from surewhy.arrays import Floats
from surewhy.attribution.estimators.estimator import Estimate, Problem
from surewhy.attribution.estimators.linear_surrogate.fit import LinearFit
from surewhy.attribution.estimators.linear_surrogate.neighbourhoods import DesignBatch, Neighbourhood
from surewhy.results.surrogates import Posterior

_FEWEST_PER_ROUND = 40
_POOL = 8  # candidates per sample
_MOST_EXPONENT = 3.0  # the largest exponent, which bounds the importance weights


@dataclass(frozen=True, kw_only=True)
class BayesOptions:
    prior_precision: float = 1.0
    prior_dof: float = 1e-6
    prior_variance: float = 1e-6
    interval: Literal["corrected", "posterior"] = "corrected"
    focused: bool = False
    temperature: float = 1.5

    def __post_init__(self) -> None:
        for name in ("prior_precision", "prior_dof", "prior_variance", "temperature"):
            check_between(name, getattr(self, name))
        check_choice("interval", self.interval, ("corrected", "posterior"))
        check_choice("focused", self.focused, (False, True))


class BayesianFit(LinearFit):
    def __init__(self, problem: Problem, neighbourhood: Neighbourhood, options: BayesOptions) -> None:
        super().__init__(problem, neighbourhood)
        self.options = options

    def draw(self, samples: int) -> DesignBatch:
        if not (self.options.focused and samples):
            return super().draw(samples)
        seen, precision = self.regression.n, self.regression.gram + self.terms.penalty
        # Rounds grow with the sample, so the posterior that steers them is never far out of date.
        samples = min(samples, max(seen // 2, len(precision), _FEWEST_PER_ROUND))
        if not seen:
            return super().draw(samples)
        unscaled = np.linalg.inv(precision + self.options.prior_precision * np.eye(len(precision)))
        return _focused_draw(
            self.neighbourhood, samples, unscaled, self.options.temperature, self.problem.rng
        )

    def estimate_target(self, i: int) -> Estimate:
        terms, d = self.terms, self.problem.n_features
        mean, unscaled, error_variance, dof = self._posterior(i)
        centred = np.append(mean[0] + mean[1:] @ terms.centres, mean[1:])
        if self.options.interval == "corrected":
            estimate = self.summarise(i, centred, self._error_covariance(i, mean, unscaled))
        else:
            estimate = replace(self.summarise(i, centred, error_variance * unscaled[1:, 1:]), dof=dof)
            if not self.terms.sums_to_total and np.allclose(terms.centres, 0.5, atol=0.05):
                estimate = self._with_papers_forecast(estimate, error_variance)

        places = np.append(0, 1 + terms.active)
        full_covariance = np.zeros((d + 1, d + 1))
        full_covariance[np.ix_(places, places)] = unscaled
        full_mean = np.append(self.problem.base_outputs[:, i].mean() + mean[0], estimate.values)
        return replace(estimate, posterior=Posterior(full_mean, full_covariance, error_variance, dof))

    def _error_covariance(self, i: int, mean: Floats, unscaled: Floats) -> Floats:
        """The posterior assumes homoscedastic errors and a true prior. This assumes neither.

        The prior shrinks least squares, and so its noise, and the bias that this brings counts as error.
        """
        shrinkage, sandwich = self.options.prior_precision * unscaled[1:], self.sandwich(i)
        lost = shrinkage[:, 1:] - np.outer(shrinkage[:, 0], self.terms.centres)
        kept = np.eye(len(lost)) - lost
        # Judged by least squares the bias is overstated by noise; judged by the mean it is understated.
        seen = mean[1:] - self.regression.coefficients[self.terms.main, i]
        squared = np.maximum(seen**2 - np.sum(lost @ sandwich * lost, axis=1), (shrinkage @ mean) ** 2)
        bias = np.copysign(np.sqrt(squared), seen)
        return kept @ sandwich @ kept.T + np.outer(bias, bias)

    def _posterior(self, i: int) -> tuple[Floats, Floats, float, float]:
        """The conjugate posterior's mean, unscaled covariance V, s squared and degrees of freedom.

        It is on plain 0/1 masks with an intercept, for the output less the base value. The prior is
        Normal(0, sigma^2 I / prior_precision), with sigma^2 ~ Inv-chi^2(prior_dof, prior_variance).
        """
        regression, prior, p = self.regression, self.options, len(self.regression.gram)
        uncentre = np.eye(p)
        uncentre[0, 1:] = self.terms.centres
        gram, moment = uncentre.T @ regression.gram @ uncentre, uncentre.T @ regression.moment[:, i]
        unscaled = np.linalg.inv(gram + prior.prior_precision * np.eye(p))
        mean, dof = unscaled @ moment, prior.prior_dof + regression.n
        # The weighted squared residuals plus prior_precision * |mean|^2, with the cross terms cancelled.
        misfit = max(regression.output_squares[i] - float(mean @ moment), 0.0)
        if self.terms.sums_to_total:  # condition on the known base value and sum
            free = np.pad(np.eye(p - 1) - 1 / (p - 1), (1, 0))
            mean, unscaled = free @ mean, free @ unscaled @ free
        return mean, unscaled, (prior.prior_dof * prior.prior_variance + misfit) / dof, dof

    def _with_papers_forecast(self, estimate: Estimate, error_variance: float) -> Estimate:
        """Forecast by a coefficient's standard error after n masks of fair coins.

        Solved for n at a half width W, that is the paper's perturbations-to-go:
        4 s^2 / (mean weight (W / z)^2).
        """
        n, widest = self.regression.n, estimate.standard_error.max()
        mean_weight = self.regression.weight / n

        def shrinkage(more: Floats) -> Floats:
            return np.sqrt(4 * error_variance / (mean_weight * (n + more)))[:, None] / widest

        return replace(estimate, shrinkage=shrinkage)


def _focused_draw(
    neighbourhood: Neighbourhood, samples: int, unscaled: Floats, temperature: float, rng: np.random.Generator
) -> DesignBatch:
    """Focused sampling: pick from a pool by the softmax of the predictive variance, s^2 (1 + z'Vz).

    Each pick is weighted by the inverse of its chance. Without that, the fit would converge to the
    explanation of another neighbourhood.
    """
    size = _POOL * samples
    pool = neighbourhood.draw(size)
    weights = np.ones(size) if pool.weights is None else pool.weights
    # Only z'Vz varies. Taken relative to its mean, one temperature suits every model and sample size.
    spread = weights * np.einsum("ij,ij->i", pool.design @ unscaled.astype(np.float32), pool.design)
    softmax = np.exp(np.minimum(spread / (temperature * spread.mean()), _MOST_EXPONENT))
    # The blend with an even share keeps every chance at most 1.
    chances = softmax / softmax.sum() * samples
    even = 1 / _POOL
    chances = even + (chances - even) * min(1, (1 - even) / max(chances.max() - even, 1e-12))
    picks = np.minimum(np.cumsum(chances).searchsorted(rng.random() + np.arange(samples)), size - 1)
    inputs = np.concatenate([picks + k * size for k in range(neighbourhood.terms.inputs_per_sample)])
    return DesignBatch(pool.perturbations[inputs], pool.design[picks], weights[picks] * even / chances[picks])
