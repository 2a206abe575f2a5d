"""Write a file so that it is either complete or untouched."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from surewhy.errors import InputError


def check_writable(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Choose another name.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist. Create it first.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: you may not write to the folder {path.parent}.")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has succeeded."""
    final = Path(path)
    check_writable(final)
    scratch = final.with_name(f".{uuid4().hex}.partial{final.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if final.exists():
            shutil.copymode(final, scratch)  # a private file stays private
        scratch.replace(final)
    finally:
        scratch.unlink(missing_ok=True)


def remove_scratch_files(folder: Path) -> None:
    """Those that a killed process left behind."""
    for scratch in folder.glob(f".{'[0-9a-f]' * 32}.partial*"):
        scratch.unlink(missing_ok=True)
