"""The outcome that a plan must reach, and how far a model's output is from it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from surewhy.arguments import check_between
from surewhy.arrays import Bools, Floats
from surewhy.errors import InputError
from surewhy.models.model import Model, target_columns, target_label

_FINEST = 1e-300
_COARSEST = 5e-3


@dataclass(frozen=True)
class WantedOutcome:
    """Reached when `low <= score <= high` and, if `must_lead`, the class beats every other."""

    label: Any  # the class, or None for a range
    column: int
    low: float
    high: float
    must_lead: bool
    margin: float
    # For probabilities, what is added to each side of the odds so that 0 and 1 stay finite; else None.
    grain: float | None
    complement: bool = False  # the model gives one probability, of the other class

    @property
    def is_probability(self) -> bool:
        return self.grain is not None

    def scores(self, outputs: Floats) -> Floats:
        return 1 - outputs[:, self.column] if self.complement else outputs[:, self.column]

    def reached(self, outputs: Floats, with_margin: bool = True) -> Bools:
        scores, margin = self.scores(outputs), self.margin if with_margin else 0.0
        inside = (self.low + margin <= scores) & (scores <= self.high - margin)
        return inside & (scores > self._rival(outputs) + margin) if self.must_lead else inside

    def progress(self, outputs: Floats) -> Floats:
        """(n, 2): the distance past the lower edge and short of the upper one, on a near-additive scale."""
        scores = self._link(self.scores(outputs))
        floor = np.maximum(self.low, self._rival(outputs)) if self.must_lead else self.low
        return np.column_stack(
            [scores - self._link(floor + self.margin), self._link(self.high - self.margin) - scores]
        )

    def describe(self) -> str:
        if self.label is not None:
            level = "" if self.low == -math.inf else f" with a score of at least {self.low:g}"
            wanted = f"class {self.label!r}{level}"
        elif self.high == math.inf:
            wanted = f"an output of at least {self.low:g}"
        elif self.low == -math.inf:
            wanted = f"an output of at most {self.high:g}"
        else:
            wanted = f"an output from {self.low:g} to {self.high:g}"
        return wanted + (f", by a margin of {self.margin:g}" if self.margin else "")

    def _rival(self, outputs: Floats) -> Any:
        """The score that the class must beat to be the prediction."""
        if outputs.shape[1] <= 2 and self.is_probability and self.low == 0.5:
            return 0.5
        return np.delete(outputs, self.column, axis=1).max(axis=1)

    def _link(self, scores: Any) -> Any:
        if self.grain is None:
            return scores
        return np.log(np.maximum(scores, 0) + self.grain) - np.log(
            np.maximum(1 - scores, 0) + max(self.grain, 1e-17)
        )


def set_goal(
    target: Any, threshold: float | None, margin: float, model: Model, outputs: Floats
) -> WantedOutcome:
    """Read the user's target against what the model returns for the data."""
    margin = 0.0 if margin == 0 else check_between("margin", margin)
    if threshold is not None:
        threshold = check_between("threshold", threshold, -math.inf)
    width = outputs.shape[1]
    sums_to_one = width == 1 or np.allclose(outputs.sum(axis=1), 1, atol=1e-3)
    multi_label = model.scale == "probability" and not sums_to_one  # its labels do not compete
    in_range = 0 <= outputs.min() <= outputs.max() <= 1
    is_probability = bool(model.scale != "prediction" and (sums_to_one or multi_label) and in_range)
    grain = _grain(outputs) if is_probability else None
    if isinstance(target, tuple | list):
        return _range_goal(target, threshold, margin, width, grain)
    if width == 1 and model.classes is None:
        label, column = _single_output_class(target, threshold, is_probability), 0
    elif target is None and width > 2:
        raise InputError(f"The model has {width} outputs. Say which class to reach with target=.")
    else:
        column = int(target_columns(model, target, outputs[:1])[0, 0])
        label = target_label(model, column)
    if threshold is None:
        threshold = 0.5 if is_probability and (width <= 2 or multi_label) else -math.inf
    if model.scale == "probability" and not (threshold == -math.inf or 0 < threshold <= 1 - margin):
        raise InputError(
            f"threshold={threshold:g} with margin={margin:g} is not a probability that can be aimed at. "
            "Keep the threshold above 0 and their sum at most 1."
        )
    # At one half, classifiers break a tie their own way, so a tie is not counted as a win.
    must_lead = threshold == -math.inf or (is_probability and sums_to_one and width == 2 and threshold == 0.5)
    complement = width == 1 and model.classes is None and label == 0
    return WantedOutcome(label, column, threshold, math.inf, must_lead, margin, grain, complement)


def _grain(probabilities: Floats) -> float:
    """Half a vote for a model that gives exact zeros, such as a forest. A smooth one keeps every digit."""
    if probabilities.min() > 0:
        return _FINEST
    return float(np.clip(probabilities.min(where=probabilities > 0, initial=1) / 2, _FINEST, _COARSEST))


def _single_output_class(target: Any, threshold: float | None, is_probability: bool) -> int | None:
    if is_probability and target in (None, 0, 1):
        return 1 if target is None else int(target)
    if threshold is not None and target in (None, 1):
        return None
    raise InputError(
        f"target={target!r}, but the model returns one number that is not a probability. "
        "Give the range to reach, such as target=(100, None)."
    )


def _range_goal(
    target: Any, threshold: float | None, margin: float, width: int, grain: float | None
) -> WantedOutcome:
    if len(target) != 2 or threshold is not None:
        raise InputError(f"target={target!r}: give one class, or a range (low, high) without a threshold.")
    if width > (1 if grain is None else 2):
        raise InputError(f"target is a range, but the model has {width} outputs. Wrap it to return one.")
    low, high = (
        open_end if end in (None, open_end) else check_between("target", end, -math.inf)
        for end, open_end in zip(target, (-math.inf, math.inf), strict=True)
    )
    if low + margin > high - margin or (low, high) == (-math.inf, math.inf):
        raise InputError(
            f"target={target!r} with margin={margin:g} leaves nothing to aim at. "
            "Give (low, high) with low below high and at least one end set."
        )
    return WantedOutcome(None, width - 1, low, high, False, margin, grain)
