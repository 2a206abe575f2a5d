"""The record of a run that lets `refine` continue it."""

from dataclasses import dataclass, replace

from surewhy.arrays import Floats, Ints
from surewhy.results.storage import stored


@stored
@dataclass(frozen=True, eq=False)
class Journal:
    """One input's model outputs. Its masks follow from the seed, so replaying restores the estimator."""

    key: int  # the input's content
    columns: Ints  # the targets among the model's outputs
    repeats: Floats  # (n, targets): the outputs for the input itself
    baseline: Floats | None  # (1, targets): the output with every feature absent, unless a table's
    noise: Floats  # (targets,)
    rounds: Ints  # (n, 4): each proposal's `most`, `horizon`, checksum and length
    outputs: Floats  # (model inputs, targets), before the link

    def emptied(self) -> "Journal":
        return replace(self, rounds=self.rounds[:0].copy(), outputs=self.outputs[:0].copy())
