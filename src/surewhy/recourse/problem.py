"""A model, data, a goal and constraints, prepared once for any number of rows."""

import math
import time
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from surewhy.arrays import Floats
from surewhy.models import adapt
from surewhy.recourse.constraints import Constraints
from surewhy.recourse.limits import Limits
from surewhy.recourse.neighbours import Distances, Plausibility
from surewhy.recourse.outcome import WantedOutcome, set_goal
from surewhy.recourse.scorer import CandidateScorer
from surewhy.tables import Schema, encode

_SAMPLE = 1000


class Purpose(IntEnum):
    """Each use of randomness has its own stream."""

    SEARCH = 0
    SLIPS = 1
    AUDIT = 2


@dataclass(eq=False)
class RecourseProblem:
    schema: Schema
    limits: Limits
    scorer: CandidateScorer
    goal: WantedOutcome
    sample: Floats  # rows of the data, in random order
    examples: Floats  # those among them that reach the goal
    n_shared_evaluations: int
    seed: int

    @cached_property
    def distances(self) -> Distances:
        return Distances(self.limits)

    @cached_property
    def plausibility(self) -> Plausibility:
        return Plausibility(self.distances, self.sample)

    def rng(self, row: Floats, purpose: Purpose) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.schema.row_key(row), purpose])


def prepare(
    model: Any,
    inputs: Any,
    data: Any,
    *,
    target: Any,
    threshold: float | None,
    margin: float,
    constraints: Constraints | None,
    seed: int,
    batch_size: int | None,
) -> tuple[RecourseProblem, Floats]:
    """The problem, and the codes of `inputs`."""
    if constraints is None:
        constraints = Constraints()
    if not isinstance(constraints, Constraints):
        raise TypeError(f"constraints must be a surewhy.Constraints, not {type(constraints).__name__}.")
    if inputs is None:
        raise TypeError("inputs must be a table or one row, not None.")
    stop_at = time.time() + (constraints.deadline or math.inf)
    adapted = adapt(model, batch_size)
    schema, reference, rows = encode(data, inputs, argument="data", fitted_on=adapted.columns)
    limits = Limits(constraints, schema, reference)
    scorer = CandidateScorer(adapted, limits, stop_at)
    sample = reference[np.random.default_rng(seed).permutation(len(reference))[:_SAMPLE]]
    outputs = scorer.sample_outputs(sample)
    goal = set_goal(adapted, target, threshold, margin, outputs)
    examples = sample[: len(outputs)][goal.reached(outputs)]
    return RecourseProblem(schema, limits, scorer, goal, sample, examples, len(outputs), seed), rows
