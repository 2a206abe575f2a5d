"""Write a file so that it is either complete or untouched."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from surewhy.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has succeeded."""
    final = Path(path)
    if not final.parent.is_dir():
        raise InputError(f"Cannot write {final}: the folder {final.parent} does not exist. Create it first.")
    scratch = final.with_name(f".{uuid4().hex}.partial{final.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(final)
    finally:
        scratch.unlink(missing_ok=True)


def remove_scratch_files(folder: Path) -> None:
    """Those that a killed process left behind."""
    for scratch in folder.glob(f".{'[0-9a-f]' * 32}.partial*"):
        scratch.unlink(missing_ok=True)
