"""A Gaussian process of a game's odd or even part, conditioned on the pairs seen so far.

The posterior and the closed form of the leave-one-out (`loo`) errors are those of Rasmussen and Williams,
"Gaussian Processes for Machine Learning", the latter its equation 5.12.
"""

from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from surewhy.arrays import Floats, Ints
from surewhy.attribution.estimators.gaussian_process.kernel import EvenKernel, Kernel
from surewhy.attribution.estimators.gaussian_process.kernel_fitting import (
    fit_kernel,
    invert,
    least_squares,
    with_pairs,
    with_triples,
)
from surewhy.attribution.estimators.gaussian_process.semivalues import Semivalue, odd_and_even
from surewhy.attribution.estimators.pair_index import PairIndex

_MOST_FITTED = (384, 768)  # pairs, to bound the cost; within this range, two per feature
_FEWEST_FOR_TRIPLES = 200  # pairs, and three per feature


class Process:
    """The posterior of one part of a game. Covariances are in units of the kernel, without its amplitude."""

    kernel: Kernel | EvenKernel
    index: Any  # what is wanted of it: a `Semivalue` of the odd part, or a `PairIndex` of the even part
    signs: Floats
    observed: Floats
    level: float = 0.0  # taken off `observed`
    inverse: Floats
    _factor: Floats

    def _condition(self, kernel: Kernel | EvenKernel) -> None:
        self.kernel = kernel
        self.inverse, self._factor = invert(kernel.among(self.signs))

    @cached_property
    def weights(self) -> Floats:
        return cho_solve((self._factor, True), self.observed, check_finite=False)

    @cached_property
    def loo_errors(self) -> Floats:
        return self.weights / self.inverse.diagonal()

    @cached_property
    def cross_covariance(self) -> Floats:
        return self.kernel.cross_covariance(self.signs, self.index)

    @cached_property
    def values(self) -> Floats:
        return self.weights @ self.cross_covariance

    @cached_property
    def _slopes(self) -> Floats:
        return self.kernel.term_variances * (self.weights @ self.kernel.terms(self.signs))

    def predict(self, signs: Floats) -> Floats:
        smooth = self.kernel.smooth(signs, self.signs)
        return (
            smooth @ self.weights.astype(smooth.dtype) + self.kernel.terms(signs) @ self._slopes + self.level
        )

    def whiten(self, covariances: Floats) -> Floats:
        return solve_triangular(self._factor, covariances, lower=True, check_finite=False)

    @cached_property
    def whitened_cross(self) -> Floats:
        return self.whiten(self.cross_covariance)

    @cached_property
    def reach(self) -> Floats:
        """(n, values): their derivative by each pair's part, less its own term, which cannot mislead."""
        whole = solve_triangular(self._factor, self.whitened_cross, lower=True, trans="T", check_finite=False)
        return whole - self.index.pair_weights(self.signs)

    @cached_property
    def variances(self) -> Floats:
        return self.kernel.value_variances(self.index) - np.sum(self.whitened_cross**2, axis=0)


class GaussianProcess(Process):
    """The odd part's, with a kernel that is fitted to both parts.

    `outputs` is (2, n): for each row of `signs`, and for its complement. If `sparse`, it looks for triples.
    """

    kernel: Kernel
    position: Floats  # of the hyperparameters, as `fit_kernel` gives it

    def __init__(
        self, signs: Floats, outputs: Floats, semivalue: Semivalue, earlier: Self | None, sparse: bool = False
    ) -> None:
        self.signs, self.index, (n, d) = signs, semivalue, signs.shape
        self.observed, self.even = parts = odd_and_even(outputs)
        importance = np.abs(least_squares(signs, self.observed) if earlier is None else earlier.values)
        some = np.linspace(0, n - 1, min(n, np.clip(2 * d, *_MOST_FITTED))).astype(int)
        start = None if earlier is None else earlier.position
        kernel, self.position = fit_kernel(signs[some], parts[:, some], importance, start)
        self._condition(kernel)
        if sparse and n >= max(_FEWEST_FOR_TRIPLES, 3 * d):
            kernel = with_triples(kernel, signs, parts, (self.inverse, self.even_inverse))
            if len(kernel.triples):
                self._condition(kernel)

    @cached_property
    def even_inverse(self) -> Floats:
        return invert(self.kernel.even.among(self.signs))[0]

    @cached_property
    def covariance(self) -> Floats:
        return self.kernel.value_covariance(self.index) - self.whitened_cross.T @ self.whitened_cross


class EvenProcess(Process):
    """The even part's, with the hyperparameters of `fitted` and the strong pairs singled out."""

    kernel: EvenKernel

    def __init__(self, fitted: GaussianProcess, index: PairIndex) -> None:
        self.signs, self.index = fitted.signs, index
        self.level = float(fitted.even.mean())
        self.observed = fitted.even - self.level
        self._condition(with_pairs(fitted.kernel.even, self.signs, self.observed, fitted.even_inverse))


def most_informative(process: Process, signs: Floats, emphasis: Floats, count: int) -> Ints:
    """Pick rows of `signs` one by one, each for the largest fall in the attributions' summed variance.

    That fall does not depend on the answer, so a whole round is chosen before the model is called.
    """
    kernel, n = process.kernel, len(signs)
    whitened = np.ascontiguousarray(process.whiten(kernel.between(signs, process.signs).T))
    cross_covariance = kernel.cross_covariance(signs, process.index) - whitened.T @ process.whitened_cross
    variances = kernel.variance - np.sum(whitened**2, axis=0)
    squares, emphasis = np.sum(cross_covariance**2, axis=1), emphasis.copy()
    # Each pick is a rank-one update, kept as its two factors.
    on_masks, on_values = np.empty((count, n)), np.empty((count, cross_covariance.shape[1]))
    terms, term_variances = kernel.terms(signs), kernel.term_variances
    picks = np.empty(count, dtype=np.intp)
    for j in range(count):
        variances = np.maximum(variances, kernel.nugget)
        gains = np.maximum(squares, 1e-300) / variances * emphasis
        picks[j] = i = np.argmax(gains >= (1 - 1e-6) * gains.max())  # rounding must not break a tie
        emphasis[i], earlier, spread = -1, on_masks[:j, i], np.sqrt(variances[i])
        prior = kernel.smooth(signs[i : i + 1], signs)[0] + terms @ (terms[i] * term_variances)
        on_masks[j] = u = (prior - whitened[:, i] @ whitened - earlier @ on_masks[:j]) / spread
        on_values[j] = h = (cross_covariance[i] - earlier @ on_values[:j]) / spread
        squares += u * (u * (h @ h) - 2 * (cross_covariance @ h - (on_values[:j] @ h) @ on_masks[:j]))
        variances -= u * u
    return picks
