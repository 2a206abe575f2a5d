"""Solve every background row's game by Shapley regression on pairs of coalitions, drawn without replacement.

Rows in which the same number of features differ share one design, a fixed order of all the pairs, each row
with its own permutation of the players. A row whose pairs are all drawn is exact, so this is also how small
problems are enumerated.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.estimators.coalitions import pairs_per_stratum, sizes_per_stratum
from surewhy.attribution.estimators.estimator import Estimate, Problem
from surewhy.attribution.perturbations import Perturbations
from surewhy.statistics.intervals import effective_dof, rule_of_three, zero_sum_correlation
from surewhy.statistics.threads import one_thread

_MOST_PLAYERS = 30
_GOLDEN = (math.sqrt(5) - 1) / 2
_LEAST_PAIRS = 4  # per player
_BLOCK = 2**18


def count_pairs(k: Ints) -> Ints:
    """Pairs of a coalition and its complement, apart from the empty and the full one."""
    return (1 << np.maximum(k - 1, 0)) - 1


def _schedule(k: int, stop: int) -> tuple[Ints, Ints]:
    """For the first `stop` pairs: the size stratum, and the pair's number in it. Strata take turns."""
    counts = np.minimum(pairs_per_stratum(k), stop)
    strata = np.repeat(np.arange(len(counts)), counts)
    numbers = np.arange(len(strata)) - (np.cumsum(counts) - counts)[strata]
    order = np.argsort((numbers + 0.5) / sizes_per_stratum(k)[strata], kind="stable")[:stop]
    return strata[order], numbers[order]


@lru_cache(maxsize=64)
def _first_pairs(k: int, stop: int) -> Bools:
    strata, numbers = _schedule(k, stop)
    sizes = pairs_per_stratum(k)
    # Stepping by a number coprime to the stratum's size reaches all its members, well spread out.
    steps = np.array(
        [next(a for a in range(int(n * _GOLDEN), 2 * n + 1) if math.gcd(a, n) == 1) for n in sizes.tolist()]
    )
    ranks, left = numbers * steps[strata] % sizes[strata], strata + 1
    masks = np.empty((len(ranks), k), dtype=bool)
    for player in reversed(range(k)):  # the combinatorial number system
        without = np.array([math.comb(player, s) for s in range(k // 2 + 1)])[left]
        masks[:, player] = ranks >= without
        ranks, left = ranks - without * masks[:, player], left - masks[:, player]
    return masks


def first_pairs(k: int, stop: int) -> Bools:
    """(stop, k): the smaller side of the first `stop` pairs."""
    return _first_pairs(k, min(1 << stop.bit_length(), 2 ** (k - 1) - 1))[:stop]


@dataclass(frozen=True)
class PairedRegression:
    """Least squares on the first pairs, for a game's odd part less its even split."""

    shares: Floats  # (pairs,): of the players, on the smaller side
    design: Floats  # (pairs, k): masks less their mean
    weights: Floats  # (pairs, k): outputs @ weights are the values' departures from an even split
    error_scale: Floats  # (pairs,): from a residual to its share of the error; 0 in a complete stratum


def paired_regression(k: int, stop: int) -> PairedRegression:
    return _cached_regression(k, stop) if stop < 2**12 else _paired_regression(k, stop)


def _paired_regression(k: int, stop: int) -> PairedRegression:
    masks = first_pairs(k, stop)
    strata = masks.sum(axis=1) - 1
    design, shares = masks - (strata[:, None] + 1) / k, sizes_per_stratum(k)
    drawn = np.bincount(strata)
    spread = np.arange(1, len(drawn) + 1) * (k - np.arange(1, len(drawn) + 1))
    stratum_weights = shares / (spread * drawn)
    # With the players shuffled, the estimate is unbiased exactly when each stratum has the leverage that
    # it has in the full regression. The plain weights miss by a little, which rows would not average out.
    for _ in range(50):
        weighted = design * stratum_weights[strata, None]
        weights = weighted @ np.linalg.inv(design.T @ weighted + stratum_weights @ drawn / k)
        leverage = np.einsum("ij,ij->i", weights, design)
        excess = np.bincount(strata, leverage) / shares
        if np.abs(excess - 1).max() < 1e-5:
            break
        stratum_weights /= excess
    undrawn = 1 - drawn / pairs_per_stratum(k)
    return PairedRegression(
        (strata + 1) / k, design, weights, np.sqrt(undrawn[strata] / np.maximum(1 - leverage, 0.05))
    )


_cached_regression = lru_cache(maxsize=32)(_paired_regression)


@dataclass
class _RowGroup:
    """The distinct background rows with k players."""

    rows: Ints
    shares: Floats  # of the background
    players: Ints  # (rows, k): the feature behind each column of the design
    odd: Floats  # (rows, pairs, targets): half the difference between a coalition and its complement
    filled: int = 0  # of `odd`, taken pair by pair and within a pair row by row


class RowRegression:
    """Needs a deterministic model. Before `least` inputs are spent it has no estimate."""

    def __init__(self, problem: Problem, differs: Bools) -> None:
        self.problem, self._differs = problem, differs
        self._rows: Ints = np.zeros(1, int)
        self._copies: Ints = np.ones(1, int)
        if problem.background is not None:
            self._rows, self._copies = problem.background.distinct
        self._players = np.count_nonzero(differs, axis=1)[self._rows]
        self._k, self._members = np.unique(self._players, return_counts=True)
        self._all_pairs = count_pairs(self._k)
        self._pairs = np.zeros_like(self._k)  # per row of each group, once the current plan is done
        self.spent = 0
        self.least = self._cost(self._pairs_at(_LEAST_PAIRS))

    @staticmethod
    def can_solve(problem: Problem, differs: Bools) -> bool:
        parts = differs[:_MOST_PLAYERS], differs  # a wide table shows itself in its first rows
        return not problem.noise.any() and all(part.sum(axis=1).max() <= _MOST_PLAYERS for part in parts)

    @property
    def exact_cost(self) -> float:
        return self._cost(self._all_pairs) - self.spent

    @property
    def is_between_plans(self) -> bool:
        return self.spent == self._cost(self._pairs)

    def share_enumerated(self, inputs: Floats | int) -> Floats:
        """The average row's share of its pairs that this many inputs would draw; 0 if too few to solve."""
        drawn, weights = (self._plan(inputs) + 1) / (self._all_pairs + 1), self._members * self._k
        return drawn @ weights / weights.sum() * (inputs >= self.least)

    def plan(self, inputs: int) -> None:
        """Commit to spending up to this many more inputs. `propose` then hands them out in pieces."""
        self._pairs = np.maximum(self._pairs, self._plan(self.spent + inputs))

    def propose(self, most: int) -> Perturbations:
        keeps, donors, self._pending = [], [], []
        room = most // 2
        for group, pairs in zip(self._groups, self._pairs.tolist(), strict=True):
            count = min(pairs * len(group.rows) - group.filled, room)
            if count:
                pair, member = np.divmod(np.arange(group.filled, group.filled + count), len(group.rows))
                d, masks = self.problem.n_features, first_pairs(group.players.shape[1], pairs)
                keep = np.zeros((count, d), dtype=bool)
                cells = group.players.take(member, axis=0) + np.arange(0, count * d, d)[:, None]
                keep.ravel()[cells] = masks.take(pair, axis=0)
                keeps.append(keep)
                donors.append(group.rows[member])
                self._pending.append((group, pairs, member, pair))
                room -= count
        keep = np.vstack(keeps) if keeps else np.empty((0, self.problem.n_features), dtype=bool)
        both = None if self.problem.background is None or not donors else np.tile(np.concatenate(donors), 2)
        return Perturbations(np.vstack([keep, ~keep]), both)

    def update(self, outputs: Floats) -> None:
        half, start = len(outputs) // 2, 0
        odd = (outputs[:half] - outputs[half:]) / 2
        for group, pairs, member, pair in self._pending:
            if group.odd.shape[1] < pairs:
                room = np.empty((len(group.rows), pairs - group.odd.shape[1], odd.shape[1]))
                group.odd = np.concatenate([group.odd, room], axis=1)
            group.odd[member, pair] = odd[start : start + len(pair)]
            group.filled += len(pair)
            start += len(pair)
        self.spent += len(outputs)

    def estimate(self) -> list[Estimate]:
        sums = self._sums()
        if self.exact_cost == 0:
            return [Estimate.exact(values) for values in sums[0]]
        return [
            self._estimate(sums[[0, 2, 3], i], scale) for i, scale in enumerate(self.problem.output_scale)
        ]

    def variance_between_rows(self, values: Floats) -> Floats:
        """About (targets, features) `values`."""
        means, squares = self._sums()[:2]
        return np.maximum(squares - 2 * means * values + values**2, 0)

    def _sums(self) -> Floats:
        """Per target and feature: the rows' mean value and square, and the errors' 2nd and 4th powers."""
        sums = np.zeros((4, len(self.problem.prediction), self.problem.n_features))
        for group in self._groups:
            if group.players.shape[1]:
                self._add(group, sums)
        return sums

    def _add(self, group: _RowGroup, sums: Floats) -> None:
        k, pairs, d = group.players.shape[1], group.odd.shape[1], self.problem.n_features
        fit = paired_regression(k, pairs) if pairs else None
        step = max(_BLOCK // max(pairs, 1), 1)
        for i, totals in enumerate((self.problem.prediction - self.problem.base_outputs[group.rows]).T):
            for block in (slice(start, start + step) for start in range(0, len(totals), step)):
                total, shares = totals[block, None], group.shares[block, None]
                parts = [np.repeat(total / k, k, axis=1) * shares]
                if fit is not None:
                    y = group.odd[block, :, i] - total * (fit.shares - 0.5)
                    departures = y @ fit.weights
                    parts[0] += departures * shares
                    if pairs < 2 ** (k - 1) - 1:
                        squares = ((y - departures @ fit.design.T) * fit.error_scale * shares) ** 2
                        parts += [squares @ fit.weights**2, squares**2 @ (fit.weights**2) ** 2]
                parts.insert(1, parts[0] ** 2 / shares)
                for sum_, part in zip(sums[:, i], parts, strict=False):
                    sum_ += np.bincount(group.players[block].ravel(), part.ravel(), d)

    def _estimate(self, sums: Floats, scale: float) -> Estimate:
        values, variance, fourth = sums
        values = np.where(np.abs(values) < 1e-14 * max(scale, np.abs(values).max()), 0, values)
        # An effect hides best in the open row that has the fewest pairs for its share of the background.
        pairs = np.where(self._pairs < self._all_pairs, self._pairs, np.inf)[
            self._k.searchsorted(self._players)
        ]
        draws = np.min(pairs / self._copies) * len(self._differs)
        # Residuals of zero are no proof, so one more contribution of the output's scale is allowed for.
        variance = variance + (scale / draws) ** 2 * self._differs[self._rows[pairs < np.inf]].any(axis=0)

        @one_thread()
        def shrinkage(more: Floats) -> Floats:
            pairs = np.maximum(self._pairs, self._plan(self.spent + more))
            left = (self._all_pairs - pairs) / np.maximum(pairs - self._k, 1)
            total = left @ self._members
            return np.sqrt(total / total[0])[:, None]

        dof = effective_dof(variance, fourth, self.spent / 2)
        correlation, limit = partial(zero_sum_correlation, variance), float(rule_of_three(draws))
        return Estimate(values, np.sqrt(variance), dof, correlation, shrinkage, detection_limit=limit)

    def _pairs_at(self, per_player: Floats | int) -> Ints:
        return np.minimum(np.multiply.outer(per_player, self._k) + 1e-6, self._all_pairs).astype(np.int64)

    def _cost(self, pairs: Ints) -> int:
        return 2 * int(pairs @ self._members)

    def _plan(self, inputs: Floats | int) -> Ints:
        """Pairs per row of each group, in proportion to its players, for at most this many inputs."""
        levels = np.append(0, self._all_pairs / np.maximum(self._k, 1))
        costs = 2 * np.minimum(levels[:, None] * self._k, self._all_pairs) @ self._members
        return self._pairs_at(np.maximum(np.interp(inputs, costs, levels), _LEAST_PAIRS))

    @cached_property
    def _groups(self) -> list[_RowGroup]:
        groups = []
        for k in self._k.tolist():
            members = np.flatnonzero(self._players == k)
            rows = self._rows[members]
            players = self.problem.rng.permuted(
                np.nonzero(self._differs[rows])[1].reshape(len(rows), k), axis=1
            )
            odd = np.empty((len(rows), 0, len(self.problem.prediction)))
            groups.append(_RowGroup(rows, self._copies[members] / len(self._differs), players, odd))
        return groups
