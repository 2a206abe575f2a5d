"""Turn a column's text cells into values, once its type is known."""

import datetime as dt
import re
import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from surewhy.errors import InputError, listing
from surewhy.files.expectations import ColumnType
from surewhy.files.tables.dates import read_date
from surewhy.files.tables.type_inference import ColumnProfile, format_of, stripped

_SPACES = " '\u2019\u00a0\u202f"
# By decimal mark: drop the thousands separators, and write the minus and the mark as Python does.
_TO_PLAIN = {
    ".": str.maketrans("\u2212", "-", "," + _SPACES),
    ",": str.maketrans("\u2212,", "-.", "." + _SPACES),
}


@dataclass
class ColumnParser:
    """One column of one file. Every block of every file comes out in the same dtype."""

    profile: ColumnProfile
    all_profiles: Sequence[ColumnProfile]  # of this column in each file
    type: ColumnType
    date_format: str | None
    keep_spaces: bool | None = None  # where the model has shown which way it knows the texts
    unseen: set[str] = field(default_factory=set)  # a few texts that the model was not fitted on

    def __call__(self, cells: pd.Series) -> pd.Series | np.ndarray:
        """`cells` is indexed by line, and the values are not."""
        if self.type.kind != "text":
            cells = stripped(cells)
        if self.type.kind == "number":
            return self._numbers(cells)
        parse = {"boolean": self._boolean, "date": self._date, "text": self._text}[self.type.kind]
        texts, values = cells.tolist(), {}
        for text in dict.fromkeys(texts):
            try:
                values[text] = parse(text)
            except ValueError:
                cell = self.profile.cell(cells, texts.index(text))
                remedy = ", or check --date-format" if self.type.kind == "date" else ""
                raise InputError(f"{cell}, which is not a {self.type.kind}. Correct it{remedy}.") from None
        return pd.Series([values[text] for text in texts], dtype=self._dtype)

    def remarks(self) -> list[str]:
        """What a careful user would want to check about the reading."""
        remarks, first, column = [], self.profile.first, f"{self.profile.path}: column {self.profile.name!r}"
        if first.keys() == {"blank"}:
            remarks.append(f"{column} has no values.")
        if cell := first.get("not_available"):
            if self.type.kind != "text" or self._text(cell.text) is np.nan:
                remarks.append(f"{cell}, which is read as a missing value.")
            elif not self.type.levels:
                remarks.append(
                    f"{cell}, which is read as text. If it means missing, add --missing {cell.text}"
                )
        if "code" in first and self.type == ColumnType("text"):
            remarks.append(f"{first['code']}, so the column is read as text. --type changes that.")
        if spaced := self.spaced():
            kept = self._text(spaced) == spaced
            remarks.append(
                f"{column} holds {spaced[:60]!r}, which is read {'with' if kept else 'without'} its spaces."
            )
        if self.unseen:
            remarks.append(
                f"{column} holds {listing(sorted(self.unseen), 3)}, which the model was not fitted on."
            )
        return remarks

    def _numbers(self, cells: pd.Series) -> np.ndarray:
        if self.profile.missing_texts:
            cells = cells.mask(cells.isin(self.profile.missing_texts), "nan")
        # One long string is translated many times faster than its cells one by one.
        plain = "\0".join(cells.tolist()).translate(_TO_PLAIN[self.profile.decimal]).split("\0")
        return np.array(plain, self._dtype)  # pandas.to_numeric loses the last digits in version 2.2

    def _boolean(self, text: str) -> bool | float:
        if text in self.profile.missing_texts:
            return np.nan
        return ["false", "true", "0", "1"].index(text.lower()) % 2 == 1

    def _date(self, text: str) -> dt.datetime | None:
        """`pandas.to_datetime` would read "today" as a date, and in version 2.2 refuse 9999-12-31."""
        if text in self.profile.missing_texts:
            return None
        is_iso = format_of(text) in ("iso_date", "zoned_date")
        # Another file may have ISO dates beside the --date-format, unless that would swap day and month.
        if is_iso and "%Y-%d" not in (self.date_format or ""):
            return dt.datetime.fromisoformat(re.sub(r"(?<=[ T])(?=\d:)", "0", text.upper()))
        if self.date_format is None:
            return read_date(text, "day first" in self.profile.day_orders)
        return dt.datetime.strptime(text, self.date_format)

    def _text(self, written: str) -> Hashable:
        if not self.type.levels:
            return self._unlisted_text(written)
        text = written.strip()
        for key in (written, text, loose_key(text)) if text else (written,):
            if key in self._levels:
                return self._levels[key]
        # Had these words been categories to the model, it would have them among its levels.
        if text in ("", "None") or text in self.profile.missing_texts:
            return np.nan
        if len(self.unseen) < 100:
            self.unseen.add(text)
        return text

    def _unlisted_text(self, written: str) -> Hashable:
        """For a model that does not list its levels. To most, " Private" and "Private" are two categories."""
        text, knows = written.strip(), self.type.knows
        if (
            knows is not None
        ):  # CatBoost, which takes no NaN among categories and asks for a text in its place
            spellings = [written, text, *self._spelt(text)] if text else [written, "", "nan", "None", "NA"]
            if len(set(spellings)) > 1 and (known := next(filter(knows, spellings), None)) is not None:
                return known
        if not text:
            return np.nan if knows is None else ""
        if self.keep_spaces is not None:
            return written if self.keep_spaces else text
        spelt = set(self._spelt(text))
        return spelt.pop() if len(spelt) == 1 else text if self.profile.padded else written

    def _spelt(self, text: str) -> list[str]:
        """How the last file writes this text. That is the background, the model's likely training data."""
        return self._last_spellings.get(text, [])

    @cached_property
    def _last_spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        last = self.all_profiles[-1]
        for written in sorted(last.spellings):
            spellings.setdefault(written.strip(), []).append(written.strip() if last.padded else written)
        return spellings

    def spaced(self) -> str | None:
        """A cell with spaces around it, in a column of texts whose levels the model does not list."""
        if self.type.kind != "text" or self.type.levels:
            return None
        return min((one for one in self.profile.spellings if one.strip() not in (one, "")), default=None)

    @cached_property
    def _levels(self) -> dict[Hashable, Hashable]:
        """The model's levels by their text, and by a looser key where that fits only one."""
        alike: dict[Hashable, list[Hashable]] = {}
        for level in self.type.levels:
            alike.setdefault(loose_key(str(level)), []).append(level)
        loose = {key: levels[0] for key, levels in alike.items() if len(levels) == 1}
        exact = {str(level).strip(): level for level in self.type.levels}
        return loose | exact | {level: level for level in self.type.levels}

    @cached_property
    def _dtype(self) -> Any:
        if self.type.kind == "number":
            return np.int64 if all(one.is_whole() for one in self.all_profiles) else np.float64
        if self.type.kind == "boolean":
            return object if any(one.missing_texts for one in self.all_profiles) else bool
        if self.type.kind == "date":
            zoned = "zoned_date" in self.profile.counts or "%z" in (self.date_format or "")
            return pd.DatetimeTZDtype("us", self.type.zone or "UTC") if zoned else "datetime64[us]"
        only_text = all(isinstance(level, str) for level in self.type.levels)
        return pd.Series(["text"]).dtype if only_text else object  # pandas 3 has a dtype for text


def loose_key(text: str) -> tuple[str]:
    """Spreadsheets drop a code's leading zeros, and people change letter case."""
    text = " ".join(unicodedata.normalize("NFKC", text).split()).casefold()
    return (text.lstrip("0") if text.isdigit() else text,)  # a tuple, so that it never equals a level
