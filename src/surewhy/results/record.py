"""What every result can do: be saved, and show itself."""

import os
from importlib import import_module
from typing import Any

from surewhy.results import storage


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
