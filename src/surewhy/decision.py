"""Which of a model's outcomes is the favourable one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surewhy.arguments import check_between
from surewhy.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Decision:
    """How a model's output becomes a favourable or an adverse outcome. Name one class, or give a range.

    Args:
        favourable, adverse: A class label. Every other class is the opposite outcome. A model that names no
            classes has the classes 0, 1 and so on, and a lone probability is that of class 1.
        cutoff: The named class is the outcome where its probability is at least this. Without it, the
            model's own `predict` decides, with any cut-off that it carries; or else the likeliest class.
        at_least, at_most: The favourable range of a model that gives one number, ends included. Of a
            classifier with two classes, that number is the probability of the second.

    >>> print(Decision(adverse="default", cutoff=0.15))
    adverse where the probability of class 'default' is at least 0.15
    """

    favourable: Any = None
    adverse: Any = None
    cutoff: float | None = None
    at_least: float | None = None
    at_most: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.generic):
                object.__setattr__(self, name, value.item())
            elif isinstance(value, list | tuple | set | dict | np.ndarray):
                raise TypeError(f"{name} must be one label or number, not {value!r}.")
        if (self.favourable is not None) + (self.adverse is not None) + self.is_range != 1:
            raise InputError(
                f"A Decision takes favourable=, adverse= or a range (at_least=, at_most=), not {self!r}."
            )
        if self.cutoff is not None and self.is_range:
            raise InputError(f"cutoff={self.cutoff!r} belongs to a class. Leave it out for a range.")
        if self.cutoff is not None and not 0 < check_between("cutoff", self.cutoff, -math.inf) <= 1:
            raise InputError(f"cutoff must be a probability above 0 and at most 1, not {self.cutoff!r}.")
        for name in ("at_least", "at_most"):
            if getattr(self, name) is not None:
                check_between(name, getattr(self, name), -math.inf)
        if self.span[0] > self.span[1]:
            raise InputError(f"at_least={self.at_least!r} exceeds at_most={self.at_most!r}. Swap them.")

    @property
    def is_range(self) -> bool:
        return self.at_least is not None or self.at_most is not None

    @property
    def label(self) -> Any:
        """The class that is named, or None for a range."""
        return self.adverse if self.favourable is None else self.favourable

    @property
    def span(self) -> tuple[float, float]:
        """The favourable range of the score, as far as it is stated: of the named class's probability."""
        if self.cutoff is not None:
            below = (-math.inf, math.nextafter(self.cutoff, 0))
            return below if self.favourable is None else (self.cutoff, math.inf)
        return (
            -math.inf if self.at_least is None else self.at_least,
            math.inf if self.at_most is None else self.at_most,
        )

    def same_as(self, other: "Decision", classes: Sequence[Any]) -> bool:
        """Whether the two decide alike. Of two classes, either may be the one that is named."""
        if len(classes) != 2 or not {self.label, other.label} <= {*classes, None}:
            return self == other
        return bool(np.allclose(self._on_second(classes), other._on_second(classes), rtol=0, atol=1e-12))

    def favours(self, target: Any, classes: Sequence[Any]) -> int:
        """+1 if more of the output for `target` is favourable, -1 if less is, and 0 if neither always is."""
        explained = 1 if not classes and target == 0 else target  # one number stands for class 1
        if self.is_range:
            side = (self.at_least is not None) - (self.at_most is not None)
            return -side if classes and target != classes[-1] else side
        side = 1 if self.adverse is None else -1
        return side if explained == self.label else -side if len(classes) <= 2 else 0

    def __str__(self) -> str:
        if self.is_range:
            return f"favourable where the output is {range_in_words(*self.span)}"
        side = "adverse" if self.favourable is None else "favourable"
        if self.cutoff is None:
            return f"{side} where the model predicts class {self.label!r}"
        return f"{side} where the probability of class {self.label!r} is at least {self.cutoff:g}"

    def __repr__(self) -> str:
        return f"Decision({', '.join(f'{name}={v!r}' for name, v in vars(self).items() if v is not None)})"

    def _on_second(self, classes: Sequence[Any]) -> tuple[float, float, bool]:
        """The span of the second class's probability, and where `predict` decides whether it is favoured."""
        low, high = self.span
        by_predict = self.cutoff is None and not self.is_range
        favoured = by_predict and (self.label == classes[1]) == (self.favourable is not None)
        return (1 - high, 1 - low, favoured) if self.label == classes[0] else (low, high, favoured)


def check_decision(decision: object) -> Decision | None:
    if decision is not None and not isinstance(decision, Decision):
        raise TypeError(
            f"decision must be a surewhy.Decision, such as Decision(favourable=1), not {decision!r}."
        )
    return decision


def range_in_words(low: float, high: float) -> str:
    if high == math.inf:
        return f"at least {low:g}"
    return f"at most {high:g}" if low == -math.inf else f"from {low:g} to {high:g}"
