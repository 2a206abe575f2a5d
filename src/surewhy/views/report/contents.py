"""What a report keeps of its results, which it sees once."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

import numpy as np

from surewhy.batching.shards import Shards
from surewhy.decision import Decision
from surewhy.errors import InputError
from surewhy.results.audits.summary import Audit
from surewhy.results.citations import Citations
from surewhy.results.exact_rows import ExactRows
from surewhy.results.explanation import Explanation
from surewhy.results.explanations import Explanations, Settings
from surewhy.results.interactions import Interactions
from surewhy.results.layouts import ImageLayout, SparseLayout, TextLayout
from surewhy.results.letter import Letter
from surewhy.results.marked_reasons import ReasonStyle
from surewhy.results.overview import Overview
from surewhy.results.ranking import Reason
from surewhy.results.reasons import Reasons
from surewhy.results.recourse import Counterfactuals, Recourse
from surewhy.results.rows import row_label
from surewhy.statistics.ranks import TIE_SHARE
from surewhy.views.charts import rank
from surewhy.views.report.origins import Origin, Origins

MOST_LISTED = 10_000
FIRM = 0.9  # the robustness below which a plan is called fragile
_BLOCK_ROWS = 20_000
_MOST_WORDS = 20_000


@dataclass
class Applicant:
    """One row, with all that the results say of it."""

    label: str | None
    values: tuple[Any, ...]
    score: float
    score_name: str
    adverse: bool | None = None  # None without a decision
    outcome: Any = None  # the class that it got
    heading: str = ""  # over its reasons; empty if none were sought
    reasons: Sequence[Reason] = ()
    charted: tuple[Explanation, ...] = ()
    letter: Letter | None = None
    recourse: Recourse | None = None


@dataclass
class Attributed:
    in_full: int
    style: ReasonStyle
    decision: Decision | None
    n: int = 0
    first: Explanation | None = None
    settings: Settings | None = None
    overview: Overview | None = None  # for tables and arrays, whose rows share their features
    words: Counter[str] = field(default_factory=Counter)  # for texts: how often each part leads
    statuses: Counter[str] = field(default_factory=Counter)
    outcomes: Counter[bool | None] = field(default_factory=Counter)  # whether adverse
    reason_counts: Counter[str] = field(default_factory=Counter)  # by feature
    n_evaluations: int = 0
    n_clear_leaders: int = 0
    n_poor_fits: int = 0
    n_unmoved: int = 0
    detection_limit: float = 0.0  # the coarsest
    n_without_reasons: int = 0  # of the adverse
    widest: float = 0.0
    listed: list[Applicant] = field(default_factory=list)

    def add(self, part: Explanations) -> None:
        self.settings = self.settings or part.settings
        for name in ("method", "link", "masker", "confidence"):
            if (new := getattr(part.settings, name)) != (old := getattr(self.settings, name)):
                raise InputError(
                    f"results holds explanations with {name} {old!r} and {new!r}. Write a report for each."
                )
        rows = part.by_row
        n_singly = max(MOST_LISTED - self.n, 0) if isinstance(rows, ExactRows) else len(rows)
        for number, targets in enumerate(islice(rows, n_singly)):
            self.add_row(targets, part.labels[number] if part.labels else None)
        for start in range(n_singly, len(rows), _BLOCK_ROWS):
            assert isinstance(rows, ExactRows)
            self._add_unlisted(rows[start : start + _BLOCK_ROWS])

    def _add_unlisted(self, rows: ExactRows) -> None:
        """What `add_row` tallies, for many rows at once."""
        decision = self.decision
        rows = (
            rows.with_first(decision.label) if decision and self.style.direction is None else rows
        ).first_target()
        for head, reasons in zip(
            rows.heads(by_score=bool(decision)), self.style.exact_reasons(rows, decision), strict=True
        ):
            self._count(head.standing(decision).adverse if decision else None, reasons)
            self.n_evaluations += head.n_evaluations
        shown = tuple(as_pushes(kind, decision) for kind in rows.kinds)
        signs = np.array(
            [1 if one.target == kind.target else -1 for one, kind in zip(shown, rows.kinds, strict=True)]
        )
        assert self.overview is not None
        self.overview.add_rows(replace(rows, kinds=shown, values=rows.values * signs[rows.kind_of, None]))
        second, first = np.sort(np.pad(np.abs(rows.values[:, 0]), [(0, 0), (1, 0)]))[:, -2:].T
        self.n_clear_leaders += int(np.count_nonzero((first > 0) & (first - second >= TIE_SHARE * first)))
        self.statuses["exact"] += len(rows)
        self.n += len(rows)

    def _count(self, adverse: bool | None, reasons: Sequence[Reason]) -> None:
        self.outcomes[adverse] += 1
        self.n_without_reasons += bool(adverse and not reasons)
        self.reason_counts.update(name for reason in reasons for name in reason.features)

    def add_row(self, targets: tuple[Explanation, ...], label: str | None = None) -> None:
        named = [one for one in targets if self.decision and one.target == self.decision.label]
        row = named[0] if named and self.style.direction is None else targets[0]
        standing = row.standing(self.decision) if self.decision else None
        reasons, adverse = self.style.reasons(row, self.decision), standing.adverse if standing else None
        shown = as_pushes(row, self.decision)
        self.first = self.first or shown
        self._summarise(shown)
        self._count(adverse, reasons)
        if self.n < MOST_LISTED:
            others = (as_pushes(one, None) for one in targets if one is not row)
            charted = (shown, *others) if self.outcomes[adverse] <= self.in_full else ()
            score, name = shown.unlinked, shown.output.replace("log-odds", "probability")
            heading = self._heading(row, adverse)
            self.listed.append(
                Applicant(
                    label, row.feature_values, score, name, adverse, row.outcome, heading, reasons, charted
                )
            )
        self.n += 1

    def _heading(self, row: Explanation, adverse: bool | None) -> str:
        if self.style.direction is not None:
            return f"What counts {self.style.direction} the {row.output}"
        return f"Reasons for {row.own_outcome[1]}" if adverse is None else "Principal reasons" * adverse

    def _summarise(self, row: Explanation) -> None:
        self.statuses[row.status] += 1
        self.n_evaluations += row.n_evaluations
        self.n_poor_fits += row.surrogate is not None and row.surrogate.poor
        self.n_unmoved += row.unmoved
        self.detection_limit = max(self.detection_limit, row.detection_limit)
        self.widest = max(self.widest, float(row.half_width.max(initial=0)))
        leader = rank(row, 1)
        clear = bool(np.any(row.values) and not (leader.tied[0] or leader.unsure[0]))
        self.n_clear_leaders += clear
        if isinstance(row.layout, TextLayout | SparseLayout):
            if clear and len(self.words) < _MOST_WORDS:
                self.words[row.feature_names[leader.shown[0]]] += 1
        elif not isinstance(row.layout, ImageLayout):
            self.overview = self.overview or Overview(row.feature_names, row.confidence)
            self.overview.add(row)


@dataclass
class Lettered:
    in_full: int
    n: int = 0
    settings: Reasons | None = None  # without its rows
    n_adverse: int = 0
    n_unsettled: int = 0
    n_without_reasons: int = 0
    reason_counts: Counter[str] = field(default_factory=Counter)  # by feature
    text_counts: Counter[str] = field(default_factory=Counter)  # by wording, or else by feature
    listed: list[Applicant] = field(default_factory=list)

    def add(self, part: Reasons) -> None:
        self.settings = part[:0] if self.settings is None else self.settings
        for name in ("reference", "link", "codes"):
            if getattr(part, name) != getattr(self.settings, name):
                raise InputError(
                    f"results holds reasons that differ in their {name}. Write a report for each."
                )
        wording = {feature: code.text for code in part.codes for feature in code.features}
        n_listed = max(MOST_LISTED - self.n, 0)
        unlisted = (
            part[start : start + _BLOCK_ROWS].brief() for start in range(n_listed, len(part), _BLOCK_ROWS)
        )
        for letter in chain(islice(part, n_listed), chain.from_iterable(unlisted)):
            self.n_adverse += letter.adverse
            self.n_unsettled += not letter.settled
            self.n_without_reasons += letter.adverse and not letter.reasons
            self.reason_counts.update(name for reason in letter.reasons for name in reason.features)
            self.text_counts.update(wording.get(name, name) for name in letter.features)
            if self.n < MOST_LISTED:
                row = letter.explanation if self.n_adverse <= self.in_full else None
                label = row_label(letter.id, part.index_names)
                applicant = Applicant(
                    label, letter.values, letter.score, part.score_name, letter.adverse, letter.outcome
                )
                applicant.heading, applicant.reasons = "Principal reasons" * letter.adverse, letter.reasons
                applicant.charted = () if row is None else (row,)
                applicant.letter = replace(letter, explanation=None)
                self.listed.append(applicant)
            self.n += 1


@dataclass
class Planned:
    n: int = 0
    settings: Counterfactuals | None = None  # without its rows
    statuses: Counter[str] = field(default_factory=Counter)
    changed: Counter[str] = field(default_factory=Counter)  # in the cheapest plans
    n_fragile: int = 0
    listed: list[Applicant] = field(default_factory=list)

    def add(self, part: Counterfactuals) -> None:
        if self.settings is None:
            self.settings = part[:0]
        elif part.goal != self.settings.goal:
            raise InputError(
                f"results holds plans for {self.settings.goal} and for {part.goal}. Write a report for each."
            )
        self.n += len(part)
        self.statuses.update(part.statuses)
        self.changed.update(change.feature for row in part if row.changes for change in row.changes[0])
        self.n_fragile += sum(row.robustness[0] < FIRM for row in part if row.changes)
        for i, row in enumerate(part.rows[: MOST_LISTED - len(self.listed)]):
            adverse = row.status != "already_there" if part.decision and not part.margin else None
            label, recourse = part.labels[i] if part.labels else None, replace(row, build_plans=None)
            self.listed.append(
                Applicant(label, row.values, row.prediction, part.score_name, adverse, recourse=recourse)
            )


class Contents:
    def __init__(self, results: Any, in_full: int, style: ReasonStyle, decision: Decision | None) -> None:
        self.origins, self.explained = Origins(decision), Attributed(in_full, style, decision)
        self.lettered, self.planned = Lettered(in_full), Planned()
        self.audits: list[Audit] = []
        self.interactions: list[Interactions] = []
        self.jobs: list[Shards] = []
        self.n_failed = 0  # rows of a batch job
        self._add(results)
        if not (self.n_rows or self.audits or self.interactions):
            raise InputError("results is empty. Give at least one explanation, recourse or audit.")

    @property
    def n_rows(self) -> int:
        return max(self.explained.n, self.lettered.n, self.planned.n)

    @property
    def feature_names(self) -> tuple[str, ...]:
        plans = (row.recourse for row in self.planned.listed)
        parts = (
            self.explained.first,
            self.lettered.settings,
            *plans,
            *self.audits,
            *(one[0] for one in self.interactions),
        )
        return next(filter(None, (getattr(part, "feature_names", ()) for part in parts)), ())

    @property
    def protected(self) -> list[str]:
        """The features that the results themselves name as such."""
        named = [name for audit in self.audits for name in getattr(audit, "sensitive", ())]
        return [*named, *(() if self.lettered.settings is None else self.lettered.settings.protected)]

    def _add(self, result: Any) -> None:
        if isinstance(result, Explanations | Interactions | Reasons | Counterfactuals | Audit):
            self.origins.add(Origin.of(result))
        if isinstance(result, Shards):
            before = self.explained.n
            self._add(part for pair in result.parts() for part in pair if part is not None)
            self.n_failed += result.n_rows - (self.explained.n - before)
            self.jobs.append(result)
        elif isinstance(result, Explanations):
            self.explained.add(result)
        elif isinstance(result, Explanation):
            self.explained.add_row((result,))
        elif isinstance(result, Interactions):
            self.interactions += [result] if len(result) else []
        elif isinstance(result, Reasons):
            self.lettered.add(result)
        elif isinstance(result, Counterfactuals):
            self.planned.add(result)
        elif isinstance(result, Audit):
            self.audits.append(result)
        elif isinstance(result, Citations):
            raise InputError("results mixes citations with other results. Write a report for each.")
        elif isinstance(result, Iterable) and not (
            isinstance(result, str | bytes | Mapping) or hasattr(result, "shape")
        ):
            for part in result:
                self._add(part)
        else:
            raise TypeError(
                "results must be what explain, interactions, reasons, counterfactuals or an audit returned, "
                f"or a list of those, not {type(result).__name__}. "
                "surewhy.load reads a saved one, and c[i:i+1] is one row's plans."
            )


def as_pushes(row: Explanation, decision: Decision | None) -> Explanation:
    """The explanation as a page shows it, so that its bars point as the reasons do.

    A slope becomes how far it moves this row, and of two classes the one that the decision names is shown.
    """
    fit = row.surrogate
    flips = decision is not None and len(row.classes) == 2 and row.standing(decision).raises < 0
    if not flips and (fit is None or fit.offsets is None):
        return row
    values, half_widths = row.effects
    signs, values, half_widths = np.sign(half_widths), values * (-1 if flips else 1), np.abs(half_widths)
    row = replace(
        row,
        values=values,
        low=values - half_widths,
        high=values + half_widths,
        standard_error=row.standard_error * np.abs(1 if fit is None or fit.offsets is None else fit.offsets),
        correlation=None if row.correlation is None else row.correlation * np.outer(signs, signs),
        surrogate=fit and replace(fit, offsets=None),
    )
    if not flips:
        return row
    whole = 0.0 if row.output.startswith(("log-odds", "decision score")) else 1.0  # what the two add up to
    other = row.classes[row.classes[0] == row.target]
    return replace(
        row,
        target=other,
        output=row.output.removesuffix(repr(row.target)) + repr(other),
        prediction=whole - row.prediction,
        base_value=whole - row.base_value,
        surrogate=fit and replace(fit, offsets=None, local_prediction=whole - fit.local_prediction),
    )
