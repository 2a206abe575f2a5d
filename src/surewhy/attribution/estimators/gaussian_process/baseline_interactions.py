"""Pairwise interactions from the even part of the pairs that also give the Shapley values."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.estimators.estimator import Estimate, Problem
from surewhy.attribution.estimators.gaussian_process import calibration
from surewhy.attribution.estimators.gaussian_process.baseline_shapley import (
    BaselineShapley,
    DifferenceEstimator,
)
from surewhy.attribution.estimators.gaussian_process.blend import ROUNDING, Blend
from surewhy.attribution.estimators.gaussian_process.game_model import GameModel, NonlinearGame, PartModel
from surewhy.attribution.estimators.gaussian_process.process import EvenProcess
from surewhy.attribution.estimators.pair_index import PairIndex, with_main_effects
from surewhy.statistics.threads import one_thread


class FlatEvenPart:
    """No pair of masks has shown an interaction so far."""

    def __init__(self, level: float, error: float, index: PairIndex) -> None:
        self._level, self._error, self.plain_values = level, error, np.zeros(len(index))

    def predict(self, signs: Floats) -> Floats:
        return np.full(len(signs), self._level)

    def choose(self, signs: Floats, count: int, rng: np.random.Generator) -> Ints:
        return rng.choice(len(signs), count, replace=False)

    def estimate(self, seed: int) -> Estimate:
        return Estimate(self.plain_values, np.full_like(self.plain_values, self._error), calibration.DOF)


class EvenPart:
    def __init__(self, game: NonlinearGame, index: PairIndex) -> None:
        self.game, process = game, EvenProcess(game.plain, index)
        self._blend, self.plain_values = Blend(process, game.latent, game.scaled), game.range * process.values

    def predict(self, signs: Floats) -> Floats:
        return self.game.lowest + self.game.range * self._blend.plain_predictions(signs)

    def choose(self, signs: Floats, count: int, rng: np.random.Generator) -> Ints:
        return self._blend.choose(signs, count)

    def estimate(self, seed: int) -> Estimate:
        values, variances = self._blend.estimate(seed, 0.0)
        return Estimate(self.game.range * values, self.game.range * np.sqrt(variances), calibration.DOF)


class BaselineInteractions(BaselineShapley):
    """Its masks are chosen for the interactions. See docs/theory/interactions.md."""

    def __init__(self, problem: Problem, active: Bools) -> None:
        d = int(active.sum())
        self._index = PairIndex.of_all(d)
        self._exact_pairs = np.zeros((len(problem.prediction), len(self._index)))
        super().__init__(problem, active, focused=True)
        self._shares, self.least, self.opening = self._index.shares, self.least + 2 * d, self.opening + 2 * d
        self._parts: list[EvenPart | FlatEvenPart] = []
        self._parts_of: list[GameModel] = []
        self._pair_estimates: list[Estimate] = []  # of `_parts`
        self._pair_correction: DifferenceEstimator | None = None

    @one_thread()
    def estimate(self) -> list[Estimate]:
        whole = PairIndex.of_all(len(self._active))
        active = self._active[whole.first] & self._active[whole.second]
        # With each feature masked alone and kept alone, the sum of its interactions is known exactly.
        return [
            with_main_effects(pairs.expanded(active, len(whole)), shapley, shapley.standard_error)
            for pairs, shapley in zip(self._interactions(), super().estimate(), strict=True)
        ]

    def _interactions(self) -> list[Estimate]:
        if not self.exact_cost:
            rounding = 1e-13 * np.maximum(
                np.abs(self._exact).max(axis=0), np.abs(self._exact_pairs).max(axis=1)
            )
            return list(
                map(Estimate.exact, self._exact_pairs * (np.abs(self._exact_pairs) > rounding[:, None]))
            )
        parts = self._even_parts()
        self._pair_estimates = self._pair_estimates or [
            replace(part.estimate(self._seed), shrinkage=lambda more: self._shrinkage(more)[:, :1])
            for part in parts
        ]
        if self._pair_correction is None or not self._pair_correction.is_ready:
            return self._pair_estimates
        is_flat = [isinstance(part, FlatEvenPart) for part in parts]
        return list(map(self._pooled, is_flat, self._pair_estimates, self._pair_correction.estimate()))

    def _add_to_exact(self, signs: Floats, outputs: Floats) -> None:
        super()._add_to_exact(signs, outputs)
        for sums, even in zip(
            self._exact_pairs, (outputs - self._problem.prediction).mean(axis=0).T, strict=True
        ):
            sums += self._index.weighted_sum(signs, even)

    def _next_masks(self, most: int, horizon: int) -> Bools:
        if self.is_full:
            self._correction = self._correction or DifferenceEstimator(
                self._fitted(), self._pairs, self._semivalue
            )
            self._pair_correction = self._pair_correction or DifferenceEstimator(
                self._even_parts(), self._pairs, self._index
            )
        singles = self._pairs.draw_by_stratum(np.minimum(self._pairs.left, most) * (self._pairs.sizes == 1))
        return np.vstack([self._pairs.take(singles), super()._next_masks(most - len(singles), horizon)])

    def _learn(self, signs: Floats, outputs: Floats) -> None:
        super()._learn(signs, outputs)
        if self._pair_correction is not None:
            self._pair_correction.update(signs > 0, outputs.mean(axis=0))

    def _choosers(self) -> Sequence[PartModel]:
        return self._even_parts()

    def _even_parts(self) -> list[EvenPart | FlatEvenPart]:
        if (models := self._fitted()) is not self._parts_of:
            self._parts = [self._even_part(model, target) for target, model in enumerate(models)]
            self._parts_of, self._pair_estimates = models, []
        return self._parts

    def _even_part(self, model: GameModel, target: int) -> EvenPart | FlatEvenPart:
        outputs = self._outputs[:, :, target]
        even = outputs.mean(axis=0)
        if np.ptp(even) <= ROUNDING * np.ptp(outputs):
            error = calibration.unseen_error(calibration.departure(model.plain_values, outputs), len(even))
            return FlatEvenPart(float(even.mean()), error, self._index)
        if not isinstance(model, NonlinearGame):  # its odd part is linear, but the even part needs a kernel
            earlier = self._parts[target] if self._parts else None
            model = NonlinearGame(self._signs, outputs, self._semivalue, getattr(earlier, "game", None))
        return EvenPart(model, self._index)
