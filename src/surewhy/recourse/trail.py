"""What one row's search has spent, and the best states that it has met."""

import math
from dataclasses import dataclass

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.recourse.judge import CELLS_PER_CALL, Asking
from surewhy.recourse.space import Space

_NEAR_MISSES = 12
_BORDERLINE = 1e-6


@dataclass(frozen=True)
class Tried:
    """States with their verdicts. `progress` is negative short of the goal, and -inf if never asked."""

    states: Floats
    costs: Floats
    progress: Floats
    allowed: Bools  # obeys the rules
    valid: Bools  # a plan: reaches the goal and obeys every constraint

    def __len__(self) -> int:
        return len(self.costs)

    def __getitem__(self, which: Ints | Bools | slice) -> "Tried":
        return Tried(*(part[which] for part in vars(self).values()))

    @staticmethod
    def join(*parts: "Tried") -> "Tried":
        return Tried(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


class Trail:
    """The account of one row: `edge` is 0 if its score must rise and 1 if it must fall."""

    def __init__(self, space: Space, edge: int, budget: int) -> None:
        self.space, self.edge, self.left = space, edge, budget
        self.spent = 0
        self.cut_short = False
        self.rows_per_ask = max(1, CELLS_PER_CALL // 4 // len(space.row))

    def ask(self, states: Floats) -> Asking[Tried]:
        """The verdicts on allowed states, as far as the budget and the deadline go."""
        n, space = len(states), self.space
        progress, reached, allowed = np.full(n, -np.inf), np.zeros(n, dtype=bool), np.zeros(n, dtype=bool)
        done = 0
        while done < n and self.left > 0:
            part = states[done : done + min(self.left, self.rows_per_ask)]
            verdicts = yield space.codes(part)
            answered = slice(done, done + len(verdicts.reached))
            progress[answered] = verdicts.progress[:, self.edge]
            reached[answered], allowed[answered] = verdicts.reached, verdicts.allowed
            done = answered.stop
            self.spent += len(verdicts.reached)
            self.left = self.left - len(part) if len(verdicts.reached) == len(part) else 0
        self.cut_short |= done < n
        costs = space.costs(states)
        valid = reached & allowed & (costs <= space.max_cost)
        if space.max_changes < space.size:
            valid &= space.within_cap(states)
        return Tried(states, costs, progress, allowed, valid)


class Leaders:
    """The cheapest plan so far that leaves the `banned` features alone, and the most promising failures."""

    def __init__(self, trail: Trail, home: Tried, banned: Bools) -> None:
        self.trail, self.space, self.banned = trail, trail.space, banned
        self.gap = max(-float(home.progress[0]), 1e-12)  # how far the row is from the goal
        self.best: Tried | None = None
        self.bound = math.inf  # what a plan must undercut
        self.near = home  # obey the rules, but miss the goal
        self.blocked = home[:0]  # break a rule
        self.note(home)

    def ask(self, states: Floats) -> Asking[Tried]:
        tried = yield from self.trail.ask(states)
        self.note(tried)
        return tried

    def note(self, tried: Tried) -> None:
        if tried.valid.any():
            # A plan right on the threshold can fall off it when the model rounds another way.
            borderline = (tried.progress < _BORDERLINE) & (not self.space.countable)
            ranked = np.where(tried.valid, tried.costs * np.where(borderline, 1.01, 1), np.inf)
            if ranked[first := int(ranked.argmin())] < self.bound:
                self.best, self.bound = tried[np.array([first])], float(ranked[first])
        failed = ~tried.valid & (tried.costs < self.bound) & (tried.progress > -np.inf)
        if self.space.max_changes < self.space.size:
            failed &= self.space.within_cap(tried.states)
        self.near = self._most_promising(self.near, tried, failed & tried.allowed)
        if not tried.allowed.all():
            self.blocked = self._most_promising(self.blocked, tried, failed & ~tried.allowed)

    def _most_promising(self, kept: Tried, tried: Tried, eligible: Bools) -> Tried:
        """Those likely to end cheapest, were they to go on at the best plan's rate."""
        if not eligible.any():
            return kept
        limit = min(self.bound, self.space.max_cost)
        rate = self.gap / limit if 0 < limit < math.inf else self.gap * 1e-3
        new = np.flatnonzero(eligible)
        if len(new) > _NEAR_MISSES:
            new = new[np.argsort(_outlook(tried, rate)[new], kind="stable")[:_NEAR_MISSES]]
        pool = Tried.join(kept, tried[new])
        # Equal outlooks are nearly always the same state.
        _, order = np.unique(np.round(_outlook(pool, rate), 9), return_index=True)
        return pool[order[:_NEAR_MISSES]]


def _outlook(tried: Tried, rate: float) -> Floats:
    shortfall = np.where(tried.allowed, np.abs(tried.progress), np.maximum(-tried.progress, 0))
    return tried.costs + shortfall / rate
