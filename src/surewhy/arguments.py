"""Checks that many public functions share. docs/limits.md explains the sizes that are refused."""

import math
import re
import unicodedata
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np

from surewhy.errors import InputError, unknown

Seed: TypeAlias = int | np.random.Generator | None
TABLE_COLUMNS = 20_000
TABLE_CELLS = 100_000_000  # also of one result's values, which are held in memory
BACKGROUND_CELLS = 50_000_000  # an estimator keeps several numbers for each
SAMPLED_BYTES = 3 * 10**9  # of one result
OUTPUT_CELLS = 100_000_000
SURROGATE_FEATURES = 5_000  # a regression keeps several matrices of this size squared
USE_BATCH = "Use surewhy.batch, which writes results to disk as it goes."


def check_count(name: str, value: object, least: int = 1) -> int:
    """`value` as an int. A whole float such as 1e5 is accepted."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    number = float(value)
    if not number.is_integer() or number < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(number)


def check_between(name: str, value: object, low: float = 0.0, high: float = math.inf) -> float:
    """`value` as a float strictly between `low` and `high`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not low < float(value) < high:
        span = f"above {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise InputError(f"{name} must be a finite number {span}, not {value!r}.")
    return float(value)


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not any(value == choice for choice in choices):
        raise unknown(name, value, choices)


def name_of(value: object, names: Sequence[str]) -> str:
    """The name of a column or feature that is given by name or by position. It may not be among `names`.

    A whole number is a position only where no name is a whole number, so that a misspelt year or a
    dropped column never picks another column.
    """
    if isinstance(value, Integral) and not isinstance(value, bool) and 0 <= int(value) < len(names):
        numbered = any(name.removeprefix("-").isdecimal() for name in names)
        return str(value) if numbered else names[int(value)]
    return str(value)


def name_key(name: str) -> str:
    """A name without what people and libraries change freely: case, spaces, and underscores for spaces."""
    return re.sub(r"[\s_\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name)).casefold()


def position_of(argument: str, value: object, names: Sequence[str]) -> int:
    """The place in `names` of what `name_of` finds."""
    if (name := name_of(value, names)) not in names:
        raise unknown(argument, value, names)
    return names.index(name)


def seed_from(rng: Seed) -> int:
    """One integer that can be recorded and that repeats the run."""
    if rng is None or isinstance(rng, np.random.Generator):
        return int(np.random.default_rng(rng).integers(2**63))
    if isinstance(rng, bool) or not isinstance(rng, Integral):
        raise TypeError(f"rng must be an int, a numpy.random.Generator or None, not {rng!r}.")
    if int(rng) < 0:
        raise InputError(f"rng must not be negative, but is {rng}.")
    return int(rng)


def check_limit(size: int, limit: int, what: str, remedy: str) -> None:
    if size > limit:
        raise InputError(f"{what.format(f'{size:,}')}, and the limit is {limit:,}. {remedy}")
