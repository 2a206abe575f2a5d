"""A survey of second differences against a background.

A *star* is one background row and one mask, with every feature flipped alone and some pairs flipped
together. The single flips are shared, so each pair's second difference costs one more call.
"""

import numpy as np

from surewhy.arrays import Bools, Floats
from surewhy.attribution.estimators.estimator import Problem
from surewhy.attribution.estimators.interactions.second_differences import SecondDifferences, Stars
from surewhy.attribution.estimators.pair_index import PairIndex, PairsEstimate
from surewhy.attribution.estimators.table_sampling.cells import row_sizes
from surewhy.attribution.perturbations import Perturbations

_LEAST_STARS, _OPENING_STARS = 8, 40
_FIRST_PAIRS = 3  # per feature and star, until something is known
_ROUND_CELLS = 2**22  # stars times pairs
_GOLDEN = (np.sqrt(5) - 1) / 2


class StarSurvey:
    def __init__(self, problem: Problem, differs: Bools) -> None:
        self._problem, self._differs, self._index = problem, differs, PairIndex.of_all(problem.n_features)
        shares = differs.T.astype(np.float32) @ differs.astype(np.float32) / len(differs)
        self._shares = shares[self._index.first, self._index.second].astype(np.float64)
        self._sizes = row_sizes(problem) if len(differs) > 1 else np.ones(1)
        self._players = np.count_nonzero(differs, axis=1)
        self._singles_cost = 1 + float(np.mean(self._sizes * self._players))
        self._all_pairs_cost = float(np.mean(self._sizes * self._players * (self._players - 1) / 2))
        cost = self._singles_cost + min(_FIRST_PAIRS * self._singles_cost, self._all_pairs_cost)
        self.least, self.opening = int(_LEAST_STARS * cost), int(_OPENING_STARS * cost)
        self._targets = [
            SecondDifferences(self._index, self._shares, len(differs), scale)
            for scale in problem.output_scale
        ]
        self._spent = 0

    def propose(self, most: int, horizon: int) -> Perturbations:
        rng, index = self._problem.rng, self._index
        chances = self._chances()
        cost = self._singles_cost + self._all_pairs_cost * (chances @ self._shares) / (
            self._shares.sum() or 1
        )
        # The chances are learnt from what came before, so rounds grow gradually.
        step = max(self.least, self._spent, (self._spent + horizon) // 8)
        count = min(
            round((most if most < 1.3 * step else step) / float(cost)), _ROUND_CELLS // max(len(index), 1)
        )
        # Systematic sampling spreads the stars over the rows, and each pair over the stars.
        order = rng.permutation(len(self._sizes))
        places = (np.arange(count) + rng.random()) * len(order) / max(count, 1)
        rows = order[np.minimum(np.cumsum(self._sizes[order]).searchsorted(places), len(order) - 1)]
        differs = self._differs[rows]
        drawn = np.cumsum(chances * (differs[:, index.first] & differs[:, index.second]), axis=0)
        chosen = np.diff(np.floor(drawn + rng.random(len(index))), axis=0, prepend=0) > 0
        shuffled = rng.permutation(count)
        costs = (1 + self._players[rows] + chosen.sum(axis=1))[shuffled]
        fits = np.sort(shuffled[np.cumsum(costs) <= most])
        rows, differs, (stars, pairs) = rows[fits], differs[fits], np.nonzero(chosen[fits])

        # Each star has its own chance of keeping a feature, and those chances are spread evenly.
        kept = rng.random(differs.shape) < (rng.random() + _GOLDEN * np.arange(len(rows)))[:, None] % 1
        self._round = Stars(rows, 1 / self._sizes[rows], np.where(kept, -1.0, 1.0) * differs, stars, pairs)
        single_stars, features = np.nonzero(differs)
        singles, doubles = kept[single_stars], kept[stars]
        singles[np.arange(len(singles)), features] ^= True
        for members in (index.first, index.second):
            doubles[np.arange(len(doubles)), members[pairs]] ^= True
        donors = (
            None
            if self._problem.background is None
            else np.concatenate([rows, rows[single_stars], rows[stars]])
        )
        return Perturbations(np.vstack([kept, singles, doubles]), donors)

    def update(self, outputs: Floats) -> None:
        self._spent += len(outputs)
        for observations, own in zip(self._targets, outputs.T, strict=True):
            observations.add(self._round, own)

    def estimates(self) -> list[PairsEstimate]:
        return [one.estimate() for one in self._targets]

    def _chances(self) -> Floats:
        """Of each pair being in a star: Neyman allocation, at the scale that is best for the calls."""
        shares = self._shares
        if not self._spent or not shares.any():
            return np.full(
                len(shares), min(_FIRST_PAIRS * self._singles_cost / (self._all_pairs_cost or 1), 1)
            )
        parts = np.array([one.variances() for one in self._targets])
        by_star, by_pair = np.sum(parts / (parts @ shares).sum(axis=1)[:, None, None], axis=0)
        chances = np.minimum(np.outer(np.geomspace(0.1, 100, 16), np.sqrt(by_pair / by_pair.max())), 1)
        variance = (by_star + by_pair / chances) @ shares
        return chances[np.argmin(variance * (self._singles_cost + chances @ shares))]
