"""CSV, TSV and xlsx files as numbered lines of text cells."""

import codecs
import csv
import datetime as dt
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeAlias

from surewhy.errors import InputError, listing, require, unknown
from surewhy.files.options import FileFormat
from surewhy.files.paths import reading

Line: TypeAlias = tuple[int, list[str]]

_DELIMITERS = ("\t", ";", "|", ",")  # on a tie the comma loses, since it may be a decimal mark
_SAMPLED_LINES = 100


@contextmanager
def open_text(path: Path, encoding: str, newline: str | None = None) -> Iterator[IO[str]]:
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try --encoding cp1252 or utf-16.") from None
    try:
        with path.open(encoding=encoding, newline=newline) as file:
            yield file
    except UnicodeError as error:
        raise InputError(
            f"{path} is not text in the encoding {encoding.removesuffix('-sig')}. "
            "Name its encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from error


def check_is_text(path: object, texts: Iterable[str]) -> None:
    """UTF-16 without a byte-order mark decodes as UTF-8, with a NUL after each letter."""
    if any("\0" in text for text in texts):
        raise InputError(
            f"{path} is not text in this encoding. Name its encoding, as in --encoding utf-16-le."
        )


class DelimitedText:
    """Read afresh at each pass, so that the file may be larger than memory."""

    def __init__(self, path: Path, form: FileFormat) -> None:
        self.path, self._encoding = path, form.encoding
        self.delimiter = form.delimiter or max(_DELIMITERS, key=self._regularity)

    def __iter__(self) -> Iterator[Line]:
        with open_text(self.path, self._encoding, newline="") as file:
            reader = csv.reader(file, delimiter=self.delimiter, skipinitialspace=True, strict=True)
            line = 1
            try:
                for cells in reader:
                    if any(cells := list(map(str.strip, cells))):
                        yield line, cells
                    line = reader.line_num + 1
            except csv.Error as error:
                raise InputError(
                    f"{self.path}, line {line}: {error}. Check the quotes there, or name the --delimiter."
                ) from error

    def _regularity(self, delimiter: str) -> int:
        """How many of the first lines split into the same number of cells, two or more."""
        with open_text(self.path, self._encoding, newline="") as file:
            lines = list(islice(file, _SAMPLED_LINES))
        try:
            widths = Counter(len(cells) for cells in csv.reader(lines, delimiter=delimiter))
        except csv.Error:
            return 0
        return max((count for width, count in widths.items() if width > 1), default=0)


def read_sheet(path: Path, sheet: str | None) -> list[Line]:
    """One worksheet, held in memory: the format stops at about a million rows."""
    openpyxl = require("openpyxl", "tables")
    with reading(path, "an xlsx workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            name = _chosen_sheet(path, book, sheet)
            rows = [[_cell_text(cell) for cell in row] for row in _rows(book[name])]
        if any(None in row for row in rows):
            with closing(openpyxl.load_workbook(path, read_only=True)) as book:
                _check_formulas_have_values(path, rows, _rows(book[name]))
    width = max(map(len, rows), default=0)
    lines = enumerate(([cell or "" for cell in row] + [""] * (width - len(row)) for row in rows), 1)
    return [(line, cells) for line, cells in lines if any(cells)]


def _rows(sheet: Any) -> Any:
    sheet.reset_dimensions()  # some programs record a wrong size
    return sheet.iter_rows()


def _chosen_sheet(path: Path, book: Any, wanted: str | None) -> str:
    if wanted is not None:
        if wanted not in book.sheetnames:
            raise unknown(f"{path}, --sheet", wanted, book.sheetnames)
        return wanted
    # A sheet of notes seldom has two cells side by side.
    tables = [
        sheet.title
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
        and any(
            sum(cell.value is not None for cell in row) > 1 for row in islice(_rows(sheet), _SAMPLED_LINES)
        )
    ] or book.sheetnames
    if len(tables) > 1:
        raise InputError(f"{path} has the sheets {listing(tables)}. Pick one with --sheet.")
    return tables[0]


def _cell_text(cell: Any) -> str | None:
    value = cell.value
    if value is None:
        return "" if cell.data_type in ("str", "s") else None  # a formula may give an empty text
    if isinstance(value, dt.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if isinstance(value, float):
        # A fourth decimal keeps 1.234 from being taken for a number with a thousands separator.
        return repr(value) + "0" * (len(repr(value).partition(".")[2]) == 3)
    if type(value) is int and set(cell.number_format) == {"0"}:  # a code shown with leading zeros
        return str(value).zfill(len(cell.number_format))
    return str(value).strip()


def _check_formulas_have_values(path: Path, values: list[list[str | None]], formulas: Iterable[Any]) -> None:
    for row, cells in zip(values, formulas, strict=False):
        for value, cell in zip(row, cells, strict=False):
            if value is None and cell.data_type == "f":
                raise InputError(
                    f"{path}, cell {cell.coordinate}: the formula has never been calculated. "
                    "Open the workbook in a spreadsheet program and save it."
                )
