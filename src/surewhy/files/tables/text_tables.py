"""Find the table in a CSV file or a worksheet, and hand it over in blocks of text cells."""

import csv
import datetime as dt
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from surewhy.errors import InputError, listing, require, unknown
from surewhy.files.paths import open_text, reading
from surewhy.files.tables.column_names import UNNAMED, Header, name_key
from surewhy.files.tables.options import FileFormat
from surewhy.files.tables.type_inference import NUMBERS, format_of

NumberedRow: TypeAlias = tuple[int, list[str]]  # the line on which a row starts, and its cells

CSV_SUFFIXES, WORKBOOK_SUFFIXES = (".csv", ".tsv", ".tab", ".txt"), (".xlsx", ".xlsm")
_DELIMITERS = ("\t", ";", "|", ",")  # on a tie the comma loses, since it may be a decimal mark
_SAMPLED_LINES = 100
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|average:?", re.IGNORECASE)


class TextTable:
    """The names in `wanted` help to tell the header from a title."""

    def __init__(self, path: Path, form: FileFormat, wanted: Sequence[str]) -> None:
        self.path, self._last_line, self.default_decimal = path, form.last_line, None
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            self._all_rows = _sheet_rows(path, form.sheet).__iter__
        else:
            delimiter = form.delimiter or _likely_delimiter(path, form.encoding)
            self._all_rows = partial(_csv_rows, path, form.encoding, delimiter)
            # Where commas part the cells, nobody writes 1.234 for a thousand and more.
            self.default_decimal = "." if delimiter == "," else None
        self._header_line, self._header_cells = _find_header(path, self._all_rows(), form.header_line, wanted)
        names = self._header_cells
        if self._header_line == 0:
            names = list(wanted) if len(wanted) == len(names) else [f"x{j}" for j in range(len(names))]
        self._least_width = _width(names)  # a delimiter at the end of the header alone adds no column
        self.header = Header(path, [name or f"{UNNAMED}{j}" for j, name in enumerate(names)])

    def blocks(self, positions: Collection[int], size: int) -> Iterator[pd.DataFrame]:
        """Up to `size` rows at a time, indexed by line. The columns are labelled by position."""
        rows = self._table_rows()
        while block := dict(islice(rows, size)):
            yield pd.DataFrame(list(block.values()), list(block), dtype=object)[list(positions)]

    def _table_rows(self) -> Iterator[NumberedRow]:
        width, last = len(self.header.names), None
        for line, cells in self._all_rows():
            if self._last_line is not None and line > self._last_line:
                break
            if line <= self._header_line or (self._header_line and cells == self._header_cells):
                continue
            if len(cells) != width:
                if len(cells) < self._least_width or any(cells[width:]):
                    raise InputError(
                        f"{self.path}, line {line} has {len(cells)} cells where the header has {width}. "
                        f"Repair the line; or if the table ends before it, add --last-line {line - 1}; or "
                        "name the --delimiter and --header-line."
                    )
                cells = (cells + [""] * width)[:width]
            last = line, cells
            yield last
        if last is None:
            raise InputError(f"{self.path} has a header and no rows.")
        if self._last_line is None:
            _check_no_footer(self.path, *last)


def _width(cells: list[str]) -> int:
    """The number of cells, less the empty ones at the end."""
    return max(j for j, cell in enumerate(cells, 1) if cell)


def _find_header(
    path: Path, rows: Iterator[NumberedRow], given: int | None, wanted: Sequence[str]
) -> NumberedRow:
    """The first row with the most of the `wanted` names, or else the first that spans the table."""
    if given is not None:
        found = next(((line, cells) for line, cells in rows if line >= given), None)
        if found is None or given not in (0, found[0]):
            raise InputError(f"Line {given} of {path} is empty. Check --header-line.")
        return given, found[1]
    top = list(islice(rows, _SAMPLED_LINES))
    if not top:
        raise InputError(f"{path} is empty.")
    keys = set(map(name_key, wanted))
    matches = [len(keys.intersection(map(name_key, cells))) for _, cells in top] if keys else [0]
    if max(matches):
        return top[matches.index(max(matches))]

    widths = Counter(_width(cells) for _, cells in top)
    width = max(widths, key=lambda one: (widths[one], one))
    fullest = max(sum(map(bool, cells)) for _, cells in top if _width(cells) == width)
    # The first cell always counts as filled, because a row index has no name.
    line, cells = next(
        (line, cells)
        for line, cells in top
        if _width(cells) >= width and 1 + sum(map(bool, cells[1:])) >= fullest
    )
    numbers = [cell for cell in cells if format_of(cell) in NUMBERS]
    if numbers and [cell for cell in cells if cell] != [str(j) for j in range(len(numbers))]:
        raise InputError(
            f"{path}, line {line} should name the columns but holds {listing(numbers, 3)}. Give the header's "
            f"line, as in --header-line {line}, or --header-line 0 if there is none."
        )
    return line, cells


def _check_no_footer(path: Path, line: int, cells: list[str]) -> None:
    first = next(filter(None, cells))
    lone_note = len(cells) > 2 and _width(cells) == 1 and " " in first
    if lone_note or _TOTAL.fullmatch(first):
        raise InputError(
            f"{path}, line {line} starts with {first!r} and looks like a total or a note. Add "
            f"--last-line {line - 1} to leave it out, or --last-line {line} if it is a row."
        )


def _csv_rows(path: Path, encoding: str, delimiter: str) -> Iterator[NumberedRow]:
    """The rows that are not blank, read afresh at each call so that the file may be larger than memory.

    `pandas.read_csv` would not do: it gives no line numbers, pads a short row, and in version 2.2 cuts a
    long row short where it starts a chunk.
    """
    with open_text(path, encoding, newline="") as file:
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
        line = 1
        try:
            for cells in reader:
                if any(cells := list(map(str.strip, cells))):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{path}, line {line}: {error}. Check the quotes there, or name the --delimiter."
            ) from error


def _likely_delimiter(path: Path, encoding: str) -> str:
    """The one that splits the most of the first lines into the same number of cells, two or more."""
    with open_text(path, encoding, newline="") as file:
        lines = list(islice(file, _SAMPLED_LINES))

    def regular_lines(delimiter: str) -> int:
        try:
            widths = Counter(map(len, csv.reader(lines, delimiter=delimiter)))
        except csv.Error:
            return 0
        return max((count for width, count in widths.items() if width > 1), default=0)

    return max(_DELIMITERS, key=regular_lines)


def _sheet_rows(path: Path, wanted: str | None) -> list[NumberedRow]:
    """One worksheet, held in memory: the format stops at about a million rows.

    `pandas.read_excel` would lose a code's leading zeros, and take an uncalculated formula for an empty cell.
    """
    openpyxl = require("openpyxl", "tables")
    with reading(path, "an xlsx workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            name = _chosen_sheet(path, book, wanted)
            rows = [[_cell_text(cell) for cell in row] for row in _sheet_cells(book[name])]
        if any(None in row for row in rows):
            with closing(openpyxl.load_workbook(path, read_only=True)) as book:
                _check_formulas_have_values(path, rows, book[name])
    width = max(map(len, rows), default=0)
    texts = ([cell or "" for cell in row] + [""] * (width - len(row)) for row in rows)
    return [(line, cells) for line, cells in enumerate(texts, 1) if any(cells)]


def _sheet_cells(sheet: Any) -> Iterator[Sequence[Any]]:
    sheet.reset_dimensions()  # some programs record a wrong size
    return sheet.iter_rows()


def _chosen_sheet(path: Path, book: Any, wanted: str | None) -> str:
    if wanted is not None and wanted not in book.sheetnames:
        raise unknown(f"{path}, --sheet", wanted, book.sheetnames)
    names = (
        [wanted] if wanted else [one.title for one in book.worksheets if _holds_table(one)] or book.sheetnames
    )
    if len(names) > 1:
        raise InputError(f"{path} has the sheets {listing(names)}. Pick one with --sheet.")
    return names[0]


def _holds_table(sheet: Any) -> bool:
    """A sheet of notes seldom has two cells side by side."""
    filled = (sum(cell.value is not None for cell in row) for row in _sheet_cells(sheet))
    return sheet.sheet_state == "visible" and any(n > 1 for n in islice(filled, _SAMPLED_LINES))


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


def _check_formulas_have_values(path: Path, values: list[list[str | None]], formulas: Any) -> None:
    for row, cells in zip(values, _sheet_cells(formulas), strict=False):
        for value, cell in zip(row, cells, strict=False):
            if value is None and cell.data_type == "f":
                raise InputError(
                    f"{path}, cell {cell.coordinate}: the formula has never been calculated. "
                    "Open the workbook in a spreadsheet program and save it."
                )
