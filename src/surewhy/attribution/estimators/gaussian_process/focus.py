"""Focused sampling: ask the model where its answer teaches most about the attributions."""

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.attribution.estimators.gaussian_process.process import Process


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
