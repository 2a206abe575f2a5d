"""The result of `reasons`: one letter per applicant."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from surewhy.arrays import Bools
from surewhy.decision import Decision
from surewhy.results.lazy_rows import Interleaved, take
from surewhy.results.letter import Letter, LetterRows
from surewhy.results.provenance import Fingerprint
from surewhy.results.reason_codes import ReasonCode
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

    def brief(self) -> Self:
        """With letters that are made once, and lack `values` and `explanation`."""
        return replace(self, rows=tuple(self.summarised(lambda letter: letter)))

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
