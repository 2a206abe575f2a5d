"""Ask the model what changing one feature does, in real rows and in perturbed copies of them."""

from dataclasses import dataclass

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.audit.sample import TargetScorer
from surewhy.audit.scaffolding.contexts import Context
from surewhy.models.evaluator import batch_capacity
from surewhy.tables import same_codes


@dataclass(frozen=True)
class DonorPairs:
    """Positions of real rows, and of the donors that lend them other values."""

    rows: Ints
    donors: Ints

    def __getitem__(self, part: slice) -> "DonorPairs":
        return DonorPairs(self.rows[part], self.donors[part])


def draw_pairs(n_rows: int, count: int, rng: np.random.Generator) -> DonorPairs:
    """Go round the table as often as needed. On each lap every row lends once, and never to itself."""
    laps = np.empty((-(-count // n_rows), n_rows), dtype=np.intp)
    for donors in laps:
        ring = rng.permutation(n_rows)
        donors[ring] = np.roll(ring, 1)
    return DonorPairs(np.arange(count) % n_rows, laps.ravel()[:count])


def differing(first: Floats, second: Floats, features: list[list[int]]) -> Bools:
    """(features, rows): where the two tables differ."""
    differs = ~same_codes(first, second).T
    return np.array([differs[columns].any(axis=0) for columns in features])


def outputs_with(
    score: TargetScorer,
    context: Context,
    values: Floats,
    features: list[list[int]],
    wanted: Bools | bool = True,
) -> Floats:
    """Outputs (features, rows, targets) for the context's rows, with one feature at a time from `values`.

    Only edits that change a row and are `wanted` reach the model. The rest keep the row's own output.
    """
    which, where = np.nonzero(differing(context.rows, values, features) & wanted)
    outputs = np.tile(context.outputs, (len(features), 1, 1))
    step = batch_capacity(context.schema.row_bytes)
    for start in range(0, len(which), step):
        feature, row = which[start : start + step], where[start : start + step]
        codes = context.rows[row]
        for j, first, count in zip(*np.unique(feature, return_index=True, return_counts=True), strict=True):
            part = slice(first, first + count)
            codes[part, features[j]] = values[np.ix_(row[part], features[j])]
        outputs[feature, row] = score(context.schema, codes)
    return outputs


def paired_outputs(
    score: TargetScorer, contexts: list[Context], own: Floats, lent: Floats, features: list[list[int]]
) -> Floats:
    """(2, features, pairs, contexts, targets): each feature at the row's value, then at the donor's.

    Every context gets the same two values, so a model that adds its features up changes by the same amount
    in all of them, however they are correlated and however it extrapolates.
    """
    wanted = differing(own, lent, features)
    return np.stack(
        [
            np.stack([outputs_with(score, context, values, features, wanted) for context in contexts], axis=2)
            for values in (own, lent)
        ]
    )
