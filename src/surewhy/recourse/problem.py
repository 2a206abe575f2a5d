"""A model, data, a goal and constraints, prepared once for any number of rows."""

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from surewhy.arrays import Floats
from surewhy.recourse.candidates import CandidateScorer
from surewhy.recourse.limits import Limits
from surewhy.recourse.outcome import WantedOutcome, set_goal
from surewhy.tables import Schema
from surewhy.tables.encoding import Reference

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


@dataclass(eq=False)
class RecourseProblem:
    scorer: CandidateScorer
    goal: WantedOutcome
    sample: Floats  # rows of the data, in random order
    examples: Floats  # those among them that reach the goal
    n_shared_evaluations: int
    seed: int

    @classmethod
    def of(
        cls,
        scorer: CandidateScorer,
        data: Floats,
        known: Floats | None,
        target: Any,
        threshold: float | None,
        margin: float,
        seed: int,
    ) -> "RecourseProblem":
        """`known` holds the model's outputs for `data`, if it has been scored."""
        picked = np.random.default_rng(seed).permutation(len(data))[:_SAMPLE]
        sample = data[picked]
        outputs = _timely_outputs(scorer, sample) if known is None else known[picked]
        goal = set_goal(scorer.evaluator.model, target, threshold, margin, outputs)
        return cls(scorer, goal, sample, sample[: len(outputs)][goal.reached(outputs)], len(outputs), seed)

    @property
    def limits(self) -> Limits:
        return self.scorer.limits

    @property
    def schema(self) -> Schema:
        return self.limits.schema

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


def _timely_outputs(scorer: CandidateScorer, sample: Floats) -> Floats:
    """Outputs for as much of `sample` as a quarter of the time allows."""
    if scorer.evaluator.stop_at == math.inf:
        return scorer.outputs(sample)
    first = scorer.outputs(sample[: scorer.evaluator.affordable_rows()])
    size = scorer.evaluator.affordable_rows() // 2
    return scorer.outputs(sample[:size]) if size > len(first) else first
