"""The result of `explain`: one explanation per input, and what `refine` needs to continue it."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.decision import Decision
from surewhy.errors import InputError, unknown
from surewhy.results.exact_rows import ExactRows
from surewhy.results.explanation import Explanation
from surewhy.results.lines import LineCells, Repeated, as_list, as_lists
from surewhy.results.provenance import Fingerprint
from surewhy.results.record import Frame, frame, view
from surewhy.results.rows import LabelledRows
from surewhy.results.storage import stored


@stored
@dataclass(frozen=True, eq=False)
class Journal:
    """One input's model outputs. Its masks follow from the seed, so replaying restores the estimator."""

    key: int  # the input's content
    columns: Ints  # the targets among the model's outputs
    repeats: Floats  # (n, targets): the outputs for the input itself
    baseline: Floats | None  # (1, targets): the output with every feature absent, unless a table's
    noise: Floats  # (targets,): the variance of one output, if the estimator averages it away
    rounds: Ints  # a line per proposal: `most`, `horizon`, checksum, length, and any doubts that aimed it
    outputs: Floats  # (model inputs, targets), before the link
    outcome: Any = None  # as in `Explanation`
    answer: float = math.nan  # as in `Fingerprint`
    jitter: Floats | float = (
        0.0  # the same variance as repeats show it. Unless averaged, it widens the intervals
    )

    @classmethod
    def of_exact(cls, key: int) -> "Journal":
        """There is nothing to continue, so it only says which input it was."""
        nothing = np.empty((0, 0))
        return cls(key, np.empty(0, np.intp), nothing, None, np.empty(0), np.empty((0, 4), np.int64), nothing)

    def emptied(self) -> "Journal":
        return replace(self, rounds=self.rounds[:0].copy(), outputs=self.outputs[:0].copy())


@stored
@dataclass(frozen=True)
class Settings:
    """What is needed to repeat a run."""

    method: str
    options: Mapping[str, Any]
    link: str
    confidence: float
    seed: int
    within: float | None
    top: int | None
    budget: int | None
    model: str
    masker: str
    masker_key: int
    versions: Mapping[str, str]
    decision: Decision | None = None


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Explanations(LabelledRows[Explanation]):
    """A sequence of `Explanation`, one per input.

    With several targets, indexing and the arrays show the first; `for_target` picks another.
    """

    by_row: Sequence[tuple[Explanation, ...]]  # rows, then targets
    settings: Settings
    journals: tuple[Journal, ...]  # none for `ExactRows`
    background_outputs: Floats | None  # tables: (background rows, outputs), before the link
    labels: tuple[str, ...] = ()  # what views call the rows; by default their numbers
    fingerprint: Fingerprint | None = None
    n_rescored: int = 0  # rows of the background that were sent again, to test the model
    ids: tuple[Any, ...] = ()  # as in `RowIds`
    index_names: tuple[str, ...] = ()

    _PER_ROW = ("by_row", "journals")

    def __len__(self) -> int:
        return len(self.by_row)

    def _row(self, place: int) -> Explanation:
        return self.by_row[place][0]

    @property
    def values(self) -> Floats:
        return self._matrix("values")

    @property
    def low(self) -> Floats:
        return self._matrix("low")

    @property
    def high(self) -> Floats:
        return self._matrix("high")

    @property
    def standard_error(self) -> Floats:
        return self._matrix("standard_error")

    @property
    def feature_names(self) -> tuple[str, ...]:
        if isinstance(self.by_row, ExactRows):
            return self.by_row.inputs.names
        if len({row.feature_names for row in self}) != 1:
            raise InputError(
                "The rows have different features. Read e[i].feature_names, or use e.to_frame()."
            )
        return self[0].feature_names

    @property
    def targets(self) -> tuple[Any, ...]:
        """Every target explained for some row."""
        return tuple(dict.fromkeys(one.target for row, _ in self._kinds() for one in row))

    @property
    def route(self) -> str:
        """What the values come from: "calls", or the model's own "trees" or "coefficients"."""
        return " and ".join(sorted({row[0].route for row, _ in self._kinds()}))

    def statuses(self) -> dict[str, int]:
        """How many rows ended with each status."""
        counts: Counter[str] = Counter()
        for row, count in self._kinds():
            counts[row[0].status] += count
        return dict(counts)

    @property
    def n_evaluations(self) -> int:
        """The model inputs behind the result: each row's own, and the one pass over a background."""
        return self.n_shared_evaluations + sum(count * row[0].n_evaluations for row, count in self._kinds())

    @property
    def n_shared_evaluations(self) -> int:
        return self.n_rescored + (0 if self.background_outputs is None else len(self.background_outputs))

    def for_target(self, target: Any) -> "Explanations":
        """The same result with `target` in front."""
        shared = [
            t for t in self.targets if all(any(one.target == t for one in row) for row, _ in self._kinds())
        ]
        if target not in shared:
            raise unknown("target", target, shared)
        if isinstance(self.by_row, ExactRows):
            return replace(self, by_row=self.by_row.with_first(target))
        ordered = tuple(tuple(sorted(row, key=lambda one: one.target != target)) for row in self.by_row)
        return replace(self, by_row=ordered)

    def importance(self) -> Frame:
        """A frame of each feature's mean absolute attribution and its interval, largest first."""
        return view("frames").importance_frame(self)

    def to_columns(self) -> dict[str, list[Any]]:
        """The contents of `to_frame`, by column."""
        return as_lists(self.lines())

    def lines(self) -> dict[str, LineCells]:
        """The same in a form that is quick to write."""
        lines = self.by_row.lines() if isinstance(self.by_row, ExactRows) else _joined_lines(self.by_row)
        rows = np.asarray(lines.pop("row", []), np.intp)
        ids = self.row_ids.columns() if self.ids else {}
        return {"row": rows, **{name: Repeated([cells], rows) for name, cells in ids.items()}, **lines}

    def to_frame(self) -> Frame:
        """A pandas frame with one line per row, target and feature."""
        return frame(
            {
                name: cells if isinstance(cells, np.ndarray) else as_list(cells)
                for name, cells in self.lines().items()
            },
            objects=["value"],
        )

    def to_shap(self) -> Any:
        """A `shap.Explanation` of all rows, for shap's plots. With several targets it holds the first."""
        return view("shap_export").shap_rows(self)

    def all_journals(self) -> tuple[Journal, ...]:
        if not isinstance(self.by_row, ExactRows):
            return self.journals
        return tuple(Journal.of_exact(self.by_row.inputs.key(row)) for row in range(len(self)))

    def _kinds(self) -> Iterable[tuple[tuple[Explanation, ...], int]]:
        """Rows that stand for others in all but their features and predictions, and for how many."""
        if not isinstance(rows := self.by_row, ExactRows):
            return ((row, 1) for row in rows)
        counts = Counter(zip(*rows.kind_of.T.tolist(), strict=True))
        return ((tuple(rows.kinds[kind] for kind in kinds), count) for kinds, count in counts.items())

    def _matrix(self, field: str) -> Floats:
        if isinstance(self.by_row, ExactRows):
            values = self.by_row.values[:, 0]
            return np.zeros_like(values) if field == "standard_error" else values.copy()
        if len({len(row.values) for row in self}) > 1:
            raise InputError(f"The rows have different features. Read e[i].{field}, or use e.to_frame().")
        return np.array([getattr(row, field) for row in self])


def _joined_lines(by_row: Iterable[tuple[Explanation, ...]]) -> dict[str, LineCells]:
    columns: dict[str, list[Any]] = {}
    for row, targets in enumerate(by_row):
        for one in targets:
            for name, cells in {"row": [row] * len(one.values), **one.to_columns()}.items():
                columns.setdefault(name, []).extend(cells)
    return dict(columns)
