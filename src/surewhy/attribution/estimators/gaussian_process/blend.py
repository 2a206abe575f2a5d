"""A plain process, blended with a warped one as far as that predicts better.

The warped process takes the game for a sigmoid of a smoother one: probabilities saturate near 0 and 1, and
log-odds do not.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from scipy.special import expit, logit

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.estimators.coalitions import mask_keys
from surewhy.attribution.estimators.gaussian_process import calibration
from surewhy.attribution.estimators.gaussian_process.process import GaussianProcess, Process, most_informative
from surewhy.attribution.estimators.gaussian_process.semivalues import odd_and_even

ROUNDING = 1e-5  # of a float32 model, relative to its largest effect
_LEAST_WARPED_WEIGHT = 0.08  # below it, the correction is not worth its cost
_REFERENCE = (4096, 24, 32_768)  # masks to integrate over: the fewest, per pair seen, and the most
_BLOCK_CELLS = 2**17
# How far beyond the outputs seen each asymptote may lie, in units of their range. At 1, it hardly bends.
_MARGINS = np.array(list(product((1e-9, 1e-6, 1e-4, 3e-3, 0.05, 1.0, 10.0), repeat=2)))


class Blend:
    """Of the part that `plain` models. `latent` has the kernel of the log-odds.

    `outputs` is (2, n), for each mask and its complement, scaled to run from 0 to 1. The `margins` and the
    warped process's stacking `weight` minimise the leave-one-out error, weighted by each pair's `reach`.
    """

    def __init__(self, plain: Process, latent: GaussianProcess, outputs: Floats) -> None:
        self._plain, self._latent, self._outputs = plain, latent, outputs
        margins, even_inverse = _MARGINS.T[:, :, None], latent.even_inverse
        odd, even = odd_and_even(log_odds(outputs[:, None], margins))  # each (margins, n)
        means = even.mean(axis=1)
        odd_weights, even_weights = odd @ latent.inverse, (even - means[:, None]) @ even_inverse
        odd_errors, even_errors = (
            odd_weights / latent.inverse.diagonal(),
            even_weights / even_inverse.diagonal(),
        )
        predicted = self._part(odd - odd_errors, even - even_errors, margins)
        errors, importance = plain.loo_errors, np.sum(plain.reach**2, axis=1)
        importance[0] = 0  # the full mask is never missing
        gains = errors - (plain.observed + plain.level - predicted)
        weight = np.clip(gains @ (errors * importance) / (gains**2 @ importance + 1e-300), 0, 1)
        blended = errors - weight[:, None] * gains
        i = np.argmin(blended**2 @ importance)
        self._weights, self._even_mean = (odd_weights[i], even_weights[i]), means[i]
        self._latent_errors = np.stack([odd_errors[i], even_errors[i]])
        self.margins: Floats = _MARGINS[i]
        self.weight, self.loo_errors = float(weight[i]), blended[i]

    def plain_predictions(self, signs: Floats) -> Floats:
        return _in_blocks(self._plain.predict, signs, len(self._plain.signs))

    def choose(self, signs: Floats, count: int) -> Ints:
        return most_informative(self._plain, signs, self.emphasis(signs), count)

    def estimate(self, seed: int, other: Floats | float) -> tuple[Floats, Floats]:
        """The values and their squared standard errors, to which `other` is added."""
        plain = self._plain
        values, loo_errors, integration = plain.values, plain.loo_errors, 0.0
        if self.weight > _LEAST_WARPED_WEIGHT:
            first, second = self.weight * self._corrections(seed)
            values, loo_errors = values + (first + second) / 2, self.loo_errors
            integration = np.mean((first - second) ** 2) / 4
        variances = calibration.variance_terms(plain, loo_errors, self.emphasis(plain.signs))
        is_perfect = np.abs(loo_errors[1:]).max() <= ROUNDING
        unseen = calibration.unseen_error(max(self.step, is_perfect * np.abs(values).max()), len(loo_errors))
        other = np.full_like(values, integration + unseen**2) + other
        least = calibration.variance_of_unseen(plain, loo_errors)
        terms = calibration.ErrorTerms(variances, calibration.optimism(plain), least, other)
        return values, terms.variance(calibration.WEIGHTS, calibration.EXPONENTS)

    @property
    def step(self) -> float:
        """Outputs of a few levels, such as labels, can be fitted perfectly by a misplaced boundary."""
        return float(np.median(np.diff(np.unique(np.round(self._outputs / ROUNDING))))) * ROUNDING

    def emphasis(self, signs: Floats) -> Floats:
        return 1 + self.weight * self.steepness(signs)

    def steepness(self, signs: Floats) -> Floats:
        """The squared slope of the sigmoid at each pair, relative to the average. Errors grow with it."""
        odd, even = self._latent_parts(signs)
        heights = expit(np.stack([even + odd, even - odd]))
        squares = np.sum((heights * (1 - heights)) ** 2, axis=0) + 1e-300
        return squares / squares.mean()

    def _latent_parts(self, signs: Floats) -> tuple[Floats, Floats]:
        kernel, seen, (odd_weights, even_weights) = self._latent.kernel, self._latent.signs, self._weights
        sinh, cosh = kernel.hyperbolic(signs, seen)
        odd = sinh @ odd_weights.astype(sinh.dtype) + signs @ (kernel.linear * (odd_weights @ seen))
        return odd, cosh @ even_weights.astype(cosh.dtype) + (even_weights.sum() + self._even_mean)

    def _part(self, odd: Floats, even: Floats, margins: Floats) -> Floats:
        """From the two parts of the log-odds."""
        outputs = (1 + margins[0] + margins[1]) * expit(np.stack([even + odd, even - odd])) - margins[0]
        return odd_and_even(outputs)[int(self._plain.kernel.is_even)]

    def _corrections(self, seed: int) -> Floats:
        """Two estimates of the warped values less the plain ones, for which there is no closed form."""
        plain, index, (n, d) = self._plain, self._plain.index, self._plain.signs.shape

        # Single precision is twice as fast, and will do unless its rounding nears the errors.
        rounding = np.finfo(np.float32).eps * max(map(np.linalg.norm, (plain.weights, *self._weights)))
        dtype: Any = np.float32 if 10 * rounding < np.median(np.abs(self.loo_errors)) else np.float64
        seen = mask_keys(np.vstack([plain.signs > 0, plain.signs < 0]))

        def gap(signs: Floats) -> Floats:
            return self._part(*self._latent_parts(signs), self.margins) - plain.predict(signs)

        def gaps(masks: Bools) -> tuple[Floats, Floats]:
            signs, result = 2 * masks.astype(dtype) - 1, np.zeros(len(masks), dtype)
            unseen = ~np.isin(
                mask_keys(masks), seen
            )  # where the model has answered, neither prediction counts
            result[unseen] = _in_blocks(gap, signs[unseen], n)
            return signs, result

        fewest, per_pair, most = _REFERENCE
        count = min(max(fewest, per_pair * n), most)
        if d <= np.log2(3 * count):  # enumerating costs little more
            every = (np.arange(1, 2 ** (d - 1))[:, None] >> np.arange(d)) & 1 == 0
            return np.tile(index.weighted_sum(*gaps(every)), (2, 1))
        rng = np.random.default_rng(seed)
        return np.array([index.regress(*gaps(index.reference_masks(count // 2, rng))) for _ in range(2)])


def log_odds(outputs: Floats, margins: Floats) -> Floats:
    return logit((outputs + margins[0]) / (1 + margins[0] + margins[1]))


def _in_blocks(function: Callable[[Floats], Floats], signs: Floats, width: int) -> Floats:
    step = max(_BLOCK_CELLS // width, 256)
    return np.concatenate(
        [function(signs[start : start + step]) for start in range(0, len(signs) or 1, step)]
    )
