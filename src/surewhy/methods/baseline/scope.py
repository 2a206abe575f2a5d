"""Which problems this package takes."""

import numpy as np

from surewhy.arrays import Bools
from surewhy.methods.background.cells import differing_cells
from surewhy.methods.estimator import Problem

_MOST_FEATURES = 1024  # with more, the process would need too many pairs to start on


def active_features(problem: Problem, fewest: int) -> Bools | None:
    """The features that differ from the baseline, or None if the problem is for another estimator."""
    if len(problem.base_outputs) > 1 or problem.noise.any():
        return None
    active = differing_cells(problem)[0]
    if problem.background is None and problem.row is not None:
        active = np.not_equal(
            problem.row, 0
        )  # the code of a part of an image or array that equals its baseline
    return active if fewest <= active.sum() <= _MOST_FEATURES else None
