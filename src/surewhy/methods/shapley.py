"""Shapley values."""

from dataclasses import dataclass
from typing import ClassVar

from surewhy.methods.background.stages import BackgroundShapley
from surewhy.methods.estimator import Estimator, Problem


@dataclass(frozen=True, kw_only=True)
class Shapley:
    """Interventional Shapley values, which sum to the prediction minus the base value.

    For a table they are taken against the whole background, and the intervals include the error of
    not having visited all of it. Small problems are enumerated.
    """

    name: ClassVar[str] = "shapley"
    additive: ClassVar[bool] = True

    def start(self, problem: Problem) -> Estimator:
        return BackgroundShapley(problem)
