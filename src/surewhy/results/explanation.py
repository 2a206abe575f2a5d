"""One input's attributions for one target."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from surewhy.arguments import Seed, check_between, check_choice, check_count, seed_from
from surewhy.arrays import Bools, Floats, Ints
from surewhy.decision import Decision, check_decision
from surewhy.errors import InputError, unknown
from surewhy.formatting import counted
from surewhy.results.layouts import Layout, SparseLayout
from surewhy.results.ranking import RankedReasons, Reason, Wording
from surewhy.results.reason_codes import ReasonCode, assign_codes, read_codes, with_feature_names
from surewhy.results.record import Frame, Record, frame, view
from surewhy.results.storage import stored
from surewhy.results.surrogates import Posterior, Surrogate
from surewhy.statistics.intervals import inputs_needed, student_draws
from surewhy.statistics.ranks import TopStatus

SamplingStatus: TypeAlias = Literal["exact", "converged", "budget_spent", "budget_exhausted"]
Route: TypeAlias = Literal["calls", "trees", "coefficients"]
REST = "the rest"
_UNMOVED, _ARTEFACT = 0.005, 0.1  # of the output
Direction: TypeAlias = Literal["against", "for"]


@stored
@dataclass(frozen=True, eq=False)
class Screening:
    """Which parts of an input were valued singly. Any others are the last feature, named `REST`."""

    found: Ints  # for each feature, its position among the masker's parts
    n_parts: int
    n_searched: int  # model inputs that the search took
    runners_up: tuple[int, ...] = ()  # the search's next guesses for this target, which are within the rest


@dataclass(frozen=True)
class Standing:
    """One row under a decision."""

    adverse: bool
    score: float  # the named class's probability, or the model's number; NaN if it was not explained
    # The sign of the attributions that push towards the adverse outcome, and of those that raise the score.
    # Either is 0 where the explained output says nothing of it.
    harm: int
    raises: int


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
    outcome: Any = None  # the class that the model gives the input, by its own `predict` if it has one
    classes: tuple[Any, ...] = ()  # all of the model's, if it has a few
    decision: Decision | None = None
    # An effect confined to a smaller share of the perturbations had over a 5% chance of going wholly unseen.
    detection_limit: float = 0.0
    route: Route = "calls"  # what the values come from: the model's answers, or its own trees or coefficients
    background_sample: int = 0  # the rows used, where they are a random sample of the background
    screening: Screening | None = None

    @property
    def unmoved(self) -> bool:
        """Whether masking all of a text, image or array leaves the output as it was."""
        size, total = abs(self.prediction), abs(self.prediction - self.base_value)
        # An output above 1 is no probability, and may be large only because of a constant.
        scale = size if size <= 1 else min(size, float(np.abs(self.values).sum()))
        has_baseline = not isinstance(self.layout, SparseLayout | None)
        return has_baseline and len(self.values) > 0 and total <= _UNMOVED * scale

    @property
    def source(self) -> str:
        """What the values rest on, in words."""
        return (
            counted(self.n_evaluations, "model input")
            if self.route == "calls"
            else f"read from the model's {self.route}"
        )

    @property
    def unsure(self) -> Bools:
        """Per feature, whether its interval includes zero, or its value may be an artefact of the masking."""
        return ((self.low <= 0) & (self.high >= 0) & (self.high > self.low)) | (
            self._artefacts & (self.values != 0)
        )

    @property
    def _artefacts(self) -> bool:
        """Small values that cancel out come from a masker that removes nothing which the model reads."""
        return self.unmoved and bool(np.abs(self.values).max() <= _ARTEFACT * abs(self.prediction))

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
        self,
        k: int = 4,
        *,
        direction: Direction | None = None,
        wording: Mapping[str, Any] | None = None,
        decision: Decision | None = None,
    ) -> list[Reason]:
        """Up to k features that push hardest one way, strongest first.

        With `direction` that is against or for the target. With a `decision`, given here or to `explain`,
        it is towards the adverse outcome, and a favourable row has none. With neither it is towards the
        outcome that the row got, which each reason names.

        `wording` maps a feature's name to its text, and features with one text are one reason. It needs a
        direction or a decision, since a text such as "income too low" is true of one direction only.
        """
        k, decision = check_count("k", k), check_decision(decision) or self.decision
        codes = checked_wording(wording, self.feature_names, direction, decision)
        sign, outcome = self.aim(direction, decision)
        words = Wording(
            self.feature_names,
            codes,
            lambda _, j: self.conditions[j],
            lambda _, j: self.layout is None and self.feature_values[j] is None,
        )
        (found,) = self.ranking(k, sign, codes).reasons(words, range(1))
        return [replace(one, outcome=outcome, certain=one.certain and not self._artefacts) for one in found]

    def aim(self, direction: Direction | None, decision: Decision | None) -> tuple[int, str]:
        """The sign of the attributions that `reasons` lists, or 0, and the outcome if neither names it."""
        if direction is not None:
            return 1 if direction == "for" else -1, ""
        if decision is not None:
            standing = self.standing(decision)
            return standing.harm * standing.adverse, ""
        return self.own_outcome

    def ranking(
        self, k: int, sign: int, codes: Sequence[ReasonCode], for_letter: bool = False
    ) -> RankedReasons:
        (effects, half_widths), reason_of = self.effects, assign_codes(codes, self.feature_names)[0]
        confidence = self.confidence if for_letter else None
        return RankedReasons.of(
            effects[None], half_widths[None], self.correlation, reason_of, k, sign, confidence
        )

    @property
    def effects(self) -> tuple[Floats, Floats]:
        """How far each feature moves this input's output, and the half width of that, signed as it is scaled.

        They are the values, except that a slope pushes only as far as the input lies from the average.
        """
        offsets = None if self.surrogate is None else self.surrogate.offsets
        scale = 1.0 if offsets is None else offsets
        return self.values * scale, self.half_width * scale

    @property
    def own_outcome(self) -> tuple[int, str]:
        """The outcome that the input got, in words, after the sign of the attributions that favour it."""
        outcome = self.outcome
        if outcome is None and self.output.startswith(("probability of", "log-odds of")):  # format version 1
            outcome = self.target if self.unlinked >= 0.5 else f"not {self.target}"
        if outcome is None:
            above = self.prediction >= self.base_value
            return (
                1 if above else -1,
                f"{'a higher' if above else 'a lower'} {self.output} than the base value",
            )
        if outcome == self.target or len(self.classes) == 2:
            return 1 if outcome == self.target else -1, f"class {outcome!r}"
        return -1, f"not being class {self.target!r}"

    def standing(self, decision: Decision) -> Standing:
        """The row's outcome under `decision`, from what was recorded of the model's answer."""
        label, value, (low, high) = decision.label, self.unlinked, decision.span
        one_number = re.search(r" of class | \d+$", self.output) is None
        # One number stands for class 1. Format version 1 recorded no classes, and meant the second of two.
        explained, classes = (1, (0, 1)) if one_number else (self.target, self.classes)
        named = (classes[-1] if classes else explained) if decision.is_range else label
        if one_number and not decision.is_range and not (named in classes and 0 <= value <= 1):
            if not isinstance(named, Real) or value % 1:
                raise InputError(
                    f"decision names the class {named!r}, but the output is one number, {value:g}."
                )
            return Standing((value == named) == (decision.adverse is not None), float(value == named), 0, 0)
        if classes and named not in classes:
            raise unknown("decision", named, classes)
        if named != explained and (len(classes) > 2 or (not classes and self.outcome is not None)):
            if decision.cutoff is not None or decision.is_range:
                raise InputError(
                    f"decision needs the score of class {named!r}, but {self.output} was explained. "
                    "Give the decision to explain."
                )
            adverse = (self.outcome == named) == (decision.adverse is not None)
            return Standing(adverse, math.nan, int(adverse and self.outcome == explained), 0)
        raises = 1 if named == explained else -1
        score = value if raises > 0 else -value if "decision score" in self.output else 1 - value
        if decision.is_range or decision.cutoff is not None:
            too_high = score > high or low == -math.inf
            return Standing(not low <= score <= high, score, raises if too_high else -raises, raises)
        got_named = score >= 0.5 if self.outcome is None else self.outcome == named
        names_adverse = decision.adverse is not None
        return Standing(got_named == names_adverse, score, raises if names_adverse else -raises, raises)

    @property
    def unlinked(self) -> float:
        """The prediction as the model gave it: a probability where log-odds were explained."""
        return 1 / (1 + math.exp(-self.prediction)) if self.output.startswith("log-odds") else self.prediction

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


def check_direction(direction: Direction | None, decision: Decision | None, worded: bool) -> None:
    if direction is not None:
        check_choice("direction", direction, ("against", "for"))
    elif worded and decision is None:
        raise InputError(
            "wording needs to know which way its texts point. Give a decision (on the command line, "
            "--favourable or --adverse), or a direction: against or for the target."
        )


def checked_wording(
    wording: Mapping[str, Any] | None,
    names: Sequence[str],
    direction: Direction | None,
    decision: Decision | None,
) -> tuple[ReasonCode, ...]:
    codes = with_feature_names(read_codes(wording, "wording"), names)
    for feature in (name for code in codes for name in code.features if name not in names):
        raise unknown("wording", feature, names)
    check_direction(direction, decision, bool(codes))
    return codes
