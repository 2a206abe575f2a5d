"""Deletion and insertion curves, beside those of a random order."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surewhy.arrays import Floats
from surewhy.formatting import counted
from surewhy.results.audits.summary import Audit, Interval, Summary, extent
from surewhy.results.record import Frame, frame
from surewhy.results.storage import stored


@stored
@dataclass(frozen=True, eq=False, repr=False)
class FaithfulnessAudit(Audit):
    """The result of `surewhy.audit.faithfulness`. Curves are mean outputs, of shape (inputs, fractions)."""

    question = "Do the top features move the output?"

    fractions: Floats  # the share of features deleted or inserted
    deletion: Floats  # largest attribution deleted first; a faithful order falls early
    insertion: Floats  # largest attribution inserted first; a faithful order rises early
    random_deletion: Floats
    confidence: float
    model: str
    targets: tuple[Any, ...]  # per input
    n_evaluations: int

    @property
    def random_insertion(self) -> Floats:
        """Inserting a random share is the same as deleting the rest."""
        return self.random_deletion[:, ::-1]

    @property
    def deletion_gains(self) -> Floats:
        """Per input, the area by which its curve lies below the random one, in the model's output units."""
        return np.asarray(np.trapezoid(self.random_deletion - self.deletion, self.fractions))

    @property
    def insertion_gains(self) -> Floats:
        """Per input, the area by which its curve lies above the random one."""
        return np.asarray(np.trapezoid(self.insertion - self.random_insertion, self.fractions))

    @property
    def deletion_gain(self) -> Interval:
        """The mean over inputs, with a t interval for inputs like these; unbounded if there is only one."""
        return self._mean(self.deletion_gains)

    @property
    def insertion_gain(self) -> Interval:
        return self._mean(self.insertion_gains)

    @property
    def beats_random(self) -> bool:
        """Whether both intervals lie above zero."""
        return min(self.deletion_gain.low, self.insertion_gain.low) > 0

    @property
    def sentence(self) -> str:
        if len(self.deletion) == 1:
            return (
                f"Against a random order, deletion gains {self.deletion_gain.value:.3g} and insertion "
                f"{self.insertion_gain.value:.3g}. One input cannot show that this is more than luck."
            )
        outcome = "does better" if self.beats_random else "is not shown to do better"
        return (
            f"The attributions' order {outcome} than a random one: deletion gains {self.deletion_gain} and "
            f"insertion {self.insertion_gain}. A model that recognises masked inputs can fool this test."
        )

    def to_frame(self) -> Frame:
        """A pandas frame with one line per input and fraction."""
        curves = ("deletion", "random_deletion", "insertion", "random_insertion")
        return frame(
            {
                "row": np.repeat(np.arange(len(self.deletion)), len(self.fractions)),
                "fraction": np.tile(self.fractions, len(self.deletion)),
                **{name: getattr(self, name).ravel() for name in curves},
            }
        )

    def _mean(self, gains: Floats) -> Interval:
        from surewhy.statistics.intervals import quantile  # loads SciPy

        mean, count, margin = float(gains.mean()), len(gains), np.inf
        if count > 1:
            margin = float(quantile(self.confidence, count - 1) * gains.std(ddof=1) / np.sqrt(count))
        return Interval(mean, mean - margin, mean + margin)

    def __repr__(self) -> str:
        return f"FaithfulnessAudit(beats_random={self.beats_random}, inputs={len(self.deletion)})"

    @property
    def summary(self) -> Summary:
        title = f"Faithfulness audit of attributions for {self.model}"
        return Summary(
            title,
            [self.sentence],
            extent(counted(len(self.deletion), "input"), self.n_evaluations, self.confidence),
        )
