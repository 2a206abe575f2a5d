"""Which model and decision each result is of. A report never sets those of two side by side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, count, product
from typing import Any

from surewhy.batching.shards import Shards
from surewhy.decision import Decision
from surewhy.errors import InputError
from surewhy.results.audits.comparison import Comparison
from surewhy.results.audits.summary import Audit
from surewhy.results.citations import Citations
from surewhy.results.explanations import Explanations
from surewhy.results.interactions import Interactions
from surewhy.results.provenance import Fingerprint
from surewhy.results.reasons import Reasons
from surewhy.results.recourse import Counterfactuals

_MOST_COMPARED = 8  # earlier results; a job's shards all share one model


@dataclass(frozen=True)
class Origin:
    kind: str  # what a reader calls the result
    model: str | None
    fingerprint: Fingerprint | None
    decision: Decision | None
    classes: tuple[Any, ...]
    versions: Mapping[str, str]
    noise: float = 0.0
    compared: tuple[Fingerprint | None, ...] = ()  # a comparison is of two models

    @classmethod
    def of(cls, result: Explanations | Interactions | Reasons | Counterfactuals | Audit) -> "Origin":
        if isinstance(result, Explanations | Interactions):
            rows = result if isinstance(result, Explanations) else [row.shapley for row in result]
            made, noise = result.settings, max((row.noise for row in rows), default=0)
            classes = rows[0].classes if len(rows) else ()
            return cls(
                "the attributions" if isinstance(result, Explanations) else "the interactions",
                made.model,
                result.fingerprint,
                made.decision,
                classes,
                made.versions,
                noise,
            )
        if isinstance(result, Comparison):
            return cls("a comparison", None, None, None, (), {}, compared=result.fingerprints)
        kind = {Reasons: "the reasons", Counterfactuals: "the plans"}.get(type(result), "an audit")
        model = getattr(result, "model", getattr(result, "model_name", None))
        return cls(
            kind, model, result.fingerprint, result.decision, getattr(result, "classes", ()), result.versions
        )


@dataclass
class Origins:
    """Those of a report's results so far."""

    decision: Decision | None
    seen: list[Origin] = field(default_factory=list)
    unconfirmed: set[str] = field(default_factory=set)  # kinds that nothing ties to the others' model
    versions: dict[str, str] = field(default_factory=dict)
    source: dict[str, str] = field(default_factory=dict)
    classes: tuple[Any, ...] = ()
    noise: float = 0.0

    @property
    def model(self) -> str:
        return next((one.model for one in self.seen if one.model), "a model")

    def add(self, new: Origin) -> None:
        self.classes, self.noise = self.classes or new.classes, max(self.noise, new.noise)
        self._check_model(new)
        stated = self.decision or next((one.decision for one in self.seen if one.decision), None)
        if stated and new.decision and not stated.same_as(new.decision, self.classes or (0, 1)):
            raise InputError(
                f"results mix two decisions: {stated}, and in {new.kind} {new.decision}. Make them all with "
                "one decision, or write a report for each."
            )
        self._check_comparisons([*self.seen, new])
        self.versions |= new.versions
        for fingerprint in filter(None, [new.fingerprint, *new.compared]):
            for name, value in fingerprint.source.items():
                labels = chain([name, f"{name} of {new.kind}"], (f"{name} {n}" for n in count(3)))
                self.source[next(one for one in labels if self.source.get(one, value) == value)] = value
        if len(self.seen) < _MOST_COMPARED or all(one.kind != new.kind for one in self.seen):
            self.seen.append(new)

    def _check_comparisons(self, origins: list[Origin]) -> None:
        for comparison, own in product(origins, origins):
            sides = [side for side in comparison.compared if side and own.fingerprint]
            if [own.fingerprint and own.fingerprint.same_model(side, self.noise) for side in sides] == [
                False,
                False,
            ]:
                raise InputError(
                    f"results come from different models: a comparison is of two others than {own.kind}. "
                    "Write a report for each model."
                )

    def _check_model(self, new: Origin) -> None:
        earlier = [one for one in self.seen if one.model or one.fingerprint]
        if not earlier or not (new.model or new.fingerprint):
            return
        verdicts = [
            one.fingerprint.same_model(new.fingerprint, self.noise)
            if one.fingerprint and new.fingerprint
            else None
            for one in earlier
        ]
        renamed = new.model and any(one.model not in (None, new.model) for one in earlier)
        if False in verdicts or (renamed and True not in verdicts):
            other = earlier[verdicts.index(False) if False in verdicts else 0]
            sign = (
                "their answers or files differ" if False in verdicts else f"{other.model!r} and {new.model!r}"
            )
            both = "two of one kind" if other.kind == new.kind else f"{other.kind} and {new.kind}"
            raise InputError(
                f"results come from different models: {both} do not agree ({sign}). "
                "Write a report for each model."
            )
        if True not in verdicts and all(one.kind != new.kind for one in earlier):
            self.unconfirmed.add(new.kind)


def at_hand(results: Any) -> Iterator[Any]:
    """The results that can be looked at without using up a generator."""
    if isinstance(results, list | tuple):
        for part in results:
            yield from at_hand(part)
    elif isinstance(
        results, Explanations | Interactions | Reasons | Counterfactuals | Audit | Shards | Citations
    ):
        yield results


def origins_at_hand(results: Any) -> list[Origin]:
    firsts = (next(iter(one), None) if isinstance(one, Shards) else one for one in at_hand(results))
    return [Origin.of(one) for one in firsts if not isinstance(one, Citations | None)]


def known_classes(results: Any) -> Sequence[Any]:
    return next((one.classes for one in origins_at_hand(results) if one.classes), ())
