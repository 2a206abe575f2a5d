"""Sequences that keep their rows as arrays, and make a row's object when it is asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self, TypeVar, overload

import numpy as np

from surewhy.arrays import AnyArray, Ints
from surewhy.caching import Cache
from surewhy.results.storage import stored
from surewhy.tables.columns import Column
from surewhy.tables.feature_rows import FeatureRows

_Row = TypeVar("_Row")
_MOST_RECENT = 64

stored(Column)
stored(FeatureRows)


class LazyRows(Sequence[_Row]):
    def _row(self, place: int) -> _Row:
        raise NotImplementedError

    def take(self, places: Ints) -> Self:
        raise NotImplementedError

    @cached_property
    def _recent(self) -> Cache[_Row]:
        """So that `rows[i].a` and `rows[i].b` make one object."""
        return Cache(_MOST_RECENT)

    @overload
    def __getitem__(self, index: int) -> _Row: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> _Row | Self:
        places = range(len(self))[index]
        if isinstance(places, int):
            return self._recent.get(places, partial(self._row, places))
        return self.take(np.array(places, np.intp))

    def __iter__(self) -> Iterator[_Row]:
        return map(self._row, range(len(self)))


def take(rows: Sequence[_Row], places: Sequence[int] | Ints) -> Sequence[_Row]:
    if isinstance(rows, LazyRows):
        return rows.take(np.asarray(places, np.intp))
    return tuple(map(rows.__getitem__, places.tolist() if isinstance(places, np.ndarray) else places))


@stored
@dataclass(frozen=True, eq=False)
class Interleaved(LazyRows[_Row]):
    """The rows of several sequences, in any order."""

    parts: tuple[Sequence[_Row], ...]
    part_of: Ints  # per row
    place_of: Ints  # in its part

    @classmethod
    def of(cls, parts: Sequence[tuple[Ints, Sequence[_Row]]], n_rows: int) -> Self:
        """Each part comes after the numbers of its rows. A later part's row replaces an earlier one's."""
        part_of, place_of = np.zeros((2, n_rows), np.int32)
        for number, (rows, _) in enumerate(parts):
            part_of[rows], place_of[rows] = number, np.arange(len(rows))
        whole = cls(tuple(part for _, part in parts), part_of, place_of)
        return whole if sum(map(len, whole.parts)) == n_rows else whole.take(np.arange(n_rows))

    def __len__(self) -> int:
        return len(self.part_of)

    def _row(self, place: int) -> _Row:
        return self.parts[self.part_of[place]][int(self.place_of[place])]

    def take(self, places: Ints) -> Self:
        kept, part_of = [], self.part_of[places]
        for number in np.unique(part_of).tolist():
            rows, part = np.flatnonzero(part_of == number), self.parts[number]
            own = self.place_of[places[rows]]
            kept.append((rows, part if np.array_equal(own, np.arange(len(part))) else take(part, own)))
        return self.of(kept, len(places))

    def rows_of_parts(self) -> Sequence[Ints]:
        """For each part, the numbers that its rows have here."""
        ends = np.cumsum(list(map(len, self.parts)), dtype=np.intp)
        return np.split(np.lexsort((self.place_of, self.part_of)), ends)[:-1]

    def gather(self, by_part: Sequence[Sequence[Any] | AnyArray]) -> list[Any]:
        """One entry for each row of each part, in the order of the rows."""
        entries, starts = [entry for part in by_part for entry in part], np.cumsum([0, *map(len, by_part)])
        return list(map(entries.__getitem__, (starts[self.part_of] + self.place_of).tolist()))
