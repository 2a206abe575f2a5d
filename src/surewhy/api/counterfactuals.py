"""`counterfactuals`."""

from typing import Any

from surewhy.api.explainer import Explainer
from surewhy.arguments import Seed
from surewhy.attribution.maskers.table import PreparedTable, Table
from surewhy.decision import Decision
from surewhy.models.adapters import adapt
from surewhy.recourse.constraints import Constraints
from surewhy.recourse.gradient.objectives import GradientSearch
from surewhy.results.recourse import Counterfactuals


def counterfactuals(
    model: Any,
    inputs: Any,
    data: Any,
    *,
    decision: Decision | None = None,
    target: Any = None,
    threshold: float | None = None,
    count: int = 3,
    constraints: Constraints | None = None,
    practical: bool | None = None,
    method: str | GradientSearch = "query",
    starts: Any = None,
    margin: float = 0.0,
    slip: float = 0.05,
    rng: Seed = 0,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Counterfactuals:
    """Find the cheapest changes to each row of `inputs` that make `model` give the favourable outcome.

    A plan's cost is the sum of |change| / MAD over its columns, with each column's median absolute deviation
    taken from `data` (1 where that is 0). A changed category, or a missing value filled in, costs 1. New
    values stay within the range and levels of `data` unless `constraints` says otherwise.

    The search uses only the model's outputs. Every plan is scored again before it is returned.
    A plan is the cheapest *found*; `proved_cheapest` says when it is more. Plans
    describe the model, not the world: they assume that the other columns stay as they are.

    decision: which outcome is favourable. Either this or `target` must be given.
    target: the class to reach; or `(low, high)` for a regressor, with None for an open end.
    threshold: the score that the target must reach. By default the model's own `predict` must give it.
    practical: plans that a person can follow, which is the default under a `decision`. They are in round
        numbers, move no column against its overall trend in the model, and have room to spare. Each
        number is "at least" or "at most" once the plan has held with it overshot. Otherwise plans are
        the cheapest found, and lie on the cut-off.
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
    return data_explainer(model, data, batch_size).counterfactuals(
        inputs,
        decision=decision,
        target=target,
        threshold=threshold,
        count=count,
        constraints=constraints,
        practical=practical,
        method=method,
        starts=starts,
        margin=margin,
        slip=slip,
        rng=rng,
        n_jobs=n_jobs,
        progress=progress,
    )


def data_explainer(model: Any, data: Any, batch_size: int | None) -> Explainer:
    """For one call, whose messages speak of `data` and not of a background."""
    model = adapt(model, batch_size)
    return Explainer(
        model, PreparedTable(data if isinstance(data, Table) else Table(data), model, "data"), eager=False
    )
