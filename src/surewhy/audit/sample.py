"""The auditor's real rows as codes, and the model as a function of such codes."""

from collections.abc import Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from surewhy.api.explainer import Explainer
from surewhy.arguments import check_count
from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.engine.background_sample import sample_of, sample_size
from surewhy.attribution.estimators.shapley import Shapley
from surewhy.attribution.guard import guard
from surewhy.attribution.maskers.table import BoundTable, Donors, Table
from surewhy.audit.groups import model_inputs
from surewhy.decision import Decision, check_decision
from surewhy.errors import InputError
from surewhy.models.evaluator import Evaluator
from surewhy.models.model import Model, few_classes, target_columns, target_label
from surewhy.results.provenance import Fingerprint, versions
from surewhy.statistics.paired_effects import Bins
from surewhy.tables.encoding import EncodedTable, encode
from surewhy.tables.schema import Features, Groups, Schema

_BUDGET, _PAID_BUDGET = 500_000, 20_000


@dataclass(frozen=True, eq=False)
class Sample:
    schema: Schema
    rows: Floats
    background: Floats | None
    features: Features
    n_guarded: int = 0  # model inputs that were spent on checking the model

    @cached_property
    def unordered(self) -> Bools:
        return np.array([column.kind == "category" for column in self.schema.columns])

    @cached_property
    def grouped(self) -> Bools:
        return np.bincount(self.features.of_column)[self.features.of_column] > 1

    def masker(self, background: Any) -> Table:
        """For explaining with the sample's features."""
        columns = ([self.schema.labels[j] for j in members] for members in self.features.members)
        return Table(background, dict(zip(self.features.names, columns, strict=True)))

    def bins(self, feature: int) -> Bins:
        return Bins(
            self.rows[:, self.features.members[feature]], self.unordered[self.features.members[feature]]
        )


def read_sample(
    model: Model, real_rows: Any, background: Any, groups: Groups | None, argument: str
) -> Sample:
    """`background` may be None, a table, shap's summary, or a `Table` masker, whose groups then apply."""
    if isinstance(background, Table):
        if groups is not None and background.groups is not None and groups != background.groups:
            raise InputError("groups differs from the groups of the Table given as background. Give one.")
        if background.weights is not None:
            raise InputError(
                "This audit takes no weights. Give a sample of rows drawn in proportion to them."
            )
        background, groups = background.background, groups or background.groups
    if type(background).__name__ == "DenseData":  # what shap.kmeans returns
        background = background.data
    real_rows, background = model_inputs(model, real_rows, background)
    if background is None:
        schema, rows, _ = encode(real_rows, argument=argument, fitted_on=model.columns)
        donors = None
    else:
        try:
            schema, donors, rows = encode(background, real_rows, fitted_on=model.columns)
        except InputError as error:
            raise InputError(f"With {argument} as the inputs: {error}") from None
    guarded = guard(
        model, BoundTable(schema, Donors(EncodedTable(schema, rows[-50:]), None), rows), real_rows
    )
    return Sample(schema, rows, donors, Features(schema, groups), guarded.n_inputs)


def bind_table(model: Model, inputs: Any, background: Any, seed: int) -> BoundTable:
    """Without the columns that the model does not take. A paid model gets a sample of a large background."""
    inputs, background = model_inputs(model, inputs, background)
    bound = Explainer(model, inputs if background is None else background, eager=False).bind(inputs)
    if not isinstance(bound, BoundTable):
        raise TypeError("This audit needs dense tables. Give the training rows as the background.")
    size = sample_size(model, Shapley(), len(bound.donors.codes))
    return (
        bound if size is None else BoundTable(bound.schema, sample_of(bound.donors, size, seed), bound.rows)
    )


def audit_budget(model: Model, budget: int | None) -> int:
    return (_PAID_BUDGET if model.is_remote else _BUDGET) if budget is None else check_count("budget", budget)


def record_of(evaluator: Evaluator, schema: Schema, rows: Floats, outputs: Floats) -> dict[str, Any]:
    """What an audit's result keeps of the model, given its `outputs` on some real `rows`."""
    model = evaluator.model
    return {
        "model": model.name,
        "classes": few_classes(model),
        "n_evaluations": evaluator.n_inputs,
        "versions": versions(model, schema),
        "fingerprint": Fingerprint.of_rows(model, schema, rows, outputs),
    }


def check_enough_rows(argument: str, rows: Sized, least: int) -> None:
    if len(rows) < least:
        raise InputError(
            f"{argument} has too few rows for this audit: {len(rows)}, where it needs at least {least}. "
            "Give more; a few hundred is best."
        )


@dataclass(frozen=True)
class TargetScorer:
    evaluator: Evaluator
    columns: Ints  # the outputs under audit
    fingerprint: Fingerprint

    @property
    def targets(self) -> tuple[Any, ...]:
        return tuple(target_label(self.evaluator.model, column) for column in self.columns)

    def __call__(self, schema: Schema, codes: Floats) -> Floats:
        """Outputs of shape (rows, targets). `codes` is left as it is."""
        return self.evaluator.on_rows(schema, codes)[:, self.columns]


def score_real_rows(model: Model, schema: Schema, rows: Floats, target: Any) -> tuple[TargetScorer, Floats]:
    """A scorer for `target`, and its outputs on `rows`.

    An audit pools rows, so where an explanation would follow each row's predicted class it takes them all.
    """
    evaluator = Evaluator(model)
    outputs = evaluator.on_rows(schema, rows)
    width = outputs.shape[1]
    columns = (
        np.arange(width)
        if target is None and width > 2
        else target_columns(evaluator.model, target, outputs)[0]
    )
    return TargetScorer(
        evaluator, columns, Fingerprint.of_rows(evaluator.model, schema, rows, outputs)
    ), outputs[:, columns]


def audited_target(target: Any, decision: Decision | None) -> Any:
    """A decision stands for the output that it reads."""
    decision = check_decision(decision)
    return decision if target is None else target


def one_column(model: Model, target: Any, outputs: Floats) -> int:
    """The output that `target` names. By default, the one that most rows would have explained."""
    columns = target_columns(model, target, outputs)
    if target is not None and columns.shape[1] > 1:
        raise InputError(f"target must be one class or output for this audit, not {target!r}.")
    return int(np.bincount(columns[:, 0]).argmax())


def check_varies(outputs: Floats) -> None:
    """Refuse a model whose outputs on the real rows differ by no more than rounding."""
    if (np.ptp(outputs, axis=0) <= 1e-12 * np.abs(outputs).max(axis=0)).all():
        raise InputError(
            f"The model's output is constant ({outputs[0, 0]:g}) on all {len(outputs):,} real rows, so there "
            "is no effect to audit. Check the model and target, or give rows on which its answer varies."
        )
