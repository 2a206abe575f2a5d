"""Tables: an absent feature takes the value of a background row."""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from surewhy.arrays import Floats
from surewhy.attribution.background import Background
from surewhy.attribution.maskers.masker import Instance
from surewhy.attribution.perturbations import Perturbations
from surewhy.limits import EXPLAINED_CELLS, check_limit
from surewhy.models import Model
from surewhy.tables import Column, Groups, Schema, encode, resolve_groups

_BLOCK_BYTES = 2**18  # filling takes several passes, which are quicker inside the cache


@dataclass(frozen=True, eq=False)
class Table:
    """Replace absent features with values from `background`, every row of which counts.

    `groups` maps a name to columns that are masked together, such as one variable's one-hot columns.

    >>> import surewhy as sw
    >>> masker = sw.Table(np.zeros((1, 3)), groups={"pair": [0, 1]})
    >>> e = sw.explain(lambda x: x.sum(axis=1), np.array([1.0, 2.0, 4.0]), masker)
    >>> e[0].feature_names, e[0].values.tolist()
    (('pair', 'x2'), [3.0, 4.0])
    """

    background: Any
    groups: Groups | None = None

    def bind(self, inputs: Any, model: Model) -> "BoundTable":
        remedy = "Use surewhy.batch, which writes results to disk as it goes."
        check_limit(math.prod(getattr(inputs, "shape", ())), EXPLAINED_CELLS, "inputs has {} cells", remedy)
        schema, background, rows = encode(self.background, inputs, fitted_on=model.columns)
        return BoundTable(schema, background, rows, resolve_groups(schema, self.groups))


class BoundTable:
    def __init__(self, schema: Schema, background: Floats, rows: Floats, features: dict[str, list[int]]):
        self._schema, self._donor_rows, self._rows = schema, background, rows
        self._names, self._members = tuple(features), list(features.values())
        self._feature_of = np.empty(len(schema.columns), dtype=np.intp)
        for feature, columns in enumerate(self._members):
            self._feature_of[columns] = feature
        self._grouped = len(features) < len(schema.columns)
        kinds = np.array([schema.columns[m[0]].kind if len(m) == 1 else "group" for m in self._members])
        codes, self._row_codes = self._feature_codes() if self._grouped else (background, rows)
        self.background = Background(codes, np.isin(kinds, ["number", "ordered"]), kinds == "number")
        self.input_bytes = schema.row_bytes

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def key(self) -> int:
        # A category's code says nothing without its level. The inputs' new levels come last and are left out.
        levels = [
            list(map(str, column.levels[: int(codes.max()) + 1]))
            for column, codes in zip(self._schema.columns, self._donor_rows.T, strict=True)
            if column.kind == "category"
        ]
        return zlib.crc32(ascii([self._members, levels]).encode(), zlib.crc32(self._donor_rows.data))

    def instance(self, row: int) -> Instance:
        cells = [
            c.value(code) for c, code in zip(self._schema.columns, self._rows[row].tolist(), strict=True)
        ]
        values = [cells[m[0]] if len(m) == 1 else tuple(cells[j] for j in m) for m in self._members]
        return Instance(
            self._names, tuple(values), self._schema.row_key(self._rows[row]), self._row_codes[row]
        )

    def background_batches(self, size: int) -> Iterator[Any]:
        for start in range(0, len(self._donor_rows), size):
            yield self._schema.decode(self._donor_rows[start : start + size].copy())

    def render(self, parts: Sequence[tuple[int, Perturbations]]) -> Any:
        codes = np.empty((sum(len(part) for _, part in parts), len(self._feature_of)))
        start, step = 0, max(_BLOCK_BYTES // self._rows[0].nbytes, 1)
        for row, part in parts:
            for first in range(0, len(part), step):
                block = part[first : first + step]
                self._fill(codes[start : start + len(block)], self._rows[row], block)
                start += len(block)
        shifted = any(part.shifts is not None for _, part in parts)
        return (self._continuous_schema if shifted else self._schema).decode(codes)

    def conditions(self, row: int, bounds: tuple[Floats, Floats] | None) -> tuple[str, ...]:
        columns, cells = self._schema.columns, self._rows[row].tolist()
        described = []
        for feature, members in enumerate(self._members):
            if bounds is not None and bounds[0][feature] < bounds[1][feature]:
                described.append(_range(columns[members[0]], bounds[0][feature], bounds[1][feature]))
            elif len(members) == 1:
                described.append(_equality(columns[members[0]], cells[members[0]]))
            else:
                # Zeros are left out so that a one-hot group reads as its level.
                shown = [j for j in members if columns[j].value(cells[j]) != 0]
                listed = ", ".join(_equality(columns[j], cells[j]) for j in shown)
                described.append(f"{self._names[feature]}: {listed or 'all 0'}")
        return tuple(described)

    def _fill(self, out: Floats, row: Floats, part: Perturbations) -> None:
        def by_column(by_feature: Any) -> Any:
            return by_feature[..., self._feature_of] if self._grouped else by_feature

        if part.donors is None or part.donors.ndim == 1:
            donors = np.zeros(len(part), dtype=np.intp) if part.donors is None else part.donors
            self._donor_rows.take(donors, axis=0, out=out, mode="clip")
        else:
            cells = by_column(part.donors) * np.intp(len(row)) + np.arange(len(row))
            self._donor_rows.take(cells, out=out, mode="clip")
        # Selecting bits is several times faster than np.where, which mispredicts a branch per random mask.
        bits = out.view(np.int64)
        bits ^= row.view(np.int64)
        bits *= ~by_column(part.keep)
        bits ^= row.view(np.int64)
        if part.shifts is not None:
            steps = by_column(part.shifts * self.background.deviation)
            np.add(out, steps, out=out, where=steps != 0)

    @cached_property
    def _continuous_schema(self) -> Schema:
        return self._schema.continuous()

    def _feature_codes(self) -> tuple[Floats, Floats]:
        """Codes by feature, of the background and of the rows. A group gets one per combination."""
        both, split = np.vstack([self._donor_rows, self._rows]), len(self._donor_rows)
        codes = both[:, [members[0] for members in self._members]]
        for feature, members in enumerate(self._members):
            if len(members) > 1:
                combinations = np.ascontiguousarray(both[:, members]).view(f"V{8 * len(members)}")[:, 0]
                _, first, inverse = np.unique(combinations, return_index=True, return_inverse=True)
                codes[:, feature] = first[inverse]
        codes = np.ascontiguousarray(codes)
        return codes[:split], codes[split:]


def _equality(column: Column, code: float) -> str:
    return (
        f"{column.name} is missing" if column.value(code) is None else f"{column.name} = {column.text(code)}"
    )


def _range(column: Column, low: float, high: float) -> str:
    if low == -np.inf:
        return f"{column.name} <= {column.text(high)}"
    if high == np.inf:
        return f"{column.name} > {column.text(low)}"
    return f"{column.text(low)} < {column.name} <= {column.text(high)}"
