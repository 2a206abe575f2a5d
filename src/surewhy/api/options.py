"""The options that an `Explainer` holds, and that each request may override."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, TypedDict

from surewhy.arguments import Seed, check_between, check_choice, check_count, seed_from
from surewhy.attribution.engine.links import LINKS
from surewhy.attribution.engine.stopping import StoppingRule
from surewhy.attribution.estimators.choice import choose_method
from surewhy.attribution.estimators.estimator import Method
from surewhy.attribution.estimators.shapley import Shapley
from surewhy.errors import unknown


class RunKeywords(TypedDict, total=False):
    rng: Seed
    n_jobs: int | None
    progress: bool | None


class ExplainKeywords(RunKeywords, total=False):
    method: str | Method
    target: Any
    link: str
    within: float | None
    top: int | None
    budget: int | None
    confidence: float


@dataclass(frozen=True)
class ExplainOptions:
    """As `surewhy.explain` describes them, checked."""

    method: Method = Shapley()  # noqa: RUF009 - frozen
    target: Any = None
    link: str = "identity"
    within: float | None = None
    top: int | None = None
    budget: int | None = None
    confidence: float = 0.95
    rng: int = 0
    n_jobs: int | None = None
    progress: bool | None = None

    @property
    def stopping(self) -> StoppingRule:
        return StoppingRule(self.within, self.top, self.budget, self.confidence)

    def updated(self, given: Mapping[str, Any]) -> "ExplainOptions":
        names = [option.name for option in fields(self)]
        if wrong := [name for name in given if name not in names]:
            raise TypeError(str(unknown("unexpected option", wrong[0], names)))
        new = replace(self, **given)
        check_choice("link", new.link, LINKS)
        return replace(
            new,
            method=choose_method(new.method),
            within=None if new.within is None else check_between("within", new.within),
            top=None if new.top is None else check_count("top", new.top),
            budget=None if new.budget is None else check_count("budget", new.budget),
            confidence=check_between("confidence", new.confidence, 0, 1),
            rng=seed_from(new.rng),
        )
