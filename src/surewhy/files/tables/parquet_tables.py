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
    default_decimal, padded, has_empty_rows = ".", False, False

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path, "Parquet"), require("pyarrow.parquet", "tables").ParquetFile(path) as file:
            if not (n_rows := file.metadata.num_rows):
                raise InputError(f"{path} has no rows.")
            self._stored: list[str] = file.schema_arrow.names
            indices = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            # pandas 2 gives these the object dtype, which does not say that they are text.
            self.text_columns = {
                j for j, one in enumerate(file.schema_arrow.types) if str(one).endswith("string")
            }
        # A frame's stored index is a column only where it had a name.
        names = [UNNAMED + n if n in indices and n.startswith("__index") else n for n in self._stored]
        # pandas stores an index of evenly spaced whole numbers as its start and step alone.
        ranges = [one for one in indices if isinstance(one, dict) and one["name"] not in (None, *names)]
        whole = [one for one in ranges if len(range(one["start"], one["stop"], one["step"])) == n_rows]
        self._ranges = {j: (one["start"], one["step"]) for j, one in enumerate(whole, len(names))}
        self.header = Header(path, names + [str(one["name"]) for one in whole])

    def blocks(self, positions: Collection[int], size: int) -> Iterator[pd.DataFrame]:
        """Up to `size` rows at a time, numbered from 1. The columns are labelled by position."""
        names, line = {j: self._stored[j] for j in positions if j not in self._ranges}, 1
        parquet = require("pyarrow.parquet", "tables")
        with reading(self.path, "Parquet"), parquet.ParquetFile(self.path, buffer_size=2**20) as file:
            for batch in file.iter_batches(size, columns=list(names.values())):
                frame = batch.to_pandas().reset_index(drop=True).rename(columns=str)
                columns = {j: frame[n] if n in frame else batch[n].to_pandas() for j, n in names.items()}
                for j, name in names.items():
                    if str(batch[name].type).startswith("decimal"):
                        columns[j] = _as_numbers(batch[name])
                for j in self._ranges.keys() & set(positions):
                    start, step = self._ranges[j]
                    columns[j] = pd.Series(start + step * np.arange(line - 1, line - 1 + batch.num_rows))
                block = pd.DataFrame(columns, pd.RangeIndex(batch.num_rows), copy=False)
                block.index = pd.RangeIndex(line, line + batch.num_rows)
                yield block
                line += batch.num_rows

    def remarks(self) -> list[str]:
        return []

    def dtypes(self, positions: Collection[int]) -> dict[int, Any]:
        """Each column's dtype. A block alone cannot tell: it may lack the nulls or levels of another."""
        dtypes: dict[int, Any] = {}
        for block in self.blocks(positions, _BLOCK_ROWS):
            dtypes = {j: _common_dtype(dtypes.get(j, own), own) for j, own in block.dtypes.items()}
        return dtypes


def _as_numbers(decimals: Any) -> pd.Series:
    """A database's DECIMAL column. Arrow's direct cast to a float is not always the nearest one."""
    whole = decimals.type.scale == 0 and all(abs(one or 0) < 2**63 for one in decimals.to_pylist())
    return decimals.cast("string").cast("int64" if whole else "float64").to_pandas()


def _common_dtype(first: Any, second: Any) -> Any:
    if isinstance(first, pd.CategoricalDtype):
        added = second.categories.difference(first.categories, sort=False)
        return pd.CategoricalDtype(first.categories.append(added), first.ordered) if len(added) else first
    if first == second:
        return first
    return np.dtype(np.float64 if {first.kind, second.kind} <= set("iuf") else object)
