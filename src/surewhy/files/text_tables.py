"""Find the table among a file's lines, and hand it over in blocks of text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from surewhy.errors import InputError, listing
from surewhy.files.grids import Line, check_is_text
from surewhy.files.names import UNNAMED, Header, folded
from surewhy.files.options import FileFormat
from surewhy.files.spellings import NUMBERS, form_of

_SEARCHED_LINES = 100
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|average:?", re.IGNORECASE)


class TextTable:
    def __init__(self, path: Path, lines: Iterable[Line], form: FileFormat, wanted: Sequence[str]) -> None:
        self.path, self._lines, self._last_line = path, lines, form.last_line
        self._header_line, self._header_cells = _find_header(path, lines, form.header_line, wanted)
        # Where commas part the cells, nobody writes 1.234 for a thousand and more.
        self.usual_mark = "." if getattr(lines, "delimiter", None) == "," else None
        cells = self._header_cells
        if self._header_line == 0:
            named = len(wanted) == len(cells)
            cells = list(wanted) if named else [f"x{j}" for j in range(len(cells))]
        # A delimiter at the end of the header alone adds no column.
        self._least_width = max(j for j, cell in enumerate(cells) if cell) + 1
        self.header = Header(path, [cell or f"{UNNAMED}{j}" for j, cell in enumerate(cells)])

    def dtypes(self, positions: Sequence[int]) -> list[Any]:
        return [None] * len(positions)

    def blocks(self, positions: Sequence[int], size: int) -> Iterator[tuple[Sequence[int], list[Any]]]:
        """The numbers of up to `size` lines, and their cells in each of these columns."""
        rows = self._rows()
        while block := list(islice(rows, size)):
            lines, cells = zip(*block, strict=True)
            columns = list(zip(*cells, strict=True))
            yield lines, [columns[j] for j in positions]

    def cells(self, column: Sequence[str]) -> Sequence[str]:
        return column

    def first_values(self, name: str) -> list[str]:
        (j,) = self.header.positions([name], ".")
        return [cells[j] for _, cells in islice(self._rows(), 1_000)]

    def _rows(self) -> Iterator[Line]:
        width, last = len(self.header.names), None
        for line, cells in self._lines:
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
            self._check_no_footer(*last)

    def _check_no_footer(self, line: int, cells: list[str]) -> None:
        filled = [cell for cell in cells if cell]
        lone_note = len(cells) > 2 and filled == cells[:1] and " " in filled[0]
        if lone_note or _TOTAL.fullmatch(filled[0]):
            raise InputError(
                f"{self.path}, line {line} starts with {filled[0]!r} and looks like a total or a note. Add "
                f"--last-line {line - 1} to leave it out, or --last-line {line} if it is a row."
            )


def _find_header(path: Path, lines: Iterable[Line], given: int | None, wanted: Sequence[str]) -> Line:
    """The first line with the most of the `wanted` names, or else the first that spans the table."""
    if given is not None:
        found = next(((line, cells) for line, cells in lines if line >= given), None)
        if found is None or given not in (0, found[0]):
            raise InputError(f"Line {given} of {path} is empty. Check --header-line.")
        return given, found[1]
    top = list(islice(lines, _SEARCHED_LINES))
    if not top:
        raise InputError(f"{path} is empty.")
    check_is_text(path, top[0][1])
    keys = set(map(folded, wanted))
    matches = [len(keys.intersection(map(folded, cells))) for _, cells in top] if keys else [0]
    if max(matches):
        return top[matches.index(max(matches))]

    spans = [max(j for j, cell in enumerate(cells) if cell) for _, cells in top]
    span = max(spans, key=lambda one: (spans.count(one), one))
    filled = [sum(map(bool, cells)) for _, cells in top]
    fullest = max(n for n, own in zip(filled, spans, strict=True) if own == span)
    # A row index has no name, so a header may have one cell fewer than the rows.
    line, cells = next(
        one
        for one, n, own in zip(top, filled, spans, strict=True)
        if own >= span and n + (not one[1][0]) >= fullest
    )
    numbers = [cell for cell in cells if form_of(cell) in NUMBERS]
    if numbers and [cell for cell in cells if cell] != [str(j) for j in range(len(numbers))]:
        raise InputError(
            f"{path}, line {line} should name the columns but holds {listing(numbers, 3)}. Give the header's "
            f"line, as in --header-line {line}, or --header-line 0 if there is none."
        )
    return line, cells
