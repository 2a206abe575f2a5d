"""Find the columns to which a LightGBM model's lists of levels belong.

LightGBM stores a list for each column that was a pandas Categorical, in order, and not which columns those
were. Its `categorical_feature` is another set: it may name plain integers, and lacks ordered Categoricals.
But the model stores the range of each column, and that of a Categorical is the range of its codes.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from surewhy.arrays import Floats
from surewhy.errors import InputError, listing
from surewhy.files.expectations import FittedRange, LevelLists
from surewhy.files.tables.parsing import loose_key
from surewhy.files.tables.type_inference import NUMBERS, format_of

# How much speaks for a column having been a Categorical. Its cells count for up to 2, in between.
_STATED, _DECLARED = 1e6, 1e-6


def place_level_lists(
    fitted: LevelLists, cells: Mapping[str, Collection[str]], stated: Mapping[str, bool]
) -> dict[str, Sequence[Any]]:
    """Each list by its column's name.

    `cells` has some of each column's distinct cells, in the model's order of columns. `stated` says of some
    columns whether they are Categoricals, according to the user or a Parquet file.
    """
    names, lists = list(cells), fitted.lists
    gains = np.full((len(lists), len(names)), -np.inf)
    for j, (name, span) in enumerate(zip(names, fitted.ranges, strict=True)):
        for i, levels in enumerate(lists):
            if span.could_be_codes(len(levels)) and stated.get(name, True):
                gains[i, j] = _gain(cells[name], levels, span) + _STATED * stated.get(name, False)
    first, last = _best_columns(gains), _best_columns(gains[::-1, ::-1])
    if first is None or last is None:
        raise _unplaced(lists, "")
    for levels, j, other in zip(lists, first, [len(names) - 1 - j for j in reversed(last)], strict=True):
        # Levels that equal their codes reach the model unchanged, and so does a column that it never reads.
        unread = fitted.ranges[j].high is None and fitted.ranges[other].high is None
        if j != other and list(levels) != list(range(len(levels))) and not unread:
            raise _unplaced([levels], f" It may be {names[j]!r} or {names[other]!r}.")
    return {names[j]: levels for j, levels in zip(first, lists, strict=True)}


def _unplaced(lists: Sequence[Sequence[Any]], hint: str) -> InputError:
    return InputError(
        f"The model has Categorical columns with the levels {listing(lists, 3)}, and does not record which "
        f"they are.{hint} Name each with --type COLUMN=category."
    )


def _gain(cells: Collection[str], levels: Sequence[Any], span: FittedRange) -> float:
    """How much better the cells fit as these levels than as plain numbers."""
    known = {_key(str(level)) for level in levels}
    keys = [_key(cell) for cell in cells if format_of(cell) not in ("blank", "not_available")]
    strangers = sum(key not in known for key in keys)
    misfits = sum(not span.holds(key) if isinstance(key, float) else 2 for key in keys)
    return (misfits - strangers) / max(len(keys), 1) + _DECLARED * span.categorical


def _key(text: str) -> float | tuple[str]:
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    try:
        return float(text.replace(",", ".")) if format_of(text) in (*NUMBERS, "code") else loose_key(text)
    except ValueError:
        return loose_key(text)


def _best_columns(gains: Floats) -> list[int] | None:
    """A column for each list, in rising order, with the highest total gain. The earliest wins a tie."""
    totals = np.round(gains * 1e7)  # whole numbers, so that ties survive the sums
    for i in range(1, len(totals)):
        totals[i] += np.append(-np.inf, np.maximum.accumulate(totals[i - 1])[:-1])
    if totals[-1].max() == -np.inf:
        return None
    columns = [totals.shape[1]]
    for row in totals[::-1]:
        columns.insert(0, int(row[: columns[0]].argmax()))
    return columns[:-1]
