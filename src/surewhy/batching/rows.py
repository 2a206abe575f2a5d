"""The rows of a job, read a shard at a time from a file or from a table in memory."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surewhy.errors import InputError
from surewhy.files.expectations import ColumnType, Expected, expected_by
from surewhy.files.tables.options import TableOptions
from surewhy.files.tables.reader import TableFile, open_tables
from surewhy.results.rows import RowIds, id_text, warn_of_repeated_ids
from surewhy.tables.containers import Arrays, PandasFrames, container_of

BLOCK_ROWS = 10_000


@dataclass(frozen=True)
class Chunk:
    number: int
    start: int  # its first row's place in the data
    rows: Any
    ids: RowIds

    def names(self, rows: list[int]) -> RowIds:
        """The ids of some of its rows, or else their places in the data."""
        return self.ids.at(rows) if self.ids.values else RowIds(tuple(self.start + row for row in rows))


@dataclass(frozen=True)
class RowSource:
    n_rows: int
    read: Callable[[int], Iterator[tuple[Any, RowIds]]]
    has_ids: bool

    def chunks(self, size: int) -> Iterator[Chunk]:
        return (Chunk(number, number * size, *part) for number, part in enumerate(self.read(size)))

    def warn_of_repeated_ids(self) -> None:
        """It holds a hash of each id, and then only the ids whose hashes repeat."""
        if not self.has_ids:
            return
        hashes = np.fromiter(map(hash, self._id_texts()), np.int64, self.n_rows)
        hashes.sort()
        if repeated := set(np.unique(hashes[1:][hashes[1:] == hashes[:-1]]).tolist()):
            warn_of_repeated_ids(text for text in self._id_texts() if hash(text) in repeated)

    def _id_texts(self) -> Iterator[str]:
        return (id_text(one) for _, ids in self.read(BLOCK_ROWS) for one in ids.values)


def open_rows(model: Any, data: Any, background: Any, id_column: str | None) -> tuple[RowSource, Any]:
    """The rows to explain, and the background in memory. Either may be a path."""
    options = TableOptions(id_column=id_column)
    if not _is_path(background):
        background = _without(background, id_column)
    if _is_path(data) and _is_path(background):
        data, background = open_tables([data, background], options, expected_by(model))
    elif _is_path(background):
        (background,) = open_tables([background], None, expected_by(model))
    elif _is_path(data):
        (data,) = open_tables([data], options, _expected_like(background))
    if isinstance(background, TableFile):
        background = background.read()
    if isinstance(data, TableFile):
        return _streamed(data, background, id_column), background
    return _sliced(data, id_column), background


def take_rows(table: Any, rows: Any) -> Any:
    return getattr(table, "iloc", table)[rows]


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _without(background: Any, id_column: str | None) -> Any:
    container = container_of(background)
    if container is None and not isinstance(background, list | tuple):
        raise TypeError(f"background must be a path, a frame or an array, not {type(background).__name__}.")
    names = [] if container is None or type(container) is Arrays else container.names(background)
    return background[[name for name in names if name != id_column]] if id_column in names else background


def _expected_like(background: Any) -> Expected:
    """A file is read with the columns and types of the background."""
    container = container_of(background)
    if container is None or type(container) is Arrays:
        return Expected(n_columns=np.shape(background)[-1])
    dtypes = (background if isinstance(container, PandasFrames) else background[:1].to_pandas()).dtypes
    names = [str(name) for name in dtypes.index]
    types = {name: ColumnType.of_dtype(dtype) for name, dtype in zip(names, dtypes, strict=True)}
    return Expected(names, len(names), {name: one for name, one in types.items() if one})


def _streamed(file: TableFile, background: Any, id_column: str | None) -> RowSource:
    container = container_of(background)

    def like_background(frame: Any) -> Any:
        if container is None or type(container) is Arrays:
            return frame.to_numpy()
        return (
            frame.set_axis(background.columns, axis=1)
            if isinstance(container, PandasFrames)
            else type(background)(frame)
        )

    def read(size: int) -> Iterator[tuple[Any, RowIds]]:
        for frame in _exactly(file.chunks(size), size):
            yield like_background(frame), RowIds() if id_column is None else RowIds.given(frame.index)

    return RowSource(file.n_rows, read, id_column is not None)


def _exactly(frames: Iterator[Any], size: int) -> Iterator[Any]:
    """A reader's frames may fall short, at a blank line or the end of a row group. A shard's must not."""
    import pandas as pd

    held = None
    for frame in frames:
        held = frame if held is None or held.empty else pd.concat([held, frame])
        while len(held) >= size:
            yield held.iloc[:size]
            held = held.iloc[size:]
    if held is not None and len(held):
        yield held


def _sliced(table: Any, id_column: str | None) -> RowSource:
    container = container_of(table)
    if container is None or len(table.shape) != 2:
        raise TypeError(f"data must be a path, a frame or a 2-D array, not {type(table).__name__}.")
    names = container.names(table)
    if id_column is not None and id_column not in names:
        raise InputError(f"id_column: data has no column {id_column!r}.")

    if id_column is None:
        ids = RowIds.of(table, len(table))
    else:
        values = container.values(container.series(table, id_column))
        ids = replace(RowIds.given(values), names=(str(id_column),))

    def read(size: int) -> Iterator[tuple[Any, RowIds]]:
        for start in range(0, len(table), size):
            rows = take_rows(table, slice(start, start + size))
            inputs = rows if id_column is None else rows[[name for name in names if name != id_column]]
            yield inputs, ids.at(range(start, start + len(rows)))

    return RowSource(len(table), read, bool(ids.values))
