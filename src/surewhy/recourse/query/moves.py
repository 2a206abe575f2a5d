"""Single-feature moves worth trying, and what trying them showed."""

from dataclasses import dataclass

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.recourse.space import Space

_SURVEY_MOVES = 320
_LEVELS_SURVEYED = 200
_LEVELS_REVISITED = 10
_OF_A_CHANGE = np.array([0, 0.3, 0.6, 0.8, 0.92, 1.08, 1.25, 1.6, 2.3])
_OF_THE_BOUND = np.array([-0.8, -0.3, -0.1, -0.025, 0.025, 0.1, 0.3, 0.8])


@dataclass(frozen=True)
class Moves:
    """Allowed values for some features, sorted by feature."""

    features: Ints
    values: Floats


@dataclass(frozen=True)
class Scan:
    """How each move from `base` changed the progress and the cost."""

    base: Floats
    base_progress: float
    features: Ints
    values: Floats
    gains: Floats
    extra_costs: Floats

    def keep(self, which: Bools) -> "Scan":
        parts = (self.features, self.values, self.gains, self.extra_costs)
        return Scan(self.base, self.base_progress, *(part[which] for part in parts))  # type: ignore[arg-type]


def survey_moves(space: Space, base: Floats, rng: np.random.Generator) -> Moves:
    """For every feature, values from a small step out to either end of its range."""
    scales = np.arange(space.n_scales)
    reach = np.stack([space.low - base, space.high - base], axis=1)[scales, :, None]
    n_long = int((np.abs(reach[:, :, 0]) > 2 * space.steps[scales, None]).sum())
    rungs = int(np.clip(_SURVEY_MOVES // max(n_long, 1), 5, 16))
    first = np.minimum(np.abs(reach) / rungs, 0.6 / rungs / space.weights[scales, None, None])
    growth = np.abs(reach) / np.maximum(first, 1e-300)
    offsets = np.sign(reach) * first * growth ** np.linspace(0, 1, rungs)
    parts = [(scales, base[scales, None] + offsets.reshape(len(scales), 2 * rungs))]
    return gather(space, base, parts + _options(space, space.is_choice, _LEVELS_SURVEYED, rng))


def local_moves(space: Space, base: Floats, others: Bools, bound: float, rng: np.random.Generator) -> Moves:
    """More and less of each change in `base`, and a start on the `others` at a cost below `bound`."""
    changed = base != space.home
    resized, started = (
        np.flatnonzero(changed & ~space.is_choice),
        np.flatnonzero(others & ~changed & ~space.is_choice),
    )
    shares = _OF_A_CHANGE + (_OF_A_CHANGE > 0) * (_OF_A_CHANGE - 1) * rng.uniform(
        -0.3, 0.3, (len(resized), 1)
    )
    home = space.home[resized, None]
    spends = bound * _OF_THE_BOUND * rng.uniform(0.5, 1.25, (len(started), len(_OF_THE_BOUND)))
    parts = [
        (resized, home + (base[resized, None] - home) * shares),
        (resized, base[resized, None] + space.steps[resized, None] * np.array([-1, 1])),
        (started, space.home[started, None] + spends / space.weights[started, None]),
    ]
    choices = space.is_choice & (changed | (others & (space.weights <= bound)))
    return gather(space, base, parts + _options(space, choices, _LEVELS_REVISITED, rng))


def gather(space: Space, base: Floats, parts: list[tuple[Ints, Floats]]) -> Moves:
    """The distinct allowed moves nearest to some (features, a row of values for each)."""
    features = np.concatenate([np.repeat(owners, wanted.shape[1]) for owners, wanted in parts])
    values = space.snap(np.concatenate([wanted.ravel() for _, wanted in parts]), features)
    order = np.lexsort((values, features))
    features, values = features[order], values[order]
    new = values != base[features]
    new[1:] &= (features[1:] != features[:-1]) | (values[1:] != values[:-1])
    return Moves(features[new], values[new])


def _options(space: Space, which: Bools, most: int, rng: np.random.Generator) -> list[tuple[Ints, Floats]]:
    """Every option of the chosen features, or a sample of `most` and the row's own."""
    choices = np.flatnonzero(which)
    if not len(choices):
        return []
    counts = space.high[choices, None]
    picks = np.arange(min(most, int(counts.max())))
    spread = np.floor((picks + rng.random(counts.shape)) * np.maximum(counts / most, 1)) + 1
    return [(choices, np.column_stack([np.zeros(len(choices)), spread]))]
