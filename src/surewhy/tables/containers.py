"""The few operations that differ between NumPy arrays, pandas frames and polars frames.

narwhals would cover both kinds of frame, but its casts lose pandas' nullable and categorical dtypes, and it
decodes a batch of mixed columns about ten times more slowly.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surewhy.arrays import Floats, Ints

# polars tells null from NaN, and so do models. Null travels as a NaN with a payload.
_NULL_BITS = 0x7FF8000000000001


class Container:
    """The operations for NumPy arrays. A "series" is one column in the container's own type."""

    library = "numpy"

    def names(self, table: Any) -> list[Any]:
        return list(range(table.shape[1]))

    def series(self, table: Any, name: Any) -> Any:
        return table[:, name]

    def all_series(self, table: Any) -> list[Any]:
        return [self.series(table, name) for name in self.names(table)]

    def numbers(self, series: Any) -> Floats | None:
        """The series as float64, or None if its dtype is not numeric."""
        return series.astype(np.float64) if series.dtype.kind in "iuf" else None

    def plain_dtype(self, series: Any) -> Any | None:
        """The numeric NumPy dtype that holds the series as it is, if there is one."""
        return series.dtype if isinstance(series, np.ndarray) and series.dtype.kind in "iuf" else None

    def holds_fractions(self, series: Any) -> bool:
        return series.dtype.kind not in "iu"

    def is_categorical(self, series: Any) -> bool:
        return False

    def values(self, series: Any) -> list[Any]:
        if series.dtype.kind in "Mm":  # nanoseconds would come out as plain ints
            series = series.astype(f"{series.dtype.kind}8[us]")
        return series.tolist()

    def from_values(self, values: Sequence[Any]) -> Any:
        return np.array(values, dtype=object)

    def from_numbers(self, numbers: Floats, like: Any | None) -> Any:
        """A series with the dtype of `like`, or float64."""
        return numbers.astype(np.float64 if like is None else like.dtype)

    def cast(self, series: Any, like: Any) -> Any:
        """The series in the dtype of `like`. May raise, and may lose information."""
        return series.astype(like.dtype)

    def join(self, first: Any, second: Any) -> Any:
        return np.concatenate([first, second])

    def take(self, series: Any, indices: Ints) -> Any:
        return series[indices]

    def assemble(self, names: list[Any], columns: list[Any]) -> Any:
        return np.stack(columns).T if columns[0].dtype == object else np.stack(columns, axis=1)

    def from_matrix(self, names: list[Any], matrix: Any) -> Any:
        return matrix


class Arrays(Container):
    """Its columns have positions, not names."""


class PandasFrames(Container):
    """A series is a NumPy array where pandas stores one, else an extension array."""

    library = "pandas"

    def names(self, table: Any) -> list[Any]:
        return table.columns.tolist()

    def series(self, table: Any, name: Any) -> Any:
        return _stored(table[name])

    def all_series(self, table: Any) -> list[Any]:
        """pandas takes longer to hand out a column than most models take for a row."""
        dtypes = set(table.dtypes)
        if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "iuf":
            return list(table.to_numpy().T)
        return [_stored(column) for _, column in table.items()]

    def numbers(self, series: Any) -> Floats | None:
        if isinstance(series, np.ndarray) or series.dtype.kind not in "iuf":
            return super().numbers(series)
        return series.to_numpy(dtype=np.float64, na_value=np.nan)

    def is_categorical(self, series: Any) -> bool:
        return series.dtype.name == "category"

    def values(self, series: Any) -> list[Any]:
        return np.asarray(series.astype(object)).tolist()

    def from_numbers(self, numbers: Floats, like: Any | None) -> Any:
        if like is None or isinstance(like, np.ndarray):
            return super().from_numbers(numbers, like)
        return self.cast(numbers, like)

    def cast(self, series: Any, like: Any) -> Any:
        import pandas as pd

        dtype = like.dtype
        if self.is_categorical(like):
            new = pd.Index(self.values(series)).dropna().unique().difference(dtype.categories, sort=False)
            if len(new):
                dtype = pd.CategoricalDtype(dtype.categories.append(new), dtype.ordered)
            # Dtypes that differ only in level order compare equal, so astype would keep the wrong one.
            return pd.Categorical(self.values(series), dtype=dtype)
        column = pd.Series(series, dtype=series.dtype, copy=False)
        to_days = series.dtype.kind == "M" and dtype.kind == "O" and pd.api.types.infer_dtype(like) == "date"
        column = column.dt.date if to_days else column.astype(dtype)
        return column.to_numpy() if isinstance(like, np.ndarray) else column.array

    def join(self, first: Any, second: Any) -> Any:
        import pandas as pd

        if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
            return super().join(first, second)
        if self.is_categorical(first):
            second = self.cast(second, first)  # may append levels, which keeps the first's codes valid
            return pd.Categorical.from_codes(np.concatenate([first.codes, second.codes]), dtype=second.dtype)
        return pd.concat([pd.Series(part, dtype=part.dtype) for part in (first, second)]).array

    def assemble(self, names: list[Any], columns: list[Any]) -> Any:
        import pandas as pd

        # Left to itself, pandas turns an object column of strings or dates into another dtype.
        kept = [pd.Series(c, dtype=object, copy=False) if c.dtype == object else c for c in columns]
        return pd.DataFrame(dict(zip(names, kept, strict=True)), copy=False)

    def from_matrix(self, names: list[Any], matrix: Any) -> Any:
        import pandas as pd

        return pd.DataFrame(matrix, columns=names, copy=False)


class PolarsFrames(Container):
    library = "polars"

    def names(self, table: Any) -> list[Any]:
        return table.columns

    def series(self, table: Any, name: Any) -> Any:
        return table.get_column(name)

    def numbers(self, series: Any) -> Floats | None:
        if not (series.dtype.is_float() or series.dtype.is_integer()):
            return None
        numbers = series.to_numpy().astype(np.float64)
        if series.has_nulls():
            numbers.view(np.int64)[series.is_null().to_numpy()] = _NULL_BITS
        return numbers

    def plain_dtype(self, series: Any) -> Any | None:
        numeric = series.dtype.is_float() or series.dtype.is_integer()
        return series[:0].to_numpy().dtype if numeric and not series.has_nulls() else None

    def holds_fractions(self, series: Any) -> bool:
        return not series.dtype.is_integer()

    def values(self, series: Any) -> list[Any]:
        return series.to_list()

    def from_values(self, values: Sequence[Any]) -> Any:
        import polars as pl

        return pl.Series(list(values), strict=False)

    def from_numbers(self, numbers: Floats, like: Any | None) -> Any:
        import polars as pl

        series = pl.Series(numbers)
        null = numbers.view(np.int64) == _NULL_BITS
        if null.any():
            series = series.set(pl.Series(null), None)
        return series if like is None or like.dtype == series.dtype else series.cast(like.dtype, strict=False)

    def cast(self, series: Any, like: Any) -> Any:
        return series.cast(like.dtype)

    def join(self, first: Any, second: Any) -> Any:
        import polars as pl

        if first.dtype == second.dtype:
            return first.clone().append(second)
        parts = [part.to_frame("joined") for part in (first, second)]
        return pl.concat(parts, how="vertical_relaxed").to_series()

    def take(self, series: Any, indices: Ints) -> Any:
        return series.gather(indices)

    def assemble(self, names: list[Any], columns: list[Any]) -> Any:
        import polars as pl

        return pl.DataFrame(dict(zip(names, columns, strict=True)))

    def from_matrix(self, names: list[Any], matrix: Any) -> Any:
        import polars as pl

        return pl.from_numpy(transposed(matrix), schema=names, orient="col")


def _stored(column: Any) -> Any:
    plain = isinstance(column.dtype, np.dtype) and column.dtype.kind not in "Mm"
    return column.values if plain else column.array


def transposed(matrix: Floats) -> Floats:
    """A contiguous transpose, copied in blocks that stay in the processor's cache."""
    result = np.empty(matrix.shape[::-1], matrix.dtype)
    for start in range(0, len(matrix), 256):
        result[:, start : start + 256] = matrix[start : start + 256].T
    return result


def container_of(table: object) -> Container | None:
    """Recognise a table without importing its library."""
    if isinstance(table, np.ndarray):
        return Arrays()
    for kind in type(table).__mro__:
        if kind.__name__ == "DataFrame":
            frames: dict[str, Container] = {"pandas": PandasFrames(), "polars": PolarsFrames()}
            return frames.get(kind.__module__.partition(".")[0])
    return None
