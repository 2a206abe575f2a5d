"""Repeat an explanation with other seeds, neighbouring inputs and kernel widths."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from surewhy.api.explainer import Explainer
from surewhy.arguments import Seed, check_between, check_count, seed_from
from surewhy.arrays import Floats
from surewhy.attribution.estimators.estimator import Method
from surewhy.attribution.estimators.lime import LimeOptions
from surewhy.attribution.estimators.linear_surrogate.neighbourhoods import width_in_use
from surewhy.attribution.maskers.table import BoundTable
from surewhy.audit.attributions.reading import read_attributions
from surewhy.audit.groups import model_inputs
from surewhy.audit.sample import audited_target
from surewhy.decision import Decision
from surewhy.errors import InputError
from surewhy.models.adapters import adapt
from surewhy.results.audits.stability import Agreement, StabilityAudit
from surewhy.results.provenance import Fingerprint, versions
from surewhy.statistics.ranks import agreement

_WIDTH_FACTORS = (0.5, 2.0)


@dataclass(frozen=True)
class _Run:
    values: list[Floats]
    predictions: Floats | None = None
    fingerprint: Fingerprint | None = None


_Runner = Callable[[Any, int, float | None], _Run]  # inputs, seed, kernel width


def stability(
    model: Any,
    inputs: Any,
    masker: Any = None,
    attributions: Any = None,
    *,
    top: int = 3,
    seeds: int = 4,
    neighbours: int | Sequence[Any] = 4,
    radius: float = 0.05,
    widths: Sequence[float] | None = None,
    method: str | Method = "shapley",
    target: Any = None,
    decision: Decision | None = None,
    budget: int | None = None,
    rng: Seed = 0,
    batch_size: int | None = None,
) -> StabilityAudit:
    """Measure how much attributions change across seeds, neighbouring inputs and kernel widths.

    Each run is compared with a first one. Change across seeds is sampling noise, which a larger budget
    removes. Change across neighbours may be the model's own.

    Args:
        model, inputs, masker, method, target, decision, budget: As in `explain`.
        attributions: To audit another tool, a function `(inputs, seed)` that returns its attributions, or
            a list of the attributions from two or more of its runs. `model` may then be None.
        top: How many of the largest absolute values should stay the same.
        seeds: Further runs with other seeds.
        neighbours: For a table, how many nearby copies of each row to explain. For any input, a list of
            batches that hold your own neighbours, with the same features.
        radius: How far a number may move, as a share of the background's rows in rank.
        widths: Kernel widths to try. With a LIME method the default is half and twice its own. A function
            given as `attributions` gets each as the keyword `kernel_width`.

    >>> rows = np.random.default_rng(0).normal(size=(50, 3))
    >>> stability(lambda x: x @ [9.0, 3.0, 0.0], rows[:5] + 9, rows, top=2, neighbours=0)
    StabilityAudit(same top 2 across seeds: 100%)
    """
    top, seeds, seed = check_count("top", top), check_count("seeds", seeds, 0), seed_from(rng)
    radius, generator = check_between("radius", radius, 0, 1), np.random.default_rng(seed)
    widths = None if widths is None else [check_between("widths", width) for width in widths]
    model = adapt(len if model is None and attributions is not None else model, batch_size)  # never called
    inputs, masker = model_inputs(model, inputs, masker)
    explainer = Explainer(model, masker, eager=False, method=method, budget=budget)
    bound = explainer.bind(inputs)
    names = [bound.instance(row).names for row in range(len(bound))]

    if attributions is not None and not callable(attributions):
        first, *others = _given_runs(attributions, names)
        across_runs = _compare(first, dict(enumerate(others, 1)), top)
        return StabilityAudit(across_runs, None, None, top, "the given attributions", len(names), seed=seed)

    source, run = getattr(attributions, "__name__", "the given function"), _other_runner(attributions, names)
    if attributions is None:
        widths = _widths(explainer.options.method, widths, max(map(len, names)))
        source, run = explainer.options.method.name, _own_runner(explainer, audited_target(target, decision))
    if isinstance(neighbours, Real):
        count = check_count("neighbours", neighbours, 0)
        neighbours = _nearby_rows(bound, count, radius, generator) if isinstance(bound, BoundTable) else []
    assert not isinstance(neighbours, int)
    neighbours = [model_inputs(model, rows, masker)[0] for rows in neighbours]

    # Seeds stay below 2**32, which is all that many tools take.
    own, *other_seeds = ((seed + k) % 2**32 for k in range(seeds + 1))
    first = run(inputs, own, None)
    by_seed = _compare(first, {other: run(inputs, other, None) for other in other_seeds}, top)
    nearby = _compare(first, {k: run(rows, own, None) for k, rows in enumerate(neighbours)}, top, moved=True)
    by_width = _compare(first, {width: run(inputs, own, width) for width in widths or ()}, top)
    if not (by_seed or nearby or by_width):
        raise InputError("There is nothing to compare. Ask for some seeds, neighbours or widths.")
    made: dict[str, Any] = {
        "versions": versions(explainer.model),
        "decision": decision,
        "fingerprint": first.fingerprint,
    }
    return StabilityAudit(by_seed, nearby, by_width, top, source, len(names), seed=seed, **made)


def _given_runs(runs: Any, names: list[tuple[str, ...]]) -> list[_Run]:
    if not (isinstance(runs, list | tuple) or np.ndim(runs) == 3) or len(runs) < 2:
        raise InputError(
            "attributions must be a list of two or more runs, or a function (inputs, seed) that makes one. "
            "A single run shows nothing about stability."
        )
    return [_Run(read_attributions(run, names)) for run in runs]


def _widths(method: Method, widths: Sequence[float] | None, n_features: int) -> Sequence[float] | None:
    if not isinstance(method, LimeOptions):
        if widths:
            raise InputError(f"widths is given, but {method.name} has no kernel. Use method='lime'.")
        return None
    own = width_in_use(n_features, method.kernel_width)
    return [factor * own for factor in _WIDTH_FACTORS] if widths is None else widths


def _own_runner(explainer: Explainer, target: Any) -> _Runner:
    method: Any = explainer.options.method
    targets: list[Any] = []  # of the first run: a neighbour with another predicted class must not switch

    def run(inputs: Any, seed: int, width: float | None) -> _Run:
        chosen = method if width is None else replace(method, kernel_width=width)
        wanted = list(dict.fromkeys(targets)) or target
        result = explainer.explain(inputs, method=chosen, target=wanted, rng=seed)
        targets[:] = targets or [row.target for row in result]
        if len(result) != len(targets):
            raise InputError(
                f"neighbours has a batch of {len(result)} for {len(targets)} inputs. Give one each."
            )
        rows = [
            next(one for one in row if one.target == own)
            for row, own in zip(result.by_row, targets, strict=True)
        ]
        return _Run(
            [row.values for row in rows], np.array([row.prediction for row in rows]), result.fingerprint
        )

    return run


def _other_runner(function: Callable[..., Any], names: list[tuple[str, ...]]) -> _Runner:
    def run(inputs: Any, seed: int, width: float | None) -> _Run:
        options = {} if width is None else {"kernel_width": width}
        return _Run(read_attributions(function(inputs, seed, **options), names))

    return run


def _compare(first: _Run, runs: dict[Any, _Run], top: int, moved: bool = False) -> Agreement | None:
    if not (others := list(runs.values())):
        return None
    measures = np.empty((3, len(first.values), len(others)))
    for k, other in enumerate(others):
        for row, (before, after) in enumerate(zip(first.values, other.values, strict=True)):
            if len(before) != len(after):
                raise InputError(
                    f"neighbours: input {row} has {len(before)} features and its neighbour {len(after)}. "
                    "Give neighbours that split into the same features."
                )
            measures[:, row, k] = agreement(before, after, top)
    output_change = None
    if moved and first.predictions is not None:
        output_change = np.abs(np.array([other.predictions for other in others]) - first.predictions).T
    return Agreement(tuple(runs), measures[0], measures[1], measures[2], output_change)


def _nearby_rows(bound: BoundTable, count: int, radius: float, rng: np.random.Generator) -> list[Any]:
    """`count` batches in which each number has moved by up to `radius` of the background's rows in rank.

    New values come from the background, so they are valid. Categories, groups, missing values, two-valued
    columns and values beyond the background's range stay as they are.
    """
    schema, background, rows = bound.schema, bound.donors.table.codes, bound.rows
    moved = np.tile(rows, (count, 1, 1))
    for j, *others in bound.donors.members:
        values, own = np.sort(background[~np.isnan(background[:, j]), j]), rows[:, j]
        if others or schema.columns[j].kind == "category" or len(np.unique(values)) <= 2:
            continue
        middle = (values.searchsorted(own, "left") + values.searchsorted(own, "right")) / 2
        ranks = middle + radius * len(values) * rng.uniform(-1, 1, (count, len(rows)))
        inside = (own >= values[0]) & (own <= values[-1])
        moved[:, :, j] = np.where(inside, values[np.clip(ranks, 0, len(values) - 1).astype(int)], own)
    return [schema.decode(batch) for batch in moved if batch.tobytes() != rows.tobytes()]
