"""The default search: it needs only the model's outputs.

It surveys every single-feature move, combines the best as if their effects added up, and repeats both
around the cheapest plan so far. Real rows that reach the goal and random variations cover what sums
miss. A space that is small enough is listed in full.
"""

import math

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.models.scheduler import together
from surewhy.recourse.candidates import (
    Asking,
    Candidates,
    Found,
    Incumbent,
    RowQueries,
    RowSearch,
    different_plans,
)
from surewhy.recourse.problem import Purpose, RecourseProblem
from surewhy.recourse.query.proposals import (
    Moves,
    Scan,
    between,
    combinations,
    distinct,
    every_state,
    gather,
    local_moves,
    scattered,
    survey_moves,
    variations,
)

_LISTED_AT_ONCE = 1500
_LISTED_CELLS = 2**23
_EXAMPLES, _MOST_EXAMPLES = 8, 500
_SHORTLIST = 14
_BLIND_ROUNDS = 10
_TIGHTENING_ROUNDS = 40
_LESS_OF_A_CHANGE = np.array([0, 0.4, 0.7, 0.85, 0.94, 0.98, 0.995])
_WORTHWHILE = 0.99
_ROUNDS = 5
_SECOND_TRIES = 2
_PATIENCE = 2
_VARIATIONS = 120


class QuerySearch:
    """One row's search. `examples` are real rows that reach the goal, and `nearest` orders them."""

    def __init__(
        self,
        queries: RowQueries,
        examples: Floats,
        nearest: Ints,
        start: Floats | None,
        rng: np.random.Generator,
    ) -> None:
        self.queries, self.space, self.rng = queries, queries.space, rng
        self.examples, self.nearest, self.start = examples, nearest, start
        self.rates = np.zeros(self.space.size)  # the most progress per cost that each feature has shown
        self.repaired: set[bytes] = set()
        self.surveys: list[Scan] = []
        self.lines: list[Incumbent] = []  # the first may use every feature, the others seek alternatives
        self.singles: list[Candidates] = []

    def plans(self, count: int) -> Asking[Found]:
        space, queries = self.space, self.queries
        if (states := self._listing(math.inf, _LISTED_AT_ONCE)) is not None:
            return (yield from self._from_listing(states, count))
        self.home = yield from queries.home()
        first = self._new_line(np.zeros(space.size, dtype=bool))
        yield from self._explore(self._survey_and_branch(first, count - 1))

        # With a plan in hand, only the states that undercut it need listing.
        bound, proved = self._bound, False
        in_hand = bound < space.max_cost
        states = self._listing(
            bound * (1 - 1e-9) if in_hand else math.inf, _LISTED_AT_ONCE if in_hand else queries.left
        )
        if states is not None:
            if not in_hand:
                return (yield from self._from_listing(states, count))
            proved = self._complete and bool(np.isfinite((yield from first.ask(states)).progress).all())
        for _ in range(_SECOND_TRIES):
            plans = self._plans(count)
            if 0 < len(plans) < count and (banned := self._untried_ban(plans)) is not None:
                yield from self._explore(self._branch(self._new_line(banned), count - 1 - len(plans)))
        return Found(self._plans(count), proved)

    @property
    def _bound(self) -> float:
        return min(line.bound for line in self.lines)

    @property
    def _complete(self) -> bool:
        return all(choice.complete for choice in self.space.choices)

    def _listing(self, cost: float, most: int) -> Floats | None:
        most = min(most, self.queries.left, _LISTED_CELLS // len(self.space.row))
        return every_state(self.space, cost, most)

    def _from_listing(self, states: Floats, count: int) -> Asking[Found]:
        tried = yield from self.queries.ask(states)
        proved = self._complete and bool(np.isfinite(tried.progress).all())
        return Found(different_plans(self.space, tried.states[tried.valid], count), proved)

    def _plans(self, count: int) -> Floats:
        found = [line.best.states for line in self.lines if line.best is not None]
        return different_plans(self.space, np.concatenate([np.empty((0, self.space.size)), *found]), count)

    def _new_line(self, banned: Bools) -> Incumbent:
        self.lines.append(Incumbent(self.queries, self.home, banned))
        return self.lines[-1]

    def _untried_ban(self, plans: Floats) -> Bools | None:
        """One change of each plan, as costly as can be, for an alternative to do without."""
        space = self.space
        costs = np.where(plans != space.home, space.feature_costs(plans), -1)
        ranked, last = np.argsort(-costs, axis=1, kind="stable"), np.maximum((costs >= 0).sum(axis=1) - 1, 0)
        for rank in range(last.max() + 1):
            banned = np.zeros(space.size, dtype=bool)
            banned[ranked[np.arange(len(plans)), np.minimum(rank, last)]] = True
            if not banned.all() and not any((line.banned == banned).all() for line in self.lines):
                return banned
        return None

    def _explore(self, lines: Asking[None]) -> Asking[None]:
        """Run some lines of search, keeping a share of the budget to prune what they find."""
        reserve = self.queries.left // 5
        self.queries.left -= reserve
        yield from lines
        self.queries.left += reserve
        yield from together([self._tighten(line) for line in self.lines])

    def _survey_and_branch(self, incumbent: Incumbent, n_alternatives: int) -> Asking[None]:
        bases = [self.home]
        if self.start is not None:
            bases.append((yield from incumbent.ask(self.space.nearest_states(self.start[None]))))
        for base in bases:
            moves = survey_moves(self.space, base.states[0], self.rng)
            self.surveys.append((yield from self._scan(incumbent, base, moves, self.singles)))
        yield from self._branch(incumbent, n_alternatives)

    def _branch(self, incumbent: Incumbent, n_alternatives: int) -> Asking[None]:
        """Find a first plan, then improve it while another line does without its costliest change."""
        space, banned = self.space, incumbent.banned
        surveys = self.surveys
        if banned.any():
            surveys = [surveys[0].keep(~banned[surveys[0].features])]
            for tried in self.singles:
                incumbent.note(tried[(tried.states[:, banned] == space.home[banned]).all(axis=1)])
        states = [combinations(space, survey, incumbent.bound) for survey in surveys]
        states.append(self._examples(banned, slice(_EXAMPLES), incumbent.bound))
        yield from incumbent.ask(distinct(np.concatenate(states)))
        for attempt in range(1 if banned.any() else _BLIND_ROUNDS):
            if incumbent.best is None and self.queries.left > 0:
                yield from self._search_blind(incumbent, attempt)
        if incumbent.best is None:
            return
        lines, plan, without = [self._refine(incumbent)], incumbent.best.states[0], banned.copy()
        without[np.where(plan != space.home, space.feature_costs(plan), -1).argmax()] = True
        if n_alternatives > 0 and not without.all():
            lines.append(self._branch(self._new_line(without), n_alternatives - 1))
        yield from together(lines)

    def _search_blind(self, incumbent: Incumbent, attempt: int) -> Asking[None]:
        """With no plan yet, climb from the nearest miss and look far afield."""
        space, movable = self.space, ~incumbent.banned
        near, _ = incumbent.failures()
        base = near[attempt // 3 % len(near) :][:1]
        moves = survey_moves(space, base.states[0], self.rng)
        kept = movable[moves.features]
        scan = yield from self._scan(incumbent, base, Moves(moves.features[kept], moves.values[kept]))
        states = [
            combinations(space, scan, math.inf),
            variations(space, incumbent.failures()[0], self._appeal(incumbent), math.inf, 100, self.rng),
            scattered(space, movable, 150, self.rng),
            self._examples(incumbent.banned, slice(_EXAMPLES + 50 * attempt, _EXAMPLES + 50 * (attempt + 1))),
        ]
        yield from incumbent.ask(distinct(np.concatenate(states)))
        yield from self._repair(incumbent)

    def _refine(self, incumbent: Incumbent) -> Asking[None]:
        """Improve a plan while that pays. An alternative that is well behind gets one round."""
        space, idle, rounds = self.space, 0, 0
        while incumbent.best is not None and self.queries.left > 0 and idle < _PATIENCE:
            before, base = incumbent.bound, incumbent.best
            moves = local_moves(space, base.states[0], self._shortlist(incumbent), before, self.rng)
            scan = yield from self._scan(incumbent, base, moves)
            near, best = incumbent.failures()[0], incumbent.best
            count = _VARIATIONS if incumbent.bound <= self._bound else _VARIATIONS // 3
            states = [
                combinations(space, scan, incumbent.bound),
                variations(
                    space,
                    Candidates.join([best, near]),
                    self._appeal(incumbent),
                    incumbent.bound,
                    count,
                    self.rng,
                ),
                between(space, near.states[0], best.states[0], near.progress[0], best.progress[0]),
            ]
            yield from incumbent.ask(distinct(np.concatenate(states)))
            yield from self._repair(incumbent)
            kept = incumbent.bound / before if before else 1.0
            idle, rounds = 0 if kept < _WORTHWHILE else idle + 1, rounds + 1
            would_lead = incumbent.bound * min(kept, _WORTHWHILE) < self._bound  # after as large a gain again
            if (kept > 0.8 and rounds >= _ROUNDS) or (kept > 0.5 and not would_lead):
                break

    def _repair(self, incumbent: Incumbent) -> Asking[None]:
        """Look for the second change that makes a promising but forbidden one legal."""
        if not incumbent.met_a_rule:
            return
        states: list[Floats] = []
        _, blocked = incumbent.failures()
        for state, cost in zip(blocked.states, blocked.costs, strict=True):
            shape = np.sign(state - self.space.home).tobytes()
            if cost < incumbent.bound and shape not in self.repaired and len(states) < 3:
                self.repaired.add(shape)
                moves = survey_moves(self.space, state, self.rng)
                kept = np.flatnonzero(~incumbent.banned[moves.features])[: self.queries.rows_per_ask]
                states.append(self.space.moved(state, moves.features[kept], moves.values[kept]))
        if states:
            joined = np.concatenate(states)
            yield from incumbent.ask(joined[self.space.costs(joined) < incumbent.bound])

    def _tighten(self, incumbent: Incumbent) -> Asking[None]:
        """Drop or shrink changes until none can be dropped and shrinking has stopped paying."""
        space, shares = self.space, _LESS_OF_A_CHANGE
        for _ in range(_TIGHTENING_ROUNDS):
            if (best := incumbent.best) is None or best is incumbent.pruned or self.queries.left <= 0:
                return
            plan = best.states[0]
            changed = np.flatnonzero(plan != space.home)
            home, kept = space.home[changed, None], np.where(space.is_choice[changed, None], 0, shares)
            moves = gather(space, plan, [(changed, home + (plan[changed, None] - home) * kept)])
            tried = yield from incumbent.ask(space.moved(plan, moves.features, moves.values))
            if len(np.unique(moves.features[tried.valid])) > 1:
                yield from incumbent.ask(_stacked_savings(plan, moves, tried))
            assert incumbent.best is not None
            droppable = tried.valid & (moves.values == space.home[moves.features])
            if incumbent.best is best and droppable.any():  # passed over for lying on the threshold
                incumbent.best = tried[droppable][:1]
            elif incumbent.best.costs[0] >= _WORTHWHILE * best.costs[0] and not droppable.any():
                # Shrinking one change can make another needless, so a shrunk plan is checked once more.
                shares = shares[:1]
                if incumbent.best is best or len(changed) == 1:
                    incumbent.pruned = incumbent.best

    def _scan(
        self, incumbent: Incumbent, base: Candidates, moves: Moves, log: list[Candidates] | None = None
    ) -> Asking[Scan]:
        space, state = self.space, base.states[0]
        gains, usable = np.zeros(len(moves.values)), np.zeros(len(moves.values), dtype=bool)
        order = np.arange(len(gains))
        if len(order) > self.queries.left // 2:  # a tight budget samples the features evenly
            order = np.sort(self.rng.permutation(order)[: (self.queries.left + 1) // 2])
        for start in range(0, len(order) if np.isfinite(base.progress[0]) else 0, self.queries.rows_per_ask):
            part = order[start : start + self.queries.rows_per_ask]
            tried = yield from incumbent.ask(space.moved(state, moves.features[part], moves.values[part]))
            # Rounding keeps the choice of moves from hanging on a model's last digits.
            gains[part] = np.round((tried.progress - base.progress[0]) / incumbent.gap, 7) * incumbent.gap
            usable[part] = (tried.allowed | ~base.allowed[0]) & np.isfinite(tried.progress)
            if log is not None:
                log.append(tried[np.flatnonzero(tried.valid)[: self.queries.rows_per_ask // 8]])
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

    def _appeal(self, incumbent: Incumbent) -> Floats:
        """How often each feature is drawn: more for those that have helped, never for those out of reach."""
        space = self.space
        affordable = space.steps * space.weights < incumbent.bound
        appeal = self.rates / max(self.rates.max(), 1e-300) + 0.1
        return np.where(incumbent.banned, 0, np.where(affordable, appeal, 1e-9))

    def _shortlist(self, incumbent: Incumbent) -> Bools:
        luck = self.rng.uniform(0.4, 1, self.space.size)
        listed = np.zeros(self.space.size, dtype=bool)
        listed[np.argsort(-self._appeal(incumbent) * luck, kind="stable")[:_SHORTLIST]] = True
        return listed & ~incumbent.banned


def _stacked_savings(plan: Floats, moves: Moves, tried: Candidates) -> Floats:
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


def query_search(problem: RecourseProblem, tasks: list[RowSearch], count: int) -> list[Found]:
    rows = np.array([task.queries.space.row for task in tasks])
    nearest = np.argsort(problem.distances(rows, problem.examples), axis=1, kind="stable")[:, :_MOST_EXAMPLES]
    searches: list[Asking[Found]] = [
        QuerySearch(
            task.queries, problem.examples, order, task.start, problem.rng(row, Purpose.SEARCH)
        ).plans(count)
        for task, row, order in zip(tasks, rows, nearest, strict=True)
    ]
    return problem.run(searches)
