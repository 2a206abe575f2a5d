"""What a report keeps of its results, which it sees once."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from surewhy.batching.shards import Shards
from surewhy.errors import InputError
from surewhy.results.audits.summary import Audit
from surewhy.results.explanation import Explanation, Reason
from surewhy.results.explanations import Explanations, Settings
from surewhy.results.layouts import ImageLayout, TextLayout
from surewhy.results.overview import Overview
from surewhy.results.reasons import ReasonStyle
from surewhy.results.recourse import Counterfactuals, Recourse
from surewhy.views.charts import Chart, chart, rank

MOST_LISTED = 10_000
_MOST_WORDS = 20_000
_MOST_DRIVERS = 3
_MOST_BARS = 10


@dataclass(frozen=True)
class Listed:
    """An explained row. Only one that is shown in full keeps its explanations."""

    label: str
    values: tuple[Any, ...]
    prediction: float
    target: Any
    reasons: list[Reason]
    targets: tuple[Explanation, ...]


@dataclass
class Explained:
    in_full: int
    style: ReasonStyle
    n: int = 0
    first: Explanation | None = None
    settings: Settings | None = None
    overview: Overview | None = None  # for tables and arrays, whose rows share their features
    words: Counter[str] = field(default_factory=Counter)  # for texts: how often each part leads
    statuses: Counter[str] = field(default_factory=Counter)
    n_evaluations: int = 0
    n_clear_leaders: int = 0
    n_poor_fits: int = 0
    mixed_targets: bool = False
    widest: float = 0.0
    listed: list[Listed] = field(default_factory=list)

    def add(self, part: Explanations) -> None:
        self.settings = self.settings or part.settings
        for name in ("model", "method", "link", "masker", "confidence"):
            if (new := getattr(part.settings, name)) != (old := getattr(self.settings, name)):
                raise InputError(
                    f"results holds explanations with {name} {old!r} and {new!r}. Write a report for each."
                )
        for number, targets in enumerate(part.by_row):
            self.add_row(targets, part.labels[number] if part.labels else None)

    def add_row(self, targets: tuple[Explanation, ...], label: str | None = None) -> None:
        row = targets[0]
        self.first = self.first or row
        self._summarise(row)
        self.statuses[row.status] += 1
        self.n_evaluations += row.n_evaluations
        self.n_poor_fits += row.surrogate is not None and row.surrogate.poor
        self.mixed_targets |= row.target != self.first.target
        self.widest = max(self.widest, float(row.half_width.max(initial=0)))
        if self.n < MOST_LISTED:
            kept = targets if self.n < self.in_full else ()
            self.listed.append(
                Listed(
                    label or f"Row {self.n}",
                    row.feature_values,
                    row.prediction,
                    row.target,
                    self.style.reasons(row),
                    kept,
                )
            )
        self.n += 1

    def _summarise(self, row: Explanation) -> None:
        leader = rank(row, 1)
        clear = bool(np.any(row.values) and not (leader.tied[0] or leader.unsure[0]))
        self.n_clear_leaders += clear
        if isinstance(row.layout, TextLayout):
            if clear and len(self.words) < _MOST_WORDS:
                self.words[row.feature_names[leader.shown[0]]] += 1
        elif not isinstance(row.layout, ImageLayout):
            if self.overview is None:
                self.overview = Overview(row)
            else:
                self.overview.add(row)


@dataclass
class Planned:
    n: int = 0
    settings: Counterfactuals | None = None  # without its rows
    statuses: Counter[str] = field(default_factory=Counter)
    changed: Counter[str] = field(default_factory=Counter)  # in the cheapest plans
    listed: list[Recourse] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)

    def add(self, part: Counterfactuals) -> None:
        if self.settings is None:
            self.settings = part[:0]
        elif part.goal != self.settings.goal:
            raise InputError(
                f"results holds plans for {self.settings.goal} and for {part.goal}. Write a report for each."
            )
        labels = part.labels or [f"Row {self.n + i}" for i in range(len(part))]
        self.labels += labels[: MOST_LISTED - len(self.labels)]
        self.n += len(part)
        self.statuses.update(part.statuses)
        self.changed.update(change.feature for row in part if row.changes for change in row.changes[0])
        self.listed += [replace(row, build_plans=None) for row in part.rows[: MOST_LISTED - len(self.listed)]]


@dataclass
class Contents:
    explained: Explained
    planned: Planned = field(default_factory=Planned)
    audits: list[Audit] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    n_failed: int = 0  # rows of a batch job

    @classmethod
    def of(cls, results: Any, in_full: int, style: ReasonStyle) -> "Contents":
        contents = cls(Explained(in_full, style))
        contents._add(results)
        if not (contents.explained.n or contents.planned.n or contents.audits):
            raise InputError("results is empty. Give at least one explanation, recourse or audit.")
        return contents

    @property
    def model(self) -> str:
        if self.explained.settings is not None:
            return self.explained.settings.model
        if self.planned.settings is not None:
            return self.planned.settings.model_name
        return next((audit.model for audit in self.audits if hasattr(audit, "model")), "a model")

    def _add(self, result: Any) -> None:
        if isinstance(result, Shards):
            before = self.explained.n
            self._add(iter(result))
            self.n_failed += result.n_rows - (self.explained.n - before)
        elif isinstance(result, Explanations):
            self.explained.add(result)
        elif isinstance(result, Explanation):
            self.explained.add_row((result,))
        elif isinstance(result, Counterfactuals):
            self.planned.add(result)
        elif isinstance(result, Audit):
            self.audits.append(result)
        elif isinstance(result, Iterable) and not (
            isinstance(result, str | bytes | Mapping) or hasattr(result, "shape")
        ):
            for part in result:
                self._add(part)
        else:
            raise TypeError(
                "results must be what explain, counterfactuals or an audit returned, or a list of those, not "
                f"{type(result).__name__}. surewhy.load reads a saved one, and c[i:i+1] is one row's plans."
            )
        self.versions |= getattr(getattr(result, "settings", result), "versions", {})


def main_drivers(explained: Explained) -> list[tuple[str, float]]:
    """Features with their share of all attribution; or words with the share of texts that they lead."""
    if explained.overview is None:
        return [(word, n / explained.n) for word, n in explained.words.most_common(_MOST_DRIVERS)]
    mean = explained.overview.importance()[0]
    leading = explained.overview.order()[:_MOST_DRIVERS]
    return [
        (explained.overview.names[j], mean[j] / mean.sum()) for j in leading if mean[j] > 1e-9 * mean.max()
    ]


def importance_chart(overview: Overview | None) -> Chart | None:
    if overview is None:
        return None
    order, ends = overview.order(), np.array(overview.importance())
    shown, rest = order[:_MOST_BARS], order[_MOST_BARS:]
    names = [overview.names[j] for j in shown]
    return chart(names, ends[:, shown], ["size"] * len(shown), [False] * len(shown), ends[0, rest])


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
