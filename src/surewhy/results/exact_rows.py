"""Exact values for many rows of a table, held as arrays."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.results.explanation import Explanation
from surewhy.results.lazy_rows import LazyRows
from surewhy.results.lines import LineCells, Repeated
from surewhy.results.storage import stored
from surewhy.tables.feature_rows import FeatureRows

_Summary = TypeVar("_Summary")


@stored
@dataclass(frozen=True, eq=False)
class ExactRows(LazyRows[tuple[Explanation, ...]]):
    """Each row has one `Explanation` per target."""

    inputs: FeatureRows
    values: Floats  # (rows, targets, features)
    predictions: Floats  # (rows, targets)
    # Explanations without features. One stands for all that share its other fields, and its `own_outcome`.
    kinds: tuple[Explanation, ...]
    kind_of: Ints  # (rows, targets)

    def __len__(self) -> int:
        return len(self.values)

    def _row(self, place: int) -> tuple[Explanation, ...]:
        own: dict[str, Any] = {
            "feature_names": self.inputs.names,
            "feature_values": self.inputs.values(place),
            "conditions": self.inputs.conditions(place),
            "standard_error": np.zeros(self.values.shape[2]),
        }
        targets = zip(
            self.kind_of[place].tolist(), self.values[place], self.predictions[place].tolist(), strict=True
        )
        return tuple(
            replace(
                self.kinds[kind],
                values=values.copy(),
                low=values.copy(),
                high=values.copy(),
                prediction=prediction,
                **own,
            )
            for kind, values, prediction in targets
        )

    def take(self, places: Ints) -> Self:
        kind_of = self.kind_of[places]
        used = np.flatnonzero(np.bincount(kind_of.ravel()))
        kinds = tuple(self.kinds[kind] for kind in used.tolist())
        return type(self)(
            self.inputs.take(places),
            self.values[places],
            self.predictions[places],
            kinds,
            used.searchsorted(kind_of),
        )

    def heads(self, by_score: bool) -> list[Explanation]:
        """Each row's and target's kind, with the features' names, and `by_score` with its own prediction."""
        kinds = [replace(kind, feature_names=self.inputs.names) for kind in self.kinds]
        heads = [kinds[kind] for kind in self.kind_of.ravel().tolist()]
        if by_score:
            pairs = zip(heads, self.predictions.ravel().tolist(), strict=True)
            return [replace(head, prediction=prediction) for head, prediction in pairs]
        return heads

    def map_heads(self, summary: Callable[[Explanation], _Summary], by_score: bool) -> list[_Summary]:
        """A summary of each of the `heads`, made once for each kind where the prediction plays no part."""
        if by_score:
            return list(map(summary, self.heads(by_score)))
        by_kind = list(map(summary, self.kinds))
        return [by_kind[kind] for kind in self.kind_of.ravel().tolist()]

    def lines(self) -> dict[str, LineCells]:
        """As `Explanation.to_columns` gives them, for every row and target."""
        n, n_targets, d = self.values.shape
        values, conditions, cells = _distinct_cells(self.inputs)
        cells, kinds = cells.repeat(n_targets, axis=0).ravel(), self.kind_of.ravel().repeat(d)
        attributions = self.values.ravel()

        def of_kinds(field: str) -> Repeated:
            return Repeated([[getattr(kind, field) for kind in self.kinds]], kinds)

        return {
            "row": np.arange(n).repeat(n_targets * d),
            "feature": Repeated([self.inputs.names], np.tile(np.arange(d), n * n_targets)),
            "value": Repeated(values, cells),
            **dict.fromkeys(("attribution", "low", "high"), attributions),
            "standard_error": Repeated([[0.0]], np.zeros_like(kinds)),
            "condition": Repeated(conditions, cells),
            "target": of_kinds("target"),
            "prediction": Repeated([self.predictions.ravel()], np.arange(n * n_targets).repeat(d)),
            "base_value": of_kinds("base_value"),
            "status": of_kinds("status"),
        }

    def first_target(self) -> Self:
        return replace(
            self, values=self.values[:, :1], predictions=self.predictions[:, :1], kind_of=self.kind_of[:, :1]
        )

    def with_first(self, target: Any) -> Self:
        is_other = np.array([kind.target != target for kind in self.kinds])
        at = np.arange(len(self))[:, None], np.argsort(is_other[self.kind_of], axis=1, kind="stable")
        return replace(
            self, values=self.values[at], predictions=self.predictions[at], kind_of=self.kind_of[at]
        )


def _distinct_cells(inputs: FeatureRows) -> tuple[list[Any], list[Any], Ints]:
    """Values and conditions in parts, as `Repeated` takes them, and each row's and feature's place there."""
    values: list[Any] = []
    conditions: list[list[str]] = []
    places, start = np.empty((len(inputs.names), len(inputs)), np.int32), 0
    for feature, members in enumerate(inputs.members):
        column, rows = inputs.columns[members[0]], np.arange(len(inputs))
        if len(members) > 1:
            places[feature] = rows
            values.append(inputs.by_feature(feature))
            conditions.append(inputs.all_conditions(rows, feature))
        else:
            codes, places[feature] = np.unique(inputs.codes[:, members[0]] + 0.0, return_inverse=True)
            for part in filter(
                len, np.split(codes, [len(codes) - np.isnan(codes[-1:]).sum()])
            ):  # missing is last
                is_float = column.kind == "number" and not column.integer and not np.isnan(part[0])
                values.append(part if is_float else list(map(column.value, part.tolist())))
                conditions.append(column.all_equal_to(part))
        places[feature] += start
        start = int(places[feature].max(initial=start - 1)) + 1
    return values, conditions, places.T
