"""The reasons that a report or a table of attributions marks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from surewhy.arguments import check_count
from surewhy.arrays import Bools, Ints
from surewhy.decision import Decision
from surewhy.results.exact_rows import ExactRows
from surewhy.results.explanation import Direction, Explanation, check_direction, checked_wording
from surewhy.results.explanations import Explanations
from surewhy.results.lines import LineCells, Repeated
from surewhy.results.ranking import Listed, RankedReasons, Reason, Wording
from surewhy.results.reason_codes import ReasonCode, assign_codes, read_codes

_SIDES = {True: "adverse", False: "favourable"}


@dataclass(frozen=True)
class ReasonStyle:
    """How a report or a table of attributions picks and words the reasons that it marks."""

    count: int = 4
    direction: Direction | None = None
    wording: Mapping[str, Any] = field(default_factory=dict)

    def check(self, decision: Decision | None) -> "ReasonStyle":
        """Before any work is done."""
        check_direction(self.direction, decision, bool(read_codes(self.wording, "wording")))
        return replace(self, count=check_count("reasons", self.count), wording=dict(self.wording))

    def reasons(self, row: Explanation, decision: Decision | None = None) -> list[Reason]:
        """Only features that surely push that way: sampling noise is no reason to give anyone."""
        # Texts and images each have features of their own.
        wording = {
            name: text
            for name, text in self.wording.items()
            if row.layout is None or name in row.feature_names
        }
        found = row.reasons(self.count, direction=self.direction, wording=wording, decision=decision)
        return [reason for reason in found if reason.certain]

    def exact_reasons(self, rows: ExactRows, decision: Decision | None = None) -> list[list[Reason]]:
        """The same for every row and target."""
        found: list[list[Reason]] = [[] for _ in range(rows.kind_of.size)]
        for places, ranked, codes in self.rankings(rows, decision):
            own = rows.inputs.take(places // rows.values.shape[1])
            listed = ranked.reasons(Wording(own.names, codes, own.condition, own.is_missing), range(len(own)))
            for place, reasons in zip(places.tolist(), listed, strict=True):
                found[place] = reasons
        return found

    def rankings(
        self, rows: ExactRows, decision: Decision | None = None
    ) -> Iterator[tuple[Ints, RankedReasons, tuple[ReasonCode, ...]]]:
        """For each sign of reasons: the places among all rows and targets, their ranking, and its codes."""
        names, decision = rows.inputs.names, decision or rows.kinds[0].decision
        codes = checked_wording(self.wording, names, self.direction, decision)
        signs = np.array(rows.map_heads(lambda head: head.aim(self.direction, decision)[0], bool(decision)))
        for sign in (-1, 1):
            if len(places := np.flatnonzero(signs == sign)):
                values, reason_of = rows.values.reshape(len(signs), -1)[places], assign_codes(codes, names)[0]
                yield places, RankedReasons.of(values, 0 * values, None, reason_of, self.count, sign), codes


def explanation_columns(
    result: Explanations, style: ReasonStyle, settled: tuple[Bools, Listed] | None = None
) -> dict[str, LineCells]:
    """One line per row, target and feature. Each reason's strongest feature holds its rank and text.

    Unless a direction says it, `outcome` says what the reasons are for. `settled` holds each row's outcome
    and reasons as its letter has them.
    """
    lines, by_row = result.lines(), result.by_row
    if isinstance(by_row, ExactRows):
        widths = np.full(by_row.kind_of.size, len(by_row.inputs.names))
    else:
        widths = np.array([len(one.values) for targets in by_row for one in targets], np.intp)
    if settled:
        listed, outcomes = _for_each_target(*settled, len(widths) // len(by_row))
    else:
        listed, outcomes = _own_reasons(result, style)
    marked, n_lines = (widths.cumsum() - widths)[listed.rows] + listed.features, int(widths.sum())
    lines["reason_rank"] = Repeated.at(marked, n_lines, listed.ranks.tolist())
    lines["reason"] = Repeated.at(marked, n_lines, listed.texts.tolist())
    if style.direction is None:
        lines["outcome"] = Repeated([outcomes], np.arange(len(widths)).repeat(widths))
    return lines


def _for_each_target(adverse: Bools, listed: Listed, n_targets: int) -> tuple[Listed, list[str]]:
    places = np.arange(len(adverse) * n_targets).reshape(-1, n_targets)
    outcomes = [_SIDES[one] for one in adverse.repeat(n_targets).tolist()]
    return Listed.joined((rows, listed) for rows in places.T), outcomes


def _own_reasons(result: Explanations, style: ReasonStyle) -> tuple[Listed, list[str]]:
    """With the outcomes that they are for. Each target of each row counts as a row."""
    if isinstance(rows := result.by_row, ExactRows) and rows:
        listed = Listed.joined(
            (places, ranked.listed(rows.inputs.take(places // rows.values.shape[1]), codes))
            for places, ranked, codes in style.rankings(rows)
        )
        return listed, rows.map_heads(_outcome, by_score=result.settings.decision is not None)
    heads = [one for targets in rows for one in targets]
    listed = Listed.joined((np.array([i]), _listed(one, style.reasons(one))) for i, one in enumerate(heads))
    return listed, list(map(_outcome, heads))


def _outcome(row: Explanation) -> str:
    return row.own_outcome[1] if row.decision is None else _SIDES[row.standing(row.decision).adverse]


def _listed(row: Explanation, reasons: Sequence[Reason]) -> Listed:
    listed, names = Listed.of([reasons], row.feature_names), row.feature_names
    for place, reason in enumerate(reasons if row.layout is not None else ()):  # a word may occur twice
        own, taken = (j for j, name in enumerate(names) if name == reason.feature), listed.features[:place]
        listed.features[place] = min(own, key=lambda j: (j in taken, abs(row.values[j] - reason.attribution)))
    return listed
