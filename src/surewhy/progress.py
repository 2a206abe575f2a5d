"""The progress bar of long work."""

import sys
from threading import RLock

from tqdm import tqdm


class _Bar(tqdm):  # type: ignore[misc]
    # tqdm's own lock is a semaphore between processes, which an interrupted job would leave behind.
    _lock = RLock()


def progress_bar(total: int, unit: str, progress: bool | None) -> tqdm:
    """A bar on standard error. By default it shows only in a terminal or notebook, after two seconds."""
    interactive = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    shown = interactive if progress is None else progress
    return _Bar(total=total, unit=unit, disable=not shown, delay=0 if progress else 2, leave=bool(progress))
