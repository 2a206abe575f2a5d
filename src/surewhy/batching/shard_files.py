"""A shard on disk: a Parquet table for any reader, and beside it the same rows as surewhy results."""

import math
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Any

from surewhy.atomic_writes import replacing
from surewhy.batching.rows import Chunk
from surewhy.errors import require
from surewhy.files.writers import text_array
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
