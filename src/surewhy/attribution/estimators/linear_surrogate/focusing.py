"""The focused sampling of Slack et al. (2021): favour perturbations with an uncertain output."""

import numpy as np

from surewhy.arrays import Floats
from surewhy.attribution.estimators.linear_surrogate.sampler import Draw, Sampler

_POOL = 8  # candidates per sample
_HOTTEST = 3.0  # the largest exponent, which bounds the importance weights


def focused_draw(
    sampler: Sampler, samples: int, unit_covariance: Floats, temperature: float, rng: np.random.Generator
) -> Draw:
    """Pick from a pool by the softmax of the predictive variance, s^2 (1 + z'Vz).

    Each pick is weighted by the inverse of its chance. Without that, the fit would converge to the
    explanation of another neighbourhood.
    """
    size = _POOL * samples
    pool = sampler.draw(size)
    weights = np.ones(size) if pool.weights is None else pool.weights
    # Only z'Vz varies. Taken relative to its mean, one temperature suits every model and sample size.
    spread = weights * np.einsum("ij,ij->i", pool.design @ unit_covariance.astype(np.float32), pool.design)
    softmax = np.exp(np.minimum(spread / (temperature * spread.mean()), _HOTTEST))
    # The blend with an even share keeps every chance at most 1.
    chances = softmax / softmax.sum() * samples
    even = 1 / _POOL
    chances = even + (chances - even) * min(1, (1 - even) / max(chances.max() - even, 1e-12))
    picks = np.minimum(np.cumsum(chances).searchsorted(rng.random() + np.arange(samples)), size - 1)
    inputs = np.concatenate([picks + k * size for k in range(sampler.terms.inputs_per_sample)])
    return Draw(pool.perturbations[inputs], pool.design[picks], weights[picks] * even / chances[picks])
