"""A Gaussian process of a game's odd part, conditioned on the pairs seen so far.

The posterior and the closed form of the leave-one-out (`loo`) errors are those of Rasmussen and Williams,
"Gaussian Processes for Machine Learning", equations 2.19 and 5.12.
"""

from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from surewhy.arrays import Floats, Ints
from surewhy.attribution.estimators.gaussian_process.kernel import Kernel
from surewhy.attribution.estimators.gaussian_process.kernel_fitting import (
    fit_kernel,
    invert,
    least_squares,
    with_triples,
)
from surewhy.attribution.estimators.gaussian_process.semivalues import Semivalue, odd_and_even

_MOST_FITTED = (384, 768)  # pairs, to bound the cost; within this range, two per feature
_FEWEST_FOR_TRIPLES = 200  # pairs, and three per feature


class GaussianProcess:
    """Covariances are in units of the kernel, whose amplitude is left out.

    `outputs` is (2, n): for each row of `signs`, and for its complement. If `sparse`, it looks for triples.
    """

    def __init__(
        self, signs: Floats, outputs: Floats, semivalue: Semivalue, earlier: Self | None, sparse: bool = False
    ) -> None:
        self.signs, self.semivalue, (n, d) = signs, semivalue, signs.shape
        self.odd, self.even = parts = odd_and_even(outputs)
        importance = np.abs(least_squares(signs, self.odd) if earlier is None else earlier.values)
        some = np.linspace(0, n - 1, min(n, np.clip(2 * d, *_MOST_FITTED))).astype(int)
        start = None if earlier is None else earlier.position
        kernel, position = fit_kernel(signs[some], parts[:, some], importance, start)
        self.kernel: Kernel = kernel
        self.position: Floats = position
        self.inverse, self._factor = invert(kernel.odd_among(signs))
        if sparse and n >= max(_FEWEST_FOR_TRIPLES, 3 * d):
            self.kernel = with_triples(kernel, signs, parts, (self.inverse, self.even_inverse))
            if len(self.kernel.triples):
                self.inverse, self._factor = invert(self.kernel.odd_among(signs))
        self.weights = cho_solve((self._factor, True), self.odd, check_finite=False)
        self.cross_covariance = self.kernel.cross_covariance(signs, semivalue)
        self.values: Floats = self.weights @ self.cross_covariance
        self._slopes = self.kernel.term_variances * (self.weights @ self.kernel.terms(signs))
        self.loo_errors = self.weights / self.inverse.diagonal()

    @cached_property
    def even_inverse(self) -> Floats:
        return invert(self.kernel.even_among(self.signs))[0]

    def predict(self, signs: Floats) -> Floats:
        sinh = self.kernel.hyperbolic(signs, self.signs)[0]
        return sinh @ self.weights.astype(sinh.dtype) + self.kernel.terms(signs) @ self._slopes

    def whiten(self, covariances: Floats) -> Floats:
        return solve_triangular(self._factor, covariances, lower=True, check_finite=False)

    @cached_property
    def whitened_cross(self) -> Floats:
        return self.whiten(self.cross_covariance)

    @cached_property
    def influence(self) -> Floats:
        """(n, d): the derivative of the values by each pair's odd part."""
        return solve_triangular(self._factor, self.whitened_cross, lower=True, trans="T", check_finite=False)

    @cached_property
    def covariance(self) -> Floats:
        return self.kernel.value_covariance(self.semivalue) - self.whitened_cross.T @ self.whitened_cross


def most_informative(process: GaussianProcess, signs: Floats, emphasis: Floats, count: int) -> Ints:
    """Pick rows of `signs` one by one, each for the largest fall in the attributions' summed variance.

    That fall does not depend on the answer, so a whole round is chosen before the model is called.
    """
    kernel, n = process.kernel, len(signs)
    whitened = np.ascontiguousarray(process.whiten(kernel.odd(signs, process.signs).T))
    cross_covariance = kernel.cross_covariance(signs, process.semivalue) - whitened.T @ process.whitened_cross
    variances = kernel.variance - np.sum(whitened**2, axis=0)
    squares, emphasis = np.sum(cross_covariance**2, axis=1), emphasis.copy()
    # Each pick is a rank-one update, kept as its two factors.
    on_masks, on_values = np.empty((count, n)), np.empty((count, signs.shape[1]))
    terms, term_variances = kernel.terms(signs), kernel.term_variances
    picks = np.empty(count, dtype=np.intp)
    for j in range(count):
        variances = np.maximum(variances, kernel.nugget)
        gains = np.maximum(squares, 1e-300) / variances * emphasis
        picks[j] = i = np.argmax(gains >= (1 - 1e-6) * gains.max())  # rounding must not break a tie
        emphasis[i], earlier, spread = -1, on_masks[:j, i], np.sqrt(variances[i])
        prior = kernel.hyperbolic(signs[i : i + 1], signs)[0][0] + terms @ (terms[i] * term_variances)
        on_masks[j] = u = (prior - whitened[:, i] @ whitened - earlier @ on_masks[:j]) / spread
        on_values[j] = h = (cross_covariance[i] - earlier @ on_values[:j]) / spread
        squares += u * (u * (h @ h) - 2 * (cross_covariance @ h - (on_values[:j] @ h) @ on_masks[:j]))
        variances -= u * u
    return picks
