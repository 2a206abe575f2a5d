"""An image with its attributions laid over it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from matplotlib.patches import Patch

from surewhy.arguments import check_count
from surewhy.arrays import Ints
from surewhy.errors import InputError
from surewhy.results.layouts import ImageLayout
from surewhy.views.plots import marks, style

_SIDE = 640  # the longer side is drawn with this many pixels, so that the stripes look alike at any size
_STRIPE = 10


def image(explanation: Any, *, most: int = 3, ax: Axes | None = None) -> Axes:
    """Tint each segment by its attribution, and hatch those whose interval includes zero.

    The `most` largest are labelled with their value and half width.

    >>> import surewhy as sw
    >>> e = sw.explain(lambda x: x[:, :4].sum(axis=(1, 2)), np.eye(8), sw.Image("grid", n_segments=4, fill=0))
    >>> [label.get_text() for label in image(e[0], most=1).texts]
    ['+4']
    """
    row = marks.one_row(explanation)
    if not isinstance(row.layout, ImageLayout):
        raise InputError("explanation is not of an image. Explain with masker=Image(), or use plot.bar.")
    height, width = row.layout.segments.shape
    shape = tuple(max(round(_SIDE * side / max(height, width)), 1) for side in (height, width))
    segments, picture = _resized(row.layout.segments, shape), _resized(row.layout.picture, shape)
    largest = float(np.abs(row.values).max()) or 1.0
    unsure = (row.low < 0) & (row.high > 0)

    grey = 0.35 + 0.65 * picture.mean(axis=2, keepdims=True) / 255
    tints = np.array([to_rgb(style.colour_of(value)) for value in row.values])
    opacity = (0.65 * np.abs(row.values) / largest)[segments, None]
    shown = grey * (1 - opacity) + tints[segments] * opacity
    shown[unsure[segments] & (np.indices(shape).sum(axis=0) % _STRIPE == 0)] *= 0.45
    shown[1:][segments[1:] != segments[:-1]] = 1
    shown[:, 1:][segments[:, 1:] != segments[:, :-1]] = 1

    ax = style.axes(ax, 1.5 + 4.6 * min(height / width, 1))
    ax.imshow(shown, extent=(0, shape[1], shape[0], 0))
    for j in np.argsort(-np.abs(row.values))[: check_count("most", most, least=0)]:
        places = np.argwhere(segments == j)
        if len(places) and row.values[j]:
            y, x = places[np.sum((places - places.mean(axis=0)) ** 2, axis=1).argmin()]
            label = f"{row.values[j]:+.3g}" + (f"\n±{row.half_width[j]:.2g}" if row.half_width[j] else "")
            box = {"facecolor": "white", "alpha": 0.85, "linewidth": 0, "boxstyle": "round,pad=0.2"}
            ax.text(x, y, label, ha="center", va="center", fontsize=style.SIZE - 1, color=style.INK, bbox=box)

    scale = ScalarMappable(Normalize(-largest, largest), style.DIVERGING)
    bar = ax.figure.colorbar(scale, cax=ax.inset_axes((1.03, 0, 0.035, 1)))
    bar.ax.tick_params(color=style.NEUTRAL, labelcolor=style.INK, labelsize=style.SIZE)
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    how = f"{row.method}, {'exact' if row.status == 'exact' else f'{row.n_evaluations:,} model inputs'}"
    style.caption(ax, f"{row.output}: {row.prediction:.3g}", f"Attribution ({how})")
    if unsure.any():
        key = Patch(facecolor="white", edgecolor=style.MUTED, hatch="////")
        style.legend(ax, [key], [f"{100 * row.confidence:g}% interval includes zero"])
    return ax


def _resized(pixels: Ints, shape: tuple[int, ...]) -> Ints:
    rows, columns = (np.arange(new) * old // new for old, new in zip(pixels.shape, shape, strict=False))
    return pixels[rows][:, columns]
