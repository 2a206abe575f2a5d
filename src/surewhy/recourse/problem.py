"""A model, data, a goal and constraints, prepared once for any number of rows."""

from copy import copy
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from surewhy.arrays import Bools, Floats
from surewhy.caching import Kept
from surewhy.decision import Decision, check_decision
from surewhy.errors import InputError
from surewhy.models.decision_rule import DecisionRule, rule_of_decision, rule_of_target, with_margin
from surewhy.models.evaluator import Evaluator, batch_capacity
from surewhy.models.model import Model
from surewhy.models.scheduler import run_tasks
from surewhy.recourse.candidates import Asking
from surewhy.recourse.constraints import rule_name
from surewhy.recourse.limits import Limits
from surewhy.results.provenance import Fingerprint
from surewhy.tables.encoding import Reference
from surewhy.tables.feature_rows import row_key

_Result = TypeVar("_Result")

_SAMPLE = 1000
_NEIGHBOURS = 5
_MOST_ROWS = 300


class Purpose(IntEnum):
    """Each use of randomness has its own stream."""

    SEARCH = 0
    SLIPS = 1
    AUDIT = 2
    OVERSHOOTS = 3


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


@dataclass(frozen=True)
class Aim:
    """What plans should reach, as the user put it."""

    decision: Decision | None
    target: Any = None
    threshold: float | None = None
    margin: float = 0.0

    def __post_init__(self) -> None:
        if check_decision(self.decision) and (self.target is not None or self.threshold is not None):
            raise InputError("Give decision, or else target and threshold: both say which outcome is wanted.")

    def rule(self, model: Model, outputs: Floats) -> DecisionRule:
        if self.decision is None:
            return rule_of_target(self.target, self.threshold, model, outputs)
        return rule_of_decision(self.decision, model, outputs)


class RecourseProblem:
    def __init__(
        self,
        evaluator: Evaluator,
        limits: Limits,
        data: Floats,
        known: Floats | None,
        aim: Aim,
        seed: int,
        kept: Kept,
    ) -> None:
        """`known` holds the outputs for `data`, if it has been scored."""
        self.evaluator, self.limits, self.schema, self.seed = evaluator, limits, limits.schema, seed
        picked = np.random.default_rng(seed).permutation(len(data))[:_SAMPLE]
        self.sample = data[picked]
        self.sample_outputs = outputs = self._timely_outputs() if known is None else known[picked]
        scored, goal = self.sample[: len(outputs)], aim.rule(evaluator.model, outputs)
        self.n_shared_evaluations = len(outputs) * (1 + bool(goal.predict))
        if goal.predict:
            predicted = kept(
                ("predicted", seed, len(scored)), partial(evaluator.predict_rows, self.schema, scored)
            )
            goal = goal.following(predicted, outputs, evaluator.model)
        self.goal = with_margin(goal, aim.margin)
        self.examples = scored[self.goal.reached(outputs)]
        # Where the scores give the model's every label, its `predict` need only confirm the plans.
        self.asks_predict = goal.predict == "differs"

    def variant(self, **changes: Any) -> "RecourseProblem":
        """With another `goal`, `limits` or `asks_predict`."""
        other = copy(self)
        vars(other).update(changes)
        return other

    def approved(self, codes: Floats, outputs: Floats | None = None) -> Bools:
        """Whether the rows get the favourable outcome, by the model's own `predict` where that decides."""
        if self.goal.predict and (predicted := self.evaluator.predict_rows(self.schema, codes)) is not None:
            return self.goal.by_label(predicted)
        return self.goal.by_score(self.outputs(codes) if outputs is None else outputs)

    def is_there(self, codes: Floats, outputs: Floats) -> Bools:
        """Whether the rows need no plan."""
        approved = self.approved(codes, outputs)
        return approved & self.goal.by_score(outputs, self.goal.margin) if self.goal.margin else approved

    def scores(self, codes: Floats) -> Floats:
        """Per candidate: the goal's two `progress` columns, whether it is reached, allowed, and approved.

        Past the deadline there are fewer lines than candidates.
        """
        codes, complete = self.limits.derived.updated(codes)
        if not len(outputs := self.outputs(codes, needed=0)):
            return np.empty((0, 5))
        codes, reached = codes[: len(outputs)], self.goal.reached(outputs)
        approved = self.approved(codes, outputs) if self.asks_predict else self.goal.by_score(outputs)
        # A veto by `predict` counts as a broken rule, which a search tries to mend by another change.
        allowed = self.allowed(codes) & complete[: len(codes)] & (approved | ~reached)
        return np.column_stack([self.goal.progress(outputs), reached, allowed, approved])

    def outputs(self, codes: Floats, needed: int | None = None) -> Floats:
        return self.evaluator.on_rows(self.schema, codes, needed)

    def allowed(self, codes: Floats) -> Bools:
        """Whether each row obeys the rules that link columns."""
        schema, allowed = self.limits.schema, np.ones(len(codes), dtype=bool)
        for a, b in self.limits.at_most:
            allowed &= ~(schema.columns[a].numbers(codes[:, a]) > schema.columns[b].numbers(codes[:, b]))
        for j in self.limits.derived.rules:
            allowed &= ~(np.abs(self.limits.by_column[j].clip(codes[:, j]) - codes[:, j]) > 0)
        for rule in self.limits.constraints.rules:
            answer = np.asarray(rule(schema.decode(codes.copy())))
            if answer.shape != allowed.shape or answer.dtype != bool:
                raise InputError(
                    f"The rule {rule_name(rule)!r} returned shape {answer.shape} and dtype {answer.dtype} "
                    f"for {len(codes)} rows. It must return True or False for each, missing values or not."
                )
            allowed &= answer
        return allowed

    def run(self, searches: list[Asking[_Result]]) -> list[_Result]:
        """Drive searches to their ends, with one call to the model for each round of them all."""

        def answer(parts: list[tuple[int, Floats]]) -> Floats:
            return self.scores(np.concatenate([part for _, part in parts]))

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

    def fingerprint(self) -> Fingerprint:
        return Fingerprint.of_rows(self.evaluator.model, self.schema, self.sample, self.sample_outputs)

    def rng(self, row: Floats, purpose: Purpose) -> np.random.Generator:
        return np.random.default_rng([self.seed, row_key(self.schema.columns, row), purpose])

    def _timely_outputs(self) -> Floats:
        """Outputs for as much of the sample as a quarter of the time allows."""
        first = self.outputs(self.sample[: self.evaluator.affordable_rows()])
        size = min(self.evaluator.affordable_rows() // 2, len(self.sample))
        return self.outputs(self.sample[:size]) if size > len(first) else first
