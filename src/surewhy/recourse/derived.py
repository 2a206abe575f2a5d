"""Columns that follow from others, and are worked out again for every candidate."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from surewhy.arrays import Bools, Floats
from surewhy.errors import InputError
from surewhy.recourse.formulas import Formula
from surewhy.tables.columns import is_missing
from surewhy.tables.schema import Schema

_TOLERANCE = 0.01
_ROWS_CHECKED = 200


class DerivedColumns:
    """They are worked out in the order given, so a later one may use an earlier one."""

    def __init__(self, given: Mapping[Any, str | Callable[[Any], Any]], schema: Schema, data: Floats) -> None:
        self._schema = schema
        self.rules = {
            schema.index(name, "derived"): Formula(rule, f"derived[{name!r}]")
            if isinstance(rule, str)
            else rule
            for name, rule in given.items()
        }
        for place, (j, rule) in enumerate(self.rules.items()):
            name = schema.names[j]
            if schema.columns[j].kind == "ordered":
                raise InputError(
                    f"derived: {name!r} holds dates or decimals. Only numbers and categories are worked out."
                )
            if isinstance(rule, Formula) and set(rule.columns(schema)) & set(list(self.rules)[place:]):
                raise InputError(f"derived[{name!r}] uses itself or a later derived column. Put those first.")
            self._check_against(j, data[:_ROWS_CHECKED])

    def updated(self, codes: Floats) -> tuple[Floats, Bools]:
        """The rows with their derived columns renewed, and whether each still has a value for all of them."""
        codes, complete = codes.copy() if self.rules else codes, np.ones(len(codes), dtype=bool)
        for j in self.rules:
            values = self._values(j, codes)
            complete &= np.isfinite(values) | ~np.isfinite(codes[:, j])
            codes[:, j] = np.where(np.isfinite(values), values, codes[:, j])
        return codes, complete

    def _values(self, j: int, codes: Floats) -> Floats:
        rule, column = self.rules[j], self._schema.columns[j]
        given = (
            rule(self._schema, codes)
            if isinstance(rule, Formula)
            else np.asarray(rule(self._schema.decode(codes.copy())))
        )
        if given.shape != (len(codes),):
            raise InputError(
                f"derived[{column.name!r}] returned shape {given.shape} for {len(codes)} rows. "
                "It must give one value for each."
            )
        if column.kind == "category":
            return np.array([column.code_of.get(value, np.nan) for value in given.tolist()])
        values = (
            np.array([np.nan if is_missing(one) else one for one in given])
            if given.dtype == object
            else given
        )
        return np.rint(values.astype(float)) if column.integer else values.astype(float)

    def _check_against(self, j: int, rows: Floats) -> None:
        """A formula in the wrong unit would give plans that the model approves and the lender does not."""
        rows = rows[np.isfinite(rows[:, j])]
        if not len(rows):
            return
        stored, values = rows[:, j], self._values(j, rows)
        digits = next((n for n in range(7) if np.allclose(stored, stored.round(n), rtol=1e-6, atol=0)), 12)
        rounding = 0 if self._schema.columns[j].kind == "category" else 0.51 * 10.0**-digits
        if (wrong := ~(np.abs(values - stored) <= rounding + _TOLERANCE * np.abs(stored))).mean() > 0.5:
            raise InputError(
                f"derived[{self._schema.names[j]!r}] does not give that column's values: "
                f"{values[wrong][0]:g} where the data has {stored[wrong][0]:g}. "
                "Check the formula and its unit."
            )
