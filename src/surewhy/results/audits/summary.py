"""What the results of several audits share."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from surewhy.results.storage import stored

Verdict: TypeAlias = Literal["flagged", "review", "not_detected"]


@stored
@dataclass(frozen=True)
class Interval:
    """An estimate with the ends of its confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        # Rounding error reads as 0, never as 1e-17 or -0.
        value, low, high = (round(number, 12) + 0.0 for number in (self.value, self.low, self.high))
        return f"{value:.3g} ({low:.3g} to {high:.3g})"
