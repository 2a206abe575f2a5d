"""`attributions`: read a vendor's file, have it checked, and record what was found."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from surewhy.arguments import Seed, check_between, check_choice, check_count, seed_from
from surewhy.arrays import Bools
from surewhy.audit.attributions.checking import LEAST_ROWS, Checker
from surewhy.audit.attributions.claims import read_claims
from surewhy.audit.outcomes import Outcomes
from surewhy.audit.sample import (
    audit_budget,
    audited_target,
    bind_table,
    check_enough_rows,
    check_varies,
    one_column,
    record_of,
)
from surewhy.decision import Decision
from surewhy.models.adapters import adapt
from surewhy.models.evaluator import Evaluator
from surewhy.results.audits.attributions import AttributionsAudit, Misstatement
from surewhy.results.audits.summary import Interval
from surewhy.results.reason_codes import GivenCodes, assign_codes, read_codes, with_feature_names
from surewhy.results.rows import RowIds, id_text, row_label
from surewhy.statistics.intervals import quantile
from surewhy.statistics.rates import rate_interval

_EXAMPLES = 5


def attributions(
    model: Any,
    inputs: Any,
    background: Any,
    claimed: Any,
    *,
    decision: Decision | None = None,
    target: Any = None,
    codes: GivenCodes = None,
    k: int = 4,
    additive: bool = True,
    ids: Iterable[Any] | None = None,
    budget: int | None = None,
    confidence: float = 0.95,
    rng: Seed = 0,
    batch_size: int | None = None,
) -> AttributionsAudit:
    """Check a vendor's attributions or reason codes against the model, and name what is misstated.

    Three things are tested: that each row's values add up to its output, that each feature's values move
    with its Shapley values, and that the top reasons are the model's. The file may be in probability,
    log-odds or logs, of either of two classes, sampled, rounded, and against ten rows or one central row. The
    test is of agreement with Shapley values, so it cannot expose a model that recognises mixed rows.

    Args:
        model, inputs, background: As in `explain`. Give the population that the vendor compares with.
        claimed: A frame with one column per feature, or with the columns reason_1, reason_2 and so on, or
            with one line per id and feature. Lines are matched by an id column or index, or else by
            position. A result of shap or surewhy, or an array, will also do.
        decision: Reasons are for adverse outcomes. Reason codes need it.
        target: The class or output that the file explains. The default is whichever fits.
        codes: What the codes and texts of reasons stand for, as in `reasons`.
        k: How many top reasons to check, in a file of attributions.
        additive: False for values that are not meant to add up to the output, such as scorecard points.
        ids: One name per row of `inputs`. The default is a pandas frame's index.
        budget: About how many model inputs to spend. Sums are checked in every row, and the rest in 40 to
            300 random rows. The default is 500,000, or 20,000 for a `Remote`.

    >>> rows = np.random.default_rng(0).normal(size=(100, 3))
    >>> honest = rows * [3, 2, 1]
    >>> attributions(lambda x: x @ [3, 2, 1], rows, rows, honest[:, [2, 1, 0]])
    AttributionsAudit(verdict='flagged', feature='x0')
    """
    k, seed = check_count("k", k), seed_from(rng)
    confidence, model = check_between("confidence", confidence, 0, 1), adapt(model, batch_size)
    check_choice("additive", additive, (False, True))
    if claimed is None or background is None:
        raise TypeError(f"{'claimed' if claimed is None else 'background'} must be a table, not None.")
    bound, budget = bind_table(model, inputs, background, seed), audit_budget(model, budget)
    names, row_ids = (
        bound.donors.names,
        RowIds.of(inputs, len(bound), None if ids is None else RowIds.given(ids)),
    )
    read = with_feature_names(read_codes(codes), bound.schema.names)

    evaluator, real = Evaluator(model), np.vstack([bound.rows, bound.donors.codes])
    outputs = evaluator.on_rows(bound.schema, real)
    column = one_column(evaluator.model, audited_target(target, decision), outputs)
    check_varies(outputs)
    claims = read_claims(claimed, inputs, row_ids, bound, read, column)
    check_enough_rows("claimed", claims.rows, LEAST_ROWS)
    outcomes = Outcomes.read(decision, evaluator, bound.schema, real, outputs) if decision else None
    reason_of, used = assign_codes(read, names)
    check = Checker(evaluator, bound, outputs, outcomes, reason_of, budget, np.random.default_rng(seed))
    if claims.reasons is None:
        found = check.of_values(claims, column, target is None, additive, k)
    else:
        found = check.of_reasons(claims, column)

    grouped = [np.flatnonzero(reason_of == i) for i in range(len(used))]
    reasons = [
        code.text if code and len(own) > 1 else names[own[0]] for code, own in zip(used, grouped, strict=True)
    ]
    rankings, slopes = found.rankings, found.slopes
    findings = [
        *found.findings,
        *(rankings.misstatements(reasons, only_sure=slopes is not None) if rankings else ()),
    ]
    wrong = [] if rankings is None else found.ranked_rows[rankings.contradicted].tolist()
    ends = np.empty((3, 0))
    if slopes is not None:
        ends = slopes.values + np.outer([0, -1, 1], quantile(confidence, slopes.dof) * slopes.errors)

    def share(flags: Any) -> Interval:
        return Interval(*rate_interval(int(flags.sum()), len(flags), confidence))

    def label(row: int) -> str:
        if row in claims.ids and not row_ids.names:
            return id_text(claims.ids[row]).removesuffix(".0")  # a blank line makes whole numbers floats
        return row_label(row_ids.values[row] if row_ids.values else row, row_ids.names)

    def counts(first: Bools, second: Bools) -> dict[str, tuple[int, int]]:
        order = np.argsort(-first.sum(axis=0), kind="stable")
        return {reasons[i]: (int(first[:, i].sum()), int(second[:, i].sum())) for i in order}

    return AttributionsAudit(
        findings=_most_telling(findings),
        scale=found.scale.in_words(evaluator.model),
        feature_names=names,
        sizes=found.sizes,
        claimed_sizes=found.claimed_sizes,
        slopes=ends[0],
        low=ends[1],
        high=ends[2],
        adding_up=None if found.sums is None else share(~found.sums.misses()),
        wrong_reasons=share(rankings.contradicted) if rankings else None,
        reason_counts=counts(rankings.due, rankings.omitted) if rankings else {},
        list_counts=counts(rankings.true_places < rankings.k, rankings.places < rankings.k)
        if rankings
        else {},
        examples=tuple(map(label, wrong[:_EXAMPLES])),
        centre=found.centre,
        matched_by=claims.matched_by,
        n_rows=len(claims.rows),
        n_walked=found.n_walked,
        n_absent=len(bound) - len(claims.rows),
        n_unmatched=claims.n_unmatched,
        confidence=confidence,
        seed=seed,
        decision=decision,
        **record_of(evaluator, bound.schema, real, outputs),
    )


def _most_telling(findings: list[Misstatement]) -> tuple[Misstatement, ...]:
    """Where the lines are not about their rows at all, every feature is wrong and none is to blame."""
    if whole := [one for one in findings if one.kind in ("same_for_all", "other_rows", "one_list")]:
        return (whole[0],)
    first_of: dict[object, Misstatement] = {}
    for one in sorted(findings, key=lambda one: (one.verdict != "flagged", one.kind == "sum")):
        first_of.setdefault(one.feature or one.kind, one)
    return tuple(first_of.values())
