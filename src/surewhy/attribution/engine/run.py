"""Explain every input of a request, afresh or from an earlier result, on one process or several."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields, replace
from functools import partial
from typing import Any

from surewhy.attribution.engine.request import Request, run_masked
from surewhy.attribution.engine.sampling import Finished, explain_input
from surewhy.attribution.engine.stopping import StoppingRule
from surewhy.attribution.estimators.choice import METHODS
from surewhy.attribution.estimators.estimator import Method
from surewhy.attribution.maskers.masker import BoundMasker
from surewhy.errors import InputError, PrecisionWarning, warn
from surewhy.results.explanation import Explanation
from surewhy.results.explanations import Explanations, Settings
from surewhy.results.record import versions
from surewhy.workers import map_rows

_MOST_JOURNAL_BYTES = 2**28


def explain_all(request: Request, masker: str, earlier: Sequence[Finished] | None = None) -> Explanations:
    """`masker` is the name to record. `earlier` holds each row's result so far, to continue from."""
    finished: dict[int, Finished] = {}
    options, n_rows, journal_bytes = request.options, len(request.bound), 0
    work = partial(_explain_rows, request, earlier)
    for row, (targets, journal) in map_rows(work, n_rows, options.n_jobs, options.progress):
        journal_bytes += journal.outputs.nbytes
        finished[row] = targets, journal if journal_bytes <= _MOST_JOURNAL_BYTES else journal.emptied()
    by_row, journals = zip(*(finished[row] for row in range(n_rows)), strict=True)
    settings = Settings(
        method=options.method.name,
        options=options_of(options.method),
        link=options.link,
        seed=options.rng,
        model=request.evaluator.model.name,
        masker=masker,
        masker_key=request.bound.key,
        versions=versions(),
        **{one.name: getattr(options, one.name) for one in fields(StoppingRule)},
    )
    return Explanations(by_row, settings, journals, request.scored.outputs if request.scored else None)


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
