"""Find the table in a CSV file or a worksheet, and hand it over in blocks of text cells."""

import csv
import datetime as dt
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from surewhy.arguments import name_key
from surewhy.errors import InputError, listing, require, unknown
from surewhy.files.paths import open_text, reading
from surewhy.files.tables.column_names import UNNAMED, Header
from surewhy.files.tables.options import FileFormat
from surewhy.files.tables.totals import TOTAL, NumberedRow, Totals, find_totals
from surewhy.files.tables.type_inference import NUMBERS, format_of

CSV_SUFFIXES, WORKBOOK_SUFFIXES = (".csv", ".tsv", ".tab", ".txt"), (".xlsx", ".xlsm")
_DELIMITERS = ("\t", ";", "|", ",")  # on a tie the comma loses, since it may be a decimal mark
_SAMPLED_LINES, _NAMED_LINES = 100, 5
_LONGEST_CELL = 2**26  # characters


class TextTable:
    """The names in `wanted` help to tell the header from a title."""

    def __init__(self, path: Path, form: FileFormat, wanted: Sequence[str], keep_empty_rows: bool) -> None:
        self._keep_empty_rows = keep_empty_rows
        self._empty_lines = {True: _Lines(), False: _Lines()}  # those kept, and those left out
        self.path, self._last_line, self.default_decimal = path, form.last_line, None
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            self._all_rows = _sheet_rows(path, form.sheet).__iter__
        else:
            csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
            delimiter = form.delimiter or _likely_delimiter(path, form.encoding)
            self._all_rows = partial(_csv_rows, path, form.encoding, delimiter)
            # Where commas part the cells, nobody writes 1.234 for a thousand and more.
            self.default_decimal = "." if delimiter == "," else None
        self._decimal_point = (form.decimal or self.default_decimal) == "."
        filled = ((line, bare) for line, cells in self._all_rows() if any(bare := _stripped(cells)))
        self._header_line, self._header_cells = _find_header(path, filled, form.header_line, wanted)
        top = (row for row in self._all_rows() if row[0] >= self._header_line)
        self.padded = _is_padded(list(islice(top, _SAMPLED_LINES)), self._header_line)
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

    @property
    def has_empty_rows(self) -> bool:
        """Whether any were kept. It is known once the table has been read."""
        return self._empty_lines[True].count > 0

    def remarks(self) -> list[str]:
        totals, (kept, skipped) = self._totals, self._empty_lines.values()
        remarks = []
        if totals.left_out:
            label = next(iter(totals.left_out.values()))
            remarks.append(f"{_Lines.of(totals.left_out)}: left out as a total of other rows ({label!r}).")
        if doubtful := [line for line in totals.doubtful if line != self._last_line]:
            remarks.append(
                f"{_Lines.of(doubtful)}: labelled {totals.doubtful[doubtful[0]]!r} but read as a row, since "
                "it does not add up other rows. Delete it if it is a total."
            )
        if kept.count:
            remarks.append(f"{kept}: every cell is empty, which is read as a row of missing values.")
        if skipped.count:
            remarks.append(f"{skipped}: every cell is empty, and it is not counted as a row.")
        return [f"{self.path}, {remark}" for remark in remarks]

    @cached_property
    def _totals(self) -> Totals:
        totals = find_totals(self._lines, self._decimal_point)
        # --last-line says that its line is a row, and without it a lone "Total" there is asked about.
        if len(totals.left_out) == 1 and (line := min(totals.left_out)) == max(n for n, _ in self._filled()):
            label = totals.left_out[line]
            if line == self._last_line or (TOTAL.fullmatch(label) and "sub" not in label.lower()):
                return Totals()
        return totals

    def _table_rows(self) -> Iterator[NumberedRow]:
        """An empty row counts only above another row. Beside a total or at the end, it is layout."""
        left_out, last, after_total = self._totals.left_out, None, False
        empty_lines = {True: _Lines(), False: _Lines()}
        pending: list[NumberedRow] = []
        for row in self._lines():
            line, cells = row
            if not "".join(cells).strip():
                pending.append(row)
                continue
            kept = self._keep_empty_rows and not after_total and line not in left_out
            empty_lines[kept].add([number for number, _ in pending])
            yield from pending if kept else ()
            pending, after_total = [], line in left_out
            if not after_total:
                yield (last := row)
        empty_lines[False].add([number for number, _ in pending])
        self._empty_lines = empty_lines
        if last is None:
            raise InputError(f"{self.path} has a header and no rows.")
        if self._last_line is None and not after_total:
            _check_no_footer(self.path, last[0], _stripped(last[1]), self._totals.grades)

    def _filled(self) -> Iterator[NumberedRow]:
        return (row for row in self._lines() if "".join(row[1]).strip())

    def _lines(self) -> Iterator[NumberedRow]:
        """Those below the header, each with the header's number of cells."""
        width, header = len(self.header.names), self._header_cells
        for line, cells in self._all_rows():
            if self._last_line is not None and line > self._last_line:
                break
            repeats_header = (
                self._header_line and cells[0].strip() == header[0] and _stripped(cells) == header
            )
            if line <= self._header_line or repeats_header:
                continue
            if len(cells) != width:
                short = len(cells) < self._least_width
                if short and not any(_stripped(cells)):
                    continue
                if short or any(_stripped(cells[width:])):
                    raise InputError(
                        f"{self.path}, line {line} has {len(cells)} cells where the header has {width}. "
                        f"Repair the line; or if the table ends before it, add --last-line {line - 1}; or "
                        "name the --delimiter and --header-line."
                    )
                cells = (cells + [""] * width)[:width]
            yield line, cells


@dataclass
class _Lines:
    """Some lines of a file, as a note names them."""

    first: list[int] = field(default_factory=list)
    count: int = 0

    @classmethod
    def of(cls, lines: Collection[int]) -> "_Lines":
        return cls(list(islice(lines, _NAMED_LINES)), len(lines))

    def add(self, lines: list[int]) -> None:
        if lines:
            self.first, self.count = (self.first + lines)[:_NAMED_LINES], self.count + len(lines)

    def __str__(self) -> str:
        rest = f" and {self.count - len(self.first)} more" if self.count > len(self.first) else ""
        return f"line{'s' * (self.count > 1)} {listing(self.first)}{rest}"


def _stripped(cells: list[str]) -> list[str]:
    return list(map(str.strip, cells))


def _is_padded(top: list[NumberedRow], header_line: int) -> bool:
    """Whether spaces are the file's layout: they stand around most of its names, or around a number."""
    spaced = [(line, cell) for line, cells in top for cell in cells if cell.strip() not in (cell, "")]
    names = sum(line == header_line for line, _ in spaced)
    return 2 * names >= len(top[0][1]) or any(format_of(cell.strip()) in NUMBERS for _, cell in spaced)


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


def _check_no_footer(path: Path, line: int, cells: list[str], grades: Collection[str]) -> None:
    first = next(filter(None, cells))
    lone_note = len(cells) > 2 and _width(cells) == 1 and " " in first
    if lone_note or (TOTAL.fullmatch(first) and first not in grades):
        raise InputError(
            f"{path}, line {line} starts with {first!r} and looks like a total or a note. Add "
            f"--last-line {line - 1} to leave it out, or --last-line {line} if it is a row."
        )


def _csv_rows(path: Path, encoding: str, delimiter: str) -> Iterator[NumberedRow]:
    """The lines that are not blank, read afresh at each call so that the file may be larger than memory.

    `pandas.read_csv` would not do: it gives no line numbers, pads a short row, and in version 2.2 cuts a
    long row short where it starts a chunk.
    """
    written: list[str] = []  # the lines of the current row

    def recorded(lines: Iterator[str]) -> Iterator[str]:
        for text in lines:
            written.append(text)
            yield text

    with open_text(path, encoding, newline="") as file:
        reader = csv.reader(recorded(file), delimiter=delimiter, skipinitialspace=True, strict=True)
        line = 1
        try:
            for cells in reader:
                text = "".join(written)
                if text.startswith(" ") or f"{delimiter} " in text:
                    cells = _with_leading_spaces(cells, next(csv.reader(written, delimiter=delimiter)))
                if cells and text.strip(" \r\n"):
                    yield line, cells
                written.clear()
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{path}, line {line}: {error}. Check the quotes there, or name the --delimiter."
            ) from error


def _with_leading_spaces(cells: list[str], literal: list[str]) -> list[str]:
    """Spaces must be skipped to find a quote that follows them. Elsewhere they may be part of a category."""
    if len(cells) != len(literal):
        return cells
    return [own if own.lstrip(" ") == cell else cell for cell, own in zip(cells, literal, strict=True)]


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
    return [(line, cells) for line, cells in enumerate(texts, 1) if cells]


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
    return str(value)


def _check_formulas_have_values(path: Path, values: list[list[str | None]], formulas: Any) -> None:
    for row, cells in zip(values, _sheet_cells(formulas), strict=False):
        for value, cell in zip(row, cells, strict=False):
            if value is None and cell.data_type == "f":
                raise InputError(
                    f"{path}, cell {cell.coordinate}: the formula has never been calculated. "
                    "Open the workbook in a spreadsheet program and save it."
                )
