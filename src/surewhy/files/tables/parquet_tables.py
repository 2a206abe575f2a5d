"""Parquet files in blocks of rows, and the dtypes that all the blocks can share."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from surewhy.errors import InputError, require
from surewhy.files.paths import reading
from surewhy.files.tables.column_names import UNNAMED, Header

PARQUET_SUFFIXES = (".parquet", ".pq")
_BLOCK_ROWS = 20_000


class ParquetTable:
    default_decimal = "."

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path, "Parquet"), require("pyarrow.parquet", "tables").ParquetFile(path) as file:
            if not file.metadata.num_rows:
                raise InputError(f"{path} has no rows.")
            self._stored: list[str] = file.schema_arrow.names
            indices = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            # pandas 2 gives these the object dtype, which does not say that they are text.
            self.text_columns = {
                j for j, one in enumerate(file.schema_arrow.types) if str(one).endswith("string")
            }
        # A frame's stored index is a column only where it had a name.
        names = [UNNAMED + n if n in indices and n.startswith("__index") else n for n in self._stored]
        self.header = Header(path, names)

    def blocks(self, positions: Collection[int], size: int) -> Iterator[pd.DataFrame]:
        """Up to `size` rows at a time, numbered from 1. The columns are labelled by position."""
        names, line = {j: self._stored[j] for j in positions}, 1
        parquet = require("pyarrow.parquet", "tables")
        with reading(self.path, "Parquet"), parquet.ParquetFile(self.path, buffer_size=2**20) as file:
            for batch in file.iter_batches(size, columns=list(names.values())):
                frame = batch.to_pandas().reset_index(drop=True).rename(columns=str)
                columns = {j: frame[n] if n in frame else batch[n].to_pandas() for j, n in names.items()}
                block = pd.DataFrame(columns, copy=False)
                block.index = pd.RangeIndex(line, line + batch.num_rows)
                yield block
                line += batch.num_rows

    def dtypes(self, positions: Collection[int]) -> dict[int, Any]:
        """Each column's dtype. A block alone cannot tell: it may lack the nulls or levels of another."""
        dtypes: dict[int, Any] = {}
        for block in self.blocks(positions, _BLOCK_ROWS):
            dtypes = {j: _common_dtype(dtypes.get(j, own), own) for j, own in block.dtypes.items()}
        return dtypes


def _common_dtype(first: Any, second: Any) -> Any:
    if isinstance(first, pd.CategoricalDtype):
        added = second.categories.difference(first.categories, sort=False)
        return pd.CategoricalDtype(first.categories.append(added), first.ordered) if len(added) else first
    if first == second:
        return first
    return np.dtype(np.float64 if {first.kind, second.kind} <= set("iuf") else object)
