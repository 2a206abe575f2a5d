"""`explain` and `refine`."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from surewhy.arguments import Seed, check_between, check_choice, check_count, seed_from
from surewhy.attribution.engine import loop
from surewhy.attribution.engine.links import LINKS
from surewhy.attribution.engine.request import Request
from surewhy.attribution.engine.sampling import Finished, explain_input
from surewhy.attribution.engine.stopping import StoppingRule
from surewhy.attribution.estimators.choice import METHODS, choose_method
from surewhy.attribution.estimators.estimator import Method
from surewhy.attribution.maskers.choice import choose_masker
from surewhy.errors import InputError, PrecisionWarning
from surewhy.models import adapt
from surewhy.progress import progress_bar
from surewhy.results.explanation import Explanation
from surewhy.results.explanations import Explanations, Settings
from surewhy.results.provenance import versions
from surewhy.workers import map_rows

_MOST_JOURNAL_BYTES = 2**28


def explain(
    model: Any,
    inputs: Any,
    masker: Any = None,
    *,
    method: str | Method = "shapley",
    target: Any = None,
    link: str = "identity",
    within: float | None = None,
    top: int | None = None,
    budget: int | None = None,
    confidence: float = 0.95,
    rng: Seed = 0,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Explanations:
    """Attribute each prediction to the features of its input, with intervals.

    An interval covers the value that unlimited sampling would give for this model, input and masker.
    It says nothing about retraining, causality, or a model that recognises the masker's inputs.

    Args:
        model: A fitted estimator or pipeline, a torch module, a transformers pipeline, or a function
            from a batch to shape (n,) or (n, outputs).
        inputs: A batch, or one input. The model receives the same container and dtypes.
        masker: What "absent" means: a background table, or a `Table`, `Text`, `Image` or `Array`.
        method: "shapley", "lime", "bayeslime" or "bayesshap", or an object such as `Lime(bins=5)`.
        target: A class label, an output's index, or a list of them. The default is the second of two
            classes, and otherwise each input's predicted class.
        link: "identity", or "logit" to explain the log-odds of a probability.
        within: Stop when every half width is at most this.
        top: Stop when the set of this many largest absolute values is settled, or ends in a tie.
        budget: The most model inputs per input, apart from one shared pass over the background.
            Given alone, it is spent. With none of these three, sampling stops at half widths of 5%
            of the largest absolute value.
        confidence: The level of the intervals and of `top`.
        rng: A seed, a Generator, or None for a fresh seed. An input's result depends on the seed and
            its own content only.
        batch_size: The most inputs that the model gets in one call.
        n_jobs: Processes to share the inputs among, as in joblib.
        progress: Whether to show a bar. By default long work shows one in a terminal or notebook.

    >>> import numpy as np
    >>> background = np.array([[0.0, 0.0], [2.0, 0.0]])
    >>> e = explain(lambda x: x[:, 0] * x[:, 1], np.array([3.0, 1.0]), background)
    >>> e[0].values.tolist(), e[0].status
    ([1.0, 2.0], 'exact')
    """
    goal, chosen, seed = _goal(within, top, budget, confidence), choose_method(method), seed_from(rng)
    check_choice("link", link, LINKS)
    model, masker = adapt(model, batch_size), choose_masker(masker, inputs)
    bound = masker.bind(inputs, model)
    request = Request(bound, model, chosen, goal, target, link, seed, loop.call_on_background(bound, model))
    return _run(request, type(masker).__name__, [None] * len(bound), n_jobs, progress)


def refine(
    result: Explanations,
    model: Any,
    inputs: Any,
    masker: Any = None,
    *,
    within: float | None = None,
    top: int | None = None,
    budget: int | None = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Explanations:
    """Continue `result` to a new goal, reusing its model calls.

    `model`, `inputs` and `masker` must be those that made it. One model input per unfinished row checks
    that the model is the same. `budget` and `n_evaluations` count the earlier inputs too.

    >>> import numpy as np
    >>> rows = np.random.default_rng(0).random((500, 12))
    >>> def model(x):
    ...     return np.sin(x.sum(axis=1))
    >>> rough = explain(model, rows[0], rows, budget=1000)
    >>> bool(refine(rough, model, rows[0], rows, within=0.01)[0].half_width.max() <= 0.01)
    True
    """
    if not isinstance(result, Explanations):
        raise TypeError(
            f"refine takes what explain returned, not {type(result).__name__}. For one row, use e[i:i+1]."
        )
    settings, goal = result.settings, _goal(within, top, budget, result.settings.confidence)
    model, masker = adapt(model, batch_size), choose_masker(masker, inputs)
    bound = masker.bind(inputs, model)
    if bound.key != settings.masker_key:
        raise InputError(
            "masker differs from the one that made the result. Pass the same background and options."
        )
    if len(bound) != len(result):
        raise InputError(
            f"inputs has {len(bound)} rows but the result has {len(result)}. Pass the same inputs."
        )
    for row, journal in enumerate(result.journals):
        if journal.key != bound.instance(row).key:
            raise InputError(
                f"Row {row} of inputs is not the one that the result explains. Pass the same inputs."
            )
    method = METHODS[settings.method](**settings.options)
    request = Request(
        bound, model, method, goal, None, settings.link, settings.seed, result.background_outputs
    )
    earlier = list(zip(result.by_row, result.journals, strict=True))
    return _presented_like(result, _run(request, settings.masker, earlier, n_jobs, progress))


def _presented_like(earlier: Explanations, refined: Explanations) -> Explanations:
    """With the earlier names, and the targets in the earlier order, which `for_target` may have changed."""

    def reordered(old: tuple[Explanation, ...], new: tuple[Explanation, ...]) -> tuple[Explanation, ...]:
        places = {one.target: place for place, one in enumerate(old)}
        return tuple(sorted(new, key=lambda one: places.get(one.target, 0)))

    by_row = tuple(map(reordered, earlier.by_row, refined.by_row))
    settings = replace(refined.settings, model=earlier.settings.model)
    return replace(refined, by_row=by_row, labels=earlier.labels, settings=settings)


def _goal(within: float | None, top: int | None, budget: int | None, confidence: float) -> StoppingRule:
    return StoppingRule(
        within=None if within is None else check_between("within", within),
        top=None if top is None else check_count("top", top),
        budget=None if budget is None else check_count("budget", budget),
        confidence=check_between("confidence", confidence, 0, 1),
    )


def _run(
    request: Request,
    masker: str,
    earlier: Sequence[Finished | None],
    n_jobs: int | None,
    progress: bool | None,
) -> Explanations:
    finished: dict[int, Finished] = {}
    journal_bytes = 0
    with progress_bar(len(earlier), "row", progress) as bar:
        for row, (explanations, journal) in map_rows(
            partial(_explain_rows, request, earlier), len(earlier), n_jobs
        ):
            journal_bytes += journal.outputs.nbytes
            finished[row] = (
                explanations,
                journal if journal_bytes <= _MOST_JOURNAL_BYTES else journal.emptied(),
            )
            bar.update()
    by_row, journals = zip(*(finished[row] for row in range(len(earlier))), strict=True)
    settings = Settings(
        method=request.method.name,
        options=asdict(request.method),  # type: ignore[call-overload]
        link=request.link,
        seed=request.seed,
        model=request.model.name,
        masker=masker,
        masker_key=request.bound.key,
        versions=versions(),
        **asdict(request.stopping),
    )
    result = Explanations(by_row, settings, journals, request.background_outputs)
    warn_of_missed_precision(
        sum(row.status == "budget_exhausted" for row in result), len(result), stacklevel=4
    )
    return result


def warn_of_missed_precision(missed: int, n_rows: int, stacklevel: int) -> None:
    if missed:
        warnings.warn(
            f"{missed:,} of {n_rows:,} rows ran out of budget before reaching the requested precision. "
            "Their intervals still hold, and a larger budget would narrow them.",
            PrecisionWarning,
            stacklevel=stacklevel,
        )


def _explain_rows(
    request: Request, earlier: Sequence[Finished | None], rows: Sequence[int]
) -> Iterator[tuple[int, Finished]]:
    return loop.run(
        request.bound, request.model, ((row, explain_input(request, row, earlier[row])) for row in rows)
    )
