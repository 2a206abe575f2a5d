"""Search for each denied row's plan in several ways, check every plan, and keep the cheapest."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from tqdm import tqdm

from surewhy.arrays import Bools, Floats, Ints
from surewhy.errors import InputError
from surewhy.recourse.problem import Purpose, RecourseProblem
from surewhy.recourse.solving import SearchMethod, blocks, solve
from surewhy.recourse.space import Space
from surewhy.results.audits.recourse import SharedShift
from surewhy.results.audits.summary import Interval
from surewhy.results.recourse import Counterfactuals
from surewhy.statistics.recourse_means import LogMean
from surewhy.tables.feature_rows import row_key

# From the rows and where to start, to each row's cheapest plan. A row without one comes back as it was.
PlanFinder = Callable[[Floats, Floats | None], Floats]
_WORTHWHILE_SHIFT = 2.0  # the least factor by which a shift must cut the cost to be reported
_LEAST_FOR_A_SHIFT = 8  # served rows in the group
_LEAST_SHARE, _MOST_SHARE = 0.03, 0.4
_SPARSE_COLUMNS = 3
_SHIFTS_TRIED = 24
_STRETCHES = (1.0, 1.2, 1.6)
_ROWS_TRIED = 100


@dataclass(frozen=True)
class CheckedPlans:
    plans: Floats
    costs: Floats  # NaN where the plan is missing or invalid


def checked(problem: RecourseProblem, rows: Floats, plans: Floats) -> CheckedPlans:
    """Whatever a search says of its plans, they count only if the model and the constraints agree."""
    limits, (plans, complete) = problem.limits, problem.limits.derived.updated(plans)
    valid = limits.obeyed(rows, plans) & complete
    if valid.any():
        reached = problem.approved(plans[valid])
        valid[valid] = reached & problem.allowed(plans[valid])
    return CheckedPlans(plans, np.where(valid, limits.column_costs(rows, plans).sum(axis=1), np.nan))


def own_planner(problem: RecourseProblem, method: SearchMethod, count: int) -> PlanFinder:
    """One of surewhy's searches."""

    def plan(rows: Floats, starts: Floats | None) -> Floats:
        plans = rows.copy()
        for block in blocks(range(len(rows)), rows.shape[1]):
            begin = None if starts is None else starts[block]
            cases = solve(problem, rows[block], method=method, count=count, starts=begin)
            for i, case in zip(block, cases, strict=True):
                if len(case.plans):
                    plans[i] = case.plans[0]
        return plans

    return plan


def users_planner(problem: RecourseProblem, search: Callable[[Any], Any]) -> PlanFinder:
    """A user's function. It knows nothing of starts, so it is handed them in place of the rows."""

    def plan(rows: Floats, starts: Floats | None) -> Floats:
        given = rows if starts is None else starts
        answer = search(problem.schema.decode(given.copy()))
        if not hasattr(answer, "__len__") or len(answer) != len(rows):
            size = f" of length {len(answer)}" if hasattr(answer, "__len__") else ""
            raise InputError(
                f"search returned {type(answer).__name__}{size} for {len(rows)} rows. It must return a table "
                "with one plan per row, or a list with a table of plans (or None) for each row."
            )
        if isinstance(answer, Counterfactuals):
            answer = [recourse.plans for recourse in answer]
        if not isinstance(answer, list | tuple):
            return _plan_codes(problem, answer, given)
        plans = given.copy()
        for i, own in enumerate(answer):
            if own is not None and len(own):
                codes = _plan_codes(problem, own, given[i : i + 1])
                costs = checked(problem, np.broadcast_to(rows[i], codes.shape), codes).costs
                plans[i] = codes[np.nan_to_num(costs, nan=np.inf).argmin()]
        return plans

    return plan


def _plan_codes(problem: RecourseProblem, table: Any, fallback: Floats) -> Floats:
    """The codes of a table of plans. One that loses a value is a failure, and gives way to `fallback`."""
    try:
        codes = problem.codes_of(table)
    except (InputError, TypeError) as error:
        raise InputError(f"search returned plans that do not fit the data. {error}") from error
    codes = np.where([column.integer for column in problem.schema.columns], np.rint(codes), codes)
    failed = np.any(np.isnan(codes) & ~np.isnan(fallback), axis=1, keepdims=True)
    return np.where(failed, fallback, codes)


@dataclass(eq=False)
class CostEvidence:
    """Each denied row's cost by each way of searching."""

    problem: RecourseProblem
    spaces: list[Space]
    rows: Floats
    audited: PlanFinder
    stated: Floats  # by the audited search; NaN where it gave no valid plan
    best: CheckedPlans  # of every search so far
    restarted: Floats = field(init=False)  # the least of `stated` and the costs from perturbed starts
    searched: Floats = field(init=False)  # the lesser of `stated` and the default search's cost

    @staticmethod
    def gather(
        problem: RecourseProblem,
        spaces: list[Space],
        audited: PlanFinder,
        default: PlanFinder,
        restarts: int,
        bar: tqdm,
    ) -> "CostEvidence":
        rows = np.array([space.row for space in spaces])
        first = checked(problem, rows, audited(rows, None))
        bar.update()
        self = CostEvidence(problem, spaces, rows, audited, first.costs.copy(), first)
        everyone = np.arange(len(rows))
        self.restarted = self.searched = self.stated
        for starts in perturbed_starts(problem, spaces, self.stated, restarts):
            self.restarted = np.fmin(self.restarted, self._run(audited, everyone, starts))
            bar.update()
        if audited is not default:
            self.searched = np.fmin(self.stated, self._run(default, everyone, None))
        bar.update()
        return self

    def try_shift(self, group: Bools, confidence: float) -> SharedShift | None:
        """Choose a shift on half of the group's served rows, and measure it on the other half."""
        served = np.flatnonzero(group & ~np.isnan(self.stated))
        if len(served) < _LEAST_FOR_A_SHIFT:
            return None
        served = served[
            np.argsort(
                [row_key(self.problem.schema.columns, row) for row in self.rows[served]], kind="stable"
            )
        ]
        chosen_on = served[::2]
        spaces = [self.spaces[i] for i in chosen_on]
        shift = likeliest_shift(self.problem, spaces, self.best.plans[chosen_on], self.stated[chosen_on])
        if shift is None:
            return None
        starts = shifted([self.spaces[i] for i in served], shift[None])[:, 0]
        after, before = self._run(self.audited, served, starts)[1::2], self.stated[served[1::2]]
        after = np.where(np.isnan(after), before, after)
        reduction = Interval(*(LogMean.of(before, 0) - LogMean.of(after, 0)).interval(confidence))
        if not (reduction.value >= _WORTHWHILE_SHIFT and reduction.low > 1):
            return None
        limits = self.problem.limits
        costs = np.abs(shift) * limits.factors / limits.mads
        order = np.argsort(-costs, kind="stable")[: np.count_nonzero(shift)]
        changes = {self.problem.schema.names[j]: float(shift[j]) for j in order}
        return SharedShift(changes, float(costs.sum()), reduction)

    def log_means(self, group: Bools, key: object) -> tuple[LogMean, LogMean]:
        """The group's stated and best cost, over the rows that the audited search served."""
        served = group & ~np.isnan(self.stated)
        return LogMean.of(self.stated[served], key), LogMean.of(self.best.costs[served], key)

    def _run(self, planner: PlanFinder, which: Ints, starts: Floats | None) -> Floats:
        found = checked(self.problem, self.rows[which], planner(self.rows[which], starts))
        better = found.costs < np.nan_to_num(self.best.costs[which], nan=np.inf)
        self.best.plans[which[better]] = found.plans[better]
        self.best.costs[which[better]] = found.costs[better]
        return found.costs


def perturbed_starts(problem: RecourseProblem, spaces: list[Space], costs: Floats, count: int) -> Floats:
    """(count, rows, columns) starts that each cost a small share of the row's stated cost.

    Every other one moves all numbers a little, and the rest move a few of them further.
    """
    starts = []
    for space, cost in zip(spaces, np.nan_to_num(costs, nan=5.0), strict=True):
        rng = problem.rng(space.row, Purpose.AUDIT)
        steps = rng.standard_normal((count, space.size)) * ~space.is_choice
        ranks = (rng.random(steps.shape) + space.is_choice).argsort(axis=1).argsort(axis=1)
        steps[1::2] *= ranks[1::2] < _SPARSE_COLUMNS
        sizes = cost * _LEAST_SHARE * (_MOST_SHARE / _LEAST_SHARE) ** rng.random((count, 1))
        steps *= sizes / np.maximum(np.abs(steps).sum(axis=1, keepdims=True), 1e-12)
        starts.append(space.codes(space.snap(space.home + steps / space.weights)))
    return np.stack(starts, axis=1)


def shifted(spaces: list[Space], shifts: Floats) -> Floats:
    """(rows, shifts, columns): every row after every shift, as far as its constraints let it go."""
    return np.array([space.codes(space.nearest_states(space.row + shifts)) for space in spaces])


def likeliest_shift(
    problem: RecourseProblem, spaces: list[Space], plans: Floats, costs: Floats
) -> Floats | None:
    """Among the changes in these rows' cheapest `plans`, the one that saves most when all of them make it."""
    spaces, plans, costs = spaces[:_ROWS_TRIED], plans[:_ROWS_TRIED], costs[:_ROWS_TRIED]
    rows, limits = np.array([space.row for space in spaces]), problem.limits
    on_a_scale = ~limits.is_category
    on_a_scale[[j for group in limits.groups for j in group.columns]] = False
    changes = np.nan_to_num(plans - rows, nan=0, posinf=0, neginf=0) * on_a_scale
    sizes = np.abs(changes) @ (limits.factors / limits.mads)
    order = np.argsort(sizes, kind="stable")[np.sort(sizes) > 0]
    if not len(order):
        return None
    picks = order[np.unique(np.linspace(0, len(order) - 1, _SHIFTS_TRIED).astype(np.intp))]
    shapes = np.vstack([changes[picks], np.median(changes, axis=0)])
    shifts = np.concatenate([shapes * stretch for stretch in _STRETCHES])
    starts = shifted(spaces, shifts).reshape(-1, rows.shape[1])
    reached = problem.scores(starts)[:, 2].astype(bool).reshape(len(rows), -1)
    spent = (
        limits.column_costs(np.repeat(rows, len(shifts), axis=0), starts).sum(axis=1).reshape(reached.shape)
    )
    # A row that the shift does not carry over is taken to need its whole plan as well.
    totals = np.where(reached, spent, spent + costs[:, None]).sum(axis=0)
    return shifts[totals.argmin()] if totals.min() < costs.sum() else None
