"""An image or a text, with its attributions marked on it."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.patheffects import withStroke

from surewhy.arguments import check_count
from surewhy.arrays import Ints
from surewhy.errors import InputError
from surewhy.formatting import shortened
from surewhy.results.interactions import Interaction, Pair
from surewhy.results.layouts import ImageLayout, TextLayout
from surewhy.views.pairs import MEANING, excerpt
from surewhy.views.plots import marks, style
from surewhy.views.text import UNMOVED, headline

_SIDE = 640  # the longer side is drawn with this many pixels, so that the stripes look alike at any size
_STRIPE = 10
_FONT = 11  # points; a monospaced character is 0.6 as wide
_BAR = 0.27  # the height of the largest bar, in lines
_LONGEST_RUN = 24
_MOST_PAIRS, _VALUE_COLUMNS = 6, 14


def image(
    explanation: marks.OneRow, *, most: int = 3, numbered: bool = False, ax: Axes | None = None
) -> Axes:
    """Tint each segment by its attribution, and hatch those whose interval includes zero.

    The `most` largest are labelled with their value and half width, or if `numbered` with their names. For
    interactions the tints are the Shapley values, and lines join the `most` strongest pairs.

    >>> import surewhy as sw
    >>> e = sw.explain(lambda x: x[:, :4].sum(axis=(1, 2)), np.eye(8), sw.Image("grid", n_segments=4, fill=0))
    >>> [label.get_text() for label in image(e[0], most=1).texts]
    ['+4']
    """
    given = marks.only_row(explanation)
    row = given.shapley if isinstance(given, Interaction) else given
    if not isinstance(row.layout, ImageLayout):
        raise InputError("explanation is not of an image. Explain with masker=Image(), or use plot.bar.")
    height, width = row.layout.segments.shape
    shape = tuple(max(round(_SIDE * side / max(height, width)), 1) for side in (height, width))
    segments, picture = _resized(row.layout.segments, shape), _resized(row.layout.picture, shape)
    largest = float(np.abs(row.values).max()) or 1.0
    unsure = row.unsure
    blank = row.unmoved and not row.values[~unsure].any()

    grey = 0.35 + 0.65 * picture.mean(axis=2, keepdims=True) / 255
    tints = np.array([to_rgb(style.colour_of(value)) for value in row.values])
    opacity = (0.65 * np.abs(row.values) / largest * (not blank))[segments, None]
    shown = grey * (1 - opacity) + tints[segments] * opacity
    shown[unsure[segments] & (np.indices(shape).sum(axis=0) % _STRIPE == 0)] *= 0.45
    shown[1:][segments[1:] != segments[:-1]] = 1
    shown[:, 1:][segments[:, 1:] != segments[:, :-1]] = 1

    ax = style.axes(ax, 1.5 + 4.6 * min(height / width, 1))
    ax.imshow(shown, extent=(0, shape[1], shape[0], 0))
    most = check_count("most", most, least=0)
    pairs = given.strongest(most) if isinstance(given, Interaction) and most else []
    labelled = 0 if isinstance(given, Interaction) and not numbered else len(row.values) if pairs else most
    for j in np.argsort(-np.abs(row.values))[:labelled]:
        if (middle := _middle(segments, j)) and (numbered or row.values[j]) and not blank:
            label = f"{row.values[j]:+.3g}" + (f"\n±{row.half_width[j]:.2g}" if row.half_width[j] else "")
            label = shortened(row.feature_names[j].removeprefix("segment "), 12) if numbered else label
            _label(ax, middle, label)
    _join(ax, segments, pairs)

    scale = ScalarMappable(Normalize(-largest, largest), style.DIVERGING)
    bar = ax.figure.colorbar(scale, cax=ax.inset_axes((1.03, 0, 0.035, 1)))
    bar.ax.tick_params(color=style.NEUTRAL, labelcolor=style.INK, labelsize=style.SIZE)
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    how = f"{row.method}, {'exact' if row.status == 'exact' else f'{row.n_evaluations:,} model inputs'}"
    label = f"Attribution ({how})" + ". Lines join the strongest interactions" * bool(pairs)
    style.caption(ax, f"{row.output}: {row.prediction:.3g}", UNMOVED if row.unmoved else label)
    if unsure.any() and not blank:
        key = Patch(facecolor="white", edgecolor=style.MUTED, hatch="////")
        style.legend(ax, [key], [f"{100 * row.confidence:g}% interval includes zero"])
    return ax


def _middle(segments: Ints, segment: int) -> tuple[float, float] | None:
    """The segment's pixel nearest its centre. A tiny one may have none at the size drawn."""
    if not len(places := np.argwhere(segments == segment)):
        return None
    y, x = places[np.sum((places - places.mean(axis=0)) ** 2, axis=1).argmin()]
    return x, y


def _join(ax: Axes, segments: Ints, pairs: list[Pair]) -> None:
    """A labelled line between the two segments of each pair, dotted if it may be zero."""
    halo = [withStroke(linewidth=5, foreground="white")]
    for pair in pairs:
        if len(ends := list(filter(None, (_middle(segments, j) for j in pair.places)))) == 2:
            look: dict[str, Any] = {"color": style.colour_of(pair.value), "ls": "-" if pair.certain else ":"}
            ax.plot(*np.transpose(ends), marker="o", path_effects=halo, zorder=2.5, **look)
            _label(ax, np.mean(ends, axis=0), pair.value_text)


def _label(ax: Axes, place: Any, text: str) -> None:
    box = {"facecolor": "white", "alpha": 0.85, "linewidth": 0, "boxstyle": "round,pad=0.2"}
    ax.text(
        place[0],
        place[1],
        text,
        ha="center",
        va="center",
        size=style.SIZE - 1,
        color=style.INK,
        bbox=box,
        **style.PLAIN,
    )


def _resized(pixels: Ints, shape: tuple[int, ...]) -> Ints:
    rows, columns = (np.arange(new) * old // new for old, new in zip(pixels.shape, shape, strict=False))
    return pixels[rows][:, columns]


def text(explanation: marks.OneRow, *, lines: int = 30, ax: Axes | None = None) -> Axes:
    """Tint each part of a text by its attribution, with a bar and its interval underneath.

    A part whose interval includes zero is outlined, not filled. At most `lines` lines are drawn: those
    around the largest attribution. For interactions, each of the strongest pairs gets a line of its own.

    >>> import surewhy as sw
    >>> e = sw.explain(lambda texts: ["good" in one for one in texts], "a good film")
    >>> [word.get_text() for word in text(e[0]).texts]
    ['a', 'good', 'film']
    """
    given, lines = marks.only_row(explanation), check_count("lines", lines)
    row = given.shapley if isinstance(given, Interaction) else given
    if not isinstance(row.layout, TextLayout):
        raise InputError("explanation is not of a text. Explain with masker=Text(), or use plot.bar.")
    if isinstance(given, Interaction):
        return _pairs_in_text(given, min(lines, _MOST_PAIRS), ax)
    is_new, ax = ax is None, style.axes(ax)
    columns = int(style.characters(ax, 0.88) * style.SIZE / _FONT)
    runs = list(_set_out(row.layout, columns))
    total = runs[-1][0] + 1 if runs else 1
    peak = np.abs(row.values[: len(row.layout.spans)]).argmax() if len(row.values) else None
    centre = next((line for line, _, _, feature in runs if feature == peak), 0)
    first, count = max(min(centre - lines // 2, total - lines), 0), min(lines, total)
    if is_new:
        ax.figure.figure.set_figheight(1.5 + 0.62 * count)

    largest, reach = (
        np.abs(row.values).max(initial=0) or 1.0,
        np.abs([row.low, row.high]).max(initial=0) or 1.0,
    )
    barred, doubts = {-1}, row.unsure
    for line, column, run, j in runs:
        if not first <= line < first + count:
            continue
        middle = column + _cells(run) / 2
        ink = style.INK if j >= 0 else style.MUTED
        ax.text(
            middle,
            line + 0.2,
            run,
            ha="center",
            va="center_baseline",
            size=_FONT,
            family="monospace",
            color=ink,
            **style.PLAIN,
        )
        if j >= 0:
            colour, unsure = style.colour_of(row.values[j]), doubts[j]
            fill = (colour, 0 if unsure else 0.1 * bool(row.values[j]) + 0.55 * abs(row.values[j]) / largest)
            edge = style.NEUTRAL if unsure else "none"
            ax.add_patch(
                Rectangle(
                    (column - 0.1, line + 0.02),
                    _cells(run) + 0.2,
                    0.36,
                    facecolor=fill,
                    edgecolor=edge,
                    linestyle=":",
                )
            )
        if j not in barred:
            barred.add(j)
            zero, scale = line + 0.69, -_BAR / reach
            ax.add_patch(Rectangle((middle - 0.5, zero), 1, scale * row.values[j], facecolor=colour))
            ax.vlines(
                middle, zero + scale * row.low[j], zero + scale * row.high[j], color=style.INK, linewidth=1
            )
    ax.hlines(np.arange(first, first + count) + 0.69, 0, columns, color=style.FAINT, linewidth=1, zorder=0)
    ax.set(xlim=(-0.5, columns + 0.5), ylim=(first + count, first - 0.05), xticks=[], yticks=[])
    ax.spines[:].set_visible(False)

    how = f"{row.method}, exact" if row.status == "exact" else row.method
    notes = [f"Attribution ({how}); the largest is {np.abs(row.values).max(initial=0):.3g} in size."]
    if len(row.values) > len(row.layout.spans):
        notes.append(f"The rest, in grey, has {row.values[-1]:+.3g} in all.")
    notes += [UNMOVED] * row.unmoved
    notes += [f"Lines {first + 1} to {first + count} of {total}."] * (count < total)
    notes += [f"The model never reads {row.layout.unread:,} more characters."] * bool(row.layout.unread)
    style.caption(ax, f"{row.output}: {row.prediction:.3g}", " ".join(notes))
    keys: dict[str, Any] = {"raises": Patch(color=style.RAISES), "lowers": Patch(color=style.LOWERS)}
    if row.half_width.any():
        keys[marks.level(row.confidence)] = Line2D(
            [], [], color=style.INK, marker="|", markersize=9, linewidth=0
        )
        keys["includes zero"] = Patch(facecolor="none", edgecolor=style.NEUTRAL, linestyle=":")
    style.legend(ax, list(keys.values()), list(keys))
    return ax


def _pairs_in_text(row: Interaction, most: int, ax: Axes | None) -> Axes:
    """The text once for each pair, with its two parts tinted and joined."""
    strongest = row.strongest(most)
    ax = style.axes(ax, 1.3 + 0.55 * max(len(strongest), 1))
    columns = int(style.characters(ax, 0.92) * style.SIZE / _FONT)
    font: dict[str, Any] = {"va": "center_baseline", "color": style.INK, **style.PLAIN}
    for line, pair in enumerate(strongest):
        colour, share = style.colour_of(pair.value), abs(pair.value / strongest[0].value)
        runs = excerpt(row, pair, max(columns - _VALUE_COLUMNS, 24))
        edges = np.cumsum([0, *(_cells(run) * bool(run) for run in runs)])
        for run, start in zip(runs, edges, strict=False):
            for word in re.finditer(r"\S+", run):
                middle = start + _cells(run[: word.end()]) - _cells(word[0]) / 2
                ax.text(middle, line + 0.6, word[0], ha="center", size=_FONT, family="monospace", **font)
        fill, dashes = (colour, (0.15 + 0.4 * share) * pair.certain), "-" if pair.certain else ":"
        for start, end in (edges[1:3], edges[3:5]):
            box = Rectangle(
                (start - 0.1, line + 0.38), end - start + 0.2, 0.44, fc=fill, ec=colour, ls=dashes
            )
            ax.add_patch(box)
        left, right = edges[1:3].mean(), edges[3:5].mean()
        ax.plot(
            [left, left, right, right], line + np.array([0.38, 0.2, 0.2, 0.38]), dashes, color=colour, lw=1
        )
        ax.text(columns, line + 0.6, pair.value_text, ha="right", size=style.SIZE, **font)
    ax.set(xlim=(-0.5, columns + 0.5), ylim=(max(len(strongest), 1), 0), xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    label = f"The strongest interactions ({marks.precision(row.shapley)}). {MEANING}"
    label += " A dotted one may be zero." * any(not pair.certain for pair in strongest)
    style.caption(ax, headline(row.shapley), label if strongest else "No interaction was seen.")
    return ax


def _set_out(layout: TextLayout, columns: int) -> Iterator[tuple[int, int, str, int]]:
    """The line, column, text and feature of each run of characters; -1 is no feature."""
    cuts = [layout.read[0], *layout.spans.ravel().tolist(), layout.read[1]]
    line = column = 0
    for k in range(len(cuts) - 1):
        for run in re.findall(
            rf"\s+|\S{{1,{min(_LONGEST_RUN, columns)}}}", layout.text[cuts[k] : cuts[k + 1]]
        ):
            if run.isspace():
                line, column = (line + 1, 0) if "\n" in run and column else (line, column + bool(column))
                continue
            run = "".join(c for c in run if unicodedata.category(c) not in ("Cc", "Cs")) or "?"
            if column + _cells(run) > columns:
                line, column = line + 1, 0
            yield line, column, run, k // 2 if k % 2 else -1
            column += _cells(run)


def _cells(run: str) -> int:
    widths = (0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in run)
    return max(sum(widths), 1)
