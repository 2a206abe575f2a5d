"""Applicants' principal reasons, and the reasons that tables of attributions mark."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from surewhy.arguments import check_count
from surewhy.arrays import Bools
from surewhy.decision import Decision
from surewhy.results.explanation import Direction, Explanation, check_direction
from surewhy.results.explanations import Explanations
from surewhy.results.lazy_rows import Interleaved, take
from surewhy.results.letter import Letter, LetterRows
from surewhy.results.provenance import Fingerprint
from surewhy.results.ranking import Reason
from surewhy.results.reason_codes import ReasonCode, read_codes
from surewhy.results.record import Frame, frame, view
from surewhy.results.rows import RowIds, Rows, id_text
from surewhy.results.storage import stored

_Summary = TypeVar("_Summary")


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Reasons(Rows[Letter]):
    """The result of `surewhy.reasons`: `r[i]` is a `Letter`, and a selection is another `Reasons`."""

    rows: Sequence[Letter]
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
        return replace(self, rows=take(self.rows, places))

    @property
    def row_ids(self) -> RowIds:
        return RowIds(tuple(self._each("id", "ids")), self.index_names)

    @property
    def adverse(self) -> Bools:
        return np.array(self._each("adverse", "adverse"), dtype=bool)

    @property
    def n_unsettled(self) -> int:
        parts = self.rows.parts if isinstance(self.rows, Interleaved) else [self.rows]
        return sum(
            not letter.settled for part in parts if not isinstance(part, LetterRows) for letter in part
        )

    def summarised(self, summary: Callable[[Letter], _Summary]) -> list[_Summary]:
        """For each letter. It is quick, but `summary` may not read `values` or `explanation`."""
        return self._by_part(
            lambda part: list(
                map(summary, part.briefs(range(len(part))) if isinstance(part, LetterRows) else part)
            )
        )

    def _each(self, field: str, array: str) -> list[Any]:
        return self._by_part(
            lambda part: (
                getattr(part, array)
                if isinstance(part, LetterRows)
                else [getattr(letter, field) for letter in part]
            )
        )

    def _by_part(self, entries: Callable[[Sequence[Letter]], Sequence[Any]]) -> list[Any]:
        rows = self.rows
        return (
            rows.gather(list(map(entries, rows.parts)))
            if isinstance(rows, Interleaved)
            else list(entries(rows))
        )

    def to_columns(self) -> dict[str, list[Any]]:
        """The contents of `to_frame`, by column."""
        names = letter_columns(self.k, self.codes)
        lines = self.summarised(partial(_line, self.k, any(one.code for one in self.codes)))
        return self.row_ids.columns() | {name: [line[j] for line in lines] for j, name in enumerate(names)}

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


def _line(k: int, has_codes: bool, letter: Letter) -> tuple[Any, ...]:
    """In the order of `letter_columns`."""
    width = 2 + has_codes
    cells = [cell for one in letter.reasons for cell in (one.text, one.feature, one.code)[:width]]
    notes = (letter.protected, letter.tied) if cells or letter.marginal else ((), ())
    return (
        letter.score,
        "adverse" if letter.adverse else "favourable",
        *cells,
        *[None] * (k * width - len(cells)),
        *[", ".join(names) or None for names in notes],
        letter.reference,
        letter.settled,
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
