"""Explain every input of a request, afresh or from an earlier result, on one process or several."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from surewhy.arrays import Floats
from surewhy.attribution.engine.request import Request, run_masked
from surewhy.attribution.engine.sampling import Finished, explain_input
from surewhy.attribution.engine.stopping import StoppingRule
from surewhy.attribution.estimators.choice import METHODS
from surewhy.attribution.estimators.estimator import Method
from surewhy.attribution.maskers.masker import BoundMasker
from surewhy.attribution.maskers.table import BoundTable
from surewhy.attribution.perturbations import Perturbations
from surewhy.errors import InputError, PrecisionWarning, warn
from surewhy.models.evaluator import Evaluator, batch_capacity
from surewhy.models.model import Model
from surewhy.results.explanation import Explanation
from surewhy.results.explanations import Explanations, Journal, Settings
from surewhy.results.provenance import Fingerprint, versions
from surewhy.statistics.intervals import quantile
from surewhy.statistics.repeated_outputs import noise_error
from surewhy.workers import map_rows

_MOST_JOURNAL_BYTES = 2**28
_WITNESSES = 500  # rows of the background, and of the inputs, in a result's fingerprint


def explain_all(request: Request, masker: str, earlier: Sequence[Finished] | None = None) -> Explanations:
    """`masker` is the name to record. `earlier` holds each row's result so far, to continue from."""
    finished = _with_shared_noise(request, _sample_rows(request, earlier))
    by_row, journals = zip(*finished, strict=True)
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
        _fingerprint(request, journals),
        len(repeated[0]) if repeated else 0,
    )


def _sample_rows(request: Request, earlier: Sequence[Finished] | None) -> list[Finished]:
    finished: dict[int, Finished] = {}
    options, n_rows, journal_bytes = request.options, len(request.bound), 0
    work = partial(_explain_rows, request, earlier)
    for row, (targets, journal) in map_rows(work, n_rows, options.n_jobs, options.progress):
        journal_bytes += journal.outputs.nbytes
        finished[row] = targets, journal if journal_bytes <= _MOST_JOURNAL_BYTES else journal.emptied()
    return [finished[row] for row in range(n_rows)]


def _with_shared_noise(request: Request, finished: list[Finished]) -> list[Finished]:
    """Randomness that one row has shown is the model's, so the rows that saw none take it in too."""
    seen = defaultdict[Any, list[float]](list)
    for one in (one for targets, _ in finished if any(t.noise for t in targets) for one in targets):
        seen[one.target].append(one.noise**2)
    quiet = [row for row, (targets, _) in enumerate(finished) if not any(one.noise for one in targets)]
    if not seen or not quiet:
        return finished
    variances, other = {target: np.mean(all_) for target, all_ in seen.items()}, max(map(max, seen.values()))
    again: dict[int, Finished] = {}
    for row in quiet:
        targets, journal = finished[row]
        jitter = np.array([variances.get(one.target, other) for one in targets])
        targets = tuple(map(partial(_widened, request.options), targets, jitter))
        finished[row] = targets, replace(journal, jitter=jitter)
        if targets[0].status == "budget_exhausted" and request.options.budget is None:
            again[row] = finished[row]
    tasks = ((row, explain_input(request, row, earlier)) for row, earlier in again.items())
    for row, redone in run_masked(request.bound, request.evaluator, tasks):
        finished[row] = redone
    return finished


def _widened(stopping: StoppingRule, one: Explanation, variance: float) -> Explanation:
    error = noise_error(variance)
    half_width = np.hypot(one.half_width, quantile(one.confidence, np.inf) * error)
    met = one.status != "budget_exhausted" and half_width.max(initial=0) <= (stopping.within or np.inf)
    met = met and (stopping.spends_budget or stopping.tolerates(error, np.abs(one.values).max(initial=0)))
    return replace(
        one,
        low=one.values - half_width,
        high=one.values + half_width,
        standard_error=np.hypot(one.standard_error, error),
        noise=float(np.sqrt(variance)),
        status=stopping.status_when_met if met else "budget_exhausted",
        top_status=one.top_status if met or not one.top else "open",
    )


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


def _fingerprint(request: Request, journals: Sequence[Journal]) -> Fingerprint:
    model, bound, answers = request.evaluator.model, request.bound, np.array([one.answer for one in journals])
    if not isinstance(bound, BoundTable) or request.scored is None:  # an image would be segmented again
        return Fingerprint(
            np.array([one.key for one in journals], np.uint64), answers, model.returns_labels, model.source
        )
    outputs = request.scored.outputs[:_WITNESSES]
    return Fingerprint.of_rows(model, bound.schema, bound.donors.table.codes, outputs) + inputs_fingerprint(
        bound, model, answers
    )


def options_of(method: Method) -> dict[str, Any]:
    return asdict(method)  # type: ignore[call-overload]


def _explain_rows(
    request: Request, earlier: Sequence[Finished] | None, rows: Sequence[int]
) -> Iterator[tuple[int, Finished]]:
    tasks = ((row, explain_input(request, row, earlier[row] if earlier else None)) for row in rows)
    return run_masked(request.bound, request.evaluator, tasks)


def warn_of_missed_precision(missed: int, n_rows: int) -> None:
    if missed:
        warn(
            f"{missed:,} of {n_rows:,} rows ran out of budget before reaching the requested precision. "
            "Their intervals still hold, and a larger budget would narrow them.",
            PrecisionWarning,
        )


def earlier_rows(result: Explanations, bound: BoundMasker) -> list[Finished]:
    if bound.key != result.settings.masker_key:
        raise InputError(
            "masker differs from the one that made the result. Pass the same background and options."
        )
    if len(bound) != len(result):
        raise InputError(
            f"inputs has {len(bound)} rows but the result has {len(result)}. Pass the same inputs."
        )
    for row, journal in enumerate(result.journals):
        if journal.key != bound.instance(row).key:
            raise InputError(
                f"Row {row} of inputs is not the one that the result explains. Pass the same inputs."
            )
    return list(zip(result.by_row, result.journals, strict=True))


def recorded_method(settings: Settings, offered: Method) -> Method:
    """A result holds a method's name and options, never its code, so a user's own must be offered again."""
    if offered.name == settings.method and options_of(offered) == dict(settings.options):
        return offered
    if settings.method not in METHODS:
        raise InputError(
            f"The result was made by the method {settings.method!r} with {dict(settings.options)}, "
            "which is not one of surewhy's. Pass that object as method."
        )
    return METHODS[settings.method](**settings.options)


def presented_like(earlier: Explanations, refined: Explanations) -> Explanations:
    """With the earlier names, and the targets in the earlier order, which `for_target` may have changed."""

    def reordered(old: tuple[Explanation, ...], new: tuple[Explanation, ...]) -> tuple[Explanation, ...]:
        places = {one.target: place for place, one in enumerate(old)}
        return tuple(sorted(new, key=lambda one: places.get(one.target, 0)))

    by_row = tuple(map(reordered, earlier.by_row, refined.by_row))
    settings = replace(refined.settings, model=earlier.settings.model)
    return replace(refined, by_row=by_row, labels=earlier.labels, settings=settings)
