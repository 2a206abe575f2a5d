"""`compare`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surewhy.api.comparing.sides import Side, shared_rows
from surewhy.arguments import check_between, check_count
from surewhy.arrays import Bools, Floats, Ints
from surewhy.decision import Decision, check_decision
from surewhy.errors import InputError, listing
from surewhy.results.audits.comparison import Comparison, RowChange, WeightChange
from surewhy.results.audits.summary import Interval
from surewhy.results.overview import inflation
from surewhy.results.reasons import Reasons
from surewhy.results.rows import row_label
from surewhy.statistics.intervals import effective_dof, quantile
from surewhy.statistics.rates import rate_interval


def compare(
    a: Any,
    b: Any,
    *,
    names: Sequence[str] | None = None,
    decision: Decision | None = None,
    k: int = 4,
    confidence: float = 0.95,
) -> Comparison:
    """Say which features changed in weight from `a` to `b`, and whose reasons change.

    A feature's weight is its share of all absolute attribution, so models on different scales can be
    compared. Rows that are in both are paired, by id or else by position and values. Intervals treat the
    rows as a random sample, and allow for the attributions' own sampling error. No model is called.

    Args:
        a, b: Two results of `explain`, of `reasons` or of batch jobs, for tables: of a champion and a
            challenger on the same rows, or of one model on two periods or cohorts.
        names: What to call the two.
        decision: With one, reasons are those for adverse outcomes. The default is the one that each result
            was made with. Without any, a row's reasons are its largest attributions.
        k: How many of each row's reasons count.

    >>> import surewhy as sw
    >>> rows = np.random.default_rng(0).normal(size=(60, 3))
    >>> old, new = (sw.explain(lambda x: x @ w, rows, rows) for w in ([1, 1, 1], [1, 1, 4]))
    >>> compare(old, new).feature
    'x2'
    """
    k, confidence = check_count("k", k), check_between("confidence", confidence, 0, 1)
    if names is not None and (isinstance(names, str) or len(set(names)) != 2 or len(names) != 2):
        raise InputError(
            f"names must be two different texts, as in ('champion', 'challenger'), not {names!r}."
        )
    decision = check_decision(decision)
    sides = Side.read(a, decision, "a"), Side.read(b, decision, "b")
    if (sides[0].letters is None) != (sides[1].letters is None):
        raise InputError("One of a and b holds reasons, and the other attributions. Give two of one kind.")
    if (sides[0].decision is None) != (sides[1].decision is None):
        raise InputError("Only one of a and b was made with a decision. Give decision, for both.")
    for argument, side in zip("ab", sides, strict=True):
        if decision is not None and side.decision != decision:
            raise InputError(f"{argument} holds reasons under {side.decision!r}. Leave decision out.")
        if side.explained.sum() < 2 or not side.values.any():
            raise InputError(
                f"{argument} has under two rows with attributions other than zero. Give more rows."
            )
    k = min([k, *(one.k for one in (a, b) if isinstance(one, Reasons))])
    features, pairs = tuple(dict.fromkeys(sides[0].names + sides[1].names)), shared_rows(*sides)
    if len(features) == len(sides[0].names) + len(sides[1].names):
        raise InputError(
            f"a and b share no feature: {listing(sides[0].names, 3)} against {listing(sides[1].names, 3)}. "
            "Give the columns the same names in both."
        )
    models = [side.model for side in sides]
    first, second = map(str, names or (models if models[0] != models[1] else ("the first", "the second")))
    return Comparison(
        names=(first, second),
        outputs=(sides[0].output, sides[1].output),
        features=tuple(
            sorted(_weights(sides, features, pairs, confidence), key=lambda one: -abs(one.change.value))
        ),
        n_rows=(len(sides[0]), len(sides[1])),
        n_shared=len(pairs[0]),
        k=k,
        **_reasons(sides, features, pairs, k, confidence),
        notes=tuple(_notes(*sides, len(pairs[0]))),
        confidence=confidence,
        fingerprints=(sides[0].fingerprint, sides[1].fingerprint),
        seed=sides[0].seed,
    )


@dataclass(frozen=True)
class _Estimate:
    """One number per feature, with each row's influence on it, and how far noise may have moved it."""

    values: Floats
    influences: Floats  # (rows, features)
    too_high: Floats | float = 0.0
    too_low: Floats | float = 0.0

    @classmethod
    def ratio(
        cls, tops: Floats, bottoms: Floats, too_high: Floats | float = 0.0, too_low: Floats | float = 0.0
    ) -> "_Estimate":
        """Of two sums over the rows. The bounds on noise are those of the sum of `tops`."""
        ratios = tops.sum(axis=0) / bottoms.sum()
        return cls(
            ratios,
            (tops - np.outer(bottoms, ratios)) / bottoms.sum(),
            too_high / bottoms.sum(),
            too_low / bottoms.sum(),
        )

    def less(self, other: "_Estimate", pairs: tuple[Ints, Ints]) -> "_Estimate":
        """`pairs` holds the places of the shared rows, in `other` and in this."""
        own = self.influences.copy()
        own[pairs[1]] -= other.influences[pairs[0]]
        influences = np.vstack([own, -np.delete(other.influences, pairs[0], axis=0)])
        return _Estimate(
            self.values - other.values,
            influences,
            self.too_high + other.too_low,
            self.too_low + other.too_high,
        )

    def intervals(self, confidence: float) -> list[Interval]:
        n, squares = len(self.influences), (self.influences**2).sum(axis=0)
        dof = np.minimum(effective_dof(squares, (self.influences**4).sum(axis=0), n), n - 1)
        reach = quantile(confidence, dof) * np.sqrt(squares * n / (n - 1))
        ends = [self.values, self.values - reach - self.too_high, self.values + reach + self.too_low]
        return [Interval(*one) for one in np.transpose(ends).tolist()]


def _weights(
    sides: tuple[Side, Side], features: tuple[str, ...], pairs: tuple[Ints, Ints], confidence: float
) -> Iterator[WeightChange]:
    weights, sizes, means = [], [], []
    tables = [side.on(features, side.values) for side in sides]
    for side, values in zip(sides, tables, strict=True):
        absolute, counts = np.abs(values), side.explained * 1.0
        errors = side.on(features, side.errors)
        common = side.shares_errors * quantile(confidence, np.inf) * errors.sum(axis=0)
        added, share = inflation(values, errors).sum(axis=0) + common, absolute.sum(axis=0) / absolute.sum()
        # A share is too high if its own size is, or if the others' are too low.
        too_high = (1 - share) * added + share * (common.sum() - common)
        too_low = (1 - share) * common + share * (added.sum() - added)
        weights.append(_Estimate.ratio(absolute, absolute.sum(axis=1), too_high, too_low))
        sizes.append(_Estimate.ratio(absolute, counts, added, common))
        means.append(_Estimate.ratio(values, counts, common, common))
    change = weights[1].less(weights[0], pairs)
    changes, strict = change.intervals(confidence), change.intervals(1 - (1 - confidence) / len(features))
    own = [
        [Interval(w.value, max(w.low, 0), min(w.high, 1)) for w in one.intervals(confidence)]
        for one in weights
    ]
    comparable = sides[0].output == sides[1].output
    of_size, of_mean = (one[1].less(one[0], pairs).intervals(confidence) for one in (sizes, means))

    both = sides[0].explained[pairs[0]] & sides[1].explained[pairs[1]]
    correlations = np.full(len(features), np.nan)
    if both.sum() > 2 and sides[0].target == sides[1].target:
        first, second = (
            table[rows[both]] - table[rows[both]].mean(axis=0)
            for table, rows in zip(tables, pairs, strict=True)
        )
        spreads = np.linalg.norm(first, axis=0) * np.linalg.norm(second, axis=0)
        np.divide(
            (first * second).sum(axis=0), spreads, out=correlations, where=spreads > 1e-12 * spreads.max()
        )
    for j, name in enumerate(features):
        yield WeightChange(
            name,
            (own[0][j], own[1][j]),
            changes[j],
            max(strict[j].low, -strict[j].high) > 1e-9,
            of_size[j] if comparable else None,
            of_mean[j] if comparable else None,
            float(correlations[j]),
        )


def _reasons(
    sides: tuple[Side, Side], features: tuple[str, ...], pairs: tuple[Ints, Ints], k: int, confidence: float
) -> dict[str, Any]:
    multiple = float(quantile(confidence, np.inf))
    a, b = (
        [part[rows] for part in side.reasons(features, k, multiple)]
        for side, rows in zip(sides, pairs, strict=True)
    )
    adverse = [
        np.ones(len(rows), dtype=bool) if side.adverse is None else side.adverse[rows]
        for side, rows in zip(sides, pairs, strict=True)
    ]
    turned, both, decided = adverse[0] != adverse[1], adverse[0] & adverse[1], sides[0].adverse is not None

    def changed(count: int, part: int) -> tuple[Bools, Bools, Bools]:
        """Per row: whether the first `count` reasons differ as estimated, surely, and possibly."""
        differs, settled = (a[0] < count) != (b[0] < count), a[part] & b[part]
        return differs.any(axis=1), (differs & settled).any(axis=1), (differs | ~settled).any(axis=1)

    def share(among: Bools, *flags: Bools) -> Interval | None:
        if not among.any():
            return None
        return Interval(
            *(
                rate_interval(int(one[among].sum()), int(among.sum()), confidence)[end]
                for end, one in enumerate(flags)
            )
        )

    def listed(places: Ints) -> tuple[str, ...]:
        return tuple(features[j] for j in np.argsort(places, kind="stable")[:k] if places[j] < k)

    leader, top = changed(1, 1), changed(k, 2)
    sure, ids = turned | leader[1] | top[1], sides[0].ids
    order = np.lexsort([~leader[1], ~sure, ~turned])
    changes = []
    for i in order[(turned | leader[0] | top[0])[order]].tolist():
        own = ids.values[pairs[0][i]] if ids.values else int(pairs[0][i])
        outcomes = (bool(adverse[0][i]), bool(adverse[1][i])) if decided else None
        changes.append(
            RowChange(
                own, row_label(own, ids.names), (listed(a[0][i]), listed(b[0][i])), outcomes, bool(sure[i])
            )
        )
    return {
        "outcome_changed": share(np.full(len(turned), decided), turned, turned, turned),
        "first_reason_changed": share(both, *leader),
        "reasons_changed": share(both, *top),
        "changes": tuple(changes),
    }


def _notes(a: Side, b: Side, n_shared: int) -> Iterator[str]:
    if not n_shared:
        yield "No row is in both, so a change of weight may come from the rows as well as from the model."
    if a.output != b.output:
        yield f"One explains the {a.output} and the other the {b.output}, which can itself move weights."
    if a.decision != b.decision:
        yield f"In the first the outcome is {a.decision}, and in the second {b.decision}."
    if differing := [
        name
        for name in a.basis
        if a.basis[name] != b.basis[name] and (name != "background" or set(a.names) == set(b.names))
    ]:
        yield f"They differ in their {' and '.join(differing)}, which can itself move weights and reasons."
    if a.letters is not None:
        yield "Weights are over the adverse rows of each."
