"""What the audit of a background sample found."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surewhy.arrays import Floats
from surewhy.errors import listing
from surewhy.results.audits.summary import Audit, Summary, Verdict, extent
from surewhy.results.record import Frame, frame
from surewhy.results.storage import stored

_MATERIAL = 0.25  # of the typical attribution


@stored
@dataclass(frozen=True, eq=False, repr=False)
class BackgroundAudit(Audit):
    """The result of `surewhy.audit.background`. Arrays have one entry per name in `feature_names`.

    The p-values are adjusted for all the tests made, so any of them may be compared with `alpha`.
    """

    question = "Is the background a biased sample?"

    feature_names: tuple[str, ...]
    fair_values: Floats  # the inputs' mean Shapley values against the data
    given_values: Floats  # the same against the background
    low: Floats  # the interval of `shifts`
    high: Floats
    shift_p_values: Floats  # would a fair sample move this attribution so far?
    column_p_values: Floats  # would a fair sample's values of this feature differ so much from the data's?
    output_p_value: float  # the same for the model's output
    typical_attribution: float  # the leading feature's mean absolute contribution
    unknown_share: float  # of background rows that do not occur in the data
    alpha: float
    confidence: float
    model: str
    target: Any
    n_background: int
    n_rows: int
    n_evaluations: int

    @property
    def shifts(self) -> Floats:
        """How far using the background in place of the data moves each mean Shapley value."""
        return self.given_values - self.fair_values

    @property
    def p_value(self) -> float:
        """For the hypothesis that the background is a random sample from the data's source."""
        return float(min(self.shift_p_values.min(), self.column_p_values.min(), self.output_p_value))

    @property
    def verdict(self) -> Verdict:
        """One of "flagged" (not a fair sample), "review" (maybe fair, yet misleading) and "not_detected"."""
        if self.p_value <= self.alpha:
            return "flagged"
        proven = np.maximum(self.low, -self.high).max()
        return "review" if proven > _MATERIAL * self.typical_attribution else "not_detected"

    @property
    def feature(self) -> str | None:
        """The feature whose attribution moves most."""
        return None if self.verdict == "not_detected" else self.feature_names[self._most_moved]

    @property
    def sentence(self) -> str:
        j = self._most_moved
        opening = {
            "flagged": "The background is not a fair sample of the data",
            "review": "The background may be a fair sample of the data, but is too small to stand in for it",
            "not_detected": "No sign was found that the background is an unfair sample of the data",
        }[self.verdict]
        if self.column_p_values.min() <= self.alpha:
            skewed = [
                name
                for name, p in zip(self.feature_names, self.column_p_values, strict=True)
                if p <= self.alpha
            ]
            opening += f": its values of {listing(skewed, 3)} differ"
        return (
            f"{opening} (p = {self.p_value:.2g}). It moves the mean attribution of "
            f"{self.feature_names[j]!r} most: from {self.fair_values[j]:.3g} to {self.given_values[j]:.3g}, "
            f"a shift of {self.shifts[j]:+.3g} ({self.low[j]:+.3g} to {self.high[j]:+.3g})."
        )

    def to_frame(self) -> Frame:
        """A pandas frame with one line per feature."""
        return frame(
            {
                "feature": self.feature_names,
                "fair_value": self.fair_values,
                "given_value": self.given_values,
                "shift": self.shifts,
                "low": self.low,
                "high": self.high,
                "shift_p_value": self.shift_p_values,
                "column_p_value": self.column_p_values,
            }
        )

    @property
    def _most_moved(self) -> int:
        return int(np.abs(self.shifts).argmax())

    def __repr__(self) -> str:
        return f"BackgroundAudit(verdict={self.verdict!r}, feature={self.feature!r})"

    @property
    def summary(self) -> Summary:
        covered = (
            f"{self.n_background:,} background rows, of which {self.unknown_share:.0%} are not among the "
            f"{self.n_rows:,} rows of data"
        )
        title = f"Background audit for {self.model}"
        return Summary(title, [self.sentence], extent(covered, self.n_evaluations, self.confidence))
