"""A game as a sigmoid of a smoother one. Probabilities level off near 0 and 1, and their log-odds do not."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import expit, logit

from surewhy.arrays import Floats
from surewhy.attribution.estimators.gaussian_process.process import Line, Process
from surewhy.attribution.estimators.gaussian_process.tuning import invert

# How far beyond the outputs seen each asymptote may lie, in units of their range. At 1, it hardly bends.
_MARGINS = np.array(list(product((1e-4, 3e-3, 0.05, 1.0), repeat=2)))
_SOFTENING = 0.6  # the log-odds are themselves uncertain


@dataclass(frozen=True, eq=False)
class _Fit:
    margins: Floats
    odd_weights: Floats
    even_weights: Floats
    even_mean: float
    trust: float
    left_out: Floats


class Saturation:
    """The sigmoid's view of a game, and the share of trust that it earns against the plain process.

    `outputs` is (2, n), for each mask and its complement, scaled to run from 0 to 1.
    """

    def __init__(self, plain: Process, outputs: Floats, line: Line, earlier: "Saturation | None") -> None:
        self._plain, self._outputs = plain, outputs
        margins = self._best_fit(plain).margins if earlier is None else earlier._fit.margins
        log_odds = _log_odds(outputs, margins)
        self._process: Process = Process(
            line, (log_odds[0] - log_odds[1]) / 2, plain.weighting, earlier._process if earlier else None
        )
        self._fit: _Fit = self._best_fit(self._process)
        self.trust, self.left_out = self._fit.trust, self._fit.left_out  # the latter of the blend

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

    def _best_fit(self, process: Process) -> _Fit:
        """Choose margins and trust by leaving pairs out, each counting as much as it moves the values."""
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
        plain, importance = self._plain.left_out, np.sum(self._plain.influence**2, axis=1)
        importance[0] = 0  # the full mask is never missing
        gains = plain - ((self._outputs[0] - self._outputs[1]) / 2 - predicted)
        trust = np.clip(gains @ (plain * importance) / (gains**2 @ importance + 1e-300), 0, 1)
        blended = plain - trust[:, None] * gains
        i = np.argmin(blended**2 @ importance)
        return _Fit(_MARGINS[i], odd_weights[i], even_weights[i], means[i], trust[i], blended[i])


def _log_odds(outputs: Floats, margins: Floats) -> Floats:
    return logit((outputs + margins[0]) / (1 + margins[0] + margins[1]))


def _odd_part(odd: Floats, even: Floats, margins: Floats) -> Floats:
    return (1 + margins[0] + margins[1]) * (expit(even + odd) - expit(even - odd)) / 2
