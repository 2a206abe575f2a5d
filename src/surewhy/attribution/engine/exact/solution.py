"""What a way of finding exact values gives for a block of rows."""

from dataclasses import dataclass
from typing import Protocol

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.reading.answers import Answers
from surewhy.results.explanation import Route


@dataclass(frozen=True, eq=False)
class Solution:
    values: Floats  # (rows, targets, features), or for interactions as `with_main_effects` lays them out
    predictions: Floats  # (rows, targets), after the link
    bases: Floats
    n_clipped: Ints
    spent: Ints  # model inputs, per row
    holds: Bools  # per row. The others must be sampled
    jitter: Floats | None = None  # per output, the variance that shows the model to be random after all


class Solver(Protocol):
    route: Route
    n_checked: int  # model inputs that belong to no row
    n_ranked: int  # the first so many values are those that `top` counts
    workers: int  # processes to share the blocks among

    def blocks(self) -> list[slice]: ...

    def solve(self, block: Answers, columns: Ints) -> Solution:
        """`columns` has each row's targets among the model's outputs."""
