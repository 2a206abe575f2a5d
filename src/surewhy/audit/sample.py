"""The auditor's real rows as codes, and the model as a function of such codes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.maskers.table import Table
from surewhy.errors import InputError
from surewhy.models.evaluator import Evaluator
from surewhy.models.model import Model, target_columns, target_label
from surewhy.statistics.paired_effects import Bins
from surewhy.tables import Groups, Schema, encode, resolve_groups
from surewhy.tables.schema import feature_of_columns


@dataclass(frozen=True, eq=False)
class Sample:
    schema: Schema
    rows: Floats
    background: Floats | None
    features: dict[str, list[int]]  # each feature's columns

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.features)

    @cached_property
    def members(self) -> list[list[int]]:
        return list(self.features.values())

    @cached_property
    def feature_of(self) -> Ints:
        return feature_of_columns(self.members)

    @cached_property
    def unordered(self) -> Bools:
        return np.array([column.kind == "category" for column in self.schema.columns])

    @cached_property
    def grouped(self) -> Bools:
        return np.bincount(self.feature_of)[self.feature_of] > 1

    def masker(self, background: Any) -> Table:
        """For explaining with the sample's features."""
        return Table(
            background, {name: [self.schema.labels[j] for j in m] for name, m in self.features.items()}
        )

    def bins(self, feature: int) -> Bins:
        return Bins(self.rows[:, self.members[feature]], self.unordered[self.members[feature]])

    def positions(self, named: Any, argument: str) -> list[int]:
        """The features behind one or more names of groups or columns, or positions of columns."""
        names = (
            [] if named is None else [named] if np.ndim(named) == 0 and not isinstance(named, set) else named
        )
        found = [
            self.names.index(name)
            if name in self.names
            else self.feature_of[self.schema.index(name, argument)]
            for name in names
        ]
        return list(dict.fromkeys(map(int, found)))


def read_sample(
    model: Model, real_rows: Any, background: Any, groups: Groups | None, argument: str
) -> Sample:
    """`background` may be None, a table, shap's summary, or a `Table` masker, whose groups then apply."""
    if isinstance(background, Table):
        if groups is not None and background.groups is not None and groups != background.groups:
            raise InputError("groups differs from the groups of the Table given as background. Give one.")
        background, groups = background.background, groups or background.groups
    if type(background).__name__ == "DenseData":  # what shap.kmeans returns
        background = background.data
    if background is None:
        schema, rows, _ = encode(real_rows, argument=argument, fitted_on=model.columns)
        return Sample(schema, rows, None, resolve_groups(schema, groups))
    try:
        schema, donors, rows = encode(background, real_rows, fitted_on=model.columns)
    except InputError as error:
        raise InputError(f"With {argument} as the inputs: {error}") from None
    return Sample(schema, rows, donors, resolve_groups(schema, groups))


def check_enough_rows(argument: str, rows: Floats, least: int) -> None:
    if len(rows) < least:
        raise InputError(
            f"{argument} has too few rows for this audit: {len(rows)}, where it needs at least {least}. "
            "Give more; a few hundred is best."
        )


@dataclass(frozen=True)
class TargetScorer:
    evaluator: Evaluator
    columns: Ints  # the outputs under audit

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
    return TargetScorer(evaluator, columns), outputs[:, columns]


def check_varies(outputs: Floats) -> None:
    """Refuse a model whose outputs on the real rows differ by no more than rounding."""
    if (np.ptp(outputs, axis=0) <= 1e-12 * np.abs(outputs).max(axis=0)).all():
        raise InputError(
            f"The model's output is constant ({outputs[0, 0]:g}) on all {len(outputs):,} real rows, so there "
            "is no effect to audit. Check the model and target, or give rows on which its answer varies."
        )
