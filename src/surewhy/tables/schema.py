"""Encode tables as float64 codes, and decode any mix of those codes to the user's container."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np

from surewhy.arguments import position_of
from surewhy.arrays import Floats, Ints
from surewhy.errors import InputError
from surewhy.tables.alignment import align
from surewhy.tables.columns import Column, is_missing, stamp
from surewhy.tables.containers import Arrays, Container, transposed

_LARGEST_EXACT_INTEGER = 2**53


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns of a table, and how to rebuild it from codes (see `Column`)."""

    columns: tuple[Column, ...]
    labels: list[Any]  # the container's own column labels, which need not be strings
    container: Container
    # Per column, in the container's type: its levels, or for a number an empty series with its dtype.
    stores: tuple[Any, ...]
    shared_dtype: Any | None  # of every column, if they are all numbers: those decode in one step
    fitted_order: list[Any] | None = None  # the labels in the model's order, where that is another

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def row_bytes(self) -> int:
        """About what a decoded row takes. Frames copy each string, which may be long."""
        texts = ([len(level) for level in column.levels if isinstance(level, str)] for column in self.columns)
        return sum(8 + sum(lengths) // max(len(lengths), 1) for lengths in texts)

    def index(self, column: Any, argument: str) -> int:
        """The position of a column given by name or position."""
        if column in self.labels:
            return self.labels.index(column)
        return position_of(argument, column, self.names)

    def decode(self, codes: Floats) -> Any:
        """The rows behind (n, columns) codes. The result may share memory with `codes`."""
        table = self.decode_in_own_order(codes)
        return table if self.fitted_order is None else table[self.fitted_order]

    def decode_in_own_order(self, codes: Floats) -> Any:
        if self.shared_dtype is not None:
            codes = np.rint(codes) if self.columns[0].integer else codes
            return self.container.from_matrix(self.labels, codes.astype(self.shared_dtype, copy=False))
        parts = [
            self.container.from_numbers(np.rint(values) if column.integer else values, store)
            if column.kind == "number"
            else self.container.take(store, column.level_indices(values))
            for column, store, values in zip(self.columns, self.stores, transposed(codes), strict=True)
        ]
        return self.container.assemble(self.labels, parts)

    def continuous(self) -> "Schema":
        """The same schema with integer columns as float64, so that they can carry noise."""
        floats = self.container.from_numbers(np.empty(0), None)
        stores = [floats if c.integer else store for c, store in zip(self.columns, self.stores, strict=True)]
        columns = [replace(column, integer=False) for column in self.columns]
        whole = self.shared_dtype is not None and self.columns[0].integer
        dtype = np.float64 if whole else self.shared_dtype
        return replace(self, columns=tuple(columns), stores=tuple(stores), shared_dtype=dtype)

    def row_key(self, codes: Floats) -> int:
        """A hash of one row's content: the same in every container, batch and process."""
        numbers = np.where(np.isnan(codes), np.nan, codes)
        texts = []
        for j, column in enumerate(self.columns):
            if column.kind == "category":  # a new level's code depends on the rest of the batch
                numbers[j] = 0
                texts.append(column.text(codes[j]))
        return int.from_bytes(blake2b(numbers.tobytes() + ascii(texts).encode(), digest_size=8).digest())


def encode(
    reference: Any,
    inputs: Any = None,
    *,
    argument: str = "background",
    fitted_on: Sequence[str] | None = None,
) -> tuple[Schema, Floats, Floats]:
    """The schema, the reference's codes and the inputs' codes.

    `inputs` is a table or one row. `argument` is what messages call the reference. With `fitted_on`, the
    model's column names, array inputs decode to a frame if the reference is one, in the model's column order.

    >>> schema, codes, _ = encode(np.array([[1, 2], [3, 4]]))
    >>> schema.decode(codes[::-1]).tolist()
    [[3, 4], [1, 2]]
    """
    aligned = align(reference, inputs, argument, fitted_on is not None)
    container, split = aligned.container, aligned.n_reference
    by_column = np.empty((len(aligned.names), len(aligned.columns[0])))
    columns, stores = [], []
    for j, (label, series) in enumerate(zip(aligned.names, aligned.columns, strict=True)):
        name = f"x{label}" if type(container) is Arrays and isinstance(label, int) else str(label)
        column, store, by_column[j] = _encode_column(container, name, series, split)
        columns.append(column)
        stores.append(store)
    labels, dtypes = aligned.names, {container.plain_dtype(series) for series in aligned.columns}
    shared_dtype = dtypes.pop() if len(dtypes) == 1 and all(c.kind == "number" for c in columns) else None
    del aligned
    codes = transposed(by_column)
    order = None if type(container) is Arrays else _fitted_order(labels, fitted_on or ())
    return (
        Schema(tuple(columns), labels, container, tuple(stores), shared_dtype, order),
        codes[:split],
        codes[split:],
    )


def _fitted_order(labels: list[Any], fitted_on: Sequence[str]) -> list[Any] | None:
    """LightGBM reads a frame by position without checking its names, and stores their spaces as "_"."""
    by_name = {str(label).replace(" ", "_"): label for label in labels}
    wanted = [name.replace(" ", "_") for name in fitted_on]
    if len(by_name) < len(labels) or wanted == list(by_name) or sorted(wanted) != sorted(by_name):
        return None
    return [by_name[name] for name in wanted]


def _encode_column(container: Container, name: str, series: Any, split: int) -> tuple[Column, Any, Floats]:
    numbers = container.numbers(series)
    integer = not container.holds_fractions(series)
    empty = container.take(series, np.arange(0))
    if numbers is not None and not (integer and (np.abs(numbers) >= _LARGEST_EXACT_INTEGER).any()):
        return Column(name, "number", integer), empty, numbers

    values = container.values(series)
    first_rows, codes = _factorise(name, values, split)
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


def _factorise(name: str, values: list[Any], split: int) -> tuple[Ints, Floats]:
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
        key=lambda row: (row >= split, is_missing(values[row]), str(values[row])),
    )
    level_at = np.empty(len(values))
    level_at[rows] = np.arange(len(rows))
    return np.array(rows), level_at[np.fromiter(map(first_row.__getitem__, values), np.intp, len(values))]
