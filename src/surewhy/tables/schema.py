"""What a table's float64 codes stand for, and how to decode any mix of them to the user's container."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from surewhy.arguments import position_of
from surewhy.arrays import Floats, Ints
from surewhy.errors import InputError
from surewhy.tables.columns import Column
from surewhy.tables.containers import Container, transposed

Groups: TypeAlias = Mapping[str, Iterable[Any]]  # columns that count as one feature, by its name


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

    @cached_property
    def form(self) -> tuple[str, ...]:
        """The container, labels and dtypes that a model gets. More levels leave it the same."""
        return (
            type(self.container).__name__,
            *map(str, self.labels),
            *(str(one.dtype) for one in self.stores),
        )

    def index(self, column: Any, argument: str) -> int:
        """The position of a column given by name or position, as `name_of` reads it."""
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
        parts = [self.decode_column(j, values) for j, values in enumerate(transposed(codes))]
        return self.container.assemble(self.labels, parts)

    def decode_column(self, j: int, codes: Floats) -> Any:
        column, store = self.columns[j], self.stores[j]
        if column.kind == "number":
            return self.container.from_numbers(np.rint(codes) if column.integer else codes, store)
        return self.container.take(store, column.level_indices(codes))

    def continuous(self) -> "Schema":
        """The same schema with integer columns as float64, so that they can carry noise."""
        floats = self.container.from_numbers(np.empty(0), None)
        stores = [floats if c.integer else store for c, store in zip(self.columns, self.stores, strict=True)]
        columns = [replace(column, integer=False) for column in self.columns]
        whole = self.shared_dtype is not None and self.columns[0].integer
        dtype = np.float64 if whole else self.shared_dtype
        return replace(self, columns=tuple(columns), stores=tuple(stores), shared_dtype=dtype)

    @cached_property
    def _name_checksums(self) -> Ints:
        return np.array(list(map(_checksum, self.names)), np.uint64)

    def row_hashes(self, codes: Floats) -> Ints:
        """Of many rows at once, whatever the order of the columns. Results are compared by these."""
        bits = np.where(np.isnan(codes), np.nan, codes).view(np.uint64)
        for j, column in enumerate(self.columns):
            if column.kind == "category":
                levels = codes[:, j].tolist()
                checksums = {code: _checksum(column.text(code)) for code in set(levels)}
                bits[:, j] = list(map(checksums.__getitem__, levels))
        bits ^= self._name_checksums
        for _ in range(2):  # multiply and shift, as in SplitMix64
            bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
        return (bits ^ (bits >> np.uint64(31))).sum(axis=1)


def _checksum(text: str) -> int:
    return zlib.crc32(ascii(text).encode())


class Features:
    """A table's features in its own order. A column in no group is a feature by itself."""

    def __init__(self, schema: Schema, groups: Groups | None) -> None:
        columns = resolve_groups(schema, groups)
        self._schema, self.names, self.members = schema, tuple(columns), list(columns.values())
        places = np.repeat(np.arange(len(columns)), list(map(len, self.members)))
        self.of_column = places[np.argsort(np.concatenate(self.members))]

    def __len__(self) -> int:
        return len(self.names)

    def positions(self, named: Any, argument: str) -> list[int]:
        """The features behind one or more names of groups or columns, or positions of columns."""
        names = (
            [] if named is None else [named] if np.ndim(named) == 0 and not isinstance(named, set) else named
        )
        found = [
            self.names.index(str(name))
            if str(name) in self.names
            else self.of_column[self._schema.index(name, argument)]
            for name in names
        ]
        return list(dict.fromkeys(map(int, found)))


def resolve_groups(schema: Schema, groups: Groups | None) -> dict[str, list[int]]:
    """Every feature's name and columns, in table order. A column in no group is a feature by itself."""
    if groups is not None and not isinstance(groups, Mapping):
        raise TypeError(
            f"groups must map each group's name to its columns, not be a {type(groups).__name__}."
        )
    owner: dict[int, str] = {}
    for name, members in (groups or {}).items():
        members = [members] if isinstance(members, str | Integral) else list(members)
        if not members:
            raise InputError(f"groups[{name!r}] is empty. List its columns.")
        for member in members:
            column = schema.index(member, f"groups[{name!r}]")
            if owner.setdefault(column, str(name)) != str(name):
                raise InputError(
                    f"Column {schema.names[column]!r} is in the groups {owner[column]!r} and {name!r}. "
                    "Keep it in one."
                )
    group_names = set(owner.values())
    features: dict[str, list[int]] = {}
    for column, name in enumerate(schema.names):
        if column not in owner and name in group_names:
            raise InputError(f"The group {name!r} has the name of a column outside it. Rename the group.")
        features.setdefault(owner.get(column, name), []).append(column)
    return features
