"""A surrogate of one output's game, from the pairs seen so far."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import expit, logit

from surewhy.arrays import Floats, Ints
from surewhy.attribution.estimators.estimator import Estimate
from surewhy.attribution.estimators.gaussian_process.kernel import Kernel
from surewhy.attribution.estimators.gaussian_process.kernel_fitting import invert
from surewhy.attribution.estimators.gaussian_process.process import (
    DOF,
    GaussianProcess,
    PilotRegression,
    most_informative,
    standard_errors,
)
from surewhy.attribution.estimators.gaussian_process.semivalues import Semivalue
from surewhy.statistics.intervals import correlation_of

_LINEAR = 1e10  # times the residual variance: what is left is rounding
_LEAST_WARPED_WEIGHT = 0.08
_EMPHASIS = 2.0  # how strongly sampling favours masks where the sigmoid is steep
_REFERENCE = (4096, 24, 32_768)  # the fewest reference masks, the number per pair seen, and the most
_BLOCK_CELLS = 2**17
# How far beyond the outputs seen each asymptote may lie, in units of their range. At 1, it hardly bends.
_MARGINS = np.array(list(product((1e-4, 3e-3, 0.05, 1.0), repeat=2)))
_SOFTENING = 0.6  # the log-odds are themselves uncertain


class LinearGame:
    """A game whose odd part has been linear so far, as it is without interactions of three features."""

    def __init__(self, slopes: Floats, pilot: PilotRegression, odd: Floats) -> None:
        self._slopes, self._dof, d = slopes, max(pilot.residual_dof, 1), len(slopes)
        self.kernel, self.misfit = Kernel(np.full(d, 1 / d), np.zeros(d), 1e-3), 0.0  # for the even part
        self._error = 2 * np.abs(odd - pilot.signs @ slopes).max() + 1e-12 * np.abs(odd).max()

    def predict(self, signs: Floats) -> Floats:
        return signs @ self._slopes

    def choose(self, signs: Floats, count: int, rng: np.random.Generator) -> Ints:
        return rng.choice(len(signs), count, replace=False)

    def plain_values(self) -> Floats:
        return 2 * self._slopes

    def estimate(self, seed: int) -> Estimate:
        d = len(self._slopes)
        return Estimate(2 * self._slopes, np.full(d, self._error), self._dof, lambda: np.eye(d))


class NonlinearGame:
    """A plain Gaussian process, blended with a warped one as far as that predicts better."""

    def __init__(
        self, outputs: Floats, pilot: PilotRegression, semivalue: Semivalue, earlier: "NonlinearGame | None"
    ) -> None:
        self._range = np.ptp(outputs)
        scaled = (outputs - outputs.min()) / self._range
        odd, even = (scaled[0] - scaled[1]) / 2, scaled.mean(axis=0)
        plain, warped = (earlier._plain, earlier._warped) if earlier else (None, None)
        self._plain: GaussianProcess = GaussianProcess(pilot, odd, semivalue, plain, even)
        self._warped: WarpedProcess = WarpedProcess(self._plain, scaled, pilot, warped)
        self.kernel = self._plain.kernel
        self.misfit = float(np.mean((self._range * self._plain.loo_errors[1:]) ** 2))

    def predict(self, signs: Floats) -> Floats:
        """The odd part, by the plain process, whose values are known exactly."""
        return self._range * _in_blocks(self._plain.predict, signs, len(self._plain.signs))

    def plain_values(self) -> Floats:
        return self._range * self._plain.values

    def choose(self, signs: Floats, count: int, rng: np.random.Generator) -> Ints:
        emphasis = np.sqrt(1 + _EMPHASIS * self._warped.weight * self._warped.steepness(signs))
        return most_informative(self._plain, signs, emphasis, count)

    def estimate(self, seed: int) -> Estimate:
        plain, warped = self._plain, self._warped
        values, loo_errors, sampling_error = plain.values, plain.loo_errors, 0.0
        if warped.weight > _LEAST_WARPED_WEIGHT:
            first, second = warped.weight * self._corrections(seed)
            values, loo_errors = values + (first + second) / 2, warped.loo_errors
            sampling_error = np.sqrt(np.mean((first - second) ** 2)) / 2
        covariance = plain.covariance()
        errors = np.hypot(standard_errors(plain, covariance, loo_errors), sampling_error)
        return Estimate(self._range * values, self._range * errors, DOF, lambda: correlation_of(covariance))

    def _corrections(self, seed: int) -> Floats:
        """Two estimates of the warped values less the plain ones, for which there is no closed form."""
        plain, semivalue, (n, d) = self._plain, self._plain.semivalue, self._plain.signs.shape

        def gaps(signs: Floats) -> Floats:
            return _in_blocks(lambda part: self._warped.predict(part) - plain.predict(part), signs, n)

        # Where the model has answered, neither prediction counts.
        seen = gaps(plain.signs[1:]) @ semivalue.pair_weights(plain.signs[1:])
        fewest, per_pair, most = _REFERENCE
        count = min(max(fewest, per_pair * n), most)
        if d <= np.log2(3 * count):
            absent = (np.arange(1, 2 ** (d - 1))[:, None] >> np.arange(d)) & 1
            signs = 1 - 2 * absent.astype(np.float32)
            return np.tile(gaps(signs) @ semivalue.pair_weights(signs) - seen, (2, 1))
        rng = np.random.default_rng(seed)
        halves = (2 * semivalue.reference_masks(count // 2, rng).astype(np.float32) - 1 for _ in range(2))
        return np.array([semivalue.regress(signs, gaps(signs).astype(np.float32)) - seen for signs in halves])


GameModel = LinearGame | NonlinearGame


def model_game(
    outputs: Floats, pilot: PilotRegression, semivalue: Semivalue, earlier: GameModel | None
) -> GameModel:
    """`outputs` is (2, n): for each row of `pilot.signs`, and for its complement."""
    odd = (outputs[0] - outputs[1]) / 2
    slopes, linearity = pilot.fit(odd)
    if linearity > _LINEAR or not odd.any():
        return LinearGame(slopes, pilot, odd)
    return NonlinearGame(outputs, pilot, semivalue, earlier if isinstance(earlier, NonlinearGame) else None)


def _in_blocks(function: Callable[[Floats], Floats], signs: Floats, width: int) -> Floats:
    step = max(_BLOCK_CELLS // width, 256)
    return np.concatenate([function(signs[start : start + step]) for start in range(0, len(signs), step)])


@dataclass(frozen=True, eq=False)
class _WarpedFit:
    margins: Floats
    odd_weights: Floats
    even_weights: Floats
    even_mean: float
    weight: float
    loo_errors: Floats


class WarpedProcess:
    """A game as a sigmoid of a smoother one: probabilities saturate near 0 and 1, and log-odds do not.

    `weight` is its stacking weight against the plain process.
    `outputs` is (2, n), for each mask and its complement, scaled to run from 0 to 1.
    """

    def __init__(
        self, plain: GaussianProcess, outputs: Floats, pilot: PilotRegression, earlier: "WarpedProcess | None"
    ) -> None:
        self._plain, self._outputs = plain, outputs
        margins = self._best_fit(plain).margins if earlier is None else earlier._fit.margins
        log_odds = _log_odds(outputs, margins)
        self._process: GaussianProcess = GaussianProcess(
            pilot, (log_odds[0] - log_odds[1]) / 2, plain.semivalue, earlier._process if earlier else None
        )
        self._fit: _WarpedFit = self._best_fit(self._process)
        self.weight, self.loo_errors = self._fit.weight, self._fit.loo_errors  # the blend's errors

    def predict(self, signs: Floats) -> Floats:
        """The odd part."""
        return _odd_part(*self._latent(signs), self._fit.margins)

    def steepness(self, signs: Floats) -> Floats:
        """The squared slope of the sigmoid at each pair, relative to the average. Errors grow with it."""
        odd, even = self._latent(signs)
        heights = expit(_SOFTENING * np.stack([even + odd, even - odd]))
        squares = np.sum((heights * (1 - heights)) ** 2, axis=0) + 1e-300
        return squares / squares.mean()

    def _latent(self, signs: Floats) -> tuple[Floats, Floats]:
        kernel, seen, fit = self._process.kernel, self._process.signs, self._fit
        sinh, cosh = kernel.hyperbolic(signs, seen)
        odd = sinh @ fit.odd_weights.astype(sinh.dtype) + signs @ (kernel.linear * (fit.odd_weights @ seen))
        return odd, cosh @ fit.even_weights.astype(cosh.dtype) + (fit.even_weights.sum() + fit.even_mean)

    def _best_fit(self, process: GaussianProcess) -> _WarpedFit:
        """Choose margins and weight by leave-one-out error. Pairs count by their influence on the values."""
        even_inverse = invert(process.kernel.even_among(process.signs))[0]
        margins = _MARGINS.T[:, :, None]
        log_odds = _log_odds(self._outputs[:, None], margins)  # (2, margins, n)
        odd, even = (log_odds[0] - log_odds[1]) / 2, (log_odds[0] + log_odds[1]) / 2
        means = even.mean(axis=1)
        odd_weights, even_weights = odd @ process.inverse, (even - means[:, None]) @ even_inverse
        predicted = _odd_part(
            odd - odd_weights / process.inverse.diagonal(),
            even - even_weights / even_inverse.diagonal(),
            margins,
        )
        plain, importance = self._plain.loo_errors, np.sum(self._plain.influence**2, axis=1)
        importance[0] = 0  # the full mask is never missing
        gains = plain - ((self._outputs[0] - self._outputs[1]) / 2 - predicted)
        weight = np.clip(gains @ (plain * importance) / (gains**2 @ importance + 1e-300), 0, 1)
        blended = plain - weight[:, None] * gains
        i = np.argmin(blended**2 @ importance)
        return _WarpedFit(_MARGINS[i], odd_weights[i], even_weights[i], means[i], weight[i], blended[i])


def _log_odds(outputs: Floats, margins: Floats) -> Floats:
    return logit((outputs + margins[0]) / (1 + margins[0] + margins[1]))


def _odd_part(odd: Floats, even: Floats, margins: Floats) -> Floats:
    return (1 + margins[0] + margins[1]) * (expit(even + odd) - expit(even - odd)) / 2
