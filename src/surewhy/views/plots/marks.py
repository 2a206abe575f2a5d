"""Marks and keys that several figures draw."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.transforms import offset_copy

from surewhy.arrays import Bools, Floats
from surewhy.errors import InputError
from surewhy.formatting import level as level
from surewhy.results.explanation import Explanation
from surewhy.results.explanations import Explanations
from surewhy.results.interactions import Interaction, Interactions
from surewhy.views.plots import style

_PALE = 0.35


OneRow: TypeAlias = Explanation | Explanations | Interaction | Interactions


def only_row(result: OneRow) -> Explanation | Interaction:
    if isinstance(result, Explanations | Interactions):
        if len(result) != 1:
            raise InputError(f"This plot shows one row, and the result has {len(result)}. Pick one: e[0].")
        return result[0]
    return expect(result, Explanation | Interaction, "one row of what surewhy.explain returned")


def one_row(result: OneRow) -> Explanation:
    """Of interactions, the pairs."""
    row = only_row(result)
    return row.pairs if isinstance(row, Interaction) else row


def expect(result: Any, kind: Any, wanted: str) -> Any:
    if not isinstance(result, kind):
        raise TypeError(f"This plot takes {wanted}, not {type(result).__name__}.")
    return result


def precision(row: Explanation) -> str:
    return "exact" if row.status == "exact" else level(row.confidence)


def zero_line(ax: Axes) -> None:
    ax.axvline(0, color=style.NEUTRAL, linewidth=0.8, zorder=1)


def signed_bars(ax: Axes, values: Floats, unsure: Bools, left: Floats | float = 0.0) -> None:
    """One bar per line, pale where even its sign is in doubt."""
    bars = ax.barh(range(len(values)), values, 0.62, left, color=[style.colour_of(v) for v in values])
    for bar, pale in zip(bars, unsure, strict=True):
        bar.set_alpha(_PALE if pale else 1)
        bar.sticky_edges.x.clear()


def whiskers(ax: Axes, low: Floats, high: Floats) -> None:
    """One interval per line. An exact value gets none."""
    lines = np.flatnonzero(high > low)
    centres, halves = (low + high)[lines] / 2, (high - low)[lines] / 2
    ax.errorbar(centres, lines, xerr=halves, fmt="none", ecolor=style.INK, elinewidth=1, capsize=2.5)


def tie_brackets(ax: Axes, tied: Bools) -> None:
    """Join each tied line to the next, just inside the right edge."""
    edge = offset_copy(ax.get_yaxis_transform(), ax.figure.figure, x=-1, units="points")
    for line in np.flatnonzero(tied):
        top, bottom = line + 0.08, min(line + 0.92, len(tied) - 0.45)
        shape = Line2D([0.985, 1, 1, 0.985], [top, top, bottom, bottom], color=style.MUTED, linewidth=1)
        shape.set(transform=edge, clip_on=False, gid="tie")
        ax.add_artist(shape)


def doubt_key(ax: Axes, unsure: Bools, tied: Bools) -> None:
    """Explain the pale bars and the brackets, if there are any."""
    key: dict[str, Artist] = {}
    if unsure.any():
        key["may have no effect"] = Patch(color=style.MUTED, alpha=_PALE, linewidth=0)
    if tied.any():
        bracket: Any = [(-0.3, 1), (0.3, 1), (0.3, -1), (-0.3, -1)]
        key["tied in size"] = Line2D([], [], ls="", marker=bracket, ms=10, mfc="none", color=style.MUTED)
    if key:
        style.legend(ax, list(key.values()), list(key))


def dodged_intervals(ax: Axes, centres: Floats, low: Floats, high: Floats, labels: Sequence[object]) -> None:
    """(series, lines) estimates as markers with intervals, side by side within each line, with their key."""
    handles = []
    for line in range(1, centres.shape[1]):
        ax.axhline(line - 0.5, color=style.FAINT, linewidth=0.8, zorder=0)
    for k, offset in enumerate(np.linspace(-0.4, 0.4, len(labels) + 2)[1:-1] * 1.15):
        places, colour = np.arange(centres.shape[1]) + offset, style.SERIES[k]
        bounded = np.isfinite(high[k] - low[k])
        ax.hlines(places[bounded], low[k, bounded], high[k, bounded], color=colour, linewidth=1.4)
        for place in places[~bounded]:  # as from a single row
            ax.axhline(place, color=colour, linewidth=1, linestyle=":")
        handles += ax.plot(centres[k], places, style.MARKERS[k], color=colour, markersize=4)
    style.legend(ax, handles, labels)


def dodged_height(lines: int, series: int) -> float:
    return style.height_for(lines * max(1, 0.4 * series) + 0.7 * series)
