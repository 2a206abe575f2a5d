"""One table file, read in chunks."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from surewhy.errors import listing
from surewhy.files.conversion import Converter
from surewhy.files.names import UNNAMED
from surewhy.files.parquet_tables import ParquetTable
from surewhy.files.spellings import Tally
from surewhy.files.text_tables import TextTable

_BLOCK_CELLS = 400_000


class TableFile:
    """A table that has been checked from end to end. Build it with `open_tables`.

    Its frames are indexed by the id column where there is one, and otherwise by row number from 0.
    """

    n_rows: int

    def __init__(
        self,
        source: ParquetTable | TextTable,
        columns: list[str],
        remedy: str,
        id_column: str | None,
        missing: Sequence[str],
    ) -> None:
        self.path, self.usual_mark = source.path, source.usual_mark
        self.columns, self._source, self._missing = columns, source, frozenset(missing)
        self._positions = source.header.positions(columns, remedy)
        self._id = [] if id_column is None else source.header.positions([id_column], " that --id names.")
        self._block_rows = max(_BLOCK_CELLS // len(source.header.names), 1)
        # A column is either taken in the dtype that the file stores, or converted from its cells' text.
        self.dtypes = source.dtypes(self._positions + self._id)  # None where the file stores none
        self.tallies: dict[int, Tally] = {}
        self.converters: dict[int, Converter] = {}
        self.categories: dict[str, Any] = {}  # the dtypes of the columns to make Categorical

    def tally(self, columns: Sequence[int]) -> None:
        """Read the file through, to count its rows and see how the cells of these columns are written."""
        self.n_rows, self.tallies = 0, {j: Tally(self.path, self.columns[j]) for j in columns}
        for lines, block in self._source.blocks([self._positions[j] for j in columns], self._block_rows):
            self.n_rows += len(lines)
            for tally, column in zip(self.tallies.values(), block, strict=True):
                tally.add(lines, self._cells(column))

    def chunks(self, rows: int | None = None) -> Iterator[Any]:
        """Frames of at most `rows` rows, all with the same dtypes. Only one is in memory at a time."""
        start = 0
        for lines, block in self._source.blocks(self._positions + self._id, rows or self._block_rows):
            parts = [
                self.converters[j](lines, self._cells(column))
                if j in self.converters
                else _in_dtype(column, self.dtypes[j])
                for j, column in enumerate(block)
            ]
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
        left_out = [f"{self.path}: the model does not get {listing(spare)}."] if spare else []
        return left_out + [remark for one in self.converters.values() for remark in one.remarks()]

    def _cells(self, column: Any) -> Sequence[str]:
        cells = self._source.cells(column)
        return ["" if cell in self._missing else cell for cell in cells] if self._missing else cells


def _in_dtype(column: Any, dtype: Any | None) -> Any:
    if dtype is None:
        return column
    # Categorical dtypes that differ only in level order compare equal, so astype would skip them.
    return column.cat.set_categories(dtype.categories) if dtype == "category" else column.astype(dtype)
