"""What every result can do (be saved, show itself), and what it records of the software that made it."""

import os
import platform
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

from surewhy.results import storage
from surewhy.version import __version__

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = "pd.DataFrame"

_LIBRARIES = ("numpy", "scipy", "sklearn", "pandas", "polars")
_MODEL_LIBRARIES = ("lightgbm", "xgboost", "catboost", "torch", "transformers")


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


def versions() -> dict[str, str]:
    """The versions of surewhy, Python and the loaded libraries that can affect a result."""
    loaded = {
        name: getattr(sys.modules.get(name), "__version__", None) for name in _LIBRARIES + _MODEL_LIBRARIES
    }
    found = {name: str(version) for name, version in loaded.items() if version}
    return {"surewhy": __version__, "python": platform.python_version(), **found}


def frame(data: Any, objects: Iterable[str] = (), **options: Any) -> Frame:
    """A pandas frame. The columns in `objects` keep their values' types, so that no integer is rounded."""
    import pandas as pd  # slow to import, and arrays need none of it

    kept = {name: pd.Series(data.get(name), dtype=object) for name in objects}
    return pd.DataFrame({**data, **kept} if kept else data, **options)
