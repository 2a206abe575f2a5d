"""What the results of several audits share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field
from typing import ClassVar, Literal, TypeAlias

from surewhy.decision import Decision
from surewhy.formatting import level
from surewhy.results.provenance import Fingerprint, versions
from surewhy.results.record import Record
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

    @property
    def points(self) -> str:
        """A share in percentage points."""
        return "{:z.1f} ({:z.1f} to {:z.1f})".format(*(100 * one for one in astuple(self)))

    @property
    def percent(self) -> str:
        return "{:z.1%} ({:z.1%} to {:z.1%})".format(*astuple(self))

    def columns(self, name: str) -> dict[str, float]:
        """As cells of a table's line."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


@dataclass(frozen=True)
class Summary:
    """An audit in the terms that every view lays out."""

    title: str
    paragraphs: Sequence[str]  # the most serious first
    extent: str  # what it rests on
    table: Sequence[Sequence[str]] = ()  # a line of headings, then lines of cells
    further_tables: Sequence[Sequence[Sequence[str]]] = ()

    @property
    def tables(self) -> list[Sequence[Sequence[str]]]:
        return [table for table in (self.table, *self.further_tables) if table]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Record, ABC):
    """The result of any function of `surewhy.audit`."""

    question: ClassVar[str]  # phrased so that "flagged" means yes
    # A report's headline for a flag. Without one, the flag casts doubt on the report's own explanations.
    objection: ClassVar[str | None] = None

    seed: int
    versions: Mapping[str, str] = field(default_factory=versions)
    decision: Decision | None = None
    fingerprint: Fingerprint | None = None

    @property
    def verdict(self) -> Verdict | None:
        """None for an audit that only measures."""
        return None

    @property
    @abstractmethod
    def sentence(self) -> str:
        """What it found, in plain words."""

    @property
    @abstractmethod
    def summary(self) -> Summary: ...


def extent(covered: str, n_evaluations: int, confidence: float) -> str:
    return f"{covered}; {n_evaluations:,} model inputs; {level(confidence)}."
