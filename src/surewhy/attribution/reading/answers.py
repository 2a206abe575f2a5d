"""The model's own answers for a request's rows, each asked for once."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np

from surewhy.arrays import AnyArray, Floats, Ints
from surewhy.attribution.maskers.table import BoundTable
from surewhy.attribution.reading.reader import Reader
from surewhy.models.evaluator import Evaluator
from surewhy.models.model import Model


class Answers:
    """A pipeline that has been read transforms the rows once, for its outputs, its labels and the reading."""

    def __init__(self, bound: BoundTable, model: Model, reader: Reader | None) -> None:
        self.bound, self.evaluator, self.reader = bound, Evaluator(model), reader
        self.values: dict[Hashable, Floats] = {}  # read ones, by what they are of

    def part(self, rows: slice) -> "Answers":
        is_whole = rows.start == 0 and rows.stop >= len(self.bound)
        return self if is_whole else self.among(rows, self.bound.among(rows))

    def among(self, rows: Ints | slice, bound: BoundTable) -> "Answers":
        """With what is known already of some of the rows, which `bound` holds."""
        part, known = Answers(bound, self.evaluator.model, self.reader), vars(self)
        vars(part).update(
            {
                name: known[name][rows]
                for name in ("outputs", "labels", "matrix")
                if known.get(name) is not None
            }
        )
        part.values = {key: values[rows] for key, values in self.values.items()}
        if (
            self.reader and "_staged" in known
        ):  # the transformed batch cannot be cut, and is dear to make again
            part.matrix = self.matrix[rows]
        return part

    @cached_property
    def outputs(self) -> Floats:
        if self._staged is None:
            return self.evaluator.on_rows(self.bound.schema, self.bound.rows)
        return self._staged[0](self._staged[1])

    @cached_property
    def labels(self) -> AnyArray | None:
        """Those of the model's own `predict`."""
        if self._staged is None:
            return self.evaluator.predict_rows(self.bound.schema, self.bound.rows)
        return self._staged[0].predict(self._staged[1])

    @cached_property
    def matrix(self) -> Floats:
        assert self.reader is not None
        if self._staged is None:
            return self.reader.matrix(self.bound.schema, self.bound.rows)
        return np.array(self.reader.structure.dense(self._staged[1], self.reader.columns))

    @cached_property
    def _staged(self) -> tuple[Evaluator, Any] | None:
        structure = self.reader.structure if self.reader else None
        if structure is None or structure.last is None:
            return None
        try:
            return Evaluator(structure.last), structure.transformed(
                self.bound.schema.decode(self.bound.rows.copy())
            )
        except Exception:  # the whole model meets this again, and the evaluator tells it as the model's
            return None
