"""Two answers to each of some inputs: is the model random, and is it still the same model?"""

import math

import numpy as np
import scipy

from surewhy.arrays import Bools, Floats, Ints

# Batched float32 arithmetic differs a little with an input's place in the batch.
_ROUNDING = 1e-5
COARSE_REPEATS = 96  # a model that strays from its usual answer 5% of the time passes them once in 137 calls
_FALSE_REFUSALS = 1e-4
_BEYOND_NOISE = 5  # times the largest gap between two answers of one model
_MOST_COVARIATES = 500


def rounding(outputs: Floats) -> Floats:
    """Per column, the largest difference that may be rounding."""
    # A large constant in the output must not hide noise, so the range counts for more than the size.
    scale = np.maximum(np.ptp(outputs, axis=0), np.abs(outputs).max(axis=0) / 10)
    # A tiny probability may be one minus another, and then has the rounding of that one.
    sum_to_one = outputs.shape[1] > 1 and np.allclose(outputs.sum(axis=1), 1)
    return _ROUNDING * (np.full_like(scale, scale.max()) if sum_to_one else scale)


def differ(first: Floats, again: Floats, others: Floats) -> Bools:
    """Per column, by more than rounding. `others` are further outputs, which show the model's scale."""
    return np.abs(first - again).max(axis=0) > rounding(np.vstack([first, others[:200]]))


def is_coarse(outputs: Floats) -> bool:
    """With few possible outputs, such as labels or votes, a random model often repeats itself by chance."""
    some = outputs[:200, -1]
    whole = (some % 1 == 0).all() and np.abs(some).max() < 2**24  # any larger float32 is whole
    return bool(whole or 2 * len(np.unique(some)) <= len(some))


def worth_repeating(outputs: Floats, count: int) -> Ints:
    """Half are spread over the distinct outputs, since a rare one is the likeliest to have been luck."""
    distinct = np.unique(outputs[:, -1], return_index=True)[1]
    return np.append(distinct[evenly(len(distinct), count // 2)], evenly(len(outputs), count - count // 2))


def evenly(n: int, count: int) -> Ints:
    return ((np.arange(count) + 0.5) * n / max(count, 1)).astype(np.intp)


def model_changed(
    before: Floats, now: Floats, again: Floats, inputs: Floats, noise: Floats | float = 0.0
) -> bool:
    """Whether some output column has changed by more than its noise. `again` repeats `now`.

    A gap far beyond that between `now` and `again`, and beyond the `noise` known so far, is a change. So is
    a pattern in the gaps. Under one model, swapping an input's two outputs changes nothing, so each term
    (before - now) * covariate is symmetric about zero. The terms' sum then exceeds t times their norm with
    a probability of at most 2 exp(-t^2 / 2), whatever the noise (Hoeffding's inequality). The covariates
    are a constant, the ranks of the inputs' columns, and the level of the output, which shows a new scale.
    """
    gaps, least = before - now, rounding(before)
    if (np.abs(gaps) > _BEYOND_NOISE * np.maximum(np.abs(now - again).max(axis=0), 2 * noise) + least).any():
        return True
    ranks = scipy.stats.rankdata(np.nan_to_num(inputs[:, :_MOST_COVARIATES], nan=np.inf), axis=0)
    covariates = np.column_stack([np.ones(len(gaps)), ranks - ranks.mean(axis=0)])
    gaps, levels = gaps * (np.abs(gaps) > least), (before + now) - (before + now).mean(axis=0)
    sums = np.vstack([covariates.T @ gaps, np.sum(levels * gaps, axis=0)])
    squares = np.vstack([covariates.T**2 @ gaps**2, np.sum((levels * gaps) ** 2, axis=0)])
    return bool((sums**2 > 2 * math.log(2 * sums.size / _FALSE_REFUSALS) * squares).any())


def noise_error(variance: Floats | float) -> Floats:
    """A bound on the standard error that noise gives to a difference of two weighted means of outputs."""
    return np.sqrt(2 * np.asarray(variance))
