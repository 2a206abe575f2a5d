"""The local linear model behind a LIME or Bayesian explanation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surewhy.arguments import Seed, check_between, check_count, seed_from
from surewhy.arrays import Floats
from surewhy.errors import InputError
from surewhy.results.storage import stored
from surewhy.statistics.intervals import quantile, student_density_at_zero, student_draws

_POOR_SCORE = 0.5


@stored
@dataclass(frozen=True, eq=False)
class Surrogate:
    """How well the linear model imitates the real one. More samples narrow the intervals, not this."""

    intercept: float
    score: float  # R squared over the neighbourhood
    local_prediction: float  # its output for the explained input
    miss: float  # local_prediction minus the model's prediction
    output_spread: float  # the standard deviation of the model's output over the neighbourhood
    # Continuous LIME: the input's distance from the background's mean, in standard deviations, for
    # each feature whose value is a slope; 1 for the others.
    offsets: Floats | None = None

    @property
    def poor(self) -> bool:
        """It explains under half of the variance, or misses the input by over half a deviation."""
        return self.score < _POOR_SCORE or abs(self.miss) > max(self.output_spread / 2, 1e-9)


@stored
@dataclass(frozen=True, eq=False)
class Posterior:
    """The conjugate posterior of Slack et al. (2021), uncorrected: a multivariate Student t."""

    mean: Floats  # the intercept, then one coefficient per feature
    unit_covariance: Floats  # V: the covariance of those, divided by the error variance
    error_variance: float  # s squared
    dof: float

    @property
    def error_uncertainty(self) -> float:
        """The density of the error's posterior at zero. Larger means a closer fit."""
        return student_density_at_zero(self.error_variance, self.dof)

    def credible_interval(self, confidence: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and upper bound of each feature's coefficient."""
        spread = np.sqrt(self.error_variance * np.diag(self.unit_covariance)[1:])
        half = quantile(check_between("confidence", confidence, 0, 1), self.dof) * spread
        return self.mean[1:] - half, self.mean[1:] + half

    def predictive(self, masks: Any) -> tuple[Floats, Floats]:
        """The mean and variance of the output for each row of 0/1 `masks`."""
        masks = np.atleast_2d(np.asarray(masks, dtype=np.float64))
        if masks.ndim != 2 or masks.shape[1] != len(self.mean) - 1:
            raise InputError(f"masks must have shape (n, {len(self.mean) - 1}), not {masks.shape}.")
        design = np.column_stack([np.ones(len(masks)), masks])
        squared_scale = self.error_variance * (1 + ((design @ self.unit_covariance) * design).sum(axis=1))
        return design @ self.mean, squared_scale * self.dof / (self.dof - 2)

    def draw(self, n: int, *, rng: Seed = 0) -> Floats:
        """(n, features) joint draws of the coefficients."""
        covariance = self.error_variance * self.unit_covariance[1:, 1:]
        generator = np.random.default_rng(seed_from(rng))
        return self.mean[1:] + student_draws(covariance, self.dof, check_count("n", n), generator)
