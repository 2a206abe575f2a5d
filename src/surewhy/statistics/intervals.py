"""Student t intervals and draws, and how much more sampling a precision needs."""

import math

import numpy as np
from scipy.special import stdtrit

from surewhy.arrays import Floats


def quantile(confidence: float, dof: Floats | float) -> Floats:
    """The multiple of the standard error that gives a two-sided interval."""
    return stdtrit(np.minimum(dof, 1e9), (1 + confidence) / 2)


def effective_dof(squares: Floats, fourth_powers: Floats, n: Floats | float) -> Floats:
    """Satterthwaite's degrees of freedom for a variance estimated by a sum of n squared terms.

    Normal terms give about n. A sum that rests on a few large terms gives few, which widens the interval.
    """
    excess = np.maximum(fourth_powers - squares**2 / n, 0)
    dof = np.divide(2 * squares**2, excess, out=np.full_like(squares, np.inf), where=excess > 0)
    return np.clip(dof, 2, np.maximum(n - 1, 2))


def rule_of_three(draws: Floats | float) -> Floats:
    """The chance of an event that so many independent draws miss 5% of the time, as exp(-3) is 0.05."""
    return np.asarray(3 / np.maximum(draws, 3))


def correlation_of(covariance: Floats) -> Floats:
    spread = np.sqrt(np.maximum(np.diag(covariance), 0))
    scale = np.outer(spread, spread)
    correlation = np.divide(covariance, scale, out=np.zeros_like(covariance), where=scale > 0)
    np.fill_diagonal(correlation, 1)
    return correlation


def zero_sum_correlation(variance: Floats) -> Floats:
    """Of errors that are independent but for summing to zero, as those of Shapley values nearly are."""
    return correlation_of(np.diag(variance) - np.outer(variance, variance) / (variance.sum() or 1))


def student_draws(covariance: Floats, dof: float, n: int, rng: np.random.Generator) -> Floats:
    """(n, d) centred draws. `covariance` may be singular, or a vector of independent variances."""
    normal = rng.standard_normal((n, len(covariance)))
    if covariance.ndim == 1:
        draws = normal * np.sqrt(covariance)
    else:
        eigenvalues, vectors = np.linalg.eigh(covariance)
        draws = normal * np.sqrt(np.maximum(eigenvalues, 0)) @ vectors.T * (np.diag(covariance) > 0)
    return draws if math.isinf(dof) else draws * np.sqrt(dof / rng.chisquare(dof, (n, 1)))


def student_density_at_zero(squared_scale: float, dof: float) -> float:
    if squared_scale == 0:
        return math.inf
    gamma_ratio = math.exp(math.lgamma((dof + 1) / 2) - math.lgamma(dof / 2))
    return gamma_ratio / math.sqrt(dof * math.pi * squared_scale)


def inputs_needed(forecast: Floats, within: float) -> int:
    """The further model inputs until the widest half width is `within`.

    `forecast` holds rising numbers of further inputs, from 0, and the half width expected after each.
    It ends at 0 where the answer becomes exact; otherwise the square-root law continues it.
    """
    inputs, widths = forecast[0], np.minimum.accumulate(forecast[1])
    if widths[0] <= within:
        return 0
    if widths[-1] > within:
        return math.ceil(inputs[-1] * min(float(widths[-1]) / within, 1e100) ** 2)
    after = int(np.argmax(widths <= within))
    if widths[after] == 0:
        return math.ceil(inputs[after])
    # Precision, the inverse of the squared width, grows about linearly.
    span = slice(after - 1, after + 1)
    return math.ceil(np.interp(within**-2, widths[span] ** -2, inputs[span]))
