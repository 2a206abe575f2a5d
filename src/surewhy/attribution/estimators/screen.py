"""Screening: Shapley values of the few parts that matter, and of the rest as one."""

from dataclasses import dataclass
from typing import ClassVar

from surewhy.attribution.estimators.estimator import Estimator, Problem
from surewhy.attribution.estimators.shapley import Shapley


@dataclass(frozen=True, kw_only=True)
class Screen:
    """Search for the parts that matter, then value them in a game where all other parts are one player.

    The values and intervals hold for that game whether or not the search chose well: a part that it missed
    counts in "the rest". `top` is the number of parts to find. A long text is searched by sentences first.
    The engine runs the search, so an estimator only ever sees the small game.

    Args:
        raising: Seek only the parts that raise the output, and not those that lower it.
    """

    name: ClassVar[str] = "screen"
    additive: ClassVar[bool] = True

    raising: bool = False

    def start(self, problem: Problem) -> Estimator:
        return Shapley().start(problem)
