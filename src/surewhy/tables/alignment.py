"""Bring the rows to explain into the container, column order and dtypes of the reference data."""

import datetime as dt
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from surewhy.errors import InputError, listing
from surewhy.limits import TABLE_CELLS, TABLE_COLUMNS, check_limit
from surewhy.tables.columns import is_missing, stamp
from surewhy.tables.containers import Arrays, Container, PandasFrames, container_of


@dataclass(frozen=True)
class Aligned:
    container: Container  # what the model receives
    names: list[Any]
    columns: list[Any]  # each holds the reference rows, then the input rows
    n_reference: int


def align(reference: Any, inputs: Any, argument: str, needs_names: bool) -> Aligned:
    """Stack `inputs` (which may be None) under `reference`, by column name where both have names."""
    lone_reference = inputs is not None and _is_labelled_row(reference)
    if lone_reference:
        unless_given = PandasFrames() if _is_labelled_row(inputs) else Arrays()
        reference = _labelled_row(reference, container_of(inputs) or unless_given, argument)
    reference, container = _as_table(reference, argument)
    names = _unique_names(container, reference, argument)
    own = [container.series(reference, name) for name in names]
    if inputs is None:
        return Aligned(container, names, own, len(reference))

    # A lone row or a list has lost its dtypes, so the reference's come first.
    typed = container_of(inputs) is not None
    if _is_labelled_row(inputs):
        inputs = _labelled_row(inputs, container, "inputs")
    inputs, given_in = _as_table(inputs, "inputs")
    given_names = _unique_names(given_in, inputs, "inputs")
    if type(given_in) is type(container) is not Arrays:
        _check_same_names(names, given_names, argument)
        given_names = names
    elif Arrays not in (type(given_in), type(container)):
        raise TypeError(f"inputs and {argument} are frames of different libraries. Convert one of them.")
    elif len(given_names) != len(names):
        raise InputError(
            f"inputs has {len(given_names)} columns but {argument} has {len(names)}. "
            "Give both the columns that the model takes."
        )
    given = [given_in.series(inputs, name) for name in given_names]

    if type(container) is Arrays and type(given_in) is not Arrays:
        container, names = given_in, given_names
        own = [_adopt(container, column.tolist(), like) for column, like in zip(own, given, strict=True)]
    elif lone_reference and type(container) is PandasFrames:
        likes = given if typed else [None] * len(given)
        own = [_adopt(container, column.tolist(), like) for column, like in zip(own, likes, strict=True)]
    elif type(given_in) is Arrays and type(container) is not Arrays:
        if typed and not needs_names and inputs.dtype.kind in "iuf":
            own = [np.asarray(column) for column in own]
            container = given_in
        else:
            given, typed = [container.from_values(column.tolist()) for column in given], False
    columns = [_stack(container, *pair, typed, argument) for pair in zip(names, own, given, strict=True)]
    return Aligned(container, names, columns, len(reference))


def _is_labelled_row(row: Any) -> bool:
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
    remedy = (
        "Explain the rows with surewhy.batch."
        if argument == "inputs"
        else "Give a random sample of its rows."
    )
    check_limit(rows * columns, TABLE_CELLS, f"{argument} has {{}} cells", remedy)
    return table, container


def _unique_names(container: Container, table: Any, argument: str) -> list[Any]:
    names = container.names(table)
    _check_unique(names, argument)
    return names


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


def _stack(container: Container, name: Any, own: Any, given: Any, typed: bool, argument: str) -> Any:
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
