"""Ask the model and the user's rules about candidate rows, and keep the best that a search has met."""

import math
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.errors import InputError
from surewhy.models.evaluator import Evaluator, batch_capacity
from surewhy.models.scheduler import Task, run_tasks
from surewhy.recourse.constraints import rule_name
from surewhy.recourse.limits import Limits, numbers
from surewhy.recourse.outcome import WantedOutcome
from surewhy.recourse.space import Space

_Result = TypeVar("_Result")

# A search yields the codes of candidates, and is sent the matrix of their `Scores`.
Asking: TypeAlias = Task[Floats, _Result]
_NEAR_MISSES = 12
_BORDERLINE = 1e-6
_CELLS_PER_ASK = 2**19


@dataclass(frozen=True)
class Scores:
    """What is known of some candidates. There are fewer than were asked about once time is up."""

    matrix: Floats  # one line per candidate

    @property
    def progress(self) -> Floats:
        return self.matrix[:, :2]

    @property
    def reached(self) -> Bools:
        return self.matrix[:, 2] > 0

    @property
    def allowed(self) -> Bools:
        return self.matrix[:, 3] > 0


@dataclass(frozen=True, eq=False)
class CandidateScorer:
    evaluator: Evaluator
    limits: Limits

    def outputs(self, codes: Floats, needed: int | None = None) -> Floats:
        return self.evaluator.on_rows(self.limits.schema, codes, needed)

    def allowed(self, codes: Floats) -> Bools:
        """Whether each row obeys the rules that link columns."""
        schema, allowed = self.limits.schema, np.ones(len(codes), dtype=bool)
        for a, b in self.limits.at_most:
            allowed &= ~(numbers(schema.columns[a], codes[:, a]) > numbers(schema.columns[b], codes[:, b]))
        for rule in self.limits.constraints.rules:
            answer = np.asarray(rule(schema.decode(codes.copy())))
            if answer.shape != allowed.shape or answer.dtype != bool:
                raise InputError(
                    f"The rule {rule_name(rule)!r} returned shape {answer.shape} and dtype {answer.dtype} "
                    f"for {len(codes)} rows. It must return True or False for each, missing values or not."
                )
            allowed &= answer
        return allowed

    def scores(self, goal: WantedOutcome, codes: Floats, outputs: Floats) -> Floats:
        """The matrix of `Scores`, for as many rows as there are outputs."""
        if not len(outputs):
            return np.empty((0, 4))
        return np.column_stack(
            [goal.progress(outputs), goal.reached(outputs), self.allowed(codes[: len(outputs)])]
        )

    def run(self, goal: WantedOutcome, searches: list[Asking[_Result]]) -> list[_Result]:
        """Drive searches to their ends, with one call to the model for each round of them all."""

        def answer(parts: list[tuple[int, Floats]]) -> Floats:
            codes = np.concatenate([part for _, part in parts])
            return self.scores(goal, codes, self.outputs(codes, needed=0))

        results = dict(run_tasks(enumerate(searches), answer, batch_capacity(self.limits.schema.row_bytes)))
        return [results[i] for i in range(len(searches))]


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

    def __init__(self, space: Space, first: Scores, budget: int) -> None:
        self.space, self.first, self.left = space, first, budget
        self.edge = int(first.progress[0, 1] < first.progress[0, 0])  # 1 if the score must fall
        self.spent = 0
        self.cut_short = False
        self.rows_per_ask = max(1, _CELLS_PER_ASK // len(space.row))

    def home(self) -> Asking[Candidates]:
        states = self.space.home[None]
        if (states != self.space.origin).any():
            return (yield from self.ask(states))
        return Candidates(
            states, np.zeros(1), self.first.progress[:, self.edge], self.first.allowed, self.first.reached
        )

    def ask(self, states: Floats) -> Asking[Candidates]:
        """The scores of allowed states, as far as the budget and the deadline go."""
        n, space = len(states), self.space
        progress, valid, allowed = np.full(n, -np.inf), np.zeros(n, dtype=bool), np.zeros(n, dtype=bool)
        done = 0
        while done < n and self.left > 0:
            part = states[done : done + min(self.left, self.rows_per_ask)]
            self.left -= len(part)
            scores = Scores((yield space.codes(part)))
            answered = slice(done, done + len(scores.reached))
            progress[answered] = scores.progress[:, self.edge]
            valid[answered], allowed[answered] = scores.reached & scores.allowed, scores.allowed
            done = answered.stop
            self.spent += len(scores.reached)
            if len(scores.reached) < len(part):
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
