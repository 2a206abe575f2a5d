"""A surrogate of one output's game, from the pairs seen so far."""

from typing import Protocol

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.attribution.estimators.estimator import Estimate
from surewhy.attribution.estimators.gaussian_process import calibration
from surewhy.attribution.estimators.gaussian_process.blend import ROUNDING, Blend, log_odds
from surewhy.attribution.estimators.gaussian_process.kernel import Kernel
from surewhy.attribution.estimators.gaussian_process.kernel_fitting import least_squares
from surewhy.attribution.estimators.gaussian_process.process import GaussianProcess
from surewhy.attribution.estimators.gaussian_process.semivalues import Semivalue, odd_and_even
from surewhy.statistics.intervals import correlation_of


class PartModel(Protocol):
    """Of one part of a game."""

    @property
    def plain_values(self) -> Floats:
        """Those of `predict`, exactly."""

    def predict(self, signs: Floats) -> Floats: ...

    def choose(self, signs: Floats, count: int, rng: np.random.Generator) -> Ints:
        """The rows of `signs` to ask the model about next."""


class LinearGame:
    """A game whose odd part has been linear so far, as it is without interactions of three features."""

    def __init__(self, slopes: Floats, outputs: Floats) -> None:
        self._slopes, self.plain_values, d, n = slopes, 2 * slopes, len(slopes), outputs.shape[1]
        self.kernel, self.misfit = Kernel(np.full(d, 1 / d), 1e-3, np.zeros(d)), 0.0  # for the even part
        self._error = calibration.unseen_error(calibration.departure(self.plain_values, outputs), n)

    def predict(self, signs: Floats) -> Floats:
        return signs @ self._slopes

    def choose(self, signs: Floats, count: int, rng: np.random.Generator) -> Ints:
        return rng.choice(len(signs), count, replace=False)

    def estimate(self, seed: int, even_jackknife: Floats) -> Estimate:
        errors = np.hypot(self._error, np.sqrt(even_jackknife))
        return Estimate(self.plain_values, errors, calibration.DOF, lambda: np.eye(len(errors)))


class NonlinearGame:
    """A plain Gaussian process, blended with a warped one as far as that predicts better."""

    def __init__(
        self, signs: Floats, outputs: Floats, semivalue: Semivalue, earlier: "NonlinearGame | None"
    ) -> None:
        self.range = np.ptp(outputs)
        self.scaled = (outputs - outputs.min()) / self.range
        self.lowest = float(outputs.min())
        self.plain: GaussianProcess = GaussianProcess(
            signs, self.scaled, semivalue, earlier.plain if earlier else None, sparse=True
        )
        margins = (earlier.blend if earlier else Blend(self.plain, self.plain, self.scaled)).margins
        self.latent: GaussianProcess = GaussianProcess(
            signs, log_odds(self.scaled, margins), semivalue, earlier.latent if earlier else None
        )
        self.blend: Blend = Blend(self.plain, self.latent, self.scaled)
        self.kernel = self.plain.kernel
        self.misfit = float(np.mean((self.range * self.plain.loo_errors[1:]) ** 2))

    @property
    def plain_values(self) -> Floats:
        return self.range * self.plain.values

    def predict(self, signs: Floats) -> Floats:
        """The odd part, by the plain process, whose values are known exactly."""
        return self.range * self.blend.plain_predictions(signs)

    def choose(self, signs: Floats, count: int, rng: np.random.Generator) -> Ints:
        return self.blend.choose(signs, count)

    def estimate(self, seed: int, even_jackknife: Floats) -> Estimate:
        """`even_jackknife` is the jackknife variance of the even part's share of the values."""
        values, variances = self.blend.estimate(seed, even_jackknife / self.range**2)
        errors, covariance = self.range * np.sqrt(variances), self.plain.covariance
        return Estimate(self.range * values, errors, calibration.DOF, lambda: correlation_of(covariance))


GameModel = LinearGame | NonlinearGame


def model_game(signs: Floats, outputs: Floats, semivalue: Semivalue, earlier: GameModel | None) -> GameModel:
    """`outputs` is (2, n): for each row of `signs`, and for its complement."""
    odd = odd_and_even(outputs)[0]
    slopes = least_squares(signs, odd)
    if np.abs(odd - signs @ slopes).max() <= ROUNDING * np.abs(odd).max():
        return LinearGame(slopes, outputs)
    return NonlinearGame(signs, outputs, semivalue, earlier if isinstance(earlier, NonlinearGame) else None)
