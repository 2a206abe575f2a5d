"""Each background row's interactions, by regression on the even part of the pairs that give its values."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.estimators.coalitions import pairs_per_stratum
from surewhy.attribution.estimators.estimator import Estimate, Problem
from surewhy.attribution.estimators.pair_index import PairIndex, PairsEstimate
from surewhy.attribution.estimators.table_sampling.row_regression import (
    RowRegression,
    first_pairs,
)
from surewhy.statistics.intervals import effective_dof

# Pairs of masks for each term of the regression. `python -m benchmarks.interactions.ablation` varies these.
_FEWEST_PER_TERM = 0.9  # with fewer, a survey does better
_PLENTY_PER_TERM, _RIDGE = 1.5, 0.1  # with fewer, each that is lacking adds this much ridge penalty
_BLOCK_CELLS = 2**19


class EvenRegression:
    """Weights on the first `stop` pairs of masks of k players that give their interactions.

    Each mask has its own weight in the index, and a share of that of the masks not drawn. The shares are the
    least that are exact for games of order two and, once the players are shuffled, unbiased for all games.
    That is a calibration estimator, with one constraint per term of the regression and two per stratum.
    With few masks a ridge relaxes the first kind, and the estimate stays unbiased.
    """

    def __init__(self, k: int, stop: int) -> None:
        self.index, self._masks = PairIndex.of_all(k), first_pairs(k, stop)
        self._strata, self._counts, m = self._masks.sum(axis=1) - 1, pairs_per_stratum(k), len(self.index)
        drawn = np.bincount(self._strata, minlength=len(self._counts))
        self._undrawn_per_drawn, width = self._counts / np.maximum(drawn, 1) - 1, m + len(drawn)
        self.incidence = np.eye(k)[self.index.first] + np.eye(k)[self.index.second]  # (pairs, players)
        self.is_complete = stop == self._counts.sum()
        if self.is_complete:
            return
        gram, crosses = np.zeros((width, width)), np.zeros((len(drawn), 2, width, m))
        norms, class_totals = np.zeros((len(drawn), 2, len(drawn), 2)), np.zeros((len(drawn), 2))
        # What the masks not drawn add to each term's index. A product of two signs has the index 4.
        totals = np.vstack(
            [4 * np.eye(m) - self.index.pair_weights(np.ones((1, k))), np.zeros((len(drawn), m))]
        )
        for s, _, signs in self._blocks():
            design, classes, own = (
                self._design(s, signs),
                self._classes(signs),
                self.index.pair_weights(signs),
            )
            gram += design.T @ design
            crosses[s] += design.T @ classes
            norms[s, :, s] += np.einsum("anp,bnp->ab", classes, classes)
            class_totals[s] += np.sum(classes * own, axis=(1, 2)) * self._undrawn_per_drawn[s]
            totals -= design.T @ own
            totals[m + s] += own.sum() / m * self._counts[s] / drawn[s]
        penalty = _RIDGE * max(_PLENTY_PER_TERM * m - stop, 0)
        gram[range(m), range(m)] += penalty
        self._inverse, n_classes = np.linalg.pinv(gram, 1e-10, hermitian=True), class_totals.size
        solved = (self._inverse @ crosses).reshape(n_classes, -1)
        system = norms.reshape(n_classes, -1) - solved @ crosses.reshape(n_classes, -1).T
        multipliers = np.linalg.lstsq(system, class_totals.ravel() - solved @ totals.ravel(), 1e-10)[0]
        self._slopes = self._inverse @ totals - (multipliers @ solved).reshape(width, m)
        self._multipliers = multipliers.reshape(-1, 2)
        # A ridge is one more observation of each term, as 0. Its error is shared among the real ones.
        slack = np.sqrt(penalty / stop) * self._slopes[:m]
        self._slack = np.sum(slack**2, axis=0)
        self._players_slack = np.sum((slack @ self.incidence) ** 2, axis=0)

    def solve(self, even: Floats) -> tuple[Floats, Floats]:
        """From (rows, stop) even parts, less the full mask's.

        Returns (3, rows, pairs): the values, and their error terms' summed squares and fourth powers; and
        the variance of each player's summed interactions.
        """
        index = self.index
        sums, of_players = np.zeros((3, len(even), len(index))), np.zeros((len(even), index.d))
        if not self.is_complete:
            fit = sum(even[:, at] @ self._design(s, signs) for s, at, signs in self._blocks()) @ self._inverse
        for s, at, signs in self._blocks():
            weights = own = index.pair_weights(signs)
            if not self.is_complete:
                design = self._design(s, signs)
                shares = design @ self._slopes + np.tensordot(self._multipliers[s], self._classes(signs), 1)
                leverage = np.sum(design @ self._inverse * design, axis=1)
                squares = (even[:, at] - fit @ design.T) ** 2 / np.maximum(1 - leverage, 0.05)
                weights, spread = own + shares, shares**2 + own**2 * self._undrawn_per_drawn[s] + self._slack
                sums[1] += squares @ spread
                sums[2] += squares**2 @ spread**2
                of_players += squares @ ((shares @ self.incidence) ** 2 + self._players_slack)
            sums[0] += even[:, at] @ weights
        return sums, of_players

    def _blocks(self) -> Iterator[tuple[int, Ints, Floats]]:
        """A stratum, and the places and signs of some of its masks."""
        for s in range(len(self._counts)):
            places = np.flatnonzero(self._strata == s)
            for at in np.array_split(places, 1 + len(places) * len(self.index) // _BLOCK_CELLS):
                yield s, at, 2.0 * self._masks[at] - 1

    def _design(self, stratum: int, signs: Floats) -> Floats:
        return np.hstack([self.index.products(signs), np.eye(len(self._counts))[[stratum] * len(signs)]])

    def _classes(self, signs: Floats) -> Floats:
        """(2, n, pairs). With a constant, they tell whether a mask keeps both of a pair, one or neither."""
        return np.stack(
            [signs[:, self.index.first] + signs[:, self.index.second], self.index.products(signs)]
        )


_even_regression = lru_cache(maxsize=32)(EvenRegression)


class RowPairs(RowRegression):
    """It also keeps the even parts. `estimate` still gives the Shapley values."""

    def __init__(self, problem: Problem, differs: Bools) -> None:
        super().__init__(problem, differs)
        self._even: dict[int, Floats] = {}  # by the number of players, as `_RowGroup.odd`
        self.least = max(self.least, self._cost(self._pairs_at(_FEWEST_PER_TERM * self._k.max() / 2)))

    def update(self, outputs: Floats) -> None:
        super().update(outputs)
        even, start = outputs.reshape(2, len(outputs) // 2, -1).mean(axis=0), 0
        for group, _, member, pair in self._pending:
            kept = self._even.get(k := group.players.shape[1], group.odd[:, :0])
            if kept.shape != group.odd.shape:
                kept = self._even[k] = np.hstack([kept, group.odd[:, kept.shape[1] :]])
            kept[member, pair] = even[start : start + len(pair)]
            start += len(pair)

    def pair_estimates(self) -> list[PairsEstimate]:
        return [self._pair_estimate(target, one) for target, one in enumerate(self.estimate())]

    def _pair_estimate(self, target: int, shapley: Estimate) -> PairsEstimate:
        d, scale = self.problem.n_features, self.problem.output_scale[target]
        whole, by_cell, by_feature = PairIndex.of_all(d), np.zeros((5, d * d)), np.zeros((2, d))
        for regression, even, shares, players in self._batches(target):
            (values, squares, fourth), of_sums = regression.solve(even)
            ends = players[:, regression.index.first], players[:, regression.index.second]
            cells, is_open = (
                d * np.minimum(*ends) + np.maximum(*ends),
                np.full_like(values, not regression.is_complete),
            )
            terms = (shares * values, shares * values**2, shares**2 * squares, shares**4 * fourth, is_open)
            by_cell += [np.bincount(cells.ravel(), term.ravel(), d * d) for term in terms]
            sums = (shares**2 * of_sums, shares * (values @ regression.incidence) ** 2)
            by_feature += [np.bincount(players.ravel(), term.ravel(), d) for term in sums]
        values, mean_squares, variance, fourth, n_open = by_cell[:, d * whole.first + whole.second]
        values = np.where(np.abs(values) < 1e-13 * max(scale, np.abs(values).max(initial=0)), 0, values)
        # Residuals of zero are no proof, so one more second difference of the output's scale is allowed for.
        variance = variance + (scale * shapley.detection_limit / 3) ** 2 * (n_open > 0)
        dof = effective_dof(variance, fourth, max(self.spent / 2, 1))
        return PairsEstimate(
            replace(shapley, values=values, standard_error=np.sqrt(variance), dof=dof),
            by_feature[0],
            np.maximum(mean_squares - values**2, 0),
            np.maximum(by_feature[1] - whole.sums_by_feature(values) ** 2, 0),
        )

    def _batches(self, target: int) -> Iterator[tuple[EvenRegression, Floats, Floats, Ints]]:
        """Rows with one number of players: their regression, even parts, shares and players."""
        problem = self.problem
        for group in self._groups:
            if (k := group.players.shape[1]) > 1:
                full = (problem.base_outputs[group.rows, target, None] + problem.prediction[target]) / 2
                even, regression = self._even[k][:, :, target] - full, _even_regression(k, group.odd.shape[1])
                for at in np.array_split(np.arange(len(even)), 1 + len(even) * k * k // _BLOCK_CELLS):
                    yield regression, even[at], group.shares[at, None], group.players[at]
