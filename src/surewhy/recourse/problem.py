"""A model, data, a goal and constraints, prepared once for any number of rows."""

from collections.abc import Callable
from enum import IntEnum
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np

from surewhy.arrays import Bools, Floats
from surewhy.errors import InputError
from surewhy.models.evaluator import Evaluator, batch_capacity
from surewhy.models.model import Model
from surewhy.models.scheduler import run_tasks
from surewhy.recourse.candidates import Asking
from surewhy.recourse.constraints import rule_name
from surewhy.recourse.limits import Limits, numbers
from surewhy.recourse.outcome import WantedOutcome
from surewhy.tables.encoding import Reference

_Result = TypeVar("_Result")
Aim: TypeAlias = Callable[[Model, Floats], WantedOutcome]

_SAMPLE = 1000
_NEIGHBOURS = 5
_MOST_ROWS = 300


class Purpose(IntEnum):
    """Each use of randomness has its own stream."""

    SEARCH = 0
    SLIPS = 1
    AUDIT = 2


class Distances:
    """The default cost of turning one row into another, with missing against present counted as 1."""

    def __init__(self, limits: Limits) -> None:
        self._is_category, self._mads = limits.is_category, limits.mads

    def __call__(self, rows: Floats, others: Floats) -> Floats:
        from scipy.spatial.distance import cdist

        plain = ~self._is_category & np.isfinite(rows).all(axis=0) & np.isfinite(others).all(axis=0)
        mads = self._mads[plain]
        distances = np.zeros((len(rows), len(others)))
        if plain.any():
            distances += cdist(rows[:, plain] / mads, others[:, plain] / mads, "cityblock")
        for j in np.flatnonzero(~plain):
            ours, theirs = rows[:, j, None], others[:, j]
            if self._is_category[j]:
                distances += ours != theirs
            else:
                ours, theirs = (np.where(np.isfinite(side), side, np.nan) for side in (ours, theirs))
                gaps = np.abs(ours - theirs) / self._mads[j]
                distances += np.where(np.isnan(gaps), np.isnan(ours) != np.isnan(theirs), gaps)
        return np.round(distances, 9)  # the order of summing depends on the batch


class Plausibility:
    """The share of real rows that lie at least as far from their nearest neighbours as a plan does."""

    def __init__(self, distances: Distances, sample: Floats) -> None:
        self._distances, self._rows = distances, sample[:_MOST_ROWS]
        among = distances(self._rows, self._rows)
        self._real = np.sort(_isolation(np.sort(among, axis=1)[:, 1:])) if len(among) > 1 else np.zeros(1)

    def __call__(self, plans: Floats) -> Floats:
        isolation = _isolation(np.sort(self._distances(plans, self._rows), axis=1))
        return 1 - np.searchsorted(self._real, isolation) / len(self._real)


def _isolation(sorted_distances: Floats) -> Floats:
    return sorted_distances[:, :_NEIGHBOURS].mean(axis=1)


class RecourseProblem:
    def __init__(
        self, evaluator: Evaluator, limits: Limits, data: Floats, known: Floats | None, aim: Aim, seed: int
    ) -> None:
        """`known` holds the outputs for `data` if it has been scored. `aim` reads the goal against them."""
        self.evaluator, self.limits, self.schema, self.seed = evaluator, limits, limits.schema, seed
        picked = np.random.default_rng(seed).permutation(len(data))[:_SAMPLE]
        self.sample = data[picked]
        outputs = self._timely_outputs() if known is None else known[picked]
        self.goal, self.n_shared_evaluations = aim(evaluator.model, outputs), len(outputs)
        self.examples = self.sample[: len(outputs)][self.goal.reached(outputs)]

    def outputs(self, codes: Floats, needed: int | None = None) -> Floats:
        return self.evaluator.on_rows(self.schema, codes, needed)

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

    def scores(self, codes: Floats, outputs: Floats) -> Floats:
        """For each row that has outputs: the goal's two `progress` columns, `reached` and `allowed`."""
        if not len(outputs):
            return np.empty((0, 4))
        allowed = self.allowed(codes[: len(outputs)])
        return np.column_stack([self.goal.progress(outputs), self.goal.reached(outputs), allowed])

    def run(self, searches: list[Asking[_Result]]) -> list[_Result]:
        """Drive searches to their ends, with one call to the model for each round of them all."""

        def answer(parts: list[tuple[int, Floats]]) -> Floats:
            codes = np.concatenate([part for _, part in parts])
            return self.scores(codes, self.outputs(codes, needed=0))

        results = dict(run_tasks(enumerate(searches), answer, batch_capacity(self.schema.row_bytes)))
        return [results[i] for i in range(len(searches))]

    @cached_property
    def distances(self) -> Distances:
        return Distances(self.limits)

    @cached_property
    def plausibility(self) -> Plausibility:
        return Plausibility(self.distances, self.sample)

    def codes_of(self, table: Any) -> Floats:
        """Other rows, such as starts or another tool's plans. A level that the schema lacks is NaN."""
        own = Reference(self.schema.decode_in_own_order(self.sample[:1].copy()), "data")
        schema, _, codes = own.encode(table)
        for j, (theirs, ours) in enumerate(zip(schema.columns, self.schema.columns, strict=True)):
            if ours.kind == "category":
                places = {level: place for place, level in enumerate(ours.levels)}
                codes[:, j] = [places.get(theirs.value(code), np.nan) for code in codes[:, j]]
        return codes

    def rng(self, row: Floats, purpose: Purpose) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.schema.row_key(row), purpose])

    def _timely_outputs(self) -> Floats:
        """Outputs for as much of the sample as a quarter of the time allows."""
        first = self.outputs(self.sample[: self.evaluator.affordable_rows()])
        size = min(self.evaluator.affordable_rows() // 2, len(self.sample))
        return self.outputs(self.sample[:size]) if size > len(first) else first
