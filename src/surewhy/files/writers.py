"""Write a table of results as CSV, Parquet, xlsx or JSON. A file is either complete or untouched."""

import json
import math
import os
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from surewhy.arguments import check_limit
from surewhy.atomic_writes import check_writable, replacing
from surewhy.errors import InputError, require
from surewhy.formatting import printable
from surewhy.results.lines import LineCells, Lines, Repeated, as_list, as_lists

# These hold values of any feature, so in Parquet they are always text and every file has one schema.
_MIXED_COLUMNS = ("value", "before", "after")
_TEXT_COLUMNS = re.compile(r"(reason|feature|code)_\d+|protected|tied|reference")  # even when empty
_SELDOM_EQUAL = ("attribution", "low", "high", "score")
_WORDING = ("feature", "value", "condition", "reason", "outcome")
_NEEDS_QUOTES = re.compile('[,"\r\n]')  # RFC 4180
_MOST_SHEET_ROWS = 2**20 - 1
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def check_output(path: Path, suffixes: Collection[str], inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, a path that cannot or must not be written."""
    if path.exists() and any(one.exists() and path.samefile(one) for one in inputs):
        raise InputError(
            f"{path} is an input of this command, and is never overwritten. Choose another name."
        )
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot tell what to write to {path}. Its name must end in {', '.join(suffixes)}.")
    check_writable(path)
    if path.suffix.lower() == ".parquet":
        require("pyarrow", "tables")
    if path.suffix.lower() == ".xlsx":
        require("openpyxl", "tables")


def write_table(columns: Lines, path: str | os.PathLike[str]) -> None:
    """The format follows the suffix. In CSV, text that a spreadsheet would run gets a leading apostrophe."""
    check_output(Path(path), TABLE_SUFFIXES, [])
    with replacing(path) as scratch:
        _WRITERS[Path(path).suffix.lower()](columns, scratch)


def _write_csv(columns: Lines, path: Path) -> None:
    """Each distinct cell is quoted once. `csv.writer` would look at every cell of every line."""
    # The ends of exact intervals are the attributions themselves.
    texts = {key: _csv_cells(cells) for key, cells in {id(one): one for one in columns.values()}.items()}
    lines = chain(
        [_csv_cells(list(columns))], zip(*(texts[id(one)] for one in columns.values()), strict=True)
    )
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(f"{line}\r\n" for line in map(",".join, lines))


def _csv_cells(cells: LineCells) -> list[str]:
    if isinstance(cells, Repeated):
        return replace(cells, parts=list(map(_csv_cells, cells.parts))).tolist()
    if set(map(type, listed := as_list(cells))) <= {int, float, bool}:
        return list(map(str, listed))
    texts = ["" if cell is None else str(_inert(cell)) for cell in listed]
    return ['"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text for text in texts]


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) or cell.startswith(("\t", "\r")) else cell


def _write_json(columns: Lines, path: Path) -> None:
    """An array of objects, one to a line."""
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=str).encode
    rows = zip(*(map(_finite, as_list(cells)) for cells in columns.values()), strict=True)
    with path.open("w", encoding="utf-8") as file:
        file.write("[")
        for number, row in enumerate(rows):
            file.write((",\n" if number else "\n") + encode(dict(zip(columns, row, strict=True))))
        file.write("\n]\n")


def _finite(cell: Any) -> Any:
    if isinstance(cell, float) and not math.isfinite(cell):
        return None if math.isnan(cell) else str(cell)
    return tuple(map(_finite, cell)) if isinstance(cell, tuple) else cell


def arrow_array(cells: LineCells, kind: str | None) -> Any:
    """`kind` names an Arrow type. Any cell can be a "string", as Python prints it."""
    arrow = require("pyarrow", "tables")
    if isinstance(cells, Repeated):
        return arrow.concat_arrays([arrow_array(part, kind) for part in cells.parts]).take(cells.places)
    if kind != "string":
        return arrow.array(cells, kind)
    if isinstance(cells, np.ndarray) and cells.dtype == np.float64:
        # Arrow prints a float several times faster, and as Python does but for whole and extreme ones.
        odd = ~((np.abs(cells) > 1e-4) & (np.abs(cells) < 1e9)) | (cells == np.floor(cells))
        printed, others = arrow.array(cells).cast("string"), arrow_array(cells[odd].tolist(), kind)
        return require("pyarrow.compute", "tables").replace_with_mask(printed, arrow.array(odd), others)
    if set(map(type, cells)) <= {str, type(None)}:
        return arrow.array(cells, kind)
    return arrow.array([None if cell is None else str(cell) for cell in as_list(cells)], kind)


def _is_text(name: str, cells: LineCells) -> bool:
    parts = cells.parts if isinstance(cells, Repeated) else [cells]
    kinds = {
        kind for part in parts for kind in set(map(type, part[:1] if isinstance(part, np.ndarray) else part))
    }
    kinds -= {type(None)}
    return (
        name in _MIXED_COLUMNS
        or str in kinds
        or tuple in kinds
        or (not kinds and bool(_TEXT_COLUMNS.fullmatch(name)))
    )


def _write_parquet(columns: Lines, path: Path) -> None:
    arrow = require("pyarrow", "tables")
    arrays = {
        name: arrow_array(cells, "string" if _is_text(name, cells) else None)
        for name, cells in columns.items()
    }
    write_parquet(arrow.table(arrays), path)


def write_parquet(table: Any, where: Any, **options: Any) -> None:
    """A dictionary for cells that are nearly all different only takes time, as do statistics on wording."""
    coded = [name for name in table.column_names if name not in _SELDOM_EQUAL]
    summed_up = [name for name in table.column_names if name not in _WORDING]
    require("pyarrow.parquet", "tables").write_table(
        table, where, use_dictionary=coded, write_statistics=summed_up, **options
    )


def _write_xlsx(lines: Lines, path: Path) -> None:
    openpyxl = require("openpyxl", "tables")
    n_rows = len(next(iter(lines.values())))
    check_limit(n_rows, _MOST_SHEET_ROWS, "The table has {} lines for one worksheet", "Write CSV or Parquet.")
    book, columns = openpyxl.Workbook(write_only=True), as_lists(lines)
    sheet = book.create_sheet()
    sheet.freeze_panes = "A2"
    for j, (name, cells) in enumerate(columns.items(), 1):
        longest = max(len(str(cell)) for cell in (name, *cells[:200]) if not isinstance(cell, float))
        sheet.column_dimensions[openpyxl.utils.get_column_letter(j)].width = min(max(longest, 8) + 2, 60)

    def as_cell(value: Any) -> Any:
        value = _finite(value)
        # A spreadsheet keeps 15 digits, which would alter a long account number.
        if value is None or isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**15):
            return value
        cell = openpyxl.cell.WriteOnlyCell(sheet, printable(value))
        cell.data_type = "s"  # never a formula
        return cell

    for line in chain([columns], zip(*columns.values(), strict=True)):
        sheet.append(list(map(as_cell, line)))
    book.save(path)


_WRITERS: dict[str, Callable[[Lines, Path], None]] = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".xlsx": _write_xlsx,
    ".json": _write_json,
}
TABLE_SUFFIXES = tuple(_WRITERS)
