"""What a user can say about table files. Messages name these by their command-line spelling."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from surewhy.errors import InputError

_FORMAT_OPTION = re.compile(r"(?<= )--(encoding|delimiter|decimal|sheet|header-line|last-line)\b")


@dataclass(frozen=True, kw_only=True)
class FileFormat:
    """How one file is written. The rows to explain and the background seldom come from one program."""

    encoding: str = "utf-8-sig"
    delimiter: str | None = None
    decimal: str | None = None  # "." or ","
    sheet: str | None = None
    header_line: int | None = None  # from 1; 0 if there is no header
    last_line: int | None = None


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    data: FileFormat = FileFormat()
    background: FileFormat = FileFormat()
    date_format: str | None = None  # as for strptime
    missing: Sequence[str] = ()  # spellings of a missing value, besides an empty cell
    types: Mapping[str, str] = field(default_factory=dict)  # "number", "text", "category" or "date"
    columns: Sequence[str] = ()  # the model's columns, in its order
    ignore: Sequence[str] = ()
    id_column: str | None = None

    @contextmanager
    def reading_file(self, number: int) -> Iterator[FileFormat]:
        """File 0 is the data. An error about any other file names the options for the background."""
        with naming_options("--background-" if number else "--"):
            yield self.background if number else self.data


@contextmanager
def naming_options(prefix: str) -> Iterator[None]:
    """Errors then name the options of a file's format with this prefix."""
    try:
        yield
    except InputError as error:
        error.args = (_FORMAT_OPTION.sub(rf"{prefix}\1", str(error)),)
        raise
