"""Pairwise Shapley interactions, with the main effects and Shapley values that go with them.

docs/theory/interactions.md derives the estimates and their intervals. One baseline is left to
`gaussian_process.baseline_interactions`. Against a table:

- `stars` draws a survey while calls are few, and `second_differences` estimates from it.
- `row_pairs`: a regression within each background row, which ends in enumeration.
- `background_interactions`: which of the two gets the calls.
"""

from dataclasses import dataclass
from typing import ClassVar

from surewhy.attribution.estimators.estimator import Estimator, Problem
from surewhy.attribution.estimators.gaussian_process import modelled_features
from surewhy.attribution.estimators.interactions.background_interactions import BackgroundInteractions
from surewhy.errors import InputError

_FEWEST_MODELLED = 6  # features; fewer are always enumerated
_MOST_FEATURES = {"table": 256, "baseline": 128}


@dataclass(frozen=True)
class ShapleyInteractions:
    """A `Method` whose estimates are laid out by `with_main_effects`."""

    name: ClassVar[str] = "interactions"
    additive: ClassVar[bool] = True  # the pairs and main effects are, and so again are the Shapley values

    read: bool = True  # as in `Shapley`

    def start(self, problem: Problem) -> Estimator:
        d, most = (
            problem.n_features,
            _MOST_FEATURES["baseline" if len(problem.base_outputs) == 1 else "table"],
        )
        if d > most:
            raise InputError(
                f"An input has {d:,} features, and so {d * (d - 1) // 2:,} pairs. Interactions are sampled "
                f"for up to {most} features. Use fewer and larger ones: Table(groups=...), "
                "Text('sentences') or Image(n_segments=...)."
            )
        if (active := modelled_features(problem, _FEWEST_MODELLED)) is None:
            return BackgroundInteractions(problem)
        from surewhy.attribution.estimators.gaussian_process.baseline_interactions import (
            BaselineInteractions,  # slow to import
        )

        return BaselineInteractions(problem, active)
