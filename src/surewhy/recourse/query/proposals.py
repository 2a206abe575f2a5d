"""Candidates worth trying: moves of one feature, combinations of those, or all of a countable space."""

from dataclasses import dataclass

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.recourse.candidates import Candidates
from surewhy.recourse.space import Space

_SURVEY_MOVES = 320
_LEVELS_SURVEYED = 200
_LEVELS_REVISITED = 10
_OF_A_CHANGE = np.array([0, 0.3, 0.6, 0.8, 0.92, 1.08, 1.25, 1.6, 2.3])
_OF_THE_BOUND = np.array([-0.8, -0.3, -0.1, -0.025, 0.025, 0.1, 0.3, 0.8])
_PRICES = 24
_FINISHES = 12
_ALONG = np.array([0.1, 0.25, 0.4, 0.55, 0.7, 0.85, 0.95])
_PAST_THE_CROSSING = np.array([0.001, 0.005, 0.02, 0.06])


@dataclass(frozen=True)
class Moves:
    """Allowed values for some features, sorted by feature."""

    features: Ints
    values: Floats


@dataclass(frozen=True)
class Scan:
    """How each move from `base` changed the progress and the cost."""

    base: Floats
    base_progress: float
    features: Ints
    values: Floats
    gains: Floats
    extra_costs: Floats

    def keep(self, which: Bools) -> "Scan":
        parts = (self.features, self.values, self.gains, self.extra_costs)
        return Scan(self.base, self.base_progress, *(part[which] for part in parts))  # type: ignore[arg-type]


def survey_moves(space: Space, base: Floats, rng: np.random.Generator) -> Moves:
    """For every feature, values from a small step out to either end of its range."""
    scales = np.arange(space.n_scales)
    reach = np.stack([space.low - base, space.high - base], axis=1)[scales, :, None]
    n_long = int((np.abs(reach[:, :, 0]) > 2 * space.steps[scales, None]).sum())
    rungs = int(np.clip(_SURVEY_MOVES // max(n_long, 1), 5, 16))
    first = np.minimum(np.abs(reach) / rungs, 0.6 / rungs / space.weights[scales, None, None])
    growth = np.abs(reach) / np.maximum(first, 1e-300)
    offsets = np.sign(reach) * first * growth ** np.linspace(0, 1, rungs)
    parts = [(scales, base[scales, None] + offsets.reshape(len(scales), 2 * rungs))]
    return gather(space, base, parts + _options(space, space.is_choice, _LEVELS_SURVEYED, rng))


def local_moves(space: Space, base: Floats, others: Bools, bound: float, rng: np.random.Generator) -> Moves:
    """More and less of each change in `base`, and a start on the `others` at a cost below `bound`."""
    changed = base != space.home
    resized, started = (
        np.flatnonzero(changed & ~space.is_choice),
        np.flatnonzero(others & ~changed & ~space.is_choice),
    )
    shares = _OF_A_CHANGE + (_OF_A_CHANGE > 0) * (_OF_A_CHANGE - 1) * rng.uniform(
        -0.3, 0.3, (len(resized), 1)
    )
    home = space.home[resized, None]
    spends = bound * _OF_THE_BOUND * rng.uniform(0.5, 1.25, (len(started), len(_OF_THE_BOUND)))
    parts = [
        (resized, home + (base[resized, None] - home) * shares),
        (resized, base[resized, None] + space.steps[resized, None] * np.array([-1, 1])),
        (started, space.home[started, None] + spends / space.weights[started, None]),
    ]
    choices = space.is_choice & (changed | (others & (space.weights <= bound)))
    return gather(space, base, parts + _options(space, choices, _LEVELS_REVISITED, rng))


def gather(space: Space, base: Floats, parts: list[tuple[Ints, Floats]]) -> Moves:
    """The distinct allowed moves nearest to some (features, a row of values for each)."""
    features = np.concatenate([np.repeat(owners, wanted.shape[1]) for owners, wanted in parts])
    values = space.snap(np.concatenate([wanted.ravel() for _, wanted in parts]), features)
    order = np.lexsort((values, features))
    features, values = features[order], values[order]
    new = values != base[features]
    new[1:] &= (features[1:] != features[:-1]) | (values[1:] != values[:-1])
    return Moves(features[new], values[new])


def _options(space: Space, which: Bools, most: int, rng: np.random.Generator) -> list[tuple[Ints, Floats]]:
    """Every option of the chosen features, or a sample of `most` and the row's own."""
    choices = np.flatnonzero(which)
    if not len(choices):
        return []
    counts = space.high[choices, None]
    picks = np.arange(min(most, int(counts.max())))
    spread = np.floor((picks + rng.random(counts.shape)) * np.maximum(counts / most, 1)) + 1
    return [(choices, np.column_stack([np.zeros(len(choices)), spread]))]


def combinations(space: Space, scan: Scan, bound: float) -> Floats:
    """The cheapest ways to the goal if the scanned moves' effects added up.

    That is a knapsack problem. At any price of progress in cost, each feature has one best move, and
    these bundles trace the efficient frontier. One more move then closes what gap a bundle leaves.
    """
    scan = scan.keep((scan.gains > 0) | (scan.extra_costs < 0))
    if not len(scan.gains):
        return np.empty((0, space.size))
    states, gains, extra = _bundles(space, scan)
    progress = scan.base_progress + gains.sum(axis=1)
    costs = space.costs(scan.base) + extra.sum(axis=1)

    closest = np.argsort(np.abs(progress), kind="stable")[:6]
    swapped_progress = progress[closest, None] + scan.gains - gains[closest][:, scan.features]
    swapped_costs = costs[closest, None] + scan.extra_costs - extra[closest][:, scan.features]
    cheaper = swapped_costs < bound * 0.995
    just_enough = _least(np.where(cheaper & (swapped_progress >= 0), swapped_costs, np.inf))
    safest = _least(np.where(cheaper, -swapped_progress, np.inf))
    bundle, move = np.divmod(np.union1d(just_enough, safest), len(scan.gains))
    finished = states[closest[bundle]]
    finished[np.arange(len(move)), scan.features[move]] = scan.values[move]

    parts = [states[costs < bound], space.trim(finished)]
    if (crossing := int((progress >= 0).argmax())) > 0:
        parts.append(
            between(space, *states[crossing - 1 : crossing + 1], *progress[crossing - 1 : crossing + 1])
        )
    return np.concatenate(parts)


def between(space: Space, short: Floats, past: Floats, short_by: float, past_by: float) -> Floats:
    """States on the line from one that misses the goal to one that passes it, dense where it should cross."""
    crossing = short_by / (short_by - past_by) if short_by < 0 <= past_by else 0.5
    shares = np.concatenate([_ALONG, crossing + (1 - crossing) * _PAST_THE_CROSSING])[:, None]
    states = short + shares * (past - short)
    states[:, space.is_choice] = past[space.is_choice]
    return space.trim(space.snap(states))


def variations(
    space: Space, parents: Candidates, appeal: Floats, bound: float, count: int, rng: np.random.Generator
) -> Floats:
    """Random relatives of `parents`: give up some of one change, then spend what `bound` leaves on another.

    These find what a sum of single effects hides: interactions, and narrow ledges of a tree model.
    """
    each = np.arange(count)
    draws = rng.random((6, count))
    states = parents.states[(draws[0] ** 2 * len(parents)).astype(np.intp)]
    given_up = (rng.random(states.shape) * (states != space.home)).argmax(axis=1)
    kept = np.clip(2.5 * draws[1] - 0.6, 0, 1)
    kept = np.where(space.is_choice[given_up], np.rint(kept), kept)
    states[each, given_up] += (1 - kept) * (space.home[given_up] - states[each, given_up])

    totals = np.cumsum(appeal)
    taken = np.searchsorted(totals, draws[2] * totals[-1], side="right")
    now, home = states[each, taken], space.home[taken]
    low, high = space.low[taken], space.high[taken]
    if np.isfinite(bound):
        spare = np.maximum(bound - space.costs(states), 0) / space.weights[taken] + np.abs(now - home)
        upward = np.where((now != home) & (draws[3] < 0.8), now > home, draws[4] < 0.5)
        upward = (upward | (low >= home)) & (high > home)
        wanted = home + np.where(upward, 1, -1) * spare * (1 - draws[5] ** 2)
    else:
        wanted = low + (high - low) * np.clip(1.4 * draws[5] - 0.2, 0, 1)
    states[each, taken] = np.where(space.is_choice[taken], np.ceil(draws[5] * high), wanted)
    states = space.trim(space.snap(states))
    return states[space.costs(states) < bound]


def scattered(space: Space, movable: Bools, count: int, rng: np.random.Generator) -> Floats:
    """States all over the space, its corners included, for when no move gives a hint."""
    shares = np.clip(rng.uniform(-0.25, 1.25, (count, space.size)), 0, 1)
    changed = movable & (rng.random(shares.shape) < rng.uniform(0.1, 1.2, (count, 1)))
    states = np.where(changed, space.low + shares * (space.high - space.low), space.home)
    return space.trim(space.snap(states), rng.random(shares.shape))


def distinct(states: Floats) -> Floats:
    rows = np.ascontiguousarray(states).view(f"V{states.itemsize * states.shape[1]}").ravel().tolist()
    return states[list(dict(zip(rows, range(len(rows)), strict=True)).values())]


def _bundles(space: Space, scan: Scan) -> tuple[Floats, Floats, Floats]:
    """Per price, from high to low: the best state, and each feature's gain and extra cost in it."""
    trades = scan.gains * scan.extra_costs > 0
    rates = np.sort(scan.gains[trades] / scan.extra_costs[trades])[::-1]
    # From a row's own values the best few rates matter most; from a plan, those about its own rate.
    spacing = np.linspace(0, 1, _PRICES) ** (2 if scan.base_progress < 0 else 1.3)
    prices = rates[np.unique((spacing * (len(rates) - 1)).astype(np.intp))] if len(rates) else np.ones(1)
    prices = np.concatenate([prices[:1] * 2, prices * (1 - 1e-6)])

    worth = scan.gains - prices[:, None] * scan.extra_costs
    starts = np.flatnonzero(np.diff(scan.features, prepend=-1))
    best = np.zeros((len(prices), space.size))
    best[:, scan.features[starts]] = np.maximum.reduceat(worth, starts, axis=1)
    price, move = np.nonzero((worth > 0) & (worth == best[:, scan.features]))
    states, gains, extra = np.tile(scan.base, (len(prices), 1)), np.zeros(best.shape), np.zeros(best.shape)
    for table, source in ((states, scan.values), (gains, scan.gains), (extra, scan.extra_costs)):
        table[price, scan.features[move]] = source[move]
    if space.max_changes < space.size:
        undo = scan.values == space.home[scan.features]
        undo_gains, undo_extra = np.zeros((2, space.size))
        undo_gains[scan.features[undo]], undo_extra[scan.features[undo]] = (
            scan.gains[undo],
            scan.extra_costs[undo],
        )
        trimmed = space.trim(states, gains - undo_gains - prices[:, None] * (extra - undo_extra))
        dropped = trimmed != states
        return trimmed, np.where(dropped, undo_gains, gains), np.where(dropped, undo_extra, extra)
    return states, gains, extra


def _least(values: Floats) -> np.ndarray:
    order = np.argsort(values, axis=None, kind="stable")[:_FINISHES]
    return order[np.isfinite(values.ravel()[order])]


def every_state(space: Space, cost: float, most: int) -> Floats | None:
    """All allowed states that cost at most `cost`, or None if they cannot be listed in `most`."""
    if not space.countable:
        return None
    cost = min(cost, space.max_cost) * (1 + 1e-12)
    # Each feature extends the partial states; a full matrix is built only once they are known to be few.
    links = []
    spent, changes = np.zeros(1), np.zeros(1, dtype=np.intp)
    for feature in range(space.size):
        values = space.values_within(feature, cost, most)
        if values is None or len(values) * len(spent) > 100 * most:
            return None
        new_spent = spent[:, None] + space.feature_costs(values, feature)
        new_changes = changes[:, None] + (values != space.origin[feature])
        parents, picks = np.nonzero((new_spent <= cost) & (new_changes <= space.max_changes))
        if len(parents) > most:
            return None
        spent, changes = new_spent[parents, picks], new_changes[parents, picks]
        links.append((parents, values[picks]))
    states, at = np.empty((len(spent), space.size)), np.arange(len(spent))
    for feature, (parents, values) in reversed(list(enumerate(links))):
        states[:, feature], at = values[at], parents[at]
    return states
