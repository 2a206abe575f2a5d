"""Applicants' principal reasons, and the reasons that tables of attributions mark."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from surewhy.arguments import check_count
from surewhy.arrays import Bools
from surewhy.decision import Decision
from surewhy.results.explanation import Direction, Explanation, Reason, check_direction
from surewhy.results.explanations import Explanations
from surewhy.results.provenance import Fingerprint
from surewhy.results.reason_codes import ReasonCode, read_codes
from surewhy.results.record import Frame, Record, frame, view
from surewhy.results.rows import RowIds, Rows, id_text
from surewhy.results.storage import stored


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Letter(Record):
    """One applicant's outcome, and the principal reasons for it if it is adverse."""

    id: Any
    score: float
    adverse: bool
    reasons: tuple[Reason, ...]
    values: tuple[Any, ...]  # the applicant's own, by feature
    outcome: Any = None  # the class that the model's own `predict` gives, where that decides
    reference: str | None = None  # the applicants that the reasons compare this one with
    explanation: Explanation | None = None  # the attributions behind the reasons
    settled: bool = True  # False if the budget ran out before the reasons and their order were known
    marginal: tuple[str, ...] = ()  # features that lie, within their error, at 1% of the strongest reason

    @property
    def name(self) -> str:
        """Its id as text."""
        return id_text(self.id)

    @property
    def features(self) -> tuple[str, ...]:
        """Each reason's strongest feature."""
        return tuple(reason.feature for reason in self.reasons)

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(reason.text for reason in self.reasons)

    @property
    def protected(self) -> tuple[str, ...]:
        """The protected features among the reasons."""
        return tuple(name for reason in self.reasons for name in reason.protected)

    @property
    def tied(self) -> tuple[str, ...]:
        """The features whose place, on the list or off it, a tie may have decided."""
        pairs = ((reason.feature, *reason.tied_with) for reason in self.reasons if reason.tied_with)
        return tuple(dict.fromkeys(name for names in (*pairs, self.marginal) for name in names))


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Reasons(Rows[Letter]):
    """The result of `surewhy.reasons`: `r[i]` is a `Letter`, and a selection is another `Reasons`."""

    rows: tuple[Letter, ...]
    decision: Decision
    score_name: str  # what a letter's `score` is, in words
    cutoff: float | None  # the score at which the outcome turns, stated or read off the model's `predict`
    link: str  # the scale on which the attributions add up
    reference: str
    k: int
    codes: tuple[ReasonCode, ...]
    protected: tuple[str, ...]
    feature_names: tuple[str, ...]
    classes: tuple[Any, ...]
    model: str
    confidence: float
    seed: int
    versions: Mapping[str, str]
    fingerprint: Fingerprint
    index_names: tuple[str, ...] = ()  # as in `RowIds`

    def __len__(self) -> int:
        return len(self.rows)

    def _row(self, place: int) -> Letter:
        return self.rows[place]

    def _at(self, places: Sequence[int]) -> Self:
        return replace(self, rows=tuple(self.rows[i] for i in places))

    @property
    def row_ids(self) -> RowIds:
        return RowIds(tuple(row.id for row in self.rows), self.index_names)

    @property
    def adverse(self) -> Bools:
        return np.array([row.adverse for row in self.rows], dtype=bool)

    def to_columns(self) -> dict[str, list[Any]]:
        """The contents of `to_frame`, by column."""
        names = letter_columns(self.k, self.codes)
        return self.row_ids.columns() | {name: [_cell(row, name) for row in self.rows] for name in names}

    def to_frame(self) -> Frame:
        """A pandas frame with one line per applicant."""
        return frame(self.to_columns())

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write that table as .csv, .parquet, .xlsx or .json. No spreadsheet will run a text in it."""
        columns = self.to_columns()
        columns["id"] = [id_text(one) if isinstance(one, tuple) else one for one in columns["id"]]
        view("exports").write_table(columns, path)


def letter_columns(k: int, codes: Sequence[ReasonCode]) -> list[str]:
    parts = ["reason", "feature", *["code"] * any(one.code for one in codes)]
    numbered = (f"{part}_{n + 1}" for n in range(k) for part in parts)
    return ["score", "decision", *numbered, "protected", "tied", "reference", "settled"]


def _cell(letter: Letter, column: str) -> Any:
    part, _, place = column.partition("_")
    if place:
        reasons = letter.reasons[int(place) - 1 :]
        return getattr(reasons[0], "text" if part == "reason" else part) if reasons else None
    if column == "decision":
        return "adverse" if letter.adverse else "favourable"
    return (
        (", ".join(getattr(letter, column)) or None)
        if column in ("protected", "tied")
        else getattr(letter, column)
    )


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


def explanation_columns(
    result: Explanations, style: ReasonStyle, letters: Reasons | None = None
) -> dict[str, list[Any]]:
    """One line per row, target and feature. Each reason's strongest feature holds its rank and text.

    Unless a direction says it, `outcome` says what the reasons are for. `letters` holds settled reasons.
    """
    ranks: list[int | None] = []
    texts: list[str | None] = []
    outcomes: list[str] = []
    for number, row in ((number, row) for number, targets in enumerate(result.by_row) for row in targets):
        start, width = len(ranks), len(row.values)
        ranks += [None] * width
        texts += [None] * width
        if row.decision is None:
            outcomes += [row.own_outcome[1]] * width
        else:
            adverse = letters[number].adverse if letters else row.standing(row.decision).adverse
            outcomes += ["adverse" if adverse else "favourable"] * width
        for reason in letters[number].reasons if letters else style.reasons(row):
            # A word may occur twice in a text.
            places = [j for j, name in enumerate(row.feature_names) if name == reason.feature]
            j = min(
                places, key=lambda j: (texts[start + j] is not None, abs(row.values[j] - reason.attribution))
            )
            ranks[start + j], texts[start + j] = reason.rank, reason.text
    named: dict[str, list[Any]] = {"outcome": outcomes} if style.direction is None else {}
    return {**result.to_columns(), "reason_rank": ranks, "reason": texts, **named}
