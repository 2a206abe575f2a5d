"""Exact values for many rows of a table, held as arrays."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.results.explanation import Explanation
from surewhy.results.lazy_rows import LazyRows
from surewhy.results.storage import stored
from surewhy.tables.feature_rows import FeatureRows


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
            "standard_error": np.zeros(len(self.inputs.names)),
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

    def with_first(self, target: Any) -> Self:
        is_other = np.array([kind.target != target for kind in self.kinds])
        at = np.arange(len(self))[:, None], np.argsort(is_other[self.kind_of], axis=1, kind="stable")
        return replace(
            self, values=self.values[at], predictions=self.predictions[at], kind_of=self.kind_of[at]
        )
