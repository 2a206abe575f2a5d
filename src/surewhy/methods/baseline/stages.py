"""Sample at random, then where it teaches most, and finally correct what is left."""

from dataclasses import replace

import numpy as np

from surewhy.arrays import Bools, Floats
from surewhy.methods.background.cells import differing_cells
from surewhy.methods.baseline.game_model import GameModel, model_game
from surewhy.methods.baseline.pairs import Pairs
from surewhy.methods.baseline.process import Line
from surewhy.methods.baseline.residuals import Residuals
from surewhy.methods.baseline.weightings import shapley_weighting
from surewhy.methods.estimator import Estimate, Problem
from surewhy.methods.pooling import pool
from surewhy.perturbations.masks import Perturbations

_MOST_PAIRS = 2048  # in the process, whose cost grows with the cube; or three per feature
_FIRST_SHARE, _ROUND_SHARE = 0.25, 0.19  # of the pairs planned
_CANDIDATES = 1024
_LEARNING = 0.15


def differing_features(problem: Problem) -> Bools:
    """The others equal the baseline, so their values are zero. Images and arrays give them the code 0."""
    if problem.background is None and problem.row is not None:
        return np.not_equal(problem.row, 0)
    return differing_cells(problem)[0]


class BaselineShapley:
    """The `Estimator` for a deterministic model and one baseline. Only `active` features can matter."""

    def __init__(self, problem: Problem, active: Bools, focused: bool) -> None:
        self._problem, self._active, self._focused = problem, active, focused
        d = int(active.sum())
        self.least, self.opening = 2 * (d + max(8, d // 4)), 2 * max(2 * d, 60)
        self._capacity = max(_MOST_PAIRS, 3 * d)
        self._weighting, self._pairs = shapley_weighting(d), Pairs(d, problem.rng)
        self._seed = int(problem.rng.integers(2**63))  # estimates must leave the shared stream alone
        self._signs: Floats = np.ones((1, d))
        self._outputs = np.stack([problem.prediction, problem.base_outputs[0]])[
            :, None
        ]  # (2, pairs, targets)
        self._models: list[GameModel] = []
        self._modelled = 0
        self._finished: list[Estimate] = []
        self._residuals: Residuals | None = None
        self._exact = self._weighting.of_pairs(self._signs).T @ problem.total[None] / 2

    @property
    def exact_cost(self) -> float:
        return 2 * int(self._pairs.left.sum()) if self._pairs.d <= 40 else np.inf

    def propose(self, most: int, horizon: int) -> Perturbations:
        self._completing = horizon >= self.exact_cost
        masks = self._next_masks(most // 2, horizon // 2)
        self._masks = masks
        keep = np.ones((2 * len(masks), self._problem.n_features), dtype=bool)
        keep[:, self._active] = np.vstack([masks, ~masks])
        return Perturbations(keep)

    def update(self, outputs: Floats) -> None:
        outputs, signs = outputs.reshape(2, len(self._masks), -1), 2.0 * self._masks - 1
        odd = (outputs[0] - outputs[1]) / 2
        self._exact = self._exact + self._weighting.of_pairs(signs).T @ odd
        if self._completing:
            return
        if self._residuals is not None:
            self._residuals.update(self._masks, odd)
        else:
            self._signs = np.vstack([self._signs, signs])
            self._outputs = np.concatenate([self._outputs, outputs], axis=1)

    def estimate(self) -> list[Estimate]:
        if self.exact_cost == 0:
            estimates = [Estimate.exact(values) for values in self._exact.T]
        elif self._residuals is None:
            estimates = [replace(m.estimate(self._seed), shrinkage=self._shrinkage) for m in self._fitted()]
        elif self._residuals.is_ready:
            estimates = [pool(*both) for both in zip(self._finished, self._residuals.estimate(), strict=True)]
        else:
            estimates = self._finished
        return [self._over_all_features(*both) for both in zip(estimates, self._problem.total, strict=True)]

    def _shrinkage(self, more: Floats) -> Floats:
        """Faster than the square-root law while the process learns, and down to nothing at the last pair."""
        seen, pairs = len(self._signs), more / 2
        learnt = np.minimum(seen + pairs, max(self._capacity, seen)) / seen
        untaken = np.maximum(1 - more / self.exact_cost, 0)
        return (learnt**-_LEARNING * np.sqrt(untaken * seen / (seen + pairs)))[:, None]

    def _next_masks(self, most: int, horizon: int) -> Bools:
        seen, shares = len(self._signs) - 1, self._weighting.shares
        planned = min(seen + horizon, self._capacity)
        if self._completing or not most:
            return self._taken(self._pairs.draw(most, shares))
        if seen >= self._capacity:
            if self._residuals is None:
                self._finished = [model.estimate(self._seed) for model in self._fitted()]
                self._residuals = Residuals(self._models, self._pairs, self._weighting)
            return self._taken(self._residuals.propose(most))
        step = max(int(planned * _ROUND_SHARE), 8) if seen else max(int(planned * _FIRST_SHARE), 12)
        most = min(most, self._capacity - seen)
        count = most if most < 1.3 * step or (seen and not self._focused and most < 4 * step) else step
        if not (seen and self._focused):
            return self._taken(self._pairs.draw(count, shares))
        models = self._fitted()
        # The targets take turns.
        turns = zip(models, np.array_split(np.arange(count), len(models)), strict=True)
        return np.vstack([self._chosen(model, len(share)) for model, share in turns if len(share)])

    def _chosen(self, model: GameModel, count: int) -> Bools:
        offered = self._pairs.draw(max(_CANDIDATES // len(self._models), 3 * count), self._weighting.shares)
        return self._taken(offered[model.choose(2.0 * offered - 1, count, self._problem.rng)])

    def _taken(self, masks: Bools) -> Bools:
        self._pairs.take(masks)
        return masks

    def _fitted(self) -> list[GameModel]:
        if self._modelled < len(self._signs):
            line, by_target = Line(self._signs), np.moveaxis(self._outputs, 2, 0)
            earlier: list[GameModel | None] = [*self._models] or [None] * len(by_target)
            self._models = [
                model_game(outputs, line, self._weighting, model)
                for outputs, model in zip(by_target, earlier, strict=True)
            ]
            self._modelled = len(self._signs)
        return self._models

    def _over_all_features(self, estimate: Estimate, total: float) -> Estimate:
        active, d = self._active, len(self._active)

        def spread(by_active: Floats | float, fill: float = 0.0) -> Floats:
            result = np.full((*np.shape(by_active)[:-1], d), fill)
            result[..., active] = by_active
            return result

        def correlation() -> Floats:
            assert estimate.correlation is not None
            matrix = np.eye(d)
            matrix[np.ix_(active, active)] = estimate.correlation()
            return matrix

        shrinkage = estimate.shrinkage
        return replace(
            estimate,
            values=spread(estimate.values + (total - estimate.values.sum()) / active.sum()),  # mends rounding
            standard_error=spread(estimate.standard_error),
            dof=spread(estimate.dof, np.inf),
            correlation=correlation if estimate.correlation else None,
            shrinkage=None if shrinkage is None else lambda more: spread(shrinkage(more)),
        )
