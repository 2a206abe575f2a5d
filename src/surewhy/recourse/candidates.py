"""What one row's search has asked and spent, and the best candidates that it has met."""

import math
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.models.scheduler import Task
from surewhy.recourse.space import Space

_Result = TypeVar("_Result")

# A search yields the codes of candidates, and is sent `RecourseProblem.scores` of them.
Asking: TypeAlias = Task[Floats, _Result]
_NEAR_MISSES = 12
_BORDERLINE = 1e-6
_CELLS_PER_ASK = 2**19


@dataclass(eq=False)
class Candidates:
    """States with their scores. `progress` is negative short of the goal, and -inf if never asked."""

    states: Floats
    costs: Floats
    progress: Floats
    allowed: Bools  # obeys the rules
    valid: Bools  # reaches the goal and obeys the constraints, apart from max_cost

    def __len__(self) -> int:
        return len(self.costs)

    def __getitem__(self, which: Ints | Bools | slice) -> "Candidates":
        return Candidates(
            self.states[which],
            self.costs[which],
            self.progress[which],
            self.allowed[which],
            self.valid[which],
        )

    @staticmethod
    def join(parts: "list[Candidates]") -> "Candidates":
        return Candidates(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


class RowQueries:
    """Asks about one row's candidates, and counts them against its budget. `first` scores the row itself."""

    def __init__(self, space: Space, first: Floats, budget: int, price: int) -> None:
        """`price` is the model inputs that a candidate takes. `left` and `spent` count candidates."""
        self.space, self.left, self.price = space, budget // price, price
        self.first_progress, self.first_reached, self.first_allowed = _split(first)
        self.edge = int(first[0, 1] < first[0, 0])  # 1 if the score must fall
        self.spent = 0
        self.cut_short = False
        self.rows_per_ask = max(1, _CELLS_PER_ASK // len(space.row))

    def home(self) -> Asking[Candidates]:
        states = self.space.home[None]
        if (states != self.space.origin).any():
            return (yield from self.ask(states))
        return Candidates(
            states,
            np.zeros(1),
            self.first_progress[:, self.edge],
            self.first_allowed,
            self.first_reached & self.first_allowed,
        )

    def ask(self, states: Floats) -> Asking[Candidates]:
        """The scores of allowed states, as far as the budget and the deadline go."""
        n, space = len(states), self.space
        progress, valid, allowed = np.full(n, -np.inf), np.zeros(n, dtype=bool), np.zeros(n, dtype=bool)
        done = 0
        while done < n and self.left > 0:
            part = states[done : done + min(self.left, self.rows_per_ask)]
            self.left -= len(part)
            distances, reached, obeyed = _split((yield space.codes(part)))
            answered = slice(done, done + len(reached))
            progress[answered] = distances[:, self.edge]
            valid[answered], allowed[answered] = reached & obeyed, obeyed
            done = answered.stop
            self.spent += len(reached)
            if len(reached) < len(part):
                self.left = 0
        self.cut_short |= done < n
        if space.max_changes < space.size:
            valid &= space.within_cap(states)
        return Candidates(states, space.costs(states), progress, allowed, valid)


class Incumbent:
    """The cheapest plan so far that leaves the `banned` features alone, and the most promising failures."""

    def __init__(self, queries: RowQueries, home: Candidates, banned: Bools) -> None:
        self.queries, self.space, self.banned = queries, queries.space, banned
        self.gap = max(-float(home.progress[0]), 1e-12)  # how far the row is from the goal
        self.best: Candidates | None = None
        self.bound = math.inf  # what a plan must undercut
        self.pruned: Candidates | None = None  # the best plan, once it has been tightened
        self.met_a_rule = False
        self._failures, self._unsorted = [home], 1
        self.note(home)

    def ask(self, states: Floats) -> Asking[Candidates]:
        tried = yield from self.queries.ask(states)
        self.note(tried)
        return tried

    def note(self, tried: Candidates) -> None:
        if tried.valid.any():
            ranked = np.where(tried.valid, tried.costs, np.inf)
            if not self.space.countable:
                # A plan right on the threshold can fall off it when the model rounds another way.
                ranked[tried.progress < _BORDERLINE] *= 1.01
            if ranked[first := int(ranked.argmin())] < self.bound:
                self.best, self.bound = tried[np.array([first])], float(ranked[first])
        self.met_a_rule = self.met_a_rule or not tried.allowed.all()
        self._failures.append(tried)
        self._unsorted += len(tried)
        if self._unsorted > self.queries.rows_per_ask // 8:
            self.failures()

    def failures(self) -> tuple[Candidates, Candidates]:
        """The states likely to end cheapest, were they to go on at the best plan's rate.

        First those that obey the rules but miss the goal, then those that break a rule.
        """
        pool, space = Candidates.join(self._failures), self.space
        rate = self.gap / self.bound if 0 < self.bound < math.inf else self.gap * 1e-3
        shortfall = np.where(pool.allowed, np.abs(pool.progress), np.maximum(-pool.progress, 0))
        outlook = np.round(pool.costs + shortfall / rate, 6)
        eligible = ~pool.valid & (pool.costs < self.bound) & (outlook < np.inf)
        if space.max_changes < space.size:
            eligible &= space.within_cap(pool.states)

        def best_of(which: Bools) -> Ints:
            places = np.flatnonzero(which)
            # Equal outlooks are nearly always the same state.
            return places[np.unique(outlook[places], return_index=True)[1][:_NEAR_MISSES]]

        near = best_of(eligible & pool.allowed)
        blocked = near[:0] if pool.allowed.all() else best_of(eligible & ~pool.allowed)
        self._failures, self._unsorted = [pool[near if len(near) else np.arange(1)], pool[blocked]], 0
        return self._failures[0], self._failures[1]


@dataclass(frozen=True)
class RowSearch:
    """A row that needs a plan, and where its search starts if not at the row."""

    queries: RowQueries
    start: Floats | None


@dataclass(frozen=True)
class Found:
    states: Floats
    proved: bool  # no cheaper plan exists, or if there are no states, no plan at all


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


def _split(scores: Floats) -> tuple[Floats, Bools, Bools]:
    return scores[:, :2], scores[:, 2] > 0, scores[:, 3] > 0
