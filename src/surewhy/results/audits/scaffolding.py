"""What the scaffolding audit found, and the evidence for it."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from surewhy.arrays import Floats
from surewhy.results.audits.summary import Audit, Interval, Summary, Verdict, extent
from surewhy.results.record import Frame, frame
from surewhy.results.storage import stored

FindingKind: TypeAlias = Literal["hidden", "hidden_interaction", "reversed", "invented", "partly_hidden"]

CONTEXTS = {
    "real": "real rows",
    "noise": "rows with added noise (LIME without bins)",
    "binned": "rows drawn bin by bin (LIME's default)",
    "swaps": "rows mixed with other real rows (Shapley values)",
    "centres": "rows mixed with k-means centres (Kernel SHAP with a summarised background)",
    "background": "rows mixed with the given background",
}
_HEADLINES = {
    "hidden": "matters on real rows and fades on perturbed ones",
    "hidden_interaction": "matters, jointly with other features, on real rows and fades on perturbed ones",
    "reversed": "acts one way on real rows and the opposite way on perturbed ones",
    "invented": "matters far more on perturbed rows than on real ones",
    "partly_hidden": "matters less on perturbed rows than on real ones",
}


@stored
@dataclass(frozen=True)
class Finding:
    """One feature whose role differs between real rows and one kind of perturbed row.

    An effect is the standard deviation of the feature's contribution, in the model's output units.
    """

    kind: FindingKind
    feature: str
    context: str  # a key of CONTEXTS
    real: Interval
    perturbed: Interval  # negative if the finding is "reversed"
    score: float  # a lower bound on the gap, in standard deviations of the model's output
    threshold: float  # the score above which this kind of finding is reported

    def __str__(self) -> str:
        return (
            f"{self.feature!r} {_HEADLINES[self.kind]}: its effect is {self.real} on real rows and "
            f"{self.perturbed} on {CONTEXTS[self.context]}."
        )


@stored
@dataclass(frozen=True)
class GroupMean:
    """The model's mean output on the real rows that share a value of the feature found."""

    condition: str
    n_rows: int
    mean: float


@stored
@dataclass(frozen=True, eq=False, repr=False)
class ScaffoldingAudit(Audit):
    """The result of `surewhy.audit.scaffolding`.

    `effects`, `low`, `high` and `total_effects` have one row per name in `feature_names` (the features
    that passed screening, largest real effect first) and one column per name in `contexts` ("real" first).
    """

    question = "Does the model hide its behaviour from explanation tools?"

    findings: tuple[Finding, ...]  # most serious first; at most one per feature
    feature_names: tuple[str, ...]
    contexts: tuple[str, ...]
    effects: Floats  # the part of a feature's contribution that its own value predicts
    low: Floats
    high: Floats
    total_effects: Floats  # interactions included
    output_spread: float  # standard deviation of the model's output on the real rows
    confidence: float
    sensitive: tuple[str, ...]
    notes: tuple[str, ...]  # anything that narrowed the audit
    model: str
    targets: tuple[Any, ...]
    n_rows: int
    n_features: int
    n_evaluations: int
    group_means: tuple[GroupMean, ...] = ()
    classes: tuple[Any, ...] = ()

    @property
    def verdict(self) -> Verdict:
        """One of "flagged", "review" and "not_detected". The last does not mean safe."""
        if not self.findings:
            return "not_detected"
        return "review" if self.findings[0].kind == "partly_hidden" else "flagged"

    @property
    def feature(self) -> str | None:
        """The feature most misrepresented."""
        return self.findings[0].feature if self.findings else None

    @property
    def context(self) -> str | None:
        """The kind of perturbed row on which `feature` is most misrepresented."""
        return self.findings[0].context if self.findings else None

    @property
    def real_effect(self) -> Interval | None:
        return self.findings[0].real if self.findings else None

    @property
    def perturbed_effect(self) -> Interval | None:
        return self.findings[0].perturbed if self.findings else None

    @property
    def sentence(self) -> str:
        """The verdict in plain words."""
        if not self.findings:
            return (
                "No feature was found to act very differently on real and on perturbed rows. This does not "
                "certify the explanations: partial hiding can pass, and fairness was not tested."
            )
        misstate = "misstate" if self.verdict == "flagged" else "may understate"
        return (
            f"{self.findings[0]} Explanations built on such rows {misstate} its role. "
            "The test cannot tell why the model behaves this way."
        )

    def to_frame(self) -> Frame:
        """A pandas frame with one line per tested feature and context."""
        kinds = {(finding.feature, finding.context): finding.kind for finding in self.findings}
        cells = [(feature, context) for feature in self.feature_names for context in self.contexts]
        return frame(
            {
                "feature": [feature for feature, _ in cells],
                "context": [context for _, context in cells],
                "effect": self.effects.ravel(),
                "low": self.low.ravel(),
                "high": self.high.ravel(),
                "total_effect": self.total_effects.ravel(),
                "finding": [kinds.get(cell, "") for cell in cells],
            }
        )

    def __repr__(self) -> str:
        return (
            f"ScaffoldingAudit(verdict={self.verdict!r}, feature={self.feature!r}, context={self.context!r})"
        )

    @property
    def summary(self) -> Summary:
        covered = f"{self.n_rows:,} real rows, {self.n_features:,} features"
        title = f"Scaffolding audit of {self.model}"
        return Summary(
            title,
            [self.sentence, *(f"Also: {finding}" for finding in self.findings[1:]), *self.notes],
            extent(covered, self.n_evaluations, self.confidence),
        )
