"""Some rows of a table as a reader sees them: by feature, in values and in words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any, Self

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.tables.columns import Column


@dataclass(frozen=True, eq=False)
class FeatureRows:
    columns: tuple[Column, ...]
    names: tuple[str, ...]  # of the features
    members: Sequence[Sequence[int]]  # each feature's columns
    codes: Floats  # (rows, columns)

    def __len__(self) -> int:
        return len(self.codes)

    def values(self, row: int) -> tuple[Any, ...]:
        cells = list(map(Column.value, self.columns, self.codes[row].tolist()))
        return tuple([cells[m[0]] if len(m) == 1 else tuple(cells[j] for j in m) for m in self.members])

    def by_feature(self, feature: int) -> list[Any]:
        """Its value in every row."""
        cells = [list(map(self.columns[j].value, self.codes[:, j].tolist())) for j in self.members[feature]]
        return cells[0] if len(cells) == 1 else list(zip(*cells, strict=True))

    def is_missing(self, row: int, feature: int) -> bool:
        first, *others = self.members[feature]
        return not others and self.columns[first].value(self.codes.item(row, first)) is None

    def conditions(self, row: int, bounds: tuple[Floats, Floats] | None = None) -> tuple[str, ...]:
        """With `bounds`, a feature that has a bin is described by that."""
        return tuple(
            self.columns[members[0]].between(bounds[0][feature], bounds[1][feature])
            if bounds is not None and bounds[0][feature] < bounds[1][feature]
            else self.condition(row, feature)
            for feature, members in enumerate(self.members)
        )

    def condition(self, row: int, feature: int) -> str:
        members = self.members[feature]
        if len(members) == 1:
            return self.columns[members[0]].equal_to(self.codes.item(row, members[0]))
        # Zeros are left out so that a one-hot group reads as its level.
        cells = ((self.columns[j], self.codes.item(row, j)) for j in members)
        listed = ", ".join(column.equal_to(code) for column, code in cells if column.value(code) != 0)
        return f"{self.names[feature]}: {listed or 'all 0'}"

    def all_conditions(self, rows: Ints, feature: int) -> list[str]:
        """One feature's `condition` in many rows."""
        first, *others = self.members[feature]
        if others:
            return [self.condition(row, feature) for row in rows.tolist()]
        return self.columns[first].all_equal_to(self.codes[rows, first])

    def key(self, row: int) -> int:
        return row_key(self.columns, self.codes[row])

    def take(self, rows: Ints | None) -> Self:
        """Some rows or all, with only the levels that they have: a result holds nothing of other rows."""
        codes, columns = self.codes if rows is None else self.codes[rows], list(self.columns)
        for j, column in enumerate(columns):
            if column.kind != "number":
                places = column.level_indices(codes[:, j])
                used = np.flatnonzero(np.bincount(places))
                levels = tuple(column.levels[i] for i in used.tolist())
                columns[j] = replace(
                    column, levels=levels, stamps=column.stamps[used[used < len(column.stamps)]]
                )
                if column.kind == "category" and len(used) < len(column.levels):
                    codes = codes.copy() if codes is self.codes else codes
                    codes[:, j] = used.searchsorted(places)
        return replace(self, columns=tuple(columns), codes=codes)


def row_key(columns: Sequence[Column], codes: Floats) -> int:
    """A hash of one row's content: the same in every container, batch and process."""
    numbers = np.where(np.isnan(codes), np.nan, codes)
    texts = []
    for j, column in enumerate(columns):
        if column.kind == "category":  # a new level's code depends on the rest of the batch
            numbers[j] = 0
            texts.append(column.text(codes[j]))
    return int.from_bytes(blake2b(numbers.tobytes() + ascii(texts).encode(), digest_size=8).digest())
