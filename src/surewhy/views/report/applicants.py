"""Put together what the results say of each row."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from surewhy.errors import InputError
from surewhy.views.report.contents import MOST_LISTED, Applicant, Contents


def list_applicants(
    contents: Contents, labels: Iterable[object] | None, in_full: int, protected: Sequence[str]
) -> list[Applicant]:
    """The explained rows, then any with reasons or plans that belong to none of them.

    People often explain every row and seek plans for the denied ones, so rows are matched by their values.
    """
    explained, lettered, planned = contents.explained, contents.lettered, contents.planned
    rows, names = list(explained.listed), explained.first.feature_names if explained.first else ()
    n_first = explained.n or lettered.n or planned.n
    if lettered.settings is not None:
        for row, other in _pairs(rows, names, lettered.listed, lettered.settings.feature_names):
            if row is None:
                rows.append(other)
            else:  # the settled reasons, and the attributions behind them, take the place of the quick ones
                charted = other.charted if other.adverse else row.charted
                vars(row).update(vars(other), label=row.label or other.label, charted=charted)
        names = names or lettered.settings.feature_names
    columns = plans.feature_names if planned.listed and (plans := planned.listed[0].recourse) else ()
    n_before = len(rows)
    for number, (row, other) in enumerate(_pairs(rows, names, planned.listed, columns)):
        if row is None:
            rows.append(
                replace(other, label=other.label or (f"Row {number} of the recourse" if n_before else None))
            )
        else:
            row.recourse = other.recourse
    given = [] if labels is None else _checked(labels, n_first)
    n_charted = 0
    for number, row in enumerate(rows):
        row.label = given[number] if number < len(given) else row.label or f"Row {number}"
        row.reasons = [
            replace(one, protected=tuple(name for name in one.features if name in protected))
            for one in row.reasons
        ]
    for row in sorted(rows, key=lambda row: not row.adverse):
        n_charted += bool(row.charted)
        row.charted = row.charted if n_charted <= in_full else ()
    return rows


def _pairs(
    rows: list[Applicant], features: Sequence[str], others: list[Applicant], columns: Sequence[str]
) -> list[tuple[Applicant | None, Applicant]]:
    """Each of `others`, after the row that has its values."""
    if sorted(features) != sorted(columns):
        # Grouped columns have lost their names. Those rows match only if all agree, in the same order.
        agree = [_unordered(row.values) for row in rows] == [_unordered(other.values) for other in others]
        return [(rows[i] if agree else None, other) for i, other in enumerate(others)]
    order = [columns.index(name) for name in features]
    values = [tuple(other.values[j] for j in order) for other in others]
    partners: dict[int, Applicant] = {}
    # Two applicants may have the same values, so those whose labels agree too are paired first.
    for by_label in (True, False):
        taken, waiting = set(map(id, partners.values())), defaultdict[Any, deque[Applicant]](deque)
        for row in (row for row in rows if id(row) not in taken):
            waiting[row.values, by_label and row.label].append(row)
        for i, other in enumerate(others):
            if i not in partners and (queue := waiting.get((values[i], by_label and other.label))):
                partners[i] = queue.popleft()
    return [(partners.get(i), other) for i, other in enumerate(others)]


def _unordered(values: tuple[Any, ...]) -> list[str]:
    return sorted(repr(cell) for value in values for cell in (value if isinstance(value, tuple) else [value]))


def _checked(labels: Iterable[object], total: int) -> list[str]:
    names = [str(label) for label in islice(labels, MOST_LISTED + 1)]
    if len(names) != min(total, MOST_LISTED + 1):
        raise InputError(f"row_labels has {len(names):,} labels for {total:,} rows. Give one for each.")
    return names[:MOST_LISTED]
