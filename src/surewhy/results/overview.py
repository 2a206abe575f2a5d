"""Many explanations summarised in one pass, in memory that does not grow with their number."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.errors import InputError
from surewhy.formatting import counted
from surewhy.results.explanation import Explanation
from surewhy.results.explanations import Explanations
from surewhy.statistics.intervals import quantile

ExplainedRows: TypeAlias = Explanations | Iterable[Explanations | Explanation]

MOST_SAMPLED = 2_000
_FOLD = math.sqrt(2 / math.pi)  # the mean of |z|: the most that unit noise adds to an absolute value


def each_row(results: ExplainedRows) -> Iterator[Explanation]:
    """The rows of one result, or of any iterable of results."""
    for part in results if isinstance(results, Iterable) else [results]:
        if not isinstance(part, Explanation | Explanations):
            raise TypeError(
                f"Give what surewhy.explain returned, or an iterable of those, not {type(part).__name__}."
            )
        yield from part if isinstance(part, Explanations) else [part]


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


class Overview:
    """The importance of each feature over all rows, and a uniform sample of at most 2,000 of the rows."""

    def __init__(self, first: Explanation) -> None:
        self.names, self.confidence, self.output = first.feature_names, first.confidence, first.output
        self._first = first
        self._sizes, self._inflation = RunningMean(), RunningMean()
        self._sample: list[tuple[Floats, Floats, tuple[Any, ...]]] = []
        self._rng = np.random.default_rng(0)
        self.add(first)

    @classmethod
    def of(cls, results: "ExplainedRows | Overview") -> "Overview":
        if isinstance(results, Overview):
            return results
        rows = each_row(results)
        if (first := next(rows, None)) is None:
            raise InputError("There are no rows to summarise.")
        overview = cls(first)
        for row in rows:
            overview.add(row)
        return overview

    def __len__(self) -> int:
        return self._sizes.n

    @property
    def title(self) -> str:
        return f"{self.output}, over {counted(len(self), 'row')}"

    def left_out(self, shown: int) -> str:
        """What a caption adds when it shows only some of the features."""
        return f". {shown} of {len(self.names):,} features" if shown < len(self.names) else ""

    def add(self, row: Explanation) -> None:
        if row.feature_names != self.names:
            raise InputError(
                f"Row {len(self)} has other features than row 0, so the rows cannot be summarised together. "
                "Plot them one by one."
            )
        if row.output != self._first.output:
            self.output = "output for each row's own class"
        self._sizes.add(np.abs(row.values))
        self._inflation.add(_FOLD * row.standard_error * (np.abs(row.values) < 3 * row.standard_error))
        kept = (row.values, row.half_width, row.feature_values)
        if len(self._sample) < MOST_SAMPLED:
            self._sample.append(kept)
        elif (place := int(self._rng.integers(len(self)))) < MOST_SAMPLED:
            self._sample[place] = kept

    def importance(self) -> tuple[Floats, Floats, Floats]:
        """The mean absolute attribution of each feature, and the two ends of its interval.

        Noise makes small absolute values look larger, so the lower end allows for that too.
        """
        mean = self._sizes.mean
        half = self._first.half_width if len(self) == 1 else self._sizes.half_width(self.confidence)
        return mean, np.maximum(mean - half - self._inflation.mean, 0), mean + half

    def order(self) -> Ints:
        return np.argsort(-self._sizes.mean, kind="stable")

    def sample(self, feature: int) -> tuple[Floats, Floats, list[Any]]:
        """The sampled rows' attributions, half widths and own values for one feature."""
        values, widths, cells = ([row[part][feature] for row in self._sample] for part in range(3))
        return np.array(values), np.array(widths), cells
