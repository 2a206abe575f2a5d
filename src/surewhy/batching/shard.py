"""One shard: explain the rows that can be, and write them as a Parquet table and as surewhy results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from typing import Any

import numpy as np

from surewhy.api.explainer import Explainer, RunKeywords
from surewhy.attribution.letters import LetterOptions
from surewhy.batching.folder import EncodedShard
from surewhy.batching.rows import Chunk, take_rows
from surewhy.errors import InputError, ModelOutputError, require
from surewhy.files.writers import arrow_array, write_parquet
from surewhy.models.evaluator import Evaluator, raised_by_model
from surewhy.results import storage
from surewhy.results.explanations import Explanations
from surewhy.results.lines import LineCells, Repeated
from surewhy.results.marked_reasons import ReasonStyle, explanation_columns
from surewhy.results.reasons import Reasons, letter_columns
from surewhy.results.rows import RowIds, id_text

_NUMBERS = ("attribution", "low", "high", "standard_error", "prediction", "base_value", "score")
_TYPES = dict.fromkeys(_NUMBERS, "float64") | {
    "row": "int64",
    "reason_rank": "int64",
    "settled": "bool",
}  # or else text
_COLUMNS = (
    *("feature", "value", "attribution", "low", "high", "standard_error", "condition"),
    *("target", "prediction", "base_value", "status", "reason_rank", "reason", "error"),
)


def _schema(ids: RowIds, names: Sequence[str]) -> Any:
    """Every shard has the same one, whatever its rows hold."""
    columns = ("row", "id", *ids.level_columns, *names)
    return require("pyarrow", "tables").schema([(name, _TYPES.get(name, "string")) for name in columns])


def _parquet(chunk: Chunk, schema: Any, parts: list[dict[str, LineCells]]) -> bytes:
    arrow, tables, ids = require("pyarrow", "tables"), [], chunk.ids.columns()
    ids["id"] = [None if one is None else id_text(one) for one in ids["id"]]
    for lines in parts:
        places = np.asarray(lines["row"], np.intp)
        named = {name: Repeated([cells], places) for name, cells in ids.items() if cells}
        lines = (
            {name: cells for name, cells in lines.items() if name != "id"}
            | named
            | {"row": chunk.start + places}
        )
        kinds = {name: _TYPES.get(name, "string") for name in schema.names}
        arrays = [
            arrow_array(lines[name], kind) if name in lines else arrow.nulls(len(places), kind)
            for name, kind in kinds.items()
        ]
        tables.append(arrow.table(arrays, schema=schema))
    table, buffer = arrow.concat_tables(tables), BytesIO()
    write_parquet(
        table.sort_by("row") if all(map(len, tables)) else table,
        buffer,
        compression="zstd",
        write_page_checksum=True,
    )
    return buffer.getvalue()


@dataclass(frozen=True, eq=False)
class ShardTask:
    explainer: Explainer
    style: ReasonStyle
    letters: LetterOptions | None  # where the job has a decision

    def schema(self, chunk: Chunk) -> Any:
        return _schema(chunk.ids, _COLUMNS + ("outcome",) * (self.style.direction is None))

    def __call__(self, chunk: Chunk) -> EncodedShard:
        parts: list[tuple[Explanations, Reasons | None]] = []
        errors: dict[int, str] = {}
        whole, evaluator = self.explainer.ready(chunk.rows), Evaluator(self.explainer.model)
        assert whole.answers is not None
        answers, bound = whole.answers, whole.answers.bound
        quiet: RunKeywords = {"n_jobs": 1, "progress": False}

        def score_rows(rows: list[int]) -> None:
            """Most failures show on the row itself, which is far cheaper to find out."""
            is_whole = len(rows) == len(bound)
            _ = answers.outputs if is_whole else evaluator.on_rows(bound.schema, bound.rows[rows])

        def explain_rows(rows: list[int]) -> None:
            inputs, ids = whole if len(rows) == len(bound) else take_rows(chunk.rows, rows), chunk.names(rows)
            result = self.explainer.explain_quietly(inputs, **quiet)  # first, as letters reuse exact values
            letters = (
                self.explainer.reasons_quietly(inputs, self.letters, ids, **quiet) if self.letters else None
            )
            parts.append((result, letters))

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
        return self._encoded(chunk, *_merged(parts), errors)

    def _encoded(
        self, chunk: Chunk, result: Explanations | None, letters: Reasons | None, errors: dict[int, str]
    ) -> EncodedShard:
        """The results hold the chunk's rows that are not in `errors`, in order."""
        explained = [row for row in range(len(chunk.rows)) if row not in errors]
        failed: dict[str, LineCells] = {"row": list(errors), "error": list(errors.values())}
        result, stored = result and result.named(chunk.names(explained)), BytesIO()
        storage.write(result if letters is None else (result, letters), stored)
        listed = letters.listed() if letters else None
        settled = (letters.adverse, listed) if letters and listed else None
        lines: dict[str, LineCells] = (
            {"row": []} if result is None else explanation_columns(result, self.style, settled)
        )
        lines["row"] = np.array(explained, np.intp)[np.asarray(lines["row"], np.intp)]
        table = _parquet(chunk, self.schema(chunk), [lines, failed | {"status": ["failed"] * len(errors)}])
        letter_table = None
        if self.letters is not None:
            lines = {"row": explained, **(letters.lines(listed) if letters else {})}
            schema = _schema(chunk.ids, (*letter_columns(self.letters.k, self.letters.codes), "error"))
            letter_table = _parquet(chunk, schema, [lines, failed | {"decision": ["failed"] * len(errors)}])
        return EncodedShard(chunk.number, table, stored.getvalue(), letter_table)


def _merged(parts: list[tuple[Explanations, Reasons | None]]) -> tuple[Explanations | None, Reasons | None]:
    """Without the model's outputs, which would be most of a shard."""
    if not parts:
        return None, None
    result, letters = parts[0]
    if len(parts) == 1:
        return replace(
            result, journals=tuple(one.emptied() for one in result.journals), background_outputs=None
        ), letters
    result = replace(
        result,
        by_row=tuple(row for part, _ in parts for row in part.by_row),
        journals=tuple(journal.emptied() for part, _ in parts for journal in part.all_journals()),
        background_outputs=None,
    )
    return result, letters and replace(letters, rows=tuple(row for _, part in parts for row in part or ()))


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
