"""The one look that every figure shares. Nothing here changes matplotlib's global settings."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from surewhy.formatting import LOWERS as LOWERS
from surewhy.formatting import RAISES as RAISES
from surewhy.formatting import shortened

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
SERIES = (LOWERS, RAISES, "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MARKERS = ("o", "s", "D", "^", "v", "P")
INK, MUTED, FAINT, NEUTRAL = "#1F2328", "#59636E", "#E4E7EB", "#9AA3AD"
DIVERGING = LinearSegmentedColormap.from_list("surewhy", [LOWERS, "#F7F7F7", RAISES])
SEQUENTIAL = "viridis"

WIDTH = 7.0  # inches
SIZE = 9  # points
# Users' text is never read as mathematics or LaTeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

_BREAKS = (re.compile(" "), re.compile(r"[_/…]|[a-z](?=[A-Z])"))
_DETACHED_WIDTH: ContextVar[float | None] = ContextVar("detached_width", default=None)


def height_for(rows: float) -> float:
    """Inches for a chart with one line per feature."""
    return 1.7 + 0.34 * max(rows, 2)


@contextmanager
def detached(width: float) -> Iterator[None]:
    """Within this block, new figures have this width and are unknown to pyplot, so none is ever shown."""
    token = _DETACHED_WIDTH.set(width)
    try:
        yield
    finally:
        _DETACHED_WIDTH.reset(token)


def axes(ax: Axes | None, height: float = 4.0) -> Axes:
    """`ax`, or the axes of a new pyplot figure, in the house style."""
    if ax is None and (width := _DETACHED_WIDTH.get()):
        ax = Figure(figsize=(width, height), layout="constrained").subplots()
    elif ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(WIDTH, height), layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(NEUTRAL)
    ax.tick_params(color=NEUTRAL, labelcolor=INK, labelsize=SIZE)
    ax.set_axisbelow(True)
    return ax


def colour_of(value: float) -> str:
    return RAISES if value > 0 else LOWERS


def wrapped(text: object, width: int, lines: int = 2) -> str:
    """`text` on at most `lines` lines of `width` characters, shortened in the middle if need be."""
    text = shortened(text, width * lines)
    parts: list[str] = []
    while len(text) > width:
        # Break at a space, or else between the words of a name, and leave no more than the lines hold.
        places = range(max(len(text) - width * (lines - 1 - len(parts)), width // 3), width + 1)
        breaks = ([m.end() for m in pattern.finditer(text) if m.end() in places] for pattern in _BREAKS)
        place = next(filter(None, breaks), [width])[-1]
        parts.append(text[:place].rstrip())
        text = text[place:]
    return "\n".join([*parts, text])


def characters(ax: Axes, share: float) -> int:
    """How many characters fit into a share of the width that `ax` and its labels may take."""
    cell = ax.get_subplotspec()
    part = ax.get_position().width if cell is None else len(cell.colspan) / cell.get_gridspec().ncols
    return max(int(share * part * ax.figure.bbox.width / ax.figure.dpi * 72 / (0.6 * SIZE)), 8)


def label_rows(ax: Axes, labels: Sequence[object]) -> None:
    """Name the lines 0, 1, ... from the top down."""
    width = characters(ax, 0.38)
    ax.set_yticks(range(len(labels)), [wrapped(label, width) for label in labels], **PLAIN)
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color=FAINT)
    ax.locator_params(axis="x", nbins=5)


def _room(ax: Axes) -> int:
    """The characters that fit beside the names of the lines."""
    lines = [line for label in ax.get_yticklabels() for line in label.get_text().splitlines()]
    return max(characters(ax, 0.9) - max(map(len, lines), default=0), 16)


def caption(ax: Axes, title: str, x: str, y: str = "") -> None:
    width = _room(ax) if not y else characters(ax, 0.8)
    ax.set_title(wrapped(title, width, 3), loc="left", fontsize=SIZE + 1, color=INK, **PLAIN)
    ax.set_xlabel(wrapped(x, width, 4), fontsize=SIZE, color=MUTED, **PLAIN)
    ax.set_ylabel(wrapped(y, 36), fontsize=SIZE, color=MUTED, **PLAIN)


def legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[object]) -> None:
    """A key under the axis label, where it covers no data."""
    below = 26 + 11 * (ax.get_xlabel().count("\n") + 1)
    texts = [wrapped(label, _room(ax) - 5) for label in labels]
    longest = max((len(line) for text in texts for line in text.splitlines()), default=0)
    key = ax.legend(
        handles,
        ["."] * len(texts),  # matplotlib would drop a label that starts with an underscore
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=offset_copy(ax.transAxes, ax.figure.figure, y=-below, units="points"),
        ncols=max((_room(ax) + 4) // (longest + 4), 1),
        frameon=False,
        fontsize=SIZE,
        borderaxespad=0,
        borderpad=0,
        handlelength=1.4,
        handletextpad=0.5,
        columnspacing=1.2,
    )
    for entry, text in zip(key.get_texts(), texts, strict=True):
        entry.set(text=text, color=INK, **PLAIN)
