"""Does the output always move the expected way when one feature rises?"""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import bdtrc

from surewhy.arguments import Seed, check_between, seed_from
from surewhy.arrays import Bools, Floats, Ints
from surewhy.audit.outcomes import Outcomes
from surewhy.audit.sample import (
    Sample,
    audit_budget,
    audited_target,
    check_varies,
    one_column,
    read_sample,
    record_of,
)
from surewhy.decision import Decision
from surewhy.errors import InputError, listing, unknown
from surewhy.models.adapters import adapt
from surewhy.models.decision_rule import missing_decision
from surewhy.models.evaluator import Evaluator, take_columns
from surewhy.models.model import output_in_words
from surewhy.results.audits.monotone import MonotoneAudit, Monotonicity, Violation
from surewhy.results.audits.summary import Interval
from surewhy.results.rows import RowIds, row_label
from surewhy.statistics.rates import rate_interval
from surewhy.statistics.recourse_means import LogMean

_GRID = 48  # values tried in each row
_FEWEST_ROWS, _MOST_ROWS = 100, 2_000
_CELLS_AT_ONCE = 2**22
_ROUNDING = 2e-6  # of the output's size: some steps in single precision
_REPEATED_ROWS, _REPEATS, _ALPHA = 256, 32, 1e-4  # for a random model
_EXAMPLES = 3
_WORDS = ("helps", "hurts")


def monotone(
    model: Any,
    inputs: Any,
    directions: Mapping[Any, Any],
    *,
    target: Any = None,
    decision: Decision | None = None,
    tolerance: float = 0.0,
    budget: int | None = None,
    confidence: float = 0.95,
    rng: Seed = 0,
    batch_size: int | None = None,
) -> MonotoneAudit:
    """Look for real rows in which changing one feature, and nothing else, moves the output the wrong way.

    Each row is tried at up to 48 of the values that the feature takes in `inputs`, and at the next value
    above and below its own. A violation is a pair of the model's own answers, so it is proof; one between
    the values tried can be missed. Intervals treat the rows as a random sample.

    Args:
        model, inputs: As in `explain`. A column that the model was not fitted on is kept from it.
        directions: For each column, +1 if the output must never fall as it rises, or -1 if it must never
            rise. "helps" and "hurts" say the same of the favourable outcome, and need a decision. For a
            category, list its levels from the one that should give the lowest output.
        target: The class or output that +1 and -1 speak of. The default is the one that `decision` names,
            or else the second of two classes.
        decision: With it, the audit also counts the rows whose outcome turns the wrong way.
        tolerance: A wrong move of at most this size does not count. Rounding never does.
        budget: About how many model inputs to spend. It pays for 100 to 2,000 random rows. The default
            is 500,000, or 20,000 for a `Remote`.

    >>> rows = np.random.default_rng(0).normal(size=(200, 2))
    >>> monotone(lambda x: x[:, 0] - x[:, 1] ** 2, rows, {0: +1, 1: -1})
    MonotoneAudit(verdict='flagged', feature='x1')
    """
    target, confidence = audited_target(target, decision), check_between("confidence", confidence, 0, 1)
    tolerance = 0.0 if tolerance == 0 else check_between("tolerance", tolerance)
    seed, model = seed_from(rng), adapt(model, batch_size)
    budget = audit_budget(model, budget)
    if not isinstance(directions, Mapping) or not directions:
        raise TypeError(
            f"directions must map columns to +1 or -1, as in {{'debt': +1}}, not be {directions!r}."
        )
    sample = read_sample(model, inputs, None, None, "inputs")
    orders = [_Order.read(sample, name, direction) for name, direction in directions.items()]
    count = int(np.clip(budget // (_GRID * len(orders)), _FEWEST_ROWS, _MOST_ROWS))
    places = np.sort(np.random.default_rng(seed).permutation(len(sample.rows))[:count])

    evaluator, rows = Evaluator(model), sample.rows[places]
    evaluator.n_inputs += sample.n_guarded
    outputs = evaluator.on_rows(sample.schema, rows)
    if len(rows) > 1:
        check_varies(outputs)
    if target is None and (outputs.shape[1] > 2 or (outputs.shape[1] == 2 and evaluator.model.is_numeric)):
        raise InputError(f"The model has {outputs.shape[1]} outputs. Name one as target, or give a decision.")
    column = one_column(evaluator.model, target, outputs)
    outcomes = Outcomes.read(decision, evaluator, sample.schema, rows, outputs) if decision else None
    favours = _favours(outcomes, column, outputs.shape[1])
    if not favours and any(order.of_outcome for order in orders):
        message = (
            "'helps' and 'hurts' need a decision under which more, or less, of the output is always better."
        )
        raise missing_decision(message, evaluator.model, outputs)

    own, ids = outputs[:, column], RowIds.of(inputs, len(sample.rows))
    rounding = _ROUNDING * np.abs(own).max()
    again = take_columns(evaluator.on_rows(sample.schema, rows[:_REPEATED_ROWS]), np.array([column]))[:, 0]
    trial = _Trial(
        evaluator,
        sample,
        rows,
        own,
        column,
        max(tolerance, rounding),
        bool((np.abs(again - own[:_REPEATED_ROWS]) > rounding).any()),
    )
    labels = [row_label(ids.values[i] if ids.values else i, ids.names) for i in places.tolist()]
    found = [trial.of(order, favours, outcomes, labels, confidence, len(orders)) for order in orders]
    return MonotoneAudit(
        features=tuple(sorted(found, key=lambda one: -one.share.value * one.size.value)),
        output=output_in_words(evaluator.model, column),
        output_spread=float(own.std()),
        is_random=trial.is_random,
        confidence=confidence,
        n_rows=len(rows),
        seed=seed,
        decision=decision,
        **record_of(evaluator, sample.schema, rows, outputs),
    )


def _favours(outcomes: Outcomes | None, column: int, width: int) -> int:
    """+1 if more of the output is always better, -1 if less is, and otherwise 0."""
    if outcomes is None or outcomes.rule.whole_labels:
        return 0
    rule = outcomes.rule
    sign = -1 if rule.names_adverse else 1
    if rule.label is None:
        sign = int(np.isinf(rule.high)) - int(np.isinf(rule.low))
    sign = -sign if rule.complement else sign
    return sign if rule.column == column else -sign * (width == 2)


@dataclass(frozen=True)
class _Order:
    """A column's values from the lowest to the highest, and which way the output should go along them."""

    column: int
    codes: Floats
    ranks: Ints  # of each row's value among `codes`; -1 if it has no place
    sign: int
    of_outcome: bool  # the sign is that of the favourable outcome

    @classmethod
    def read(cls, sample: Sample, name: Any, direction: Any) -> "_Order":
        j, argument = sample.schema.index(name, "directions"), f"directions[{name!r}]"
        column, own = sample.schema.columns[j], sample.rows[:, j]
        is_list, is_word = (
            isinstance(direction, list | tuple),
            isinstance(direction, str) and direction in _WORDS,
        )
        if not (is_list or is_word or (isinstance(direction, Real) and direction in (1, -1))):
            raise InputError(
                f"{argument} is {direction!r}. Give +1, -1, 'helps', 'hurts' or a list of levels."
            )
        present = {column.value(code): code for code in np.unique(own[~np.isnan(own)]).tolist()}
        present.pop(None, None)
        dtype = getattr(sample.schema.stores[j], "dtype", None)
        if is_list:
            spelt = {str(value): value for value in present}
            for level in (level for level in direction if level not in present and str(level) not in spelt):
                raise unknown(argument, level, present)
            levels = list(dict.fromkeys(spelt.get(str(level), level) for level in direction))
        elif getattr(dtype, "ordered", False):
            levels = [level for level in dtype.categories if level in present]  # type: ignore[union-attr]
        elif any(isinstance(value, str) for value in present):
            raise InputError(
                f"{column.name!r} holds categories that have no order: {listing(present, 4)}. As its "
                "direction, list them from the one that should give the lowest output."
            )
        else:
            levels = sorted(present)
        if len(levels) < 2:
            raise InputError(
                f"{argument}: the rows hold under two of its values. Give rows in which it varies."
            )
        rank_of = {present[level]: rank for rank, level in enumerate(levels)}
        ranks = np.array([rank_of.get(code, -1) for code in own.tolist()])
        return cls(
            j,
            np.array(list(rank_of)),
            ranks,
            -1 if not is_list and direction in (-1, "hurts") else 1,
            is_word,
        )

    def tried(self, own: Floats) -> tuple[Ints, Ints]:
        """The ranks of these codes, and (rows, values) ranks to try in place of each."""
        sorter = np.argsort(self.codes)
        ranks = sorter[self.codes.searchsorted(own, sorter=sorter) % len(sorter)]
        ranks = np.where(self.codes[ranks] == own, ranks, -1)
        if len(self.codes) <= _GRID:
            return ranks, np.tile(np.arange(len(self.codes)), (len(own), 1))
        grid = np.unique(np.quantile(self.ranks[self.ranks >= 0], np.linspace(0, 1, _GRID), method="nearest"))
        beside = np.clip(ranks[:, None] + [-1, 1], 0, len(self.codes) - 1)
        return ranks, np.hstack([np.tile(grid, (len(own), 1)), beside])


@dataclass(frozen=True)
class _Trial:
    evaluator: Evaluator
    sample: Sample
    rows: Floats
    outputs: Floats
    column: int
    tolerance: float
    is_random: bool

    def of(
        self,
        order: _Order,
        favours: int,
        outcomes: Outcomes | None,
        labels: list[str],
        confidence: float,
        n_tests: int,
    ) -> Monotonicity:
        sign, described = (
            order.sign * (favours if order.of_outcome else 1),
            self.sample.schema.columns[order.column],
        )
        ranks, tried = order.tried(self.rows[:, order.column])
        rows = np.flatnonzero(ranks >= 0)
        if not len(rows):
            raise InputError(f"{described.name!r} is missing in all the rows drawn. Give rows that have it.")
        codes, expected = order.codes[tried[rows]], sign * np.sign(tried[rows] - ranks[rows, None])
        before = self.outputs[rows]
        after = self._outputs(np.repeat(rows, codes.shape[1]), order.column, codes.ravel()).reshape(
            codes.shape
        )
        worst = (np.arange(len(rows)), (expected * (before[:, None] - after)).argmax(axis=1))
        codes, expected, after = codes[worst], expected[worst], after[worst]
        wrong = expected * (before - after) > self.tolerance
        if self.is_random and wrong.any():
            means, wrong[wrong.copy()] = self._confirm(
                rows[wrong], order.column, codes[wrong], expected[wrong], n_tests
            )
            before[wrong], after[wrong] = means
        sizes, turned = np.abs(after - before) * wrong, np.zeros(len(rows), dtype=bool)
        if outcomes is not None and wrong.any() and not self.is_random:
            changed = self._changed(rows[wrong], order.column, codes[wrong])
            turned[wrong] = outcomes(changed) != outcomes.of_real_rows[rows[wrong]]
        examples = [i for i in np.lexsort([-sizes, ~turned])[:_EXAMPLES].tolist() if wrong[i]]

        def share(flags: Bools) -> Interval:
            return Interval(*rate_interval(int(flags.sum()), len(flags), confidence))

        return Monotonicity(
            feature=described.name,
            direction=sign,
            n_rows=len(rows),
            share=share(wrong),
            size=Interval(*LogMean.of(sizes[wrong], 0).interval(confidence))
            if wrong.any()
            else Interval(0, 0, 0),
            largest=float(sizes.max()),
            turned=None if outcomes is None or self.is_random else share(turned),
            examples=tuple(
                Violation(
                    labels[rows[i]],
                    described.value(self.rows[rows[i], order.column]),
                    described.value(codes[i]),
                    float(before[i]),
                    float(after[i]),
                    ("adverse" if outcomes.of_real_rows[rows[i]] else "favourable")
                    if outcomes and turned[i]
                    else None,
                )
                for i in examples
            ),
        )

    def _changed(self, rows: Ints, column: int, codes: Floats) -> Floats:
        changed = self.rows[rows]
        changed[:, column] = codes
        return changed

    def _outputs(self, rows: Ints, column: int, codes: Floats) -> Floats:
        step, wanted = max(_CELLS_AT_ONCE // self.rows.shape[1], 1), np.array([self.column])
        batches = (
            self._changed(rows[i : i + step], column, codes[i : i + step]) for i in range(0, len(rows), step)
        )
        return np.vstack(
            [take_columns(self.evaluator.on_rows(self.sample.schema, one), wanted) for one in batches]
        )[:, 0]

    def _confirm(
        self, rows: Ints, column: int, codes: Floats, expected: Ints, n_tests: int
    ) -> tuple[Floats, Bools]:
        """A sign test on fresh answers. Returns the sure rows' mean outputs before and after, and which."""
        before, after = (
            self._outputs(np.repeat(rows, _REPEATS), column, np.repeat(one, _REPEATS)).reshape(len(rows), -1)
            for one in (self.rows[rows, column], codes)
        )
        moves = expected[:, None] * (before - after)
        against, untied = (moves > self.tolerance).sum(axis=1), (moves != 0).sum(axis=1)
        sure = (against > 0) & (bdtrc(against - 1, untied, 0.5) <= _ALPHA / (len(rows) * n_tests))
        return np.array([before[sure].mean(axis=1), after[sure].mean(axis=1)]), sure
