"""Turn the paired outputs into effect sizes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from surewhy.arrays import Bools, Floats
from surewhy.audit.scaffolding.probing import DonorPairs
from surewhy.statistics.paired_effects import effects_along, shapes, standard_errors, total_effects

_SATURATED = 1e-13
_LEAST_PAIRS = 20


@dataclass(frozen=True)
class Evidence:
    """Pseudo-values of shape (pairs, features, contexts), the real context first."""

    pairs: DonorPairs
    own: Floats  # the effect along the shape that the feature has in that context
    along_real: Floats  # the effect along the shape that it has on real rows; negative if reversed
    total: Floats
    same_before_link: Bools  # (features, contexts)
    saturated: Bools  # per context
    spreads: Floats  # per context, of the model's output; about 1 on real rows

    def errors(self, pseudo_values: Floats) -> Floats:
        return standard_errors(pseudo_values, self.pairs.rows, self.pairs.donors)

    @property
    def effects(self) -> Floats:
        """The larger of the two, since a shape learned from noisy changes understates an effect."""
        best = np.where(self.own.mean(axis=0) > self.along_real.mean(axis=0), self.own, self.along_real)
        return best - np.minimum(best.mean(axis=0), 0)


def weigh(
    outputs: Floats, designs: list[Floats], pairs: DonorPairs, real_outputs: Floats, units: Floats
) -> Evidence:
    """`outputs` comes from `paired_outputs`. Each target's changes are divided by its entry in `units`."""
    span = np.ptp(real_outputs, axis=0)
    # One bound for every context keeps them comparable, and stops a few wild extrapolations from deciding.
    changes = np.clip(outputs[0] - outputs[1], -span, span) / units
    fitted = [shapes(design, change, pairs.rows) for design, change in zip(designs, changes, strict=True)]
    both = list(zip(fitted, changes, strict=True))
    return Evidence(
        pairs,
        own=np.stack([effects_along(shape, change) for shape, change in both], axis=1),
        along_real=np.stack([effects_along(shape[:, :1], change) for shape, change in both], axis=1),
        total=np.stack([total_effects(change) for change in changes], axis=1),
        same_before_link=_same_before_link(outputs),
        saturated=_saturated(outputs),
        spreads=np.linalg.norm(outputs.std(axis=(0, 1, 2)) / units, axis=-1),
    )


def _saturated(outputs: Floats) -> Bools:
    """Where the log-odds run past what a probability can show, as those of naive Bayes do on noise.

    A rule's exact 0 and 1 are not that: the model must show vanishingly small values on real rows too.
    """
    real = outputs[:, :, :, 0]
    if outputs.min() < 0 or outputs.max() > 1 or not ((real > 0) & (real < _SATURATED)).any():
        return np.zeros(outputs.shape[3], dtype=bool)
    certain = np.minimum(outputs, 1 - outputs).max(axis=-1) < _SATURATED
    return certain.mean(axis=(0, 1, 2)) > 0.9


def _same_before_link(outputs: Floats) -> Bools:
    """Where a feature moves the log-odds (or the logarithm) about as it does on real rows.

    Such a feature seems to fade or grow only because perturbed rows sit elsewhere on the link's curve.
    """
    if outputs.min() < 0:
        return np.zeros((outputs.shape[1], outputs.shape[3]), dtype=bool)
    probability = outputs.max() <= 1
    inside = np.clip(outputs, _SATURATED, 1 - _SATURATED if probability else None)
    if probability and outputs.shape[-1] == 1:
        linked = logit(inside)
    else:
        linked = np.log(inside)
        if probability:
            linked -= linked.mean(axis=-1, keepdims=True)  # undoes a softmax
    changes = linked[0] - linked[1]
    moved = (outputs[0] != outputs[1]).any(axis=-1)[:, :, :1]
    readable = (inside == outputs).all(axis=(0, -1))
    used = readable & readable[:, :, :1] & moved
    products = (used * (changes * changes[:, :, :1]).sum(axis=-1)).sum(axis=1)
    squares = (used * (changes[:, :, :1] ** 2).sum(axis=-1)).sum(axis=1)
    typical = 2 * used[:, :, :1].sum(axis=1) >= moved.sum(axis=1)
    return typical & (used.sum(axis=1) >= _LEAST_PAIRS) & (np.abs(products - squares) < 0.2 * squares)
