"""The values open to one column: first those that the data shows, then as the user's options set them."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from surewhy.arrays import Bools, Floats
from surewhy.errors import InputError, unknown
from surewhy.tables.columns import Column, stamp

_FEW_VALUES, _QUANTILES = 12, 65
_RESOLUTION = 1e-3  # the coarsest rounding of a continuous value, in MADs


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
    quantiles: Floats | None = (
        None  # the data's distinct values, or if there are many, some spread among them
    )
    few_values: bool = False  # `quantiles` holds them all, and each is common
    spread: float = 1.0  # as `mad`, but of the values that differ from the median
    unit: int = 1  # of which all whole numbers in the data are multiples
    lean: int = 0  # +1 or -1 if it moves only the way that raises or lowers the score
    stays: bool = False  # it moves only to get into its range
    merits: dict[float, float] | None = None  # per level of a category, its mean score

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
    distinct, deviations = np.unique(present), np.abs(present - np.median(present))
    limit.few_values = len(distinct) <= min(_FEW_VALUES, len(present) // 5)
    spaced = np.unique(present[np.linspace(0, len(present) - 1, _QUANTILES).astype(np.intp)])
    limit.quantiles = distinct if len(distinct) <= _QUANTILES else spaced
    limit.spread = float(np.median(deviations[deviations > 0])) if len(distinct) > 1 else 1.0
    if column.kind == "ordered":
        limit.values = distinct
        return limit
    # NumPy, pandas and polars spell their numeric types alike.
    if spelled := re.match(r"u?int(8|16|32|64)|float32", str(store.dtype).lower()):
        limit.dtype = np.dtype(spelled[0]).type
    if not column.integer and (present != np.rint(present)).any():
        scale = min(mad, present[-1] - present[0]) or mad
        limit.stepped, limit.step = False, Fraction(10) ** math.floor(math.log10(scale * _RESOLUTION))
    elif np.abs(distinct).max() < 2**53:
        limit.unit = int(np.gcd.reduce(distinct.astype(np.int64))) or 1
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
        limit.ranks = limit.column.level_numbers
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


def set_range(limit: Limit, argument: str, ends: tuple[Any, ...]) -> None:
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
