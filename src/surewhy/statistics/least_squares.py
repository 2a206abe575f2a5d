"""Least squares over a stream of samples, with errors that hold when the linear model is wrong."""

import numpy as np
from scipy.linalg import lapack

from surewhy.arrays import Floats
from surewhy.statistics.intervals import effective_dof

_RIDGE = 1e-3  # in samples: enough to invert, and to give an unidentified coefficient a wide interval
_MOST_EXAMINED = 1000  # samples of a batch, which bounds the sandwich's cost
# `python -m benchmarks.tabular.ablation` varies these two.
_LARGEST = 1.0  # more residuals as large as the largest
_MARGIN = 1.05  # on the variance: a run tends to stop when its errors happen to look small


class StreamingLeastSquares:
    """Keeps sums only, so memory does not grow with the samples.

    The covariance is MacKinnon and White's HC2 sandwich. Each batch's residuals are taken under the fit that
    includes it.
    """

    def __init__(self, penalty: Floats, variances: Floats, n_targets: int) -> None:
        """`variances` are those of the design's columns, roughly."""
        p = len(penalty)
        self.n, self.weight = 0, 0.0
        self.gram: Floats = np.zeros((p, p))
        self.coefficients: Floats = np.zeros((p, n_targets))
        self.residual_squares = np.zeros(n_targets)  # weighted and summed, at the current coefficients
        self._ridge = _RIDGE * variances
        self._penalty = penalty + np.diag(self._ridge)
        self._inverse: Floats = np.zeros((p, p))
        self._output_sums = np.zeros((2, n_targets))
        self._meat = np.zeros((n_targets, p, p))
        self._largest_square = np.zeros(n_targets)  # of any residual
        self._moments = np.zeros((2, n_targets, p))  # of the samples' influence on each coefficient

    def add(self, design: Floats, outputs: Floats, weights: Floats | None = None) -> None:
        """`design` is (n, p) float32, and is overwritten. `outputs` is (n, targets), roughly centred."""
        n = len(design)
        weights = np.ones(n) if weights is None else weights
        self._output_sums += weights @ outputs, weights @ outputs**2
        roots = np.sqrt(weights)[:, None]
        if (weights != 1).any():
            design *= roots.astype(np.float32)
        # float32 halves the time; the outputs are scaled so that their squares stay in its range.
        before = outputs * roots - design @ self.coefficients.astype(np.float32)
        scale = np.abs(before).max(axis=0) + 1e-300
        gradient = (design.T @ (before / scale).astype(np.float32)) * scale

        earlier_gram, penalised = self.gram, self._penalty @ self.coefficients
        self.gram = earlier_gram + design.T @ design
        self._inverse = _invert(self.gram + self._penalty)
        step = self._inverse @ gradient
        after = before - (design @ (step / scale).astype(np.float32)) * scale
        self.coefficients = self.coefficients + step
        earlier_rise = ((earlier_gram @ step - 2 * penalised) * step).sum(axis=0)
        self.residual_squares += earlier_rise + (after**2).sum(axis=0)
        self.n, self.weight = self.n + n, self.weight + float(weights.sum())
        self._largest_square = np.maximum(self._largest_square, (after**2).max(axis=0))
        self._add_to_sandwich(design, (after / scale) ** 2, scale)

    def _add_to_sandwich(self, design: Floats, squares: Floats, scale: Floats) -> None:
        n, all_squares = len(design), squares.sum(axis=0)
        copies, most = np.ones((n, 1)), max(_MOST_EXAMINED, 4 * len(self.gram))
        if n > most:
            # This is the costly step. Samples picked in proportion to their error stand for the rest.
            sizes = squares @ (1 / np.maximum(all_squares, 1e-300)) + 0.1 / n
            ends = np.cumsum(sizes)
            picked = ends.searchsorted((np.arange(most) + 0.5) * ends[-1] / most)
            design, squares, copies = design[picked], squares[picked], ends[-1] / most / sizes[picked, None]
        influence = design @ self._inverse.astype(np.float32)
        leverage = np.einsum("ij,ij->i", influence, design)[:, None]
        # A sample that decides its own fit has no residual, so the average stands in for it.
        average = all_squares / max(n - float((copies * leverage).sum()), 1.0)
        squares = (squares + np.maximum(leverage - 0.5, 0) * average) / (1 - np.minimum(leverage, 0.5))
        influence = np.square(influence * np.float32(self.n)).astype(np.float64)
        self._moments[0] += (copies * squares).T @ influence * scale[:, None] ** 2
        self._moments[1] += (copies * squares**2).T @ influence**2 * scale[:, None] ** 4
        for i, roots in enumerate(np.sqrt(copies * squares).T.astype(np.float32)):
            weighted = design * roots[:, None]
            self._meat[i] += (weighted.T @ weighted).astype(np.float64) * scale[i] ** 2

    @property
    def output_variance(self) -> Floats:
        return np.maximum(self._output_sums[1] / self.weight - (self._output_sums[0] / self.weight) ** 2, 0)

    @property
    def output_squares(self) -> Floats:
        return self._output_sums[1]

    @property
    def moment(self) -> Floats:
        """The design's weighted products with the outputs, which the normal equations give back."""
        return (self.gram + self._penalty) @ self.coefficients

    @property
    def residual_dof(self) -> int:
        """Samples beyond the number of coefficients. The coefficients' variance falls as its inverse."""
        return max(self.n - len(self.gram), 2)

    def covariance(self, target: int, among: slice, unseen_square: float = 0.0) -> Floats:
        """`unseen_square` is a squared residual that is possible, though perhaps not in the sample."""
        inverse, size = self._inverse[among], self._output_sums[1, target] / self.weight
        # Errors with a heavy tail look small until a large one is drawn, so one more is allowed for, as far
        # as it passes the largest that normal errors would give.
        beyond = self._largest_square[target] - 2 * np.log(self.n) * self.residual_squares[target] / self.n
        allowance = max(_LARGEST * beyond, unseen_square) * self.gram / self.n
        meat = _MARGIN * self._meat[target] + allowance + np.diag(self._ridge**2 * size)
        return inverse @ meat @ inverse.T + 1e-12 * size * np.eye(len(inverse))  # float32's rounding

    def dof(self, target: int, among: slice) -> Floats:
        squares, fourth_powers = self._moments[:, target, among]
        return np.minimum(effective_dof(squares, fourth_powers, self.n), self.residual_dof)


def _invert(symmetric: Floats) -> Floats:
    """By Cholesky, which is three times as fast as the general inverse, unless rounding prevents it."""
    factor, failed = lapack.dpotrf(symmetric, lower=True)
    if failed:
        return np.linalg.inv(symmetric)
    lower = lapack.dpotri(factor, lower=True)[0]
    return lower + np.tril(lower, -1).T
