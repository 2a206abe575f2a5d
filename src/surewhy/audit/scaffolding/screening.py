"""Choose the few features of a wide table that get the full test."""

import numpy as np

from surewhy.arrays import Floats
from surewhy.audit.sample import Sample, TargetScorer
from surewhy.audit.scaffolding.contexts import Context
from surewhy.audit.scaffolding.probing import DonorPairs, outputs_with
from surewhy.statistics.paired_effects import effects_along, shapes, total_effects

_MOST_UNSCREENED = 12
_SCREENING_INPUTS = 40_000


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
    on_real = real.outputs - outputs_with(score, real, lent, sample.members)
    on_perturbed = np.concatenate(
        [
            share.outputs - outputs_with(score, share, lent[part], sample.members)
            for share, part in zip(shares, parts, strict=True)
        ],
        axis=1,
    )
    perturbed_rows = np.concatenate([share.rows for share in shares])

    sizes = np.zeros((len(sample.members), 4))
    for j in np.flatnonzero(on_real.any(axis=(1, 2)) | on_perturbed.any(axis=(1, 2))):
        bins, columns = sample.bins(int(j)), sample.members[j]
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
