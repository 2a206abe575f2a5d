"""The features that push hardest against or for an outcome."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from surewhy.errors import unknown
from surewhy.statistics.ranks import TIE_SHARE, gap_margins

if TYPE_CHECKING:
    from surewhy.results.explanation import Explanation

Direction: TypeAlias = Literal["against", "for"]


@dataclass(frozen=True)
class Reason:
    feature: str
    text: str  # the user's wording, or else the feature and its value
    attribution: float
    low: float
    high: float
    rank: int  # one more than the number of reasons known to be stronger, so tied reasons share it
    tied_with: tuple[str, ...]  # features that cannot be told from this one, listed or not
    certain: bool  # its interval excludes zero

    def __str__(self) -> str:
        notes = [f"tied with {', '.join(self.tied_with)}"] if self.tied_with else []
        notes += [] if self.certain else ["may have no effect"]
        return f"{self.rank}. {self.text}" + (f" ({'; '.join(notes)})" if notes else "")


def rank_reasons(row: "Explanation", k: int, sign: float, wording: Mapping[str, str]) -> list[Reason]:
    for feature in wording:
        if feature not in row.feature_names:
            raise unknown("wording", feature, row.feature_names)
    # A slope pushes only as far as the input lies from the average.
    offsets = None if row.surrogate is None else row.surrogate.offsets
    scale = np.ones(len(row.values)) if offsets is None else offsets
    effects, half_widths = row.values * scale, row.half_width * np.abs(scale)
    push = sign * effects
    pushing = np.argsort(-push, kind="stable")[: np.count_nonzero(push > 1e-12 * np.abs(push).max(initial=0))]
    listed = pushing[:k]
    gaps = push[listed, None] - push[pushing]
    margins = gap_margins(half_widths, row.correlation, np.sign(scale), listed, pushing)
    tied = np.abs(gaps) <= np.maximum(margins, TIE_SHARE * np.maximum(push[listed, None], push[pushing]))
    return [
        Reason(
            feature=row.feature_names[j],
            text=wording.get(row.feature_names[j], row.conditions[j]),
            attribution=float(effects[j]),
            low=float(effects[j] - half_widths[j]),
            high=float(effects[j] + half_widths[j]),
            rank=1 + int(np.count_nonzero((gaps[i] < 0) & ~tied[i])),
            tied_with=tuple(row.feature_names[other] for other in pushing[tied[i]] if other != j),
            certain=bool(push[j] > half_widths[j]),
        )
        for i, j in enumerate(listed)
    ]
