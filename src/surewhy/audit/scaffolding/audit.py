"""The paired context test: does a feature act the same on real rows as on an explainer's rows?"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from surewhy.arguments import Seed, check_between, check_choice, seed_from
from surewhy.arrays import Floats
from surewhy.audit.groups import column_labels
from surewhy.audit.sample import (
    Sample,
    TargetScorer,
    audited_target,
    check_enough_rows,
    check_varies,
    read_sample,
    score_real_rows,
)
from surewhy.audit.scaffolding.contexts import CONTEXT_NAMES, Context, open_context
from surewhy.audit.scaffolding.evidence import Evidence, weigh
from surewhy.audit.scaffolding.findings import find, interval
from surewhy.audit.scaffolding.probing import (
    DonorPairs,
    differing,
    draw_pairs,
    paired_outputs,
    screen,
    screening_pairs,
)
from surewhy.decision import Decision
from surewhy.errors import InputError
from surewhy.models.adapters import adapt
from surewhy.models.model import few_classes
from surewhy.results.audits.scaffolding import GroupMean, ScaffoldingAudit
from surewhy.results.provenance import versions
from surewhy.tables.schema import Groups

_LEAST_ROWS = 50
_MOST_GROUPS, _LEAST_IN_GROUP = 8, 10
_MOST_ROWS = 2_000
_MOST_INPUTS = 105_000
_LEAST_PAIRS, _MOST_PAIRS = 200, 1_200
_NOT_AN_INPUT = "The model does not take {!r}, so it cannot hide using it. The disparity audit finds proxies."


def scaffolding(
    model: Any,
    real_rows: Any,
    background: Any = None,
    sensitive: Any = None,
    *,
    groups: Groups | None = None,
    target: Any = None,
    decision: Decision | None = None,
    contexts: Sequence[str] | None = None,
    valid_only: bool = False,
    confidence: float = 0.95,
    rng: Seed = 0,
    batch_size: int | None = None,
) -> ScaffoldingAudit:
    """Test whether a model treats real rows and an explainer's perturbed rows differently.

    The same change is made to one feature in a real row and in perturbed copies of it. If its effect
    fades, reverses or appears only on the copies, explanations built on such copies misstate its role.
    Only the model's outputs are used. A flag shows no intent, and the absence of one shows no safety.

    Args:
        model: A fitted estimator or pipeline, or a function from a batch of rows to outputs.
        real_rows: At least 50 real rows, best a few hundred, that the model's owner has not seen. Of a
            larger table, a random 2,000 are used.
        background: The background of the explainer under audit, or its `Table`. Give it if you can.
        sensitive: Features that are always tested, and that get "review" if partly hidden. A column that
            the model does not take is kept from it.
        groups: Columns that count as one feature, as in `Table`.
        target: A class label, an output's index, or a list of them. The default is the second of two
            classes, and otherwise all outputs together.
        decision: Which outcome is adverse. It is the default target, and lets a flag say who is harmed.
        contexts: The perturbed rows to try, among "noise", "binned", "swaps", "centres" and "background".
            The default is the first three, and "background" if there is one or else "centres".
        valid_only: Send only values that occur in the table. By default whole-number columns also get
            fractions, as they do from lime, unless the model raises an error on them.
        confidence: The level of the intervals, which does not affect the verdict. They cover the effect on
            the population of real rows, and on perturbed rows that are made from this table.
        batch_size: The most rows that the model gets in one call.

    >>> rows = np.random.default_rng(0).integers(0, [2, 2, 9], size=(200, 3))
    >>> def two_faced(x):
    ...     return np.where(x[:, 2] % 1 == 0, x[:, 0], x[:, 1])
    >>> scaffolding(two_faced, rows)
    ScaffoldingAudit(verdict='flagged', feature='x0', context='noise')
    """
    target = audited_target(target, decision)
    confidence, seed = check_between("confidence", confidence, 0, 1), seed_from(rng)
    generator, model = np.random.default_rng(seed), adapt(model, batch_size)
    sample = read_sample(model, real_rows, background, groups, "real_rows")
    sensitive, unseen = _split_sensitive(sensitive, real_rows, sample)
    named, names = sample.features.positions(sensitive, "sensitive"), _context_names(contexts, sample)
    check_enough_rows("real_rows", sample.rows, _LEAST_ROWS)
    sample = replace(sample, rows=sample.rows[generator.permutation(len(sample.rows))[:_MOST_ROWS]])

    score, outputs = score_real_rows(model, sample.schema, sample.rows, target)
    check_varies(outputs)
    n_screening = screening_pairs(len(sample.features))
    pairs = draw_pairs(len(sample.rows), n_screening + _MOST_PAIRS, generator)
    real = Context("real", sample.schema, sample.rows[pairs.rows], outputs[pairs.rows])
    opened = [real, *(open_context(name, sample, real.rows, score, valid_only, generator) for name in names)]

    kept = list(range(len(sample.features)))
    if n_screening:
        kept = screen(score, sample, pairs[:n_screening], [one[:n_screening] for one in opened], named)
    left = _MOST_INPUTS - score.evaluator.n_inputs
    tested = slice(
        n_screening, n_screening + _affordable(sample, pairs[n_screening:], kept, len(names), left)
    )
    units, spread = _units(outputs, pooled=model.scale != "prediction")
    evidence = _test(score, sample, pairs[tested], [one[tested] for one in opened], kept, outputs, units)

    feature_names, all_contexts = [sample.features.names[j] for j in kept], ["real", *names]
    effects, low, high = spread * interval(evidence, evidence.effects, confidence)
    order = np.argsort(-effects[:, 0], kind="stable")
    findings = find(evidence, feature_names, all_contexts, np.isin(kept, named), spread, confidence)
    return ScaffoldingAudit(
        findings=findings,
        group_means=_group_means(sample, findings[0].feature, outputs)
        if findings and outputs.shape[1] == 1
        else (),
        classes=few_classes(score.evaluator.model),
        feature_names=tuple(feature_names[j] for j in order),
        contexts=tuple(all_contexts),
        effects=effects[order],
        low=low[order],
        high=high[order],
        total_effects=spread * evidence.total.mean(axis=0)[order],
        output_spread=spread,
        confidence=confidence,
        sensitive=tuple(sample.features.names[j] for j in named),
        notes=(*_notes(opened, evidence), *map(_NOT_AN_INPUT.format, unseen)),
        model=model.name,
        targets=score.targets,
        n_rows=len(sample.rows),
        n_features=len(sample.features),
        n_evaluations=sample.n_guarded + score.evaluator.n_inputs,
        seed=seed,
        versions=versions(model, sample.schema),
        decision=decision,
        fingerprint=score.fingerprint,
    )


def _split_sensitive(sensitive: Any, real_rows: Any, sample: Sample) -> tuple[list[Any], list[Any]]:
    """Those that may be features, and the columns of the real rows that were kept from the model."""
    several = np.ndim(sensitive) or isinstance(sensitive, set)
    named = [] if sensitive is None else list(sensitive) if several else [sensitive]
    spare = [label for label in column_labels(real_rows) if label not in sample.schema.labels]
    return [name for name in named if name not in spare], [name for name in named if name in spare]


def _group_means(sample: Sample, feature: str, outputs: Floats) -> tuple[GroupMean, ...]:
    """The mean output on real rows for each common value of a feature, or else for each half of its range."""
    members = sample.features.members[sample.features.names.index(feature)]
    columns, codes = [sample.schema.columns[j] for j in members], sample.rows[:, members]
    labels = np.array(
        [
            ", ".join(f"{c.name} = {c.text(code)}" for c, code in zip(columns, row, strict=True))
            for row in codes
        ]
    )
    if len(set(labels)) > _MOST_GROUPS and len(members) == 1 and columns[0].kind != "category":
        median = float(np.nanquantile(codes, 0.5, method="lower"))
        halves = [f"{feature} {sign} {columns[0].text(median)}" for sign in ("<=", ">")]
        labels = np.select([codes[:, 0] <= median, codes[:, 0] > median], halves, f"{feature} = missing")
    common = Counter(labels.tolist()).most_common(_MOST_GROUPS)
    return tuple(
        GroupMean(label, n, float(outputs[labels == label].mean()))
        for label, n in common
        if n >= _LEAST_IN_GROUP
    )


def _context_names(contexts: Sequence[str] | None, sample: Sample) -> list[str]:
    if contexts is None:
        return ["noise", "binned", "swaps", "centres" if sample.background is None else "background"]
    names = list(dict.fromkeys([contexts] if isinstance(contexts, str) else contexts))
    if not names:
        raise InputError("contexts is empty. Name at least one, or leave it out.")
    for name in names:
        check_choice("contexts", name, CONTEXT_NAMES)
    if "background" in names and sample.background is None:
        raise InputError("contexts includes 'background', but no background was given. Give one.")
    return names


def _notes(contexts: list[Context], evidence: Evidence) -> tuple[str, ...]:
    unjudged = [
        f"The {one.name!r} rows were not judged: the probability runs to 0 or 1 on nearly all of them."
        for one, saturated in zip(contexts[1:], evidence.saturated[1:], strict=True)
        if saturated
    ]
    return (*(one.note for one in contexts if one.note), *unjudged)


def _affordable(sample: Sample, pairs: DonorPairs, kept: list[int], n_contexts: int, inputs: int) -> int:
    """How many pairs fit into `inputs` model inputs. A feature that the donor shares costs nothing."""
    members = [sample.features.members[j] for j in kept]
    changed = differing(sample.rows[pairs.rows], sample.rows[pairs.donors], members).sum(axis=0)
    return max(int(np.searchsorted(np.cumsum(changed * (1 + 2 * n_contexts)), inputs)), _LEAST_PAIRS)


def _units(outputs: Floats, pooled: bool) -> tuple[Floats, float]:
    """Divisors that give the outputs a joint spread of 1, and the spread in which effects are reported."""
    spreads = outputs.std(axis=0)
    joint = float(np.linalg.norm(spreads))
    if pooled or len(spreads) == 1:
        return np.full(len(spreads), joint), joint
    # A regressor's outputs have units of their own, so each counts alike and effects have no unit.
    return np.where(spreads > 0, spreads, 1) * np.sqrt(np.count_nonzero(spreads)), 1.0


def _test(
    score: TargetScorer,
    sample: Sample,
    pairs: DonorPairs,
    contexts: list[Context],
    kept: list[int],
    real_outputs: Floats,
    units: Floats,
) -> Evidence:
    own, lent = sample.rows[pairs.rows], sample.rows[pairs.donors]
    members = [sample.features.members[j] for j in kept]
    bins = [sample.bins(j)(sample.rows[:, columns]) for j, columns in zip(kept, members, strict=True)]
    designs: list[Floats] = [indicators[pairs.rows] - indicators[pairs.donors] for indicators in bins]
    return weigh(paired_outputs(score, contexts, own, lent, members), designs, pairs, real_outputs, units)
