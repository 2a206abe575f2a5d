"""The public entry point for counterfactuals."""

from typing import Any

from surewhy.arguments import Seed, check_between, check_count, seed_from
from surewhy.progress import progress_bar
from surewhy.recourse.appraisal import appraise
from surewhy.recourse.constraints import Constraints
from surewhy.recourse.problem import prepare
from surewhy.recourse.solving import solve
from surewhy.results.provenance import versions
from surewhy.results.recourse import Counterfactuals, Recourse


def counterfactuals(
    model: Any,
    inputs: Any,
    data: Any,
    *,
    target: Any = None,
    threshold: float | None = None,
    count: int = 3,
    constraints: Constraints | None = None,
    margin: float = 0.0,
    slip: float = 0.05,
    rng: Seed = 0,
    batch_size: int | None = None,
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
    size = max(1, min(128, 4096 // rows.shape[1]))
    results: list[Recourse] = []
    with progress_bar(len(rows), "row", progress) as bar:
        for start in range(0, len(rows), size):
            block = rows[start : start + size]
            results += appraise(problem, solve(problem, block, count=count), slip)
            bar.update(len(block))
    goal = problem.goal
    return Counterfactuals(
        rows=tuple(results),
        goal=goal.describe(),
        target=goal.label,
        low=goal.low,
        high=goal.high,
        margin=goal.margin,
        slip=slip,
        method="query",
        constraints=problem.limits.constraints.to_mapping(),
        model_name=problem.judge.model.name,
        n_shared_evaluations=problem.n_shared_evaluations,
        seed=seed,
        versions=versions(),
    )
