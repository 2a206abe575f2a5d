"""The normal, inverse chi-squared posterior of a linear model, and the samples that a precision needs."""

import numpy as np

from surewhy.arrays import Floats


def conjugate_posterior(
    gram: Floats,
    moment: Floats,
    squares: float,
    n: int,
    precision: float,
    prior_dof: float,
    prior_variance: float,
) -> tuple[Floats, Floats, float, float]:
    """The mean, V, s squared and degrees of freedom, from Z'PZ, Z'Py and y'Py over n samples.

    The prior is phi ~ Normal(0, sigma^2 I / precision), sigma^2 ~ Inv-chi^2(prior_dof, prior_variance).
    """
    unit_covariance = np.linalg.inv(gram + precision * np.eye(len(gram)))
    mean = unit_covariance @ moment
    # The weighted squared residuals plus precision * |mean|^2, with the cross terms cancelled.
    misfit = max(squares - float(mean @ moment), 0.0)
    return mean, unit_covariance, (prior_dof * prior_variance + misfit) / (prior_dof + n), prior_dof + n


def fair_coin_error(error_variance: float, mean_weight: float, n: Floats) -> Floats:
    """A coefficient's standard error after n masks of fair coins.

    Solved for n at a half width W, this is the paper's perturbations-to-go: 4 s^2 / (mean weight (W / z)^2).
    """
    return np.sqrt(4 * error_variance / (mean_weight * n))
