"""Explain all rows of a table at once, from a model that has been read."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.engine.background_outputs import ScoredBackground
from surewhy.attribution.engine.links import apply_link
from surewhy.attribution.engine.read_model import Line, ReadModel
from surewhy.attribution.engine.request import Request, targets_and_outcomes
from surewhy.attribution.estimators.estimator import Method
from surewhy.attribution.estimators.shapley import Shapley
from surewhy.attribution.maskers.table import BoundTable
from surewhy.attribution.reading.answers import Answers
from surewhy.caching import Kept
from surewhy.models.model import (
    Model,
    label_cutoff,
    outcome_among_classes,
    output_in_words,
    target_label,
)
from surewhy.results.exact_rows import ExactRows
from surewhy.results.explanation import Explanation, Route
from surewhy.results.provenance import answers_of
from surewhy.statistics.ranks import TopStatus, top_status
from surewhy.workers import map_in_threads, progress_bar


@dataclass(frozen=True, eq=False)
class Solved:
    rows: ExactRows
    holds: Bools  # per row: the model answered as its reading does. The others must be sampled
    answers: Floats  # as in `Fingerprint`
    n_checked: int  # model inputs that belong to no row


def read_rows(request: Request) -> Solved | None:
    """None unless the model has been read, and adds up on the scale that is asked for."""
    read, bound, options = request.read, request.bound, request.options
    if read is None or not isinstance(bound, BoundTable) or not read.adds_up_on(request.link):
        return None
    kinds, values = _Kinds(request, read.reader.route), np.empty(0)
    parts: list[tuple[Floats, Ints, Bools, Floats]] = []
    with progress_bar(len(bound), "row", options.progress) as bar:
        for rows, block in (request.answers or Answers(bound, read.model, read.reader)).blocks():
            columns, outcomes = targets_and_outcomes(
                request, block.outputs, block.labels if request.asks_predict else None
            )
            values = values if parts else np.empty((len(bound), columns.shape[1], len(bound.donors)))
            predictions, bases, holds, spent = _read_block(read, block, columns, request, values[rows])
            kind_of = kinds.of(columns, outcomes, values[rows], predictions, bases, spent)
            parts.append((predictions, kind_of, holds, answers_of(read.model, block.outputs)))
            bar.update(len(columns))
    predictions, kind_of, holds, answers = map(np.concatenate, zip(*parts, strict=True))
    return Solved(
        ExactRows(bound.inputs.take(slice(None)), values, predictions, kinds.found(), kind_of),
        holds,
        answers,
        read.n_inputs,
    )


def _read_block(
    read: ReadModel, block: Answers, columns: Ints, request: Request, values: Floats
) -> tuple[Floats, Floats, Bools, int]:
    """Fills `values`. Returns the predictions, the base values, which rows hold, and each row's inputs."""
    reader, schema, codes = read.reader, block.bound.schema, block.bound.rows
    owners, link = reader.owners(schema, codes, block.matrix), request.link
    against, holds, spent = read.values(owners), np.ones(len(codes), bool), 1
    predictions, bases = np.zeros((2, *columns.shape))
    for column in np.unique(columns).tolist():
        at = rows, _ = np.nonzero(columns == column)
        if against is None or (line := read.line(column, link)) is None:
            holds[rows], values[at] = False, 0
            continue
        matrix = block.matrix if len(rows) == len(codes) else block.matrix[rows]
        of_rows = partial(against.values, score=line.score, n_features=values.shape[2])
        values[at] = own = line.slope * map_in_threads(of_rows, matrix, request.options.n_jobs) + 0.0  # no -0
        outputs, bases[at] = block.outputs[rows, column], read.base_value(line)
        summed, linked = bases[at] + own.sum(axis=1), apply_link(link, outputs)
        holds[rows] &= line.fits((summed - line.intercept) / line.slope, outputs)
        # A probability next to 0 or 1 has lost the digits of its log-odds, which the reading still has.
        predictions[at] = np.where(np.abs(linked - summed) <= line.tolerance, linked, summed)
        if not (line.is_sure and reader.by_column):
            agree, n_mixes = _mixes_agree(read, block, rows, owners, column, line)
            holds[rows], spent = holds[rows] & agree, 1 + n_mixes
    return predictions, bases, holds, spent


def _mixes_agree(
    read: ReadModel, block: Answers, rows: Ints, owners: Ints, column: int, line: Line
) -> tuple[Bools, int]:
    agree, schema, n_mixes = [], block.bound.schema, 0
    for part in read.reader.blocks(schema, len(rows), copies=16):
        matrix, outputs = read.mixes(schema, block.bound.rows[rows[part]], block.matrix[rows[part]], owners)
        fits = line.fits(read.reader.scores(matrix, line.score), outputs[:, column]).reshape(
            len(rows[part]), -1
        )
        agree.append(fits.all(axis=1))
        n_mixes = fits.shape[1]
    return np.concatenate(agree), n_mixes


class _Kinds:
    """The explanations without features that `ExactRows` refers to."""

    def __init__(self, request: Request, route: Route) -> None:
        assert request.scored is not None
        self._request, self._route = request, route
        self._model: Model = request.evaluator.model.having_seen(request.scored.outputs)
        self._numbers: dict[Any, int] = {}
        self._found: list[Explanation] = []

    def found(self) -> tuple[Explanation, ...]:
        return tuple(self._found)

    def of(
        self,
        columns: Ints,
        outcomes: list[Any],
        values: Floats,
        predictions: Floats,
        bases: Floats,
        spent: Any,
    ) -> Ints:
        """(rows, targets) numbers."""
        model, top, kind_of = self._model, self._request.options.top, np.empty(columns.shape, np.int32)
        spent, above = np.broadcast_to(spent, len(columns)).tolist(), predictions >= bases
        for t in range(columns.shape[1]):
            tops: list[Any] = (
                [top_status(row, 0 * row, None, top) for row in values[:, t]]
                if top
                else [None] * len(columns)
            )
            labelled = (predictions[:, t] > self._label_cutoff) & model.multi_label
            keys = list(
                zip(
                    columns[:, t].tolist(),
                    outcomes,
                    spent,
                    tops,
                    above[:, t].tolist(),
                    labelled.tolist(),
                    strict=True,
                )
            )
            for key, row in dict(zip(keys, range(len(keys)), strict=True)).items():
                if self._numbers.setdefault(key, len(self._found)) == len(self._found):
                    self._found.append(
                        self._kind(
                            key[0], outcomes[row], spent[row], tops[row], predictions[row, t], bases[row, t]
                        )
                    )
            kind_of[:, t] = list(map(self._numbers.__getitem__, keys))
        return kind_of

    @property
    def _label_cutoff(self) -> float:
        return 0.0 if self._request.link == "logit" else label_cutoff(self._model)

    def _kind(
        self, column: int, likeliest: Any, spent: int, top: TopStatus | None, prediction: float, base: float
    ) -> Explanation:
        model, options, link, nothing = self._model, self._request.options, self._request.link, np.empty(0)
        outcome, classes = outcome_among_classes(
            model, column, expit(prediction) if link == "logit" else prediction, likeliest
        )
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
            outcome=outcome,
            classes=classes,
            decision=options.decision,
            route=self._route,
        )


def read_for(method: Method, scored: ScoredBackground, bound: BoundTable, kept: Kept) -> ReadModel | None:
    """The model as it is read against this background, if the method may use that."""
    if not (isinstance(method, Shapley) and method.read):
        return None
    return kept(("read", bound.donors.key), partial(ReadModel.of, scored, bound.schema, bound.donors))
