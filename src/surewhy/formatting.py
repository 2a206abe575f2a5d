"""Users' text and numbers, made fit to show."""

import datetime as dt
import math
from collections.abc import Iterable

RAISES, LOWERS = "#D55E00", "#0072B2"  # the colours of the two signs, in plots and pages


def printable(text: object) -> str:
    """Control characters are spelt out, so that they act on no terminal and break no page."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\u00a0\u200c\u200d" else ascii(c)[1:-1] for c in text)


def shortened(text: object, most: int) -> str:
    """At most `most` characters. The middle goes, since names often differ only at their ends."""
    text = printable(text)
    half = most // 2
    return text if len(text) <= most else f"{text[: most - 1 - half]}…{text[-half:]}"


def decimals(largest: float, digits: int = 3) -> int:
    """The decimal places that show `largest` to `digits` significant digits."""
    return min(max(digits - 1 - math.floor(math.log10(largest or 1.0)), 0), 12)


def number(value: float, digits: int = 3) -> str:
    """To `digits` significant digits, but a large number in full: a price reads badly with an exponent."""
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"


def score_text(score: float, cutoff: float | None) -> str:
    """With enough digits to show on which side of the cut-off it lies."""
    digits = next((n for n in range(3, 17) if float(f"{score:.{n}g}") != cutoff), 3)
    return "not recorded" if math.isnan(score) else number(score, digits)


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def level(confidence: float) -> str:
    return f"{100 * confidence:g}% intervals"


def nth_cheapest(plan: int) -> str:
    n = plan + 1
    suffix = "th" if 11 <= n % 100 <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(n % 10, "th")
    return "Cheapest" if n == 1 else f"{n}{suffix} cheapest"


def value_text(value: object) -> str:
    """A feature's value, or a setting, as a reader would write it."""
    return ", ".join(map(value_text, value)) if isinstance(value, tuple) else printable(as_written(value))


def as_written(value: object) -> str:
    """A value as a reader would write it. None is missing."""
    if value is None:
        return "missing"
    if isinstance(value, float):
        return floats_as_written([value])[0]
    return str(value).removesuffix(" 00:00:00") if isinstance(value, dt.datetime) else str(value)


def floats_as_written(values: Iterable[float], before: str = "") -> list[str]:
    """Rounding leaves negative zeros in real tables, which the z prints as 0."""
    return [f"{before}{one:.0f}" if 1e5 <= abs(one) < 1e15 else f"{before}{one:z.6g}" for one in values]
