"""The reasons that a report or a table of attributions marks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from surewhy.arguments import check_count
from surewhy.decision import Decision
from surewhy.results.exact_rows import ExactRows
from surewhy.results.explanation import Direction, Explanation, check_direction, checked_wording
from surewhy.results.explanations import Explanations
from surewhy.results.lines import LineCells, Repeated
from surewhy.results.ranking import RankedReasons, Reason, Wording
from surewhy.results.reason_codes import assign_codes, read_codes
from surewhy.results.reasons import Reasons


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
        names, decision, inputs = rows.inputs.names, decision or rows.kinds[0].decision, rows.inputs
        codes = checked_wording(self.wording, names, self.direction, decision)
        signs = np.array(
            [head.aim(self.direction, decision)[0] for head in rows.heads(by_score=decision is not None)]
        )
        found: list[list[Reason]] = [[] for _ in signs]
        for sign in (-1, 1):
            if len(places := np.flatnonzero(signs == sign)):
                values, own = (
                    rows.values.reshape(len(signs), -1)[places],
                    inputs.take(places // rows.values.shape[1]),
                )
                ranked = RankedReasons.of(
                    values, 0 * values, None, assign_codes(codes, names)[0], self.count, sign
                )
                listed = ranked.reasons(
                    Wording(names, codes, own.condition, own.is_missing), range(len(places))
                )
                for place, reasons in zip(places.tolist(), listed, strict=True):
                    found[place] = reasons
        return found


def explanation_columns(
    result: Explanations, style: ReasonStyle, letters: Reasons | None = None
) -> dict[str, LineCells]:
    """One line per row, target and feature. Each reason's strongest feature holds its rank and text.

    Unless a direction says it, `outcome` says what the reasons are for. `letters` holds settled reasons.
    """
    marked: dict[int, int] = {}
    ranks, texts = list[int | None]([None]), list[str | None]([None])
    outcomes, widths, start = [], [], 0
    for row, outcome, reasons in _reasons_by_target(result, style, letters):
        names = row.feature_names
        for reason in reasons:
            j = names.index(reason.feature)
            if row.layout is not None:  # a word may occur twice in a text
                places = [j for j, name in enumerate(names) if name == reason.feature]
                j = min(places, key=lambda j: (start + j in marked, abs(row.values[j] - reason.attribution)))
            marked[start + j] = len(ranks)
            ranks.append(reason.rank)
            texts.append(reason.text)
        outcomes.append(outcome)
        widths.append(len(names))
        start += len(names)
    marks = np.zeros(start, np.intp)
    marks[list(marked)] = list(marked.values())
    named = (
        {"outcome": Repeated([outcomes], np.arange(len(widths)).repeat(widths))}
        if style.direction is None
        else {}
    )
    return {
        **result.lines(),
        "reason_rank": Repeated([ranks], marks),
        "reason": Repeated([texts], marks),
        **named,
    }


def _reasons_by_target(
    result: Explanations, style: ReasonStyle, letters: Reasons | None
) -> Iterator[tuple[Explanation, str, Sequence[Reason]]]:
    by_row, exact = result.by_row, None
    if isinstance(by_row, ExactRows):
        heads = by_row.heads(by_score=result.settings.decision is not None and not letters)
        rows = [(place // by_row.values.shape[1], head) for place, head in enumerate(heads)]
        exact = None if letters or not by_row else iter(style.exact_reasons(by_row))
    else:
        rows = [(number, one) for number, targets in enumerate(by_row) for one in targets]
    settled = letters.summarised(lambda letter: (letter.adverse, letter.reasons)) if letters else None
    for number, row in rows:
        adverse, reasons = (
            settled[number] if settled else (None, next(exact) if exact else style.reasons(row))
        )
        if row.decision is None:
            yield row, row.own_outcome[1], reasons
        else:
            adverse = row.standing(row.decision).adverse if adverse is None else adverse
            yield row, "adverse" if adverse else "favourable", reasons
