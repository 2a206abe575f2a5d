"""Tables: an absent feature takes the value of a background row."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from surewhy.arguments import BACKGROUND_CELLS, check_limit
from surewhy.arrays import Floats, Ints
from surewhy.attribution.background import Background
from surewhy.attribution.maskers.masker import Instance
from surewhy.attribution.maskers.sparse import BoundSparse, SparseTable
from surewhy.attribution.perturbations import Perturbations
from surewhy.caching import Cache
from surewhy.errors import InputError
from surewhy.models.model import Model
from surewhy.tables.encoding import EncodedTable, Reference
from surewhy.tables.feature_rows import FeatureRows
from surewhy.tables.schema import Features, Groups, Schema

_BLOCK_BYTES = 2**18  # filling takes several passes, which are quicker inside the cache
_MOST_ENCODINGS = 4
_COPIES, _RESAMPLED_CELLS = 100, 2**23


@dataclass(frozen=True, eq=False)
class Table:
    """Replace absent features with values from `background`, every row of which counts.

    `groups` maps a name to columns that are masked together, such as one variable's one-hot columns.
    `weights` has one number per row, such as how many applicants a row of down-sampled data stands for.
    `names` names the columns of a SciPy sparse matrix, as a vectorizer's `get_feature_names_out()` does.

    >>> import surewhy as sw
    >>> masker = sw.Table(np.zeros((1, 3)), groups={"pair": [0, 1]})
    >>> e = sw.explain(lambda x: x.sum(axis=1), np.array([1.0, 2.0, 4.0]), masker)
    >>> e[0].feature_names, e[0].values.tolist()
    (('pair', 'x2'), [3.0, 4.0])
    """

    background: Any
    groups: Groups | None = None
    weights: Any = field(default=None, kw_only=True)
    names: Sequence[Any] | None = field(default=None, kw_only=True)

    def bind(self, inputs: Any, model: Model) -> "BoundTable | BoundSparse":
        return self.prepared(model).bind(inputs, model)

    def prepared(self, model: Model) -> "PreparedTable | SparseTable":
        if not issparse(self.background):
            return PreparedTable(self, model)
        if self.groups or self.weights is not None:
            raise InputError("groups and weights need dense tables. Call .toarray() on both matrices.")
        return SparseTable(self.background, self.names)


class PreparedTable:
    """A `Table` whose background is encoded, so that binding inputs takes time for their own size only."""

    def __init__(self, table: Table, model: Model, argument: str = "background") -> None:
        if table.names is not None:
            raise InputError("names is for a sparse matrix. To name an array's columns, make it a DataFrame.")
        cells, remedy = math.prod(getattr(table.background, "shape", ())), "Give a random sample of its rows."
        check_limit(cells, BACKGROUND_CELLS, f"{argument} has {{}} cells", remedy)
        self.reference, self.groups = Reference(table.background, argument, model.columns), table.groups
        self.weights = None if table.weights is None else _checked(table.weights, table.background)
        self._donors = Cache[Donors](_MOST_ENCODINGS)

    def bind(self, inputs: Any, model: Model) -> "BoundTable":
        schema, table, rows = self.reference.encode(inputs)
        return BoundTable(schema, self.donors(table), rows)

    def donors(self, table: EncodedTable) -> "Donors":
        return self._donors.get(table, lambda: Donors(table, self.groups, self.weights))


class Donors(Features):
    """The background's rows, which give absent features their values: by column, and by feature."""

    def __init__(
        self, table: EncodedTable, groups: Groups | None, weights: Floats | None = None, left_out: float = 0.0
    ) -> None:
        super().__init__(table.schema, groups)
        self.table, self.groups, columns = table, groups, table.schema.columns
        self.left_out = left_out  # the share of the user's background, where these rows are a sample of it
        self.grouped = len(self) < len(columns)
        # Per group: its distinct combinations of codes, and the first row that has each.
        self._combinations = {
            feature: np.unique(_as_bytes(table.codes[:, members]), return_index=True)
            for feature, members in enumerate(self.members)
            if len(members) > 1
        }
        kinds = np.array([columns[m[0]].kind if len(m) == 1 else "group" for m in self.members])
        self.background = Background(
            self.feature_codes(table.codes), np.isin(kinds, ["number", "ordered"]), kinds == "number"
        )
        self.weights = None  # with a mean of 1, and shared evenly among equal rows, which estimators merge
        if weights is not None:
            if not weights.any():
                raise InputError(
                    "weights are all zero for the rows that are compared with. Give some weight."
                )
            kind_of_row = np.unique(_as_bytes(table.codes), return_inverse=True)[1]
            self.weights = (np.bincount(kind_of_row, weights) / np.bincount(kind_of_row))[
                kind_of_row
            ] / weights.mean()

    @cached_property
    def key(self) -> int:
        # A category's code says nothing without its level. The inputs' new levels come last and are left out.
        levels = [
            list(map(str, column.levels[: int(codes.max()) + 1]))
            for column, codes in zip(self.table.schema.columns, self.table.codes.T, strict=True)
            if column.kind == "category"
        ]
        key = zlib.crc32(ascii([self.members, levels]).encode(), zlib.crc32(self.table.codes.data))
        return key if self.weights is None else zlib.crc32(self.weights.astype(np.float32).data, key)

    @property
    def codes(self) -> Floats:
        return self.table.codes

    def among(self, rows: Ints) -> "Donors":
        weights = None if self.weights is None else self.weights[rows]
        return Donors(
            EncodedTable(self.table.schema, self.table.codes[rows]), self.groups, weights, self.left_out
        )

    @cached_property
    def resampled(self) -> "tuple[Ints, Donors]":
        """Rows repeated in proportion to their weights, each within one copy of its due."""
        assert self.weights is not None
        n = len(self.weights)
        size = max(n, min(_COPIES * n, _RESAMPLED_CELLS // self.table.codes.shape[1]))
        rows = np.cumsum(self.weights).searchsorted((np.arange(size) + 0.5) * n / size)
        return rows, Donors(EncodedTable(self.table.schema, self.table.codes[rows]), self.groups)

    def feature_codes(self, rows: Floats) -> Floats:
        """One code per feature. A group's is the first background row with its combination, if any."""
        if not self.grouped:
            return rows
        codes = np.ascontiguousarray(rows[:, [members[0] for members in self.members]])
        for feature, (known, first_rows) in self._combinations.items():
            combinations = _as_bytes(rows[:, self.members[feature]])
            at = known.searchsorted(combinations) % len(known)
            codes[:, feature] = np.where(known[at] == combinations, first_rows[at], len(self.table.codes))
        return codes


class BoundTable:
    def __init__(self, schema: Schema, donors: Donors, rows: Floats) -> None:
        self.schema, self.donors, self.rows = schema, donors, rows
        self.background, self.key, self.input_bytes = donors.background, donors.key, schema.row_bytes
        self.inputs = FeatureRows(schema.columns, donors.names, donors.members, rows)

    def __len__(self) -> int:
        return len(self.rows)

    def instance(self, row: int) -> Instance:
        return Instance(
            self.donors.names, self.inputs.values(row), self.inputs.key(row), self._row_codes[row]
        )

    def among(self, rows: Ints | slice) -> "BoundTable":
        return BoundTable(self.schema, self.donors, self.rows[rows])

    @cached_property
    def _row_codes(self) -> Floats:
        return self.donors.feature_codes(self.rows)

    def render(self, parts: Sequence[tuple[int, Perturbations]]) -> Any:
        codes = np.empty((sum(len(part) for _, part in parts), len(self.donors.of_column)))
        start, step = 0, max(_BLOCK_BYTES // self.rows[0].nbytes, 1)
        for row, part in parts:
            for first in range(0, len(part), step):
                block = part[first : first + step]
                self._fill(codes[start : start + len(block)], self.rows[row], block)
                start += len(block)
        shifted = any(part.shifts is not None for _, part in parts)
        return (self._continuous_schema if shifted else self.schema).decode(codes)

    def conditions(self, row: int, bounds: tuple[Floats, Floats] | None) -> tuple[str, ...]:
        return self.inputs.conditions(row, bounds)

    def _fill(self, out: Floats, row: Floats, part: Perturbations) -> None:
        def by_column(by_feature: Any) -> Any:
            return by_feature[..., self.donors.of_column] if self.donors.grouped else by_feature

        if part.donors is None or part.donors.ndim == 1:
            donors = np.zeros(len(part), dtype=np.intp) if part.donors is None else part.donors
            self.donors.table.codes.take(donors, axis=0, out=out, mode="clip")
        else:
            cells = by_column(part.donors) * np.intp(len(row)) + np.arange(len(row))
            self.donors.table.codes.take(cells, out=out, mode="clip")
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
        return self.schema.continuous()


def _as_bytes(rows: Floats) -> NDArray[np.void]:
    return np.ascontiguousarray(rows).view(f"V{8 * rows.shape[1]}")[:, 0]


def _checked(weights: Any, background: Any) -> Floats:
    own, given = (
        getattr(one, "index", None) if hasattr(one, "iloc") else None for one in (background, weights)
    )
    if own is not None and given is not None and not own.equals(given):
        raise InputError("weights has another index than the background. Give both in the same order.")
    numbers, n = np.array(weights, dtype=np.float64), len(background)
    if numbers.shape != (n,) or not (np.isfinite(numbers) & (numbers >= 0)).all():
        raise InputError(f"weights must be {n:,} numbers of at least 0, one for each row of the background.")
    return numbers
