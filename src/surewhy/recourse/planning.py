"""Choose a search, then find and appraise every row's plans, on one process or several."""

from collections.abc import Iterator, Sequence
from typing import Any

from surewhy.arguments import check_choice
from surewhy.arrays import Floats
from surewhy.errors import InputError, require
from surewhy.models.model import Model
from surewhy.recourse.gradient.objectives import OBJECTIVES, GradientSearch
from surewhy.recourse.problem import RecourseProblem
from surewhy.recourse.query.search import query_search
from surewhy.recourse.solving import SearchMethod, appraise, blocks, search_budget, solve
from surewhy.results.record import versions
from surewhy.results.recourse import Counterfactuals, Recourse
from surewhy.workers import map_rows


def choose_search(model: Model, method: str | GradientSearch, target: Any) -> tuple[str, SearchMethod]:
    """A search's name and the function that runs it."""
    if not isinstance(method, GradientSearch):
        check_choice("method", method, ["query", *OBJECTIVES])
        if method == "query":
            return method, query_search
        method = GradientSearch(method)
    if isinstance(target, tuple | list):
        raise InputError(f"method={method.objective!r} aims at a class. Leave method out to aim at a range.")
    require("torch", "torch")
    from surewhy.recourse.gradient.search import gradient_method

    return method.name, gradient_method(model, method)


def plan_all(
    problem: RecourseProblem,
    rows: Floats,
    named_search: tuple[str, SearchMethod],
    count: int,
    starts: Any,
    slip: float,
    n_jobs: int | None,
    progress: bool | None,
) -> Counterfactuals:
    name, search = named_search
    search_budget(problem, count)  # too small a budget is refused before any worker starts
    start_codes = None if starts is None else problem.codes_of(starts)
    if start_codes is not None and len(start_codes) != len(rows):
        raise InputError(
            f"starts has {len(start_codes)} rows but inputs has {len(rows)}. Give one start for each."
        )

    def work(share: Sequence[int]) -> Iterator[tuple[int, Recourse]]:
        for block in blocks(share, rows.shape[1]):
            begin = None if start_codes is None else start_codes[block]
            cases = solve(problem, rows[block], method=search, count=count, starts=begin)
            yield from zip(block, appraise(problem, cases, slip), strict=True)

    results, goal = dict(map_rows(work, len(rows), n_jobs, progress)), problem.goal
    return Counterfactuals(
        rows=tuple(results[i] for i in range(len(rows))),
        goal=goal.describe(),
        target=goal.label,
        low=goal.low,
        high=goal.high,
        margin=goal.margin,
        slip=slip,
        method=name,
        constraints=problem.limits.constraints.to_mapping(),
        model_name=problem.evaluator.model.name,
        n_shared_evaluations=problem.n_shared_evaluations,
        seed=problem.seed,
        versions=versions(),
    )
