"""Encode a reference table once as float64 codes, and then any number of inputs against it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.caching import Cache
from surewhy.errors import InputError
from surewhy.tables.alignment import (
    SplitTable,
    in_container_of,
    is_labelled_row,
    match_columns,
    split_table,
    stack_columns,
)
from surewhy.tables.columns import Column, is_missing, same_codes, stamp
from surewhy.tables.containers import Arrays, Container, PandasFrames, container_of, transposed
from surewhy.tables.schema import Schema

_LARGEST_EXACT_INTEGER = 2**53
_MOST_CONVERSIONS = 4


@dataclass(frozen=True, eq=False)
class EncodedTable:
    schema: Schema
    codes: Floats  # (rows, columns)

    @cached_property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.codes).any())


class Reference:
    """A background, or the data that plans stay within. Encoding inputs takes time for their own size only.

    `argument` is what messages call it. With `fitted_on`, the model's column names, array inputs decode to a
    frame if the reference is one, and frames decode in the model's column order.

    >>> schema, table, rows = Reference(np.array([[1, 2], [3, 4]])).encode([0.5, 4])
    >>> schema.decode(np.vstack([table.codes, rows])).tolist()
    [[1.0, 2.0], [3.0, 4.0], [0.5, 4.0]]
    """

    def __init__(
        self, table: Any, argument: str = "background", fitted_on: Sequence[str] | None = None
    ) -> None:
        self.argument, self._fitted_on = argument, fitted_on
        self._conversions = Cache[EncodedTable](_MOST_CONVERSIONS)
        # A lone row has no container or dtypes until the inputs show them.
        self._lone_row = dict(table.items()) if is_labelled_row(table) else None
        self.table = None if self._lone_row is not None else self._encoded(split_table(table, argument))

    def encode(self, inputs: Any) -> tuple[Schema, EncodedTable, Floats]:
        """A schema that holds the reference and `inputs` (a table or one row), and the codes of both.

        The table's own schema lacks the inputs' new levels and wider dtypes. It is the same object in every
        call, unless the inputs come in another container or change what a column's codes mean.
        """
        table = self.table
        if table is None:
            unless_given = PandasFrames() if is_labelled_row(inputs) else Arrays()
            own = split_table(self._lone_row, self.argument, container_of(inputs) or unless_given)
            table = self._conversions.get(type(own.container).__name__, lambda: self._encoded(own))
        container, labels = table.schema.container, table.schema.labels
        given = match_columns(split_table(inputs, "inputs", container), container, labels, self.argument)
        if type(given.container) is Arrays and type(container) is not Arrays:
            if given.typed and self._fitted_on is None and inputs.dtype.kind in "iuf":
                table = self._converted(table, given)
            else:
                columns = [container.from_values(column.tolist()) for column in given.columns]
                given = SplitTable(container, labels, columns, typed=False)
        elif type(given.container) is not type(container) or (
            self.table is None and type(container) is PandasFrames
        ):
            table = self._converted(table, given)
        return encode_against(table, given, self.argument)

    def _converted(self, table: EncodedTable, given: SplitTable) -> EncodedTable:
        def convert() -> EncodedTable:
            own = split_table(table.schema.decode_in_own_order(table.codes), self.argument)
            return self._encoded(in_container_of(given, own))

        dtypes = [(str(one.dtype), *getattr(one, "categories", ())) for one in given.columns]
        return self._conversions.get((type(given.container), given.typed, *given.names, *dtypes), convert)

    def _encoded(self, table: SplitTable) -> EncodedTable:
        container, labels = table.container, table.names
        by_column = np.empty((len(labels), len(table.columns[0])))
        columns, stores = [], []
        unnamed = type(container) is Arrays and labels == list(range(len(labels)))
        for j, (label, series) in enumerate(zip(labels, table.columns, strict=True)):
            name = f"x{label}" if unnamed else str(label)
            column, store, by_column[j] = _encode_column(container, name, series)
            columns.append(column)
            stores.append(store)
        shared_dtype = _shared_dtype(container, columns, table.columns)
        order = None if type(container) is Arrays else _fitted_order(labels, self._fitted_on or ())
        schema = Schema(tuple(columns), labels, container, tuple(stores), shared_dtype, order)
        return EncodedTable(schema, transposed(by_column))


def encode(
    reference: Any,
    inputs: Any = None,
    *,
    argument: str = "background",
    fitted_on: Sequence[str] | None = None,
) -> tuple[Schema, Floats, Floats]:
    """For a `Reference` that is used once: the schema, the reference's codes and the inputs' codes."""
    prepared = Reference(reference, argument, fitted_on)
    if inputs is None and prepared.table is not None:
        return prepared.table.schema, prepared.table.codes, prepared.table.codes[:0]
    if inputs is None:
        raise TypeError(f"{argument} is one row, and must be a NumPy array or a pandas or polars DataFrame.")
    schema, table, rows = prepared.encode(inputs)
    return schema, table.codes, rows


def encode_against(
    table: EncodedTable, given: SplitTable, argument: str
) -> tuple[Schema, EncodedTable, Floats]:
    """As `Reference.encode`, for inputs that already have the table's container and column order."""
    schema, container = table.schema, table.schema.container
    columns, stores, series = list(schema.columns), list(schema.stores), list(given.columns)
    by_column, recoded = np.empty((len(columns), len(series[0]))), {}
    for j, (old, store) in enumerate(zip(schema.columns, schema.stores, strict=True)):
        if series[j].dtype == store.dtype and (known := _known_codes(container, old, series[j])) is not None:
            by_column[j] = known
            continue
        # The levels can stand in for the rows, but only every number shows whether another dtype holds them.
        for whole in (old.kind == "number" and given.typed, True):
            own_codes = table.codes[:, j].copy() if whole else old.level_codes
            own = schema.decode_column(j, own_codes)
            series[j] = stack_columns(
                container, schema.labels[j], own, given.columns[j], given.typed, argument
            )
            columns[j], stores[j], codes = _encode_column(container, old.name, series[j], len(own), not whole)
            by_column[j] = codes[len(own) :]
            if columns[j].kind == old.kind and same_codes(codes[: len(own)], own_codes).all():
                break
        else:
            recoded[j] = codes[: len(own)]
    if any(new is not old for new, old in zip(columns, schema.columns, strict=True)):
        dtype = (
            None
            if table.has_gaps and type(container) is not Arrays
            else _shared_dtype(container, columns, series)
        )
        schema = replace(schema, columns=tuple(columns), stores=tuple(stores), shared_dtype=dtype)
    elif schema.shared_dtype is not None and _shared_dtype(container, columns, series) is None:
        schema = replace(schema, shared_dtype=None)  # the inputs hold a null
    if recoded:
        table = EncodedTable(schema, table.codes.copy())
        table.codes[:, list(recoded)] = np.transpose(list(recoded.values()))
    return schema, table, transposed(by_column)


def _known_codes(container: Container, column: Column, series: Any) -> Floats | None:
    """The codes of a series in the column's dtype, or None if it needs a new level."""
    if column.kind == "number":
        return _exact_numbers(container, series)
    with suppress(KeyError, TypeError):
        return np.fromiter(map(column.code_of.__getitem__, container.values(series)), np.float64, len(series))
    return None


def _exact_numbers(container: Container, series: Any) -> Floats | None:
    numbers = container.numbers(series)
    if numbers is None or container.holds_fractions(series):
        return numbers
    return None if (np.abs(numbers) >= _LARGEST_EXACT_INTEGER).any() else numbers


def _shared_dtype(container: Container, columns: list[Column], series: list[Any]) -> Any | None:
    dtypes = {container.plain_dtype(one) for one in series}
    return dtypes.pop() if len(dtypes) == 1 and all(column.kind == "number" for column in columns) else None


def _fitted_order(labels: list[Any], fitted_on: Sequence[str]) -> list[Any] | None:
    """LightGBM reads a frame by position without checking its names, and stores their spaces as "_"."""
    by_name = {str(label).replace(" ", "_"): label for label in labels}
    wanted = [name.replace(" ", "_") for name in fitted_on]
    if len(by_name) < len(labels) or wanted == list(by_name) or sorted(wanted) != sorted(by_name):
        return None
    return [by_name[name] for name in wanted]


def _encode_column(
    container: Container, name: str, series: Any, n_own: int = 0, own_are_levels: bool = False
) -> tuple[Column, Any, Floats]:
    """The column, its store (see `Schema`) and its codes. The first `n_own` rows are the reference's."""
    empty = container.take(series, np.arange(0))
    if (numbers := _exact_numbers(container, series)) is not None:
        return Column(name, "number", not container.holds_fractions(series)), empty, numbers

    values = container.values(series)
    first_rows, codes = _factorise(name, values, n_own, own_are_levels)
    levels = [None if is_missing(values[row]) else values[row] for row in first_rows]
    present = [level for level in levels if level is not None]
    if isinstance(series, np.ndarray) and all(isinstance(values[row], float) for row in first_rows):
        return Column(name, "number"), empty, np.array(values, dtype=np.float64)  # floats stored as objects
    stamps = np.array([stamp(level) for level in present], dtype=np.float64)
    ordered = len(present) > 0 and not np.isnan(stamps).any() and len(np.unique(stamps)) == len(present)
    if container.is_categorical(series) or not ordered or len(levels) > len(present) + 1:
        return Column(name, "category", levels=tuple(levels)), container.take(series, first_rows), codes

    places = np.array([stamp(level) for level in levels], dtype=np.float64)
    order = np.argsort(places)  # missing sorts last
    column = Column(name, "ordered", levels=tuple(levels[i] for i in order), stamps=np.sort(stamps))
    return column, container.take(series, first_rows[order]), places[codes.astype(np.intp)]


def _factorise(name: str, values: list[Any], n_own: int, own_are_levels: bool) -> tuple[Ints, Floats]:
    """A row at which each level occurs, and every row's level.

    The reference's levels come first, sorted by their text, so that their codes do not depend on the inputs.
    """
    try:
        first_row = dict(zip(reversed(values), range(len(values) - 1, -1, -1), strict=True))
    except TypeError:
        raise InputError(
            f"Column {name!r} holds lists or other mutable values. Spread them over columns, or use tuples."
        ) from None
    # NaN differs from itself, so each one has become a key. Keep one per kind of missing value.
    missing_rows: dict[type, int] = {}
    for value, row in sorted(first_row.items(), key=lambda item: item[1]):
        if is_missing(value):
            first_row[value] = missing_rows.setdefault(type(value), row)
    rows = sorted(
        set(first_row.values()),
        key=lambda row: (
            (False, row)
            if own_are_levels and row < n_own
            else (row >= n_own, is_missing(values[row]), str(values[row]))
        ),
    )
    level_at = np.empty(len(values))
    level_at[rows] = np.arange(len(rows))
    return np.array(rows), level_at[np.fromiter(map(first_row.__getitem__, values), np.intp, len(values))]
