"""How much attributions change when something that should not matter much is changed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surewhy.arrays import Floats
from surewhy.formatting import counted
from surewhy.results.audits.summary import Audit, Summary
from surewhy.results.record import Frame, frame
from surewhy.results.storage import stored

_MEASURES = ("top_overlap", "rank_correlation", "relative_change", "output_change")


@stored
@dataclass(frozen=True, eq=False)
class Agreement:
    """Other runs against the first. Arrays have shape (inputs, runs)."""

    runs: tuple[Any, ...]  # the seeds, the neighbours' numbers or the kernel widths
    top_overlap: Floats  # the share of the first run's top features that stay on top with the same sign
    rank_correlation: Floats  # Spearman's, of the signed values
    relative_change: Floats  # the length of the change over the length of the first run's values
    output_change: Floats | None = None  # neighbours only: how far the model's own output moved

    @property
    def same_top(self) -> float:
        """The share of comparisons in which all the top features, and their signs, stay the same."""
        return float(np.mean(self.top_overlap == 1))


@stored
@dataclass(frozen=True, eq=False, repr=False)
class StabilityAudit(Audit):
    """The result of `surewhy.audit.stability`. A comparison that does not apply is None."""

    question = "Do the explanations stay the same when repeated?"

    seeds: Agreement | None
    neighbours: Agreement | None
    widths: Agreement | None
    top: int
    source: str  # the method or tool that made the attributions
    n_inputs: int

    @property
    def comparisons(self) -> dict[str, Agreement]:
        named = {"seeds": self.seeds, "neighbours": self.neighbours, "kernel widths": self.widths}
        return {name: agreement for name, agreement in named.items() if agreement is not None}

    @property
    def sentence(self) -> str:
        parts = [f"{one.same_top:.0%} of the time across {name}" for name, one in self.comparisons.items()]
        return f"The top {self.top} features and their signs stay the same {', '.join(parts)}."

    def to_frame(self) -> Frame:
        """A pandas frame with one line per comparison, input and run."""
        lines = [
            {"across": name, "row": row, "run": run}
            | {key: np.nan if (values := getattr(one, key)) is None else values[row, k] for key in _MEASURES}
            for name, one in self.comparisons.items()
            for row in range(self.n_inputs)
            for k, run in enumerate(one.runs)
        ]
        return frame({key: [line[key] for line in lines] for key in lines[0]}, objects=["run"])

    def __repr__(self) -> str:
        shares = ", ".join(f"{name}: {one.same_top:.0%}" for name, one in self.comparisons.items())
        return f"StabilityAudit(same top {self.top} across {shares})"

    @property
    def summary(self) -> Summary:
        lines = [
            (
                name,
                f"{one.top_overlap.mean():.2f}",
                f"{one.rank_correlation.mean():.2f}",
                f"{np.median(one.relative_change):.1%}",
                f"{one.relative_change.max():.1%}",
            )
            for name, one in self.comparisons.items()
        ]
        title = f"Stability of {self.source}"
        return Summary(
            title,
            [self.sentence],
            f"{counted(self.n_inputs, 'input')}.",
            [("across", "top overlap", "rank correlation", "median change", "largest change"), *lines],
        )
