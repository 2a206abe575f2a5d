"""Everything that the inputs of one call share, and how their masks reach the model."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from surewhy.attribution.engine.background_outputs import ScoredBackground
from surewhy.attribution.engine.stopping import StoppingRule
from surewhy.attribution.estimators.estimator import Method
from surewhy.attribution.maskers.masker import BoundMasker
from surewhy.attribution.perturbations import Perturbations
from surewhy.models.evaluator import Evaluator, batch_capacity
from surewhy.models.scheduler import Task, run_tasks

_Result = TypeVar("_Result")

_MOST_ACTIVE = 256
_ACTIVE_CELLS = 2**24  # an active input holds about 14 bytes per cell of the background


@dataclass(frozen=True, eq=False)
class Request:
    bound: BoundMasker
    evaluator: Evaluator
    scored: ScoredBackground | None  # tables only
    method: Method
    stopping: StoppingRule
    target: Any
    link: str
    seed: int


def run_masked(
    bound: BoundMasker, evaluator: Evaluator, tasks: Iterable[tuple[int, Task[Perturbations, _Result]]]
) -> Iterator[tuple[int, _Result]]:
    """Run tasks that each ask about perturbations of one input, and yield (row, result) as they finish."""
    cells = 1 if bound.background is None else bound.background.codes.size
    most_active = min(max(_ACTIVE_CELLS // cells, 1), _MOST_ACTIVE)
    capacity = batch_capacity(bound.input_bytes)
    return run_tasks(tasks, lambda parts: evaluator(bound.render(parts)), capacity, most_active)
