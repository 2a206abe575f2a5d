"""What the codes of one column stand for."""

import datetime as dt
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.formatting import as_written, floats_as_written


@dataclass(frozen=True, eq=False)
class Column:
    """A column and its code.

    - "number": the code is the value, and NaN is missing.
    - "ordered" (dates, durations, decimals, integers beyond 2**53): the code is a number on the
      column's scale, in days for times, and NaN is missing. It decodes to the nearest value seen.
    - "category" (strings, categoricals, bools): the code indexes `levels`. Missing is a level, None.
    """

    name: str
    kind: Literal["number", "ordered", "category"]
    integer: bool = False  # the dtype cannot hold a fraction
    levels: tuple[Any, ...] = ()
    stamps: Floats = field(default_factory=lambda: np.empty(0))  # the sorted codes of ordered levels

    @cached_property
    def level_codes(self) -> Floats:
        if self.kind == "category":
            return np.arange(len(self.levels), dtype=np.float64)
        return np.append(self.stamps, [np.nan] * (len(self.levels) - len(self.stamps)))

    @cached_property
    def code_of(self) -> dict[Any, float]:
        """For every level but the missing ones, of which there may be several kinds."""
        return {a: b for a, b in zip(self.levels, self.level_codes.tolist(), strict=True) if a is not None}

    @cached_property
    def level_numbers(self) -> Floats:
        """A category's levels as numbers, NaN for those that are none. Booleans count as 0 and 1."""
        return on_number_line(self.levels)

    @cached_property
    def _midpoints(self) -> Floats:
        return (self.stamps[1:] + self.stamps[:-1]) / 2

    def numbers(self, codes: Floats) -> Floats:
        return self.level_numbers[codes.astype(np.intp)] if self.kind == "category" else codes

    def level_indices(self, codes: Floats) -> Ints:
        if self.kind == "category":
            return codes.astype(np.intp)
        nearest = self._midpoints.searchsorted(codes)
        return np.where(np.isnan(codes), len(self.levels) - 1, nearest)

    def value(self, code: float) -> Any:
        """The Python value behind a code; None if it is missing."""
        if self.kind == "category":
            return self.levels[int(code)]
        if self.kind == "ordered":
            return self.levels[self.level_indices(np.array([code]))[0]]
        if code != code:
            return None
        return int(code) if self.integer else float(code)

    def text(self, code: float) -> str:
        return as_written(self.value(code))

    def equal_to(self, code: float) -> str:
        value = self.value(code)
        return f"{self.name} is missing" if value is None else f"{self.name} = {as_written(value)}"

    def all_equal_to(self, codes: Floats) -> list[str]:
        if self.kind == "number" and not self.integer and not np.isnan(codes).any():
            return floats_as_written(codes.tolist(), f"{self.name} = ")
        return list(map(self.equal_to, codes.tolist()))

    def between(self, low: float, high: float) -> str:
        if low == -np.inf:
            return f"{self.name} <= {self.text(high)}"
        if high == np.inf:
            return f"{self.name} > {self.text(low)}"
        return f"{self.text(low)} < {self.name} <= {self.text(high)}"


def same_codes(first: Floats, second: Floats) -> Bools:
    """Elementwise equality of codes, under which missing equals missing."""
    return first.view(np.int64) == second.view(np.int64)


def is_missing(value: object) -> bool:
    # pandas.NA has no truth value, so it is known by name.
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def stamp(value: object) -> float | None:
    """The place of a value on a number line, or None if it has no order."""
    if isinstance(value, dt.datetime):
        return stamp(value - dt.datetime(1970, 1, 1, tzinfo=dt.UTC if value.tzinfo else None))
    if isinstance(value, dt.date):
        return stamp(value - dt.date(1970, 1, 1))
    if isinstance(value, dt.timedelta):
        return value / dt.timedelta(days=1)
    if isinstance(value, Real | Decimal) and not isinstance(value, bool):
        return float(value)
    return None


def on_number_line(values: Iterable[object]) -> Floats:
    """Where a plot puts each value: bools at 0 and 1, and NaN for those that are missing or have no order."""
    return np.array(
        [value if isinstance(value, bool) else stamp(value) for value in values], dtype=np.float64
    )
