"""Standard errors that cover.

The process's own posterior covers about 85% of the time at a stated 95%: it believes its kernel, which was
fitted to the same pairs. The constants here were fitted to exact errors on the games of benchmarks/baseline,
and are checked on its "fresh" games.
"""

import numpy as np

from surewhy.arrays import Floats
from surewhy.attribution.estimators.gaussian_process.process import Process

DOF = 7.0  # errors have about the tails of this Student t
_POOLING = 0.7
_SHAPLEY_LEAN, _LIME_LEAN = 0.2, 0.06
_FEW_FEATURES = 70
_USUAL_INTERPLAY, _SIMPLICITY = 3.0, 0.43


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
