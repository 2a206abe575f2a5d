"""Attributions against one baseline, for models whose calls are dear.

A mask is written as signs, +1 for a kept feature, and is always asked with its complement. Half the
difference of the two outputs is the game's odd part, which alone decides the Shapley values.

- `kernel`, `tuning` and `process` make a Gaussian process of the odd part, in which the values are linear.
- `triples` adds the strong three-way interactions that it can single out.
- `saturation` adds a second process under a sigmoid, for outputs that level off as probabilities do.
- `focus` picks the masks that teach most, `calibration` sizes the errors, and `game_model` joins all this.
- `residuals` takes over when the process would grow too costly, and ends exact.
- `weightings` says which average of marginal effects is wanted, and `pairs` draws masks without repeats.
- `stages` runs the rounds for `shapley` and `lime` (with `local_fit`), the estimators that the engine sees.
"""

import numpy as np

from surewhy.arrays import Bools
from surewhy.attribution.estimators.estimator import Problem

_MOST_FEATURES = 1024  # with more, the process would need too many pairs to start on


def active_features(problem: Problem, fewest: int) -> Bools | None:
    """The features that differ from the baseline, or None if the problem is for another estimator."""
    if len(problem.base_outputs) > 1 or problem.noise.any():
        return None
    active = problem.varying_features()
    return active if fewest <= active.sum() <= _MOST_FEATURES else None
