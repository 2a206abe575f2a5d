"""Everything that the inputs of one call share, and how their masks reach the model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np

from surewhy.arguments import check_between, check_choice, check_count, seed_from
from surewhy.arrays import Floats, Ints
from surewhy.attribution.engine.background_outputs import ScoredBackground
from surewhy.attribution.engine.links import LINKS
from surewhy.attribution.engine.read_model import ReadModel
from surewhy.attribution.engine.stopping import StoppingRule
from surewhy.attribution.estimators.choice import choose_method
from surewhy.attribution.estimators.estimator import Method
from surewhy.attribution.estimators.shapley import Shapley
from surewhy.attribution.maskers.masker import BoundMasker
from surewhy.attribution.perturbations import Perturbations
from surewhy.attribution.reading.answers import Answers
from surewhy.attribution.reading.control import Controls
from surewhy.decision import Decision, check_decision
from surewhy.errors import unknown
from surewhy.models.evaluator import Evaluator
from surewhy.models.model import is_distribution, likeliest_class, target_columns
from surewhy.models.scheduler import Task, run_tasks
from surewhy.results.explanation import Explanation
from surewhy.results.explanations import Journal

_Result = TypeVar("_Result")
Finished: TypeAlias = tuple[tuple[Explanation, ...], Journal]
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
        if not given:
            return self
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
    asks_predict: bool = False  # for `predicted`
    read: ReadModel | None = None  # tables, where the method may use the model's trees or coefficients
    answers: Answers | None = None  # what the caller has asked the model about these rows already
    controls: Controls | None = None
    jitter: Floats | None = None  # per output, a variance that is known already
    cap: int | None = None  # model inputs per input, in place of the usual cap on a run without a budget

    @property
    def link(self) -> str:
        return self.options.link or "identity"


def targets_and_outcomes(request: Request, outputs: Floats, labels: Any) -> tuple[Ints, list[Any]]:
    """From some inputs' outputs and `predict`'s labels, the columns to explain and each input's class."""
    model, options = request.evaluator.model, request.options
    columns = target_columns(model, options.decision if options.target is None else options.target, outputs)
    if model.multi_label or model.columns_by_output or not is_distribution(outputs):
        outcomes = (
            [None] * len(outputs)
            if model.is_numeric
            else list(map(partial(likeliest_class, model), outputs, columns[:, 0]))
        )
    else:  # the largest output alone tells the class
        _, examples, like = np.unique(outputs.argmax(axis=1), return_index=True, return_inverse=True)
        classes = [likeliest_class(model, outputs[row], columns[row, 0]) for row in examples]
        outcomes = list(map(classes.__getitem__, like.tolist()))
    known = set(model.classes or range(outputs.shape[1]))
    for row, label in enumerate(() if labels is None else labels):
        if label in known:
            # `predict` may overrule the scores.
            if (
                label != outcomes[row]
                and options.target is None
                and options.decision is None
                and outputs.shape[1] > 2
                and columns.shape[1] == 1
            ):
                columns[row] = target_columns(model, label, outputs[row, None])[0]
            outcomes[row] = label
    return columns, outcomes


def run_masked(
    bound: BoundMasker, evaluator: Evaluator, tasks: Iterable[tuple[int, MaskTask[_Result]]]
) -> Iterator[tuple[int, _Result]]:
    """Run tasks that each ask about perturbations of one input, and yield (row, result) as they finish."""
    cells = 1 if bound.background is None else bound.background.codes.size
    most_active = min(max(_ACTIVE_CELLS // cells, 1), _MOST_ACTIVE)
    capacity = evaluator.capacity(bound.input_bytes)
    return run_tasks(tasks, lambda parts: evaluator(bound.render(parts)), capacity, most_active)
