"""The result of `cite`: for each sentence of an answer, the passages that it rests on."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

import numpy as np

from surewhy.results.explanation import Explanation
from surewhy.results.explanations import Settings
from surewhy.results.record import Frame, frame
from surewhy.results.rows import RowIds, Rows
from surewhy.results.storage import stored

# A source at least doubles the sentence's probability, and is not dwarfed by another.
_LEAST_VALUE, _LEAST_SHARE = math.log(2), 0.2


@dataclass(frozen=True)
class Candidate:
    index: int | None  # its position in `sources`; None for the rest
    name: str  # its key, if `sources` is a dict, and otherwise its text
    text: str
    value: float  # what it adds to the sentence's log-probability
    low: float
    high: float
    cited: bool


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Citations(Rows[Explanation]):
    """A sequence of `Explanation`, one per sentence of the answer. All have the same features.

    Those are every passage, in order, or else the passages that screening found and then the rest as one.
    """

    rows: tuple[Explanation, ...]
    sentences: tuple[str, ...]
    passages: tuple[str, ...]
    question: str  # the user's last message, without the passages
    settings: Settings
    n_evaluations: int  # the model calls, which all sentences share

    def __len__(self) -> int:
        return len(self.rows)

    def _row(self, place: int) -> Explanation:
        return self.rows[place]

    def _at(self, places: Sequence[int]) -> Self:
        rows, sentences = tuple(self.rows[i] for i in places), tuple(self.sentences[i] for i in places)
        return replace(self, rows=rows, sentences=sentences)

    @property
    def row_ids(self) -> RowIds:
        return RowIds()

    def sources(self, sentence: int) -> list[Candidate]:
        """Strongest first: the passages that surely add to it, by log(2) and a fifth of the most."""
        return [one for one in self.candidates(sentence) if one.cited]

    def candidates(self, sentence: int) -> list[Candidate]:
        """Strongest first: every passage that has a value of its own. Any rest comes last."""
        row = self[sentence]
        assert row.screening is not None
        found = row.screening.found.tolist()
        least = max(_LEAST_VALUE, _LEAST_SHARE * row.values[: len(found)].max())
        order = [*np.argsort(-row.values[: len(found)], kind="stable"), *range(len(found), len(row.values))]
        return [
            Candidate(
                found[j] if j < len(found) else None,
                row.feature_names[j],
                row.feature_values[j],
                float(row.values[j]),
                float(row.low[j]),
                float(row.high[j]),
                cited=bool(j < len(found) and row.low[j] > 0 and row.values[j] >= least),
            )
            for j in order
        ]

    def ranking(self, sentence: int) -> list[int]:
        """Positions in `sources`, likeliest first: the candidates that add, then the search's runners-up."""
        screening = self[sentence].screening
        assert screening is not None
        valued = [(one.index, one.value > 0) for one in self.candidates(sentence) if one.index is not None]
        adding, others = ([index for index, adds in valued if adds == wanted] for wanted in (True, False))
        return [*adding, *screening.runners_up, *others]

    def to_columns(self) -> dict[str, list[Any]]:
        """The contents of `to_frame`, by column."""
        lines = [
            (row.target, text, asdict(one))
            for i, (row, text) in enumerate(zip(self, self.sentences, strict=True))
            for one in self.candidates(i)
        ]
        renamed = {"index": "source", "name": "feature", "text": "passage", "value": "attribution"}
        columns = {"row": [line[0] for line in lines], "sentence": [line[1] for line in lines]}
        return columns | {
            renamed.get(one.name, one.name): [line[2][one.name] for line in lines]
            for one in fields(Candidate)
        }

    def to_frame(self) -> Frame:
        """A pandas frame with one line per sentence and candidate."""
        return frame(self.to_columns(), objects=["source"])
