"""Coalitions drawn from the Shapley kernel, so that an unweighted fit converges to Shapley values."""

import numpy as np

from surewhy.arrays import Floats
from surewhy.attribution.estimators.coalition_sizes import random_masks
from surewhy.attribution.estimators.estimator import Problem
from surewhy.attribution.estimators.gaussian_process.scope import varying_features
from surewhy.attribution.estimators.linear_surrogate.sampler import Draw, Terms, check_width
from surewhy.attribution.perturbations import Perturbations


class Coalitions:
    """A sample is a coalition and its complement, filled from one random background row.

    The even split of prediction minus base value is taken out first, and the design is centred across
    features. What is fitted therefore sums to zero, and the values sum exactly.
    """

    def __init__(self, problem: Problem) -> None:
        check_width(problem.n_features)
        self._problem = problem
        active = np.flatnonzero(varying_features(problem))
        k = len(active)
        penalty = np.zeros((k + 1, k + 1))
        penalty[0, 0], penalty[1:, 1:] = 1, 100  # pins the two directions that the design lacks
        offset = np.repeat(problem.total[:, None] / max(k, 1), k, axis=1)
        self.terms = Terms(active, np.zeros(k), np.ones(k), offset, penalty, inputs_per_sample=2)

    def draw(self, samples: int) -> Draw:
        problem, k = self._problem, len(self.terms.active)
        mass = 1 / (np.arange(1, k) * np.arange(k - 1, 0, -1))
        sizes = 1 + problem.rng.choice(k - 1, samples, p=mass / mass.sum())[:, None]
        members = random_masks(sizes[:, 0], k, problem.rng)
        design = np.zeros((samples, k + 1), np.float32)
        np.subtract(members, (sizes / k).astype(np.float32), out=design[:, 1:])
        keep = np.zeros((samples, problem.n_features), dtype=bool)
        keep[:, self.terms.active] = members
        single = problem.background is None
        donors = None if single else np.tile(problem.rng.integers(len(problem.base_outputs), size=samples), 2)
        return Draw(Perturbations(np.vstack([keep, ~keep]), donors), design)

    def response(self, draw: Draw, outputs: Floats) -> Floats:
        n, problem, donors = len(draw.design), self._problem, draw.perturbations.donors
        totals = problem.prediction - problem.base_outputs[0 if donors is None else donors[:n]]
        shares = np.count_nonzero(draw.perturbations.keep[:n], axis=1)[:, None] / len(self.terms.active)
        return (outputs[:n] - outputs[n:]) / 2 - totals * (shares - 0.5)
