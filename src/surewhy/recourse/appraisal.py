"""Score a search's plans again, measure how they would fare in practice, and write them up."""

from functools import partial

import numpy as np

from surewhy.arrays import Floats
from surewhy.recourse.problem import Purpose, RecourseProblem
from surewhy.recourse.solving import SLIPS, RowOutcome
from surewhy.recourse.space import Space
from surewhy.results.recourse import Bound, Change, Recourse
from surewhy.tables.columns import same_codes
from surewhy.tables.schema import Schema


def appraise(problem: RecourseProblem, cases: list[RowOutcome], slip: float) -> list[Recourse]:
    """Every case's result. A plan that fails when the model is asked again is dropped."""
    goal, plans = problem.goal, [case.plans for case in cases]
    codes, n_plans = np.concatenate(plans), sum(map(len, plans))
    holds, measures, n_slips = np.zeros(0, dtype=bool), np.empty((0, 3)), 0
    if n_plans:
        slips = [
            _misjudged(problem, case.row, own, slip)
            for case, own in zip(cases, plans, strict=True)
            if len(own)
        ]
        tried, complete = problem.limits.derived.updated(np.concatenate([codes, *slips]))
        outputs, codes = problem.outputs(tried, needed=n_plans), tried[:n_plans]
        approved, n_slips = goal.by_score(outputs), len(outputs) - n_plans
        asked = len(outputs) if problem.asks_predict else n_plans
        approved[:asked] = problem.approved(tried[:asked], outputs[:asked])
        survived = np.full(SLIPS * n_plans, np.nan)  # stays so past the deadline
        survived[:n_slips] = approved[n_plans:]
        outputs, robustness = outputs[:n_plans], survived.reshape(-1, SLIPS).mean(axis=1)
        holds = goal.reached(outputs) & approved[:n_plans] & complete[:n_plans] & problem.allowed(codes)
        measures = np.column_stack([goal.scores(outputs), problem.plausibility(codes), robustness])
    results, start = [], 0
    for case, own in zip(cases, plans, strict=True):
        kept = start + np.flatnonzero(holds[start : start + len(own)])
        own_slips = min(max(n_slips - SLIPS * start, 0), SLIPS * len(own))
        case.n_evaluations += len(own) * (1 + bool(goal.predict)) + own_slips * (1 + problem.asks_predict)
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


def _misjudged(problem: RecourseProblem, row: Floats, plans: Floats, slip: float) -> Floats:
    """The codes of `SLIPS` executions of each plan, with a normal error in every changed number.

    They keep to the user's constraints, but not to the round numbers in which a plan is put.
    """
    space = Space(problem.limits, row)
    half, errors = (
        problem.rng(row, Purpose.SLIPS).standard_normal((SLIPS // 2, space.size)),
        np.zeros((SLIPS, len(row))),
    )
    errors[:, space.columns] = np.concatenate([half, -half])[:, : space.n_scales]
    slipped = plans[:, None] + errors * slip * problem.limits.mads * (plans != row)[:, None]
    return space.carried_out(slipped.reshape(-1, len(row)))


def _write_up(problem: RecourseProblem, case: RowOutcome, plans: Floats, measures: Floats) -> Recourse:
    schema = problem.schema
    described = [_changes(problem, case.row, plan, case.firm) for plan in plans]
    derived = {schema.names[j] for j in problem.limits.derived.rules}
    changes = tuple(tuple(one for one in plan if one.feature not in derived) for plan in described)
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
        consequences=tuple(tuple(one for one in plan if one.feature in derived) for plan in described),
        build_plans=partial(_decode, schema, plans),
    )


def _decode(schema: Schema, plans: Floats) -> object:
    return schema.decode_in_own_order(plans.copy())


def _changes(problem: RecourseProblem, row: Floats, plan: Floats, firm: bool) -> tuple[Change, ...]:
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
        is_derived = j in limits.derived.rules
        if is_derived and size is not None and abs(size) < 1e-9:
            continue
        worded = firm and size and column.kind == "number" and not is_derived
        bound: Bound = None if not worded else "at least" if ends[1] > ends[0] else "at most"
        changes.append(Change(column.name, before, after, texts[0], texts[1], float(costs[j]), size, bound))
    return tuple(sorted(changes, key=lambda change: -change.cost))
