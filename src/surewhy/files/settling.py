"""Settle each column's type from every cell of every file, or say what stands in the way."""

import shlex
from collections import Counter
from collections.abc import Collection, Sequence

from surewhy.errors import InputError
from surewhy.files.expectations import CellType, ColumnType
from surewhy.files.options import TableOptions
from surewhy.files.spellings import DATES, GAPS, NUMBERS, Spot, Tally

_FORMS_OF: dict[CellType, tuple[str, ...]] = {
    "date": DATES,
    "boolean": ("boolean",),
    "number": (*NUMBERS, "code"),
}
_UNSURE = ("dot_or_thousands", "comma_or_thousands")


def settle(
    name: str, tallies: Sequence[Tally], known: ColumnType | None, options: TableOptions
) -> ColumnType:
    """`known` is what the user, the model or a typed file says of the column."""
    counts = sum((tally.counts for tally in tallies), Counter[str]())
    forms = set(counts).difference(GAPS)
    # Where the type is known, reading the column as text would only hide the fault from the model.
    as_text = "" if known else f", or add --type {shlex.quote(name + '=text')} if the column holds categories"
    if known is None or ((known.kind == "number" or known.tentative) and forms == {"boolean"}):
        known = ColumnType(_likely_kind(counts, set().union(*(tally.words for tally in tallies))))
    elif known.kind == "boolean":
        forms.discard("integer")  # 0 and 1
    if known.kind == "text" or (known.kind == "date" and options.date_format):
        return known
    if stray := _spot(tallies, forms.difference(_FORMS_OF[known.kind])):
        if stray is _spot(tallies, ["adorned"]):
            raise InputError(f"{stray}. Save it as a plain number{as_text}.")
        raise InputError(
            f"{stray}, which is not a {known.kind}. Correct it, or add "
            f"--missing={shlex.quote(stray.text[:60])} if it stands for a missing value{as_text}."
        )
    if local := _spot(tallies, ["local_date"]):
        raise InputError(f"{local}. Say how dates are written, as in --date-format %d/%m/%Y{as_text}.")
    if "iso_date" in forms and (zoned := _spot(tallies, ["zoned_date"])):
        raise InputError(
            f"{zoned}, while other dates there have no time zone. Give all of them one, or none."
        )
    return known


def _likely_kind(counts: Counter[str], words: set[str]) -> CellType:
    """Where a few cells do not fit, it is the kind of the rest, so that those few are reported."""
    if "code" in counts and not counts.keys() & {"dot", "comma"}:
        return "text"
    shares = {kind: sum(counts[form] for form in forms) for kind, forms in _FORMS_OF.items()}
    shares["number"] += counts["adorned"]
    kind = max(shares, key=shares.__getitem__)
    if not shares[kind]:
        return "text" if counts["text"] or counts["not_available"] else "number"
    return kind if shares[kind] >= counts["text"] or len(words) <= 2 else "text"


def decimal_marks(tallies: Sequence[Tally], given: str | None, usual: str | None) -> list[str]:
    """The decimal mark of each of one file's number columns.

    A column of values such as 1.234 follows the file's other columns. Failing that, 1.234 has the `usual`
    mark of its kind of file.
    """
    shown = [{mark for mark, form in ((".", "dot"), (",", "comma")) if form in t.counts} for t in tallies]
    in_file = set().union(*shown)
    marks = []
    for tally, own in zip(tallies, shown, strict=True):
        if len(own | {given} - {None}) > 1:
            mark = given or ("." if tally.counts["dot"] >= tally.counts["comma"] else ",")
            raise InputError(
                f"{tally.first['comma' if mark == '.' else 'dot']}, but the decimal mark there is {mark!r}. "
                "Write the column in one way, and check --decimal."
            )
        candidates = {given} if given else own or in_file
        if not candidates and usual and "comma_or_thousands" not in tally.counts:
            candidates = {usual}
        if len(candidates) != 1 and (unsure := tally.spot(_UNSURE)):
            raise InputError(
                f"{unsure}, which may be a fraction or have a thousands separator. "
                "Name the decimal mark: --decimal . or --decimal ,"
            )
        marks.append(max(candidates, default="."))
    return marks


def is_whole(tally: Tally, mark: str) -> bool:
    """Every cell is a whole number that fits 64 bits."""
    grouped = "comma_or_thousands" if mark == "." else "dot_or_thousands"
    return tally.counts.keys() <= {"integer", grouped}


def _spot(tallies: Sequence[Tally], forms: Collection[str]) -> Spot | None:
    return next(filter(None, (tally.spot(forms) for tally in tallies)), None)
