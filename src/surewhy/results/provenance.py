"""What a result records about the software that made it."""

import platform
import sys

from surewhy.version import __version__

_LIBRARIES = (
    "numpy",
    "scipy",
    "sklearn",
    "pandas",
    "polars",
    "lightgbm",
    "xgboost",
    "catboost",
    "torch",
    "transformers",
)


def versions() -> dict[str, str]:
    """The versions of surewhy, Python and the loaded libraries that can affect a result."""
    loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in _LIBRARIES}
    found = {name: str(version) for name, version in loaded.items() if version}
    return {"surewhy": __version__, "python": platform.python_version(), **found}
