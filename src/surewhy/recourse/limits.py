"""Constraints read against a whole table: what a plan costs, and whether it obeys them."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surewhy.arrays import Bools, Floats
from surewhy.errors import InputError
from surewhy.recourse.column_limits import (
    Limit,
    limit_from_data,
    set_direction,
    set_levels,
    set_range,
    set_step,
)
from surewhy.recourse.constraints import Constraints
from surewhy.recourse.derived import DerivedColumns
from surewhy.recourse.formulas import Formula
from surewhy.tables.schema import Schema, resolve_groups

_ROUNDING = 1e-5  # in MADs: what a trip through single precision may do to a value


@dataclass(eq=False)
class OneHot:
    columns: list[int]
    patterns: Floats  # the codes of each state that the group may take
    factor: float
    merits: Floats | None = None  # per pattern, as in `Limit`


def limits_from_data(schema: Schema, data: Floats) -> list[Limit]:
    return list(map(limit_from_data, schema.columns, schema.stores, data.T))


class Limits:
    """Everything that the constraints and the data settle before any one row is looked at."""

    def __init__(
        self, constraints: Constraints, schema: Schema, data: Floats, from_data: list[Limit] | None = None
    ) -> None:
        """`from_data` is what `limits_from_data` gives, for a caller that has kept it."""
        self.constraints, self.schema = constraints, schema
        pairs = zip(from_data or limits_from_data(schema, data), schema.columns, strict=True)
        self.by_column = [replace(limit, column=column) for limit, column in pairs]
        self.mads = np.array([limit.mad for limit in self.by_column])
        features = resolve_groups(schema, constraints.one_hot)
        names = {str(name) for name in constraints.one_hot}
        self._members = {name: columns for name, columns in features.items() if name in names}
        self.derived = DerivedColumns(constraints.derived, schema, data)
        self._relative: dict[int, list[Formula | None]] = {}  # ends of ranges that depend on the row
        self._apply_column_options()
        self.groups = [self._one_hot(name, columns, data) for name, columns in self._members.items()]
        grouped = {j for group in self.groups for j in group.columns}
        self.singles = [
            j for j in range(len(self.by_column)) if j not in grouped and j not in self.derived.rules
        ]
        self.at_most = [(self._ordered(a), self._ordered(b)) for a, b in constraints.at_most.items()]
        self.is_category = np.array([column.kind == "category" for column in schema.columns])
        self.factors = np.array([limit.factor for limit in self.by_column])

    def column_costs(self, rows: Floats, plans: Floats) -> Floats:
        """What each column adds to the cost of turning `rows` into `plans`."""
        changed = (rows != plans) & ~(np.isnan(rows) & np.isnan(plans))
        on_a_scale = ~self.is_category & np.isfinite(rows) & np.isfinite(plans)
        distances = np.abs(np.where(on_a_scale, plans, 0) - np.where(on_a_scale, rows, 0)) / self.mads
        costs = np.where(on_a_scale, distances, changed) * self.factors
        costs[:, list(self.derived.rules)] = 0
        for group in self.groups:
            moved = changed[:, group.columns]
            costs[:, group.columns] = group.factor * moved / np.maximum(moved.sum(axis=1, keepdims=True), 1)
        return costs

    def obeyed(self, rows: Floats, plans: Floats) -> Bools:
        """Whether plans from elsewhere keep to what the user has set. The data's own range is not imposed."""
        costs, constraints = self.column_costs(rows, plans), self.constraints
        obeyed = costs.sum(axis=1) <= (constraints.max_cost or math.inf)
        changed = costs > _ROUNDING * self.factors
        for j, limit in enumerate(self.by_column):
            obeyed &= ~changed[:, j] | limit.permits(rows[:, j], plans[:, j])
            slack = _ROUNDING * limit.mad
            obeyed &= ~(np.abs(limit.clip(plans[:, j]) - plans[:, j]) > slack)
            low, high = self._relative_ends(j, rows)
            obeyed &= ~((plans[:, j] < low - slack) | (plans[:, j] > high + slack))
        n_changes = changed[:, self.singles].sum(axis=1)
        for group in self.groups:
            switched = changed[:, group.columns].any(axis=1)
            obeyed &= ~switched | (plans[:, None, group.columns] == group.patterns).all(axis=2).any(axis=1)
            n_changes += switched
        return obeyed & (n_changes <= (constraints.max_changes or math.inf))

    def is_relative(self, j: int) -> bool:
        return j in self._relative

    def for_row(self, row: Floats) -> list[Limit]:
        """`by_column`, with the ranges that depend on this row's own values."""
        limits = list(self.by_column)
        for j in self._relative:
            low, high = (float(np.ravel(end)[0]) for end in self._relative_ends(j, row[None]))
            own = limits[j]
            limits[j] = replace(
                own,
                low=low if math.isfinite(low) else own.low,
                high=high if math.isfinite(high) else own.high,
            )
        return limits

    def _relative_ends(self, j: int, rows: Floats) -> list[Floats | float]:
        """NaN for an end that is not relative, or that rests on a missing value."""
        return [
            np.nan if end is None else end(self.schema, rows) for end in self._relative.get(j, (None, None))
        ]

    def _set_range(self, limit: Limit, argument: str, ends: tuple[Any, Any]) -> None:
        formulas = [Formula(end, argument) if isinstance(end, str) else None for end in ends]
        set_range(
            limit, argument, tuple(None if one else end for one, end in zip(formulas, ends, strict=True))
        )
        if any(formulas):
            j = self.schema.names.index(limit.column.name)
            if j in self.derived.rules or not all(one.columns(self.schema) for one in formulas if one):
                raise TypeError(
                    f"{argument} holds {ends!r}. An end is a value of the column's kind, or for a column "
                    "that is not derived, a formula of the applicant's own values."
                )
            self._relative[j] = formulas

    def _apply_column_options(self) -> None:
        constraints = self.constraints
        if constraints.mutable is not None:
            free = {j for name in constraints.mutable for j in self._columns(name, "mutable")}
            for j, limit in enumerate(self.by_column):
                limit.frozen |= j not in free
        for option in ("mutable", "increase_only", "decrease_only", "steps", "levels"):
            named = (name for name in getattr(constraints, option) or () if str(name) not in self._members)
            if wrong := [name for name in named if self.schema.index(name, option) in self.derived.rules]:
                raise InputError(
                    f"{option} lists {wrong[0]!r}, which is derived. List the columns that it follows from."
                )
        for name in constraints.immutable:
            for j in self._columns(name, "immutable"):
                self.by_column[j].frozen = True
        for name, factor in constraints.costs.items():
            for j in self._columns(name, "costs"):
                self.by_column[j].factor = factor
        for option, direction in (("increase_only", 1), ("decrease_only", -1)):
            for name in getattr(constraints, option):
                j = self.schema.index(name, option)
                set_direction(self.by_column[j], self.schema.stores[j], option, direction)
        for option, apply in (("steps", set_step), ("ranges", self._set_range), ("levels", set_levels)):
            for name, value in getattr(constraints, option).items():
                apply(self.by_column[self.schema.index(name, option)], f"{option}[{name!r}]", value)

    def _columns(self, name: Any, option: str) -> list[int]:
        return self._members.get(str(name)) or [self.schema.index(name, option)]

    def _ordered(self, name: Any) -> int:
        j = self.schema.index(name, "at_most")
        column = self.schema.columns[j]
        if column.kind == "category" and np.isnan(column.level_numbers).all():
            raise InputError(f"at_most: {name!r} holds categories, which cannot be compared. Use a rule.")
        return j

    def _one_hot(self, name: str, columns: list[int], data: Floats) -> OneHot:
        flags = np.column_stack([self.schema.columns[j].numbers(data[:, j]) for j in columns])
        if (bad := ~np.isin(flags, (0, 1)).all(axis=1) | (flags.sum(axis=1) > 1)).any():
            raise InputError(
                f"one_hot[{name!r}]: row {bad.argmax()} of data holds {flags[bad.argmax()].tolist()} in "
                "these columns. They must be 0 or 1, with at most one 1 in a row."
            )
        patterns = np.unique(data[:, columns], axis=0)
        return OneHot(columns, patterns, max(self.by_column[j].factor for j in columns))
