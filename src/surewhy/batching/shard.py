"""One shard: explain the rows that can be, and write them as a Parquet table and as surewhy results."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

from surewhy.api.explainer import Explainer
from surewhy.atomic_writes import replacing
from surewhy.attribution.maskers.table import BoundTable
from surewhy.batching.rows import Chunk, take_rows
from surewhy.errors import InputError, ModelOutputError, require
from surewhy.files.writers import text_array
from surewhy.models.evaluator import Evaluator, raised_by_model
from surewhy.results import storage
from surewhy.results.explanations import Explanations
from surewhy.results.reasons import ReasonStyle, explanation_columns

# Parquet readers skip names that start with an underscore or a dot, so the folder reads as one table.
RESULTS = "_results"
_TEXT = ("id", "feature", "value", "condition", "target", "status", "reason", "error")
_WHOLE = ("row", "reason_rank")
_COLUMNS = (
    *("row", "id", "feature", "value", "attribution", "low", "high", "standard_error", "condition"),
    *("target", "prediction", "base_value", "status", "reason_rank", "reason", "error"),
)


@dataclass(frozen=True)
class EncodedShard:
    number: int
    n_rows: int
    table: bytes
    results: bytes


def shard_numbers(n_rows: int, shard_rows: int) -> range:
    return range(math.ceil(n_rows / shard_rows))


def table_path(folder: Path, number: int) -> Path:
    return folder / f"part-{number:06}.parquet"


def results_path(folder: Path, number: int) -> Path:
    return folder / RESULTS / f"part-{number:06}.surewhy"


def is_finished(folder: Path, number: int) -> bool:
    return table_path(folder, number).exists() and results_path(folder, number).exists()


def write_shard(folder: Path, shard: EncodedShard) -> None:
    """The table goes last, so whoever sees it finds the whole shard."""
    for path, content in (
        (results_path(folder, shard.number), shard.results),
        (table_path(folder, shard.number), shard.table),
    ):
        with replacing(path) as scratch:
            scratch.write_bytes(content)


def encode_shard(
    chunk: Chunk, result: Explanations | None, errors: dict[int, str], style: ReasonStyle
) -> EncodedShard:
    """`result` holds the chunk's rows that are not in `errors`, in order."""
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    explained = [row for row in range(len(chunk.rows)) if row not in errors]
    lines = {"row": []} if result is None else explanation_columns(result, style)
    lines["row"] = [explained[i] for i in lines["row"]]
    failed: dict[str, list[Any]] = {
        "row": list(errors),
        "status": ["failed"] * len(errors),
        "error": list(errors.values()),
    }
    tables = [_as_table(arrow, chunk, part) for part in (lines, failed)]
    table, results = BytesIO(), BytesIO()
    parquet.write_table(
        arrow.concat_tables(tables).sort_by("row"), table, compression="zstd", write_page_checksum=True
    )
    labels = tuple(chunk.label(row) for row in explained)
    storage.write(None if result is None else replace(result, labels=labels), results)
    return EncodedShard(chunk.number, len(chunk.rows), table.getvalue(), results.getvalue())


def _as_table(arrow: Any, chunk: Chunk, lines: dict[str, list[Any]]) -> Any:
    """Every shard has the same schema, whatever its rows hold."""
    places = lines["row"]
    lines = lines | {"row": [chunk.start + place for place in places]}
    if chunk.ids is not None:
        lines["id"] = [chunk.ids[place] for place in places]
    arrays = {}
    for name in _COLUMNS:
        cells = lines.get(name, [None] * len(places))
        if name in _TEXT:
            arrays[name] = text_array(cells)
        else:
            arrays[name] = arrow.array(cells, arrow.int64() if name in _WHOLE else arrow.float64())
    return arrow.table(arrays)


@dataclass(frozen=True, eq=False)
class ShardTask:
    explainer: Explainer
    style: ReasonStyle

    def __call__(self, chunk: Chunk) -> EncodedShard:
        parts: list[Explanations] = []
        errors: dict[int, str] = {}
        bound, evaluator = self.explainer.bind(chunk.rows), Evaluator(self.explainer.model)
        assert isinstance(bound, BoundTable)

        def score_rows(rows: list[int]) -> None:
            """Most failures show on the row itself, which is far cheaper to find out."""
            evaluator.on_rows(bound.schema, bound.rows[rows])

        def explain_rows(rows: list[int]) -> None:
            parts.append(
                self.explainer.explain_quietly(take_rows(chunk.rows, rows), n_jobs=1, progress=False)
            )

        rows = list(range(len(chunk.rows)))
        for attempt in (score_rows, explain_rows):
            errors |= _failures(attempt, [row for row in rows if row not in errors])
        # A model that has gone down must stop the job, not mark every row as failed.
        if errors and (
            failure := _failure(lambda: evaluator.on_rows(bound.schema, bound.donors.table.codes[:64]))
        ):
            raise InputError(
                f"The model now fails on the background too ({failure}), so the job has stopped. "
                "Finished shards are kept; run it again to resume."
            )
        return encode_shard(chunk, _merged(parts) if parts else None, errors, self.style)


def _merged(parts: list[Explanations]) -> Explanations:
    """Without the model's outputs, which would be most of a shard."""
    return replace(
        parts[0],
        by_row=tuple(row for part in parts for row in part.by_row),
        journals=tuple(journal.emptied() for part in parts for journal in part.journals),
        background_outputs=None,
    )


def _failures(attempt: Callable[[list[int]], None], rows: list[int]) -> dict[int, str]:
    """Halve the rows until those on which the model fails stand alone. The others are attempted in order."""
    if not rows or (failure := _failure(partial(attempt, rows))) is None:
        return {}
    if len(rows) == 1:
        return {rows[0]: failure}
    return _failures(attempt, rows[: len(rows) // 2]) | _failures(attempt, rows[len(rows) // 2 :])


def _failure(attempt: Callable[[], object]) -> str | None:
    """How the model failed, if it did. Any other error is a fault of the job, not of a row, and stops it."""
    try:
        attempt()
    except ModelOutputError as error:
        return str(error)
    except Exception as error:
        if not raised_by_model(error):
            raise
        return f"{type(error).__name__}: {error}"
    return None
