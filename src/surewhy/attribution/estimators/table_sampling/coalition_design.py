"""A fixed order of all the complementary pairs of coalitions of k players, and its Shapley regression."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.estimators.coalition_sizes import pairs_per_class, sizes_per_class

MOST_PLAYERS = 30
_GOLDEN = (math.sqrt(5) - 1) / 2


def count_pairs(k: Ints) -> Ints:
    """Pairs of a coalition and its complement, apart from the empty and the full one."""
    return (1 << np.maximum(k - 1, 0)) - 1


def _schedule(k: int, stop: int) -> tuple[Ints, Ints]:
    """For the first `stop` pairs: the size class, and the pair's number in it. Classes take turns."""
    counts = np.minimum(pairs_per_class(k), stop)
    classes = np.repeat(np.arange(len(counts)), counts)
    numbers = np.arange(len(classes)) - (np.cumsum(counts) - counts)[classes]
    order = np.argsort((numbers + 0.5) / sizes_per_class(k)[classes], kind="stable")[:stop]
    return classes[order], numbers[order]


@lru_cache(maxsize=64)
def _first_pairs(k: int, stop: int) -> Bools:
    classes, numbers = _schedule(k, stop)
    sizes = pairs_per_class(k)
    # Stepping by a number coprime to the class's size visits all its members, well spread out.
    steps = np.array(
        [next(a for a in range(int(n * _GOLDEN), 2 * n + 1) if math.gcd(a, n) == 1) for n in sizes.tolist()]
    )
    ranks, left = numbers * steps[classes] % sizes[classes], classes + 1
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
class Solver:
    """Least squares on the first pairs, for a game's odd part less its even split."""

    shares: Floats  # (pairs,): of the players, on the smaller side
    design: Floats  # (pairs, k): masks less their mean
    weights: Floats  # (pairs, k): outputs @ weights are the values' departures from an even split
    error_scale: Floats  # (pairs,): from a residual to its share of the error; 0 in a complete class


def solver(k: int, stop: int) -> Solver:
    return _small_solver(k, stop) if stop < 2**12 else _solver(k, stop)


def _solver(k: int, stop: int) -> Solver:
    masks = first_pairs(k, stop)
    classes = masks.sum(axis=1) - 1
    design, shares = masks - (classes[:, None] + 1) / k, sizes_per_class(k)
    drawn = np.bincount(classes)
    spread = np.arange(1, len(drawn) + 1) * (k - np.arange(1, len(drawn) + 1))
    class_weights = shares / (spread * drawn)
    # With the players shuffled, the estimate is unbiased exactly when each class has the leverage that
    # it has in the full regression. The plain weights miss by a little, which rows would not average out.
    for _ in range(50):
        weighted = design * class_weights[classes, None]
        weights = weighted @ np.linalg.inv(design.T @ weighted + class_weights @ drawn / k)
        leverage = np.einsum("ij,ij->i", weights, design)
        excess = np.bincount(classes, leverage) / shares
        if np.abs(excess - 1).max() < 1e-5:
            break
        class_weights /= excess
    undrawn = 1 - drawn / pairs_per_class(k)
    return Solver(
        (classes + 1) / k, design, weights, np.sqrt(undrawn[classes] / np.maximum(1 - leverage, 0.05))
    )


_small_solver = lru_cache(maxsize=32)(_solver)
