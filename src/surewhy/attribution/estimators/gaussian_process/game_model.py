"""A surrogate of one output's game, from the pairs seen so far."""

from collections.abc import Callable
from itertools import product

import numpy as np
from scipy.special import expit, logit

from surewhy.arrays import Floats, Ints
from surewhy.attribution.estimators.estimator import Estimate
from surewhy.attribution.estimators.gaussian_process import calibration
from surewhy.attribution.estimators.gaussian_process.kernel import Kernel
from surewhy.attribution.estimators.gaussian_process.kernel_fitting import least_squares
from surewhy.attribution.estimators.gaussian_process.process import GaussianProcess, most_informative
from surewhy.attribution.estimators.gaussian_process.semivalues import Semivalue, odd_and_even
from surewhy.statistics.intervals import correlation_of

_ROUNDING = 1e-5  # of a float32 model, relative to its largest effect
_LEAST_WARPED_WEIGHT = 0.08  # below it, the correction is not worth its cost
_REFERENCE = (4096, 24, 32_768)  # masks to integrate over: the fewest, per pair seen, and the most
_BLOCK_CELLS = 2**17
# How far beyond the outputs seen each asymptote may lie, in units of their range. At 1, it hardly bends.
_MARGINS = np.array(list(product((1e-4, 3e-3, 0.05, 1.0), repeat=2)))


class LinearGame:
    """A game whose odd part has been linear so far, as it is without interactions of three features."""

    def __init__(self, slopes: Floats, outputs: Floats) -> None:
        self._slopes, self.plain_values, d, n = slopes, 2 * slopes, len(slopes), outputs.shape[1]
        self.kernel, self.misfit = Kernel(np.full(d, 1 / d), np.zeros(d), 1e-3), 0.0  # for the even part
        # Nothing bounds a departure from the line, so the largest effect stands in.
        departure = 2 * np.abs(slopes).max() or np.ptp(outputs) or np.abs(outputs).max() or 1.0
        self._error = calibration.unseen_error(float(departure), n)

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
        self._range = np.ptp(outputs)
        scaled = (outputs - outputs.min()) / self._range
        plain, warped = (earlier._plain, earlier._warped) if earlier else (None, None)
        self._plain: GaussianProcess = GaussianProcess(signs, scaled, semivalue, plain, sparse=True)
        self._warped: WarpedProcess = WarpedProcess(self._plain, scaled, warped)
        self.kernel, self.plain_values = self._plain.kernel, self._range * self._plain.values
        # Outputs of a few levels, such as labels, can be fitted perfectly by a boundary in the wrong place.
        self._step = float(np.median(np.diff(np.unique(np.round(scaled / _ROUNDING))))) * _ROUNDING
        self.misfit = float(np.mean((self._range * self._plain.loo_errors[1:]) ** 2))

    def predict(self, signs: Floats) -> Floats:
        """The odd part, by the plain process, whose values are known exactly."""
        return self._range * _in_blocks(self._plain.predict, signs, len(self._plain.signs))

    def choose(self, signs: Floats, count: int, rng: np.random.Generator) -> Ints:
        return most_informative(self._plain, signs, self._emphasis(signs), count)

    def estimate(self, seed: int, even_jackknife: Floats) -> Estimate:
        """`even_jackknife` is the jackknife variance of the even part's share of the values."""
        plain, warped = self._plain, self._warped
        values, loo_errors, integration = plain.values, plain.loo_errors, 0.0
        if warped.weight > _LEAST_WARPED_WEIGHT:
            first, second = warped.weight * self._corrections(seed)
            values, loo_errors = values + (first + second) / 2, warped.loo_errors
            integration = np.mean((first - second) ** 2) / 4
        variances = calibration.variance_terms(plain, loo_errors, self._emphasis(plain.signs))
        is_perfect = np.abs(loo_errors[1:]).max() <= _ROUNDING
        unseen = calibration.unseen_error(max(self._step, is_perfect * np.abs(values).max()), len(loo_errors))
        other = even_jackknife / self._range**2 + integration + unseen**2
        terms = calibration.ErrorTerms(variances, calibration.overfitting(plain), other)
        errors, covariance = self._range * np.sqrt(terms.variance()), plain.covariance
        return Estimate(self._range * values, errors, calibration.DOF, lambda: correlation_of(covariance))

    def _emphasis(self, signs: Floats) -> Floats:
        return 1 + self._warped.weight * self._warped.steepness(signs)

    def _corrections(self, seed: int) -> Floats:
        """Two estimates of the warped values less the plain ones, for which there is no closed form."""
        plain, semivalue, (n, d) = self._plain, self._plain.semivalue, self._plain.signs.shape

        def gaps(signs: Floats) -> Floats:
            return _in_blocks(lambda part: self._warped.predict(part) - plain.predict(part), signs, n)

        # Where the model has answered, neither prediction counts.
        seen = gaps(plain.signs[1:]) @ semivalue.pair_weights(plain.signs[1:])
        fewest, per_pair, most = _REFERENCE
        count = min(max(fewest, per_pair * n), most)
        if d <= np.log2(3 * count):  # enumerating costs little more
            absent = (np.arange(1, 2 ** (d - 1))[:, None] >> np.arange(d)) & 1
            signs = 1 - 2 * absent.astype(np.float32)
            return np.tile(gaps(signs) @ semivalue.pair_weights(signs) - seen, (2, 1))
        rng = np.random.default_rng(seed)
        halves = (2 * semivalue.reference_masks(count // 2, rng).astype(np.float32) - 1 for _ in range(2))
        return np.array([semivalue.regress(signs, gaps(signs).astype(np.float32)) - seen for signs in halves])


GameModel = LinearGame | NonlinearGame


def model_game(signs: Floats, outputs: Floats, semivalue: Semivalue, earlier: GameModel | None) -> GameModel:
    """`outputs` is (2, n): for each row of `signs`, and for its complement."""
    odd = odd_and_even(outputs)[0]
    slopes = least_squares(signs, odd)
    if np.abs(odd - signs @ slopes).max() <= _ROUNDING * np.abs(odd).max():
        return LinearGame(slopes, outputs)
    return NonlinearGame(signs, outputs, semivalue, earlier if isinstance(earlier, NonlinearGame) else None)


def _in_blocks(function: Callable[[Floats], Floats], signs: Floats, width: int) -> Floats:
    step = max(_BLOCK_CELLS // width, 256)
    return np.concatenate([function(signs[start : start + step]) for start in range(0, len(signs), step)])


class WarpedProcess:
    """A game as a sigmoid of a smoother one: probabilities saturate near 0 and 1, and log-odds do not.

    `weight` is its stacking weight against the plain process, and `loo_errors` are those of the blend.
    `outputs` is (2, n), for each mask and its complement, scaled to run from 0 to 1.
    """

    def __init__(self, plain: GaussianProcess, outputs: Floats, earlier: "WarpedProcess | None") -> None:
        self._plain, self._outputs = plain, outputs
        margins = self._fit(plain) if earlier is None else earlier._margins
        self._process: GaussianProcess = GaussianProcess(
            plain.signs, _log_odds(outputs, margins), plain.semivalue, earlier._process if earlier else None
        )
        self._margins: Floats = self._fit(self._process)

    def predict(self, signs: Floats) -> Floats:
        """The odd part."""
        return _odd_part(*self._latent(signs), self._margins)

    def steepness(self, signs: Floats) -> Floats:
        """The squared slope of the sigmoid at each pair, relative to the average. Errors grow with it."""
        odd, even = self._latent(signs)
        heights = expit(np.stack([even + odd, even - odd]))
        squares = np.sum((heights * (1 - heights)) ** 2, axis=0) + 1e-300
        return squares / squares.mean()

    def _latent(self, signs: Floats) -> tuple[Floats, Floats]:
        kernel, seen, (odd_weights, even_weights) = self._process.kernel, self._process.signs, self._weights
        sinh, cosh = kernel.hyperbolic(signs, seen)
        odd = sinh @ odd_weights.astype(sinh.dtype) + signs @ (kernel.linear * (odd_weights @ seen))
        return odd, cosh @ even_weights.astype(cosh.dtype) + (even_weights.sum() + self._even_mean)

    def _fit(self, process: GaussianProcess) -> Floats:
        """Fit by leave-one-out error, weighted by influence on the values, and return the margins."""
        margins, even_inverse = _MARGINS.T[:, :, None], process.even_inverse
        odd, even = odd_and_even(_log_odds(self._outputs[:, None], margins))  # each (margins, n)
        means = even.mean(axis=1)
        odd_weights, even_weights = odd @ process.inverse, (even - means[:, None]) @ even_inverse
        odd_left_out = odd - odd_weights / process.inverse.diagonal()
        predicted = _odd_part(odd_left_out, even - even_weights / even_inverse.diagonal(), margins)
        plain, importance = self._plain.loo_errors, np.sum(self._plain.influence**2, axis=1)
        importance[0] = 0  # the full mask is never missing
        gains = plain - (self._plain.odd - predicted)
        weight = np.clip(gains @ (plain * importance) / (gains**2 @ importance + 1e-300), 0, 1)
        blended = plain - weight[:, None] * gains
        i = np.argmin(blended**2 @ importance)
        self._weights, self._even_mean = (odd_weights[i], even_weights[i]), means[i]
        self.weight, self.loo_errors = float(weight[i]), blended[i]
        return _MARGINS[i]


def _log_odds(outputs: Floats, margins: Floats) -> Floats:
    return logit((outputs + margins[0]) / (1 + margins[0] + margins[1]))


def _odd_part(odd: Floats, even: Floats, margins: Floats) -> Floats:
    return (1 + margins[0] + margins[1]) * (expit(even + odd) - expit(even - odd)) / 2
