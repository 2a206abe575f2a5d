"""Take a block of rows from their predictions to their plans."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from surewhy.arrays import Floats
from surewhy.errors import InputError
from surewhy.recourse.candidates import Found, RowQueries, RowSearch
from surewhy.recourse.problem import RecourseProblem
from surewhy.recourse.space import NoRoom, Space
from surewhy.results.recourse import RecourseStatus

LEAST_SEARCH = 30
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
    firm: bool = False  # its plans are shown to survive slips and overshooting
    vetoed: bool = False  # the model's own `predict` denies a plan whose score is good enough

    @property
    def plans(self) -> Floats:
        """Their codes, with the derived columns as they are in the row."""
        if self.space is None or self.states is None:
            return np.empty((0, len(self.row)))
        return self.space.codes(self.states)


def blocks(rows: Sequence[int], n_columns: int) -> Iterator[list[int]]:
    """As many rows at a time as keep the model's batches large and memory small."""
    size = max(1, min(_MOST_ROWS, _MOST_CELLS // n_columns))
    return (list(rows[start : start + size]) for start in range(0, len(rows), size))


def search_budget(problem: RecourseProblem, count: int) -> int:
    """The model inputs that a row's search may spend, once those for checking its plans are set aside."""
    budget, checks = problem.limits.constraints.budget, (2 + count * (1 + SLIPS)) * (1 + problem.asks_predict)
    if budget is None:
        return max(20_000, 60 * len(problem.schema.columns)) + 2000 * count
    if budget < checks + LEAST_SEARCH:
        raise InputError(
            f"budget={budget} is too small to find and check {count} plans. "
            f"Give at least {checks + LEAST_SEARCH}, or lower count."
        )
    return max(budget - checks - (1 + count) * bool(problem.goal.predict), 0)


def solve(
    problem: RecourseProblem,
    rows: Floats,
    *,
    method: SearchMethod,
    count: int,
    starts: Floats | None,
    budgets: Sequence[int] | None = None,
) -> list[RowOutcome]:
    """`budgets` holds the model inputs that each row's search may spend."""
    goal, outputs = problem.goal, problem.outputs(rows)
    budgets = budgets or [search_budget(problem, count)] * len(rows)
    is_there, reached, rises = problem.is_there(rows, outputs), goal.reached(outputs), goal.must_rise(outputs)
    firsts = np.column_stack([goal.progress(outputs), reached, problem.allowed(rows) & ~reached])
    cases = [
        RowOutcome(row, float(score), n_evaluations=1 + bool(goal.predict))
        for row, score in zip(rows, goal.scores(outputs), strict=True)
    ]
    tasks: dict[RowOutcome, RowSearch] = {}
    for i, case in enumerate(cases):
        if is_there[i]:
            case.status, case.reason = "already_there", f"the row already has {goal.describe()}"
        elif problem.evaluator.out_of_time:
            case.reason = "the deadline passed before this row's turn"
        else:
            try:
                case.space = Space(problem.limits, case.row, 1 if rises[i] else -1)
                queries = RowQueries(case.space, firsts[i : i + 1], budgets[i], 1 + problem.asks_predict)
                tasks[case] = RowSearch(queries, None if starts is None else starts[i])
            except NoRoom as obstacle:
                case.status, case.reason = "none_exists", str(obstacle)
    founds = method(problem, list(tasks.values()), count) if tasks else []
    for (case, task), found in zip(tasks.items(), founds, strict=True):
        space = task.queries.space
        case.states, case.proved = found.states[space.costs(found.states) <= space.max_cost], found.proved
        case.n_evaluations += task.queries.spent * task.queries.price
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
