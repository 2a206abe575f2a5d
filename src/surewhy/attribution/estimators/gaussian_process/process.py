"""A Gaussian process of a game's odd part, conditioned on the pairs seen so far."""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from surewhy.arrays import Floats, Ints
from surewhy.attribution.estimators.gaussian_process.kernel import Kernel
from surewhy.attribution.estimators.gaussian_process.kernel_fitting import Tuned, invert, tune, with_triples
from surewhy.attribution.estimators.gaussian_process.semivalues import Weighting

_MOST_TUNED = (768, 1024)  # pairs; within this range, two per feature
_FEWEST_FOR_TRIPLES = 200  # pairs, and three per feature
DOF = 7.0  # errors have about the tails of this Student t
_POOLING = 0.7
_SHAPLEY_LEAN, _LIME_LEAN = 0.2, 0.06
_FEW_FEATURES = 70
_USUAL_INTERPLAY, _SIMPLICITY = 3.0, 0.43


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


def most_informative(process: Process, signs: Floats, emphasis: Floats, count: int) -> Ints:
    """Pick rows of `signs` one by one, each for the largest fall in the attributions' summed variance.

    That fall does not depend on the answer, so a whole round is chosen before the model is called.
    """
    kernel, n = process.kernel, len(signs)
    whitened = np.ascontiguousarray(process.whiten(kernel.odd(signs, process.signs).T))
    with_values = kernel.with_values(signs, process.weighting) - whitened.T @ process.whitened_values
    variances = kernel.variance - np.sum(whitened**2, axis=0)
    squares, emphasis = np.sum(with_values**2, axis=1), emphasis.copy()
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
        on_values[j] = h = (with_values[i] - earlier @ on_values[:j]) / spread
        squares += u * (u * (h @ h) - 2 * (with_values @ h - (on_values[:j] @ h) @ on_masks[:j]))
        variances -= u * u
    return picks


def standard_errors(process: Process, covariance: Floats, left_out: Floats) -> Floats:
    """`left_out` holds the error at each pair when it is predicted from the others."""
    # Scale each posterior variance by the errors seen over those expected, at the pairs that decide it.
    influence = process.influence[1:] ** 2  # the full mask is never missing
    seen, expected = left_out[1:] ** 2 @ influence, (1 / process.inverse.diagonal()[1:]) @ influence
    variance = np.maximum(covariance.diagonal(), 1e-9 * expected) * seen / expected
    # The kernel exaggerates how much features differ: one whose effect went unseen looks certain.
    variance = variance ** (1 - _POOLING) * variance.mean() ** _POOLING
    # A pair left out has still shaped the kernel, which flatters its error: the more so, the more the kernel
    # moved and the fewer pairs there are for each feature.
    n, d = process.signs.shape
    optimism = min(1.5 * process.tuned.adaptation / n, 1) + d * np.log(d) / (6 * n) + 3 / np.sqrt(n) - 0.25
    # A kernel that has settled on low orders is the likeliest to have missed a rare, deep interaction.
    simplicity = (_USUAL_INTERPLAY / max(process.kernel.interplay.sum(), 1)) ** _SIMPLICITY
    # Among many features, many small effects are shrunk away together.
    crowding = np.clip(d / _FEW_FEATURES, 1, 2)
    # Errors that lean one way along a feature do not average out, as the posterior assumes they do.
    lean = np.var(left_out[1:] @ process.influence[1:])
    lean *= _SHAPLEY_LEAN if process.weighting.chance is None else _LIME_LEAN
    return np.sqrt(np.exp(optimism) * simplicity * crowding * variance + lean)
