"""Everything that the inputs of one call share, and how their masks reach the model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias, TypeVar

from surewhy.arguments import check_between, check_choice, check_count, seed_from
from surewhy.attribution.engine.background_outputs import ScoredBackground
from surewhy.attribution.engine.links import LINKS
from surewhy.attribution.engine.stopping import StoppingRule
from surewhy.attribution.estimators.choice import choose_method
from surewhy.attribution.estimators.estimator import Method
from surewhy.attribution.estimators.shapley import Shapley
from surewhy.attribution.maskers.masker import BoundMasker
from surewhy.attribution.perturbations import Perturbations
from surewhy.decision import Decision, check_decision
from surewhy.errors import unknown
from surewhy.models.evaluator import Evaluator
from surewhy.models.scheduler import Task, run_tasks

_Result = TypeVar("_Result")
MaskTask: TypeAlias = Task[Perturbations, _Result]

_MOST_ACTIVE = 256
_ACTIVE_CELLS = 2**24  # an active input holds about 14 bytes per cell of the background


@dataclass(frozen=True)
class ExplainOptions(StoppingRule):
    """As `surewhy.explain` describes them."""

    method: Method = Shapley()  # noqa: RUF009 - frozen
    target: Any = None
    link: str | None = None  # for `explain`, "identity"
    decision: Decision | None = None
    rng: int = 0
    n_jobs: int | None = None
    progress: bool | None = None

    def updated(self, given: Mapping[str, Any]) -> Self:
        """With a user's keywords, checked."""
        names = [name for name in vars(self) if name != "letter"]
        if wrong := [name for name in given if name not in names]:
            raise TypeError(str(unknown("unexpected option", wrong[0], names)))
        new = replace(self, **given)
        check_choice("link", new.link or "identity", LINKS)
        check_decision(new.decision)
        return replace(
            new,
            method=choose_method(new.method),
            within=None if new.within is None else check_between("within", new.within),
            top=None if new.top is None else check_count("top", new.top),
            budget=None if new.budget is None else check_count("budget", new.budget),
            confidence=check_between("confidence", new.confidence, 0, 1),
            rng=seed_from(new.rng),
        )


@dataclass(frozen=True, eq=False)
class Request:
    bound: BoundMasker
    evaluator: Evaluator
    scored: ScoredBackground | None  # tables only
    options: ExplainOptions
    predicted: Sequence[Any] | None = None  # each input's label, by the model's own `predict`
    reserved: int = 0  # of each input's budget, for the guard's calls where there is no background to share

    @property
    def link(self) -> str:
        return self.options.link or "identity"


def run_masked(
    bound: BoundMasker, evaluator: Evaluator, tasks: Iterable[tuple[int, MaskTask[_Result]]]
) -> Iterator[tuple[int, _Result]]:
    """Run tasks that each ask about perturbations of one input, and yield (row, result) as they finish."""
    cells = 1 if bound.background is None else bound.background.codes.size
    most_active = min(max(_ACTIVE_CELLS // cells, 1), _MOST_ACTIVE)
    capacity = evaluator.capacity(bound.input_bytes)
    return run_tasks(tasks, lambda parts: evaluator(bound.render(parts)), capacity, most_active)
