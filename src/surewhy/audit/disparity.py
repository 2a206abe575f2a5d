"""How approval rates differ between groups, and which features make the difference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surewhy.arguments import Seed, check_between, seed_from
from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.maskers.table import BoundTable
from surewhy.audit.groups import Grouping, UnusableGroups, column_labels
from surewhy.audit.outcomes import Outcomes
from surewhy.audit.sample import audit_budget, bind_table, record_of
from surewhy.audit.walks import Walks, background_rows
from surewhy.audit.withholding import without_unread
from surewhy.decision import Decision, check_decision
from surewhy.errors import listing, unknown
from surewhy.formatting import number
from surewhy.models.adapters import adapt
from surewhy.models.decision_rule import missing_decision
from surewhy.models.evaluator import Evaluator
from surewhy.results.audits.disparity import DisparityAudit, GroupGap, GroupRate
from surewhy.results.audits.summary import Interval
from surewhy.statistics.intervals import effective_dof, quantile
from surewhy.statistics.rates import difference_interval, fieller_interval, rate_interval, ratio_interval

LEAST_IN_GROUP = 10  # for its gap to be shared out
_LEAST_IN_REFERENCE = 30  # a tiny group has the highest rate by chance too often
_FEWEST_DONORS, _MOST_DONORS = 4, 32  # per row


def disparity(
    model: Any,
    inputs: Any,
    background: Any = None,
    *,
    by: Any,
    decision: Decision | None = None,
    reference: Any = None,
    budget: int | None = None,
    confidence: float = 0.95,
    rng: Seed = 0,
    batch_size: int | None = None,
) -> DisparityAudit:
    """Compare groups' rates of favourable outcomes, and share each gap out among the model's features.

    A feature's part of a gap is the difference between the two groups' mean Shapley values of the outcome,
    counted as 1 if favourable and 0 if not. The parts add up to the gap. A feature gets one if the model
    uses it and the groups differ in it, which is what a proxy does. Intervals treat the rows as a random
    sample, and include the error of sampling. This measures; it says nothing of law, cause or intent.

    Args:
        model, inputs: As in `explain`. The inputs are real applicants, approved and denied alike.
        background: A table or a `Table`, usually the training rows. The default is `inputs`.
        by: A column of `inputs`, one label per row, or several columns to cross. Over 12
            different numbers are put in quarters. The model gets such a column only if it was fitted
            on it or, knowing no names, is seen to read it. The result says whether it did.
        decision: Which outcome is favourable. It must be given.
        reference: The group that the others are compared with. The default has the highest rate.
        budget: About how many model inputs to spend on sharing out the gaps. Rates use every row.
            The default is 500,000, or 20,000 for a `Remote`.

    >>> rng = np.random.default_rng(0)
    >>> group = rng.choice(["north", "south"], 400)
    >>> rows = rng.normal(size=(400, 3)) + np.outer(group == "north", [0, 1, 0])
    >>> disparity(lambda x: x.sum(axis=1), rows, by=group, decision=Decision(at_least=0))
    DisparityAudit(group='south', reference='north', feature='x1')
    """
    decision, confidence = check_decision(decision), check_between("confidence", confidence, 0, 1)
    seed, model = seed_from(rng), adapt(model, batch_size)
    budget, evaluator = audit_budget(model, budget), Evaluator(model)
    if column_labels(inputs):
        columns = Grouping.read(by, inputs, len(inputs), "by").columns
        table = inputs if background is None else background
        background = without_unread(evaluator, inputs, table, columns, seed)
    bound = bind_table(model, inputs, background, seed)
    grouping = Grouping.read(by, inputs, len(bound), "by").banded()
    names, members = grouping.factorised("by")
    counts = np.bincount(members)
    if np.count_nonzero(counts >= LEAST_IN_GROUP) < 2:
        raise UnusableGroups(
            f"by needs two groups of at least {LEAST_IN_GROUP} rows, and {grouping.name!r} has "
            f"{listing(zip(names, counts.tolist(), strict=True))}. Give more rows, or join small groups."
        )

    real = np.vstack([bound.rows, bound.donors.codes])
    outputs = evaluator.on_rows(bound.schema, real)
    if decision is None:
        raise missing_decision("decision must say which outcome is favourable.", evaluator.model, outputs)
    outcomes = Outcomes.read(decision, evaluator, bound.schema, real, outputs)
    favourable = outcomes.of_real_rows[: len(bound)]
    hits = np.bincount(members, favourable).astype(int)
    rates = [rate_interval(int(hit), int(n), confidence) for hit, n in zip(hits, counts, strict=True)]
    first = _reference(reference, names, counts, hits / counts)

    large = [g for g in range(len(names)) if counts[g] >= LEAST_IN_GROUP]
    scores = outcomes.rule.progress(outputs[len(bound) :]).min(axis=1)
    places = [np.flatnonzero(members == g) for g in large]
    sampled = _mean_values(outcomes, bound, places, scores, budget, np.random.default_rng(seed))
    means = dict(zip(large, sampled, strict=True))

    def gap(g: int) -> GroupGap:
        parts, shares, clear = _share_out(means[first], means[g], confidence) if g in means else ((), (), ())
        return GroupGap(
            group=names[g],
            gap=Interval(*difference_interval(rates[first], rates[g])),
            ratio=Interval(*ratio_interval(rates[g], rates[first])),
            parts=parts,
            shares=shares,
            clear=clear,
            contrasts=_contrasts(bound, members == g, members == first) if g in means else (),
        )

    gaps = [gap(g) for g in range(len(names)) if g != first]
    return DisparityAudit(
        by=grouping.name,
        rates=tuple(GroupRate(names[g], int(counts[g]), Interval(*rates[g])) for g in range(len(names))),
        reference=names[first],
        gaps=tuple(sorted(gaps, key=lambda one: (not one.parts, -max(one.gap.low, -one.gap.high)))),
        feature_names=bound.donors.names,
        given_to_model=tuple(name for name in grouping.columns if name in bound.schema.names),
        kept_from_model=tuple(name for name in grouping.columns if name not in bound.schema.names),
        confidence=confidence,
        seed=seed,
        decision=decision,
        **record_of(evaluator, bound.schema, real, outputs),
    )


def _reference(given: Any, names: list[Any], counts: Ints, rates: Floats) -> int:
    usable = [g for g in range(len(names)) if counts[g] >= LEAST_IN_GROUP]
    if given is None:
        return max(usable, key=lambda g: (names[g] is not None, counts[g] >= _LEAST_IN_REFERENCE, rates[g]))
    for g in usable:
        if given == names[g] or str(given) == str(names[g]):
            return g
    raise unknown(f"reference (a group of at least {LEAST_IN_GROUP} rows)", given, [names[g] for g in usable])


@dataclass(frozen=True)
class _GroupMean:
    """A group's mean Shapley values, up to a constant that all groups share.

    Each value is a multiple of the row's outcome, which is known for every row, plus a rest that is sampled.
    """

    values: Floats
    slopes: Floats  # the multiples; they add up to 1
    rate_variance: float
    rests: Floats  # (sampled rows, features), centred

    @property
    def variance(self) -> Floats:
        return self.slopes**2 * self.rate_variance + self.rests.var(axis=0, ddof=2) / len(self.rests)

    @property
    def dof(self) -> Floats:
        """Few, for a feature whose variance rests on a few rows."""
        terms = self.rests**2 / len(self.rests) ** 2 + self.slopes**2 * self.rate_variance / len(self.rests)
        return effective_dof(terms.sum(axis=0), (terms**2).sum(axis=0), len(terms))


def _mean_values(
    outcomes: Outcomes,
    bound: BoundTable,
    groups: Sequence[Ints],
    background_scores: Floats,
    budget: int,
    rng: np.random.Generator,
) -> list[_GroupMean]:
    own, lent = np.split(outcomes.of_real_rows * 1.0, [len(bound)])
    per_group = budget // (2 * len(bound.donors) * len(groups))  # pairs of a row and a background row
    by_score, walked = np.argsort(background_scores, kind="stable"), []
    for places in groups:
        n_rows = min(len(places), max(per_group // _FEWEST_DONORS, LEAST_IN_GROUP))
        n_donors = int(np.clip(per_group // n_rows, _FEWEST_DONORS, _MOST_DONORS))
        # Evenly through the outcomes, so that the sample holds both in their proportion.
        by_outcome = places[np.lexsort([rng.random(len(places)), own[places]])]
        rows = by_outcome[((np.arange(n_rows) + rng.random()) * len(places) / n_rows).astype(int)]
        # Each row gets one background row from each band of scores.
        bands = (np.arange(n_donors) + rng.random((n_rows, n_donors))) / n_donors
        walks = Walks.take(outcomes, bound, rows, background_rows(bound, by_score, bands), (lent, own), rng)
        walked.append((rows, walks.contributions().mean(axis=1)))

    # Rows' values fall short of their outcomes by a constant, but for the luck of their background rows.
    # Handing the whole shortfall out in fixed proportions removes that luck, and the constant cancels.
    sizes = sum(np.abs(values).mean(axis=0) for _, values in walked)
    weights = sizes / np.sum(sizes) if np.any(sizes) else np.full(len(bound.donors), 1 / len(bound.donors))
    means = []
    for places, (rows, values) in zip(groups, walked, strict=True):
        values = values + np.outer(own[rows] - values.sum(axis=1), weights)
        deviations, rate = own[rows] - own[rows].mean(), own[places].mean()
        slopes = deviations @ values / (deviations @ deviations) if deviations.any() else weights
        rests = values - np.outer(own[rows], slopes)
        # Agresti and Caffo's (2000) added success and failure keep the variance honest near 0 and 1.
        smoothed = (own[places].sum() + 1) / (len(places) + 2)
        variance = smoothed * (1 - smoothed) / (len(places) + 2)
        means.append(
            _GroupMean(rests.mean(axis=0) + rate * slopes, slopes, variance, rests - rests.mean(axis=0))
        )
    return means


def _share_out(
    first: _GroupMean, second: _GroupMean, confidence: float
) -> tuple[tuple[Interval, ...], tuple[Interval, ...], tuple[bool, ...]]:
    """Each feature's part of the gap, its share of it, and whether it stands clear of zero among so many."""
    parts, variance = first.values - second.values, first.variance + second.variance
    # Welch and Satterthwaite's degrees of freedom.
    spread = first.variance**2 / first.dof + second.variance**2 / second.dof
    dof = np.divide(variance**2, spread, out=np.full_like(spread, np.inf), where=spread > 0)
    multiples, errors = quantile(confidence, dof), np.sqrt(variance)
    with_gap = first.slopes * first.rate_variance + second.slopes * second.rate_variance
    gap, of_gap = round(float(parts.sum()), 12), first.rate_variance + second.rate_variance
    columns = np.column_stack([parts, multiples * errors, variance, with_gap, multiples]).tolist()
    clear = np.abs(parts) > quantile(1 - (1 - confidence) / len(parts), dof) * errors
    return (
        tuple(Interval(part, part - reach, part + reach) for part, reach, *_ in columns),
        tuple(Interval(*fieller_interval(part, gap, (v, c, of_gap), t)) for part, _, v, c, t in columns),
        tuple(clear.tolist()),
    )


def _contrasts(bound: BoundTable, group: Bools, reference: Bools) -> tuple[str, ...]:
    """Per feature, how the two groups' values differ, in words. A group is told by one column."""
    found = [_contrast(bound, j, group, reference) for j in range(len(bound.schema.columns))]
    return tuple(max(found[j] for j in members)[1] for members in bound.donors.members)


def _contrast(bound: BoundTable, j: int, group: Bools, reference: Bools) -> tuple[float, str]:
    column, sides = bound.schema.columns[j], (bound.rows[group, j], bound.rows[reference, j])
    name = f"{column.name} " * bool(bound.donors.grouped)
    levels = np.unique(np.concatenate(sides))
    if column.kind != "category" and len(levels) > 2 and not any(np.isnan(side).all() for side in sides):
        missing = [np.isnan(side).mean() for side in sides]
        if abs(missing[0] - missing[1]) > 0.1:
            return 0.0, f"{name}missing in {missing[0]:.0%} against {missing[1]:.0%}"
        if column.kind == "number":
            return 0.0, f"{name}mean " + " against ".join(number(float(np.nanmean(side))) for side in sides)
        return 0.0, f"{name}median " + " against ".join(
            column.text(float(np.nanmedian(side))) for side in sides
        )
    own, other = (np.bincount(levels.searchsorted(side), minlength=len(levels)) / len(side) for side in sides)
    at = int((own - other).argmax())
    return own[at] - other[at], f"{name}{column.text(levels[at])} in {own[at]:.0%} against {other[at]:.0%}"
