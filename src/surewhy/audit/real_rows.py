"""Explain a surrogate that has seen the model's answers on real rows only."""

from dataclasses import replace
from typing import Any

import numpy as np

from surewhy.api.explain import explain
from surewhy.arguments import Seed, seed_from
from surewhy.arrays import Floats
from surewhy.audit.groups import model_inputs
from surewhy.audit.sample import Sample, audited_target, check_enough_rows, check_varies, score_real_rows
from surewhy.decision import Decision
from surewhy.models.adapters import adapt
from surewhy.models.model import Model
from surewhy.results.audits.real_rows import RealRowsView
from surewhy.results.explanations import Explanations
from surewhy.results.provenance import versions
from surewhy.statistics.centres import standardised
from surewhy.tables.alignment import split_table
from surewhy.tables.encoding import EncodedTable, encode, encode_against
from surewhy.tables.schema import Features, Groups

_LEAST_ROWS, _MOST_ROWS = 50, 20_000
_SHOWN_ROWS = 100
_MOST_LEVELS = 255  # that the trees can treat as categories
_LEADERS = 5
_STRONG_TIE = 0.7


def real_rows(
    model: Any,
    real_rows: Any,
    inputs: Any = None,
    *,
    groups: Groups | None = None,
    target: Any = None,
    decision: Decision | None = None,
    rng: Seed = 0,
    batch_size: int | None = None,
) -> RealRowsView:
    """Show what the model's output goes with on real rows, without sending it a single perturbed one.

    Boosted trees are fitted to the model's outputs, and their Shapley values are returned. A scaffold
    cannot hide from this, but correlated features stand in for each other, so it is association: use it
    after `scaffolding` raises a flag, and never alone as proof that the model reads a feature.

    Args:
        real_rows: At least 50 real rows. Of a larger table, a random 20,000 are used.
        inputs: Real rows to show values for. The default is the first 100 of `real_rows`.
        groups, target, decision: As in `explain`.

    >>> rows = np.random.default_rng(0).integers(0, [2, 2, 9], size=(200, 3))
    >>> real_rows(lambda x: np.where(x[:, 2] % 1 == 0, x[:, 0], x[:, 1]), rows, rows[:5])
    RealRowsView(leader='x0', r_squared=1.00)
    """
    target = audited_target(target, decision)
    seed, model = seed_from(rng), adapt(model, batch_size)
    inputs, real_rows = model_inputs(model, inputs, real_rows)
    schema, rows, shown = encode(real_rows, inputs, argument="real_rows", fitted_on=model.columns)
    check_enough_rows("real_rows", rows, _LEAST_ROWS)
    shown = rows[:_SHOWN_ROWS] if inputs is None else shown
    rows = rows[np.random.default_rng(seed).permutation(len(rows))[:_MOST_ROWS]]
    sample = Sample(schema, rows, None, Features(schema, groups))

    score, outputs = score_real_rows(model, schema, np.vstack([rows, shown]), target)
    outputs, predictions = outputs[: len(rows)], outputs[len(rows) :]
    check_varies(outputs)
    model = score.evaluator.model
    held = len(rows) // 5
    errors = _BoostedTrees(sample, rows[held:], outputs[held:])(rows[:held]) - outputs[:held]
    labels = list(score.targets)
    trees, table = _BoostedTrees(sample, rows, outputs), EncodedTable(schema, rows)

    def on_table(batch: Any) -> Floats:
        return trees(encode_against(table, split_table(batch, "inputs"), "real_rows")[2])

    surrogate = Model(on_table, f"surrogate of {model.name}", model.scale, labels)
    explanations = explain(
        surrogate,
        schema.decode_in_own_order(shown),
        sample.masker(schema.decode_in_own_order(rows)),
        target=None if target is None and model.scale != "prediction" and len(labels) > 1 else labels,
        budget=20 * len(sample.features) + 600,
        rng=seed,
    )
    columns = [labels.index(row.target) for row in explanations]
    return RealRowsView(
        explanations=_labelled(explanations, has_classes=model.classes is not None, scale=model.scale),
        predictions=predictions[np.arange(len(shown)), columns],
        r_squared=float(1 - np.mean(errors**2, axis=0).sum() / outputs.var(axis=0).sum()),
        partners=_partners(sample, np.argsort(-np.abs(explanations.values).mean(axis=0))[:_LEADERS].tolist()),
        model=model.name,
        n_rows=len(rows),
        n_evaluations=sample.n_guarded + len(rows) + len(shown),
        seed=seed,
        versions=versions(model, schema),
        decision=decision,
        fingerprint=score.fingerprint,
    )


class _BoostedTrees:
    def __init__(self, sample: Sample, rows: Floats, outputs: Floats) -> None:
        from sklearn.ensemble import HistGradientBoostingRegressor  # slow to import

        self._used = ~np.isnan(rows).all(axis=0)
        categories = sample.unordered & [
            len(column.levels) <= _MOST_LEVELS for column in sample.schema.columns
        ]
        self._trees = [
            HistGradientBoostingRegressor(
                learning_rate=0.12,
                max_leaf_nodes=16,
                min_samples_leaf=10,
                categorical_features=categories[self._used],
                early_stopping=False,
                random_state=0,
            ).fit(rows[:, self._used], output)
            for output in outputs.T
        ]

    def __call__(self, rows: Floats) -> Floats:
        return np.column_stack([trees.predict(rows[:, self._used]) for trees in self._trees])


def _labelled(explanations: Explanations, has_classes: bool, scale: str) -> Explanations:
    """Put the caveat where every print and plot of a single row will show it."""
    by_row = tuple(
        tuple(
            replace(one, output=f"association with {one.output if has_classes else f'{scale} {one.target}'}")
            for one in row
        )
        for row in explanations.by_row
    )
    return replace(explanations, by_row=by_row)


def _partners(sample: Sample, leaders: list[int]) -> dict[str, tuple[str, float]]:
    """For each leader, the feature with the strongest rank correlation to it or to one of its levels."""
    from scipy.stats import rankdata  # slow to import

    rows = sample.rows[:2_000]
    parts = [
        sample.bins(j)(rows[:, columns])
        if sample.unordered[columns].any()
        else rankdata(rows[:, columns], axis=0, nan_policy="omit")
        for j, columns in enumerate(sample.features.members)
    ]
    owner = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
    scores = standardised(np.hstack(parts))
    found = {}
    for j in leaders:
        ties = np.abs(scores[:, owner == j].T @ scores).max(axis=0) / len(rows) * (owner != j)
        if ties.max() >= _STRONG_TIE:
            found[sample.features.names[j]] = (sample.features.names[owner[ties.argmax()]], float(ties.max()))
    return found
