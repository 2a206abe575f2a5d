"""Pairs of features as a matrix."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Patch, Rectangle

from surewhy.arguments import check_count
from surewhy.arrays import Bools, Floats
from surewhy.errors import InputError
from surewhy.formatting import decimals
from surewhy.results.interactions import Interaction, Interactions
from surewhy.results.overview import DIFFERENT_OUTPUTS
from surewhy.views.plots import marks, style

_SIZES = LinearSegmentedColormap.from_list("sizes", ["#F7F7F7", style.SERIES[5]])
_MOST_NUMBERED = 10  # features, beyond which a cell has no room for its value


def interactions(result: Interaction | Interactions, *, most: int = 8, ax: Axes | None = None) -> Axes:
    """The matrix of the `most` features in the strongest pairs, with the main effects on its diagonal.

    One row shows its signed values, hatched where the interval includes zero. Several rows show their mean
    absolute values.

    >>> import surewhy as sw
    >>> i = sw.interactions(lambda x: x[:, 0] * x[:, 2], np.ones(3), np.zeros((1, 3)))
    >>> [label.get_text() for label in interactions(i[0], most=2).get_yticklabels()]
    ['x0 = 1', 'x2 = 1']
    """
    marks.expect(result, Interaction | Interactions, "what surewhy.interactions returned")
    if isinstance(result, Interactions) and len(result) == 1:
        result = result[0]
    if isinstance(result, Interaction):
        values, names, title = result.values, result.shapley.conditions, result.shapley.output
        unsure = (np.abs(values) <= result.half_width) & (result.half_width > 0)
        label = f"Interaction ({marks.precision(result.shapley)})"
    else:
        overview = result.overview()
        if overview.is_partial:
            raise InputError(DIFFERENT_OUTPUTS)
        values, names, title = (
            np.abs(result.values).mean(axis=0),
            result.feature_names,
            overview.title,
        )
        unsure, label = np.zeros(values.shape, bool), "Mean absolute interaction"
    strengths = np.abs(values - np.diag(values.diagonal())).max(axis=1, initial=0)
    shown = np.argsort(-strengths, kind="stable")[: check_count("most", most)]
    ax = style.axes(ax, style.height_for(1.2 * len(shown) + 3))
    _cells(ax, values[np.ix_(shown, shown)], unsure[np.ix_(shown, shown)], isinstance(result, Interaction))
    style.label_rows(ax, [names[j] for j in shown])
    labels = [style.wrapped(names[j], 18, 1) for j in shown]
    ax.set_xticks(range(len(shown)), labels, rotation=40, ha="right", rotation_mode="anchor", **style.PLAIN)
    ax.set_xlim(-0.6, max(len(shown), 1) - 0.4)
    ax.grid(visible=False)
    ax.spines["bottom"].set_visible(False)
    left_out = f". {len(shown)} of {len(names):,} features" * (len(shown) < len(names))
    style.caption(ax, title, f"{label}. Main effects are on the diagonal{left_out}")
    if unsure[np.ix_(shown, shown)].any():
        key = ax.legend([Patch(facecolor="white", edgecolor=style.NEUTRAL, hatch="///")], ["may be zero"])
        key.set(loc="upper right", frame_on=False)
        key.get_texts()[0].set(size=style.SIZE, color=style.INK)
    return ax


def _cells(ax: Axes, values: Floats, unsure: Bools, signed: bool) -> None:
    """The lower triangle. Main effects get no colour, since they would drown the pairs."""
    largest = float(np.abs(np.tril(values, -1)).max(initial=0))
    places = decimals(largest or float(np.abs(values).max(initial=0)), 2)
    for i, j in np.column_stack(np.tril_indices(len(values))).tolist():
        share = values[i, j] / (largest or 1)
        colour: Any = style.DIVERGING(0.5 + 0.35 * share) if signed else _SIZES(share)
        edge = style.NEUTRAL if i == j else "none"
        ax.add_patch(Rectangle((j - 0.48, i - 0.47), 0.96, 0.94, fc="white" if i == j else colour, ec=edge))
        if unsure[i, j]:
            hatch = Rectangle((j - 0.48, i - 0.47), 0.96, 0.94, fill=False, hatch="///", ec="#C5CBD1", lw=0)
            ax.add_patch(hatch)
        if len(values) <= _MOST_NUMBERED:
            number = f"{values[i, j]:{'+' * signed}z.{places}f}" if values[i, j] else "0"
            number = number if len(number) <= 7 else f"{values[i, j]:.1e}"
            ax.text(j, i, number, ha="center", va="center", size=style.SIZE - 2, color=style.INK)
