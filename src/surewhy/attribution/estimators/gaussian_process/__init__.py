"""Attributions against one baseline, for models whose calls are dear.

The game (the output as a function of the mask) gets a Gaussian process prior. Attributions are linear in the
game, so their posterior has a closed form, as in Bayesian quadrature. docs/theory/one-baseline.md derives
the estimate and its interval.

A mask is written as signs, +1 for a kept feature, and is always evaluated with its complement. Half the
difference of the two outputs is the game's *odd part*, which alone decides the Shapley values. Half their
sum is its *even part*.

- `semivalues`: which average of marginal contributions is wanted.
- `kernel` and `kernel_fitting`: the prior covariance, and its hyperparameters.
- `process`: the posterior, and the masks that would reduce its variance most.
- `calibration`: the standard errors.
- `blend`: a plain and a warped process, stacked.
- `game_model`: one output's game, as linear or as such a blend.
- `active_learning`: the rounds of sampling, which `baseline_shapley`, `baseline_lime` and
  `baseline_interactions` complete.
"""

from surewhy.arrays import Bools
from surewhy.attribution.estimators.estimator import Problem

MOST_FEATURES = 1024  # with more, the process would need too many pairs to start on


def modelled_features(problem: Problem, fewest: int, most: float = MOST_FEATURES) -> Bools | None:
    """The features that differ from the baseline, or None if the problem is for another estimator."""
    if len(problem.base_outputs) > 1 or problem.noise.any():
        return None
    active = problem.varying_features()
    return active if fewest <= active.sum() <= most else None
