"""Choose which marginal contributions to measure.

A *visit* to a background row draws a random coalition and scores it and its complement. Flipping one
feature in both then measures that feature's marginal contribution for two more model inputs: a *unit*.
A unit is unbiased for the cell's Shapley value, and exact where interactions have order two or less.

Every row has a random threshold in (0, 1). A cell gets its first unit once its weight times its
feature's rate passes the threshold, and another for each further 1. So rows are drawn without
replacement, features share visits, and raising a feature's rate only ever adds units.
"""

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.estimators.estimator import Estimate, Problem
from surewhy.attribution.estimators.table_sampling.cells import Cells
from surewhy.attribution.estimators.table_sampling.survey_fit import SurveyFit, Units, fit_survey
from surewhy.attribution.perturbations import Perturbations

_TRUST = 0.8  # the weight of the estimated best rates against even ones, in a geometric mean
_LEAST_SHARE = 0.4  # of an even allocation, which every feature gets so that its variance is known


def cost_of_one_unit_each(differs: Bools) -> int:
    """The model inputs that give every common feature a unit in an even round, and rare ones their share."""
    return 2 * int(np.ceil(np.sqrt(differs[:2000].mean(axis=0)).sum() + 1.5))


class Survey:
    def __init__(self, problem: Problem, cells: Cells) -> None:
        self.problem, self.cells = problem, cells
        d, n = cells.weights.shape
        ranks = problem.rng.permutation(n)
        self._thresholds = ((ranks + 1 - problem.rng.random(n)) / n).astype(np.float32)
        # A few early rows are visited twice from the start, to tell noise within cells from that between.
        self._twins = (ranks % 6 == 2) & (ranks < 36)
        self._ease = cells.weights / self._thresholds
        self._weight_sums = np.maximum(cells.weights.sum(axis=1, dtype=np.float64), 1e-9)
        self._even = np.sqrt(cells.sizes / n) / self._weight_sums
        self.rates = np.zeros((2, d))  # of first units, and of repeats
        self._counts = np.zeros(d * n, np.int32)  # units per cell
        self._visit_slots = _Sparse()  # one more than the place of visit number repeat * n + row
        self._visit_masks = np.empty((0, (d + 7) // 8), np.uint8)
        self._visit_outputs = np.empty((2, 0, len(problem.prediction)))
        self.units = Units(
            np.empty(0, np.int64), np.empty(0, np.int32), np.empty((0, len(problem.prediction)))
        )
        self._fit: tuple[SurveyFit, Floats] | None = None
        self.spent = 0

    def propose(self, most: int) -> Perturbations:
        (d, n), rng = self.cells.weights.shape, self.problem.rng
        cells, repeats = self._next_units(most)
        features, rows = np.divmod(cells, n)
        visits, visit_of_unit = np.unique(repeats * n + rows, return_inverse=True)
        slots = self._visit_slots.get(visits)
        fresh = visits[slots == 0]
        numbers = len(self._visit_masks) + 1 + np.arange(len(fresh))
        slots[slots == 0] = numbers
        self._visit_slots.insert(fresh, numbers)
        # Keeping each feature with one uniform probability gives coalitions their Shapley weights.
        drawn = rng.random((len(fresh), d), np.float32) < rng.random((len(fresh), 1), np.float32)
        self._visit_masks = np.vstack([self._visit_masks, np.packbits(drawn, axis=1)])

        # Inputs of one visit stay together, which makes tree models faster.
        order = np.argsort(visit_of_unit, kind="stable")
        cells, features, rows, slots = (
            cells[order],
            features[order],
            rows[order],
            slots[visit_of_unit[order]] - 1,
        )
        flipped = np.unpackbits(self._visit_masks[slots], axis=1, count=d).view(bool)
        flipped[np.arange(len(cells)), features] ^= True
        self._pending = (
            cells,
            slots.astype(np.int32),
            np.where(flipped[np.arange(len(cells)), features], 0.5, -0.5),
        )
        keep = np.vstack([drawn, flipped])
        donors = None if self.problem.background is None else np.tile(np.concatenate([fresh % n, rows]), 2)
        return Perturbations(np.vstack([keep, ~keep]), donors)

    def update(self, outputs: Floats) -> None:
        cells, slots, signs = self._pending
        halves = outputs.reshape(2, -1, outputs.shape[1])
        n_fresh = halves.shape[1] - len(cells)
        self._visit_outputs = np.concatenate([self._visit_outputs, halves[:, :n_fresh]], axis=1)
        changes = halves[:, n_fresh:] - self._visit_outputs[:, slots]
        self.units = self.units.extended(cells, slots, (changes[0] - changes[1]) * signs[:, None])
        self._fit = None
        self.spent += len(outputs)

    def estimate(self) -> list[Estimate]:
        fit, aim = self._fitted()
        return fit.estimates(aim, self.spent)

    def _fitted(self) -> tuple[SurveyFit, Floats]:
        """The fit to the units so far, and the allocation that follows from it."""
        if self._fit is None:
            fit = fit_survey(self.problem, self.cells, self.units, self.rates)
            self._fit = fit, self._allocation(fit)
        return self._fit

    def _allocation(self, fit: SurveyFit) -> Floats:
        """The rates to aim for, up to a common factor: Neyman's, which minimise the summed variance."""
        rates = np.sqrt(fit.noise_per_weight() / self._weight_sums)
        even = self._even * ((rates[1] @ self._weight_sums) / (self._even @ self._weight_sums) or 1)
        # One outlier can make a feature look far noisier than it is, so the rates lean towards even ones.
        rates = rates**_TRUST * even ** (1 - _TRUST)
        return np.maximum(rates, _LEAST_SHARE * even)

    def _next_units(self, most: int) -> tuple[Ints, Ints]:
        """Raise the rates as far as `most` inputs pay for, and give the new units' cells and repeats."""
        aim = self._fitted()[1] if self.spent else np.array([self._even, self._even])
        n = self.cells.weights.shape[1]
        level = (len(self.units.cells) + most / 2) / (aim.mean(axis=0) @ self._weight_sums)
        while True:
            cells, repeats, due = self._units_due(aim, level)
            visits, visit_of_unit = np.unique(repeats * n + cells % n, return_inverse=True)
            visit_due = np.full(len(visits), np.inf)
            np.minimum.at(visit_due, visit_of_unit, due)
            charges = np.concatenate([due, visit_due[self._visit_slots.get(visits) == 0]])  # two inputs each
            if len(charges) > most // 2:
                break
            level *= 1.05 + (most / 2 - len(charges)) / (len(self.units.cells) + len(charges) + 1)
        level = np.partition(charges, most // 2)[most // 2]
        cells, repeats = cells[due < level], repeats[due < level]
        if len(cells):
            self.rates = np.maximum(self.rates, level * aim)
            np.add.at(self._counts, cells, np.int32(1))
        return cells, repeats

    def _units_due(self, aim: Floats, level: float) -> tuple[Ints, Ints, Floats]:
        """The unmeasured units under rates `level * aim`, with the level at which each falls due."""
        n = self.cells.weights.shape[1]
        reach = np.divide(1, level * aim[0], out=np.ones(aim.shape[1]), where=aim[0] > 0)
        cells = np.flatnonzero(self._ease > reach.astype(np.float32)[:, None])
        features, rows = np.divmod(cells, n)
        weights, thresholds = self.cells.weights.take(cells), self._thresholds[rows].astype(np.float64)
        have = self._counts[cells]
        wanted = np.maximum(
            (level * aim[1, features] * weights - thresholds + 1).astype(np.int64), 1 + self._twins[rows]
        )
        extra = np.maximum(wanted - have, 0)
        of = np.repeat(np.arange(len(cells)), extra)
        repeats = np.arange(len(of)) - (np.cumsum(extra) - extra - have)[of]
        turn = repeats * ~(self._twins[rows[of]] & (repeats == 1))
        due = (turn + thresholds[of]) / (aim[np.minimum(turn, 1), features[of]] * weights[of])
        return cells[of], repeats, due


class _Sparse:
    """Integers under sorted integer keys, 0 by default."""

    def __init__(self) -> None:
        self._keys: Ints = np.array([np.iinfo(np.int64).max])
        self._values: Ints = np.zeros(1, np.int64)

    def get(self, keys: Ints) -> Ints:
        places = self._keys.searchsorted(keys)
        return self._values[places] * (self._keys[places] == keys)

    def insert(self, keys: Ints, values: Ints) -> None:
        keys = np.concatenate([self._keys, keys])
        order = np.argsort(keys, kind="stable")  # merges two sorted runs
        self._keys, self._values = keys[order], np.concatenate([self._values, values])[order]
