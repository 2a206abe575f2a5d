"""The type that a column of a file is read as."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from surewhy.tables.columns import is_missing

Kind: TypeAlias = Literal["number", "text", "boolean", "date"]

_KINDS: dict[str, Kind] = {"i": "number", "u": "number", "f": "number", "b": "boolean", "M": "date"}


@dataclass(frozen=True)
class ColumnType:
    kind: Kind
    levels: tuple[Any, ...] = ()  # the values that the model was fitted on
    categorical: bool = False  # it must arrive as a pandas Categorical
    zone: Any = None  # of dates that carry one; UTC by default
    tentative: bool = False  # the model takes any labels, so what the files plainly hold comes first

    @classmethod
    def of_levels(cls, levels: Any, categorical: bool = False) -> "ColumnType":
        known = tuple(level for level in np.asarray(levels, dtype=object).tolist() if not is_missing(level))
        kind: Kind = "text"
        if known and all(isinstance(level, bool) for level in known):
            kind = "boolean"
        elif known and all(isinstance(level, int | float) for level in known):
            kind = "number"
        return cls(kind, known, categorical)

    @classmethod
    def of_dtype(cls, dtype: Any) -> "ColumnType | None":
        """What a frame's or a Parquet file's column says of the same column in a text file."""
        if isinstance(dtype, pd.CategoricalDtype):
            return cls.of_levels(dtype.categories, True)
        if isinstance(dtype, pd.StringDtype):
            return cls("text")
        kind = _KINDS.get(getattr(dtype, "kind", ""))
        return None if kind is None else cls(kind, zone=getattr(dtype, "tz", None))
