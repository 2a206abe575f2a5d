"""The compiled loops over a forest's splits. docs/theory/reading.md derives them.

A split's *players* are the features that are tested on the path to it, itself included, numbered from 0.
A row's *key* there has the side that the row takes in bit 0, and above that one bit for each player that sent
the row off the path. All that the split's leaves add to a row's values depends on its key alone.
A cell's *rank* is 0 if it is missing, and otherwise 1 more than the number of its column's edges below it.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from surewhy.arrays import AnyArray, Bools, Floats, Ints

SPLIT = np.dtype(
    [
        ("threshold", np.int32),  # the highest rank that goes left
        ("depth", np.int32),
        ("side", np.int32),  # 1 for a right child
        ("parent_player", np.int32),
        ("player", np.int32),
        ("n_players", np.int32),
        ("column", np.int32),
        ("missing_right", np.int32),
        ("first_level", np.int32),  # in `level_goes_right`
        ("n_levels", np.int32),  # 0 for a threshold
        ("has_leaf", np.int32),
    ],
    align=True,
)
MOST_PLAYERS = 61  # on one path, so that a key fits 64 bits
_RANKED_ROWS = 64
TALLIES = 4  # for each key, so that counting one row need not wait for the row before
BLOCK = 8_192  # rows that go through the forest together, within the processor's cache
# p! q! / (p + q + 1)!: the chance that p given players come before another one, and q given ones after it.
ORDER_CHANCE = np.array(
    [
        [1 / ((p + q + 1) * math.comb(p + q, p)) for q in range(MOST_PLAYERS + 1)]
        for p in range(MOST_PLAYERS + 1)
    ]
)

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _compiled(function: _Function) -> _Function:
    """The loops allocate nothing, so they go without the counting of references that would slow them."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
    try:
        return cast(_Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # there is no folder that can be written
        return cast(_Function, numba.njit(**options)(function))


@_compiled
def rank_cells(matrix: Floats, edges: Floats, first_edges: Ints, ranks: AnyArray) -> None:
    """Fill the (columns, rows) `ranks` by a binary search without branches, a few rows in step."""
    for start in range(0, len(matrix), _RANKED_ROWS):
        for column in range(len(ranks)):
            own, cells = ranks[column, start : start + _RANKED_ROWS], matrix[start:, column]
            above, left = edges[first_edges[column] :], first_edges[column + 1] - first_edges[column]
            for r in range(len(own)):
                own[r] = 0
            while left:
                half = (left + 1) // 2
                for r in range(len(own)):
                    own[r] += half * (cells[r] > above[np.uint64(own[r] + half - 1)])
                left -= half
            for r in range(len(own)):
                own[r] += cells[r] == cells[r]


@_compiled
def _descend(split: Any, level_goes_right: Bools, ranks: AnyArray, keys: Ints) -> None:
    """The rows' keys at this split, from those at its parent. `keys` has zeros, then a line per depth.

    The casts keep the arithmetic narrow, so that one instruction takes many rows.
    """
    above, own, key, rank = keys[split.depth], keys[split.depth + 1], keys.dtype.type, ranks.dtype.type
    side, strayed = key(split.side), key(2 << split.parent_player)
    # Taking 1 from a missing value's rank wraps it round to the highest.
    shift, threshold = rank(split.missing_right), rank(split.threshold - split.missing_right)
    for r in range(len(ranks)):
        off_path = strayed if key(above[r] & 1) != side else key(0)
        own[r] = key(above[r] & -2) | off_path | key(rank(ranks[r] - shift) > threshold)
    for r in range(len(ranks) if split.n_levels else 0):
        own[r] = (own[r] & -2) | level_goes_right[split.first_level + min(ranks[r], split.n_levels - 1)]


@_compiled
def _strayed(key: int, split: Any, side: int) -> int:
    """The set of players that keep a row from the split's leaf on this side."""
    return (key >> 1) | (((key ^ side) & 1) << split.player)


@_compiled
def _size(players: int) -> int:
    count = 0
    while players:
        players &= players - 1
        count += 1
    return count


@_compiled
def _lowest(players: int) -> int:
    return _size(~players & (players - 1))


@_compiled
def _gather(totals: Floats, parts: Floats, numbers: AnyArray, step: int) -> None:
    for r in range(len(totals)):
        totals[r] += parts[numbers[r] * np.uint32(step)]


@_compiled
def _number_keys(keys: Ints, n_players: int, slots: Ints, distinct: Ints, numbers: AnyArray) -> int:
    """List the `distinct` keys, give each row the number of its own, and return how many there are.

    `slots` is a hash table of -1, with a power of two of entries and at least twice as many as rows.
    """
    if 4 << n_players <= len(keys):  # so few are possible that listing all is quicker
        for r in range(len(keys)):
            numbers[r] = keys[r]
        for key in range(2 << n_players):
            distinct[key] = key
        return 2 << n_players
    count, last = 0, len(slots) - 1
    for r in range(len(keys)):
        key = keys[r]
        slot = (key ^ ((key >> 12) * 0x9E3779B97F4A7C1 >> 37)) & last
        while slots[slot] >= 0 and distinct[slots[slot]] != key:
            slot = (slot + 1) & last
        if slots[slot] < 0:
            slots[slot], distinct[count], distinct[len(keys) + count] = count, key, slot
            count += 1
        numbers[r] = slots[slot]
    for number in range(count):
        slots[distinct[len(keys) + number]] = -1
    return count


@_compiled
def add_scores(
    splits: Any,
    level_goes_right: Bools,
    visited: Ints,
    leaves: Floats,
    columns: AnyArray,
    keys: Ints,
    scores: Floats,
) -> None:
    """`leaves` has each split's two values, and 0 for a child that is no leaf."""
    for i in visited:
        _descend(splits[i], level_goes_right, columns[splits[i].column], keys)
        own, left, right = keys[splits[i].depth + 1], leaves[i, 0], leaves[i, 1]
        for r in range(len(scores) if splits[i].has_leaf else 0):
            scores[r] += (left if own[r] == 0 else 0.0) + (right if own[r] == 1 else 0.0)


@_compiled
def count_keys(
    splits: Any,
    level_goes_right: Bools,
    columns: AnyArray,
    weights: Floats,
    keys: Ints,
    slots: Ints,
    distinct: Ints,
    numbers: AnyArray,
    tallies: Floats,
    starts: Ints,
    seen: Ints,
    shares: Floats,
) -> bool:
    """The background's histogram of keys at each split. False as soon as `seen` is on course to overflow."""
    for i in range(len(splits)):
        split, start, count = splits[i], starts[i], 0
        _descend(split, level_goes_right, columns[split.column], keys)
        if split.has_leaf:
            found = _number_keys(keys[split.depth + 1], split.n_players, slots, distinct, numbers)
            if start + found > len(seen) * min(1.0, 0.05 + 1.2 * i / len(splits)):
                return False
            for r in range(len(weights)):
                tallies[numbers[r] * np.uint64(TALLIES) + np.uint64(r & (TALLIES - 1))] += weights[r]
            for number in range(found):
                share = 0.0
                for place in range(number * TALLIES, (number + 1) * TALLIES):
                    share, tallies[place] = share + tallies[place], 0
                seen[start + count], shares[start + count] = distinct[number], share
                count += share > 0
        starts[i + 1] = start + count
    return True


@_compiled
def fill_tables(
    splits: Any,
    starts: Ints,
    seen: Ints,
    shares: Floats,
    table_starts: Ints,
    tables: Floats,
    powers: Floats,
    sizes: Ints,
    sums: Floats,
) -> None:
    """P and Q for every set of a leaf's players, by subset sums under the integral.

    `powers[k, point, :, size]` holds the three factors at a Gauss-Legendre point: for the sums, P and Q.
    """
    for leaf in range(2 * len(splits)):
        i, side = leaf // 2, leaf % 2
        split, k, table = splits[i], splits[i].n_players, tables[table_starts[i, side] :]
        for point in range((k + 1) // 2 if table_starts[i, side] >= 0 else 0):
            factors, arrived = powers[k, point], 0.0
            for players in range(1 << k):
                sums[players] = 0
            for entry in range(starts[i], starts[i + 1]):
                strayed = _strayed(seen[entry], split, side)
                sums[(1 << k) - 1 - strayed] += shares[entry] * factors[0, sizes[strayed]]
                arrived += shares[entry] * (strayed == 0)
            for player in range(k):
                for half in range(1 << (k - 1)):
                    without = half + (half & (-1 << player))
                    sums[without] += sums[without + (1 << player)]
            for players in range(1 << k):
                table[players, 0] += sums[players] * factors[1, sizes[players]]
                table[players, 1] += sums[players] * factors[2, sizes[players]]
            table[0, 1] = arrived  # the empty set has no Q


@_compiled
def _look_up(table: Floats, own: int, value: float, part: Floats) -> None:
    """Add a leaf's values to `part`, for a row that the players `own` keep from it."""
    loss = table[own, 1] - table[own, 0] + table[0, 1] / max(_size(own), 1)
    for player in range(len(part)):
        gain = table[own, 0] - table[own | 1 << player, 1]
        part[player] += value * (-loss if own >> player & 1 else gain)


@_compiled
def _sum_over_keys(
    split: Any, side: int, seen: Ints, shares: Floats, own: int, value: float, part: Floats
) -> None:
    """The same from the background's histogram, for a path too long to have a table."""
    n_own, loss = _size(own), 0.0
    for entry in range(len(seen)):
        theirs = _strayed(seen[entry], split, side)
        if theirs & own == 0:
            n_theirs, worth = _size(theirs), value * shares[entry]
            loss += worth * ORDER_CHANCE[n_theirs, max(n_own - 1, 0)]
            while theirs:
                part[_lowest(theirs)] += worth * ORDER_CHANCE[n_theirs - 1, n_own]
                theirs &= theirs - 1
    for player in range(len(part)):
        part[player] -= loss * (own >> player & 1)


@_compiled
def add_values(
    splits: Any,
    level_goes_right: Bools,
    visited: Ints,
    leaves: Floats,
    columns: AnyArray,
    features: AnyArray,
    starts: Ints,
    seen: Ints,
    shares: Floats,
    table_starts: Ints,
    tables: Floats,
    keys: Ints,
    slots: Ints,
    distinct: Ints,
    numbers: AnyArray,
    parts: Floats,
    values: Floats,
) -> None:
    """Add to the (features, rows) `values`. `features` names each split's players."""
    for i in visited:
        split, k = splits[i], splits[i].n_players
        _descend(split, level_goes_right, columns[split.column], keys)
        if not split.has_leaf:
            continue
        own_seen, own_shares = seen[starts[i] : starts[i + 1]], shares[starts[i] : starts[i + 1]]
        for number in range(_number_keys(keys[split.depth + 1], k, slots, distinct, numbers)):
            part = parts[number * k : (number + 1) * k]
            for player in range(k):
                part[player] = 0
            for side in range(2):
                value, own = leaves[i, side], _strayed(distinct[number], split, side)
                if table_starts[i, side] >= 0:
                    _look_up(tables[table_starts[i, side] :], own, value, part)
                elif value:
                    _sum_over_keys(split, side, own_seen, own_shares, own, value, part)
        for player in range(k):
            _gather(values[features[i, player]], parts[player:], numbers, k)


@_compiled
def _sum_pairs_over_keys(
    split: Any, side: int, seen: Ints, shares: Floats, own: int, value: float, part: Floats
) -> None:
    """Add a leaf's interaction indices to the upper triangle of the (players, players) `part`.

    Meanwhile the diagonal holds what a player has with any one in `own`.
    """
    k, n_own, both_own = split.n_players, _size(own), 0.0
    for entry in range(len(seen)):
        theirs = _strayed(seen[entry], split, side)
        if theirs & own == 0:
            n_theirs, worth = _size(theirs), value * shares[entry]
            both_own += worth * ORDER_CHANCE[n_theirs, max(n_own - 2, 0)]
            while theirs:
                first, others = _lowest(theirs), theirs & (theirs - 1)
                part[first * k + first] -= worth * ORDER_CHANCE[n_theirs - 1, max(n_own - 1, 0)]
                theirs = others
                while others:
                    part[first * k + _lowest(others)] += worth * ORDER_CHANCE[n_theirs - 2, n_own]
                    others &= others - 1
    for first in range(k):
        for second in range(first + 1, k):
            if own >> first & 1:
                part[first * k + second] += both_own if own >> second & 1 else part[second * k + second]
            elif own >> second & 1:
                part[first * k + second] += part[first * k + first]
    for player in range(k):
        part[player * k + player] = 0


@_compiled
def add_pairs(
    splits: Any,
    level_goes_right: Bools,
    visited: Ints,
    leaves: Floats,
    columns: AnyArray,
    features: AnyArray,
    starts: Ints,
    seen: Ints,
    shares: Floats,
    line_of: Ints,
    keys: Ints,
    slots: Ints,
    distinct: Ints,
    numbers: AnyArray,
    parts: Floats,
    values: Floats,
) -> None:
    """As `add_values`, for the (pairs, rows) `values`. `line_of` has the line there of any two features."""
    for i in visited:
        split, k = splits[i], splits[i].n_players
        _descend(split, level_goes_right, columns[split.column], keys)
        if not split.has_leaf:
            continue
        own_seen, own_shares = seen[starts[i] : starts[i + 1]], shares[starts[i] : starts[i + 1]]
        for number in range(_number_keys(keys[split.depth + 1], k, slots, distinct, numbers)):
            part = parts[number * k * k : (number + 1) * k * k]
            for cell in range(k * k):
                part[cell] = 0
            for side in range(2):
                if leaves[i, side]:
                    own = _strayed(distinct[number], split, side)
                    _sum_pairs_over_keys(split, side, own_seen, own_shares, own, leaves[i, side], part)
        for first in range(k):
            for second in range(first + 1, k):
                total = values[line_of[features[i, first], features[i, second]]]
                _gather(total, parts[first * k + second :], numbers, k * k)
