"""Many explanations summarised in one pass, in memory that does not grow with their number."""

import math
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.errors import InputError, warn
from surewhy.formatting import counted
from surewhy.results.explanation import Explanation
from surewhy.results.explanations import Explanations
from surewhy.statistics.intervals import quantile

ExplainedRows: TypeAlias = Explanations | Iterable[Explanations | Explanation]

MOST_SAMPLED = 2_000
DIFFERENT_OUTPUTS = (
    "The rows explain different outputs, which cannot be pooled. Choose one with target= or for_target, or "
    "wrap a model that gives logits in surewhy.Probabilities."
)
_MOST_OUTPUTS = 8  # that are tallied, until it is known which most rows share
_OWN_CLASS = "output for each row's own class"
_FOLD = math.sqrt(2 / math.pi)  # the mean of |z|: the most that unit noise adds to an absolute value


def each_row(results: ExplainedRows) -> Iterator[Explanation]:
    """The rows of one result, or of any iterable of results."""
    return (targets[0] for targets in _targets_by_row(results))


def _targets_by_row(results: ExplainedRows) -> Iterator[tuple[Explanation, ...]]:
    single = isinstance(results, Explanations) or not isinstance(results, Iterable)
    for part in [results] if single else results:
        if not isinstance(part, Explanation | Explanations):
            raise TypeError(
                f"Give what surewhy.explain returned, or an iterable of those, not {type(part).__name__}."
            )
        yield from part.by_row if isinstance(part, Explanations) else [(part,)]


class RunningMean:
    """Per feature, a mean over rows, with an interval for the population that the rows sample."""

    def __init__(self) -> None:
        self.n = 0
        self.mean: Any = 0.0
        self._squares: Any = 0.0

    def add(self, values: Floats) -> None:
        self.n += 1
        step = values - self.mean
        self.mean = self.mean + step / self.n
        self._squares = self._squares + step * (values - self.mean)

    def half_width(self, confidence: float) -> Floats:
        """The spread between rows includes each row's own sampling error. One row gives NaN."""
        if self.n < 2:
            return np.full_like(self.mean, np.nan)
        return quantile(confidence, self.n - 1) * np.sqrt(self._squares / (self.n - 1) / self.n)


class _Tally:
    """The rows that explain one output."""

    def __init__(self, output: str, first: Explanation) -> None:
        self.output, self.first = output, first
        self.sizes, self.inflation = RunningMean(), RunningMean()
        self.common = RunningMean()  # rows that share a sample of the background share its error too
        self.sample: list[tuple[Floats, Floats, tuple[Any, ...]]] = []
        self._rng = np.random.default_rng(0)

    def add(self, row: Explanation) -> None:
        self.sizes.add(np.abs(row.values))
        self.inflation.add(_FOLD * row.standard_error * (np.abs(row.values) < 3 * row.standard_error))
        self.common.add(row.half_width * bool(row.background_sample))
        kept = (row.values, row.half_width, row.feature_values)
        if len(self.sample) < MOST_SAMPLED:
            self.sample.append(kept)
        elif (place := int(self._rng.integers(self.sizes.n))) < MOST_SAMPLED:
            self.sample[place] = kept


class Overview:
    """The importance of each feature over the rows, and a uniform sample of at most 2,000 of them.

    Different outputs are never pooled: it covers the output that most rows explain. A classifier's score for
    each row's predicted class counts as one output.
    """

    def __init__(self, first: Explanation, *others: Explanation) -> None:
        self.names, self.confidence = first.feature_names, first.confidence
        self._n_given = 0
        self._tallies: dict[Hashable, _Tally] = {}
        self.add(first, *others)

    @classmethod
    def of(cls, results: "ExplainedRows | Overview") -> "Overview":
        if isinstance(results, Overview):
            return results
        rows = _targets_by_row(results)
        if (first := next(rows, None)) is None:
            raise InputError("There are no rows to summarise.")
        overview = cls(*first)
        for targets in rows:
            overview.add(*targets)
        if overview.is_partial:
            warn(f"{DIFFERENT_OUTPUTS} Only this is summarised: {overview.title}.")
        return overview

    @property
    def _shown(self) -> _Tally:
        return max(self._tallies.values(), key=lambda tally: tally.sizes.n)

    def __len__(self) -> int:
        return self._shown.sizes.n

    @property
    def is_partial(self) -> bool:
        return len(self) < self._n_given

    @property
    def output(self) -> str:
        share = f" (explained for {len(self):,} of {self._n_given:,} rows)" if self.is_partial else ""
        return self._shown.output + share

    @property
    def title(self) -> str:
        return self.output if self.is_partial else f"{self.output}, over {counted(len(self), 'row')}"

    def left_out(self, shown: int) -> str:
        """What a caption adds when it shows only some of the features."""
        return f". {shown} of {len(self.names):,} features" if shown < len(self.names) else ""

    def add(self, *targets: Explanation) -> None:
        """One row, with as many of its targets as are at hand."""
        if targets[0].feature_names != self.names:
            raise InputError(
                f"Row {self._n_given} has other features than row 0, so the rows cannot be summarised "
                "together. Plot them one by one."
            )
        self._n_given += 1
        for row in targets:
            if row.output in self._tallies or len(self._tallies) < _MOST_OUTPUTS:
                self._count(row.output, row.output, row)
            scale, is_class, _ = row.output.partition(" of class ")
            # Format version 1 recorded no outcome.
            if is_class and row is targets[0] and row.outcome in (None, row.target):
                self._count((scale, row.classes[:1]), _OWN_CLASS, row)

    def _count(self, key: Hashable, output: str, row: Explanation) -> None:
        if key not in self._tallies:
            self._tallies[key] = _Tally(output, row)
        self._tallies[key].add(row)

    def importance(self) -> tuple[Floats, Floats, Floats]:
        """The mean absolute attribution of each feature, and the two ends of its interval.

        Noise makes small absolute values look larger, so the lower end allows for that too.
        """
        shown = self._shown
        mean = shown.sizes.mean
        half = shown.first.half_width if len(self) == 1 else shown.sizes.half_width(self.confidence)
        half = half if len(self) == 1 else np.hypot(half, shown.common.mean)
        return mean, np.maximum(mean - half - shown.inflation.mean, 0), mean + half

    def order(self) -> Ints:
        return np.argsort(-self._shown.sizes.mean, kind="stable")

    def sample(self, feature: int) -> tuple[Floats, Floats, list[Any]]:
        """The sampled rows' attributions, half widths and own values for one feature."""
        values, widths, cells = ([row[part][feature] for row in self._shown.sample] for part in range(3))
        return np.array(values), np.array(widths), cells
