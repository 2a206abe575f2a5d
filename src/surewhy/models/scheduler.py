"""Advance many explanations or searches together, so that the model sees few, large batches."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar, cast

from surewhy.arrays import Floats
from surewhy.models.evaluator import stack_outputs

_Queries = TypeVar("_Queries")
_Result = TypeVar("_Result")

# A task yields a batch of queries (anything with a length and slices) and is sent one line of answers each.
Task: TypeAlias = Generator[_Queries, Floats, _Result]


@dataclass(eq=False)
class _Running:
    row: int
    task: Generator[Any, Any, Any]
    parent: "_Running | None" = None
    children: "list[_Running]" = field(default_factory=list)
    queries: Any = None
    n_sent: int = 0
    answers: list[Floats] = field(default_factory=list)
    finished: bool = False
    result: Any = None


def together(tasks: list[Task[_Queries, _Result]]) -> Task[_Queries, list[_Result]]:
    """For a task to run others side by side: `results = yield from together(tasks)`."""
    return cast(list[_Result], (yield cast(_Queries, tasks))) if tasks else []


def run_tasks(
    tasks: Iterable[tuple[int, Task[_Queries, _Result]]],
    answer: Callable[[list[tuple[int, _Queries]]], Floats],
    capacity: int,
    most_active: float = math.inf,
) -> Iterator[tuple[int, _Result]]:
    """Yield each (row, result) as its task finishes.

    `answer` gets at most `capacity` queries, as (row, queries) parts. Tasks resume in the order in which they
    asked, so how the batches are cut changes no result.
    """
    waiting = iter(tasks)
    asking: deque[_Running] = deque()
    answered: deque[_Running] = deque()
    n_unsent = 0

    def resume(one: _Running, reply: Any) -> Iterator[tuple[int, _Result]]:
        nonlocal n_unsent
        try:
            one.queries = one.task.send(reply)
        except StopIteration as end:
            one.finished, one.result = True, end.value
        if not one.finished and isinstance(one.queries, list):
            one.children = [_Running(one.row, task, one) for task in one.queries]
            for child in one.children:
                yield from resume(child, None)
        elif not one.finished:
            one.n_sent, one.answers = 0, []
            asking.append(one)
            n_unsent += len(one.queries)
        elif one.parent is None:
            yield one.row, one.result
        elif all(child.finished for child in one.parent.children):
            yield from resume(one.parent, [child.result for child in one.parent.children])

    while True:
        # Queries are drawn only until the next batch is full, which bounds their memory.
        while n_unsent < capacity:
            if answered:
                one = answered.popleft()
                yield from resume(one, stack_outputs(one.answers))
            elif len(asking) < most_active and (fresh := next(waiting, None)):
                yield from resume(_Running(*fresh), None)
            else:
                break
        if not asking:
            return
        _send_batch(asking, answer, capacity)
        n_unsent = max(n_unsent - capacity, 0)
        while asking and asking[0].n_sent == len(asking[0].queries):
            answered.append(asking.popleft())


def _send_batch(
    asking: deque[_Running], answer: Callable[[list[tuple[int, Any]]], Floats], room: int
) -> None:
    parts = []
    for one in asking:
        if room:
            parts.append((one.row, one.queries[one.n_sent : one.n_sent + room]))
            room -= len(parts[-1][1])
    answers, start = answer(parts), 0
    for one, (_, part) in zip(asking, parts, strict=False):
        one.answers.append(answers[start : start + len(part)])
        one.n_sent += len(part)
        start += len(part)
