"""SciPy sparse matrices, which stay sparse: an absent feature takes the value of a background row."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from surewhy.arguments import check_limit
from surewhy.arrays import Floats, Ints
from surewhy.attribution.background import Background
from surewhy.attribution.maskers.masker import Instance
from surewhy.attribution.perturbations import Perturbations
from surewhy.caching import Cache
from surewhy.errors import InputError
from surewhy.models.model import Model
from surewhy.results.layouts import SparseLayout

OTHERS = "all other columns"
_NARROW = 256  # up to here every column is a feature, in every row
_MOST_FEATURES, _MOST_CELLS = 5_000, 2**25
_KEPT_ROWS = 4


class SparseTable:
    """The background. Its rows are known by their numbers, which serve as a table of one column of codes."""

    def __init__(self, background: Any, names: Sequence[Any] | None) -> None:
        self.matrix = _as_rows(background, "background")
        self.by_column, self.type = self.matrix.tocsc(), type(background.tocsr())
        n_rows, n_columns = self.matrix.shape
        if names is not None and len(names) != n_columns:
            raise InputError(
                f"names has {len(names):,} entries for {n_columns:,} columns. Give one for each."
            )
        self.names = None if names is None else np.asarray(names).astype(str)
        self.codes = np.arange(n_rows, dtype=np.float64)[:, None]
        self.key = _checksum(self.matrix)
        self.row_bytes = 12 * (1 + self.matrix.nnz // n_rows)
        self.form = ("sparse",)

    def decode(self, codes: Floats) -> Any:
        return self.type(self.matrix[codes[:, 0].astype(np.intp)])

    def bind(self, inputs: Any, model: Model) -> "BoundSparse":
        return BoundSparse(self, _as_rows(inputs, "inputs"))


class BoundSparse:
    """In a wide matrix, a row's features are the columns where it has a value, and the others as one."""

    def __init__(self, table: SparseTable, rows: Any) -> None:
        if rows.shape[1] != table.matrix.shape[1]:
            raise InputError(
                f"inputs has {rows.shape[1]:,} columns but background has {table.matrix.shape[1]:,}."
            )
        self.schema = self.donors = table
        self.rows, self.key, self._backgrounds = rows, table.key, Cache[Background](_KEPT_ROWS)
        self._is_wide = rows.shape[1] > _NARROW
        most = 1 + int(np.diff(rows.indptr).max()) if self._is_wide else rows.shape[1]
        check_limit(most - 1, _MOST_FEATURES, "A row of inputs has {} values", "Explain shorter ones.")
        check_limit(
            most * len(table.codes),
            _MOST_CELLS,
            "A row's features times the background's rows are {}",
            "Give a random sample of its rows.",
        )
        self.input_bytes = table.row_bytes + 32 * most
        # Only its size counts. Each instance has a background of its own.
        self.background = Background(
            np.broadcast_to(0.0, (len(table.codes), most)), np.zeros(most, bool), np.zeros(most, bool)
        )

    def __len__(self) -> int:
        return self.rows.shape[0]

    def instance(self, row: int) -> Instance:
        columns, own = self._columns(row), self._own(row)
        names = (
            [f"x{j}" for j in columns] if self.schema.names is None else self.schema.names[columns].tolist()
        )
        return Instance(
            (*names, *[OTHERS] * self._is_wide),
            tuple(own.tolist()),
            _checksum(self.rows[[row]]),
            own,
            SparseLayout(columns) if self._is_wide else None,
            self._background(row),
        )

    def render(self, parts: Sequence[tuple[int, Perturbations]]) -> Any:
        batch = sparse.vstack([self._filled(row, part) for row, part in parts], format="csr")
        dtype = np.result_type(self.rows.dtype, self.schema.matrix.dtype)
        shifted = any(part.shifts is not None for _, part in parts)
        return _as_rows(batch.astype(np.float64 if shifted else dtype), "inputs", self.schema.type)

    def conditions(self, row: int, bounds: tuple[Floats, Floats] | None) -> tuple[str, ...]:
        one = self.instance(row)
        low, high = bounds or (np.zeros(len(one.names)),) * 2
        return tuple(
            f"{a:.6g} < {name} <= {b:.6g}".removeprefix("-inf < ").removesuffix(" <= inf")
            if a < b
            else f"{name} = {value:.6g}"
            for name, value, a, b in zip(one.names, one.values, low, high, strict=True)
        )

    def _columns(self, row: int) -> Ints:
        ends = self.rows.indptr
        return (
            self.rows.indices[ends[row] : ends[row + 1]] if self._is_wide else np.arange(self.rows.shape[1])
        )

    def _own(self, row: int) -> Floats:
        return np.append(
            self.rows[[row]][:, self._columns(row)].toarray()[0].astype(float), [0] * self._is_wide
        )

    def _background(self, row: int) -> Background:
        return self._backgrounds.get(
            row if self._is_wide else 0, lambda: self._background_of(self._columns(row))
        )

    def _background_of(self, columns: Ints) -> Background:
        codes = self.schema.by_column[:, columns].toarray().astype(float)
        if self._is_wide:  # the other columns' code is 0 where they are empty, and else the row's own
            has_others = np.diff(self.schema.matrix.indptr) > np.count_nonzero(codes, axis=1)
            codes = np.column_stack([codes, has_others * (1 + self.schema.codes[:, 0])])
        numeric = np.arange(codes.shape[1]) < len(columns)
        return Background(codes, numeric, numeric)

    def _filled(self, row: int, part: Perturbations) -> Any:
        columns, background = self._columns(row), self._background(row)
        donors = np.zeros(len(part), np.intp) if part.donors is None else part.donors
        donors = np.broadcast_to(donors.reshape(len(part), -1), part.keep.shape)
        codes = np.where(part.keep, self._own(row), background.codes[donors, np.arange(donors.shape[1])])
        if part.shifts is not None:
            codes += part.shifts * background.deviation * background.numeric
        own = sparse.csr_array(codes[:, : len(columns)])
        own = sparse.csr_array((own.data, columns[own.indices], own.indptr), (len(part), self.rows.shape[1]))
        if not self._is_wide:
            return own
        others = self.schema.matrix[donors[:, -1]]
        others.data *= ~np.isin(others.indices, columns) & np.repeat(
            ~part.keep[:, -1], np.diff(others.indptr)
        )
        return own + others


def _as_rows(matrix: Any, argument: str, kind: type = sparse.csr_array) -> Any:
    if not sparse.issparse(matrix) or matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(
            f"inputs and background must both be sparse matrices with rows and columns, or neither. "
            f"{argument} is a {type(matrix).__name__} of shape {np.shape(matrix)}."
        )
    rows = kind(matrix, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    # scikit-learn's trees and SVMs take only 32-bit indices.
    if max(rows.nnz, rows.shape[1]) < 2**31:
        rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
    return rows


def _checksum(rows: Any) -> int:
    return zlib.crc32(b"".join(one.tobytes() for one in (rows.indptr, rows.indices, rows.data.astype(float))))
