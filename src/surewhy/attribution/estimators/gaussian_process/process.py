"""A Gaussian process of a game's odd part, conditioned on the pairs seen so far.

The posterior and the closed form of the leave-one-out (`loo`) errors are those of Rasmussen and Williams,
"Gaussian Processes for Machine Learning".
"""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from surewhy.arrays import Floats, Ints
from surewhy.attribution.estimators.gaussian_process.kernel import Kernel
from surewhy.attribution.estimators.gaussian_process.kernel_fitting import (
    FittedKernel,
    fit_kernel,
    invert,
    with_triples,
)
from surewhy.attribution.estimators.gaussian_process.semivalues import Semivalue

_MOST_FITTED = (768, 1024)  # pairs; within this range, two per feature
_FEWEST_FOR_TRIPLES = 200  # pairs, and three per feature

# Fitted to exact errors on the games of benchmarks/baseline, and checked on its "fresh" games.
DOF = 7.0  # errors have about the tails of this Student t
_VARIANCE_POOLING = 0.7
_SHAPLEY_BIAS, _LIME_BIAS = 0.2, 0.06
_FEW_FEATURES = 70
_USUAL_INTERACTION, _SIMPLICITY = 3.0, 0.43


class GaussianProcess:
    """Covariances are in units of the kernel, whose amplitude is left out.

    Given the `even` part, it also looks for strong triples.
    """

    def __init__(
        self,
        pilot: "PilotRegression",
        odd: Floats,
        semivalue: Semivalue,
        earlier: "GaussianProcess | None",
        even: Floats | None = None,
    ) -> None:
        signs, (n, d) = pilot.signs, pilot.signs.shape
        self.signs, self.semivalue = signs, semivalue
        slopes, linearity = pilot.fit(odd)
        importance = np.abs(slopes if earlier is None else earlier.values)
        some = np.linspace(0, n - 1, min(n, np.clip(2 * d, *_MOST_FITTED))).astype(int)
        if not odd[some].any():
            some[-1] = np.abs(odd).argmax()
        start = None if earlier is None else earlier.fitted.position
        self.fitted: FittedKernel = fit_kernel(signs[some], odd[some], importance, linearity, start)
        self.kernel: Kernel = self.fitted.kernel
        self.inverse, self._factor = invert(self.kernel.odd_among(signs))
        if even is not None and n >= max(_FEWEST_FOR_TRIPLES, 3 * d):
            self.kernel = with_triples(self.kernel, signs, odd, even, self.inverse)
            if len(self.kernel.triples):
                self.inverse, self._factor = invert(self.kernel.odd_among(signs))
        self.weights = cho_solve((self._factor, True), odd, check_finite=False)
        self.cross_covariance = self.kernel.cross_covariance(signs, semivalue)
        self.values: Floats = self.weights @ self.cross_covariance
        self._slopes = self.kernel.term_variances * (self.weights @ self.kernel.terms(signs))
        self.loo_errors = self.weights / self.inverse.diagonal()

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

    def covariance(self) -> Floats:
        return self.kernel.value_covariance(self.semivalue) - self.whitened_cross.T @ self.whitened_cross


class PilotRegression:
    """Least squares on the signs, as a first look at a game before any kernel is fitted."""

    def __init__(self, signs: Floats) -> None:
        self.signs, (n, d) = signs, signs.shape
        self.residual_dof = n - d
        self._gram = signs.T @ signs
        self._inverse = np.linalg.inv(self._gram + (1e-9 if self.residual_dof > 4 else 0.1 * d) * np.eye(d))

    def fit(self, odd: Floats) -> tuple[Floats, float]:
        """The slopes, and their variance over that of the residuals; 0 if the pairs are too few to tell."""
        slopes = self._inverse @ (odd @ self.signs)
        if self.residual_dof <= 4:
            return slopes, 0.0
        slopes += self._inverse @ ((odd - self.signs @ slopes) @ self.signs)
        residual = np.sum((odd - self.signs @ slopes) ** 2) / self.residual_dof
        return slopes, float(np.mean(odd**2) / max(residual, 1e-300) - 1) if odd.any() else np.inf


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
        picks[j] = i = np.argmax(np.maximum(squares, 1e-300) / variances * emphasis)
        emphasis[i], earlier, spread = -1, on_masks[:j, i], np.sqrt(variances[i])
        prior = kernel.hyperbolic(signs[i : i + 1], signs)[0][0] + terms @ (terms[i] * term_variances)
        on_masks[j] = u = (prior - whitened[:, i] @ whitened - earlier @ on_masks[:j]) / spread
        on_values[j] = h = (cross_covariance[i] - earlier @ on_values[:j]) / spread
        squares += u * (u * (h @ h) - 2 * (cross_covariance @ h - (on_values[:j] @ h) @ on_masks[:j]))
        variances -= u * u
    return picks


def standard_errors(process: GaussianProcess, covariance: Floats, loo_errors: Floats) -> Floats:
    """The posterior's standard errors, calibrated by leave-one-out errors.

    The posterior alone covers about 85% of the time at a stated 95%: it believes its kernel, which was
    fitted to the same pairs.
    """
    # Scale each posterior variance by the errors seen over those expected, at the pairs that decide it.
    influence = process.influence[1:] ** 2  # the full mask is never missing
    seen, expected = loo_errors[1:] ** 2 @ influence, (1 / process.inverse.diagonal()[1:]) @ influence
    variance = np.maximum(covariance.diagonal(), 1e-9 * expected) * seen / expected
    # The kernel exaggerates how much features differ: one whose effect went unseen looks certain.
    variance = variance ** (1 - _VARIANCE_POOLING) * variance.mean() ** _VARIANCE_POOLING
    # A pair left out has still shaped the kernel, which flatters its error: the more so, the more the kernel
    # moved and the fewer pairs there are for each feature.
    n, d = process.signs.shape
    optimism = min(1.5 * process.fitted.adaptation / n, 1) + d * np.log(d) / (6 * n) + 3 / np.sqrt(n) - 0.25
    # A kernel that has settled on low orders is the likeliest to have missed a rare, deep interaction.
    simplicity = (_USUAL_INTERACTION / max(process.kernel.interaction.sum(), 1)) ** _SIMPLICITY
    # Among many features, many small effects are shrunk away together.
    crowding = np.clip(d / _FEW_FEATURES, 1, 2)
    # Errors that lean one way along a feature do not average out, as the posterior assumes they do.
    bias = np.var(loo_errors[1:] @ process.influence[1:])
    bias *= _SHAPLEY_BIAS if process.semivalue.chance is None else _LIME_BIAS
    return np.sqrt(np.exp(optimism) * simplicity * crowding * variance + bias)
