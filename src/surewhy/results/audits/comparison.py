"""How two sets of explanations differ: in the weight of each feature, and in each row's reasons."""

import math
from dataclasses import dataclass
from typing import Any

from surewhy.errors import listing, unknown
from surewhy.formatting import counted, level
from surewhy.results.audits.summary import Audit, Interval, Summary
from surewhy.results.provenance import Fingerprint
from surewhy.results.record import Frame, frame
from surewhy.results.storage import stored

_SHOWN, _EXAMPLES = 8, 5


@stored
@dataclass(frozen=True)
class WeightChange:
    """A feature's weight is its share of all absolute attribution. Pairs are for the first and the second."""

    feature: str
    weights: tuple[Interval, Interval]
    change: Interval  # the second weight less the first
    clear: bool  # whether the change differs from zero, allowing for the number of features
    size_change: Interval | None  # of the mean absolute attribution; None if the outputs differ
    mean_change: Interval | None  # of the mean signed attribution
    correlation: float  # of its attributions over the rows in common; NaN if there is none


@stored
@dataclass(frozen=True)
class RowChange:
    """A row whose reasons differ. Pairs are for the first result and the second."""

    id: Any
    label: str
    reasons: tuple[tuple[str, ...], tuple[str, ...]]
    adverse: tuple[bool, bool] | None  # None without a decision
    sure: bool  # False if sampling error or a tie may be the cause

    @property
    def texts(self) -> list[str]:
        outcomes = self.adverse or (True, True)
        return [
            ", ".join(own) or ("none" if adverse else "favourable")
            for own, adverse in zip(self.reasons, outcomes, strict=True)
        ]


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Audit):
    """The result of `surewhy.compare`. `comparison[feature]` is that feature's `WeightChange`."""

    question = "What changed between the two?"

    names: tuple[str, str]
    outputs: tuple[str, str]
    features: tuple[WeightChange, ...]  # the largest change first
    n_rows: tuple[int, int]
    n_shared: int  # rows that are in both
    k: int
    # Shares of the shared rows; under a decision, the last two are of those that are adverse in both.
    outcome_changed: Interval | None
    first_reason_changed: Interval | None
    reasons_changed: Interval | None  # the set of the top k
    changes: tuple[RowChange, ...]  # changes of outcome first, and then the sure ones
    notes: tuple[str, ...]
    confidence: float
    fingerprints: tuple[Fingerprint | None, Fingerprint | None]

    def __getitem__(self, feature: str) -> WeightChange:
        for one in self.features:
            if one.feature == feature:
                return one
        raise KeyError(str(unknown("feature", feature, [one.feature for one in self.features])))

    @property
    def changed(self) -> tuple[str, ...]:
        """The features whose weight clearly changed, the largest change first."""
        return tuple(one.feature for one in self.features if one.clear)

    @property
    def feature(self) -> str | None:
        return next(iter(self.changed), None)

    @property
    def sentence(self) -> str:
        parts = ["No feature's weight clearly changed."]
        if self.feature is not None:
            before, after = self[self.feature].weights
            parts = [
                f"{self.feature!r} changed most in weight: from {before.value:.1%} of all attribution in "
                f"{self.names[0]} to {after.value:.1%} in {self.names[1]}."
            ]
        if reversed_ := [
            one.feature for one in self.features if one.correlation < -0.5 and one.weights[1].low > 0.01
        ]:
            parts.append(f"The direction of {listing(reversed_, 4)} is reversed.")
        if self.outcome_changed is not None:
            parts.append(f"The outcome changes for {self.outcome_changed.percent} of the rows.")
        if self.first_reason_changed is not None and self.reasons_changed is not None:
            among = "rows" if self.outcome_changed is None else "rows that are adverse in both"
            parts.append(
                f"The first reason changes for {self.first_reason_changed.percent} of the {among}, and the "
                f"set of the top {self.k} for {self.reasons_changed.percent}."
            )
        return " ".join(parts)

    def records(self) -> list[dict[str, Any]]:
        unknown_size = Interval(math.nan, math.nan, math.nan)
        return [
            {"feature": one.feature}
            | one.weights[0].columns("weight_a")
            | one.weights[1].columns("weight_b")
            | one.change.columns("change")
            | {"clear": one.clear, "correlation": one.correlation}
            | (one.size_change or unknown_size).columns("size_change")
            | (one.mean_change or unknown_size).columns("mean_change")
            for one in self.features
        ]

    def to_frame(self) -> Frame:
        """A pandas frame with one line per feature."""
        return frame(self.records())

    def row_columns(self) -> dict[str, list[Any]]:
        """The contents of `rows_frame`, by column."""
        columns: dict[str, list[Any]] = {"id": [row.id for row in self.changes]}
        for side, letter in enumerate("ab"):
            columns[f"adverse_{letter}"] = [row.adverse and row.adverse[side] for row in self.changes]
            columns[f"reasons_{letter}"] = [", ".join(row.reasons[side]) for row in self.changes]
        return columns | {"sure": [row.sure for row in self.changes]}

    def rows_frame(self) -> Frame:
        """A pandas frame with one line per row whose outcome, first reason or set of reasons changes."""
        return frame(self.row_columns())

    def __repr__(self) -> str:
        return f"Comparison(changed={self.changed!r}, shared_rows={self.n_shared})"

    @property
    def summary(self) -> Summary:
        weights = [
            (one.feature, *(f"{weight.value:.1%}" for weight in one.weights), one.change.points)
            for one in self.features[:_SHOWN]
        ]
        rows = [(row.label, *row.texts) for row in self.changes[:_EXAMPLES] if row.sure]
        sizes = " and ".join(counted(n, "row") for n in self.n_rows)
        return Summary(
            f"Comparison of {self.names[0]} and {self.names[1]}",
            [self.sentence, *self.notes],
            f"{sizes}, with {self.n_shared:,} in common; {level(self.confidence)}.",
            [("weight of", *self.names, "change in points"), *weights],
            [[("reasons of", *self.names), *rows]] * bool(rows),
        )
