"""Send a batch as several requests at once, each counted, retried, and handed on as soon as it returns."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import BoundedSemaphore, Event, Lock
from typing import Any, TypeAlias

from surewhy.errors import CallLimitError
from surewhy.models.evaluator import one_line_each
from surewhy.models.remote.batches import take
from surewhy.models.remote.retries import Retrier
from surewhy.models.remote.store import AnswerLine, AnswerStore

# Is given some positions among those sent, their answers, and the names of the outputs.
Receiver: TypeAlias = Callable[[range, list[AnswerLine], list[Any] | None], None]

# By default a request holds this share of the run so far, so eight of them in flight put 2% of it at risk.
_SHARE_PER_REQUEST = 1 / 400
_FEWEST_ROWS, _MOST_ROWS = 8, 1_000  # a text or an image is dear enough to go alone


class Sender:
    def __init__(
        self, store: AnswerStore, concurrency: int, retries: int, max_rows: int | None, max_calls: int | None
    ) -> None:
        self.store, self.concurrency, self.max_rows, self.max_calls = store, concurrency, max_rows, max_calls
        self._retrier, self._connections = Retrier(retries), BoundedSemaphore(concurrency)

    def __reduce__(self) -> tuple[Any, ...]:
        return Sender, (self.store, self.concurrency, self._retrier.retries, self.max_rows, self.max_calls)

    def split(self, batch: Any, n_sent: int, n_answered: int, whole: bool) -> list[range]:
        """Into requests. `n_answered` counts the run so far. A `whole` batch is split only at a limit."""
        most = min(self.max_rows or _MOST_ROWS, self.max_calls or n_sent)
        fewest = 1 if isinstance(batch, list | tuple) or len(batch.shape) != 2 else _FEWEST_ROWS
        parts, start = [], 0
        while start < n_sent:
            size = math.ceil(n_sent / self.concurrency)
            if self.max_rows is None:
                size = min(size, int((n_answered + start) * _SHARE_PER_REQUEST))
            parts.append(range(n_sent)[start : start + (most if whole else min(max(size, fewest), most))])
            start = parts[-1].stop
        return parts

    def send(
        self,
        call: Callable[[Any], Any],
        batch: Any,
        places: Sequence[int],
        parts: list[range],
        receive: Receiver,
    ) -> None:
        """After a failure no request starts, and those under way are still received."""
        stopped, reading = Event(), Lock()
        failures: list[BaseException] = []

        def attempt(part: range) -> None:
            with reading:  # taken anew for each try, as a model may overwrite its batch
                inputs = take(batch, places[part.start : part.stop])
            with self._connections:
                if stopped.is_set():
                    return
                self._charge(len(part))
                returned = call(inputs)
            lines = one_line_each(inputs, len(part), returned).tolist()
            receive(part, lines, list(returned.columns) if hasattr(returned, "columns") else None)

        def request(part: range) -> None:
            try:
                if not stopped.is_set():
                    self._retrier.run(lambda: attempt(part), stopped)
            except BaseException as error:
                failures.append(error)
                stopped.set()

        with ThreadPoolExecutor(self.concurrency) as pool:
            try:
                # With one connection, a function that is tied to its thread stays on it.
                list((map if self.concurrency == 1 else pool.map)(request, parts))
            finally:
                stopped.set()  # also on Ctrl-C
        if failures:
            raise failures[0]

    def _charge(self, calls: int) -> None:
        if self.store.charge(calls, self.max_calls):
            return
        remedy = (
            "This Remote keeps the answers while it lives, so raise its max_calls and call again. "
            "With cache (--cache) they would outlast the process."
            if self.store.is_temporary
            else f"The answers are kept in {self.store.path}, so run again, or raise max_calls, to go on."
        )
        raise CallLimitError(
            f"The model has had {self.store.calls:,} calls, and {calls:,} more would pass "
            f"max_calls={self.max_calls:,}. {remedy}"
        )
