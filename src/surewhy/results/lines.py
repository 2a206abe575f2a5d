"""Columns of a long table, in which most cells repeat."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from surewhy.arrays import AnyArray, Ints


@dataclass(frozen=True, eq=False)
class Repeated:
    """Each distinct cell is held, and formatted, once. `places` counts through the `parts`."""

    parts: Sequence[Sequence[Any] | AnyArray]
    places: Ints

    @classmethod
    def at(cls, lines: Ints, n_lines: int, cells: Sequence[Any], picks: Ints | None = None) -> Self:
        """Empty but for these lines, which get the `cells` in turn, or those that `picks` numbers."""
        places = np.zeros(n_lines, np.int32)
        places[lines] = 1 + (np.arange(len(lines)) if picks is None else picks)
        return cls([[None, *cells]], places)

    def __len__(self) -> int:
        return len(self.places)

    def tolist(self) -> list[Any]:
        cells = [cell for part in self.parts for cell in as_list(part)]
        return np.fromiter(cells, object, len(cells))[self.places].tolist()


LineCells: TypeAlias = Sequence[Any] | AnyArray | Repeated
Lines: TypeAlias = Mapping[str, LineCells]


def as_list(cells: LineCells) -> list[Any]:
    return cells.tolist() if isinstance(cells, np.ndarray | Repeated) else list(cells)


def as_lists(lines: Lines) -> dict[str, list[Any]]:
    return {name: as_list(cells) for name, cells in lines.items()}
