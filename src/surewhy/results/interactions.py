"""The result of `interactions`: for each input, what every pair of features adds beyond the two alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Self

import numpy as np

from surewhy.arguments import check_count, position_of
from surewhy.arrays import Floats, Ints
from surewhy.errors import InputError, unknown
from surewhy.formatting import decimals
from surewhy.results.exact_rows import ExactRows
from surewhy.results.explanation import Explanation, SamplingStatus
from surewhy.results.explanations import Explanations, Settings
from surewhy.results.layouts import ArrayLayout
from surewhy.results.lazy_rows import LazyRows
from surewhy.results.overview import Overview
from surewhy.results.provenance import Fingerprint
from surewhy.results.record import Frame, Record, frame
from surewhy.results.rows import LabelledRows
from surewhy.results.storage import stored
from surewhy.statistics.ranks import TopStatus

TIMES = " \N{MULTIPLICATION SIGN} "


@dataclass(frozen=True)
class Pair:
    features: tuple[str, str]
    places: tuple[int, int]  # in the matrix
    value: float
    low: float
    high: float
    certain: bool  # its interval excludes zero

    @property
    def value_text(self) -> str:
        half = (self.high - self.low) / 2
        places = max(decimals(max(abs(self.value), half)), decimals(half, 1) if half else 0)
        return f"{self.value:+z.{places}f}" + f" ±{half:.{places}f}" * bool(half)


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Interaction(Record):
    """One input's symmetric matrix, with intervals that cover what unlimited sampling would give.

    Off the diagonal is the pairwise Shapley interaction index. On it are the main effects: a diagonal cell
    plus half of the rest of its line is the feature's Shapley value.
    """

    shapley: Explanation  # those values with their own intervals, and all else that is known of the input
    values: Floats
    half_width: Floats
    standard_error: Floats
    top: int | None = None  # of the pairs
    top_status: TopStatus | None = None

    @property
    def low(self) -> Floats:
        return self.values - self.half_width

    @property
    def high(self) -> Floats:
        return self.values + self.half_width

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.shapley.feature_names

    @property
    def feature_values(self) -> tuple[Any, ...]:
        return self.shapley.feature_values

    @property
    def prediction(self) -> float:
        return self.shapley.prediction

    @property
    def base_value(self) -> float:
        return self.shapley.base_value

    @property
    def target(self) -> Any:
        return self.shapley.target

    @property
    def status(self) -> SamplingStatus:
        return self.shapley.status

    @property
    def n_evaluations(self) -> int:
        return self.shapley.n_evaluations

    @property
    def places(self) -> tuple[Ints, Ints]:
        """Where each pair lies in the matrix, in the order of `pairs`."""
        return np.triu_indices(len(self.values), 1)

    @property
    def pairs(self) -> Explanation:
        """An explanation whose features are the pairs, for whatever takes one."""
        row, at = self.shapley, self.places
        members = np.column_stack(at).tolist()
        return replace(
            row,
            feature_names=tuple(row.feature_names[i] + TIMES + row.feature_names[j] for i, j in members),
            feature_values=tuple((row.feature_values[i], row.feature_values[j]) for i, j in members),
            conditions=tuple(row.conditions[i] + TIMES + row.conditions[j] for i, j in members),
            values=self.values[at],
            low=self.low[at],
            high=self.high[at],
            standard_error=self.standard_error[at],
            method="interactions",
            additive=False,
            layout=None,
            top=self.top,
            top_status=self.top_status,
        )

    def strongest(self, k: int = 5) -> list[Pair]:
        """Up to k pairs by falling absolute value. A pair whose value is zero is left out."""
        at, names = self.places, self.feature_names
        order = np.argsort(-np.abs(self.values[at]), kind="stable")[: check_count("k", k)]
        cells = (
            (i, j, float(self.values[i, j]), float(self.half_width[i, j]))
            for i, j in np.column_stack(at)[order].tolist()
        )
        return [
            Pair((names[i], names[j]), (i, j), value, value - half, value + half, abs(value) > half)
            for i, j, value, half in cells
            if value
        ]

    def to_columns(self) -> dict[str, Sequence[Any]]:
        """The contents of `to_frame`, by column."""
        at = np.triu_indices(len(self.values))
        names, n = np.array(self.feature_names, dtype=object), len(at[0])
        numbers = {
            "interaction": self.values,
            "low": self.low,
            "high": self.high,
            "standard_error": self.standard_error,
        }
        return {
            "feature": names[at[0]].tolist(),
            "partner": names[at[1]].tolist(),
            "kind": np.where(at[0] == at[1], "main effect", "pair").tolist(),
            **{name: matrix[at].tolist() for name, matrix in numbers.items()},
            **{name: [getattr(self, name)] * n for name in ("target", "prediction", "base_value", "status")},
        }

    def to_frame(self) -> Frame:
        """A pandas frame with a line per pair and main effect. They sum to prediction minus base value."""
        return frame(self.to_columns())


def symmetric(pairs: Floats, diagonal: Floats) -> Floats:
    """`pairs` is the upper triangle, line by line. Both may have a line for each of many rows."""
    d = diagonal.shape[-1]
    places, upper = np.diag(pairs.shape[-1] + np.arange(d)), np.triu_indices(d, 1)
    places[upper] = places[upper[::-1]] = np.arange(pairs.shape[-1])
    return np.concatenate([pairs, diagonal], axis=-1).take(places, axis=-1)


def as_interaction(row: Explanation) -> Interaction:
    """From the engine's form, whose values are the pairs, the main effects and the Shapley values."""
    d = len(row.feature_names)
    n_pairs = d * (d - 1) // 2
    own = {name: getattr(row, name)[n_pairs + d :] for name in ("values", "low", "high", "standard_error")}
    base_value = row.prediction - float(own["values"].sum()) if row.noise else row.base_value
    shapley = replace(
        row, **own, base_value=base_value, method="shapley", correlation=None, top=None, top_status=None
    )
    values, half_width, standard_error = (
        symmetric(*np.split(one, [n_pairs, n_pairs + d])[:2])
        for one in (row.values, row.half_width, row.standard_error)
    )
    return Interaction(shapley, values, half_width, standard_error, row.top, row.top_status)


@stored
@dataclass(frozen=True, eq=False)
class ExactInteractions(LazyRows[tuple[Interaction, ...]]):
    rows: ExactRows  # in the engine's form

    def __len__(self) -> int:
        return len(self.rows)

    def _row(self, place: int) -> tuple[Interaction, ...]:
        return tuple(map(as_interaction, self.rows[place]))

    def take(self, places: Ints) -> Self:
        return type(self)(self.rows.take(places))

    @property
    def values(self) -> Floats:
        d, values = len(self.rows.inputs.names), self.rows.values[:, 0]
        return symmetric(values[:, : -2 * d], values[:, -2 * d : -d])

    @property
    def pairs(self) -> ExactRows:
        """As `Interaction.pairs`, for the first target."""
        inputs, both = self.rows.inputs, list(combinations(range(len(self.rows.inputs.names)), 2))
        names = tuple(inputs.names[i] + TIMES + inputs.names[j] for i, j in both)
        members = [(*inputs.members[i], *inputs.members[j]) for i, j in both]
        rows = self.rows.first_target()
        return replace(
            rows, inputs=replace(inputs, names=names, members=members), values=rows.values[..., : len(both)]
        )


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Interactions(LabelledRows[Interaction]):
    """A sequence of `Interaction`, one per input.

    With several targets, indexing and the arrays show the first; `for_target` picks another.
    """

    by_row: Sequence[tuple[Interaction, ...]]  # rows, then targets
    settings: Settings
    fingerprint: Fingerprint | None
    n_shared_evaluations: int  # on the background, and to test the model
    labels: tuple[str, ...] = ()
    ids: tuple[Any, ...] = ()
    index_names: tuple[str, ...] = ()

    _PER_ROW = ("by_row",)

    def __len__(self) -> int:
        return len(self.by_row)

    def _row(self, place: int) -> Interaction:
        return self.by_row[place][0]

    @property
    def values(self) -> Floats:
        """(rows, features, features)."""
        return self._stacked("values")

    @property
    def low(self) -> Floats:
        return self._stacked("low")

    @property
    def high(self) -> Floats:
        return self._stacked("high")

    @property
    def feature_names(self) -> tuple[str, ...]:
        if len({row.feature_names for row in self._distinct()}) != 1:
            raise InputError("The rows have different features. Read them one by one, or use i.to_frame().")
        return self[0].feature_names

    @property
    def n_evaluations(self) -> int:
        rows = (
            self.by_row.rows.heads(by_score=False)[:: self.by_row.rows.values.shape[1]]
            if isinstance(self.by_row, ExactInteractions)
            else self
        )
        return self.n_shared_evaluations + sum(row.n_evaluations for row in rows)

    @property
    def shares_features(self) -> bool:
        """Whether the rows can be summarised together. Each text and image has features of its own."""
        alike = all(isinstance(row.shapley.layout, ArrayLayout | None) for row in self._distinct())
        return alike and len({row.feature_names for row in self._distinct()}) == 1

    def for_target(self, target: Any) -> "Interactions":
        """The same result with `target` in front."""
        by_target = [{one.target: one for one in targets} for targets in self.by_row]
        if lacking := [row for row in by_target if target not in row]:
            raise unknown("target", target, list(lacking[0]))
        return replace(self, by_row=tuple((row.pop(target), *row.values()) for row in by_target))

    def overview(self) -> Overview:
        """Of the pairs, in the order of each row's `pairs`."""
        if len(self) > 1 and not self.shares_features:
            raise InputError(
                "The rows have different features, so their pairs cannot be averaged. Use i.strongest(), or "
                "one row: i[0]."
            )
        if isinstance(self.by_row, ExactInteractions):
            return Overview.of(Explanations(self.by_row.pairs, self.settings, (), None))
        return Overview.of(row.pairs for row in self)

    def importance(self) -> Frame:
        """A frame of each pair's mean absolute interaction and its interval, largest first."""
        overview, names = self.overview(), np.array(self[0].feature_names, dtype=object)
        columns = dict(zip(("feature", "partner"), (names[at] for at in self[0].places), strict=True))
        columns |= zip(("importance", "low", "high"), overview.importance(), strict=True)
        return frame(columns).iloc[overview.order()].reset_index(drop=True)

    def strongest(self, k: int = 5) -> Frame:
        """A frame of each row's k strongest pairs."""
        lines = [(row, pair) for row, one in enumerate(self) for pair in one.strongest(k)]
        fields = ("feature", "partner", "interaction", "low", "high", "certain")
        cells = [(*pair.features, pair.value, pair.low, pair.high, pair.certain) for _, pair in lines]
        columns = {name: [line[n] for line in cells] for n, name in enumerate(fields)}
        return frame(self._id_columns([row for row, _ in lines]) | columns)

    def partner(self, feature: Any) -> str | None:
        """The feature with which this one interacts most over the rows, or None if it does with none."""
        j = position_of("feature", feature, self.feature_names)
        sizes = np.abs(self.values[:, j]).mean(axis=0)
        sizes[j] = 0
        return self.feature_names[sizes.argmax()] if sizes.any() else None

    def to_columns(self) -> dict[str, list[Any]]:
        """The contents of `to_frame`, by column."""
        parts = [(row, one.to_columns()) for row, targets in enumerate(self.by_row) for one in targets]
        columns = {
            name: [cell for _, part in parts for cell in part[name]]
            for name in (parts[0][1] if parts else ())
        }
        return self._id_columns([row for row, part in parts for _ in part["kind"]]) | columns

    def to_frame(self) -> Frame:
        """A pandas frame with one line per row, target, and pair or main effect."""
        return frame(self.to_columns())

    def _distinct(self) -> Iterable[Interaction]:
        """Rows that stand for all in their features."""
        return self[:1] if isinstance(self.by_row, ExactInteractions) else self

    def _stacked(self, field: str) -> Floats:
        if isinstance(self.by_row, ExactInteractions):
            return self.by_row.values
        if len({len(row.values) for row in self}) > 1:
            raise InputError(f"The rows have different features. Read i[0].{field}, or use i.to_frame().")
        return np.array([getattr(row, field) for row in self])
