"""Put each row's explanation and recourse together."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from surewhy.errors import InputError
from surewhy.results.recourse import Recourse
from surewhy.views.report.contents import MOST_LISTED, Contents, Listed


@dataclass(frozen=True)
class ReportRow:
    label: str
    explained: Listed | None
    recourse: Recourse | None


def pair_up(contents: Contents, labels: Iterable[object] | None) -> list[ReportRow]:
    """The explained rows, then any plans that belong to none of them.

    People often explain every row and seek plans for the denied ones, so rows are matched by their values.
    """
    rows, plans = contents.explained.listed, contents.planned.listed
    names = [row.label for row in rows] or contents.planned.labels
    if labels is not None:
        names = _checked(labels, contents.explained.n or contents.planned.n)[: len(names)]
    if contents.explained.first is None:
        return [ReportRow(name, None, plan) for name, plan in zip(names, plans, strict=True)]
    matches = _matches(contents.explained.first.feature_names, rows, plans)
    spare = sorted(set(range(len(plans))).difference(matches))
    return [
        ReportRow(name, row, None if match is None else plans[match])
        for name, row, match in zip(names, rows, matches, strict=True)
    ] + [ReportRow(f"{contents.planned.labels[i]} of the recourse", None, plans[i]) for i in spare]


def _matches(features: Sequence[str], rows: list[Listed], plans: list[Recourse]) -> list[int | None]:
    if not plans:
        return [None] * len(rows)
    columns = plans[0].feature_names
    if sorted(features) != sorted(columns):
        # Grouped columns have lost their names. Those rows match only if all agree, in the same order.
        agree = len(rows) == len(plans) and all(
            _unordered(row.values) == _unordered(plan.values) for row, plan in zip(rows, plans, strict=True)
        )
        return list(range(len(rows))) if agree else [None] * len(rows)
    order = [columns.index(name) for name in features]
    waiting = defaultdict[tuple[Any, ...], deque[int]](deque)
    for i, plan in enumerate(plans):
        waiting[tuple(plan.values[j] for j in order)].append(i)
    return [queue.popleft() if (queue := waiting.get(row.values)) else None for row in rows]


def _unordered(values: tuple[Any, ...]) -> list[str]:
    return sorted(repr(cell) for value in values for cell in (value if isinstance(value, tuple) else [value]))


def _checked(labels: Iterable[object], total: int) -> list[str]:
    names = [str(label) for label in islice(labels, MOST_LISTED + 1)]
    if len(names) != min(total, MOST_LISTED + 1):
        raise InputError(f"row_labels has {len(names):,} labels for {total:,} rows. Give one for each.")
    return names
