"""Keep a column of groups from a model that knows no column names, unless it is seen to read it."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from surewhy.arrays import Floats
from surewhy.attribution.maskers.table import Table
from surewhy.audit.groups import column_labels, model_inputs
from surewhy.models.evaluator import Evaluator, model_failed
from surewhy.tables.encoding import encode


def without_unread(
    evaluator: Evaluator, rows: Any, background: Any, names: Collection[str], seed: int
) -> Any:
    """The background, less the named columns if the model refuses them or answers the same without them.

    To withhold a column that a model reads would clear one that discriminates openly, so this is tried rather
    than assumed. The columns are shuffled for the trial, which thus tells a remote model nobody's group.
    """
    masker = background if isinstance(background, Table) else Table(background)
    grouped = {label for members in (masker.groups or {}).values() for label in members}
    labels = column_labels(masker.background)
    kept = [label for label in labels if str(label) not in names or label in grouped]
    if evaluator.model.columns or not 0 < len(kept) < len(labels):
        return background

    def answers(table: Any) -> Floats | None:
        schema, _, codes = encode(table, model_inputs(evaluator.model, rows, table)[0])
        is_kept = [label in kept for label in schema.labels]
        try:
            return evaluator.on_rows(
                schema, np.where(is_kept, codes, np.random.default_rng(seed).permutation(codes))
            )
        except Exception as error:
            if not model_failed(error):
                raise
            return None

    if (without := answers(masker.background[kept])) is None:
        return background
    is_read = (found := answers(masker.background)) is not None and not np.array_equal(found, without)
    return background if is_read else replace(masker, background=masker.background[kept])
