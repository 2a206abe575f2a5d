"""Choose which marginal contributions to measure.

Draw a random coalition for a background row, and score it and its complement. Flipping one feature in both
then measures that feature's marginal contribution for two more model inputs: an *observation* (`obs`). It
is unbiased for the cell's Shapley value, and exact where interactions have order two or less. Observations
that share a row and a coalition are correlated, and form a *cluster*.

The design is sampling in proportion to size, with permanent random numbers. Every row has a random threshold
in (0, 1). A cell gets its first observation once its weight times its feature's rate passes the threshold,
and a repeat for each further 1. So rows are drawn without replacement, features share clusters, and raising
a feature's rate only ever adds observations.
"""

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.estimators.estimator import Estimate, Problem
from surewhy.attribution.estimators.table_sampling.cells import Cells
from surewhy.attribution.estimators.table_sampling.proxy import random_coalitions
from surewhy.attribution.estimators.table_sampling.survey_fit import TargetFit, fit_survey, inputs_between
from surewhy.attribution.perturbations import PackedPerturbations, Perturbations

# `python -m benchmarks.tabular.ablation` varies each of these.
_LEAST_SHARE, _LEAST_AIMED_SHARE = 0.7, 0.3  # of an even allocation, as a feature may only look quiet
# A need that is judged from a few observations is noisy, and observations cannot be taken back.
_CAUTION, _MOST_GROWTH = 0.7, 6  # a round grants this power of it, and no more than this
_MARGIN = 1.1  # so that the last few percent take one round


def cost_of_one_observation_each(differs: Bools) -> int:
    """The model inputs that observe every common feature once at even rates, and rare ones in part."""
    return 2 * int(np.ceil(np.sqrt(differs[:2000].mean(axis=0)).sum() + 1.5))


class Survey:
    def __init__(self, problem: Problem, cells: Cells) -> None:
        self.problem, self.cells = problem, cells
        (d, n), targets = cells.weights.shape, len(problem.prediction)
        self._thresholds = ((problem.rng.permutation(n) + 1 - problem.rng.random(n)) / n).astype(np.float32)
        self._keys = cells.weights / self._thresholds  # a cell is drawn once its rate passes 1 / key
        self._weight_sums = np.maximum(cells.weights.sum(axis=1, dtype=np.float64), 1e-9)
        self._even = np.sqrt(cells.sizes / n) / self._weight_sums
        self.rates = np.zeros(d)
        self._counts = np.zeros(d * n, np.int32)  # observations per cell
        self._clusters = np.empty(0, np.int64)  # by slot: repeat * n + row
        self._row_clusters = np.zeros(n, np.int64)  # how many each row has
        self._cluster_masks = np.empty((0, (d + 7) // 8), np.uint8)
        self._cluster_outputs = np.empty((2, 0, targets))
        self._observed: list[tuple[Ints, Ints, Floats]] = []  # each round's cells, slots and measurements
        self._fits: list[TargetFit] | None = None
        self._aimed: Floats | None = None
        self.spent, self.room = 0, np.inf  # model inputs so far, and those left for the aim

    def aim(self, doubts: Floats) -> None:
        """Plan rates that go part of the way to ending these doubts."""
        self._aimed, self.room = None, np.inf
        if doubts.max() > 1 and self.spent:
            need, sums = self._fitted()[0].growth_for(1 / np.maximum(doubts, 1)), self._weight_sums
            rates = self.rates * np.where(doubts > 1, np.minimum(_MARGIN * need**_CAUTION, _MOST_GROWTH), 1)
            rates = np.maximum(rates, _LEAST_AIMED_SHARE * self._even_like(rates))
            self._aimed = rates * (rates > self.rates)
            self.room = max(float(inputs_between(self.rates * sums, rates * sums)), self.spent / 50, 16)

    def propose(self, most: int) -> Perturbations:
        (d, n), rng = self.cells.weights.shape, self.problem.rng
        cells, repeats = self._next_observations(most)
        features, rows = np.divmod(cells, n)
        clusters, cluster_of_obs = np.unique(repeats * n + rows, return_inverse=True)
        fresh = clusters[clusters // n >= self._row_clusters[clusters % n]]
        np.add.at(self._row_clusters, fresh % n, 1)
        self._clusters = np.append(self._clusters, fresh)
        by_number = np.argsort(self._clusters, kind="stable")
        cluster_slots = by_number[self._clusters.searchsorted(clusters, sorter=by_number)]
        drawn, first_fresh = random_coalitions((len(fresh), d), rng), len(self._cluster_masks)
        self._cluster_masks = np.vstack([self._cluster_masks, np.packbits(drawn, axis=1)])

        # Inputs of one cluster stay together, which makes tree models faster.
        order = np.argsort(cluster_of_obs, kind="stable")
        cells, features, rows = cells[order], features[order], rows[order]
        slots = cluster_slots[cluster_of_obs[order]]
        masks = self._cluster_masks[np.append(first_fresh + np.arange(len(fresh)), slots)]
        flips, bits = (
            (len(fresh) + np.arange(len(cells)), features // 8),
            (128 >> features % 8).astype(np.uint8),
        )
        masks[flips] ^= bits
        signs = np.where(masks[flips] & bits, 0.5, -0.5)
        donors = None if self.problem.background is None else np.tile(np.concatenate([fresh % n, rows]), 2)
        guesses = np.empty((0, len(cells)))
        if self.cells.stand_ins:
            kept = np.unpackbits(self._cluster_masks[cluster_slots], axis=1, count=d).view(bool)
            obs = cluster_of_obs[order], features
            guesses = np.vstack([one.guesses(clusters % n, kept, obs) for one in self.cells.stand_ins])
        self._pending = cells, slots.astype(np.int32), signs, guesses.T
        return PackedPerturbations(np.vstack([masks, ~masks]), d, donors)

    def update(self, outputs: Floats) -> None:
        cells, slots, signs, guesses = self._pending
        halves = outputs.reshape(2, -1, outputs.shape[1])
        n_fresh = halves.shape[1] - len(cells)
        self._cluster_outputs = np.concatenate([self._cluster_outputs, halves[:, :n_fresh]], axis=1)
        changes = halves[:, n_fresh:] - self._cluster_outputs[:, slots]
        self._observed.append(
            (cells, slots, np.hstack([(changes[0] - changes[1]) * signs[:, None], guesses]))
        )
        self._fits, self.spent, self.room = None, self.spent + len(outputs), self.room - len(outputs)

    def estimate(self) -> list[Estimate]:
        return [fit.estimate() for fit in self._fitted()]

    def _fitted(self) -> list[TargetFit]:
        if self._fits is None:
            observed = map(np.concatenate, zip(*self._observed, strict=True))
            self._fits = fit_survey(self.problem, self.cells, self.rates, *observed)
        return self._fits

    def _even_like(self, rates: Floats) -> Floats:
        """The even rates that take as many observations."""
        return self._even * ((rates @ self._weight_sums) / (self._even @ self._weight_sums) or 1)

    def _allocation(self) -> Floats:
        """The next rates, up to a common factor. Without an aim they are Neyman's."""
        if self._aimed is not None or not self.spent:
            return self._even if self._aimed is None else self._aimed
        neyman = np.sqrt(sum(fit.noise_per_weight() for fit in self._fitted()) / self._weight_sums)
        return np.maximum(neyman, _LEAST_SHARE * self._even_like(neyman))

    def variance_between_rows(self, values: Floats) -> Floats:
        """About (targets, features) `values`: a Horvitz-Thompson sum, with its largest term once more."""
        cells, _, measured = map(np.concatenate, zip(*self._observed, strict=True))
        n = self.cells.weights.shape[1]
        features = cells // n
        expected = self.rates[features] * self.cells.weights.take(cells)  # observations of each cell
        terms = (measured[:, : len(values)] - values.T[features]) ** 2 / expected[:, None]
        sums, largest = np.zeros((2, *values.T.shape))
        np.add.at(sums, features, terms)
        np.maximum.at(largest, features, terms)
        return ((sums + largest).T + (n - self.cells.sizes) * values**2) / n

    def _next_observations(self, most: int) -> tuple[Ints, Ints]:
        """Raise the rates as far as `most` inputs pay for, and give the cells and repeats that this adds."""
        allocation = self._allocation()
        n, taken = self.cells.weights.shape[1], (self.rates * (allocation > 0)) @ self._weight_sums
        level = (taken + most / 2) / (allocation @ self._weight_sums)
        while True:
            cells, repeats, due = self._observations_due(level * allocation)
            rows = cells % n
            is_fresh = repeats >= self._row_clusters[rows]
            fresh, cluster_of_obs = np.unique((repeats * n + rows)[is_fresh], return_inverse=True)
            cluster_due = np.full(len(fresh), np.inf)
            np.minimum.at(cluster_due, cluster_of_obs, due[is_fresh])
            costs = np.append(due, cluster_due)  # an observation and a new cluster each take two inputs
            if len(costs) > most // 2:
                break
            level *= 1.05 + (most / 2 - len(costs)) / (taken + len(costs) + 1)
        share = np.partition(costs, most // 2)[most // 2]
        cells, repeats = cells[due < share], repeats[due < share]
        if len(cells):
            self.rates = np.maximum(self.rates, share * level * allocation)
            np.add.at(self._counts, cells, np.int32(1))
        return cells, repeats

    def _observations_due(self, rates: Floats) -> tuple[Ints, Ints, Floats]:
        """The observations still owed at these rates, and the share of its rate at which each falls due."""
        reach = np.divide(1, rates, out=np.full(len(rates), np.inf), where=rates > 0)
        cells = np.flatnonzero(self._keys > reach.astype(np.float32)[:, None])
        features, rows = np.divmod(cells, self.cells.weights.shape[1])
        expected, thresholds = rates[features] * self.cells.weights.take(cells), self._thresholds[rows]
        have = self._counts[cells]
        extra = np.maximum((expected - thresholds + 1).astype(np.int64) - have, 0)
        of = np.repeat(np.arange(len(cells)), extra)
        repeats = np.arange(len(of)) - (np.cumsum(extra) - extra - have)[of]
        return cells[of], repeats, (repeats + thresholds[of]) / expected[of]
