"""How a model's outputs on real rows go with the features."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from surewhy.arrays import Floats
from surewhy.results.audits.summary import Audit, Summary
from surewhy.results.explanations import Explanations
from surewhy.results.record import Frame
from surewhy.results.storage import stored

_SHOWN = 5
_GOOD_FIT = 0.7


@stored
@dataclass(frozen=True, eq=False, repr=False)
class RealRowsView(Audit):
    """The result of `surewhy.audit.real_rows`. It shows association, not what the model reads."""

    question = "What does the output go with on real rows?"

    explanations: Explanations  # of the surrogate; the intervals cover its Shapley values, not the model's
    predictions: Floats  # the model's own output for each explained row
    r_squared: float  # of the surrogate, on real rows that it was not fitted to
    partners: Mapping[str, tuple[str, float]]  # for a leading feature, another that it is strongly tied to
    model: str
    n_rows: int
    n_evaluations: int

    @property
    def values(self) -> Floats:
        return self.explanations.values

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.explanations.feature_names

    @property
    def residuals(self) -> Floats:
        """Per row, the part of the model's output that the values do not add up to."""
        return self.predictions - np.array([row.prediction for row in self.explanations])

    @property
    def importance(self) -> dict[str, float]:
        """Each feature's mean absolute value, largest first."""
        sizes = np.abs(self.values).mean(axis=0)
        return {self.feature_names[j]: float(sizes[j]) for j in np.argsort(-sizes, kind="stable")}

    @property
    def first_share(self) -> dict[str, float]:
        """The share of rows in which each feature has the largest absolute value."""
        counts = np.bincount(np.abs(self.values).argmax(axis=1), minlength=len(self.feature_names))
        return dict(zip(self.feature_names, (counts / len(self.values)).tolist(), strict=True))

    @property
    def sentence(self) -> str:
        leader = next(iter(self.importance))
        fit = "reproduces" if self.r_squared >= _GOOD_FIT else "only poorly reproduces"
        tie = ""
        if leader in self.partners:
            partner, strength = self.partners[leader]
            tie = (
                f" It is closely tied to {partner!r} (correlation {strength:.2f}), which could be the cause."
            )
        return (
            f"On real rows the model's output goes most with {leader!r}, which leads in "
            f"{self.first_share[leader]:.0%} of the rows shown.{tie} This is association, from a "
            f"surrogate that {fit} the model (held-out R-squared {self.r_squared:.2f}); it does not show "
            "what the model reads."
        )

    def to_frame(self) -> Frame:
        """The explanations' frame, with `association` in place of `attribution` and each row's residual."""
        frame = self.explanations.to_frame().rename(columns={"attribution": "association"})
        shown = (
            np.array([row.target for row in self.explanations], dtype=object)[frame["row"]] == frame["target"]
        )
        return frame.assign(residual=np.where(shown, self.residuals[frame["row"]], np.nan))

    def __repr__(self) -> str:
        return f"RealRowsView(leader={next(iter(self.importance))!r}, r_squared={self.r_squared:.2f})"

    @property
    def summary(self) -> Summary:
        lines = [(name, f"{size:.3g}") for name, size in list(self.importance.items())[:_SHOWN]]
        title = f"Behaviour of {self.model} on real rows (association)"
        return Summary(
            title,
            [self.sentence],
            f"{self.n_rows:,} real rows.",
            [("feature", "mean absolute value"), *lines],
        )
