"""Perturbed copies of real rows, of the kinds that explainers send to a model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from surewhy.arrays import Floats
from surewhy.audit.sample import Sample, TargetScorer
from surewhy.models.evaluator import model_failed
from surewhy.statistics.centres import cluster_centres, snapped
from surewhy.tables.schema import Schema

_CENTRES = 10
_MOST_IN_SUMMARY = 25


@dataclass(frozen=True)
class Context:
    """Rows in which to try a feature's values, and the model's outputs for them as they stand."""

    name: str
    schema: Schema
    rows: Floats
    outputs: Floats
    note: str | None = None

    def __getitem__(self, part: slice) -> "Context":
        return Context(self.name, self.schema, self.rows[part], self.outputs[part], self.note)


def open_context(
    name: str, sample: Sample, rows: Floats, score: TargetScorer, valid_only: bool, rng: np.random.Generator
) -> Context:
    """Perturb `rows` as the named explainer would, and score them.

    lime and k-means make values that no real row has, such as 2.4 children, and a detector leans on those.
    A model that refuses them cannot have been explained with them, so it gets values from the table.
    """
    note = None
    if not valid_only and name in _OFF_GRID:
        schema, perturbed = sample.schema.continuous(), _OFF_GRID[name](sample, rows, rng)
        try:
            return Context(name, schema, perturbed, score(schema, perturbed))
        except Exception as error:  # a model may refuse an input with any error
            if not model_failed(error):
                raise
            note = (
                f"The {name!r} rows hold only values seen in the table: others gave {type(error).__name__}."
            )
    perturbed = _ON_GRID[name](sample, rows, rng)
    return Context(name, sample.schema, perturbed, score(sample.schema, perturbed), note)


def _mixed(sample: Sample, rows: Floats, donors: Floats, rng: np.random.Generator) -> Floats:
    """Some features come from the row's one donor.

    A mixture of two real rows is furthest from real at one half. A summary's few rows are what a detector
    has learned to spot, so more is taken from them.
    """
    share = 0.7 if len(donors) <= _MOST_IN_SUMMARY else 0.5
    absent = rng.random((len(rows), len(sample.features))) < share
    return np.where(
        absent[:, sample.features.of_column], donors[rng.integers(len(donors), size=len(rows))], rows
    )


def _shuffled(sample: Sample, rows: Floats, rng: np.random.Generator) -> Floats:
    """Each feature comes from a real row of its own, which is what drawing a bin and a member of it does."""
    donors = rng.integers(len(sample.rows), size=(len(rows), len(sample.features)))
    return np.take_along_axis(sample.rows, donors[:, sample.features.of_column], axis=0)


def _scales(sample: Sample) -> dict[int, Floats]:
    """The finite values of each column that lime would treat as a number."""
    columns = {int(j): sample.rows[:, j] for j in np.flatnonzero(~sample.unordered & ~sample.grouped)}
    finite = {j: column[np.isfinite(column)] for j, column in columns.items()}
    return {j: values for j, values in finite.items() if len(np.unique(values)) > 2}


def _noisy(sample: Sample, rows: Floats, rng: np.random.Generator) -> Floats:
    result = _shuffled(sample, rows, rng)
    for j, values in _scales(sample).items():
        result[:, j] = rows[:, j] + values.std() * rng.standard_normal(len(rows))
    return result


def _within_quartiles(sample: Sample, rows: Floats, rng: np.random.Generator) -> Floats:
    """lime's default: a quartile by its frequency, then a normal value with its moments, cut at its edges."""
    result = _shuffled(sample, rows, rng)
    for j, values in _scales(sample).items():
        cuts = np.unique(np.quantile(values, [0.25, 0.5, 0.75]))
        edges, bins = np.r_[values.min(), cuts, values.max()], np.searchsorted(cuts, values)
        counts = np.maximum(np.bincount(bins, minlength=len(cuts) + 1), 1)
        means = np.bincount(bins, values, len(counts)) / counts
        spreads = np.sqrt(np.bincount(bins, (values - means[bins]) ** 2, len(counts)) / counts)
        drawn = np.searchsorted(cuts, result[:, j])
        moved = np.isfinite(result[:, j]) & (spreads[drawn] > 1e-9 * values.std())
        drawn = drawn[moved]
        low, high = (ndtr((edges[drawn + side] - means[drawn]) / spreads[drawn]) for side in (0, 1))
        result[moved, j] = means[drawn] + spreads[drawn] * ndtri(rng.uniform(low, high))
    return result


def _with_centres(sample: Sample, rows: Floats, rng: np.random.Generator) -> Floats:
    centres = cluster_centres(sample.rows, sample.unordered, _CENTRES, rng)
    centres[:, sample.grouped] = sample.rows[: len(centres), sample.grouped]  # a group stays consistent
    return _mixed(sample, rows, centres, rng)


def _with_background(sample: Sample, rows: Floats, rng: np.random.Generator) -> Floats:
    assert sample.background is not None
    return _mixed(sample, rows, sample.background, rng)


_Sampler = Callable[[Sample, Floats, np.random.Generator], Floats]
_OFF_GRID: dict[str, _Sampler] = {"noise": _noisy, "binned": _within_quartiles, "centres": _with_centres}
_ON_GRID: dict[str, _Sampler] = {
    "noise": lambda sample, rows, rng: snapped(_noisy(sample, rows, rng), sample.rows),
    "binned": _shuffled,
    "swaps": lambda sample, rows, rng: _mixed(sample, rows, sample.rows, rng),
    "centres": lambda sample, rows, rng: snapped(_with_centres(sample, rows, rng), sample.rows),
    "background": _with_background,
}
CONTEXT_NAMES = tuple(_ON_GRID)
