"""Ask the model what changing one feature does, in real rows and in perturbed copies of them.

A wide table is screened first, for the few features that get the full test.
"""

from dataclasses import dataclass

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.audit.sample import Sample, TargetScorer
from surewhy.audit.scaffolding.contexts import Context
from surewhy.models.evaluator import batch_capacity
from surewhy.statistics.paired_effects import effects_along, shapes, total_effects
from surewhy.tables.columns import same_codes

_MOST_UNSCREENED = 12
_SCREENING_INPUTS = 40_000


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


def screening_pairs(n_features: int) -> int:
    """A pair costs up to two model inputs per feature."""
    if n_features <= _MOST_UNSCREENED:
        return 0
    return int(np.clip(_SCREENING_INPUTS // (2 * n_features), 60, 300))


def screen(
    score: TargetScorer, sample: Sample, pairs: DonorPairs, contexts: list[Context], named: list[int]
) -> list[int]:
    """The named features, and those that stand out on real rows, on perturbed rows, or between the two.

    The perturbed contexts share the pairs among them, since this only has to notice a feature.
    """
    real, *perturbed = contexts
    lent, count = sample.rows[pairs.donors], len(pairs.rows)
    parts = [
        slice(k * count // len(perturbed), (k + 1) * count // len(perturbed)) for k in range(len(perturbed))
    ]
    shares = [context[part] for context, part in zip(perturbed, parts, strict=True)]
    on_real = real.outputs - outputs_with(score, real, lent, sample.features.members)
    on_perturbed = np.concatenate(
        [
            share.outputs - outputs_with(score, share, lent[part], sample.features.members)
            for share, part in zip(shares, parts, strict=True)
        ],
        axis=1,
    )
    perturbed_rows = np.concatenate([share.rows for share in shares])

    sizes = np.zeros((len(sample.features.members), 4))
    for j in np.flatnonzero(on_real.any(axis=(1, 2)) | on_perturbed.any(axis=(1, 2))):
        bins, columns = sample.bins(int(j)), sample.features.members[j]
        lent_bins = bins(lent[:, columns])
        sizes[j, :2] = _sizes(bins(real.rows[:, columns]) - lent_bins, on_real[j], pairs)
        sizes[j, 2:] = _sizes(bins(perturbed_rows[:, columns]) - lent_bins, on_perturbed[j], pairs)
    effect, total, perturbed_effect, perturbed_total = sizes.T
    kept = list(named)
    for ranking, places in (
        (effect, 5),
        (effect - 1.5 * perturbed_effect, 3),
        (total - perturbed_total, 1),
        (perturbed_effect - effect, 1),
        (perturbed_total - total, 1),
    ):
        kept += [int(j) for j in np.argsort(-ranking, kind="stable") if j not in kept][:places]
    return kept


def _sizes(design: Floats, changes: Floats, pairs: DonorPairs) -> tuple[float, float]:
    changes = changes[:, None]
    effect = effects_along(shapes(design, changes, pairs.rows), changes).mean()
    return max(float(effect), 0.0), float(total_effects(changes).mean())
