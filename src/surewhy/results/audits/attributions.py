"""What the audit of someone else's attributions or reason codes found."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from surewhy.arrays import Floats
from surewhy.formatting import counted, number
from surewhy.results.audits.summary import Audit, Interval, Summary, Verdict, extent
from surewhy.results.record import Frame, frame
from surewhy.results.storage import stored

_SHOWN, _TOLD = 6, 3
_SENTENCES = {
    "same_for_all": "Every row has the same values, though the model's outputs differ.",
    "other_rows": "The lines belong to other rows: their sums fit the model's outputs only in another order.",
    "rescaled": "The values add up to {size:.3g} times what they should. If they are in other units, such as "
    "points, give additive=False (--not-additive).",
    "sum": "The values do not add up to the model's output in {size:.1%} of the rows.",
    "margins": "The values may be raw margins, which the probabilities of over two classes do not reveal. "
    "To test them, give a model that returns its margins.",
    "one_list": "Every adverse row has the same reasons, though the model's reasons differ.",
    "unrelated": "The reasons suit their own rows little better than they would suit anyone else's.",
    "understated": "The file understates {feature!r}: it gives it {size:z.0%} of its effect.",
    "reversed": "The file reverses {feature!r}: its values fall where the model's rise.",
    "overstated": "The file overstates {feature!r}: its values vary {size:.2g} times as much as the model's.",
    "shifted": "The values of {feature!r} are off by {size:+.3g} throughout, which is more than another "
    "ordinary background would do.",
    "omitted": "The file leaves out {feature!r} in {size:.0%} of the rows where it should be a top reason.",
    "demoted": "The file puts another reason first in {size:.0%} of the rows where {feature!r} surely leads.",
}


@stored
@dataclass(frozen=True)
class Misstatement:
    kind: str  # a key of the sentences above
    verdict: Verdict
    feature: str | None = None  # for a reason that covers several features, its text
    size: float = math.nan
    moved_to: str | None = None  # the feature under which what is missing turns up

    def __str__(self) -> str:
        if self.kind == "overstated" and math.isinf(self.size):
            return f"The file credits {self.feature!r}, which was not seen to affect the model."
        if self.kind == "rescaled" and self.size < 0:
            return f"The values have the wrong sign: they add up to {self.size:.3g} times the model's output."
        moved = f" The rest appears under {self.moved_to!r}." if self.moved_to else ""
        return _SENTENCES[self.kind].format(feature=self.feature, size=self.size) + moved


@stored
@dataclass(frozen=True, eq=False, repr=False)
class AttributionsAudit(Audit):
    """The result of `surewhy.audit.attributions`. Arrays have one entry per name in `feature_names`."""

    objection = "The vendor's file misstates the model."

    findings: tuple[Misstatement, ...]  # the most serious first
    scale: str  # the output that the file fits best, in words
    feature_names: tuple[str, ...]
    sizes: Floats  # the mean absolute Shapley value on that scale
    claimed_sizes: Floats | None  # None for reason codes
    slopes: Floats  # of the claimed values on the Shapley values: 1 is agreement. Empty for reason codes
    low: Floats
    high: Floats
    adding_up: Interval | None  # the share of rows whose values add up; None if they are not meant to
    wrong_reasons: Interval | None  # the share that lack a sure top reason, or put a sure first one lower
    reason_counts: Mapping[str, tuple[int, int]]  # rows where it is surely due, and those that lack it
    examples: tuple[str, ...]  # rows with wrong reasons
    matched_by: str
    n_rows: int
    n_walked: int  # rows whose Shapley values were measured
    n_absent: int  # inputs that were not checked
    n_unmatched: int  # lines of the file that are about no input
    classes: tuple[Any, ...]
    confidence: float
    model: str
    n_evaluations: int
    list_counts: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # by the model, by the file
    centre: str | None = None  # "median" or "mean", if the file fits that one row of the background best

    @property
    def question(self) -> str:  # type: ignore[override]
        kind = "reason codes" if self.claimed_sizes is None else "attributions"
        return f"Do the vendor's {kind} misstate the model?"

    @property
    def verdict(self) -> Verdict:
        """One of "flagged" (misstated), "review" (unlike the model, yet maybe honest), "not_detected"."""
        return self.findings[0].verdict if self.findings else "not_detected"

    @property
    def feature(self) -> str | None:
        """The feature that is most misstated. None if there is none, or the whole file is wrong."""
        return self.findings[0].feature if self.findings else None

    @property
    def sentence(self) -> str:
        if not self.findings:
            kind = "reasons" if self.claimed_sizes is None else "attributions"
            return f"No sign was found that the file's {kind} misstate the model's {self.scale}."
        rest = len(self.findings) - _TOLD
        return " ".join(map(str, self.findings[:_TOLD])) + f" There are {rest} more findings." * (rest > 0)

    @property
    def order(self) -> list[int]:
        """The features that findings name, and then the others from the largest."""
        named = [name for one in self.findings[:_TOLD] for name in (one.feature, one.moved_to)]
        first = [self.feature_names.index(name) for name in named if name in self.feature_names]
        return list(dict.fromkeys([*first, *np.argsort(-self.sizes, kind="stable").tolist()]))

    def to_frame(self) -> Frame:
        """A pandas frame with one line per feature, or for reason codes one per reason."""
        kinds = {one.feature: one.kind for one in self.findings}
        if self.claimed_sizes is None:
            lines = [(*line, kinds.get(line[0])) for line in self.reason_lines()]
            return frame(
                lines, columns=["reason", "by_model", "by_file", "surely_due", "left_out", "finding"]
            )
        columns = {"size": self.sizes, "claimed_size": self.claimed_sizes, "slope": self.slopes}
        ends = {"low": self.low, "high": self.high, "finding": list(map(kinds.get, self.feature_names))}
        return frame({"feature": self.feature_names, **columns, **ends})

    def reason_lines(self) -> list[tuple[Any, ...]]:
        """The reasons that findings name, and then the others from the commonest."""
        named = [one.feature for one in self.findings if one.feature and one.feature in self.reason_counts]
        # An older result has no list_counts, and knows only of the rows where a reason is surely due.
        listed = self.list_counts or {name: (n, n - lost) for name, (n, lost) in self.reason_counts.items()}
        return [(name, *listed[name], *self.reason_counts[name]) for name in dict.fromkeys([*named, *listed])]

    def __repr__(self) -> str:
        return f"AttributionsAudit(verdict={self.verdict!r}, feature={self.feature!r})"

    @property
    def summary(self) -> Summary:
        facts = [f"It was compared with the model's {self.scale}."] * bool(self.findings)
        if self.centre is not None:
            facts.append(f"The file fits the background's {self.centre} row best, and was held to it.")
        if self.adding_up is not None:
            facts.append(f"The values add up in {self.adding_up.percent} of the rows.")
        if self.wrong_reasons is not None:
            such = f", such as {', '.join(self.examples)}" * bool(self.examples)
            facts.append(
                f"A sure top reason is missing or out of first place in {self.wrong_reasons.percent}{such}."
            )
        covered = f"{counted(self.n_rows, 'row')} matched by {self.matched_by}"
        how = "adverse and checked" if self.claimed_sizes is None else "in full"
        covered += f", {self.n_walked:,} of them {how}" * (self.n_walked < self.n_rows)
        covered += f"; {counted(self.n_absent, 'row')} not checked" * bool(self.n_absent)
        covered += f"; {counted(self.n_unmatched, 'line')} of the file matched no row" * bool(
            self.n_unmatched
        )
        return Summary(
            f"Audit of claimed explanations of {self.model}",
            [self.sentence, " ".join(facts)],
            extent(covered, self.n_evaluations, self.confidence),
            self._table(),
        )

    def _table(self) -> Sequence[Sequence[str]]:
        if self.claimed_sizes is None:
            return [("reason", "rows by the model", "by the file", "surely due", "of those, left out")] + [
                (name, *(f"{count:,}" for count in counts)) for name, *counts in self.reason_lines()[:_SHOWN]
            ]
        slopes = np.round([self.slopes, self.low, self.high], 2).T
        return [("feature", "mean size", "claimed", "slope (1 agrees)")] + [
            (
                self.feature_names[j],
                number(self.sizes[j]),
                number(self.claimed_sizes[j]),
                "" if np.isnan(self.slopes[j]) else str(Interval(*slopes[j])),
            )
            for j in self.order[:_SHOWN]
        ]
