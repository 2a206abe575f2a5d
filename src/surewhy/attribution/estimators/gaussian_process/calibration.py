"""Standard errors from the posterior and the leave-one-out errors. See docs/theory/one-baseline.md."""

from dataclasses import dataclass

import numpy as np

from surewhy.arrays import Floats
from surewhy.attribution.estimators.gaussian_process.process import Process
from surewhy.statistics.intervals import quantile

# `python -m benchmarks.baseline.calibrate` fits these to the true errors on the design games.
WEIGHTS = np.array([0.446, 0.084, 0.082])  # of the posterior variance, the jackknife and the squared bias
OPTIMISM = np.array([0.85, 0.88])  # of the two signs of overfitting
DOF = 7.0  # errors have about the tails of this Student t


@dataclass(frozen=True, eq=False)
class ErrorTerms:
    variances: Floats  # (3, d), in the order of `WEIGHTS`
    overfitting: Floats  # (2,), from `overfitting`
    other: Floats  # (d,): variance that needs no calibration

    def variance(self, weights: Floats = WEIGHTS, optimism: Floats = OPTIMISM) -> Floats:
        return np.exp(self.overfitting @ optimism) * (weights @ self.variances) + self.other


def unseen_error(departure: float, pairs: int) -> float:
    """The standard error that allows for a departure from the fit which none of the pairs has shown.

    By the rule of three it may hold at a share 3 / pairs of them, and it moves a value by about twice that.
    """
    return float(6 / pairs * departure / quantile(0.95, DOF))


def departure(values: Floats, outputs: Floats) -> float:
    """Nothing bounds a departure from a perfect fit, so the largest effect stands in."""
    return float(np.abs(values).max() or np.ptp(outputs) or np.abs(outputs).max() or 1.0)


def overfitting(process: Process) -> Floats:
    """A pair left out has still shaped the kernel, which flatters its error.

    It does so the more, the further the features' own factors moved and the fewer pairs each feature has.
    """
    n, d = process.signs.shape
    return np.array([min(np.sum(process.position[-d:] ** 2) / n, 1), np.sqrt(d / n)])


def variance_terms(process: Process, loo_errors: Floats, emphasis: Floats) -> Floats:
    """Three measures of each value's squared error. `emphasis` is how much sampling favoured each pair."""
    signs, errors = process.signs[1:], loo_errors[1:]  # the full mask is never missing
    # A pair's own term in the values is known exactly. Only its influence beyond that can mislead.
    own = process.index.pair_weights(signs)
    influence = (process.influence[1:] - own) ** 2
    # Scale the posterior by the errors seen over those expected, at the pairs that decide each value.
    seen, expected = np.stack([errors**2, 1 / process.inverse.diagonal()[1:]]) / emphasis[1:] @ influence
    posterior = np.maximum(process.variances, 1e-9 * expected) * seen / expected
    # Were the pairs not seen to err as those seen of the same size do, the values would be off by this.
    sizes = (signs > 0).sum(axis=1)
    bias = (errors / np.bincount(sizes)[sizes]) @ process.index.stratum_weights(signs) - errors @ own
    # The posterior is averaged over features, since one whose effect went unseen looks certain to it.
    return np.stack([np.full_like(bias, posterior.mean()), errors**2 @ influence, bias**2])
