"""Gather the solutions for all of a request's rows into one set of arrays."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from surewhy.arguments import TABLE_CELLS, USE_BATCH, check_limit
from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.engine.exact.enumeration import Enumeration
from surewhy.attribution.engine.exact.reading import Reading
from surewhy.attribution.engine.exact.solution import Solution, Solver
from surewhy.attribution.engine.request import Request, targets_and_outcomes
from surewhy.attribution.maskers.table import BoundTable
from surewhy.attribution.reading.answers import Answers
from surewhy.models.model import label_cutoff, outcome_among_classes, output_in_words, target_label
from surewhy.results.exact_rows import ExactRows
from surewhy.results.explanation import Explanation
from surewhy.results.provenance import answers_of
from surewhy.statistics.ranks import top_status
from surewhy.workers import map_items, progress_bar


@dataclass(frozen=True, eq=False)
class Solved:
    rows: ExactRows
    holds: Bools  # as in `Solution`
    jitter: Floats | None
    answers: Floats  # as in `Fingerprint`
    n_checked: int


def solve_rows(request: Request) -> Solved | None:
    """None unless every row may be exact."""
    bound = request.bound
    if not isinstance(bound, BoundTable) or not (
        solver := Reading.of(request, bound) or Enumeration.of(request, bound)
    ):
        return None
    whole = request.answers or Answers(
        bound,
        request.evaluator.model,
        request.read.reader if request.read and solver.route != "calls" else None,
    )
    n, kinds, rows = len(bound), _Kinds(request, solver), None
    holds, answers, jitter = np.zeros(n, bool), np.full(n, np.nan), None
    work = partial(_solve, request, solver, whole)
    with progress_bar(n, "row", request.options.progress) as bar:
        for at, columns, outcomes, own_answers, solution in map_items(work, solver.blocks(), solver.workers):
            if rows is None:
                shape = n, columns.shape[1]
                check_limit(
                    n * solution.values[0].size,
                    TABLE_CELLS,
                    "The result would have {} values",
                    USE_BATCH,
                )
                rows = np.empty((n, *solution.values.shape[1:])), np.empty(shape), np.empty(shape, np.int32)
            rows[0][at], rows[1][at] = solution.values, solution.predictions
            rows[2][at], holds[at], answers[at] = (
                kinds.of(columns, outcomes, solution),
                solution.holds,
                own_answers,
            )
            bar.update(len(columns))
            if (jitter := solution.jitter) is not None:
                holds[:] = False
                break
    assert rows is not None
    values, predictions, kind_of = rows
    exact = ExactRows(bound.inputs.take(None), values, predictions, tuple(kinds.found), kind_of)
    return Solved(exact, holds, jitter, answers, solver.n_checked)


def _solve(
    request: Request, solver: Solver, whole: Answers, rows: slice
) -> tuple[slice, Ints, list[Any], Floats, Solution]:
    block = whole.part(rows)
    columns, outcomes = targets_and_outcomes(
        request, block.outputs, block.labels if request.asks_predict else None
    )
    return (
        rows,
        columns,
        outcomes,
        answers_of(request.evaluator.model, block.outputs),
        solver.solve(block, columns),
    )


class _Kinds:
    """The explanations without features that `ExactRows` refers to."""

    def __init__(self, request: Request, solver: Solver) -> None:
        assert request.scored is not None
        self._options, self._link, self._solver = request.options, request.link, solver
        self._model = request.evaluator.model.having_seen(request.scored.outputs)
        self._numbers: dict[tuple[Any, ...], int] = {}
        self.found: list[Explanation] = []

    def of(self, columns: Ints, outcomes: list[Any], solution: Solution) -> Ints:
        """(rows, targets) numbers."""
        top, kind_of = self._options.top, np.empty(columns.shape, np.int32)
        scores = expit(solution.predictions) if self._link == "logit" else solution.predictions
        # The last two decide what `own_outcome` says.
        traits = (
            columns,
            solution.n_clipped,
            solution.predictions >= solution.bases,
            (scores > label_cutoff(self._model)) & self._model.multi_label,
        )
        for t in range(columns.shape[1]):
            tops = (
                [
                    top_status(row, 0 * row, None, top)
                    for row in solution.values[:, t, : self._solver.n_ranked]
                ]
                if top
                else [None] * len(columns)
            )
            keys = list(
                zip(
                    outcomes,
                    solution.spent.tolist(),
                    tops,
                    *(one[:, t].tolist() for one in traits),
                    strict=True,
                )
            )
            for key, row in dict(zip(keys, range(len(keys)), strict=True)).items():
                if self._numbers.setdefault(key, len(self.found)) == len(self.found):
                    self.found.append(
                        self._kind(key, scores[row, t], solution.predictions[row, t], solution.bases[row, t])
                    )
            kind_of[:, t] = list(map(self._numbers.__getitem__, keys))
        return kind_of

    def _kind(self, key: tuple[Any, ...], score: float, prediction: float, base: float) -> Explanation:
        likeliest, spent, top, column, n_clipped, *_ = key
        model, options, link, nothing = self._model, self._options, self._link, np.empty(0)
        outcome, classes = outcome_among_classes(model, column, score, likeliest)
        return Explanation(
            feature_names=(),
            feature_values=(),
            conditions=(),
            values=nothing,
            low=nothing,
            high=nothing,
            standard_error=nothing,
            base_value=float(base),
            prediction=float(prediction),
            n_evaluations=spent,
            status="exact",
            method=options.method.name,
            additive=True,
            target=target_label(model, column),
            output=output_in_words(model, column, link),
            confidence=options.confidence,
            dof=np.inf,
            correlation=None,
            forecast=np.zeros((2, 1)),
            top=options.top,
            top_status=top,
            n_clipped=n_clipped,
            outcome=outcome,
            classes=classes,
            decision=options.decision,
            route=self._solver.route,
        )
