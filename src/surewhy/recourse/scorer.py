"""Ask the model and the user's rules about candidate rows, for many searches at once."""

import math
import time
from collections.abc import Generator
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np

from surewhy.arrays import Bools, Floats
from surewhy.errors import InputError
from surewhy.models import Model, stack_outputs
from surewhy.recourse.column_limits import numbers
from surewhy.recourse.constraints import rule_name
from surewhy.recourse.limits import Limits
from surewhy.recourse.outcome import WantedOutcome

CELLS_PER_CALL = 2**21  # 16 MB of codes
_FIRST_TIMED_CALL = 16

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Scores:
    """What is known of some candidates. There are fewer than were asked about once time is up."""

    progress: Floats
    reached: Bools
    allowed: Bools

    def __getitem__(self, part: slice) -> "Scores":
        return Scores(self.progress[part], self.reached[part], self.allowed[part])


# A search yields the codes of candidates, and is sent the verdicts on them.
Asking: TypeAlias = Generator[Floats, Scores, _Result]


def together(searches: list[Asking[_Result]]) -> Asking[list[_Result]]:
    """Several searches as one, which asks all of their questions at once."""
    results: dict[int, _Result] = {}
    replies: dict[int, Scores | None] = dict.fromkeys(range(len(searches)))
    while True:
        asked: dict[int, Floats] = {}
        for i, reply in replies.items():
            try:
                asked[i] = next(searches[i]) if reply is None else searches[i].send(reply)
            except StopIteration as finished:
                results[i] = finished.value
        if not asked:
            return [results[i] for i in range(len(searches))]
        parts = list(asked.values())
        verdicts = yield parts[0] if len(parts) == 1 else np.concatenate(parts)
        replies, start = {}, 0
        for i, codes in asked.items():
            replies[i] = verdicts[start : start + len(codes)]
            start += len(codes)


class CandidateScorer:
    def __init__(self, model: Model, limits: Limits, stop_at: float = math.inf) -> None:
        self.model, self.limits, self.stop_at = model, limits, stop_at
        self._rows_per_call = max(1, CELLS_PER_CALL // len(limits.by_column))
        self._seconds_per_row = math.inf

    @property
    def out_of_time(self) -> bool:
        return time.time() >= self.stop_at

    def outputs(self, codes: Floats, at_least: int | None = None) -> Floats:
        """The model's outputs. With `at_least`, rows after so many are left out once the deadline passes."""
        parts: list[Floats] = []
        done, owed = 0, len(codes) if at_least is None else at_least
        while done < len(codes) and (done < owed or not self.out_of_time):
            started = time.time()
            size = min(max(self._timed_size(started), owed - done), self._rows_per_call)
            part = codes[done : done + size]
            parts.append(self.model(self.limits.schema.decode(part.copy())))
            self._seconds_per_row = (time.time() - started) / len(part)
            done += len(part)
        if len(parts) == 1:
            return parts[0]
        return stack_outputs(parts) if parts else np.empty((0, 0))

    def sample_outputs(self, sample: Floats) -> Floats:
        """Outputs for as much of `sample` as a quarter of the time allows."""
        if self.stop_at == math.inf:
            return self.outputs(sample)
        first = self.outputs(sample[:_FIRST_TIMED_CALL])
        size = self._timed_size(time.time()) // 2
        return self.outputs(sample[:size]) if size > len(first) else first

    def allowed(self, codes: Floats) -> Bools:
        """Whether each row obeys the rules that link columns."""
        schema, allowed = self.limits.schema, np.ones(len(codes), dtype=bool)
        for a, b in self.limits.at_most:
            allowed &= ~(numbers(schema.columns[a], codes[:, a]) > numbers(schema.columns[b], codes[:, b]))
        for rule in self.limits.constraints.rules:
            answer = np.asarray(rule(schema.decode(codes.copy())))
            if answer.shape != allowed.shape or answer.dtype != bool:
                raise InputError(
                    f"The rule {rule_name(rule)!r} returned shape {answer.shape} and dtype {answer.dtype} "
                    f"for {len(codes)} rows. It must return True or False for each, missing values or not."
                )
            allowed &= answer
        return allowed

    def verdicts(self, goal: WantedOutcome, codes: Floats) -> Scores:
        outputs = self.outputs(codes, at_least=0)
        if not len(outputs):
            return Scores(np.empty((0, 2)), np.empty(0, dtype=bool), np.empty(0, dtype=bool))
        return Scores(goal.progress(outputs), goal.reached(outputs), self.allowed(codes[: len(outputs)]))

    def run(self, goal: WantedOutcome, searches: list[Asking[_Result]]) -> list[_Result]:
        """Drive searches to their ends, with one call to the model for each round of them all."""
        joint = together(searches)
        try:
            codes = next(joint)
            while True:
                codes = joint.send(self.verdicts(goal, codes))
        except StopIteration as finished:
            return finished.value

    def _timed_size(self, now: float) -> int:
        """A call that should take at most half of the time left."""
        if self.stop_at == math.inf:
            return self._rows_per_call
        affordable = (self.stop_at - now) / 2 / max(self._seconds_per_row, 1e-9)
        return int(min(max(affordable, _FIRST_TIMED_CALL), self._rows_per_call))
