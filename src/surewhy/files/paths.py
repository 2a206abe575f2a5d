"""Open the user's files, with errors that name the file and the remedy."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from surewhy.errors import InputError

_LONGEST_GIST = 400


def existing_file(path: str | os.PathLike[str]) -> Path:
    file = Path(path)
    if not file.is_file():
        fault = "is not a regular file" if file.exists() else "does not exist"
        raise InputError(f"{file} {fault}. Check the path.")
    return file


@contextmanager
def open_text(path: Path, encoding: str, newline: str | None = None) -> Iterator[IO[str]]:
    try:
        with path.open(encoding=encoding, newline=newline) as file:
            if "\0" in file.read(1024):  # UTF-16 without a byte-order mark also decodes as UTF-8
                raise UnicodeError
            file.seek(0)
            yield file
    except (UnicodeError, LookupError) as error:  # the second is for an unknown encoding
        raise InputError(
            f"{path} is not text in the encoding {encoding.removesuffix('-sig')}. "
            "Name its encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from error


def gist(error: BaseException) -> str:
    """Another library's error on one line."""
    message = str(error).partition("Stack trace:")[0]
    return " ".join(f"{type(error).__name__}: {message}".split())[:_LONGEST_GIST]


@contextmanager
def reading(path: object, kind: str) -> Iterator[None]:
    """Turn whatever another library raises on a bad file into one message that names the file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and "pip install" in str(error):
            raise
        raise InputError(f"Cannot read {path} as {kind} ({gist(error)}).") from error
