"""The public entry point for counterfactuals."""

from collections.abc import Iterator, Sequence
from typing import Any

from surewhy.arguments import Seed, check_between, check_count, seed_from
from surewhy.arrays import Floats
from surewhy.errors import InputError
from surewhy.progress import progress_bar
from surewhy.recourse.appraisal import appraise
from surewhy.recourse.constraints import Constraints
from surewhy.recourse.gradient.objectives import GradientSearch
from surewhy.recourse.problem import prepare
from surewhy.recourse.solving import blocks, choose_method, search_budget, solve
from surewhy.results.provenance import versions
from surewhy.results.recourse import Counterfactuals, Recourse
from surewhy.tables import encode
from surewhy.workers import map_rows


def counterfactuals(
    model: Any,
    inputs: Any,
    data: Any,
    *,
    target: Any = None,
    threshold: float | None = None,
    count: int = 3,
    constraints: Constraints | None = None,
    method: str | GradientSearch = "query",
    starts: Any = None,
    margin: float = 0.0,
    slip: float = 0.05,
    rng: Seed = 0,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Counterfactuals:
    """Find the cheapest changes to each row of `inputs` that make `model` give the target.

    A plan's cost is the sum of |change| / MAD over its columns, with each column's median absolute deviation
    taken from `data` (1 where that is 0). A changed category, or a missing value filled in, costs 1. New
    values stay within the range and levels of `data` unless `constraints` says otherwise.

    The search uses only the model's outputs. Every plan is scored again before it is returned, and none of
    its changes can be dropped. A plan is the cheapest *found*; `proved_cheapest` says when it is more. Plans
    describe the model, not the world: they assume that the other columns stay as they are.

    target: a class label, by default the second of two; or `(low, high)` for a regressor, with None for
        an open end.
    threshold: the score that the class must reach. By default it must be the predicted class.
    count: how many plans to look for. None holds every change of a cheaper one.
    method: "query", or for a torch module one of the local searches "wachter", "sparse_wachter",
        "prototypes" and "dice", or a `GradientSearch`. Their plans obey the constraints but are not pruned.
    starts: a table like `inputs`. A gradient search runs from there; the default search runs from there as
        well as from the row. Costs are still measured from `inputs`.
    margin: how far past the threshold, or inside the range, a plan's score must be.
    slip: the standard deviation, in MADs, of the errors against which `robustness` is measured.

    >>> import numpy as np
    >>> data = np.random.default_rng(0).integers(0, 10, (200, 2))
    >>> points = lambda rows: rows @ [3, 1]
    >>> c = counterfactuals(points, [[2, 2]], data, target=(14, None))
    >>> c[0].status, c[0].plans[0].tolist()
    ('found', [4, 2])
    """
    count, slip, seed = check_count("count", count), check_between("slip", slip), seed_from(rng)
    name, search = choose_method(model, method, target)
    problem, rows = prepare(
        model,
        inputs,
        data,
        target=target,
        threshold=threshold,
        margin=margin,
        constraints=constraints,
        seed=seed,
        batch_size=batch_size,
    )
    search_budget(problem, count)  # too small a budget is refused before any worker starts
    start_codes = None if starts is None else _start_codes(data, starts, len(rows))

    def work(share: Sequence[int]) -> Iterator[tuple[int, Recourse]]:
        for block in blocks(share, rows.shape[1]):
            begin = None if start_codes is None else start_codes[block]
            cases = solve(problem, rows[block], method=search, count=count, starts=begin)
            yield from zip(block, appraise(problem, cases, slip), strict=True)

    results: dict[int, Recourse] = {}
    with progress_bar(len(rows), "row", progress) as bar:
        for i, result in map_rows(work, len(rows), n_jobs):
            results[i] = result
            bar.update()
    goal = problem.goal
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
        model_name=problem.scorer.model.name,
        n_shared_evaluations=problem.n_shared_evaluations,
        seed=seed,
        versions=versions(),
    )


def _start_codes(data: Any, starts: Any, n_rows: int) -> Floats:
    codes = encode(data, starts, argument="data")[2]
    if len(codes) != n_rows:
        raise InputError(f"starts has {len(codes)} rows but inputs has {n_rows}. Give one start for each.")
    return codes
