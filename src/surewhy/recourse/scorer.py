"""Ask the model and the user's rules about candidate rows, for many searches at once."""

from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np

from surewhy.arrays import Bools, Floats
from surewhy.errors import InputError
from surewhy.models.evaluator import Evaluator, batch_capacity
from surewhy.models.scheduler import Task, run_tasks
from surewhy.recourse.column_limits import numbers
from surewhy.recourse.constraints import rule_name
from surewhy.recourse.limits import Limits
from surewhy.recourse.outcome import WantedOutcome

_Result = TypeVar("_Result")

# A search yields the codes of candidates, and is sent the matrix of their `Scores`.
Asking: TypeAlias = Task[Floats, _Result]


@dataclass(frozen=True)
class Scores:
    """What is known of some candidates. There are fewer than were asked about once time is up."""

    matrix: Floats  # one line per candidate

    @property
    def progress(self) -> Floats:
        return self.matrix[:, :2]

    @property
    def reached(self) -> Bools:
        return self.matrix[:, 2] > 0

    @property
    def allowed(self) -> Bools:
        return self.matrix[:, 3] > 0


@dataclass(frozen=True, eq=False)
class CandidateScorer:
    evaluator: Evaluator
    limits: Limits

    def outputs(self, codes: Floats, needed: int | None = None) -> Floats:
        return self.evaluator.on_rows(self.limits.schema, codes, needed)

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

    def scores(self, goal: WantedOutcome, codes: Floats, outputs: Floats) -> Floats:
        """The matrix of `Scores`, for as many rows as there are outputs."""
        if not len(outputs):
            return np.empty((0, 4))
        return np.column_stack(
            [goal.progress(outputs), goal.reached(outputs), self.allowed(codes[: len(outputs)])]
        )

    def run(self, goal: WantedOutcome, searches: list[Asking[_Result]]) -> list[_Result]:
        """Drive searches to their ends, with one call to the model for each round of them all."""

        def answer(parts: list[tuple[int, Floats]]) -> Floats:
            codes = np.concatenate([part for _, part in parts])
            return self.scores(goal, codes, self.outputs(codes, needed=0))

        results = dict(run_tasks(enumerate(searches), answer, batch_capacity(self.limits.schema.row_bytes)))
        return [results[i] for i in range(len(searches))]
