"""The ways in which a cell can be written, and a tally of them for one column."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

_SIGN, _SPACE, _HEAD = r"[+\-\u2212]?", r"[ '\u2019\u00a0\u202f]", r"[1-9]\d{0,2}"
_POWER, _TIME = r"(?:e[+-]?\d+)", r"(?:[ t]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_MONEY = r"(?:[$€£¥₹]|usd|eur|gbp|chf)"


def _decimal(mark: str, separator: str) -> str:
    grouped = rf"{_HEAD}(?:(?:{separator}|{_SPACE})\d{{3}})+{mark}\d*|{_HEAD}(?:{separator}\d{{3}}){{2,}}"
    return rf"{_SIGN}(?:(?:\d+{mark}\d*|{mark}\d+){_POWER}?|{grouped})"


# The first form that fits wins.
_FORMS = {
    "blank": "",
    "not_available": r"n/?a|nan|null|#n/a|<na>|nat",
    "code": r"0\d+|\d{19,}",
    "integer": rf"{_SIGN}(?:\d{{1,18}}|{_HEAD}(?:{_SPACE}\d{{3}}){{1,5}})",
    "power": rf"{_SIGN}(?:\d+{_POWER}|inf|infinity)",
    "dot_or_thousands": rf"{_SIGN}{_HEAD}\.\d{{3}}",
    "comma_or_thousands": rf"{_SIGN}{_HEAD},\d{{3}}",
    "dot": _decimal(r"\.", ","),
    "comma": _decimal(",", r"\."),
    "boolean": "true|false",
    "iso_date": rf"\d{{4}}-\d\d-\d\d{_TIME}?",
    "zoned_date": rf"\d{{4}}-\d\d-\d\d{_TIME}(?:z|[+-]\d\d:?\d\d)",
    "local_date": (
        rf"(?:\d\d?[./-]\d\d?[./-]\d\d(?:\d\d)?|\d{{4}}[./-]\d\d?[./-]\d\d?|\d\d?[ -]{_MONTH}[ -]\d{{2,4}}"
        rf"|{_MONTH} \d\d?,? \d{{4}}){_TIME}?(?: ?[ap]m)?"
    ),
    "adorned": (  # a number with a currency, a per cent sign or an accountant's minus
        rf"(?=.*\d)(?:{_SIGN}{_MONEY}{_SPACE}?{_SIGN}[\d.,]+|{_SIGN}[\d., ]+{_SPACE}?(?:%|{_MONEY}|-)"
        rf"|\({_MONEY}?[\d.,]+\)|'[\d.,-]+)"
    ),
}
_PATTERN = re.compile("|".join(f"(?P<{name}>{form})" for name, form in _FORMS.items()), re.I | re.ASCII)
# A form depends on where digits stand and on a leading zero, so a column has few distinct shapes.
_SHAPE = str.maketrans("012345678\1", "9999999990")

GAPS = ("blank", "not_available")
NUMBERS = ("integer", "power", "dot_or_thousands", "comma_or_thousands", "dot", "comma")
DATES = ("iso_date", "zoned_date", "local_date")


def form_of(cell: str) -> str:
    match = _PATTERN.fullmatch(cell)
    return match.lastgroup or "text" if match else "text"


@dataclass(frozen=True)
class Spot:
    """A cell, for a message."""

    path: Path
    line: int
    column: str
    text: str

    def __str__(self) -> str:
        return f"{self.path}, line {self.line}: column {self.column!r} holds {self.text[:60]!r}"


class Tally:
    """How often each form occurs in one column of one file, and where it first does."""

    def __init__(self, path: Path, column: str) -> None:
        self.path, self.column = path, column
        self.counts: Counter[str] = Counter()
        self.first: dict[str, Spot] = {}
        self.words: set[str] = set()  # a few of the distinct cells that are plain text

    def add(self, lines: Sequence[int], cells: Sequence[str]) -> None:
        joined = "\0" + "\0".join(cells)
        shapes = joined.replace("\x000", "\0\1").replace("\0-0", "\0-\1").translate(_SHAPE).split("\0")[1:]
        if len(shapes) != len(cells):
            shapes = list(cells)
        for shape, count in Counter(shapes).items():
            form = form_of(shape)
            self.counts[form] += count
            if form not in self.first:
                row = shapes.index(shape)
                self.first[form] = Spot(self.path, lines[row], self.column, cells[row])
            if form == "text" and len(self.words) < 3:
                self.words.add(shape)

    def spot(self, forms: Collection[str]) -> Spot | None:
        return next((spot for form, spot in self.first.items() if form in forms), None)
