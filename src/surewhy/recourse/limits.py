"""Constraints read against a table: the values open to each column, and what a plan costs."""

import math
import re
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from surewhy.arrays import Bools, Floats
from surewhy.errors import InputError, unknown
from surewhy.recourse.constraints import Constraints
from surewhy.tables.columns import Column, stamp
from surewhy.tables.schema import Schema, resolve_groups

_RESOLUTION = 1e-3  # the coarsest rounding of a continuous value, in MADs
_ROUNDING = 1e-5  # in MADs: what a trip through single precision may do to a value


@dataclass(eq=False)
class Limit:
    """The values open to one column, as codes."""

    column: Column
    mad: float = 1.0  # the median absolute deviation, or 1 where that is 0
    factor: float = 1.0  # the user's multiple of the default cost
    frozen: bool = False
    direction: int = 0  # +1 or -1 if it moves one way only
    seen: tuple[float, float] = (0.0, 0.0)  # the data's range
    low: float | None = None  # the user's range
    high: float | None = None
    step: Fraction = Fraction(1)
    stepped: bool = True  # False where `step` only rounds a continuous value
    step_is_set: bool = False
    values: Floats | None = None  # every value it may change to, where these are listed
    ranks: Floats | None = None  # per level of a category, its place in their order
    fillers: Floats | None = None  # values to offer in place of a missing one, most typical first
    dtype: type[Any] = np.float64

    def span(self, own: float) -> tuple[float, float]:
        """The ends of the range for a row with this value. Low exceeds high if there is no room."""
        low = min(self.seen[0], own) if self.low is None else self.low
        high = max(self.seen[1], own) if self.high is None else self.high
        # An end left to the data gives way to the end that the user set.
        low, high = (min(low, high), high) if self.low is None else (low, max(low, high))
        if self.frozen or self.direction > 0:
            low = max(low, own)
        if self.frozen or self.direction < 0:
            high = min(high, own)
        return low, high

    def clip(self, values: Floats) -> Floats:
        """To the user's range."""
        return np.clip(
            values, -math.inf if self.low is None else self.low, math.inf if self.high is None else self.high
        )

    def permits(self, own: Any, new: Any) -> Bools:
        """Elementwise, whether a change of value is of a kind that is allowed. Ranges are not looked at."""
        permitted = np.full(np.shape(new), not self.frozen)
        if self.values is not None and (self.column.kind != "ordered" or self.values is self.fillers):
            permitted &= np.isin(new, self.values)
        if self.step_is_set:
            multiples = new / float(self.step)
            permitted &= np.abs(multiples - np.rint(multiples)) < 1e-4
        if self.direction and self.ranks is not None:
            own, new = (self.ranks[np.asarray(codes, dtype=np.intp)] for codes in (own, new))
        return permitted & (self.direction * (new - own) > 0) if self.direction else permitted


def level_numbers(column: Column) -> Floats:
    """A category's levels as numbers, NaN for those that are none. Booleans count as 0 and 1."""
    places = [float(level) if isinstance(level, bool) else stamp(level) for level in column.levels]
    return np.array(places, dtype=np.float64)


def numbers(column: Column, codes: Floats) -> Floats:
    return level_numbers(column)[codes.astype(np.intp)] if column.kind == "category" else codes


def limit_from_data(column: Column, store: Any, codes: Floats) -> Limit:
    present = np.sort(codes[np.isfinite(codes)])
    if not len(present):
        return Limit(column, frozen=True)
    mad = float(np.median(np.abs(present - np.median(present)))) or 1.0
    if column.kind == "category":
        known = [code for code in np.unique(present) if column.levels[int(code)] is not None]
        return Limit(column, mad, values=np.array(known))
    typical_first = np.array([5, 4, 6, 3, 7, 2, 8, 1, 9, 0, 10]) * (len(present) - 1) // 10
    limit = Limit(column, mad, seen=(float(present[0]), float(present[-1])), fillers=present[typical_first])
    if column.kind == "ordered":
        limit.values = np.unique(present)
        return limit
    # NumPy, pandas and polars spell their numeric types alike.
    if spelled := re.match(r"u?int(8|16|32|64)|float32", str(store.dtype).lower()):
        limit.dtype = np.dtype(spelled[0]).type
    if not column.integer and (present != np.rint(present)).any():
        scale = min(mad, present[-1] - present[0]) or mad
        limit.stepped, limit.step = False, Fraction(10) ** math.floor(math.log10(scale * _RESOLUTION))
    return limit


def set_direction(limit: Limit, store: Any, option: str, direction: int) -> None:
    name = limit.column.name
    if limit.direction == -direction:
        raise InputError(f"{name!r} is in both increase_only and decrease_only. Put it in immutable instead.")
    limit.direction = direction
    if limit.column.kind != "category":
        return
    if getattr(store, "ordered", False):
        limit.ranks = np.where(store.codes < 0, np.nan, store.codes)
    elif type(store.dtype).__name__ == "Enum":
        limit.ranks = store.to_physical().to_numpy().astype(np.float64)
    else:
        limit.ranks = level_numbers(limit.column)
    if np.isnan(limit.ranks).all():
        raise InputError(
            f"{option}: the categories of {name!r} have no order. "
            "Make it an ordered categorical, or list what it may become in levels."
        )


def set_step(limit: Limit, argument: str, step: float) -> None:
    if limit.column.kind != "number":
        raise InputError(f"{argument}: only a column of numbers has steps. List its values in levels.")
    if limit.column.integer and not step.is_integer():
        raise InputError(f"{argument} is {step:g}, but the column holds integers. Give a whole number.")
    limit.stepped, limit.step_is_set, limit.step = True, True, Fraction(str(step))


def set_range(limit: Limit, argument: str, ends: tuple[Any, Any]) -> None:
    if limit.column.kind == "category":
        raise InputError(f"{argument}: the column holds categories. List what it may become in levels.")
    low, high = (None if end is None else _code(limit.column, argument, end) for end in ends)
    if (low is not None and high is not None and low > high) or low == math.inf or high == -math.inf:
        raise InputError(f"{argument} is {ends!r}, which holds no value. Give (low, high) with low <= high.")
    limit.low, limit.high = (None if end is None or math.isinf(end) else end for end in (low, high))
    _check_type_holds(limit, argument, [end for end in (limit.low, limit.high) if end is not None])
    if limit.low is None or limit.high is None:
        return
    if limit.stepped and limit.values is None:
        step = float(limit.step)
        if math.ceil(limit.low / step - 1e-9) > math.floor(limit.high / step + 1e-9):
            raise InputError(
                f"{argument} is {ends!r}, which holds no multiple of the column's step, {step:g}. "
                "Widen the range, or set a smaller step in steps."
            )


def set_levels(limit: Limit, argument: str, levels: tuple[Any, ...]) -> None:
    column = limit.column
    if not levels:
        raise InputError(f"{argument} is empty. List some values, or put the column in immutable.")
    if column.kind == "number":
        values = np.unique([_code(column, argument, level) for level in levels])
        if not np.isfinite(values).all() or (column.integer and (values != np.rint(values)).any()):
            raise InputError(f"{argument} is {levels!r}, which the column's type cannot hold.")
        _check_type_holds(limit, argument, values.tolist())
        limit.seen = (min(limit.seen[0], values[0]), max(limit.seen[1], values[-1]))
    else:
        assert limit.values is not None
        known = {column.value(code): code for code in limit.values}
        for level in levels:
            if level not in known:
                raise unknown(argument, level, known)
        values = np.unique([known[level] for level in levels])
    limit.values = limit.fillers = values
    if not np.isin(limit.clip(values), values).any():
        raise InputError(
            f"{argument} is {levels!r}, and none lies in the column's range. Change one of them."
        )


def _check_type_holds(limit: Limit, argument: str, values: list[float]) -> None:
    if np.issubdtype(limit.dtype, np.integer):
        held = np.iinfo(limit.dtype)
        if beyond := [value for value in values if not held.min <= value <= held.max]:
            raise InputError(
                f"{argument} reaches {beyond[0]:g}, but the column's type ({held.dtype}) holds only "
                f"{held.min} to {held.max}. Stay within that, or give the column a wider type."
            )


def _code(column: Column, argument: str, value: Any) -> float:
    code = stamp(value)
    if code is None or math.isnan(code):
        raise TypeError(f"{argument} holds {value!r}. Give values of the same kind as {column.name!r}.")
    return code


@dataclass(eq=False)
class OneHot:
    columns: list[int]
    patterns: Floats  # the codes of each state that the group may take
    factor: float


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
        self._apply_column_options()
        self.groups = [self._one_hot(name, columns, data) for name, columns in self._members.items()]
        grouped = {j for group in self.groups for j in group.columns}
        self.singles = [j for j in range(len(self.by_column)) if j not in grouped]
        self.at_most = [(self._ordered(a), self._ordered(b)) for a, b in constraints.at_most.items()]
        self.is_category = np.array([column.kind == "category" for column in schema.columns])
        self.factors = np.array([limit.factor for limit in self.by_column])

    def column_costs(self, rows: Floats, plans: Floats) -> Floats:
        """What each column adds to the cost of turning `rows` into `plans`."""
        changed = (rows != plans) & ~(np.isnan(rows) & np.isnan(plans))
        on_a_scale = ~self.is_category & np.isfinite(rows) & np.isfinite(plans)
        distances = np.abs(np.where(on_a_scale, plans, 0) - np.where(on_a_scale, rows, 0)) / self.mads
        costs = np.where(on_a_scale, distances, changed) * self.factors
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
        n_changes = changed[:, self.singles].sum(axis=1)
        for group in self.groups:
            switched = changed[:, group.columns].any(axis=1)
            obeyed &= ~switched | (plans[:, None, group.columns] == group.patterns).all(axis=2).any(axis=1)
            n_changes += switched
        return obeyed & (n_changes <= (constraints.max_changes or math.inf))

    def _apply_column_options(self) -> None:
        constraints = self.constraints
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
        for option, apply in (("steps", set_step), ("ranges", set_range), ("levels", set_levels)):
            for name, value in getattr(constraints, option).items():
                apply(self.by_column[self.schema.index(name, option)], f"{option}[{name!r}]", value)

    def _columns(self, name: Any, option: str) -> list[int]:
        return self._members.get(name) or [self.schema.index(name, option)]

    def _ordered(self, name: Any) -> int:
        j = self.schema.index(name, "at_most")
        column = self.schema.columns[j]
        if column.kind == "category" and np.isnan(level_numbers(column)).all():
            raise InputError(f"at_most: {name!r} holds categories, which cannot be compared. Use a rule.")
        return j

    def _one_hot(self, name: str, columns: list[int], data: Floats) -> OneHot:
        flags = np.column_stack([numbers(self.schema.columns[j], data[:, j]) for j in columns])
        if (bad := ~np.isin(flags, (0, 1)).all(axis=1) | (flags.sum(axis=1) > 1)).any():
            raise InputError(
                f"one_hot[{name!r}]: row {bad.argmax()} of data holds {flags[bad.argmax()].tolist()} in "
                "these columns. They must be 0 or 1, with at most one 1 in a row."
            )
        patterns = np.unique(data[:, columns], axis=0)
        return OneHot(columns, patterns, max(self.by_column[j].factor for j in columns))
