"""What results with one entry per row share: the rows' names, and picking some of the rows."""

import datetime as dt
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar, cast, overload

import numpy as np

from surewhy.arrays import AnyArray
from surewhy.errors import InputError, listing, warn
from surewhy.formatting import counted, printable
from surewhy.results.lazy_rows import take
from surewhy.results.record import Record
from surewhy.tables.columns import is_missing

Selection: TypeAlias = slice | Sequence[int] | AnyArray

_Row = TypeVar("_Row")
_EXPORTABLE = (str, int, float, Decimal, dt.date, dt.timedelta)


@dataclass(frozen=True)
class RowIds:
    """The rows' names. It is empty for rows that have only their positions."""

    values: tuple[Any, ...] = ()  # for a MultiIndex, tuples
    names: tuple[str, ...] = ()  # of a named index, or of each level of a MultiIndex

    @classmethod
    def given(cls, ids: Iterable[Any]) -> Self:
        """From a pandas index, or from one name per row."""
        names = getattr(ids, "names", [None])
        if len(names) == 1:
            ids = ids.get_level_values(0) if hasattr(ids, "get_level_values") else ids
        texts = [str(level if name is None else name) for level, name in enumerate(names)]
        if len(set(texts)) < len(texts):
            texts = list(map(str, range(len(texts))))
        values = tuple(
            [ids] if isinstance(ids, str) else cast(Any, ids).tolist() if hasattr(ids, "get_loc") else ids
        )
        values = values if set(map(type, values)) <= {int, str} else tuple(map(_plain, values))
        return cls(values, () if list(names) == [None] else tuple(texts))

    @classmethod
    def of(cls, inputs: Any, n_rows: int, given: Self | None = None, *, of_table: bool = True) -> Self:
        """Those given, or the index of a pandas frame or series, or the name of a series that is one row."""
        if given is not None:
            if len(given.values) != n_rows:
                raise InputError(
                    f"ids has {len(given.values):,} entries for {n_rows:,} rows. Give one for each."
                )
            return given
        if not hasattr(inputs, "iloc"):
            return cls()
        index = inputs.index
        if inputs.ndim == 1 and (of_table or len(index) != n_rows):
            return cls() if inputs.name is None else cls.given([inputs.name])
        counts_from_zero = type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)
        return cls() if counts_from_zero and index.name is None else cls.given(index)

    def at(self, places: Iterable[int]) -> Self:
        return replace(self, values=tuple(map(self.values.__getitem__, places))) if self.values else self

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(row_label(one, self.names) for one in self.values)

    @property
    def level_columns(self) -> list[str]:
        """They have a prefix, since an index may be named like any of a table's own columns."""
        return [f"id_{name}" for name in self.names] if len(self.names) > 1 else []

    def columns(self) -> dict[str, list[Any]]:
        """`id`, and a column for each level of a MultiIndex."""
        levels = {name: [one[j] for one in self.values] for j, name in enumerate(self.level_columns)}
        return {"id": list(self.values)} | levels


def _plain(value: Any) -> Any:
    """A value that every table format and a saved result can hold."""
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]")  # nanoseconds would come out as a plain int
    value = value.item() if isinstance(value, np.generic) else value
    return None if is_missing(value) else value if isinstance(value, _EXPORTABLE) else str(value)


def id_text(value: Any) -> str:
    if isinstance(value, tuple):
        return " / ".join(map(id_text, value))
    return "missing" if value is None else str(value)


def row_label(value: Any, index_names: Sequence[str] = ()) -> str:
    """What views call a row. A bare number would not say what it counts."""
    return f"Row {value}" if isinstance(value, int) and not index_names else id_text(value)


def warn_of_repeated_ids(ids: Iterable[Any]) -> None:
    if repeated := [one for one, count in Counter(map(id_text, ids)).items() if count > 1]:
        warn(
            f"Duplicate ids: {listing(repeated)}. Each names more than one row, so do not join the results "
            "to other tables by id."
        )


class Rows(Record, Generic[_Row]):
    """`result[i]` is one row. A slice, a boolean mask or a list of positions gives a smaller result."""

    def __len__(self) -> int:
        raise NotImplementedError

    def _row(self, place: int) -> _Row:
        raise NotImplementedError

    def _at(self, places: Sequence[int]) -> Self:
        raise NotImplementedError

    def __iter__(self) -> Iterator[_Row]:
        return map(self._row, range(len(self)))

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> _Row: ...
    @overload
    def __getitem__(self, index: Selection) -> Self: ...
    def __getitem__(self, index: int | np.integer[Any] | Selection) -> _Row | Self:
        if isinstance(index, int | np.integer):
            return self._row(self._place(int(index)))
        if isinstance(index, slice):
            return self._at(range(len(self))[index])
        picks = np.asarray(index)
        if picks.ndim != 1 or isinstance(index, tuple) or (len(picks) and picks.dtype.kind not in "biu"):
            raise TypeError(
                f"Pick rows by a boolean mask, a list of positions, a number or a slice, not {index!r:.80}."
            )
        if picks.dtype.kind != "b":
            return self._at(list(map(self._place, picks.tolist())))
        if len(picks) != len(self):
            raise InputError(
                f"The mask has {len(picks):,} entries for {counted(len(self), 'row')}. Give one for each."
            )
        return self._at(np.flatnonzero(self._in_row_order(index)).tolist())

    @property
    def row_ids(self) -> RowIds:
        raise NotImplementedError

    def _in_row_order(self, mask: Any) -> AnyArray:
        """A pandas mask that holds the rows' labels in another order is matched by label, as pandas does."""
        flags, ours = np.asarray(mask), self.row_ids.values or range(len(self))
        flag_of = (
            dict(zip(RowIds.given(mask.index).values, flags, strict=True)) if hasattr(mask, "iloc") else {}
        )
        by_label = len(flag_of) == len(self) and flag_of.keys() == set(ours)
        return np.array([flag_of[one] for one in ours]) if by_label else flags

    def _place(self, position: int) -> int:
        if not -len(self) <= position < len(self):
            raise IndexError(
                f"There is no row {position}: the result has {counted(len(self), 'row')}, from 0."
            )
        return position % len(self)


class LabelledRows(Rows[_Row]):
    """A record that keeps its rows' names beside them."""

    _PER_ROW: ClassVar[tuple[str, ...]]
    labels: tuple[str, ...]
    ids: tuple[Any, ...]
    index_names: tuple[str, ...]

    @property
    def row_ids(self) -> RowIds:
        return RowIds(self.ids, self.index_names)

    def named(self, ids: RowIds, labels: Iterable[str] | None = None) -> Self:
        labels = ids.labels if labels is None else tuple(labels)
        return replace(self, ids=ids.values, index_names=ids.names, labels=labels)  # type: ignore[type-var]

    def label(self, row: int) -> str:
        return printable(self.labels[row]) if self.labels else row_label(row)

    def _at(self, places: Sequence[int]) -> Self:
        # Scattered rows without names get their positions, so that they can be found in the inputs again.
        needs_ids = not (self.labels or isinstance(places, range))
        whole = self.named(RowIds(tuple(range(len(self))))) if needs_ids else self
        fields = {name: getattr(whole, name) for name in (*self._PER_ROW, "labels", "ids")}
        picked = {name: take(cells, places) for name, cells in fields.items() if cells}
        return replace(whole, **picked)  # type: ignore[type-var]

    def _id_columns(self, places: Sequence[int]) -> dict[str, list[Any]]:
        """The first columns of a table whose lines belong to the rows at `places`."""
        return {"row": list(places)} | (self.row_ids.at(places).columns() if self.ids else {})
