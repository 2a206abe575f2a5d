"""Sample at random, then where the variance falls most, until the process is full or every pair is drawn."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from surewhy.arrays import Bools, Floats
from surewhy.attribution.estimators.coalitions import PairSampler
from surewhy.attribution.estimators.estimator import Estimate, Problem
from surewhy.attribution.estimators.gaussian_process.game_model import GameModel, PartModel, model_game
from surewhy.attribution.estimators.gaussian_process.semivalues import Semivalue
from surewhy.attribution.perturbations import Perturbations
from surewhy.statistics.threads import one_thread

_MOST_PAIRS = 2048  # in the process, whose cost grows with the cube; or three per feature
_ROUNDS, _LEAST_ROUND = 5, 8  # equal rounds for the pairs planned, each of at least so many
_CANDIDATES = 1024  # pairs to choose a round from
_EXTRA_RATE = 0.57  # while the process learns, widths fall as n ** -(0.5 + this); `calibrate` fits it
_MOST_ENUMERATED = 24  # features


class ActiveLearner:
    """An `Estimator` for a deterministic model and one baseline. Only `active` features can matter.

    A subclass says what happens once it `is_full`.
    """

    def __init__(self, problem: Problem, active: Bools, focused: bool, semivalue: Semivalue) -> None:
        self._problem, self._active, self._focused, self._semivalue = problem, active, focused, semivalue
        d, self._shares = int(active.sum()), semivalue.shares
        self.least, self.opening = 2 * (d + max(8, d // 4)), 2 * max(2 * d, 60)
        self._capacity, self._pairs = max(_MOST_PAIRS, 3 * d), PairSampler(d, problem.rng)
        self._seed = int(problem.rng.integers(2**63))  # estimates must leave the shared stream alone
        self._signs: Floats = np.ones((1, d))
        # (2, pairs, targets): for each mask and its complement, starting with the full one.
        self._outputs = np.stack([problem.prediction, problem.base_outputs[0]])[:, None]
        self._models: list[GameModel] = []
        self._modelled, self._n_later = 0, 0.0  # rows of `_signs`, and pairs drawn once it was full
        self._estimates: list[Estimate] = []  # of `_models`
        self._exact = np.zeros((d, len(problem.prediction)))
        self._add_to_exact(self._signs, self._outputs)

    @property
    def exact_cost(self) -> float:
        return 2 * int(self._pairs.left.sum()) if self._pairs.d <= _MOST_ENUMERATED else np.inf

    @property
    def is_full(self) -> bool:
        return len(self._signs) > self._capacity

    @one_thread()
    def propose(self, most: int, horizon: int) -> Perturbations:
        self._completing = horizon >= self.exact_cost
        if self._completing or most < 2:
            self._masks = self._pairs.take(self._pairs.draw(most // 2, self._shares))
        else:
            self._masks = self._next_masks(most // 2, horizon // 2)
        keep = np.ones((2 * len(self._masks), self._problem.n_features), dtype=bool)
        keep[:, self._active] = np.vstack([self._masks, ~self._masks])
        return Perturbations(keep)

    @one_thread()
    def update(self, outputs: Floats) -> None:
        outputs, signs = outputs.reshape(2, len(self._masks), -1), 2.0 * self._masks - 1
        if self._pairs.d <= _MOST_ENUMERATED:
            self._add_to_exact(signs, outputs)
        if not self._completing:
            self._learn(signs, outputs)

    @one_thread()
    def estimate(self) -> list[Estimate]:
        active, d = self._active, self._problem.n_features
        if self.exact_cost:
            return [one.expanded(active, d) for one in self._sampled_estimates()]
        rounding = 1e-13 * np.abs(self._exact).max(axis=0)
        exact = np.where(np.abs(self._exact) > rounding, self._exact, 0)
        return [Estimate.exact(values).expanded(active, d) for values in exact.T]

    def _add_to_exact(self, signs: Floats, outputs: Floats) -> None:
        kept, complement = outputs - self._problem.prediction
        self._exact += (
            self._semivalue.mask_weights(signs).T @ kept + self._semivalue.mask_weights(-signs).T @ complement
        )

    def _learn(self, signs: Floats, outputs: Floats) -> None:
        self._signs = np.vstack([self._signs, signs])
        self._outputs = np.concatenate([self._outputs, outputs], axis=1)

    def _next_masks(self, most: int, horizon: int) -> Bools:
        seen = len(self._signs) - 1
        planned, most = min(seen + horizon, self._capacity), min(most, self._capacity - seen)
        step = max(-(-planned // _ROUNDS), _LEAST_ROUND)
        count = most if most < 1.3 * step else step  # a small remainder is not worth another fit
        models = self._choosers() if seen else []  # unfocused too, since each fit starts from the last
        if not (models and self._focused):
            return self._pairs.take(self._pairs.draw(count, self._shares))
        turns = zip(models, np.array_split(np.arange(count), len(models)), strict=True)  # for each target
        return np.vstack([self._chosen(model, len(share)) for model, share in turns if len(share)])

    def _choosers(self) -> Sequence[PartModel]:
        return self._fitted()

    def _chosen(self, model: PartModel, count: int) -> Bools:
        offered = self._pairs.draw(max(_CANDIDATES // len(self._models), 3 * count), self._shares)
        return self._pairs.take(offered[model.choose(2.0 * offered - 1, count, self._problem.rng)])

    def _fitted(self) -> list[GameModel]:
        if self._modelled < len(self._signs):
            by_target = np.moveaxis(self._outputs, 2, 0)
            earlier: list[GameModel | None] = [*self._models] or [None] * len(by_target)
            self._models = [
                model_game(self._signs, outputs, self._semivalue, model)
                for outputs, model in zip(by_target, earlier, strict=True)
            ]
            self._modelled, self._estimates = len(self._signs), []
        return self._models

    def _sampled_estimates(self) -> list[Estimate]:
        models = self._fitted()
        self._estimates = self._estimates or [
            replace(self._estimate_from(one, i), shrinkage=self._shrinkage) for i, one in enumerate(models)
        ]
        return self._estimates

    def _estimate_from(self, model: GameModel, target: int) -> Estimate:
        return model.estimate(self._seed, np.zeros(self._pairs.d))

    def _with_unseen(self, is_perfect: bool, first: Estimate, second: Estimate) -> Estimate:
        """`second` comes from the pairs drawn once the process was full. It is no proof of a line either."""
        if not is_perfect:
            return second
        unseen = first.standard_error * len(self._signs) / (len(self._signs) + self._n_later)
        errors, dof = np.hypot(unseen, second.standard_error), np.minimum(first.dof, second.dof)
        return replace(second, standard_error=errors, dof=dof, shrinkage=first.shrinkage)

    def _shrinkage(self, more: Floats) -> Floats:
        """Faster than the square-root law while the process learns, and down to nothing at the last pair."""
        seen, pairs = len(self._signs), more / 2
        learnt = np.minimum(seen + pairs, max(self._capacity, seen)) / seen
        untaken = np.maximum(1 - more / self.exact_cost, 0)
        return np.outer(
            learnt**-_EXTRA_RATE * np.sqrt(untaken * seen / (seen + pairs)), np.ones(self._pairs.d)
        )
