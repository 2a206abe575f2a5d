"""Screen one input: spend some calls on the search, and the others on the values of what it found."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.background import Background
from surewhy.attribution.engine.links import apply_link
from surewhy.attribution.engine.repeats import FINE_REPEATS, ask_targets
from surewhy.attribution.engine.request import Finished, MaskTask, Request
from surewhy.attribution.engine.stopping import StoppingRule
from surewhy.attribution.estimators.estimator import Problem
from surewhy.attribution.estimators.screen import Screen
from surewhy.attribution.estimators.sparse_search.search import SparseSearch
from surewhy.attribution.maskers.masker import Instance
from surewhy.attribution.maskers.text_units import split
from surewhy.attribution.perturbations import Perturbations
from surewhy.errors import InputError
from surewhy.formatting import counted
from surewhy.results.explanation import REST, Explanation, Screening
from surewhy.results.explanations import Journal
from surewhy.results.layouts import ArrayLayout, ImageLayout, Layout, TextLayout
from surewhy.statistics.repeated_outputs import is_coarse

Sampler = Callable[[Request, Instance, Journal, int], MaskTask[Finished]]

_DEFAULT_CAP = 990  # model inputs, unless a budget or a precision is given
_MOST_FOUND, _RUNNERS_UP = 8, 3  # per target; `top` may ask for more
_LEAST_CHANCE, _LEAST_SHARE = 0.3, 0.05  # for a part to be worth valuing; the share is of the largest value
_LEAST_ROUND, _ROUND_GROWTH = 4, 8  # a round adds an eighth to the masks so far
_GENEROUS = 3  # times the planned search, beyond which even a large budget is not spent on it
_FEWEST_FOR_TWO_LEVELS = _MOST_WORDS_VALUED = 100
_BEYOND_CERTAIN = 1.01  # keeps log-odds finite, and rounding near a probability of 1 small
_LONGEST_SENTENCE = 40  # parts; a longer one is searched in runs


def screen_input(
    request: Request,
    instance: Instance,
    row: int,
    opened: tuple[Journal, int],
    sample: Sampler,
    earlier: tuple[Explanation, ...] | None,
) -> MaskTask[Finished]:
    """`opened` is the journal and the model inputs spent so far. `sample` values the features it is given."""
    journal, spent = opened
    options, n_parts = request.options, len(instance.names)
    if (background := request.bound.background) is not None and len(background) > 1:
        raise InputError(
            f'method="screen" needs one baseline, but the background has {len(background):,} rows. '
            'Give one row, or use method="shapley" with top.'
        )
    if earlier is None:
        finder = _Finder(request, instance, journal, spent)
        found, top = (yield from finder.run()), options.top
        screenings = [Screening(found, n_parts, finder.spent - spent, one) for one in finder.runners_up]
        spent, journal = finder.spent, journal.emptied()
    else:
        screenings, top = [one.screening for one in earlier if one.screening], earlier[0].top
        found = screenings[0].found
    unlimited = options.within is not None or options.budget is not None
    request = replace(request, options=replace(options, top=None), cap=None if unlimited else _DEFAULT_CAP)
    players = np.full(n_parts, len(found))
    players[found] = np.arange(len(found))
    grouped = _grouped(request, instance, found, players)
    targets, journal = yield from _by_part(sample(request, grouped, journal, spent), players)
    conditions = request.bound.conditions(row, None)
    shown = (*(conditions[j] for j in found), f"{REST} ({counted(n_parts - len(found), 'part')})")
    return tuple(
        replace(one, conditions=shown[: len(one.values)], screening=screening, top=top)
        for one, screening in zip(targets, screenings, strict=True)
    ), journal


def screening_cost(instance: Instance, options: StoppingRule) -> tuple[int, int]:
    """The least and the likely model inputs, for a dry run."""
    n_parts, by_sentence, budget = len(instance.names), _sentences(instance.layout), options.budget
    n_units, n_found = n_parts if by_sentence is None else by_sentence[-1] + 1, options.top or 2
    least = min(_planned(1, n_units), _valuing_cost(n_parts)[0], (budget or _DEFAULT_CAP) // 3)
    likely = _planned(n_found, n_units) * (_GENEROUS if budget else 1) + _valuing_cost(n_found + 1)[1]
    if by_sentence is not None:
        likely += _planned(n_found, _MOST_WORDS_VALUED) if options.top else 2 * _MOST_WORDS_VALUED
    if budget and not options.top and _least_for_all(n_parts) <= budget:
        likely = budget
    return least, min(likely, budget or _DEFAULT_CAP, 2 ** min(n_parts, 20))


def _by_part(task: MaskTask[Finished], players: Ints) -> MaskTask[Finished]:
    """Run a task of the small game, with each of its masks spread over the parts."""
    try:
        asked = next(task)
        while True:
            asked = task.send((yield Perturbations(asked.keep[:, players], asked.donors)))
    except StopIteration as finished:
        return finished.value


def _grouped(request: Request, instance: Instance, found: Ints, players: Ints) -> Instance:
    n_others, varies = len(players) - len(found), _varying(request, instance)
    if not n_others:
        return instance
    is_table, unordered = request.bound.background is not None, np.zeros(len(found) + 1, bool)
    return Instance(
        (*(instance.names[j] for j in found), REST),
        (*(instance.values[j] for j in found), counted(n_others, "part")),
        instance.key,
        np.minimum(np.bincount(players, varies), 1),
        _grouped_layout(instance.layout, found, players),
        Background(np.zeros((1, len(unordered))), unordered, unordered) if is_table else None,
    )


def _grouped_layout(layout: Layout | None, found: Ints, players: Ints) -> Layout | None:
    if isinstance(layout, TextLayout):
        return replace(layout, spans=layout.spans[found])
    if isinstance(layout, ImageLayout):
        return replace(layout, segments=players.astype(layout.segments.dtype)[layout.segments])
    return ArrayLayout(players[layout.groups]) if isinstance(layout, ArrayLayout) else None


def _varying(request: Request, instance: Instance) -> Bools:
    background = instance.background or request.bound.background
    return replace(
        _blank_problem(len(instance.names)), background=background, row=instance.codes
    ).varying_features()


def _blank_problem(n_features: int) -> Problem:
    return Problem(n_features, np.ones(1), np.zeros((1, 1)), np.zeros(1), np.random.default_rng(0))


@cache
def _valuing_cost(n_players: int) -> tuple[int, int]:
    """The fewest model inputs that value so many players, and those that value them well."""
    estimator = Screen().start(_blank_problem(n_players))
    return int(min(estimator.least, estimator.exact_cost)), int(min(estimator.opening, estimator.exact_cost))


def _least_for_all(n_players: int) -> int:
    """From this many model inputs on, valuing every player is a better use of them than a search."""
    return min(_valuing_cost(n_players)[1], max(4 * n_players, 60))


def _planned(n_found: float, n_units: int) -> int:
    """Telling k of d units apart takes about k log2(d) bits. Noisy answers give about half a bit each."""
    return 8 + math.ceil(2 * (n_found + 1) * math.log2(max(n_units, 2)))


class _Finder:
    """Decides how long to search, and which parts to value."""

    def __init__(self, request: Request, instance: Instance, journal: Journal, spent: int) -> None:
        self.request, self.instance, self.journal, self.spent = request, instance, journal, spent
        options, self._varies = request.options, _varying(request, instance)
        assert isinstance(options.method, Screen)
        self._top, self._raising = options.top, options.method.raising
        self._cap = options.budget - request.reserved if options.budget else math.inf
        if np.any(journal.jitter):  # one repeat has shown noise, and cannot tell its size
            self._cap -= FINE_REPEATS
        self._available = self._cap - spent
        self.runners_up: list[tuple[int, ...]] = [()] * len(journal.columns)

    def run(self) -> MaskTask[Ints]:
        """The positions of the parts to value, in rising order."""
        varying = np.flatnonzero(self._varies)
        if len(varying) <= (self._top or 1) or self._can_value_all(len(varying), _planned(2, len(varying))):
            return varying if len(varying) else np.arange(len(self._varies))[:1]
        self._check_budget(len(varying))
        by_sentence = _sentences(self.instance.layout)
        units = np.unique(np.where(self._varies, np.arange(len(self._varies)), -1), return_inverse=True)[1]
        search, eligible = self._start(units if by_sentence is None else by_sentence), self._varies
        if by_sentence is not None:
            yield from self._search(search, np.ones(by_sentence[-1] + 1, bool), self._available / 2)
            eligible = np.isin(by_sentence, self._leading_sentences(search, by_sentence))
            if eligible.sum() <= _MOST_WORDS_VALUED and self._can_value_all(eligible.sum() + 1, math.inf):
                return np.flatnonzero(eligible)
            units = np.cumsum(np.append(0, (np.diff(by_sentence) > 0) | eligible[1:]))
            search.regroup(units)
        choosable = np.bincount(units, eligible) > 0
        yield from self._search(search, choosable, math.inf)
        chosen = self._leading(search, choosable, self._top)
        while len(chosen) > 1 and self._least_for(len(chosen)) > self._room_for_values(
            self._cap - self.spent
        ):
            chosen = chosen[:-1]
        choosable[chosen] = False
        members = np.unique(units, return_index=True)[1]
        ranked = self._ranked(search, choosable, _RUNNERS_UP)[0]
        self.runners_up = [tuple(one) for one in members[ranked].tolist()]
        return np.flatnonzero(np.isin(units, chosen))

    def _can_value_all(self, n_players: int, unasked: float) -> bool:
        """`unasked` is what may be spent without a budget."""
        left = self._cap - self.spent if self.request.options.budget else unasked
        return self._top is None and _least_for_all(n_players) <= left

    def _check_budget(self, n_parts: int) -> None:
        n_found = self._top or 1
        least = math.ceil(math.log2(n_parts)) + 2 * n_found + self._least_for(n_found)
        if (budget := self.request.options.budget) and least > self._available:
            raise InputError(
                f"budget={budget} is too small to find {n_found} of {n_parts:,} "
                f"parts. The least budget that would do is {budget + least - self._available}."
            )

    def _start(self, units: Ints) -> SparseSearch:
        request, journal = self.request, self.journal
        baseline = journal.baseline
        if request.scored is not None:
            baseline = request.scored.for_targets(journal.columns, request.link).raw
        assert baseline is not None
        ends = self._scaled(np.vstack([journal.repeats[:1], baseline]))
        hints = np.ones((ends.shape[1], len(units))) if self.instance.hints is None else self.instance.hints
        return SparseSearch(
            units, ends, hints, np.random.default_rng([request.options.rng, self.instance.key, 1])
        )

    def _scaled(self, outputs: Floats) -> Floats:
        """A log-probability saturates at 0, which hides a second source. Its log-odds do so far less."""
        if self.request.evaluator.model.scale == "log-probability":
            return outputs - np.log(_BEYOND_CERTAIN - np.exp(np.minimum(outputs, 0)))
        return apply_link(self.request.link, outputs)

    def _search(self, search: SparseSearch, choosable: Bools, most: float) -> MaskTask[None]:
        start, n_targets = self.spent, len(self.journal.columns)
        generosity = _GENEROUS if self.request.options.budget else 1
        while True:
            n_found = len(self._leading(search, choosable, self._top))
            wanted = generosity * _planned(n_found / n_targets + math.log2(n_targets), choosable.sum())
            left = self._cap - self.spent - self._held_back(n_found, search.outputs)
            to_go = min(min(wanted, most) - (self.spent - start), left)
            if (count := int(min(to_go, max(len(search.outputs) // _ROUND_GROWTH, _LEAST_ROUND)))) <= 0:
                return
            donors = None if self.request.scored is None else np.zeros(count, int)
            outputs = yield from ask_targets(Perturbations(search.propose(count), donors), self.journal)
            search.update(self._scaled(outputs))
            self.spent += count

    def _least_for(self, n_found: int) -> int:
        return _valuing_cost(n_found + 1)[0]

    def _room_for_values(self, left: float) -> float:
        """Beyond the parts that were asked for, values must not crowd out the search."""
        return min(left, max(self._available / 3, self._least_for(self._top or 1)))

    def _held_back(self, n_found: int, outputs: Floats) -> float:
        """The part of the budget that the search must leave."""
        if not self.request.options.budget:
            return 0
        while n_found > 1 and self._least_for(n_found) > self._room_for_values(self._available):
            n_found -= 1
        least, well = _valuing_cost(n_found + 1)
        # Labels agree by chance, so it takes repeats to learn whether they are random.
        repeats = is_coarse(outputs) * (self._available // 16)
        return max(least, min(well, self._available // 2)) + repeats

    def _leading(self, search: SparseSearch, choosable: Bools, top: int | None) -> Ints:
        """Units by falling importance: each target's `top`, or else those that seem to matter to it."""
        order, shares, chances = self._ranked(search, choosable, top or _MOST_FOUND)
        matters = (shares >= _LEAST_SHARE) & (chances >= _LEAST_CHANCE) | bool(top)
        matters[:, 0] = True
        return np.array(list(dict.fromkeys(order.T[matters.T].tolist())))

    def _ranked(self, search: SparseSearch, choosable: Bools, most: int) -> tuple[Ints, Floats, Floats]:
        """(targets, most): the leading units, their values as shares of the largest, and their chances."""
        values, chances = search.values_and_chances()
        largest = np.abs(values[:, choosable]).max(axis=1, keepdims=True, initial=1e-300)
        shares = np.where(choosable, (values if self._raising else np.abs(values)) / largest, -np.inf)
        order = np.argsort(-shares, axis=1, kind="stable")[:, : min(most, choosable.sum())]
        return order, np.take_along_axis(shares, order, axis=1), np.take_along_axis(chances, order, axis=1)

    def _leading_sentences(self, search: SparseSearch, by_sentence: Ints) -> Ints:
        """Those that seem to matter. Each of the `top` words may lie in a sentence of its own."""
        every = np.ones(by_sentence[-1] + 1, bool)
        return np.union1d(self._leading(search, every, None), self._leading(search, every, self._top))


def _sentences(layout: Layout | None) -> Ints | None:
    """Each part's sentence, numbered from 0; or None unless this is a long text of words or smaller parts."""
    if not isinstance(layout, TextLayout) or len(layout.spans) <= _FEWEST_FOR_TWO_LEVELS:
        return None
    starts = [start for start, _ in split(layout.text, "sentences")]
    _, firsts, sentence = np.unique(
        np.searchsorted(starts, layout.spans[:, 0], side="right"), return_index=True, return_inverse=True
    )
    if 3 * len(firsts) > len(sentence):
        return None
    return np.cumsum((np.arange(len(sentence)) - firsts[sentence]) % _LONGEST_SENTENCE == 0) - 1
