"""One table file, read in chunks."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from surewhy.errors import listing
from surewhy.files.conversion import Converter
from surewhy.files.names import UNNAMED
from surewhy.files.spellings import Tally

_BLOCK_CELLS = 400_000


class TableFile:
    """A table that has been checked from end to end. Build it with `open_tables`.

    Its frames are indexed by the id column where there is one, and otherwise by row number from 0.
    """

    n_rows: int

    def __init__(self, source: Any, columns: list[str], remedy: str, id_column: str | None) -> None:
        self.path: Path = source.path
        self.columns, self._source = columns, source
        self._positions = source.header.positions(columns, remedy)
        self._id = [] if id_column is None else source.header.positions([id_column], " that --id names.")
        self.categories: dict[str, Any] = {}  # the dtypes of the columns to make Categorical

    def survey(self, missing: Sequence[str]) -> None:
        """Read the file through, to count its rows and see what its columns hold."""
        raise NotImplementedError

    def chunks(self, rows: int | None = None) -> Iterator[Any]:
        """Frames of at most `rows` rows, all with the same dtypes. Only one is in memory at a time."""
        start = 0
        for parts in self._blocks(rows or self._block_rows):
            frame = pd.DataFrame(dict(zip(self.columns, parts, strict=False)), copy=False)
            for name, dtype in self.categories.items():
                frame[name] = frame[name].astype(object).astype(dtype)
            frame.index = pd.RangeIndex(start, start + len(frame))
            if self._id:
                frame.index = pd.Index(parts[-1], name=self._source.header.names[self._id[0]])
            start += len(frame)
            yield frame

    def read(self) -> Any:
        return pd.concat(self.chunks())

    def remarks(self) -> list[str]:
        """What was decided on the user's behalf. It is complete once the table has been read."""
        used = {*self._positions, *self._id}
        spare = [
            n for j, n in enumerate(self._source.header.names) if j not in used and not n.startswith(UNNAMED)
        ]
        return [f"{self.path}: the model does not get {listing(spare)}."] if spare else []

    @property
    def _block_rows(self) -> int:
        return max(_BLOCK_CELLS // len(self._source.header.names), 1)

    def _blocks(self, size: int) -> Iterator[list[Any]]:
        """The model's columns, then the id column."""
        raise NotImplementedError


class ParquetFile(TableFile):
    def survey(self, missing: Sequence[str]) -> None:
        self.n_rows, self.dtypes = self._source.n_rows, self._source.survey(self._positions + self._id)

    def _blocks(self, size: int) -> Iterator[list[Any]]:
        for block in self._source.blocks(self._positions + self._id, size):
            # Categorical dtypes that differ only in level order compare equal, so astype would skip them.
            yield [
                column.cat.set_categories(dtype.categories) if dtype == "category" else column.astype(dtype)
                for column, dtype in zip(block, self.dtypes, strict=True)
            ]


class TextFile(TableFile):
    converters: list[Converter]

    def survey(self, missing: Sequence[str]) -> None:
        self.usual_mark = self._source.usual_mark
        self._missing, self.n_rows = frozenset(missing), 0
        self.tallies = [Tally(self.path, name) for name in self.columns]
        for block in self._source.blocks(self._block_rows):
            self.n_rows += len(block.lines)
            for tally, j in zip(self.tallies, self._positions, strict=True):
                tally.add(block.lines, self._blanked(block.columns[j]))

    def remarks(self) -> list[str]:
        return super().remarks() + [remark for one in self.converters for remark in one.remarks()]

    def _blanked(self, cells: Sequence[str]) -> Sequence[str]:
        return ["" if cell in self._missing else cell for cell in cells] if self._missing else cells

    def _blocks(self, size: int) -> Iterator[list[Any]]:
        for block in self._source.blocks(size):
            pairs = zip(self.converters, self._positions, strict=True)
            parts = [convert(block.lines, self._blanked(block.columns[j])) for convert, j in pairs]
            yield parts + [block.columns[j] for j in self._id]
