"""The default search: it needs only the model's outputs.

It surveys every single-feature move, combines the best as if their effects added up, and repeats both
around the cheapest plan so far. Real rows that reach the goal and random variations cover what sums
miss. A space that is small enough is listed in full.
"""

import math
from dataclasses import dataclass

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.recourse.enumeration import every_state
from surewhy.recourse.judge import Asking
from surewhy.recourse.moves import Moves, Scan, gather, local_moves, survey_moves
from surewhy.recourse.proposals import between, combinations, distinct, scattered, variations
from surewhy.recourse.space import Space
from surewhy.recourse.trail import Leaders, Trail, Tried

_LISTED_AT_ONCE = 1500
_LISTED_CELLS = 2**23
_EXAMPLES = 8
_SHORTLIST = 14
_BLIND_ROUNDS = 10
_TIGHTENING_ROUNDS = 40
_LESS_OF_A_CHANGE = np.array([0, 0.4, 0.7, 0.85, 0.94, 0.98, 0.995])
_WORTHWHILE = 0.99


@dataclass(frozen=True)
class Effort:
    rounds: int
    patience: int  # rounds without a gain before it stops
    variations: int


_FIRST_PLAN = Effort(rounds=6, patience=2, variations=120)
_ALTERNATIVE = Effort(rounds=1, patience=1, variations=40)


@dataclass(frozen=True)
class Found:
    states: Floats
    proved: bool  # no cheaper plan exists, or if there are no states, no plan at all


class Search:
    """One row's search. `examples` are real rows that reach the goal, and `nearest` orders them."""

    def __init__(
        self, trail: Trail, examples: Floats, nearest: Ints, start: Floats | None, rng: np.random.Generator
    ) -> None:
        self.trail, self.space, self.rng = trail, trail.space, rng
        self.examples, self.nearest, self.start = examples, nearest, start
        self.rates = np.zeros(self.space.size)  # the most progress per cost that each feature has shown
        self.repaired: set[bytes] = set()
        self.surveys: list[Scan] = []
        self.singles: list[Tried] = []

    def plans(self, count: int) -> Asking[Found]:
        space, trail = self.space, self.trail
        if (states := self._listing(math.inf, _LISTED_AT_ONCE)) is not None:
            return (yield from self._from_listing(states, count))
        self.home = yield from trail.ask(space.home[None])
        # A tight budget keeps a share for pruning.
        reserve = trail.left // 5
        trail.left -= reserve
        leaders = Leaders(trail, self.home, np.zeros(space.size, dtype=bool))
        yield from self._survey(leaders)
        yield from self._descend(leaders, _FIRST_PLAN)
        trail.left += reserve
        yield from self._tighten(leaders)

        # With a plan in hand, only the states that undercut it need listing.
        most = trail.left if leaders.best is None else _LISTED_AT_ONCE
        proved = False
        if (states := self._listing(leaders.bound * (1 - 1e-9), most)) is not None:
            if leaders.best is None:
                return (yield from self._from_listing(states, count))
            proved = bool(np.isfinite((yield from leaders.ask(states)).progress).all())
        if leaders.best is None:
            return Found(np.empty((0, space.size)), False)
        plans = yield from self._with_alternatives(leaders.best.states[0], count)
        return Found(plans, proved and self._complete)

    @property
    def _complete(self) -> bool:
        return all(choice.complete for choice in self.space.choices)

    def _listing(self, cost: float, most: int) -> Floats | None:
        most = min(most, self.trail.left, _LISTED_CELLS // len(self.space.row))
        return every_state(self.space, cost, most)

    def _from_listing(self, states: Floats, count: int) -> Asking[Found]:
        tried = yield from self.trail.ask(states)
        proved = self._complete and bool(np.isfinite(tried.progress).all())
        return Found(different_plans(self.space, tried.states[tried.valid], count), proved)

    def _with_alternatives(self, first: Floats, count: int) -> Asking[Floats]:
        """Each further plan does without the costliest change of every plan before it."""
        space, plans = self.space, first[None]
        banned = np.zeros(space.size, dtype=bool)
        latest, failures = first, 0
        untried = latest != space.home
        while len(plans) < count and untried.any() and failures < 2 and self.trail.left > 0:
            main = int(np.where(untried, space.feature_costs(latest), -1).argmax())
            untried[main], banned[main] = False, True
            leaders = Leaders(self.trail, self.home, banned.copy())
            if not banned.all():
                yield from self._descend(leaders, _ALTERNATIVE)
                if leaders.bound < space.costs(plans).min():  # the first search had missed this valley
                    yield from self._refine(leaders, _FIRST_PLAN)
                yield from self._tighten(leaders)
            if leaders.best is None:  # nothing works without it, so try doing without another change
                banned[main], failures = False, failures + 1
                continue
            latest = leaders.best.states[0]
            plans, untried = different_plans(space, np.vstack([plans, latest]), count), latest != space.home
        return plans

    def _survey(self, leaders: Leaders) -> Asking[None]:
        bases = [self.home]
        if self.start is not None:
            bases.append((yield from leaders.ask(self.space.nearest_states(self.start[None]))))
        for base in bases:
            moves = survey_moves(self.space, base.states[0], self.rng)
            self.surveys.append((yield from self._scan(leaders, base, moves, self.singles)))

    def _descend(self, leaders: Leaders, effort: Effort) -> Asking[None]:
        space, banned = self.space, leaders.banned
        surveys = self.surveys
        if banned.any():
            surveys = [surveys[0].keep(~banned[surveys[0].features])]
            for tried in self.singles:
                leaders.note(tried[(tried.states[:, banned] == space.home[banned]).all(axis=1)])
        states = [combinations(space, survey, leaders.bound) for survey in surveys]
        states.append(self._examples(banned, slice(_EXAMPLES), leaders.bound))
        yield from leaders.ask(distinct(np.concatenate(states)))
        for attempt in range(1 if banned.any() else _BLIND_ROUNDS):
            if leaders.best is None and self.trail.left > 0:
                yield from self._grope(leaders, attempt)
        yield from self._refine(leaders, effort)

    def _grope(self, leaders: Leaders, attempt: int) -> Asking[None]:
        """With no plan yet, climb from the nearest miss and look far afield."""
        space, movable = self.space, ~leaders.banned
        base = leaders.near[attempt // 3 % len(leaders.near) :][:1]
        moves = survey_moves(space, base.states[0], self.rng)
        kept = movable[moves.features]
        scan = yield from self._scan(leaders, base, Moves(moves.features[kept], moves.values[kept]))
        states = [
            combinations(space, scan, math.inf),
            variations(space, leaders.near, self._appeal(leaders), space.max_cost, 100, self.rng),
            scattered(space, movable, 150, self.rng),
            self._examples(leaders.banned, slice(_EXAMPLES + 50 * attempt, _EXAMPLES + 50 * (attempt + 1))),
        ]
        yield from leaders.ask(distinct(np.concatenate(states)))
        yield from self._repair(leaders)

    def _refine(self, leaders: Leaders, effort: Effort) -> Asking[None]:
        space, idle, rounds = self.space, 0, 0
        while leaders.best is not None and self.trail.left > 0 and idle < effort.patience:
            before, base = leaders.bound, leaders.best
            moves = local_moves(space, base.states[0], self._shortlist(leaders), before, self.rng)
            scan = yield from self._scan(leaders, base, moves)
            parents, near = Tried.join(leaders.best, leaders.near), leaders.near
            states = [
                combinations(space, scan, leaders.bound),
                variations(space, parents, self._appeal(leaders), leaders.bound, effort.variations, self.rng),
                between(space, near.states[0], parents.states[0], near.progress[0], parents.progress[0]),
            ]
            yield from leaders.ask(distinct(np.concatenate(states)))
            yield from self._repair(leaders)
            idle, rounds = 0 if leaders.bound < _WORTHWHILE * before else idle + 1, rounds + 1
            if rounds >= effort.rounds and leaders.bound > 0.85 * before:
                break

    def _repair(self, leaders: Leaders) -> Asking[None]:
        """Look for the second change that makes a promising but forbidden one legal."""
        states: list[Floats] = []
        for state, cost in zip(leaders.blocked.states, leaders.blocked.costs, strict=True):
            shape = np.sign(state - self.space.home).tobytes()
            if cost < leaders.bound and shape not in self.repaired and len(states) < 3:
                self.repaired.add(shape)
                moves = survey_moves(self.space, state, self.rng)
                kept = np.flatnonzero(~leaders.banned[moves.features])[: self.trail.rows_per_ask]
                states.append(self.space.moved(state, moves.features[kept], moves.values[kept]))
        if states:
            joined = np.concatenate(states)
            yield from leaders.ask(joined[self.space.costs(joined) < leaders.bound])

    def _tighten(self, leaders: Leaders) -> Asking[None]:
        """Drop or shrink changes until none can be dropped and shrinking has stopped paying."""
        space = self.space
        for _ in range(_TIGHTENING_ROUNDS):
            if (best := leaders.best) is None or self.trail.left <= 0:
                return
            plan = best.states[0]
            changed = np.flatnonzero(plan != space.home)
            shares = np.where(space.is_choice[changed, None], 0, _LESS_OF_A_CHANGE)
            home = space.home[changed, None]
            moves = gather(space, plan, [(changed, home + (plan[changed, None] - home) * shares)])
            tried = yield from leaders.ask(space.moved(plan, moves.features, moves.values))
            if len(np.unique(moves.features[tried.valid])) > 1:
                yield from leaders.ask(_stacked_savings(plan, moves, tried))
            assert leaders.best is not None
            droppable = tried.valid & (moves.values == space.home[moves.features])
            if leaders.best is best and droppable.any():  # passed over for lying on the threshold
                leaders.best = tried[droppable][:1]
            elif leaders.best is best or (
                leaders.best.costs[0] > 0.99 * best.costs[0] and not droppable.any()
            ):
                return

    def _scan(
        self, leaders: Leaders, base: Tried, moves: Moves, log: list[Tried] | None = None
    ) -> Asking[Scan]:
        space, state = self.space, base.states[0]
        gains, usable = np.zeros(len(moves.values)), np.zeros(len(moves.values), dtype=bool)
        order = np.arange(len(gains))
        if len(order) > self.trail.left // 2:  # a tight budget samples the features evenly
            order = np.sort(self.rng.permutation(order)[: (self.trail.left + 1) // 2])
        for start in range(0, len(order) if np.isfinite(base.progress[0]) else 0, self.trail.rows_per_ask):
            part = order[start : start + self.trail.rows_per_ask]
            tried = yield from leaders.ask(space.moved(state, moves.features[part], moves.values[part]))
            # Rounding keeps the choice of moves from hanging on a model's last digits.
            gains[part] = np.round((tried.progress - base.progress[0]) / leaders.gap, 7) * leaders.gap
            usable[part] = (tried.allowed | ~base.allowed[0]) & np.isfinite(tried.progress)
            if log is not None:
                log.append(tried[np.flatnonzero(tried.valid)[: self.trail.rows_per_ask // 8]])
        extra = space.feature_costs(moves.values, moves.features) - space.feature_costs(state)[moves.features]
        scan = Scan(state, float(base.progress[0]), moves.features, moves.values, gains, extra).keep(usable)
        helps = (scan.gains > 0) & (scan.extra_costs > 0)
        self.rates[scan.features] *= 0.5
        np.maximum.at(self.rates, scan.features[helps], scan.gains[helps] / scan.extra_costs[helps])
        return scan

    def _examples(self, banned: Bools, which: slice, bound: float = math.inf) -> Floats:
        states = self.space.nearest_states(self.examples[self.nearest[which]])
        states = self.space.trim(np.where(banned, self.space.home, states))
        return states[self.space.costs(states) < bound]

    def _appeal(self, leaders: Leaders) -> Floats:
        """How often each feature is drawn: more for those that have helped, never for those out of reach."""
        space = self.space
        affordable = space.steps * space.weights < leaders.bound
        appeal = self.rates / max(self.rates.max(), 1e-300) + 0.1
        return np.where(leaders.banned, 0, np.where(affordable, appeal, 1e-9))

    def _shortlist(self, leaders: Leaders) -> Bools:
        luck = self.rng.uniform(0.4, 1, self.space.size)
        listed = np.zeros(self.space.size, dtype=bool)
        listed[np.argsort(-self._appeal(leaders) * luck, kind="stable")[:_SHORTLIST]] = True
        return listed & ~leaders.banned


def different_plans(space: Space, states: Floats, count: int) -> Floats:
    """The cheapest plans, leaving out any that holds every change of a cheaper one and so adds nothing."""
    states = states[np.argsort(space.costs(states), kind="stable")]
    # What a change is: a direction for a scale, an option for a choice.
    kinds = np.where(space.is_choice, states, np.sign(states - space.home))
    remaining = np.arange(len(states))
    chosen: list[int] = []
    while len(remaining) and len(chosen) < count:
        chosen.append(first := remaining[0])
        made = kinds[first] != 0
        remaining = remaining[(kinds[remaining][:, made] != kinds[first, made]).any(axis=1)]
    return states[chosen]


def _stacked_savings(plan: Floats, moves: Moves, tried: Tried) -> Floats:
    """Each feature's best harmless cut, piled up from the largest saving to the smallest."""
    order = np.flatnonzero(tried.valid)
    order = order[np.argsort(tried.costs[order], kind="stable")]
    order = order[np.sort(np.unique(moves.features[order], return_index=True)[1])]
    depths = np.unique(np.geomspace(2, len(order), 24).round().astype(np.intp))
    states = np.tile(plan, (len(depths), 1))
    features = moves.features[order]
    states[:, features] = np.where(
        np.arange(len(order)) < depths[:, None], moves.values[order], plan[features]
    )
    return states
