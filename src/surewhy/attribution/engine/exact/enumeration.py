"""Values from the model's answers for every coalition against every background row, for small problems."""

import math
from functools import cache
from typing import Self

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.attribution.engine.background_outputs import ScoredBackground
from surewhy.attribution.engine.exact.solution import Solution
from surewhy.attribution.engine.links import apply_link, count_clipped, variance_of
from surewhy.attribution.engine.repeats import FINE_REPEATS
from surewhy.attribution.engine.request import Request
from surewhy.attribution.engine.rounds import CHEAP_TO_ENUMERATE
from surewhy.attribution.estimators.shapley import Shapley
from surewhy.attribution.maskers.table import BoundTable
from surewhy.attribution.reading.answers import Answers
from surewhy.models.evaluator import Evaluator
from surewhy.results.explanation import Route
from surewhy.statistics.repeated_outputs import COARSE_REPEATS, differ, evenly, is_coarse, worth_repeating
from surewhy.tables.columns import same_codes
from surewhy.workers import count_workers

_MOST_OUTPUTS = 32  # with more, the answers would take too much memory
_BLOCK_ROWS = 256
_WITNESSES = 200  # mixes of a block, among which some are asked again


class Enumeration:
    """A `Solver`, for a model that has shown no randomness."""

    route: Route = "calls"
    n_checked = 0

    def __init__(self, request: Request, bound: BoundTable, scored: ScoredBackground) -> None:
        self._bound, self._scored, self._link = bound, scored, request.link
        self.n_ranked = len(bound.donors)
        self._donors, copies = bound.background.distinct
        weights = bound.donors.weights
        self._shares = copies * (1 if weights is None else weights[self._donors]) / len(bound.background)
        self.workers = 1 if len(bound) == 1 else count_workers(request.options.n_jobs)

    @classmethod
    def of(cls, request: Request, bound: BoundTable) -> Self | None:
        options, scored, n_mixes = request.options, request.scored, 2 ** len(bound.donors) - 2
        assert scored is not None
        if not (
            isinstance(options.method, Shapley)
            and (options.is_default or (options.letter and not options.budget))
        ):
            return None
        if scored.model.returns_labels or scored.outputs.shape[1] > _MOST_OUTPUTS or bound.donors.left_out:
            return None
        if n_mixes > CHEAP_TO_ENUMERATE or n_mixes * len(bound.background.distinct[0]) > CHEAP_TO_ENUMERATE:
            return None
        return (
            None
            if scored.repeated and differ(*scored.repeated, scored.outputs).any()
            else cls(request, bound, scored)
        )

    def blocks(self) -> list[slice]:
        n = len(self._bound)
        step = _BLOCK_ROWS if self.workers == 1 else min(_BLOCK_ROWS, math.ceil(n / (4 * self.workers)))
        return [slice(start, start + step) for start in range(0, n, step)]

    def solve(self, block: Answers, columns: Ints) -> Solution:
        bound, evaluator, background = block.bound, Evaluator(self._scored.model), self._scored.outputs
        step = max(evaluator.capacity(bound.input_bytes) // (2 ** len(bound.donors) * len(self._donors)), 1)
        parts, witnesses = [], []
        for rows in (slice(start, start + step) for start in range(0, len(bound), step)):
            mixes, places, counts = self._mixes(bound.among(rows))
            kept = evenly(len(mixes), min(len(mixes), max(_WITNESSES * step // len(bound), step), _WITNESSES))
            witness = mixes[kept]
            outputs = evaluator.on_rows(bound.schema, mixes, may_overwrite=True)
            witnesses.append((witness, outputs[kept]))
            answers = np.vstack([outputs, block.outputs[rows], background[self._donors]])
            parts.append((*self._values(answers, places, counts, columns[rows]), counts))
        values, bases, n_clipped, counts = map(np.concatenate, zip(*parts, strict=True))
        jitter, n_repeats = self._ask_again(
            evaluator, block, *map(np.concatenate, zip(*witnesses, strict=True))
        )
        predictions = apply_link(self._link, np.take_along_axis(block.outputs, columns, axis=1))
        holds = np.full(len(bound), jitter is None)
        return Solution(values, predictions, bases, n_clipped, 1 + counts + n_repeats, holds, jitter)

    def _values(
        self, answers: Floats, places: Ints, counts: Ints, columns: Ints
    ) -> tuple[Floats, Floats, Ints]:
        """Some rows' values, base values and numbers of clipped outputs, by target."""
        values = np.empty((*columns.shape, len(self._bound.donors)))
        bases, n_clipped = np.empty(columns.shape), np.zeros_like(columns)
        for column in set(columns.ravel().tolist()):
            at = rows, _ = np.nonzero(columns == column)
            worth = (apply_link(self._link, answers[:, column])[places] * self._shares).sum(axis=2)[rows]
            values[at], bases[at] = _shapley_values(worth), worth[:, 0]
            if self._link == "logit":
                row_of = np.append(np.arange(len(counts)).repeat(counts), np.arange(len(counts)))
                own = np.bincount(row_of, count_clipped(self._link, answers[None, : len(row_of), column]))
                n_clipped[at] = own[rows] + count_clipped(self._link, self._scored.outputs[:, [column]])
        return values, bases, n_clipped

    def _mixes(self, bound: BoundTable) -> tuple[Floats, Ints, Ints]:
        """The mixes to ask about, (rows, coalitions, donors) places among the answers, and each row's count.

        A coalition counts only by the features in which the two rows differ. With all of those it is the
        input, and with none the donor. Their answers come after those of the mixes.
        """
        donors, (n, width), m = bound.donors, bound.rows.shape, len(self._donors)
        coalitions = np.arange(2 ** len(donors))
        bits, absent = 1 << donors.of_column, donors.codes[self._donors]
        differing = np.bitwise_or.reduce(~same_codes(bound.rows[:, None], absent) * bits, axis=2)[:, None]
        # Broadcasting over whole lines of donors is several times faster than over single rows.
        keep = np.tile((coalitions[1:-1, None] & bits) > 0, m)
        codes = np.where(keep, np.tile(bound.rows, m)[:, None], absent.ravel()).reshape(-1, width)
        places = np.empty((n, len(coalitions), m), np.intp)
        if (differing == coalitions[-1]).all():
            places[:, 1:-1] = np.arange(len(codes)).reshape(n, -1, m)
            places[:, 0], places[:, -1] = len(codes) + n + np.arange(m), len(codes) + np.arange(n)[:, None]
            return codes, places, np.full(n, len(codes) // n)
        counted = coalitions[:, None] & differing
        is_new = (counted == coalitions[:, None]) & (counted > 0) & (counted < differing)
        codes, numbers = codes[is_new[:, 1:-1].ravel()], is_new.cumsum().reshape(is_new.shape) - 1
        places = np.where(
            counted == 0, len(codes) + n + np.arange(m), np.take_along_axis(numbers, counted, axis=1)
        )
        places = np.where(counted == differing, len(codes) + np.arange(n)[:, None, None], places)
        return codes, places, is_new.sum(axis=(1, 2))

    def _ask_again(
        self, evaluator: Evaluator, block: Answers, mixes: Floats, outputs: Floats
    ) -> tuple[Floats | None, int]:
        """Each input, and its share of mixes. Returns any noise, and the model inputs for one row."""
        due = COARSE_REPEATS if len(outputs) and is_coarse(outputs) else FINE_REPEATS
        share = math.ceil(due / len(self._bound)) * bool(len(outputs))
        chosen = worth_repeating(outputs, share * len(block.bound))
        first = np.vstack([block.outputs, outputs[chosen]])
        again = evaluator.on_rows(block.bound.schema, np.vstack([block.bound.rows, mixes[chosen]]))
        if not (is_random := differ(first, again, self._scored.outputs)).any():
            return None, 1 + share
        return variance_of(self._link, first, again, self._scored.outputs) * is_random, 1 + share


def _shapley_values(worth: Floats) -> Floats:
    """From (rows, coalitions) worths. A feature that changes nothing gets exactly 0."""
    without, with_it, weights = _marginal_contributions(worth.shape[1].bit_length() - 1)
    return ((worth.take(with_it, axis=1) - worth.take(without, axis=1)) * weights).sum(axis=2)


@cache
def _marginal_contributions(d: int) -> tuple[Ints, Ints, Floats]:
    """Per feature, the coalitions without it, the same with it, and Shapley's weight for each."""
    coalitions, bits = np.arange(2**d), 1 << np.arange(d)
    without = np.array([coalitions[coalitions & bit == 0] for bit in bits])
    by_size = np.array([1 / (d * math.comb(d - 1, size)) for size in range(d)])
    return without, without | bits[:, None], by_size[np.bitwise_count(without)]
