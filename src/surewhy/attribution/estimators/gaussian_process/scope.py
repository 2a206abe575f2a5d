"""Which problems this package takes."""

import numpy as np

from surewhy.arrays import Bools
from surewhy.attribution.estimators.estimator import Problem
from surewhy.attribution.estimators.table_sampling.cells import differing_cells

_MOST_FEATURES = 1024  # with more, the process would need too many pairs to start on


def varying_features(problem: Problem) -> Bools:
    """Those that differ from some baseline. Images and arrays give the others the code 0."""
    if problem.background is None and problem.row is not None:
        return np.not_equal(problem.row, 0)
    return np.any(differing_cells(problem), axis=0)


def active_features(problem: Problem, fewest: int) -> Bools | None:
    """The features that differ from the baseline, or None if the problem is for another estimator."""
    if len(problem.base_outputs) > 1 or problem.noise.any():
        return None
    active = varying_features(problem)
    return active if fewest <= active.sum() <= _MOST_FEATURES else None
