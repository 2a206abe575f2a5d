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
    """The background, less the named columns that the model refuses or answers the same without.

    To withhold a column that a model reads would clear one that discriminates openly, so this is tried rather
    than assumed. The columns are shuffled for the trial, which thus tells a remote model nobody's group.
    """
    masker = background if isinstance(background, Table) else Table(background)
    grouped = {label for members in (masker.groups or {}).values() for label in members}
    labels = column_labels(masker.background)
    doubtful = [label for label in labels if str(label) in names and label not in grouped]
    if evaluator.model.columns or not 0 < len(doubtful) < len(labels):
        return background

    def less(withheld: list[Any]) -> Any:
        return masker.background[[label for label in labels if label not in withheld]]

    def answers(table: Any) -> Floats | None:
        schema, _, codes = encode(table, model_inputs(evaluator.model, rows, table)[0])
        shuffled = np.random.default_rng(seed).permutation(codes)
        try:
            return evaluator.on_rows(
                schema, np.where([label in doubtful for label in schema.labels], shuffled, codes)
            )
        except Exception as error:
            if not model_failed(error):
                raise
            return None

    with_all = answers(masker.background)
    for withheld in [doubtful, *([label] for label in doubtful if len(doubtful) > 1)]:
        without = answers(less(withheld))
        if without is not None and (with_all is None or np.array_equal(with_all, without)):
            return replace(masker, background=less(withheld))
    return background
