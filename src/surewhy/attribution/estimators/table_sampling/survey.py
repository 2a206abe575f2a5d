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
from surewhy.attribution.estimators.table_sampling.survey_fit import fit_survey
from surewhy.attribution.perturbations import PackedPerturbations, Perturbations

# Of an even allocation, as a feature may only look quiet. `python -m benchmarks.tabular.ablation` varies it.
_LEAST_SHARE = 0.7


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
        self._cluster_masks = np.empty((0, (d + 7) // 8), np.uint8)
        self._cluster_outputs = np.empty((2, 0, targets))
        self._observed: list[tuple[Ints, Ints, Floats]] = []  # each round's cells, slots and contributions
        self._fit: tuple[list[Estimate], Floats] | None = None
        self.spent = 0

    def propose(self, most: int) -> Perturbations:
        (d, n), rng = self.cells.weights.shape, self.problem.rng
        cells, repeats = self._next_observations(most)
        features, rows = np.divmod(cells, n)
        clusters, cluster_of_obs = np.unique(repeats * n + rows, return_inverse=True)
        fresh = clusters[~np.isin(clusters, self._clusters, assume_unique=True)]
        self._clusters = np.append(self._clusters, fresh)
        by_number = np.argsort(self._clusters, kind="stable")
        slots = by_number[self._clusters.searchsorted(clusters, sorter=by_number)]
        # Keeping each feature with one uniform probability gives coalitions their Shapley weights.
        drawn = rng.random((len(fresh), d), np.float32) < rng.random((len(fresh), 1), np.float32)
        first_fresh = len(self._cluster_masks)
        self._cluster_masks = np.vstack([self._cluster_masks, np.packbits(drawn, axis=1)])

        # Inputs of one cluster stay together, which makes tree models faster.
        order = np.argsort(cluster_of_obs, kind="stable")
        cells, features, rows = cells[order], features[order], rows[order]
        slots = slots[cluster_of_obs[order]]
        masks = self._cluster_masks[np.append(first_fresh + np.arange(len(fresh)), slots)]
        flips, bits = (
            (len(fresh) + np.arange(len(cells)), features // 8),
            (128 >> features % 8).astype(np.uint8),
        )
        masks[flips] ^= bits
        signs = np.where(masks[flips] & bits, 0.5, -0.5)
        self._pending = cells, slots.astype(np.int32), signs
        donors = None if self.problem.background is None else np.tile(np.concatenate([fresh % n, rows]), 2)
        return PackedPerturbations(np.vstack([masks, ~masks]), d, donors)

    def update(self, outputs: Floats) -> None:
        cells, slots, signs = self._pending
        halves = outputs.reshape(2, -1, outputs.shape[1])
        n_fresh = halves.shape[1] - len(cells)
        self._cluster_outputs = np.concatenate([self._cluster_outputs, halves[:, :n_fresh]], axis=1)
        changes = halves[:, n_fresh:] - self._cluster_outputs[:, slots]
        self._observed.append((cells, slots, (changes[0] - changes[1]) * signs[:, None]))
        self._fit = None
        self.spent += len(outputs)

    def estimate(self) -> list[Estimate]:
        return self._fitted()[0]

    def _fitted(self) -> tuple[list[Estimate], Floats]:
        """The estimates so far, and the next rates up to a common factor."""
        if self._fit is None:
            observed = map(np.concatenate, zip(*self._observed, strict=True))
            fits = fit_survey(self.problem, self.cells, self.rates, *observed)
            neyman = np.sqrt(sum(fit.noise_per_weight() for fit in fits) / self._weight_sums)
            even = self._even * ((neyman @ self._weight_sums) / (self._even @ self._weight_sums) or 1)
            allocation = np.maximum(neyman, _LEAST_SHARE * even)
            shares = allocation * self._weight_sums / (allocation @ self._weight_sums)
            estimates = [fit.estimate(self.spent, shares) for fit in fits]
            if self.problem.priorities is not None:
                allocation *= np.sqrt(self.problem.priorities(estimates[0]))
            self._fit = estimates, allocation
        return self._fit

    def variance_between_rows(self, values: Floats) -> Floats:
        """About (targets, features) `values`: a Horvitz-Thompson sum, with its largest term once more."""
        cells, _, contributions, *_ = map(np.concatenate, zip(*self._observed, strict=True))
        n = self.cells.weights.shape[1]
        features = cells // n
        expected = self.rates[features] * self.cells.weights.take(cells)  # observations of each cell
        terms = (contributions - values.T[features]) ** 2 / expected[:, None]
        sums, largest = np.zeros((2, *values.T.shape))
        np.add.at(sums, features, terms)
        np.maximum.at(largest, features, terms)
        return ((sums + largest).T + (n - self.cells.sizes) * values**2) / n

    def _next_observations(self, most: int) -> tuple[Ints, Ints]:
        """Raise the rates as far as `most` inputs pay for, and give the cells and repeats that this adds."""
        allocation = self._fitted()[1] if self.spent else self._even
        n, taken = self.cells.weights.shape[1], self.rates @ self._weight_sums
        level = (taken + most / 2) / (allocation @ self._weight_sums)
        while True:
            cells, repeats, due = self._observations_due(level * allocation)
            clusters, cluster_of_obs = np.unique(repeats * n + cells % n, return_inverse=True)
            cluster_due = np.full(len(clusters), np.inf)
            np.minimum.at(cluster_due, cluster_of_obs, due)
            # An observation and a new cluster each cost two inputs.
            costs = np.append(due, cluster_due[~np.isin(clusters, self._clusters, assume_unique=True)])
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
        reach = np.divide(1, rates, out=np.ones(len(rates)), where=rates > 0)
        cells = np.flatnonzero(self._keys > reach.astype(np.float32)[:, None])
        features, rows = np.divmod(cells, self.cells.weights.shape[1])
        expected, thresholds = rates[features] * self.cells.weights.take(cells), self._thresholds[rows]
        have = self._counts[cells]
        extra = np.maximum((expected - thresholds + 1).astype(np.int64) - have, 0)
        of = np.repeat(np.arange(len(cells)), extra)
        repeats = np.arange(len(of)) - (np.cumsum(extra) - extra - have)[of]
        return cells[of], repeats, (repeats + thresholds[of]) / expected[of]
