"""One model as a function of table codes, with the same outputs for every row."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.errors import InputError
from surewhy.models import Model, stack_outputs, target_columns, target_label
from surewhy.tables import Schema

_CELLS_PER_CALL = 2**21


@dataclass(frozen=True)
class Scorer:
    model: Model
    columns: Ints  # the outputs under audit

    @property
    def targets(self) -> tuple[Any, ...]:
        return tuple(target_label(self.model, column) for column in self.columns)

    def __call__(self, schema: Schema, codes: Floats) -> Floats:
        """Outputs of shape (rows, targets). `codes` is left as it is."""
        return np.concatenate([outputs[:, self.columns] for outputs in _outputs(self.model, schema, codes)])


def score_real_rows(model: Model, schema: Schema, rows: Floats, target: Any) -> tuple[Scorer, Floats]:
    """A scorer for `target`, and its outputs on `rows`.

    An audit pools rows, so where an explanation would follow each row's predicted class it takes them all.
    """
    outputs = stack_outputs(list(_outputs(model, schema, rows)))
    width = outputs.shape[1]
    columns = np.arange(width) if target is None and width > 2 else target_columns(model, target, outputs)[0]
    return Scorer(model, columns), outputs[:, columns]


def check_varies(outputs: Floats) -> None:
    """Refuse a model whose outputs on the real rows differ by no more than rounding."""
    if (np.ptp(outputs, axis=0) <= 1e-12 * np.abs(outputs).max(axis=0)).all():
        raise InputError(
            f"The model's output is constant ({outputs[0, 0]:g}) on all {len(outputs):,} real rows, so there "
            "is no effect to audit. Check the model and target, or give rows on which its answer varies."
        )


def rows_per_call(n_columns: int) -> int:
    return max(1, _CELLS_PER_CALL // n_columns)


def _outputs(model: Model, schema: Schema, codes: Floats) -> Iterator[Floats]:
    step = rows_per_call(codes.shape[1])
    for start in range(0, len(codes), step):
        yield model(schema.decode(codes[start : start + step].copy()))  # the model may write to its input
