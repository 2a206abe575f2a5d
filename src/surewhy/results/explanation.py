"""One input's attributions for one target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from surewhy.arguments import Seed, check_between, check_choice, check_count, seed_from
from surewhy.arrays import Floats
from surewhy.errors import unknown
from surewhy.results.layouts import Layout
from surewhy.results.record import Frame, Record, frame, view
from surewhy.results.storage import stored
from surewhy.results.surrogates import Posterior, Surrogate
from surewhy.statistics.intervals import inputs_needed, student_draws
from surewhy.statistics.ranks import TIE_SHARE, TopStatus, gap_margins

SamplingStatus: TypeAlias = Literal["exact", "converged", "budget_exhausted"]
Direction: TypeAlias = Literal["against", "for"]


@dataclass(frozen=True)
class Reason:
    feature: str
    text: str  # the user's wording, or else the feature and its value
    attribution: float
    low: float
    high: float
    rank: int  # one more than the number of reasons known to be stronger, so tied reasons share it
    tied_with: tuple[str, ...]  # features that cannot be told from this one, listed or not
    certain: bool  # its interval excludes zero

    def __str__(self) -> str:
        notes = [f"tied with {', '.join(self.tied_with)}"] if self.tied_with else []
        notes += [] if self.certain else ["may have no effect"]
        return f"{self.rank}. {self.text}" + (f" ({'; '.join(notes)})" if notes else "")


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Record):
    """Attributions with intervals that cover what unlimited sampling would give."""

    feature_names: tuple[str, ...]
    feature_values: tuple[Any, ...]  # None is missing; a group has a tuple
    conditions: tuple[str, ...]  # in words: "age = 25", or for binned LIME "age <= 27"
    values: Floats
    low: Floats
    high: Floats
    standard_error: Floats
    base_value: float  # the mean output with every feature absent
    prediction: float
    n_evaluations: int
    status: SamplingStatus
    method: str
    additive: bool  # the values sum to prediction minus base value
    target: Any  # the class label, or else the output's index
    output: str  # what is explained, in words
    confidence: float
    dof: float  # of the joint distribution
    correlation: Floats | None  # of the errors; not kept for exact values or above 256 features
    forecast: Floats  # (2, n): further model inputs, and the widest half width expected after them
    top: int | None = None
    top_status: TopStatus | None = None
    noise: float = 0.0  # the standard deviation of the model's output on one input
    n_clipped: int = 0  # probabilities moved off 0 or 1 to give finite log-odds
    surrogate: Surrogate | None = None
    posterior: Posterior | None = None
    layout: Layout | None = None  # where the features of a text, image or array lie

    @property
    def half_width(self) -> Floats:
        return (self.high - self.low) / 2

    def samples_to_go(self, within: float) -> int:
        """The further model inputs expected before every half width is at most `within`."""
        return inputs_needed(self.forecast, check_between("within", within))

    def draw(self, n: int, *, rng: Seed = 0) -> Floats:
        """(n, features) draws from the joint distribution of the values."""
        covariance = variance = self.standard_error**2
        if self.correlation is not None:
            covariance = self.correlation * np.outer(self.standard_error, self.standard_error)
        errors = student_draws(
            covariance, self.dof, check_count("n", n), np.random.default_rng(seed_from(rng))
        )
        if self.additive and variance.any() and not self.noise:
            errors -= errors.sum(axis=1, keepdims=True) * variance / variance.sum()
        return self.values + errors

    def reasons(
        self, k: int = 4, *, direction: Direction = "against", wording: Mapping[str, str] | None = None
    ) -> list[Reason]:
        """Up to k features that push hardest against (or for) the target, strongest first.

        `wording` maps a feature's name to the text to show for it.
        """
        check_choice("direction", direction, ("against", "for"))
        return _rank_reasons(
            self, check_count("k", k), -1.0 if direction == "against" else 1.0, wording or {}
        )

    def to_columns(self) -> dict[str, Sequence[Any]]:
        """The contents of `to_frame`, by column."""
        n = len(self.values)
        return {
            "feature": self.feature_names,
            "value": self.feature_values,
            "attribution": self.values.tolist(),
            "low": self.low.tolist(),
            "high": self.high.tolist(),
            "standard_error": self.standard_error.tolist(),
            "condition": self.conditions,
            "target": [self.target] * n,
            "prediction": [self.prediction] * n,
            "base_value": [self.base_value] * n,
            "status": [self.status] * n,
        }

    def to_frame(self) -> Frame:
        """A pandas frame with one line per feature."""
        return frame(self.to_columns(), objects=["value"])

    def to_shap(self) -> Any:
        """A `shap.Explanation` for shap's plots. Its `lower_bounds` and `upper_bounds` hold the intervals."""
        return view("shap_export").shap_row(self)


def _rank_reasons(row: Explanation, k: int, sign: float, wording: Mapping[str, str]) -> list[Reason]:
    for feature in wording:
        if feature not in row.feature_names:
            raise unknown("wording", feature, row.feature_names)
    # A slope pushes only as far as the input lies from the average.
    offsets = None if row.surrogate is None else row.surrogate.offsets
    scale = np.ones(len(row.values)) if offsets is None else offsets
    effects, half_widths = row.values * scale, row.half_width * np.abs(scale)
    push = sign * effects
    pushing = np.argsort(-push, kind="stable")[: np.count_nonzero(push > 1e-12 * np.abs(push).max(initial=0))]
    listed = pushing[:k]
    gaps = push[listed, None] - push[pushing]
    margins = gap_margins(half_widths, row.correlation, np.sign(scale), listed, pushing)
    tied = np.abs(gaps) <= np.maximum(margins, TIE_SHARE * np.maximum(push[listed, None], push[pushing]))
    return [
        Reason(
            feature=row.feature_names[j],
            text=wording.get(row.feature_names[j], row.conditions[j]),
            attribution=float(effects[j]),
            low=float(effects[j] - half_widths[j]),
            high=float(effects[j] + half_widths[j]),
            rank=1 + int(np.count_nonzero((gaps[i] < 0) & ~tied[i])),
            tied_with=tuple(row.feature_names[other] for other in pushing[tied[i]] if other != j),
            certain=bool(push[j] > half_widths[j]),
        )
        for i, j in enumerate(listed)
    ]
