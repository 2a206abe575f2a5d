"""Any recourse search as a function from rows and starts to checked costs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from surewhy.arrays import Floats
from surewhy.errors import InputError
from surewhy.recourse.problem import RecourseProblem
from surewhy.recourse.solving import SearchMethod, blocks, solve
from surewhy.results.recourse import Counterfactuals

# From the rows and where to start, to each row's cheapest plan. A row without one comes back as it was.
Planner = Callable[[Floats, Floats | None], Floats]


@dataclass(frozen=True)
class CheckedPlans:
    plans: Floats
    costs: Floats  # NaN where the plan is missing or invalid


def checked(problem: RecourseProblem, rows: Floats, plans: Floats) -> CheckedPlans:
    """Whatever a search says of its plans, they count only if the model and the constraints agree."""
    limits = problem.limits
    valid = limits.obeyed(rows, plans)
    if valid.any():
        reached = problem.goal.reached(problem.scorer.outputs(plans[valid]))
        valid[valid] = reached & problem.scorer.allowed(plans[valid])
    return CheckedPlans(plans, np.where(valid, limits.column_costs(rows, plans).sum(axis=1), np.nan))


def own_planner(problem: RecourseProblem, method: SearchMethod, count: int) -> Planner:
    """One of surewhy's searches."""

    def plan(rows: Floats, starts: Floats | None) -> Floats:
        plans = rows.copy()
        for block in blocks(range(len(rows)), rows.shape[1]):
            begin = None if starts is None else starts[block]
            cases = solve(problem, rows[block], method=method, count=count, starts=begin)
            for i, case in zip(block, cases, strict=True):
                if case.space is not None and case.states is not None and len(case.states):
                    plans[i] = case.space.codes(case.states[:1])[0]
        return plans

    return plan


def users_planner(problem: RecourseProblem, search: Callable[[Any], Any]) -> Planner:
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
