"""Take a block of rows from their predictions to their plans, and score those again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from surewhy.arrays import Floats
from surewhy.errors import InputError
from surewhy.recourse.candidates import Found, RowQueries, RowSearch
from surewhy.recourse.problem import Purpose, RecourseProblem
from surewhy.recourse.space import NoRoom, Space
from surewhy.results.recourse import Change, Recourse, RecourseStatus
from surewhy.tables.columns import same_codes
from surewhy.tables.schema import Schema

_LEAST_SEARCH = 30
_MOST_ROWS = 256
_MOST_CELLS = 6400


SearchMethod: TypeAlias = Callable[[RecourseProblem, list[RowSearch], int], list[Found]]
SLIPS = 32  # misjudged executions per plan


@dataclass(eq=False)
class RowOutcome:
    """One row on its way to a result."""

    row: Floats
    prediction: float
    status: RecourseStatus = "gave_up"
    reason: str = ""
    space: Space | None = None
    states: Floats | None = None
    proved: bool = False
    n_evaluations: int = 1


def blocks(rows: Sequence[int], n_columns: int) -> Iterator[list[int]]:
    """As many rows at a time as keep the model's batches large and memory small."""
    size = max(1, min(_MOST_ROWS, _MOST_CELLS // n_columns))
    return (list(rows[start : start + size]) for start in range(0, len(rows), size))


def search_budget(problem: RecourseProblem, count: int) -> int:
    """The model inputs that a row's search may spend, once those for checking its plans are set aside."""
    budget, checks = problem.limits.constraints.budget, 2 + count * (1 + SLIPS)
    if budget is None:
        return max(20_000, 60 * len(problem.schema.columns)) + 2000 * count
    if budget < checks + _LEAST_SEARCH:
        raise InputError(
            f"budget={budget} is too small to find and check {count} plans. "
            f"Give at least {checks + _LEAST_SEARCH}, or lower count."
        )
    return budget - checks


def solve(
    problem: RecourseProblem, rows: Floats, *, method: SearchMethod, count: int, starts: Floats | None
) -> list[RowOutcome]:
    goal, budget = problem.goal, search_budget(problem, count)
    outputs = problem.outputs(rows)
    cases = [RowOutcome(row, float(score)) for row, score in zip(rows, goal.scores(outputs), strict=True)]
    firsts = problem.scores(rows, outputs)
    tasks: dict[RowOutcome, RowSearch] = {}
    for i, (case, there) in enumerate(zip(cases, goal.reached(outputs), strict=True)):
        if there:
            case.status, case.reason = "already_there", f"the row already has {goal.describe()}"
        elif problem.evaluator.out_of_time:
            case.reason = "the deadline passed before this row's turn"
        else:
            try:
                case.space = Space(problem.limits, case.row)
                tasks[case] = RowSearch(
                    RowQueries(case.space, firsts[i : i + 1], budget), None if starts is None else starts[i]
                )
            except NoRoom as obstacle:
                case.status, case.reason = "none_exists", str(obstacle)
    founds = method(problem, list(tasks.values()), count) if tasks else []
    for (case, task), found in zip(tasks.items(), founds, strict=True):
        space = task.queries.space
        case.states, case.proved = found.states[space.costs(found.states) <= space.max_cost], found.proved
        case.n_evaluations += task.queries.spent
        _conclude(problem, case, task.queries, found)
    _doubt_proofs(problem, [case for case in tasks if case.proved])
    return cases


def _conclude(problem: RecourseProblem, case: RowOutcome, queries: RowQueries, found: Found) -> None:
    wanted = problem.goal.describe()
    if case.states is not None and len(case.states):
        case.status, case.reason = "found", f"these changes give {wanted}"
    elif case.proved:
        case.status = "none_exists"
        case.reason = (
            f"none of the {queries.spent:,} rows tried, which include all that are allowed, gives {wanted}"
        )
    elif len(found.states):
        case.reason = (
            f"the cheapest plan found costs {queries.space.costs(found.states[0]):.3g}, above max_cost"
        )
    elif queries.cut_short:
        spent = "deadline passed" if problem.evaluator.out_of_time else "budget ran out"
        case.reason = f"the {spent} before a plan was found"
    else:
        case.reason = f"none of the {queries.spent:,} changes tried gives {wanted}, though one may exist"


def _doubt_proofs(problem: RecourseProblem, cases: list[RowOutcome]) -> None:
    """Trying everything once proves nothing about a model whose output is random."""
    if not cases:
        return
    again = problem.goal.scores(problem.outputs(np.array([case.row for case in cases])))
    for case, score in zip(cases, again, strict=True):
        case.n_evaluations += 1
        if not np.isclose(score, case.prediction, rtol=1e-5, atol=1e-7):
            case.proved = False
            if case.status == "none_exists":
                case.status, case.reason = (
                    "gave_up",
                    "no allowed change worked, but the model's output is random",
                )


def appraise(problem: RecourseProblem, cases: list[RowOutcome], slip: float) -> list[Recourse]:
    """Every case's result. A plan that fails when the model is asked again is dropped."""
    goal = problem.goal
    no_plans = np.empty((0, len(problem.schema.columns)))
    served = {case: (case.space, case.states) for case in cases if case.space and case.states is not None}
    plans = [served[case][0].codes(served[case][1]) if case in served else no_plans for case in cases]
    codes = np.concatenate(plans)
    holds, measures, n_slips = np.zeros(0, dtype=bool), np.empty((0, 3)), 0
    if len(codes):
        slips = [misjudged(problem, *pair, slip) for pair in served.values() if len(pair[1])]
        outputs = problem.outputs(np.concatenate([codes, *slips]), needed=len(codes))
        survived = np.full(SLIPS * len(codes), np.nan)  # stays so past the deadline
        n_slips = len(outputs) - len(codes)
        survived[:n_slips] = goal.reached(outputs, with_margin=False)[len(codes) :]
        outputs, robustness = outputs[: len(codes)], survived.reshape(-1, SLIPS).mean(axis=1)
        holds = goal.reached(outputs) & problem.allowed(codes)
        measures = np.column_stack([goal.scores(outputs), problem.plausibility(codes), robustness])
    results, start = [], 0
    for case, own in zip(cases, plans, strict=True):
        kept = start + np.flatnonzero(holds[start : start + len(own)])
        case.n_evaluations += len(own) + min(max(n_slips - SLIPS * start, 0), SLIPS * len(own))
        if len(own) and not holds[start]:
            case.proved = False
        if len(own) and not len(kept):
            case.status, case.reason = (
                "gave_up",
                "the plans found did not hold when the model was asked again",
            )
        results.append(_write_up(problem, case, codes[kept], measures[kept]))
        start += len(own)
    return results


def misjudged(problem: RecourseProblem, space: Space, states: Floats, slip: float) -> Floats:
    """The codes of `SLIPS` executions of each plan, with a normal error in every changed number."""
    mads = np.zeros(space.size)
    mads[: space.n_scales] = problem.limits.mads[space.columns]
    half = problem.rng(space.row, Purpose.SLIPS).standard_normal((SLIPS // 2, space.size))
    errors = np.concatenate([half, -half]) * slip * mads
    slipped = states[:, None] + errors * (states != space.origin)[:, None]
    return space.codes(space.snap(slipped.reshape(-1, space.size)))


def _write_up(problem: RecourseProblem, case: RowOutcome, plans: Floats, measures: Floats) -> Recourse:
    schema = problem.schema
    changes = tuple(_changes(problem, case.row, plan) for plan in plans)
    return Recourse(
        status=case.status,
        reason=case.reason,
        goal=problem.goal.describe(),
        feature_names=schema.names,
        values=tuple(
            column.value(code) for column, code in zip(schema.columns, case.row.tolist(), strict=True)
        ),
        prediction=case.prediction,
        changes=changes,
        costs=np.array([sum(change.cost for change in plan) for plan in changes]),
        scores=measures[:, 0],
        plausibility=measures[:, 1],
        robustness=measures[:, 2],
        proved_cheapest=case.proved and len(plans) > 0,
        n_evaluations=case.n_evaluations,
        build_plans=partial(_decode, schema, plans),
    )


def _decode(schema: Schema, plans: Floats) -> object:
    return schema.decode_in_own_order(plans.copy())


def _changes(problem: RecourseProblem, row: Floats, plan: Floats) -> tuple[Change, ...]:
    """The changed columns, costliest first."""
    limits = problem.limits
    costs = limits.column_costs(row[None], plan[None])[0]
    changes = []
    for j in np.flatnonzero(~same_codes(row, plan) & (row != plan)):
        column, ends = problem.schema.columns[j], (float(row[j]), float(plan[j]))
        on_a_scale = column.kind != "category" and np.isfinite(row[j])
        size = (ends[1] - ends[0]) / float(limits.mads[j]) if on_a_scale else None
        texts = [column.text(end) for end in ends]
        if texts[0] == texts[1]:  # a change in a digit that is not usually shown
            texts = [str(column.value(end)) for end in ends]
        before, after = map(column.value, ends)
        changes.append(Change(column.name, before, after, texts[0], texts[1], float(costs[j]), size))
    return tuple(sorted(changes, key=lambda change: -change.cost))
