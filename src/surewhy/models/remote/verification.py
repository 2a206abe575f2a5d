"""Are a purchase's stored answers those of the model that answers now? See docs/remote-models.md."""

import math
from collections.abc import Sequence

import numpy as np

from surewhy.arrays import Floats
from surewhy.models.remote.store import AnswerLine, Purchase
from surewhy.statistics.repeated_outputs import COARSE_REPEATS, differ, is_coarse, model_changed

# Inputs that are asked again before any stored answer is used: a share of the purchase, within bounds. A
# random model needs more, since `model_changed` sees no pattern in fewer than 22 gaps.
_FIRST_SHARE, _FEWEST_FIRST, _FEWEST_IF_RANDOM, _MOST_FIRST = 0.01, 4, 32, 64
_LATER_SHARE = 0.01  # of the answers that are used after that
_MOST_COMPARED, _FINE_REPEATS = 512, 8
_SLIGHT = 0.02  # of the outputs' range, as in the guard


def largest_gap(
    first: Sequence[AnswerLine], again: Sequence[AnswerLine], others: Sequence[AnswerLine]
) -> float:
    """0 if they differ by no more than rounding. `others` show the model's scale."""
    if len({len(line) for line in (*first, *again)}) > 1:
        return math.inf
    before, now, rest = _as_numbers(first, again, others)
    return float(np.abs(before - now).max()) if differ(before, now, rest).any() else 0.0


def is_slight(gap: float, lines: Sequence[AnswerLine]) -> bool:
    """Whether the gap may come from a server's half-precision arithmetic, which varies with the batch."""
    (numbers,) = _as_numbers(lines)
    return gap <= _SLIGHT * max(np.ptp(numbers, axis=0).max(), np.abs(numbers).max() / 2)


def repeats_to_see_noise(lines: Sequence[AnswerLine]) -> list[int]:
    """In rounds. A random model with few possible answers often repeats itself by chance."""
    return [_FINE_REPEATS, COARSE_REPEATS] if is_coarse(_as_numbers(lines)[0]) else [_FINE_REPEATS]


class Verification:
    """What one run has learnt about one purchase."""

    def __init__(self, purchase: Purchase, own: bool) -> None:
        self.purchase, self.own, self.n_served, self.rejected = purchase, own, 0, False
        self.checked: set[bytes] = set()
        self._stored: list[AnswerLine] = []
        self._fresh: list[AnswerLine] = []
        fewest = _FEWEST_IF_RANDOM if purchase.noise else _FEWEST_FIRST
        self._first = 0 if own else min(max(math.ceil(_FIRST_SHARE * purchase.size), fewest), _MOST_FIRST)

    def checks_due(self, n_wanted: int) -> int:
        """Before this many more answers are used."""
        return self._first + int(_LATER_SHARE * (self.n_served + n_wanted)) - len(self.checked)

    def differs_beyond(self, noise: float, stored: list[AnswerLine], fresh: list[AnswerLine]) -> bool:
        """For a random model, whose repeats have differed by up to `noise`. Earlier checks count too."""
        self._stored = (self._stored + stored)[-_MOST_COMPARED:]
        self._fresh = (self._fresh + fresh)[-_MOST_COMPARED:]
        before, now = _as_numbers(self._stored, self._fresh)
        return model_changed(before, now, now, np.empty((len(now), 0)), max(noise, self.purchase.noise) / 2)


def _as_numbers(*groups: Sequence[AnswerLine]) -> list[Floats]:
    """Labels become one column each."""
    lines = [line for group in groups for line in group if len(line) == len(groups[0][0])]
    if isinstance(lines[0][0], str):
        labels, codes = np.unique([str(line) for line in lines], return_inverse=True)
        numbers = 1.0 * (codes[:, None] == np.arange(len(labels)))
    else:
        numbers = np.array(lines, np.float64)
    return np.split(numbers, np.cumsum([len(group) for group in groups[:-1]]))
