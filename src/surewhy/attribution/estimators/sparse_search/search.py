"""Rounds of masks, each chosen where the likely hypotheses disagree most."""

from functools import partial

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.estimators.sparse_search.rules import Design, Hypotheses, fit_posterior
from surewhy.statistics.threads import one_thread

_CANDIDATES = 384  # masks to choose a round from
_DENSITIES = (0.1, 0.3, 0.5, 0.5, 0.7, 0.9)  # the chances with which a candidate keeps each unit
_OPENING = (0.5, 0.5, 0.3, 0.7)


class SparseSearch:
    """One input's search, for all of its targets at once.

    Parts are masked together in *units*, such as sentences. `ends` is (2, targets): the outputs with every
    part and with none. `hints` is (targets, parts): prior odds of mattering, which average 1.
    """

    def __init__(self, units: Ints, ends: Floats, hints: Floats, rng: np.random.Generator) -> None:
        self._masks, self.outputs, self._rng = np.array([[True], [False]]).repeat(len(units), 1), ends, rng
        self._hints = hints
        self.regroup(units)

    def regroup(self, units: Ints) -> None:
        """Go on with each part's new unit, numbered from 0. Units may only be split, so old masks count."""
        self._units, self._sizes = units, np.bincount(units) / len(units)
        self._members = np.unique(units, return_index=True)[1]
        self._posteriors: list[Hypotheses] = []

    @one_thread()
    def propose(self, count: int) -> Bools:
        """(count, parts)."""
        if len(self._masks) == 2:
            chosen = self._random(np.resize(_OPENING, count))
        else:
            candidates = self._random(np.resize(_DENSITIES, max(_CANDIDATES, 4 * count)))
            chosen = candidates[_most_disputed(self._fitted(), self._design(candidates), count)]
        self._proposed = chosen[:, self._units]
        return self._proposed

    def update(self, outputs: Floats) -> None:
        self._masks = np.vstack([self._masks, self._proposed])
        self.outputs, self._posteriors = np.vstack([self.outputs, outputs]), []

    @one_thread()
    def values_and_chances(self) -> Floats:
        """(2, targets, units): rough Shapley values, and each unit's chance of mattering."""
        return np.stack([one.values_and_chances(len(self._members)) for one in self._fitted()], axis=1)

    def _random(self, densities: Floats) -> Bools:
        return self._rng.random((len(densities), len(self._members))) < densities[:, None]

    def _design(self, by_unit: Bools) -> Design:
        return Design(by_unit, by_unit @ self._sizes)

    def _fitted(self) -> list[Hypotheses]:
        if not self._posteriors:
            design = self._design(self._masks[:, self._members])
            # Early on many parts fit alike, and the first in the input must not always win.
            priors = np.log(self._hints[:, self._members]) + self._rng.uniform(0, 1e-6, self._members.shape)
            self._posteriors = list(map(partial(fit_posterior, design), self.outputs.T, priors))
        return self._posteriors


def _most_disputed(posteriors: list[Hypotheses], candidates: Design, count: int) -> list[int]:
    """Greedily by information gain, with the hypotheses' predictions taken as jointly normal."""
    spreads = []  # per target, (hypotheses, candidates), in units of the noise
    for one in posteriors:
        predictions = one.predict(candidates)
        spreads.append((predictions - one.weights @ predictions) * np.sqrt(one.weights / one.noise)[:, None])
    picks: list[int] = []
    for _ in range(count):
        gains = np.sum([np.log1p(np.sum(spread**2, axis=0)) for spread in spreads], axis=0)
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        for spread in spreads:  # Potter's square-root form of conditioning on the pick
            picked = spread[:, picks[-1]].copy()
            total = 1 + picked @ picked
            spread -= np.outer(picked, picked @ spread) / (total + np.sqrt(total))
    return picks
