"""Do each row's attributions add up to the model's output, on some scale and less one base value?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from surewhy.arrays import Bools, Floats
from surewhy.attribution.engine.links import CLIP, apply_link
from surewhy.models.model import Model, output_in_words

_TOLERANCE = 0.02  # of the output's standard deviation
_MOST_FROM_ROUNDING = 0.25  # of the same
_SINGLE_PRECISION = 3e-7
_THREE_DIGITS = 0.005
_BEYOND_NOISE = 5
STRAY_SHARE = 0.05  # of rows. shap misses a few, where a tree's threshold is rounded


@dataclass(frozen=True)
class Scale:
    """What a file's numbers may be about."""

    column: int
    link: str  # "identity", "logit" or "log"
    sign: int = 1  # -1 for the other of two classes

    def __call__(self, outputs: Floats) -> Floats:
        """Of the outputs in its column."""
        if self.link == "log":
            return self.sign * np.log(np.maximum(outputs, CLIP))
        return self.sign * apply_link(self.link, np.clip(outputs, 0, 1) if self.link == "logit" else outputs)

    def in_words(self, model: Model) -> str:
        flips = self.sign < 0 and model.n_outputs == 2
        words = output_in_words(model, 1 - self.column if flips else self.column, self.link)
        other = " of the other class" * (self.sign < 0 and not flips)
        return "log " * (self.link == "log") + words + other


def possible_scales(model: Model, outputs: Floats, columns: list[int], either_class: bool) -> Iterator[Scale]:
    for column in columns:
        own = outputs[:, column]
        probable = not model.is_numeric and 0 <= own.min() <= own.max() <= 1
        binary = outputs.shape[1] == 2 or (outputs.shape[1] == 1 and probable)
        # Boosted trees for counts and amounts add up on the log scale.
        links = ["identity", "logit"] if probable else ["identity", "log"] if own.min() > 0 else ["identity"]
        for link in links[:1] if model.returns_labels else links:
            signs = (1, -1) if either_class and binary and not model.is_numeric else (1,)
            yield from (Scale(column, link, sign) for sign in signs)


@dataclass(frozen=True)
class SumTest:
    sums: Floats
    outputs: Floats  # on the scale
    allowed: Floats  # per row, the gap that the model's own precision permits
    rounding: Floats  # the same for the file's

    @classmethod
    def of(
        cls, values: Floats, base: Floats | float, scale: Scale, outputs: Floats, spread: float, noise: float
    ) -> "SumTest":
        """`spread` is the deviation of real rows' outputs on the scale, and `noise` a random model's."""
        error = _SINGLE_PRECISION * np.abs(outputs) + _BEYOND_NOISE * noise
        allowed = _TOLERANCE * spread + np.abs(scale(outputs + error) - scale(outputs - error))
        if scale.link != "identity":  # the model's answer no longer tells how far out the row lies
            allowed[(outputs - error <= CLIP) | ((outputs + error >= 1) & (scale.link == "logit"))] = np.inf
        rounding = min(_grain(values) * np.sqrt(values.shape[1]), _MOST_FROM_ROUNDING * spread)
        return cls(
            values.sum(axis=1) + base,
            scale(outputs),
            allowed,
            rounding + _THREE_DIGITS * np.abs(values).max(axis=1),
        )

    def misses(self, factor: float = 1.0) -> Bools:
        """Per row, whether its sum is not `factor` times its output, less a base value that all share."""
        gaps, known = self.sums - factor * self.outputs, np.isfinite(self.allowed)
        if known.mean() < 0.25:  # too few are left to tell that this is the scale
            return np.ones(len(gaps), dtype=bool)
        return (
            np.abs(gaps - np.median(gaps[known]))
            > np.where(known, self.allowed * abs(factor or 1), np.inf) + self.rounding
        )

    def holds(self, factor: float = 1.0) -> bool:
        return bool(self.misses(factor).sum() <= max(STRAY_SHARE * len(self.sums), 1))

    @property
    def factor(self) -> float:
        """The slope of the sums on the outputs."""
        known = np.isfinite(self.allowed)
        if known.sum() < 2 or not np.ptp(self.outputs[known]):
            return 0.0
        return float(np.cov(self.sums[known], self.outputs[known])[0, 1] / self.outputs[known].var(ddof=1))

    @property
    def correlation(self) -> float:
        varies = np.ptp(self.sums) > 0 and np.ptp(self.outputs) > 0
        return float(np.corrcoef(self.sums, self.outputs)[0, 1]) if varies else 0.0

    @property
    def is_rescaled(self) -> bool:
        return abs(self.correlation) > 0.9 and self.holds(self.factor)

    @property
    def fits_other_rows(self) -> bool:
        """Whether it would hold if the lines were handed to the rows in another order."""
        lines, rows = np.argsort(self.sums), np.argsort(self.outputs)
        ranked = SumTest(self.sums[lines], self.outputs[rows], self.allowed[rows], self.rounding[lines])
        return self.correlation < 0.9 and ranked.holds()


def _grain(values: Floats) -> float:
    """The step to which the numbers were rounded, if they were."""
    steps = (10.0**-digits for digits in range(7))
    return next((step for step in steps if np.abs(values / step - np.rint(values / step)).max() < 1e-3), 0.0)
