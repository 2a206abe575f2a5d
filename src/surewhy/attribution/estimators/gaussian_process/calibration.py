"""Standard errors from the posterior and the leave-one-out errors. See docs/theory/one-baseline.md."""

from dataclasses import dataclass

import numpy as np

from surewhy.arrays import Floats
from surewhy.attribution.estimators.gaussian_process.process import Process
from surewhy.statistics.intervals import quantile

# `python -m benchmarks.baseline.calibrate` fits these to the true errors on games whose values are known.
WEIGHTS = np.array([0.318, 0.045])  # of the posterior variance and the jackknife
EXPONENTS = np.array([1.83, 1.31])  # of the signs of `optimism`
DOF = 6.0  # errors have about the tails of this Student t
_HEAVIEST_TAIL = 20  # mean error over median error; a game of few levels has no bound on it


@dataclass(frozen=True, eq=False)
class ErrorTerms:
    variances: Floats  # (2, d), in the order of `WEIGHTS`
    signs: Floats  # (2,), from `optimism`
    least: Floats  # (d,), from `variance_of_unseen`
    other: Floats  # (d,): variance that needs no calibration

    def variance(self, weights: Floats, exponents: Floats) -> Floats:
        calibrated = np.exp(self.signs @ exponents) * (weights @ self.variances)
        return np.maximum(calibrated, self.least) + self.other


def unseen_error(departure: float, pairs: int) -> float:
    """The standard error that allows for a departure from the fit which none of the pairs has shown.

    By the rule of three it may hold at a share 3 / pairs of them, and it moves a value by about twice that.
    """
    return float(6 / pairs * departure / quantile(0.95, DOF))


def departure(values: Floats, outputs: Floats) -> float:
    """Nothing bounds a departure from a perfect fit, so the largest effect stands in."""
    return float(np.abs(values).max() or np.ptp(outputs) or np.abs(outputs).max() or 1.0)


def optimism(process: Process) -> Floats:
    """Two signs that the leave-one-out errors understate those of the pairs not seen.

    A pair left out has still shaped the kernel, which flatters its error where each feature has few pairs.
    And where a few errors far exceed the rest, a sample usually lacks the largest.
    """
    (n, d), errors = process.signs.shape, np.abs(process.loo_errors[1:])
    tail = np.clip(errors.mean() / (np.median(errors) + 1e-12), 1, _HEAVIEST_TAIL)
    return np.array([np.sqrt(d / n), np.log(tail)])


def variance_terms(process: Process, loo_errors: Floats, emphasis: Floats) -> Floats:
    """Two measures of each value's squared error. `emphasis` is how much sampling favoured each pair."""
    squares, influence = loo_errors[1:] ** 2, process.reach[1:] ** 2  # the full mask is never missing
    # Scale the posterior by the errors seen over those expected, at the pairs that decide each value.
    seen, expected = np.stack([squares, 1 / process.inverse.diagonal()[1:]]) / emphasis[1:] @ influence
    posterior = np.maximum(process.variances, 1e-9 * expected) * seen / expected
    jackknife = np.maximum(squares @ influence, _bias(process, loo_errors) ** 2)
    # The posterior is averaged over features, since one whose effect went unseen looks certain to it.
    return np.stack([np.full_like(posterior, posterior.mean()), jackknife])


def variance_of_unseen(process: Process, loo_errors: Floats) -> Floats:
    """Of the unseen pairs' own terms, were they to err as those seen of the same size do. It is a floor."""
    own, unseen = _weights(process)
    return np.full(own.shape[1], np.mean(loo_errors[1:] ** 2 @ (own * unseen)))


def _bias(process: Process, loo_errors: Floats) -> Floats | float:
    """A game's even part varies with the masks' size, so its errors at one size can share a sign."""
    return loo_errors[1:] @ _weights(process)[1] if process.kernel.is_even else 0.0


def _weights(process: Process) -> tuple[Floats, Floats]:
    """Each pair's own in the values, and that of its share of the unseen pairs of its size."""
    signs, index = process.signs[1:], process.index
    own, sizes = index.pair_weights(signs), (signs > 0).sum(axis=1)
    return own, index.stratum_weights(signs) / np.bincount(sizes)[sizes, None] - own
