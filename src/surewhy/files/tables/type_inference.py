"""Infer a column's type and decimal mark from the formats of its cells, or name the cell that is in doubt."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from surewhy.errors import InputError
from surewhy.files.expectations import CellType, ColumnType
from surewhy.files.tables.dates import DayOrder, day_order

_SIGN, _SPACE, _HEAD = r"[+\-\u2212]?", r"[ '\u2019\u00a0\u202f]", r"[1-9]\d{0,2}"
_EXPONENT, _TIME = r"(?:e[+-]?\d+)", r"(?:[ t]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_MONEY = r"(?:[$€£¥₹]|usd|eur|gbp|chf)"


def _decimal(mark: str, separator: str) -> str:
    grouped = rf"{_HEAD}(?:(?:{separator}|{_SPACE})\d{{3}})+{mark}\d*|{_HEAD}(?:{separator}\d{{3}}){{2,}}"
    return rf"{_SIGN}(?:(?:\d+{mark}\d*|{mark}\d+){_EXPONENT}?|{grouped})"


# The first format that fits wins.
_FORMATS = {
    "blank": "",
    "not_available": r"n/?a|nan|null|#n/a|<na>|nat",
    "code": r"0\d+|\d{19,}",
    "integer": rf"{_SIGN}(?:\d{{1,18}}|{_HEAD}(?:{_SPACE}\d{{3}}){{1,5}})",
    "scientific": rf"{_SIGN}(?:\d+{_EXPONENT}|inf|infinity)",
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
    "decorated": (  # a number with a currency, a per cent sign or an accountant's minus
        rf"(?=.*\d)(?:{_SIGN}{_MONEY}{_SPACE}?{_SIGN}[\d.,]+|{_SIGN}[\d., ]+{_SPACE}?(?:%|{_MONEY}|-)"
        rf"|\({_MONEY}?[\d.,]+\)|'[\d.,-]+)"
    ),
}
_PATTERN = re.compile("|".join(f"(?P<{name}>{regex})" for name, regex in _FORMATS.items()), re.I | re.ASCII)
# A cell's shape has a 9 for each digit but a leading zero. It has the cell's format, and a column has few.
_SHAPE = str.maketrans("012345678\1", "9999999990")

_MOST_SPELLINGS = 1_000
_MISSING = ("blank", "not_available")
NUMBERS = ("integer", "scientific", "dot_or_thousands", "comma_or_thousands", "dot", "comma")
_FORMATS_OF: dict[CellType, tuple[str, ...]] = {
    "date": ("iso_date", "zoned_date", "local_date"),
    "boolean": ("boolean",),
    "number": (*NUMBERS, "code"),
}
_MARKS = {".": "dot", ",": "comma"}  # the format that leaves no doubt of each decimal mark


def format_of(text: str) -> str:
    match = _PATTERN.fullmatch(text)
    return match.lastgroup or "text" if match else "text"


def stripped(cells: pd.Series) -> pd.Series:
    return pd.Series(list(map(str.strip, cells.tolist())), cells.index, object)


@dataclass(frozen=True)
class QuotedCell:
    """A cell, as a message names it."""

    place: str
    text: str

    def __str__(self) -> str:
        return f"{self.place} holds {self.text[:60]!r}"


class ColumnProfile:
    """How often each format occurs in one column of one file, and where it first does."""

    def __init__(self, path: Path, name: str, padded: bool) -> None:
        self.path, self.name = path, name
        self.padded = padded  # the file has spaces around all kinds of cell, for the eye
        self.counts: Counter[str] = Counter()
        self.first: dict[str, QuotedCell] = {}
        self.missing_texts: set[str] = set()  # such as "" and "NA"
        self.words: set[str] = set()  # a few of the distinct cells that are plain text
        self.decimal = "."  # until `infer_decimal_marks` has seen the whole file
        self.day_orders: dict[DayOrder, QuotedCell] = {}  # the first date that shows each
        self.spellings: set[str] = set()  # the first distinct cells of a column of texts, with their spaces

    def add(self, written: pd.Series) -> None:
        """`written` is indexed by line."""
        cells = stripped(written)
        joined = "\0" + "\0".join(cells.tolist())
        shapes = joined.replace("\x000", "\0\1").replace("\0-0", "\0-\1").translate(_SHAPE).split("\0")[1:]
        if len(shapes) != len(cells):  # a cell holds the separator
            shapes = cells.tolist()
        for shape, count in Counter(shapes).items():
            found = format_of(shape)
            self.counts[found] += count
            if found not in self.first:
                self.first[found] = self.cell(cells, shapes.index(shape))
            if found in _MISSING:
                self.missing_texts.add(shape)
            elif found == "text" and len(self.words) < 3:
                self.words.add(shape)
        if "text" in self.counts and len(self.spellings) < _MOST_SPELLINGS:
            self.spellings.update(written.unique()[:_MOST_SPELLINGS])
        if "local_date" in self.counts:
            distinct = cells.drop_duplicates()
            for row, text in enumerate(distinct.tolist()):
                if format_of(text) == "local_date" and (order := day_order(text)):
                    self.day_orders[order] = self.day_orders.get(order) or self.cell(distinct, row)

    def cell(self, cells: pd.Series, row: int) -> QuotedCell:
        return QuotedCell(f"{self.path}, line {cells.index[row]}: column {self.name!r}", cells.iloc[row])

    def is_whole(self) -> bool:
        """Every cell is a whole number that fits 64 bits."""
        grouped = "comma_or_thousands" if self.decimal == "." else "dot_or_thousands"
        return self.counts.keys() <= {"integer", grouped}


def infer_type(
    profiles: Sequence[ColumnProfile], known: ColumnType | None, has_date_format: bool
) -> ColumnType:
    """One column's type in all the files. `known` comes from the user, the model or a Parquet file."""
    counts = sum((profile.counts for profile in profiles), Counter[str]())
    formats = set(counts).difference(_MISSING)
    # Where the type is known, reading the column as text would only hide the fault from the model.
    option = shlex.quote(f"{profiles[0].name}=text")
    as_text = "" if known else f", or add --type {option} if the column holds categories"
    if known is None or ((known.kind == "number" or known.tentative) and formats == {"boolean"}):
        known = ColumnType(_likely_type(counts, {word for profile in profiles for word in profile.words}))
    elif known.kind == "boolean":
        formats.discard("integer")  # 0 and 1
    if known.kind == "text" or (known.kind == "date" and has_date_format):
        return known
    if stray := _first_cell(profiles, formats.difference(_FORMATS_OF[known.kind])):
        if stray is _first_cell(profiles, ["decorated"]):
            raise InputError(f"{stray}. Save it as a plain number{as_text}.")
        raise InputError(
            f"{stray}, which is not a {known.kind}. Correct it, or add "
            f"--missing={shlex.quote(stray.text[:60])} if it stands for a missing value{as_text}."
        )
    for profile in profiles:
        _check_day_order(profile.day_orders, as_text)
    if formats & {"iso_date", "local_date"} and (zoned := _first_cell(profiles, ["zoned_date"])):
        raise InputError(
            f"{zoned}, while other dates there have no time zone. Give all of them one, or none."
        )
    return known


def _check_day_order(shown: dict[DayOrder, QuotedCell], as_text: str) -> None:
    """Each file must show its own order, since two files seldom come from one program."""
    if "day first" in shown and "month first" in shown:
        raise InputError(f"{shown['day first']}, but {shown['month first']}. Write the dates in one way.")
    settled = "day first" in shown or "month first" in shown
    if unsure := shown.get("unknown") or (None if settled else shown.get("either")):
        raise InputError(f"{unsure}. Say how dates are written, as in --date-format %d/%m/%Y{as_text}.")


def _likely_type(counts: Counter[str], words: set[str]) -> CellType:
    """Where a few cells do not fit, it is the type of the rest, so that those few are reported."""
    if "code" in counts and not counts.keys() & {"dot", "comma"}:
        return "text"
    shares = {kind: sum(counts[one] for one in formats) for kind, formats in _FORMATS_OF.items()}
    shares["number"] += counts["decorated"]
    kind = max(shares, key=shares.__getitem__)
    if not shares[kind]:
        return "text" if counts["text"] or counts["not_available"] else "number"
    return kind if shares[kind] >= counts["text"] or len(words) <= 2 else "text"


def infer_decimal_marks(profiles: Sequence[ColumnProfile], given: str | None, default: str | None) -> None:
    """Set the decimal mark of each of one file's number columns.

    A column of values such as 1.234 follows the file's other columns. Failing that, it has the `default`
    mark of its kind of file.
    """
    shown = [{mark for mark in _MARKS if _MARKS[mark] in profile.counts} for profile in profiles]
    in_file = set().union(*shown)
    for profile, own in zip(profiles, shown, strict=True):
        if len(own | {given} - {None}) > 1:
            mark = given or ("." if profile.counts["dot"] >= profile.counts["comma"] else ",")
            raise InputError(
                f"{profile.first['comma' if mark == '.' else 'dot']}, but the decimal mark there is "
                f"{mark!r}. Write the column in one way, and check --decimal."
            )
        marks = {given} if given else own or in_file
        if not marks and default and "comma_or_thousands" not in profile.counts:
            marks = {default}
        if len(marks) != 1 and (unsure := _first_cell([profile], ["dot_or_thousands", "comma_or_thousands"])):
            raise InputError(
                f"{unsure}, which may be a fraction or have a thousands separator. "
                "Name the decimal mark: --decimal . or --decimal ,"
            )
        profile.decimal = max(marks, default=".")


def _first_cell(profiles: Sequence[ColumnProfile], formats: Collection[str]) -> QuotedCell | None:
    return next((cell for one in profiles for found, cell in one.first.items() if found in formats), None)
