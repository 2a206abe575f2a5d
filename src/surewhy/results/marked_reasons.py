"""The reasons that a report or a table of attributions marks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from surewhy.arguments import check_count
from surewhy.arrays import Ints
from surewhy.decision import Decision
from surewhy.results.exact_rows import ExactRows
from surewhy.results.explanation import Direction, Explanation, check_direction, checked_wording
from surewhy.results.explanations import Explanations
from surewhy.results.lines import LineCells, Repeated
from surewhy.results.ranking import RankedReasons, Reason, Wording
from surewhy.results.reason_codes import ReasonCode, assign_codes, read_codes
from surewhy.results.reasons import Reasons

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


class Marks(NamedTuple):
    """The lines that are reasons."""

    lines: list[int]
    ranks: list[int]
    texts: list[str]


def explanation_columns(
    result: Explanations, style: ReasonStyle, letters: Reasons | None = None
) -> dict[str, LineCells]:
    """One line per row, target and feature. Each reason's strongest feature holds its rank and text.

    Unless a direction says it, `outcome` says what the reasons are for. `letters` holds settled reasons.
    """
    lines, by_row = result.lines(), result.by_row
    settled = letters.summarised(lambda letter: (letter.adverse, letter.reasons)) if letters else None
    if isinstance(by_row, ExactRows):
        heads, numbers = by_row.heads(by_score=False), np.arange(len(by_row)).repeat(by_row.values.shape[1])
    else:
        heads = [one for targets in by_row for one in targets]
        numbers = np.arange(len(by_row)).repeat(list(map(len, by_row)))
    if settled:
        marks = [_marks(heads, (settled[number][1] for number in numbers.tolist()))]
        outcomes = [_SIDES[settled[number][0]] for number in numbers.tolist()]
    elif isinstance(by_row, ExactRows) and by_row:
        marks = [_exact_marks(by_row, lines["condition"], *one) for one in style.rankings(by_row)]
        outcomes = by_row.map_heads(_outcome, by_score=result.settings.decision is not None)
    else:
        marks, outcomes = [_marks(heads, map(style.reasons, heads))], list(map(_outcome, heads))
    marked, ranks, texts = (list(chain(*parts)) for parts in zip(Marks([], [], []), *marks, strict=True))
    places = np.zeros(len(lines["row"]), np.intp)
    places[marked] = 1 + np.arange(len(marked))
    lines["reason_rank"], lines["reason"] = (Repeated([[None, *cells]], places) for cells in (ranks, texts))
    if style.direction is None:
        widths = [len(head.feature_names) for head in heads]
        lines["outcome"] = Repeated([outcomes], np.arange(len(heads)).repeat(widths))
    return lines


def _outcome(row: Explanation) -> str:
    return row.own_outcome[1] if row.decision is None else _SIDES[row.standing(row.decision).adverse]


def _marks(rows: Sequence[Explanation], reasons_of_rows: Iterable[Sequence[Reason]]) -> Marks:
    marked: dict[int, Reason] = {}
    start = 0
    for row, reasons in zip(rows, reasons_of_rows, strict=True):
        names = row.feature_names
        for reason in reasons:
            j = names.index(reason.feature)
            if row.layout is not None:  # a word may occur twice in a text
                places = [j for j, name in enumerate(names) if name == reason.feature]
                j = min(places, key=lambda j: (start + j in marked, abs(row.values[j] - reason.attribution)))
            marked[start + j] = reason
        start += len(names)
    return Marks(list(marked), [one.rank for one in marked.values()], [one.text for one in marked.values()])


def _exact_marks(
    rows: ExactRows, conditions: LineCells, places: Ints, ranked: RankedReasons, codes: Sequence[ReasonCode]
) -> Marks:
    """Without making a `Reason` of each. The lines' `conditions` have been written already."""
    assert isinstance(conditions, Repeated)
    (_, n_targets, d), inputs, is_listed = rows.values.shape, rows.inputs, ranked.strongest >= 0
    lines = (places[:, None] * d + ranked.strongest)[is_listed].tolist()
    texts = replace(conditions, places=conditions.places[lines]).tolist()
    if codes:
        wording = Wording(inputs.names, codes, inputs.condition, inputs.is_missing)
        texts = [
            wording.coded(line // (n_targets * d), line % d) or text
            for line, text in zip(lines, texts, strict=True)
        ]
    return Marks(lines, ranked.ranks[is_listed].tolist(), texts)
