"""Explain every input of a request, afresh or from an earlier result, on one process or several."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from surewhy.arguments import SAMPLED_BYTES, USE_BATCH, check_limit
from surewhy.arrays import Floats
from surewhy.attribution.engine.exact.rows import Solved, solve_rows
from surewhy.attribution.engine.request import Finished, Request, run_masked, targets_and_outcomes
from surewhy.attribution.engine.sampling import explain_input
from surewhy.attribution.engine.shared_noise import with_shared_noise
from surewhy.attribution.estimators.bayes import BayesLime, BayesShap
from surewhy.attribution.estimators.estimator import Method
from surewhy.attribution.estimators.shapley import Shapley
from surewhy.attribution.maskers.masker import BoundMasker
from surewhy.attribution.maskers.table import BoundTable
from surewhy.attribution.perturbations import Perturbations
from surewhy.attribution.reading.control import Controls
from surewhy.errors import PrecisionWarning, warn
from surewhy.models.evaluator import Evaluator, batch_capacity
from surewhy.models.model import Model
from surewhy.results.explanation import Explanation
from surewhy.results.explanations import Explanations, Journal, Settings
from surewhy.results.provenance import Fingerprint, versions
from surewhy.workers import map_rows

_MOST_JOURNAL_BYTES = 2**28
_WITNESSES = 500  # inputs in a result's fingerprint


class Explained(NamedTuple):
    by_row: Sequence[tuple[Explanation, ...]]
    journals: tuple[Journal, ...]
    answers: Floats  # as in `Fingerprint`
    n_checked: int  # model inputs that belong to no row


def explain_all(request: Request, masker: str, earlier: Sequence[Finished] | None = None) -> Explanations:
    """`masker` is the name to record. `earlier` holds each row's result so far, to continue from."""
    by_row, journals, answers, n_checked = explain_rows(request, earlier)
    model, bound, options = request.evaluator.model, request.bound, request.options
    settings = Settings(
        method=options.method.name,
        options=options_of(options.method),
        link=request.link,
        seed=options.rng,
        model=model.name,
        masker=masker,
        masker_key=request.bound.key,
        versions=versions(model, bound.schema if isinstance(bound, BoundTable) else None),
        decision=options.decision,
        **{name: getattr(options, name) for name in ("within", "top", "budget", "confidence")},
    )
    outputs = request.scored.outputs if request.scored else None
    repeated = request.scored.repeated if request.scored else None
    return Explanations(
        by_row,
        settings,
        journals,
        outputs,
        (),
        _fingerprint(request, journals, answers),
        (len(repeated[0]) if repeated else 0) + n_checked,
    )


def explain_rows(request: Request, earlier: Sequence[Finished] | None = None) -> Explained:
    """All at once where that is exact, and the others by sampling."""
    solved = None if earlier else solve_rows(request)
    if solved is not None and solved.holds.all():
        return Explained(solved.rows, (), solved.answers, solved.n_checked)
    by_row, journals = zip(
        *(_sample(request, earlier) if solved is None else _sample_rest(request, solved)), strict=True
    )
    return Explained(
        by_row, journals, np.array([one.answer for one in journals]), solved.n_checked if solved else 0
    )


def _sample(request: Request, earlier: Sequence[Finished] | None) -> list[Finished]:
    request, bound = _for_method(request), request.bound
    if isinstance(bound, BoundTable) and request.scored is not None:
        columns, _ = targets_and_outcomes(request, request.scored.outputs[:1], None)
        check_room(len(bound), len(bound.donors), columns.shape[1], request.options.method)
    if request.asks_predict:
        request = replace(request, predicted=own_predictions(bound, request.evaluator.model))
    if (
        request.read is not None
        and isinstance(bound, BoundTable)
        and isinstance(request.options.method, Shapley)
    ):
        request = replace(
            request,
            controls=Controls.of(request.read.reader, bound, request.read.n_outputs),
            read=None,
            answers=None,
        )
    return with_shared_noise(request, _sample_rows(request, earlier))


def check_room(n_rows: int, d: int, n_targets: int, method: Method) -> None:
    """A sampled row of a table keeps several arrays, its features in words, and its errors' correlations."""
    matrices = 2 * (d <= 256) + 8 * isinstance(method, BayesLime | BayesShap)
    most = max(SAMPLED_BYTES // (n_targets * (5_000 + 180 * d + matrices * d**2)), 1)
    check_limit(n_rows, most, "inputs has {} rows to sample", USE_BATCH)


def _sample_rest(request: Request, solved: Solved) -> list[Finished]:
    """The rows for which the model and its reading differ, or all where it has shown itself random."""
    bound = request.bound
    assert isinstance(bound, BoundTable)
    sampled = iter(
        _sample(
            replace(request, bound=bound.among(np.flatnonzero(~solved.holds)), jitter=solved.jitter), None
        )
    )
    return [
        (solved.rows[row], replace(Journal.of_exact(bound.inputs.key(row)), answer=solved.answers[row]))
        if holds
        else next(sampled)
        for row, holds in enumerate(solved.holds.tolist())
    ]


def _for_method(request: Request) -> Request:
    """LIME fills each feature from a row of its own, so it takes weights as repeated rows."""
    bound, scored = request.bound, request.scored
    if request.options.method.additive or not isinstance(bound, BoundTable) or bound.donors.weights is None:
        return request
    assert scored is not None
    rows, donors = bound.donors.resampled
    return replace(request, bound=BoundTable(bound.schema, donors, bound.rows), scored=scored.among(rows))


def _sample_rows(request: Request, earlier: Sequence[Finished] | None) -> list[Finished]:
    finished: dict[int, Finished] = {}
    options, n_rows, journal_bytes = request.options, len(request.bound), 0
    work = partial(_explain_rows, request, earlier)
    for row, (targets, journal) in map_rows(work, n_rows, options.n_jobs, options.progress):
        journal_bytes += journal.outputs.nbytes
        finished[row] = targets, journal if journal_bytes <= _MOST_JOURNAL_BYTES else journal.emptied()
    return [finished[row] for row in range(n_rows)]


def own_predictions(bound: BoundMasker, model: Model) -> list[Any] | None:
    """Each input's label by the model's own `predict`, which may have a cut-off that its scores hide."""
    evaluator, step, labels = Evaluator(model), batch_capacity(bound.input_bytes), []
    for start in range(0, len(bound) if model.predict else 0, step):
        if (part := evaluator.predict(_unmasked(bound, range(len(bound))[start : start + step]))) is None:
            return None
        labels += part.tolist()
    return labels or None


def _unmasked(bound: BoundMasker, rows: range) -> Any:
    if isinstance(bound, BoundTable):
        return bound.schema.decode(bound.rows[rows])
    return bound.render(
        [(row, Perturbations(np.ones((1, len(bound.instance(row).names)), bool))) for row in rows]
    )


def inputs_fingerprint(bound: BoundMasker, model: Model, answers: Floats) -> Fingerprint:
    answers = answers[:_WITNESSES]
    if isinstance(bound, BoundTable):
        rows = bound.schema.row_hashes(bound.rows[: len(answers)])
    else:
        rows = np.array([bound.instance(row).key for row in range(len(answers))], np.uint64)
    return Fingerprint(rows, answers, model.returns_labels, model.source)


def _fingerprint(request: Request, journals: Sequence[Journal], answers: Floats) -> Fingerprint:
    model, bound = request.evaluator.model, request.bound
    if not isinstance(bound, BoundTable) or request.scored is None:  # an image would be segmented again
        return Fingerprint(
            np.array([one.key for one in journals], np.uint64), answers, model.returns_labels, model.source
        )
    return request.scored.fingerprint(bound.schema, bound.donors) + inputs_fingerprint(bound, model, answers)


def options_of(method: Method) -> dict[str, Any]:
    return asdict(method)  # type: ignore[call-overload]


def _explain_rows(
    request: Request, earlier: Sequence[Finished] | None, rows: Sequence[int]
) -> Iterator[tuple[int, Finished]]:
    tasks = ((row, explain_input(request, row, earlier[row] if earlier else None)) for row in rows)
    return run_masked(request.bound, request.evaluator, tasks)


def warn_of_missed_precision(missed: int, n_rows: int, model: Model) -> None:
    if missed:
        remedy = "budget" if model.max_background is None else "budget, or for a table max_background,"
        warn(
            f"{missed:,} of {n_rows:,} rows ran out of budget before reaching the requested precision. "
            f"Their intervals still hold, and a larger {remedy} would narrow them.",
            PrecisionWarning,
        )
