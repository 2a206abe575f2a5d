"""Dates that are not written as ISO 8601, and the order of day and month in a column of them."""

import datetime as dt
import re
from typing import Literal, TypeAlias

DayOrder: TypeAlias = Literal["day first", "month first", "either", "unknown"]

_MONTHS = "january february march april may june july august september october november december"
_DATE = re.compile(
    r"(\w+)\W+(\w+)\W+(\d+)(?:[ t](\d+):(\d+)(?::(\d+)(?:\.(\d+))?)?)? ?([ap]m)?", re.IGNORECASE | re.ASCII
)


def day_order(text: str) -> DayOrder | None:
    """What one date shows of how its column is written: None if it reads the same in any column.

    The order is "unknown" where the year has two digits, which leave its place or its century open.
    """
    match = _DATE.fullmatch(text)
    if match is None or 4 not in (len(match[1]), len(match[3])):
        return "unknown"
    if (match[1].isdigit() and len(match[1]) == 4) or not (match[1] + match[2]).isdigit():
        return None
    first, second = int(match[1]), int(match[2])
    if first == second or min(first, second) > 12:  # the second is no date at all
        return None
    return "day first" if first > 12 else "month first" if second > 12 else "either"


def read_date(text: str, day_first: bool) -> dt.datetime:
    """The year comes first or last, and has four digits. Anything else raises a ValueError."""
    match = _DATE.fullmatch(text.lower())
    if match is None:
        raise ValueError(text)
    first, second, third, hour, minute, seconds, fraction, half = match.groups("")
    if first.isdigit() and len(first) == 4:
        year, month, day = first, second, third
    elif first.isdigit() and (day_first or not second.isdigit()):
        day, month, year = first, second, third
    else:
        month, day, year = first, second, third
    if not month.isdigit():
        month = str([name.startswith(month) for name in _MONTHS.split()].index(True) + 1)
    hours = int(hour or 0) % 12 + 12 * (half == "pm") if half and int(hour or 0) <= 12 else int(hour or 0)
    time = hours, int(minute or 0), int(seconds or 0), int(fraction[:6].ljust(6, "0"))
    return dt.datetime(int(year), int(month), int(day), *time)
