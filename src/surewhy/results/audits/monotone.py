"""Where a model's output moves against the direction that a feature should have."""

from dataclasses import dataclass
from typing import Any

from surewhy.errors import listing, unknown
from surewhy.formatting import as_written, counted, number
from surewhy.results.audits.summary import Audit, Interval, Summary, Verdict, extent
from surewhy.results.record import Frame, frame
from surewhy.results.storage import stored

_TRIFLE = 1e-3  # of the output's standard deviation
_NEARLY_ALL = 0.9
_SHOWN = 6


@stored
@dataclass(frozen=True)
class Violation:
    """A real row, and the same row with one value changed."""

    row: str
    value: Any
    changed_to: Any
    output: float
    changed_output: float
    turns: str | None = None  # the outcome that it then gets, if that is another

    @property
    def change(self) -> str:
        return f"{as_written(self.value)} to {as_written(self.changed_to)}"

    @property
    def effect(self) -> str:
        """With enough digits to tell the two outputs apart."""
        digits = next(
            (n for n in range(3, 17) if number(self.output, n) != number(self.changed_output, n)), 3
        )
        turning = f", and the outcome turns {self.turns}" if self.turns else ""
        return f"{number(self.output, digits)} to {number(self.changed_output, digits)}{turning}"


@stored
@dataclass(frozen=True)
class Monotonicity:
    feature: str
    direction: int  # +1: the output should never fall as the feature rises
    n_rows: int  # that have a value
    share: Interval  # of rows in which some other value moves the output the wrong way
    size: Interval  # the mean over those rows of their largest wrong move
    largest: float
    turned: Interval | None  # the share of rows whose outcome that move turns; None without a decision
    examples: tuple[Violation, ...]  # the worst


@stored
@dataclass(frozen=True, eq=False, repr=False)
class MonotoneAudit(Audit):
    """The result of `surewhy.audit.monotone`. `audit[feature]` is that feature's `Monotonicity`."""

    question = "Does a feature ever act the wrong way?"
    objection = "A feature acts the wrong way."

    features: tuple[Monotonicity, ...]  # the largest mean wrong move first
    output: str  # in words
    output_spread: float
    is_random: bool  # whether the model's answers vary, so that each violation was confirmed by repeats
    classes: tuple[Any, ...]
    confidence: float
    model: str
    n_rows: int
    n_evaluations: int

    def __getitem__(self, feature: str) -> Monotonicity:
        for one in self.features:
            if one.feature == str(feature):
                return one
        raise KeyError(str(unknown("feature", feature, [one.feature for one in self.features])))

    @property
    def verdict(self) -> Verdict:
        """One of "flagged", "review" (only trifling moves, which turn no outcome) and "not_detected"."""
        if any(
            one.largest > _TRIFLE * self.output_spread or (one.turned and one.turned.value)
            for one in self.features
        ):
            return "flagged"
        return "review" if self.features[0].examples else "not_detected"

    @property
    def feature(self) -> str | None:
        return self.features[0].feature if self.features[0].examples else None

    @property
    def sentence(self) -> str:
        worst, others = self.features[0], [one.feature for one in self.features[1:] if one.examples]
        if not worst.examples:
            names = listing(one.feature for one in self.features)
            return f"In no row tried did {names} move the {self.output} the wrong way."
        example = worst.examples[0]
        return (
            f"More {worst.feature!r} should never {'lower' if worst.direction > 0 else 'raise'} the "
            f"{self.output}, but that fails in {worst.share.percent} of the rows. For {example.row}, "
            f"changing it from {example.change} takes the output from {example.effect}."
            + " As nearly every row fails, check that this is the direction meant."
            * (worst.share.low > _NEARLY_ALL)
            + f" It also fails for {listing(others)}." * bool(others)
        )

    def to_frame(self) -> Frame:
        """A pandas frame with one line per feature."""
        return frame(
            [
                {"feature": one.feature, "direction": one.direction, "n_rows": one.n_rows}
                | one.share.columns("share")
                | one.size.columns("size")
                | {"largest": one.largest}
                | (one.turned.columns("turned") if one.turned else {})
                for one in self.features
            ]
        )

    def __repr__(self) -> str:
        return f"MonotoneAudit(verdict={self.verdict!r}, feature={self.feature!r})"

    @property
    def summary(self) -> Summary:
        n_failing = sum(bool(one.examples) for one in self.features) or 1
        width = 5 if self.features[0].turned else 4
        table = [("feature", "should", "rows affected", "mean wrong move", "outcome turns")] + [
            (
                one.feature,
                "raise it" if one.direction > 0 else "lower it",
                one.share.percent,
                str(one.size) if one.examples else "",
                one.turned.percent if one.turned else "",
            )
            for one in self.features
        ]
        cases = [
            (case.row, f"{one.feature} {case.change}", case.effect)
            for one in self.features
            for case in one.examples[: max(_SHOWN // n_failing, 1)]
        ]
        random = "The model's answers are random, so only wrong moves that repeat are counted."
        return Summary(
            f"Monotonicity of the {self.output} of {self.model}",
            [self.sentence, *[random] * self.is_random],
            extent(counted(self.n_rows, "row"), self.n_evaluations, self.confidence),
            [line[:width] for line in table],
            [[("example", "change", "output"), *cases]] * bool(cases),
        )
