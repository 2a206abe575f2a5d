"""A Gaussian process of a game's odd part, conditioned on the pairs seen so far."""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from surewhy.arrays import Floats
from surewhy.attribution.estimators.gaussian_process.kernel import Kernel
from surewhy.attribution.estimators.gaussian_process.triples import with_triples
from surewhy.attribution.estimators.gaussian_process.tuning import Tuned, invert, tune
from surewhy.attribution.estimators.gaussian_process.weightings import Weighting

_MOST_TUNED = (768, 1024)  # pairs; within this range, two per feature
_FEWEST_FOR_TRIPLES = 200  # pairs, and three per feature


class Process:
    """Covariances are in units of the kernel, whose amplitude is left out.

    Given the `even` part, it also looks for strong triples.
    """

    def __init__(
        self,
        line: "Line",
        odd: Floats,
        weighting: Weighting,
        earlier: "Process | None",
        even: Floats | None = None,
    ) -> None:
        signs, (n, d) = line.signs, line.signs.shape
        self.signs, self.weighting = signs, weighting
        slopes, linearity = line.fit(odd)
        importance = np.abs(slopes if earlier is None else earlier.values)
        some = np.linspace(0, n - 1, min(n, np.clip(2 * d, *_MOST_TUNED))).astype(int)
        if not odd[some].any():
            some[-1] = np.abs(odd).argmax()
        tuned = tune(
            signs[some], odd[some], importance, linearity, None if earlier is None else earlier.tuned.position
        )
        self.kernel: Kernel = tuned.kernel
        self.tuned: Tuned = tuned
        self.inverse, self._factor = invert(self.kernel.odd_among(signs))
        if even is not None and n >= max(_FEWEST_FOR_TRIPLES, 3 * d):
            self.kernel = with_triples(self.kernel, signs, odd, even, self.inverse)
            if len(self.kernel.triples):
                self.inverse, self._factor = invert(self.kernel.odd_among(signs))
        self.weights = cho_solve((self._factor, True), odd, check_finite=False)
        self.with_values = self.kernel.with_values(signs, weighting)
        self.values: Floats = self.weights @ self.with_values
        self._slopes = self.kernel.term_variances * (self.weights @ self.kernel.terms(signs))
        self.left_out = self.weights / self.inverse.diagonal()  # each pair's error, predicted from the others

    def predict(self, signs: Floats) -> Floats:
        sinh = self.kernel.hyperbolic(signs, self.signs)[0]
        return sinh @ self.weights.astype(sinh.dtype) + self.kernel.terms(signs) @ self._slopes

    def whiten(self, covariances: Floats) -> Floats:
        return solve_triangular(self._factor, covariances, lower=True, check_finite=False)

    @cached_property
    def whitened_values(self) -> Floats:
        return self.whiten(self.with_values)

    @cached_property
    def influence(self) -> Floats:
        """(n, d): the derivative of the values by each pair's odd part."""
        return solve_triangular(self._factor, self.whitened_values, lower=True, trans="T", check_finite=False)

    def covariance(self) -> Floats:
        return self.kernel.of_values(self.weighting) - self.whitened_values.T @ self.whitened_values


class Line:
    """Least squares on the signs, as a first look at a game."""

    def __init__(self, signs: Floats) -> None:
        self.signs, (n, d) = signs, signs.shape
        self.spare = n - d
        self._gram = signs.T @ signs
        self._inverse = np.linalg.inv(self._gram + (1e-9 if self.spare > 4 else 0.1 * d) * np.eye(d))

    def fit(self, odd: Floats) -> tuple[Floats, float]:
        """The slopes, and their variance over that of the residuals; 0 if the pairs are too few to tell."""
        slopes = self._inverse @ (odd @ self.signs)
        if self.spare <= 4:
            return slopes, 0.0
        slopes += self._inverse @ ((odd - self.signs @ slopes) @ self.signs)
        residual = np.sum((odd - self.signs @ slopes) ** 2) / self.spare
        return slopes, float(np.mean(odd**2) / max(residual, 1e-300) - 1) if odd.any() else np.inf
