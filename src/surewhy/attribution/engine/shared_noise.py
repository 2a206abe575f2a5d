"""Let every input of a call take in the randomness that any of them has shown."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from surewhy.attribution.engine.request import Finished, Request, run_masked
from surewhy.attribution.engine.sampling import explain_input
from surewhy.attribution.engine.stopping import StoppingRule
from surewhy.results.explanation import Explanation
from surewhy.statistics.intervals import quantile
from surewhy.statistics.repeated_outputs import noise_error


def with_shared_noise(request: Request, finished: list[Finished]) -> list[Finished]:
    """Rows that saw no noise get wider intervals. Without a budget, they go on until the goal is met."""
    seen = defaultdict[Any, list[float]](list)
    for one in (one for targets, _ in finished if any(t.noise for t in targets) for one in targets):
        seen[one.target].append(one.noise**2)
    quiet = [row for row, (targets, _) in enumerate(finished) if not any(one.noise for one in targets)]
    if not seen or not quiet:
        return finished
    variances, other = {target: np.mean(all_) for target, all_ in seen.items()}, max(map(max, seen.values()))
    again: dict[int, Finished] = {}
    for row in quiet:
        targets, journal = finished[row]
        jitter = np.array([variances.get(one.target, other) for one in targets])
        targets = tuple(map(partial(_widened, request.options), targets, jitter))
        finished[row] = targets, replace(journal, jitter=jitter)
        if targets[0].status == "budget_exhausted" and request.options.budget is None:
            again[row] = finished[row]
    tasks = ((row, explain_input(request, row, earlier)) for row, earlier in again.items())
    for row, redone in run_masked(request.bound, request.evaluator, tasks):
        finished[row] = redone
    return finished


def _widened(stopping: StoppingRule, one: Explanation, variance: float) -> Explanation:
    error = noise_error(variance)
    half_width = np.hypot(one.half_width, quantile(one.confidence, np.inf) * error)
    met = one.status != "budget_exhausted" and half_width.max(initial=0) <= (stopping.within or np.inf)
    met = met and (stopping.spends_budget or stopping.tolerates(error, np.abs(one.values).max(initial=0)))
    return replace(
        one,
        low=one.values - half_width,
        high=one.values + half_width,
        standard_error=np.hypot(one.standard_error, error),
        noise=float(np.sqrt(variance)),
        status=stopping.status_when_met if met else "budget_exhausted",
        top_status=one.top_status if met or not one.top else "open",
    )
