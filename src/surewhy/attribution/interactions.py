"""Turn what the engine has sampled with `ShapleyInteractions` into matrices."""

from dataclasses import replace

import numpy as np

from surewhy.arrays import Floats
from surewhy.results.explanation import Explanation
from surewhy.results.explanations import Explanations
from surewhy.results.interactions import Interaction, Interactions


def as_interactions(sampled: Explanations) -> Interactions:
    """Each row of `sampled` has its values in the order of `with_main_effects`."""
    by_row = tuple(tuple(map(_as_matrix, targets)) for targets in sampled.by_row)
    shared = sampled.n_evaluations - sum(targets[0].n_evaluations for targets in by_row)
    result = Interactions(by_row, sampled.settings, sampled.fingerprint, shared)
    return result.named(sampled.row_ids, sampled.labels)


def symmetric(pairs: Floats, diagonal: Floats) -> Floats:
    """`pairs` is the upper triangle, line by line."""
    matrix, (first, second) = np.diag(diagonal), np.triu_indices(len(diagonal), 1)
    matrix[first, second] = matrix[second, first] = pairs
    return matrix


def _as_matrix(row: Explanation) -> Interaction:
    d = len(row.feature_names)
    n_pairs = d * (d - 1) // 2
    own = {name: getattr(row, name)[n_pairs + d :] for name in ("values", "low", "high", "standard_error")}
    base_value = row.prediction - float(own["values"].sum()) if row.noise else row.base_value
    shapley = replace(
        row, **own, base_value=base_value, method="shapley", correlation=None, top=None, top_status=None
    )
    values, half_width, standard_error = (
        symmetric(*np.split(one, [n_pairs, n_pairs + d])[:2])
        for one in (row.values, row.half_width, row.standard_error)
    )
    return Interaction(shapley, values, half_width, standard_error, row.top, row.top_status)
