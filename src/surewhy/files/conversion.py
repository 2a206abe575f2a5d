"""Text cells to values, once the column's type is settled."""

import datetime as dt
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from surewhy.errors import InputError, listing
from surewhy.files.expectations import ColumnType
from surewhy.files.spellings import GAPS, Spot, Tally, form_of

_SPACES = " '\u2019\u00a0\u202f"
_TO_PLAIN = {
    ".": str.maketrans("\u2212", "-", "," + _SPACES),
    ",": str.maketrans("\u2212,", "-.", "." + _SPACES),
}


@dataclass
class Converter:
    """One column of one file. Every block comes out in the same dtype."""

    tally: Tally
    type: ColumnType
    gaps: bool  # some file has a missing value in this column
    date_format: str | None
    mark: str = "."
    whole: bool = False
    unseen: set[str] = field(default_factory=set)  # a few texts that the model was not fitted on

    def __call__(self, lines: Sequence[int], cells: Sequence[str]) -> Any:
        if self.type.kind == "number":
            return self._numbers(cells)
        read = {"boolean": self._boolean, "date": self._date, "text": self._text}[self.type.kind]
        values = {}
        for cell in dict.fromkeys(cells):
            try:
                values[cell] = read(cell)
            except ValueError:
                spot = Spot(self.tally.path, lines[cells.index(cell)], self.tally.column, cell)
                remedy = ", or check --date-format" if self.type.kind == "date" else ""
                raise InputError(f"{spot}, which is not a {self.type.kind}. Correct it{remedy}.") from None
        return pd.Series([values[cell] for cell in cells], dtype=self._dtype)

    def remarks(self) -> list[str]:
        """What a careful user would want to check about the reading."""
        remarks = []
        if self.tally.counts.keys() == {"blank"}:
            remarks.append(f"{self.tally.path}: column {self.tally.column!r} has no values.")
        if spot := self.tally.first.get("not_available"):
            kept = self.type.kind == "text" and self._text(spot.text) is not np.nan
            if not kept:
                remarks.append(f"{spot}, which is read as a missing value.")
            elif not self.type.levels:
                remarks.append(
                    f"{spot}, which is read as text. If it means missing, add --missing {spot.text}"
                )
        if (spot := self.tally.first.get("code")) and self.type == ColumnType("text"):
            remarks.append(f"{spot}, so the column is read as text. --type changes that.")
        if self.unseen:
            column = f"{self.tally.path}: column {self.tally.column!r}"
            remarks.append(
                f"{column} holds {listing(sorted(self.unseen), 3)}, which the model was not fitted on."
            )
        return remarks

    def _numbers(self, cells: Sequence[str]) -> Any:
        plain = "\0".join(cells).translate(_TO_PLAIN[self.mark]).split("\0")
        if self.whole:
            return np.fromiter(map(int, plain), np.int64, len(plain))
        if self.tally.counts.keys() & set(GAPS):
            plain = [cell if cell[-1:].isdigit() or form_of(cell) not in GAPS else "nan" for cell in plain]
        return np.fromiter(map(float, plain), np.float64, len(plain))

    def _boolean(self, cell: str) -> Any:
        return np.nan if form_of(cell) in GAPS else ["false", "true", "0", "1"].index(cell.lower()) % 2 == 1

    def _date(self, cell: str) -> Any:
        form = form_of(cell)
        if form in GAPS:
            return None
        if self.date_format is None or (
            form in ("iso_date", "zoned_date") and "%Y-%d" not in self.date_format
        ):
            return dt.datetime.fromisoformat(cell.upper())
        return dt.datetime.strptime(cell, self.date_format)

    def _text(self, cell: str) -> Any:
        if not cell or not self.type.levels:
            return cell or np.nan
        for key in (cell, _loose(cell)):
            if key in self._levels:
                return self._levels[key]
        # Had these words been categories to the model, it would have them among its levels.
        if cell == "None" or form_of(cell) in GAPS:
            return np.nan
        if len(self.unseen) < 100:
            self.unseen.add(cell)
        return cell

    @cached_property
    def _levels(self) -> dict[Any, Any]:
        """The model's levels by their text, and by a looser key where that fits only one."""
        alike: dict[Any, list[Any]] = {}
        for level in self.type.levels:
            alike.setdefault(_loose(str(level)), []).append(level)
        loose = {key: levels[0] for key, levels in alike.items() if len(levels) == 1}
        exact = {str(level).strip(): level for level in self.type.levels}
        return loose | exact | {level: level for level in self.type.levels}

    @cached_property
    def _dtype(self) -> Any:
        if self.type.kind == "date":
            zoned = "zoned_date" in self.tally.counts or "%z" in (self.date_format or "")
            return pd.DatetimeTZDtype("us", self.type.zone or "UTC") if zoned else "datetime64[us]"
        if self.type.kind == "boolean":
            return object if self.gaps else bool
        only_text = all(isinstance(level, str) for level in self.type.levels)
        return pd.Series(["text"]).dtype if only_text else object


def _loose(text: str) -> tuple[str]:
    """Spreadsheets drop a code's leading zeros, and people change letter case."""
    text = " ".join(unicodedata.normalize("NFKC", text).split()).casefold()
    return (text.lstrip("0") if text.isdigit() else text,)
