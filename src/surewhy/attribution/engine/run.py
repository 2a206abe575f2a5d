"""Explain every input of a request, on one process or several."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from surewhy.attribution.engine.request import Request, run_masked
from surewhy.attribution.engine.sampling import Finished, explain_input
from surewhy.attribution.estimators.estimator import Method
from surewhy.errors import PrecisionWarning, warn
from surewhy.progress import progress_bar
from surewhy.results.explanations import Explanations, Settings
from surewhy.results.provenance import versions
from surewhy.workers import map_rows

_MOST_JOURNAL_BYTES = 2**28


def explain_all(
    request: Request,
    masker: str,
    earlier: Sequence[Finished] | None,
    n_jobs: int | None,
    progress: bool | None,
) -> Explanations:
    """`masker` is the name to record. `earlier` holds each row's result so far, to continue from."""
    finished: dict[int, Finished] = {}
    n_rows, journal_bytes = len(request.bound), 0
    with progress_bar(n_rows, "row", progress) as bar:
        for row, (explanations, journal) in map_rows(
            partial(_explain_rows, request, earlier), n_rows, n_jobs
        ):
            journal_bytes += journal.outputs.nbytes
            finished[row] = (
                explanations,
                journal if journal_bytes <= _MOST_JOURNAL_BYTES else journal.emptied(),
            )
            bar.update()
    by_row, journals = zip(*(finished[row] for row in range(n_rows)), strict=True)
    settings = Settings(
        method=request.method.name,
        options=options_of(request.method),
        link=request.link,
        seed=request.seed,
        model=request.evaluator.model.name,
        masker=masker,
        masker_key=request.bound.key,
        versions=versions(),
        **asdict(request.stopping),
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
