"""Rows that differ only slightly from the given ones."""

from typing import Any

import numpy as np

from surewhy.maskers.table import Table
from surewhy.tables import encode, resolve_groups


def nearby_rows(
    inputs: Any,
    masker: Table,
    fitted_on: list[str] | None,
    count: int,
    radius: float,
    rng: np.random.Generator,
) -> list[Any]:
    """`count` batches in which each number has moved by up to `radius` of the background's rows in rank.

    New values come from the background, so they are valid. Categories, groups, missing values, two-valued
    columns and values beyond the background's range stay as they are.
    """
    schema, background, rows = encode(masker.background, inputs, fitted_on=fitted_on)
    moved = np.tile(rows, (count, 1, 1))
    for j, *others in resolve_groups(schema, masker.groups).values():
        values, own = np.sort(background[~np.isnan(background[:, j]), j]), rows[:, j]
        if others or schema.columns[j].kind == "category" or len(np.unique(values)) <= 2:
            continue
        middle = (values.searchsorted(own, "left") + values.searchsorted(own, "right")) / 2
        ranks = middle + radius * len(values) * rng.uniform(-1, 1, (count, len(rows)))
        inside = (own >= values[0]) & (own <= values[-1])
        moved[:, :, j] = np.where(inside, values[np.clip(ranks, 0, len(values) - 1).astype(int)], own)
    return [schema.decode(batch) for batch in moved if batch.tobytes() != rows.tobytes()]
