"""Many explanations summarised in one pass, in memory that does not grow with their number."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.errors import InputError, warn
from surewhy.formatting import counted
from surewhy.results.exact_rows import ExactRows
from surewhy.results.explanation import Explanation
from surewhy.results.explanations import Explanations
from surewhy.results.layouts import TextLayout
from surewhy.statistics.intervals import quantile

ExplainedRows: TypeAlias = Explanations | Iterable[Explanations | Explanation]

MOST_SAMPLED = 2_000
DIFFERENT_OUTPUTS = (
    "The rows explain different outputs, which cannot be pooled. Choose one with target= or for_target, or "
    "wrap a model that gives logits in surewhy.Probabilities."
)
_MOST_OUTPUTS = 8  # that are tallied, until it is known which most rows share
_BLOCK_CELLS = 2**20
_OWN_CLASS = "output for each row's own class"
_FOLD = math.sqrt(2 / math.pi)  # the mean of |z|: the most that unit noise adds to an absolute value


def each_part(results: ExplainedRows) -> Iterator[Sequence[tuple[Explanation, ...]]]:
    single = isinstance(results, Explanations) or not isinstance(results, Iterable)
    for part in [results] if single else results:
        if not isinstance(part, Explanation | Explanations):
            raise TypeError(
                f"Give what surewhy.explain returned, or an iterable of those, not {type(part).__name__}."
            )
        yield part.by_row if isinstance(part, Explanations) else [(part,)]


def inflation(values: Floats, errors: Floats) -> Floats:
    """The most that noise with these standard errors adds, on average, to each absolute value."""
    return _FOLD * errors * (np.abs(values) < 3 * errors)


class RunningMean:
    """Per feature, a mean over rows, with an interval for the population that the rows sample."""

    def __init__(self) -> None:
        self.n = 0
        self.mean: Any = 0.0
        self._squares: Any = 0.0

    def add(self, values: Floats) -> None:
        self.add_rows(values[None])

    def add_rows(self, rows: Floats) -> None:
        """The update of Chan, Golub and LeVeque."""
        count, mean = len(rows), rows.sum(axis=0) / len(rows)
        self.n += count
        step = mean - self.mean
        self.mean = self.mean + step * count / self.n
        self._squares = self._squares + count * step * (mean - self.mean) + np.square(rows - mean).sum(axis=0)

    def half_width(self, confidence: float) -> Floats:
        """The spread between rows includes each row's own sampling error. One row gives NaN."""
        if self.n < 2:
            return np.full_like(self.mean, np.nan)
        return quantile(confidence, self.n - 1) * np.sqrt(self._squares / (self.n - 1) / self.n)


class _Tally:
    """The rows that explain one output."""

    def __init__(self, output: str) -> None:
        self.output = output
        self.sizes, self.inflation = RunningMean(), RunningMean()
        self.common = RunningMean()  # rows that share a sample of the background share its error too
        self.sample: list[tuple[Floats, Floats, tuple[Any, ...]]] = []
        self._rng = np.random.default_rng(0)

    def add(
        self, values: Floats, errors: Floats, half_widths: Floats, cells: Callable[[int], tuple[Any, ...]]
    ) -> None:
        """Arrays of (rows, features). The sample is a reservoir, as in Vitter's algorithm R."""
        numbers = np.arange(self.sizes.n, self.sizes.n + len(values))
        self.sizes.add_rows(np.abs(values))
        self.inflation.add_rows(inflation(values, errors))
        places = (
            numbers
            if numbers[-1] < MOST_SAMPLED
            else np.where(numbers < MOST_SAMPLED, numbers, self._rng.integers(numbers + 1))
        )
        rows = np.flatnonzero(places < MOST_SAMPLED)
        for place, row in dict(zip(places[rows].tolist(), rows.tolist(), strict=True)).items():
            self.sample[place : place + 1] = [(values[row].copy(), half_widths[row].copy(), cells(row))]


class Overview:
    """The importance of each feature over the rows, and a uniform sample of at most 2,000 of them.

    Different outputs are never pooled: it covers the output that most rows explain. A classifier's score for
    each row's predicted class counts as one output.
    """

    def __init__(self, names: tuple[str, ...], confidence: float) -> None:
        self._names, self.confidence = names, confidence
        self._n_given = 0
        self._tallies: dict[Hashable, _Tally] = {}

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    def __bool__(self) -> bool:
        return True

    @classmethod
    def of(cls, results: "ExplainedRows | Overview", by_word: bool = False) -> "Overview":
        """`by_word` gives a `WordOverview` of texts, and changes nothing for other inputs."""
        if isinstance(results, Overview):
            return results
        overview = None
        for rows in filter(None, each_part(results)):
            if overview is None:
                first = rows[0][0]
                kind = WordOverview if by_word and isinstance(first.layout, TextLayout) else cls
                overview = kind(first.feature_names, first.confidence)
            overview.add_rows(rows)
        if overview is None:
            raise InputError("There are no rows to summarise.")
        return overview.finished()

    def finished(self) -> "Overview":
        """Once all rows are added."""
        if self.is_partial:
            warn(f"{DIFFERENT_OUTPUTS} Only this is summarised: {self.title}.")
        return self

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
        self._count(targets[0].feature_names, 1)
        for row in targets:
            for tally in self._tallies_of(row, is_first=row is targets[0]):
                tally.common.add(row.half_width * bool(row.background_sample))
                tally.add(
                    row.values[None],
                    row.standard_error[None],
                    row.half_width[None],
                    [row.feature_values].__getitem__,
                )

    def add_rows(self, rows: Sequence[tuple[Explanation, ...]]) -> None:
        if not isinstance(rows, ExactRows):
            for targets in rows:
                self.add(*targets)
            return
        self._count(rows.inputs.names, len(rows))
        for target, kind_of in enumerate(rows.kind_of.T):
            kinds_of = defaultdict[_Tally, list[int]](list)
            for kind in dict.fromkeys(kind_of.tolist()):
                for tally in self._tallies_of(rows.kinds[kind], is_first=target == 0):
                    kinds_of[tally].append(kind)
            for tally, kinds in kinds_of.items():
                places = np.flatnonzero(np.isin(kind_of, kinds))
                for block in np.array_split(places, len(places) * len(self.names) // _BLOCK_CELLS + 1):
                    values = rows.values[block, target]
                    tally.add(values, 0 * values, 0 * values, rows.inputs.take(block).values)

    def _count(self, names: tuple[str, ...], n_rows: int) -> None:
        if names != self.names:
            raise InputError(
                f"Row {self._n_given} has other features than row 0, so the rows cannot be summarised "
                "together. Plot them one by one."
            )
        self._n_given += n_rows

    def _tallies_of(self, row: Explanation, is_first: bool) -> Iterator[_Tally]:
        keys: dict[Hashable, str] = {}
        if row.output in self._tallies or len(self._tallies) < _MOST_OUTPUTS:
            keys[row.output] = row.output
        scale, is_class, _ = row.output.partition(" of class ")
        # Format version 1 recorded no outcome.
        if is_class and is_first and row.outcome in (None, row.target):
            keys[scale, row.classes[:1]] = _OWN_CLASS
        for key, output in keys.items():
            if key not in self._tallies:
                self._tallies[key] = _Tally(output)
            yield self._tallies[key]

    def importance(self) -> tuple[Floats, Floats, Floats]:
        """The mean absolute attribution of each feature, and the two ends of its interval.

        Noise makes small absolute values look larger, so the lower end allows for that too.
        """
        shown = self._shown
        mean = shown.sizes.mean
        half = (
            shown.sample[0][1]
            if len(self) == 1
            else np.hypot(shown.sizes.half_width(self.confidence), shown.common.mean)
        )
        return mean, np.maximum(mean - half - shown.inflation.mean, 0), mean + half

    def order(self) -> Ints:
        return np.argsort(-self.importance()[0], kind="stable")

    def sample(self, feature: int) -> tuple[Floats, Floats, list[Any]]:
        """The sampled rows' attributions, half widths and own values for one feature."""
        values, widths, cells = ([row[part][feature] for row in self._shown.sample] for part in range(3))
        return np.array(values), np.array(widths), cells


class WordOverview(Overview):
    """Texts summarised by word, whatever its case and place. Memory grows only with the vocabulary.

    A word's attribution in a text is the sum over its occurrences, and 0 where it does not occur. So its
    importance grows with how often it occurs as well as with how much it does there.
    """

    def __init__(self, names: tuple[str, ...], confidence: float) -> None:
        super().__init__(names, confidence)
        # For each output and word, sums over texts: of 1, the attribution, its size, its square, its
        # inflation and its half width.
        self._sums = defaultdict[_Tally, dict[str, Floats]](dict)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._sums[self._shown])

    def add(self, *targets: Explanation) -> None:
        if not isinstance(layout := targets[0].layout, TextLayout):
            raise InputError(f"Row {self._n_given} is no text, unlike row 0. Summarise the texts apart.")
        self._n_given += 1
        places = defaultdict[str, list[int]](list)
        for j, part in enumerate(layout.parts):
            places[part.lower()].append(j)
        for row in targets:
            for tally in self._tallies_of(row, is_first=row is targets[0]):
                tally.sizes.add(np.empty(0))
                sums, half_widths = self._sums[tally], row.half_width
                for word, members in places.items():
                    # The errors of a word's occurrences are added as if they all pointed one way.
                    value, error, half = (
                        one[members].sum() for one in (row.values, row.standard_error, half_widths)
                    )
                    inflation = _FOLD * error * (abs(value) < 3 * error)
                    sums[word] = sums.get(word, 0) + np.array(
                        [1, value, abs(value), value**2, inflation, half]
                    )

    def importance(self) -> tuple[Floats, Floats, Floats]:
        n, (_, _, sizes, squares, inflation, half) = len(self), self._columns()
        mean = sizes / n
        if n > 1:
            half = quantile(self.confidence, n - 1) * np.sqrt(np.maximum(squares / n - mean**2, 0) / (n - 1))
        return mean, np.maximum(mean - half - inflation / n, 0), mean + half

    def where_present(self) -> tuple[Ints, Floats]:
        """For each word: the number of texts in which it has a value, and its mean attribution in those."""
        counts, values = self._columns()[:2]
        return counts.astype(np.int64), values / counts

    def _columns(self) -> Floats:
        return np.array(list(self._sums[self._shown].values())).reshape(-1, 6).T
