"""Combine two independent estimates of the same values."""

import numpy as np

from surewhy.arrays import Floats
from surewhy.attribution.estimators.estimator import Estimate
from surewhy.statistics.intervals import correlation_of


def pool(finished: Estimate, ongoing: Estimate) -> Estimate:
    """Weigh by summed variance. One weight for all features keeps the sum, and is too stable to add bias."""
    old, new = finished.standard_error**2, ongoing.standard_error**2

    def weigh(new: Floats) -> tuple[Floats, Floats, Floats]:
        total = old.sum() + new.sum(axis=-1, keepdims=True)
        weight = np.divide(old.sum(), total, out=np.full_like(total, 0.5), where=total > 0)
        return weight, (1 - weight) ** 2 * old, weight**2 * new

    weight, from_old, from_new = weigh(new)
    variance = from_old + from_new
    spread_of_variance = from_old**2 / finished.dof + from_new**2 / ongoing.dof
    dof = np.divide(
        variance**2, spread_of_variance, out=np.full(len(old), np.inf), where=spread_of_variance > 0
    )

    def correlation() -> Floats:
        assert finished.correlation is not None and ongoing.correlation is not None
        parts = ((finished.correlation(), np.sqrt(from_old)), (ongoing.correlation(), np.sqrt(from_new)))
        return correlation_of(np.sum([matrix * np.outer(spread, spread) for matrix, spread in parts], axis=0))

    def shrinkage(more: Floats) -> Floats:
        assert ongoing.shrinkage is not None
        _, old_part, new_part = weigh(new * ongoing.shrinkage(more) ** 2)
        return np.sqrt((old_part + new_part) / np.maximum(variance, 1e-300))

    values = finished.values + weight * (ongoing.values - finished.values)
    return Estimate(values, np.sqrt(variance), dof, correlation if finished.correlation else None, shrinkage)
