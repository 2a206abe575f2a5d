"""What a worker does with one chunk: explain the rows that it can, and encode the shard."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from surewhy.api.explain import explain
from surewhy.attribution.maskers.table import Table
from surewhy.batching.rows import Chunk, take_rows
from surewhy.batching.shard_files import EncodedShard, encode_shard
from surewhy.errors import InputError, ModelOutputError, PrecisionWarning
from surewhy.models import Model
from surewhy.results.explanations import Explanations
from surewhy.results.reason_style import ReasonStyle
from surewhy.tables import encode


class _ModelFailure(Exception):
    """The model raised. Any other error is a fault of the job, not of a row, and stops it."""


@dataclass(frozen=True, eq=False)
class ShardTask:
    model: Model
    masker: Table
    options: Mapping[str, Any]
    style: ReasonStyle

    def __call__(self, chunk: Chunk) -> EncodedShard:
        model = replace(self.model, function=partial(_guarded, self.model.function))
        parts: list[Explanations] = []
        errors: dict[int, str] = {}
        schema, background, codes = encode(self.masker.background, chunk.rows, fitted_on=model.columns)

        def explain_rows(rows: list[int]) -> None:
            inputs = take_rows(chunk.rows, rows)
            with warnings.catch_warnings(action="ignore", category=PrecisionWarning):  # the job warns once
                parts.append(explain(model, inputs, self.masker, n_jobs=1, progress=False, **self.options))

        def score_rows(rows: list[int]) -> None:
            """Most failures show on the row itself, which is far cheaper to find out."""
            model(schema.decode(codes[rows]))

        rows = list(range(len(chunk.rows)))
        for attempt in (score_rows, explain_rows):
            errors |= _failures(attempt, [row for row in rows if row not in errors])
        if errors:
            _check_model_works(model, schema.decode(background[:64].copy()))
        return encode_shard(chunk, _merged(parts) if parts else None, errors, self.style)


def _merged(parts: list[Explanations]) -> Explanations:
    """Without the model's outputs, which would be most of a shard."""
    return replace(
        parts[0],
        by_row=tuple(row for part in parts for row in part.by_row),
        journals=tuple(journal.emptied() for part in parts for journal in part.journals),
        background_outputs=None,
    )


def _check_model_works(model: Model, background: Any) -> None:
    """A model that has gone down must stop the job, not mark every row as failed."""
    try:
        model(background)
    except (_ModelFailure, ModelOutputError) as failure:
        raise InputError(
            f"The model now fails on the background too ({failure}), so the job has stopped. "
            "Finished shards are kept; run it again to resume."
        ) from failure


def _failures(attempt: Callable[[list[int]], None], rows: list[int]) -> dict[int, str]:
    """Halve the rows until those on which the model fails stand alone. The others are attempted in order."""
    try:
        if rows:
            attempt(rows)
    except (_ModelFailure, ModelOutputError) as failure:
        if len(rows) == 1:
            return {rows[0]: str(failure)}
        return _failures(attempt, rows[: len(rows) // 2]) | _failures(attempt, rows[len(rows) // 2 :])
    return {}


def _guarded(function: Callable[[Any], Any], batch: Any) -> Any:
    try:
        return function(batch)
    except MemoryError:
        raise
    except Exception as error:
        raise _ModelFailure(f"{type(error).__name__}: {error}") from error
