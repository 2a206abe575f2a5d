"""Score a search's plans again, measure how they would fare in practice, and write them up."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from surewhy.arrays import Floats
from surewhy.recourse.problem import Purpose, RecourseProblem
from surewhy.recourse.space import Space
from surewhy.results.recourse import Change, Recourse, RecourseStatus
from surewhy.tables import Schema, same_codes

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


def appraise(problem: RecourseProblem, cases: list[RowOutcome], slip: float) -> list[Recourse]:
    """Every case's result. A plan that fails when the model is asked again is dropped."""
    scorer, goal = problem.scorer, problem.goal
    no_plans = np.empty((0, len(problem.schema.columns)))
    served = {case: (case.space, case.states) for case in cases if case.space and case.states is not None}
    plans = [served[case][0].codes(served[case][1]) if case in served else no_plans for case in cases]
    codes = np.concatenate(plans)
    holds, measures, n_slips = np.zeros(0, dtype=bool), np.empty((0, 3)), 0
    if len(codes):
        slips = [misjudged(problem, *pair, slip) for pair in served.values() if len(pair[1])]
        outputs = scorer.outputs(np.concatenate([codes, *slips]), needed=len(codes))
        survived = np.full(SLIPS * len(codes), np.nan)  # stays so past the deadline
        n_slips = len(outputs) - len(codes)
        survived[:n_slips] = goal.reached(outputs, with_margin=False)[len(codes) :]
        outputs, robustness = outputs[: len(codes)], survived.reshape(-1, SLIPS).mean(axis=1)
        holds = goal.reached(outputs) & scorer.allowed(codes)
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
