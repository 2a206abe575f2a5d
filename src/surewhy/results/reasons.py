"""The result of `reasons`: one letter per applicant."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from surewhy.arrays import Bools
from surewhy.decision import Decision
from surewhy.results.lazy_rows import Interleaved, take
from surewhy.results.letter import Letter, LetterRows
from surewhy.results.lines import LineCells, Repeated, as_list, as_lists
from surewhy.results.provenance import Fingerprint
from surewhy.results.ranking import Listed
from surewhy.results.reason_codes import ReasonCode, code_of_each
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
        return RowIds(tuple(self._each("id")), self.index_names)

    @property
    def adverse(self) -> Bools:
        return np.array(self._each("adverse"), dtype=bool)

    @property
    def n_unsettled(self) -> int:
        parts = self._whole.parts
        return sum(not one.settled for part in parts if not isinstance(part, LetterRows) for one in part)

    def brief(self) -> Self:
        """With letters that are made once, and lack `values` and `explanation`."""
        return replace(self, rows=tuple(self.summarised(lambda letter: letter)))

    def summarised(self, summary: Callable[[Letter], _Summary]) -> list[_Summary]:
        """For each letter. It is quick, but `summary` may not read `values` or `explanation`."""
        return self._whole.gather(
            [
                list(map(summary, part.briefs(range(len(part))) if isinstance(part, LetterRows) else part))
                for part in self._whole.parts
            ]
        )

    def listed(self) -> Listed:
        """Every letter's reasons."""
        parts = (
            part.listed()
            if isinstance(part, LetterRows)
            else Listed.of((letter.reasons for letter in part), self.feature_names)
            for part in self._whole.parts
        )
        return Listed.joined(zip(self._whole.rows_of_parts(), parts, strict=True))

    @cached_property
    def _whole(self) -> Interleaved[Letter]:
        rows = self.rows
        return (
            rows
            if isinstance(rows, Interleaved)
            else Interleaved.of([(np.arange(len(rows)), rows)], len(rows))
        )

    def _each(self, field: str) -> list[Any]:
        return self._whole.gather(
            [
                part.each(field) if isinstance(part, LetterRows) else [getattr(one, field) for one in part]
                for part in self._whole.parts
            ]
        )

    def to_columns(self) -> dict[str, list[Any]]:
        """The contents of `to_frame`, by column."""
        return as_lists(self.lines())

    def lines(self, listed: Listed | None = None) -> dict[str, LineCells]:
        """The same in a form that is quick to write. `listed` saves wording the reasons again."""
        listed, n = listed or self.listed(), len(self)
        codes = [one and one.code for one in code_of_each(self.codes, self.feature_names)]
        lines: dict[str, LineCells] = {
            "score": self._each("score"),
            "decision": Repeated([["favourable", "adverse"]], self.adverse.astype(np.int8)),
            "reference": self._each("reference"),
            "settled": self._each("settled"),
        }
        for place in range(self.k):
            at = listed.places == place
            rows, features, texts = listed.rows[at], listed.features[at], listed.texts[at]
            lines[f"reason_{place + 1}"] = Repeated.at(rows, n, texts.tolist())
            lines[f"feature_{place + 1}"] = Repeated.at(rows, n, self.feature_names, features)
            lines[f"code_{place + 1}"] = Repeated.at(rows, n, codes, features)
        has_notes = [
            one.has_notes() if isinstance(one, LetterRows) else [True] * len(one) for one in self._whole.parts
        ]
        rows = np.flatnonzero(self._whole.gather(has_notes))
        notes = self[rows].summarised(lambda letter: (letter.protected, letter.tied))
        for j, name in enumerate(("protected", "tied")):
            lines[name] = Repeated.at(rows, n, [", ".join(one[j]) or None for one in notes])
        return {
            **self.row_ids.columns(),
            **{name: lines[name] for name in letter_columns(self.k, self.codes)},
        }

    def to_frame(self) -> Frame:
        """A pandas frame with one line per applicant."""
        return frame(self.to_columns())

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write that table as .csv, .parquet, .xlsx or .json. No spreadsheet will run a text in it."""
        lines = self.lines()
        lines["id"] = [id_text(one) if isinstance(one, tuple) else one for one in as_list(lines["id"])]
        view("exports").write_table(lines, path)


def letter_columns(k: int, codes: Sequence[ReasonCode]) -> list[str]:
    parts = ["reason", "feature", *["code"] * any(one.code for one in codes)]
    numbered = (f"{part}_{n + 1}" for n in range(k) for part in parts)
    return ["score", "decision", *numbered, "protected", "tied", "reference", "settled"]
