"""Advance many inputs together, so that the model sees few, large batches."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeAlias, TypeVar

from surewhy.arrays import Floats
from surewhy.attribution.maskers.masker import BoundMasker
from surewhy.attribution.perturbations import Perturbations
from surewhy.models import Model, stack_outputs

_Result = TypeVar("_Result")
# A task yields perturbations of its input and is sent the model's outputs for them.
Task: TypeAlias = Generator[Perturbations, Floats, _Result]

_BATCH_BYTES = 2**24
_MOST_INPUTS = 2**16
_MOST_ACTIVE = 256
_ACTIVE_CELLS = 2**24  # an active input holds about 14 bytes per cell of the background


@dataclass
class _Request(Generic[_Result]):
    row: int
    task: Task[_Result]
    perturbations: Perturbations
    sent: int = 0
    outputs: list[Floats] = field(default_factory=list)


def batch_capacity(bound: BoundMasker) -> int:
    return min(max(_BATCH_BYTES // bound.input_bytes, 1), _MOST_INPUTS)


def run(
    bound: BoundMasker, model: Model, tasks: Iterable[tuple[int, Task[_Result]]]
) -> Iterator[tuple[int, _Result]]:
    """Yield each (row, result) as its task finishes."""
    capacity, waiting = batch_capacity(bound), iter(tasks)
    cells = 1 if bound.background is None else bound.background.codes.size
    most_active = min(max(_ACTIVE_CELLS // cells, 1), _MOST_ACTIVE)
    queue: deque[_Request[_Result]] = deque()
    unsent = 0

    def advance(row: int, task: Task[_Result], outputs: Floats | None) -> Iterator[tuple[int, _Result]]:
        nonlocal unsent
        try:
            queue.append(_Request(row, task, next(task) if outputs is None else task.send(outputs)))
            unsent += len(queue[-1].perturbations)
        except StopIteration as finished:
            yield row, finished.value

    answered: deque[_Request[_Result]] = deque()
    while True:
        # Proposals are drawn only until the next batch is full, which bounds their memory.
        while unsent < capacity:
            if answered:
                request = answered.popleft()
                yield from advance(request.row, request.task, stack_outputs(request.outputs))
            elif len(queue) < most_active and (fresh := next(waiting, None)):
                yield from advance(*fresh, None)
            else:
                break
        if not queue:
            return
        _call_model(bound, model, queue, capacity)
        unsent = max(unsent - capacity, 0)
        while queue and queue[0].sent == len(queue[0].perturbations):
            answered.append(queue.popleft())


def _call_model(bound: BoundMasker, model: Model, queue: deque[_Request[_Result]], capacity: int) -> None:
    parts = []
    for request in queue:
        if capacity:
            part = request.perturbations[request.sent : request.sent + capacity]
            parts.append((request.row, part))
            capacity -= len(part)
    outputs, start = model(bound.render(parts)), 0
    for request, (_, part) in zip(queue, parts, strict=False):
        request.outputs.append(outputs[start : start + len(part)])
        request.sent += len(part)
        start += len(part)


def call_on_background(bound: BoundMasker, model: Model) -> Floats | None:
    outputs = [model(batch) for batch in bound.background_batches(batch_capacity(bound))]
    return stack_outputs(outputs) if outputs else None
