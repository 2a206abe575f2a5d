"""Shapley values."""

import math
from dataclasses import dataclass
from typing import ClassVar

from surewhy.arguments import check_choice
from surewhy.attribution.estimators.estimator import Estimator, Problem
from surewhy.attribution.estimators.gaussian_process import MOST_FEATURES, modelled_features
from surewhy.attribution.estimators.table_sampling.background_shapley import BackgroundShapley

_FEWEST_MODELLED = 6  # features; fewer are always enumerated


@dataclass(frozen=True, kw_only=True)
class Shapley:
    """Interventional Shapley values, which sum to the prediction minus the base value.

    For a table they are taken against the whole background, and the intervals include the error of
    not having sampled all of it. Small problems are enumerated. For one baseline,
    docs/theory/one-baseline.md derives the estimate and its interval.

    Args:
        focused: With one baseline (text, images, arrays or a one-row background), choose each round's
            masks by how much they will reduce the error. Otherwise they are drawn at random.
        read: With a table, use the model's own trees or coefficients where they can be read, as
            docs/exact.md describes. Otherwise the values rest on the model's answers alone.
    """

    name: ClassVar[str] = "shapley"
    additive: ClassVar[bool] = True

    focused: bool = True
    read: bool = True

    def __post_init__(self) -> None:
        check_choice("focused", self.focused, (False, True))
        check_choice("read", self.read, (False, True))

    def start(self, problem: Problem) -> Estimator:
        if (active := modelled_features(problem, _FEWEST_MODELLED, math.inf)) is None:
            return BackgroundShapley(problem)
        if active.sum() > MOST_FEATURES:
            from surewhy.attribution.estimators.wide_shapley import WideShapley

            return WideShapley(problem, active)
        from surewhy.attribution.estimators.gaussian_process.baseline_shapley import (
            BaselineShapley,  # slow to import
        )

        return BaselineShapley(problem, active, self.focused)
