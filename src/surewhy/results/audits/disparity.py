"""Groups' rates of favourable outcomes, and each feature's part in the gaps between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from surewhy.errors import listing, unknown
from surewhy.formatting import as_written, counted
from surewhy.results.audits.summary import Audit, Interval, Summary, extent
from surewhy.results.record import Frame, frame
from surewhy.results.storage import stored

_SHOWN = 5


@stored
@dataclass(frozen=True)
class GroupRate:
    group: Any  # None for rows whose group is missing
    n_rows: int
    rate: Interval  # of favourable outcomes


@stored
@dataclass(frozen=True)
class GroupGap:
    """One group beside the reference. The tuples have an entry per feature, or none for a tiny group."""

    group: Any
    gap: Interval  # the reference's rate less this group's
    ratio: Interval  # this group's rate over the reference's
    parts: tuple[Interval, ...]  # they add up to the gap
    shares: tuple[Interval, ...]  # the parts over the gap; unbounded where the gap may be zero
    clear: tuple[bool, ...]  # whether the part differs from zero, allowing for the number of features
    contrasts: tuple[str, ...]  # this group's values against the reference's, in words

    @property
    def is_clear(self) -> bool:
        return self.gap.low > 0 or self.gap.high < 0

    @property
    def order(self) -> list[int]:
        """The features, from the one that widens the gap most."""
        sign = -1 if self.gap.value < 0 else 1
        return sorted(range(len(self.parts)), key=lambda j: -sign * self.parts[j].value)

    @property
    def leader(self) -> int | None:
        if self.is_clear:
            return self.order[0]
        clear = [j for j in self.order if self.clear[j]]
        return max(clear, key=lambda j: max(self.parts[j].low, -self.parts[j].high), default=None)

    def largest(self, most: int) -> list[int]:
        """In that order, the features that widen or narrow the gap most."""
        kept = sorted(self.order, key=lambda j: (j != self.leader, -abs(self.parts[j].value)))[:most]
        return [j for j in self.order if j in kept]


@stored
@dataclass(frozen=True, eq=False, repr=False)
class DisparityAudit(Audit):
    """The result of `surewhy.audit.disparity`. `audit[group]` is that group's `GroupGap`."""

    question = "How do outcomes differ between groups?"

    by: str
    rates: tuple[GroupRate, ...]
    reference: Any
    gaps: tuple[GroupGap, ...]  # the surest large one first
    feature_names: tuple[str, ...]
    classes: tuple[Any, ...]
    confidence: float
    model: str
    n_evaluations: int
    given_to_model: tuple[str, ...] = ()  # the columns of `by` that the model received
    kept_from_model: tuple[str, ...] = ()

    def __getitem__(self, group: Any) -> GroupGap:
        for gap in self.gaps:
            if gap.group == group:
                return gap
        raise KeyError(
            str(unknown("group (other than the reference)", group, [gap.group for gap in self.gaps]))
        )

    @property
    def group(self) -> Any:
        """The group whose gap is surely the widest. `gap`, `ratio`, `shares` and `feature` are its own."""
        return self.gaps[0].group

    @property
    def gap(self) -> Interval:
        return self.gaps[0].gap

    @property
    def ratio(self) -> Interval:
        return self.gaps[0].ratio

    @property
    def shares(self) -> dict[str, Interval]:
        """Each feature's share of the gap, largest first. A negative one narrows the gap."""
        return {self.feature_names[j]: self.gaps[0].shares[j] for j in self.gaps[0].order}

    @property
    def feature(self) -> str | None:
        """The feature that explains most of the gap.

        A gap that may be zero has no direction. It is then the feature with the surest large part either
        way, since others can offset a proxy, or None if no part is clear.
        """
        j = self.gaps[0].leader
        return None if j is None else self.feature_names[j]

    @property
    def sensitive(self) -> tuple[str, ...]:
        """For a report to flag, if the model reads it."""
        return tuple(name for name in self.given_to_model or (self.by,) if name in self.feature_names)

    @property
    def sentence(self) -> str:
        widest, rates = self.gaps[0], {one.group: one.rate.value for one in self.rates}
        opening = (
            f"The outcome is favourable for {rates[self.group]:.1%} where {self.label(self.group)} and "
            f"{rates[self.reference]:.1%} where {self.label(self.reference)}: a ratio of {widest.ratio}"
            f"{'' if widest.is_clear else ', which may be chance'}."
        )
        if math.isnan(widest.ratio.value):
            return f"No outcome is favourable where {self.label(self.group)}, nor in the reference group."
        if (j := widest.leader) is None:
            return opening
        own = ", which the model reads directly," if self.feature == self.by else f" ({widest.contrasts[j]})"
        if widest.is_clear and math.isfinite(widest.shares[j].high):
            share = widest.shares[j]
            excess = "; the other features together narrow it" * (share.value > 1.0005)
            return f"{opening} {self.feature!r}{own} accounts for {share.percent} of the gap{excess}."
        part, harmed = widest.parts[j], self.label(self.group)
        if part.value < 0:
            part, harmed = Interval(-part.value, -part.high, -part.low), self.label(self.reference)
        effect = f"by itself lowers the rate where {harmed} by {part.points} points"
        return f"{opening} {self.feature!r}{own} {effect}."

    def label(self, group: Any) -> str:
        return f"{self.by} = {as_written(group)}"

    def to_frame(self) -> Frame:
        """A pandas frame with one line per compared group and feature."""
        return frame(self.records())

    def records(self) -> list[dict[str, Any]]:
        rates = {one.group: one for one in self.rates}
        lines: list[dict[str, Any]] = []
        for one in self.gaps:
            shared = {"group": one.group, "reference": self.reference, "n_rows": rates[one.group].n_rows}
            shared |= rates[one.group].rate.columns("rate") | one.ratio.columns("ratio")
            shared |= one.gap.columns("gap")
            lines += [
                shared
                | {"feature": self.feature_names[j]}
                | one.parts[j].columns("part")
                | one.shares[j].columns("share")
                | {"values": one.contrasts[j]}
                for j in one.order
            ] or [shared]
        return lines

    def __repr__(self) -> str:
        return f"DisparityAudit(group={self.group!r}, reference={self.reference!r}, feature={self.feature!r})"

    @property
    def summary(self) -> Summary:
        ratios = {one.group: str(one.ratio) for one in self.gaps} | {self.reference: "reference"}
        rates = [
            (as_written(one.group), f"{one.n_rows:,}", one.rate.percent, ratios[one.group])
            for one in self.rates
        ]
        given, kept = self.given_to_model, self.kept_from_model
        paragraphs = [
            self.sentence,
            f"The model received {listing(given)} as an input. " * bool(given)
            + f"In this audit the model did not receive {listing(kept)}. " * bool(kept)
            + "A feature has a part in the gap if the model uses it and the groups differ in it. Whether "
            "that is justified or lawful is for the reviewer to judge.",
        ]
        covered = counted(sum(one.n_rows for one in self.rates), "row")
        return Summary(
            f"Outcomes of {self.model} by {self.by}",
            paragraphs,
            extent(covered, self.n_evaluations, self.confidence),
            [(self.by, "rows", "favourable", "ratio"), *rates],
            [self._table_of(one) for one in self.gaps if one.parts and (one.is_clear or one is self.gaps[0])],
        )

    def _table_of(self, gap: GroupGap) -> Sequence[Sequence[str]]:
        sides = f"{as_written(gap.group)} against {as_written(self.reference)}"
        return [("feature", "points of the gap", "share", sides)] + [
            (
                self.feature_names[j],
                gap.parts[j].points,
                gap.shares[j].percent if math.isfinite(gap.shares[j].high) else "unknown",
                gap.contrasts[j],
            )
            for j in gap.largest(_SHOWN)
        ]
