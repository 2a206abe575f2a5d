"""Choose which marginal contributions to measure.

Draw a random coalition for a background row, and score it and its complement. Flipping one feature in both
then measures that feature's marginal contribution for two more model inputs: an *observation* (`obs`). It
is unbiased for the cell's Shapley value, and exact where interactions have order two or less. Observations
that share a row and a coalition are correlated, and form a *cluster*.

The design is Poisson sampling with permanent random numbers. Every row has a random threshold in (0, 1). A
cell gets its first observation once its weight times its feature's rate passes the threshold, and a repeat
for each further 1. So rows are drawn without replacement, features share clusters, and raising a feature's
rate only ever adds observations.
"""

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.estimators.estimator import Estimate, Problem
from surewhy.attribution.estimators.table_sampling.cells import Cells
from surewhy.attribution.estimators.table_sampling.survey_fit import Observations, SurveyFit, fit_survey
from surewhy.attribution.perturbations import Perturbations

_NEYMAN_WEIGHT = 0.8  # the weight of Neyman's rates against even ones, in a geometric mean
_LEAST_SHARE = 0.4  # of an even allocation, which every feature gets so that its variance is known


def cost_of_one_observation_each(differs: Bools) -> int:
    """The model inputs that observe every common feature once at even rates, and rare ones in part."""
    return 2 * int(np.ceil(np.sqrt(differs[:2000].mean(axis=0)).sum() + 1.5))


class Survey:
    def __init__(self, problem: Problem, cells: Cells) -> None:
        self.problem, self.cells = problem, cells
        d, n = cells.weights.shape
        ranks = problem.rng.permutation(n)
        self._thresholds = ((ranks + 1 - problem.rng.random(n)) / n).astype(np.float32)
        # A few early rows get two clusters from the start, to tell variance within cells from that between.
        self._replicated = (ranks % 6 == 2) & (ranks < 36)
        self._priorities = cells.weights / self._thresholds
        self._weight_sums = np.maximum(cells.weights.sum(axis=1, dtype=np.float64), 1e-9)
        self._even = np.sqrt(cells.sizes / n) / self._weight_sums
        self.rates = np.zeros((2, d))  # of first observations, and of repeats
        self._counts = np.zeros(d * n, np.int32)  # observations per cell
        self._cluster_slots = _SortedMap()  # one more than the place of cluster number repeat * n + row
        self._cluster_masks = np.empty((0, (d + 7) // 8), np.uint8)
        self._cluster_outputs = np.empty((2, 0, len(problem.prediction)))
        self.observed = Observations(
            np.empty(0, np.int64), np.empty(0, np.int32), np.empty((0, len(problem.prediction)))
        )
        self._fit: tuple[SurveyFit, Floats] | None = None
        self.spent = 0

    def propose(self, most: int) -> Perturbations:
        (d, n), rng = self.cells.weights.shape, self.problem.rng
        cells, repeats = self._next_observations(most)
        features, rows = np.divmod(cells, n)
        clusters, cluster_of_obs = np.unique(repeats * n + rows, return_inverse=True)
        slots = self._cluster_slots.get(clusters)
        fresh = clusters[slots == 0]
        numbers = len(self._cluster_masks) + 1 + np.arange(len(fresh))
        slots[slots == 0] = numbers
        self._cluster_slots.insert(fresh, numbers)
        # Keeping each feature with one uniform probability gives coalitions their Shapley weights.
        drawn = rng.random((len(fresh), d), np.float32) < rng.random((len(fresh), 1), np.float32)
        self._cluster_masks = np.vstack([self._cluster_masks, np.packbits(drawn, axis=1)])

        # Inputs of one cluster stay together, which makes tree models faster.
        order = np.argsort(cluster_of_obs, kind="stable")
        cells, features, rows = cells[order], features[order], rows[order]
        slots = slots[cluster_of_obs[order]] - 1
        flipped = np.unpackbits(self._cluster_masks[slots], axis=1, count=d).view(bool)
        flipped[np.arange(len(cells)), features] ^= True
        signs = np.where(flipped[np.arange(len(cells)), features], 0.5, -0.5)
        self._pending = cells, slots.astype(np.int32), signs
        keep = np.vstack([drawn, flipped])
        donors = None if self.problem.background is None else np.tile(np.concatenate([fresh % n, rows]), 2)
        return Perturbations(np.vstack([keep, ~keep]), donors)

    def update(self, outputs: Floats) -> None:
        cells, slots, signs = self._pending
        halves = outputs.reshape(2, -1, outputs.shape[1])
        n_fresh = halves.shape[1] - len(cells)
        self._cluster_outputs = np.concatenate([self._cluster_outputs, halves[:, :n_fresh]], axis=1)
        changes = halves[:, n_fresh:] - self._cluster_outputs[:, slots]
        self.observed = self.observed.extended(cells, slots, (changes[0] - changes[1]) * signs[:, None])
        self._fit = None
        self.spent += len(outputs)

    def estimate(self) -> list[Estimate]:
        fit, allocation = self._fitted()
        return fit.estimates(allocation, self.spent)

    def _fitted(self) -> tuple[SurveyFit, Floats]:
        """The fit to the observations so far, and the allocation that follows from it."""
        if self._fit is None:
            fit = fit_survey(self.problem, self.cells, self.observed, self.rates)
            allocation = self._allocation(fit)
            if self.problem.priorities is not None:
                allocation *= np.sqrt(self.problem.priorities(fit.estimates(allocation, self.spent)[0]))
            self._fit = fit, allocation
        return self._fit

    def _allocation(self, fit: SurveyFit) -> Floats:
        """Rates up to a common factor, by Neyman allocation, which minimises the summed variance."""
        rates = np.sqrt(fit.noise_per_weight() / self._weight_sums)
        even = self._even * ((rates[1] @ self._weight_sums) / (self._even @ self._weight_sums) or 1)
        # One outlier can make a feature look far noisier than it is, so the rates lean towards even ones.
        rates = rates**_NEYMAN_WEIGHT * even ** (1 - _NEYMAN_WEIGHT)
        return np.maximum(rates, _LEAST_SHARE * even)

    def _next_observations(self, most: int) -> tuple[Ints, Ints]:
        """Raise the rates as far as `most` inputs pay for, and give the cells and repeats that this adds."""
        allocation = self._fitted()[1] if self.spent else np.array([self._even, self._even])
        n = self.cells.weights.shape[1]
        level = (len(self.observed.cells) + most / 2) / (allocation.mean(axis=0) @ self._weight_sums)
        while True:
            cells, repeats, due = self._observations_due(allocation, level)
            clusters, cluster_of_obs = np.unique(repeats * n + cells % n, return_inverse=True)
            cluster_due = np.full(len(clusters), np.inf)
            np.minimum.at(cluster_due, cluster_of_obs, due)
            costs = np.concatenate(
                [due, cluster_due[self._cluster_slots.get(clusters) == 0]]
            )  # two inputs each
            if len(costs) > most // 2:
                break
            level *= 1.05 + (most / 2 - len(costs)) / (len(self.observed.cells) + len(costs) + 1)
        level = np.partition(costs, most // 2)[most // 2]
        cells, repeats = cells[due < level], repeats[due < level]
        if len(cells):
            self.rates = np.maximum(self.rates, level * allocation)
            np.add.at(self._counts, cells, np.int32(1))
        return cells, repeats

    def _observations_due(self, allocation: Floats, level: float) -> tuple[Ints, Ints, Floats]:
        """The observations still owed at rates `level * allocation`, and the level where each falls due."""
        n = self.cells.weights.shape[1]
        reach = np.divide(1, level * allocation[0], out=np.ones(allocation.shape[1]), where=allocation[0] > 0)
        cells = np.flatnonzero(self._priorities > reach.astype(np.float32)[:, None])
        features, rows = np.divmod(cells, n)
        weights, thresholds = self.cells.weights.take(cells), self._thresholds[rows].astype(np.float64)
        have = self._counts[cells]
        wanted = np.maximum(
            (level * allocation[1, features] * weights - thresholds + 1).astype(np.int64),
            1 + self._replicated[rows],
        )
        extra = np.maximum(wanted - have, 0)
        of = np.repeat(np.arange(len(cells)), extra)
        repeats = np.arange(len(of)) - (np.cumsum(extra) - extra - have)[of]
        turn = repeats * ~(self._replicated[rows[of]] & (repeats == 1))
        due = (turn + thresholds[of]) / (allocation[np.minimum(turn, 1), features[of]] * weights[of])
        return cells[of], repeats, due


class _SortedMap:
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
