"""`dry_run`: what a call would cost, before any of it is spent."""

import inspect
import warnings
import zlib
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import expit

from surewhy.api.cite import cite
from surewhy.api.counterfactuals import counterfactuals
from surewhy.api.explain import explain
from surewhy.api.explainer import Explainer, ExplainKeywords
from surewhy.api.interactions import interactions
from surewhy.api.reasons import reasons
from surewhy.arguments import check_count
from surewhy.arrays import Floats
from surewhy.attribution.cost import Cost
from surewhy.attribution.maskers.table import Table
from surewhy.batching.rows import open_rows
from surewhy.batching.run import batch, job_cost
from surewhy.decision import Decision
from surewhy.errors import InputError
from surewhy.formatting import counted
from surewhy.models.adapters import adapt
from surewhy.models.evaluator import batch_length
from surewhy.models.model import Model, as_numpy
from surewhy.models.remote.batches import cells_by_column, is_frame, take
from surewhy.statistics.repeated_outputs import evenly

STAND_IN_AIMS: dict[str, Any] = {"target": 1, "decision": Decision(favourable=1)}
FIRST_ROWS = 200  # of a job's file, which stand for the rest


def dry_run(
    function: Callable[..., Any], model: Any, /, *arguments: Any, pilot: int = 0, **options: Any
) -> Cost:
    """The least and the likely model calls of `function(model, *arguments, **options)`. It makes none.

    `function` is `explain`, `interactions`, `reasons`, `counterfactuals`, `batch`, `cite` or an audit. The
    likely number is that of a typical model, and takes no account of answers that a `Remote` has stored. An
    audit is rehearsed on a free stand-in for the model, which takes its usual computing time.

    Args:
        pilot: Run this many rows for real, and take the likely number from them. A `Remote` keeps their
            answers for the full run.

    >>> rows = np.random.default_rng(0).random((50, 3))
    >>> print(dry_run(explain, lambda x: x.sum(axis=1), rows[:10] + 1, rows))
    At least 3,070 model calls for 10 rows, and likely 3,100.
    """
    if not inspect.isfunction(function) or not function.__module__.startswith("surewhy."):
        raise TypeError(f"dry_run first takes one of surewhy's functions, such as explain, not {function!r}.")
    pilot, given = (
        check_count("pilot", pilot, 0),
        inspect.signature(function).bind(model, *arguments, **options),
    )
    if function is cite and not pilot:
        local = options | {"tokenizer": None, "model_name": None}
        n_calls = cite(_by_length, *arguments, **local).n_evaluations
        return Cost(least=n_calls // 2, likely=n_calls, shared=0, n_rows=0)  # the search may end sooner
    if function not in (explain, interactions, reasons, counterfactuals, batch):
        if pilot:
            raise InputError("pilot is not for audits or cite. Leave it out.")
        aim = {name: own for name, own in STAND_IN_AIMS.items() if options.get(name) is not None}
        return rehearse(model, lambda stand_in: function(stand_in, *arguments, **options | aim))
    given.apply_defaults()
    _, inputs, masker = given.args[:3]
    options = dict(given.kwargs)
    batch_size = options.pop("batch_size", None)
    if function is not batch:
        return request_cost(adapt(model, batch_size), inputs, masker, function.__name__, options, pilot)
    masker = masker if isinstance(masker, Table) else Table(masker)
    rows, table = open_rows(model, inputs, masker.background, options["id_column"])
    some, masker, model = next(rows.chunks(FIRST_ROWS)).rows, replace(masker, background=table), adapt(model)
    tasks = ["explain", *["reasons"] * (options.get("decision") is not None and options["direction"] is None)]
    costs = [request_cost(model, some, masker, task, _explain_options(options), pilot) for task in tasks]
    return job_cost(costs, rows.n_rows)


def _by_length(inputs: list[dict[str, Any]]) -> list[list[float]]:
    """A stand-in for a language model."""
    return [[-np.log(len(str(one)))] * len(one["sentences"]) for one in inputs]


def request_cost(
    model: Model, inputs: Any, masker: Any, task: str, options: dict[str, Any], pilot: int
) -> Cost:
    """`task` names the `Explainer`'s method, and `options` are for that."""
    own = {} if task == "counterfactuals" else _explain_options(options)
    cost = Explainer(model, masker, eager=False).cost(inputs, of=task, **own)
    if not pilot:
        return cost
    pilot, meter = min(pilot, cost.n_rows), _Meter()
    some = inputs if pilot == cost.n_rows else take(inputs, evenly(cost.n_rows, pilot).tolist())
    options = {name: value for name, value in options.items() if name not in ("ids", "starts")}
    getattr(Explainer(meter.on(model), masker, eager=False), task)(
        some, **options | {"n_jobs": 1, "progress": False}
    )
    likely = cost.shared + max(meter.calls - cost.shared, 0) * cost.n_rows // pilot
    basis = f"That is from a pilot of {counted(pilot, 'row')}, which took {meter.calls:,} of them."
    return replace(cost, likely=max(likely, cost.least), assumptions=(basis,))


def rehearse(model: Any, run: Callable[[Model], object]) -> Cost:
    """Count the calls that `run` makes to a stand-in, whose classes are 0 and 1."""
    real, meter = adapt(model), _Meter()
    stand_in = Model(
        _StandIn(),
        real.name,
        "probability",
        [0, 1],
        real.columns,
        is_remote=real.is_remote,
        max_background=real.max_background,
    )
    with warnings.catch_warnings(action="ignore"):
        run(meter.on(stand_in))
    basis = "That is for a model in which nothing is found. A finding takes more calls to confirm."
    return Cost(meter.first_calls, meter.calls, shared=0, n_rows=0, assumptions=(basis,))


def _explain_options(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in ExplainKeywords.__annotations__}


class _Meter:
    def __init__(self) -> None:
        self._sizes: list[int] = []

    @property
    def calls(self) -> int:
        return sum(self._sizes)

    @property
    def first_calls(self) -> int:
        """The guard's and one more batch, which come before any answer can change the course of a run."""
        return sum(self._sizes[:3])

    def on(self, model: Model) -> Model:
        def metered(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
            def call(inputs: Any) -> Any:
                self._sizes.append(batch_length(inputs))
                return function(inputs)

            return call

        return replace(
            model, function=metered(model.function), predict=model.predict and metered(model.predict)
        )


class _StandIn:
    """A smooth classifier of any batch. It takes its scale from the first one."""

    def __init__(self) -> None:
        self._scale: tuple[Floats, Floats] | None = None

    def __call__(self, inputs: Any) -> Floats:
        numbers = np.nan_to_num(_as_matrix(inputs), posinf=0, neginf=0)
        if self._scale is None:
            self._scale = numbers.mean(axis=0), np.where(numbers.std(axis=0) > 0, numbers.std(axis=0), 1)
        weights = 1 / np.arange(1, numbers.shape[1] + 1)
        return expit(np.tanh((numbers - self._scale[0]) / self._scale[1] / 2) @ weights * 3)


def _as_matrix(inputs: Any) -> Floats:
    if is_frame(inputs):
        return np.array([list(map(_number, column)) for column in cells_by_column(inputs)]).T
    if issparse(inputs):
        return np.asarray(inputs.sum(axis=1)).reshape(-1, 1)
    if isinstance(inputs[0], str | tuple):
        return np.array([[sum(map(_number, str(text).split()))] for text in inputs], np.float64)
    arrays = [as_numpy(one) for one in inputs]
    return np.array([list(map(_number, one.tolist())) if one.ndim == 1 else [one.mean()] for one in arrays])


def _number(cell: Any) -> float:
    return float(cell) if isinstance(cell, Real) else zlib.crc32(ascii(cell).encode()) / 2**31 - 1
