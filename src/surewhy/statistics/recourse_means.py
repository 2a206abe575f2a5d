"""Intervals for means of costs, which are positive and skewed, and for their ratios."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from surewhy.arrays import Floats
from surewhy.statistics.intervals import effective_dof, quantile


@dataclass(frozen=True)
class LogMean:
    """The log of a mean, or of a product of powers of means, with each row's influence on it.

    `influences` has one array per independent sample. Subtracting gives the log of a ratio: samples with
    the same key are the same rows, and so are paired.
    """

    value: float
    influences: dict[object, Floats]

    @staticmethod
    def of(costs: Floats, sample: object) -> "LogMean":
        mean = float(costs.mean()) if len(costs) else math.nan
        if not mean > 0:
            return LogMean(math.nan, {sample: np.zeros(len(costs))})
        return LogMean(math.log(mean), {sample: (costs / mean - 1) / len(costs)})

    def __sub__(self, other: "LogMean") -> "LogMean":
        keys = {**self.influences, **other.influences}
        influences = {
            key: np.subtract(self.influences.get(key, 0), other.influences.get(key, 0)) for key in keys
        }
        return LogMean(self.value - other.value, influences)

    def interval(self, confidence: float) -> tuple[float, float, float]:
        """The mean or ratio itself, and its ends. A variance that rests on a few rows widens the interval."""
        samples = list(self.influences.values())
        if math.isnan(self.value) or min(map(len, samples)) < 2:
            return math.exp(self.value), 0.0, math.inf
        sizes = np.array([len(terms) for terms in samples], dtype=np.float64)
        squares, fourths = (np.array([np.sum(terms**power) for terms in samples]) for power in (2, 4))
        variances = squares * sizes / (sizes - 1)
        dofs = np.minimum(effective_dof(squares, fourths, sizes), sizes - 1)
        # Welch-Satterthwaite, over the independent samples.
        dof = variances.sum() ** 2 / (variances**2 / dofs).sum() if variances.sum() > 1e-30 else math.inf
        reach = min(float(quantile(confidence, dof)) * math.sqrt(variances.sum()), 100)
        return math.exp(self.value), math.exp(self.value - reach), math.exp(self.value + reach)


def share_interval(hits: int, n: int, confidence: float) -> tuple[float, float, float]:
    """A proportion and its Clopper-Pearson interval."""
    tail = (1 - confidence) / 2
    low = float(betaincinv(hits, n - hits + 1, tail)) if hits else 0.0
    high = float(betaincinv(hits + 1, n - hits, 1 - tail)) if hits < n else 1.0
    return hits / n, low, high
