"""Bring the rows to explain into the container, column order and dtypes of the reference data."""

import datetime as dt
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from surewhy.arguments import TABLE_CELLS, TABLE_COLUMNS, USE_BATCH, check_limit
from surewhy.errors import InputError, listing
from surewhy.tables.columns import is_missing, stamp
from surewhy.tables.containers import Arrays, Container, container_of


@dataclass(frozen=True)
class SplitTable:
    """A table as its columns, each in the container's own type."""

    container: Container
    names: list[Any]
    columns: list[Any]
    typed: bool = True  # False for a lone row or a list, which has lost its dtypes


def split_table(table: Any, argument: str, row_container: Container | None = None) -> SplitTable:
    """A dict or a pandas Series is one row, and is put in `row_container`."""
    typed = container_of(table) is not None
    if row_container is not None and is_labelled_row(table):
        table = _labelled_row(table, row_container, argument)
    table, container = _as_table(table, argument)
    names = container.names(table)
    _check_unique(names, argument)
    return SplitTable(container, names, container.all_series(table), typed)


def match_columns(given: SplitTable, container: Container, names: list[Any], argument: str) -> SplitTable:
    """The inputs' columns in the reference's order: by name where both have names, and else by position."""
    if type(given.container) is type(container) is not Arrays:
        _check_same_names(names, given.names, argument)
        by_name = dict(zip(given.names, given.columns, strict=True))
        return replace(given, names=names, columns=[by_name[name] for name in names])
    if Arrays not in (type(given.container), type(container)):
        raise TypeError(f"inputs and {argument} are frames of different libraries. Convert one of them.")
    if len(given.names) != len(names):
        raise InputError(
            f"inputs has {len(given.names)} columns but {argument} has {len(names)}. "
            "Give both the columns that the model takes."
        )
    return given


def in_container_of(given: SplitTable, reference: SplitTable) -> SplitTable:
    """The reference as the inputs are: an array, or a frame with their dtypes where those hold its values."""
    container = given.container
    if type(container) is Arrays:
        return replace(reference, container=container, columns=list(map(np.asarray, reference.columns)))
    pairs = zip(reference.columns, given.columns, strict=True)
    columns = [_adopt(container, own.tolist(), like if given.typed else None) for own, like in pairs]
    return SplitTable(container, given.names, columns)


def is_labelled_row(row: Any) -> bool:
    return isinstance(row, Mapping) or (hasattr(row, "iloc") and row.ndim == 1)


def _labelled_row(row: Any, container: Container, argument: str) -> Any:
    names, values = zip(*row.items(), strict=True) if len(row) else ((), ())
    if any(isinstance(value, list | np.ndarray) for value in values):
        raise TypeError(
            f"{argument} holds lists, but a dict is one row. For several, make a DataFrame of it."
        )
    if type(container) is Arrays:
        return list(values)
    _check_unique(list(names), argument)
    return container.assemble(list(names), [container.from_values([value]) for value in values])


def _as_table(table: Any, argument: str) -> tuple[Any, Container]:
    if isinstance(table, list | tuple):
        if table and isinstance(table[0], Mapping):
            raise TypeError(f"{argument} is a list of dicts. Make a DataFrame of it.")
        try:
            array = np.array(table)
        except ValueError:
            raise InputError(f"{argument} has rows of different lengths.") from None
        table = np.array(table, dtype=object) if array.dtype.kind == "U" else array
    container = container_of(table)
    if container is None:
        remedy = "".join(f" Call .{name}() on it." for name in ("toarray", "collect") if hasattr(table, name))
        raise TypeError(
            f"{argument} must be a NumPy array or a pandas or polars DataFrame, "
            f"not {type(table).__name__}.{remedy}"
        )
    if isinstance(table, np.ndarray):
        if table.ndim not in (1, 2):
            raise InputError(
                f"{argument} has shape {table.shape}, but a table has rows and columns. "
                "For other shapes use the Image or Array masker."
            )
        table = np.atleast_2d(np.asarray(table))
    if 0 in table.shape:
        raise InputError(f"{argument} is empty (shape {table.shape}). Give at least one row and column.")
    rows, columns = table.shape
    check_limit(
        columns, TABLE_COLUMNS, f"{argument} has {{}} columns", "Give only those that the model uses."
    )
    remedy = USE_BATCH if argument == "inputs" else "Give a random sample of its rows."
    check_limit(rows * columns, TABLE_CELLS, f"{argument} has {{}} cells", remedy)
    return table, container


def _check_unique(names: list[Any], argument: str) -> None:
    if repeated := [name for name, count in Counter(map(str, names)).items() if count > 1]:
        raise InputError(
            f"{argument} has more than one column named {listing(repeated)}. Rename or drop one."
        )


def _check_same_names(names: list[Any], given: list[Any], argument: str) -> None:
    known, present = set(names), set(given)
    faults = []
    if absent := [name for name in names if name not in present]:
        faults.append(f"inputs lacks the column {listing(absent)} that {argument} has")
    if extra := [name for name in given if name not in known]:
        faults.append(f"{argument} lacks the column {listing(extra)} that inputs has")
    if faults:
        raise InputError("; ".join(faults) + ". Give both the columns that the model takes, and no others.")


def _adopt(container: Container, values: list[Any], like: Any | None) -> Any:
    """Values that have no dtype of their own, in that of `like` if it holds them."""
    series = container.from_values(values)
    cast = None if like is None else _cast_exactly(container, series, like)
    if cast is None and all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        return container.from_numbers(np.array(values, dtype=np.float64), None)
    return series if cast is None else cast


def stack_columns(container: Container, name: Any, own: Any, given: Any, typed: bool, argument: str) -> Any:
    """The reference's column above the inputs', in a dtype that holds both."""
    if own.dtype == given.dtype or container.is_categorical(own):
        return container.join(own, given)
    numeric = container.numbers(own) is not None
    if typed and numeric and (cast := _cast_exactly(container, own, given, numeric_only=True)) is not None:
        return container.join(cast, given)
    if (cast := _cast_exactly(container, given, own)) is not None:
        return container.join(own, cast)
    floats = container.from_numbers(np.empty(0), None)
    if numeric and (cast := _cast_exactly(container, given, floats)) is not None:
        return container.join(container.cast(own, floats), cast)
    if _is_text(container, own) == _is_text(container, given) and isinstance(own, np.ndarray):
        return container.join(own, np.asarray(given))
    raise InputError(
        f"Column {name!r} holds {container.values(given)[0]!r} ({given.dtype}) in inputs, which does not fit "
        f"its type in {argument} ({own.dtype}). Give it the same type in both."
    )


def _is_text(container: Container, series: Any) -> bool:
    return any(isinstance(value, str) for value in container.values(series))


def _cast_exactly(container: Container, series: Any, like: Any, numeric_only: bool = False) -> Any | None:
    """`series` in the dtype of `like`, or None if that would change a value."""
    if numeric_only and container.numbers(like) is None:
        return None
    try:
        with np.errstate(invalid="ignore"):
            cast = container.cast(series, like)
    except Exception:  # each library has its own errors for an impossible cast
        return None
    before, after = container.numbers(series), container.numbers(cast)
    if before is not None and after is not None:
        return cast if np.array_equal(before, after, equal_nan=True) else None
    pairs = zip(container.values(series), container.values(cast), strict=True)
    same = all(is_missing(b) if is_missing(a) else not is_missing(b) and _same(a, b) for a, b in pairs)
    return cast if same else None


def _same(first: Any, second: Any) -> bool:
    """A date equals its own midnight, since files and libraries store a day as either."""
    if dt.date in (type(first), type(second)):
        return stamp(first) == stamp(second) and isinstance(first, dt.date) and isinstance(second, dt.date)
    return bool(first == second)
