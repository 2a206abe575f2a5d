"""What every result can do with itself: be saved, and be shown."""

import os
from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

from surewhy.decision import Decision
from surewhy.results import storage

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = "pd.DataFrame"


storage.stored(Decision)


class Record:
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `surewhy.load` reads."""
        storage.save(self, path)

    def __str__(self) -> str:
        return view("text").describe(self)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return view("notebook").as_html(self)


def view(name: str) -> Any:
    """A module of `surewhy.views`. Python and notebooks ask an object itself for its display, so this is the
    one call from a record to the layer above."""
    return import_module(f"surewhy.views.{name}")


def frame(data: Any, objects: Iterable[str] = (), **options: Any) -> Frame:
    """A pandas frame. The columns in `objects` keep their values' types, so that no integer is rounded."""
    import pandas as pd  # slow to import, and arrays need none of it

    kept = {name: pd.Series(data.get(name), dtype=object) for name in objects}
    return pd.DataFrame({**data, **kept} if kept else data, **options)
