"""Parquet files, in blocks that all have the dtypes of the whole."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from surewhy.errors import InputError, require
from surewhy.files.names import UNNAMED, Header
from surewhy.files.paths import reading
from surewhy.tables.columns import is_missing

_SURVEY_ROWS = 20_000


class ParquetTable:
    usual_mark = "."

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path, "Parquet"), self._open() as file:
            n_rows = file.metadata.num_rows
            self._stored: list[str] = file.schema_arrow.names
            indices = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        if not n_rows:
            raise InputError(f"{path} has no rows.")
        # A frame's stored index is a column only where it had a name.
        names = [UNNAMED + n if n in indices and n.startswith("__index") else n for n in self._stored]
        self.header = Header(path, names)

    def dtypes(self, positions: Sequence[int]) -> list[Any]:
        """Each column's dtype. A block alone cannot tell: it may lack the nulls or levels of another."""
        dtypes: list[Any] = []
        for _, block in self.blocks(positions, _SURVEY_ROWS):
            own = [column.dtype for column in block]
            dtypes = [_common(*pair) for pair in zip(dtypes or own, own, strict=True)]
        return dtypes

    def blocks(self, positions: Sequence[int], size: int) -> Iterator[tuple[Sequence[int], list[Any]]]:
        """The numbers of up to `size` rows, from 1, and a series for each of these columns."""
        names, line = [self._stored[j] for j in positions], 1
        with reading(self.path, "Parquet"), self._open() as file:
            for batch in file.iter_batches(size, columns=list(dict.fromkeys(names))):
                frame = batch.to_pandas().reset_index(drop=True).rename(columns=str)
                columns = [frame[name] if name in frame else batch[name].to_pandas() for name in names]
                yield range(line, line + batch.num_rows), columns
                line += batch.num_rows

    def cells(self, column: Any) -> Sequence[str]:
        """As a text file would hold them. Whole numbers with gaps among them are stored as floats."""
        return [
            "" if is_missing(cell) else str(cell).removesuffix(".0" if isinstance(cell, float) else "")
            for cell in column.tolist()
        ]

    def first_values(self, name: str) -> list[Any]:
        _, (column,) = next(self.blocks(self.header.positions([name], "."), 1_000))
        return column.tolist()

    def _open(self) -> Any:
        return require("pyarrow.parquet", "tables").ParquetFile(self.path, buffer_size=2**20)


def _common(first: Any, second: Any) -> Any:
    if isinstance(first, pd.CategoricalDtype):
        added = second.categories.difference(first.categories, sort=False)
        return pd.CategoricalDtype(first.categories.append(added), first.ordered) if len(added) else first
    if first == second:
        return first
    return np.dtype(np.float64 if {first.kind, second.kind} <= set("iuf") else object)
