"""One row's attributions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from surewhy.errors import InputError
from surewhy.formatting import counted, number
from surewhy.views.plots import marks, style
from surewhy.views.ranking import rank, rest_half_width
from surewhy.views.text import headline


def bar(explanation: Any, *, most: int = 12, ax: Axes | None = None) -> Axes:
    """The `most` largest attributions of one row, with their intervals.

    A pale bar's interval includes zero. A bracket joins neighbours whose order is not settled.

    >>> import surewhy as sw
    >>> e = sw.explain(lambda x: x @ [1, -2], np.ones(2), np.zeros((1, 2)))
    >>> [label.get_text() for label in bar(e[0]).get_yticklabels()]
    ['x1 = 1', 'x0 = 1']
    """
    row = marks.one_row(explanation)
    ranking = rank(row, most)
    shown = ranking.shown
    ax = style.axes(ax, style.height_for(len(shown)))
    marks.zero_line(ax)
    marks.signed_bars(ax, row.values[shown], ranking.unsure)
    marks.whiskers(ax, row.low[shown], row.high[shown])
    marks.tie_brackets(ax, ranking.tied)
    ax.margins(x=0.07)
    style.label_rows(ax, [row.conditions[j] for j in shown])
    label = f"Attribution ({row.method}, {marks.precision(row)})"
    if len(ranking.rest):
        label += f". Not shown: {len(ranking.rest):,} more, up to {abs(row.values[ranking.rest[0]]):.2g}"
    if row.surrogate is not None and row.surrogate.offsets is not None:
        label += ". Numbers show slopes"
    if row.surrogate is not None and row.surrogate.poor:
        label += f". The surrogate fits poorly (R-squared {row.surrogate.score:.2f})"
    style.caption(ax, headline(row), label)
    marks.doubt_key(ax, ranking.unsure, ranking.tied)
    return ax


def waterfall(explanation: Any, *, most: int = 10, ax: Axes | None = None) -> Axes:
    """The steps from the base value to the prediction. Each whisker is the interval of its own step.

    >>> import surewhy as sw
    >>> e = sw.explain(lambda x: x @ [1, -2], np.ones(2), np.zeros((1, 2)))
    >>> [step.get_x() for step in waterfall(e[0]).patches] == [0, -2]
    True
    """
    row = marks.one_row(explanation)
    if not row.additive:
        raise InputError(
            f"A waterfall needs values that sum to the prediction, and those of {row.method} do not. "
            "Use plot.bar, or explain with method='shapley'."
        )
    ranking = rank(row, most)
    steps, widths = row.values[ranking.shown], row.half_width[ranking.shown]
    labels = [row.conditions[j] for j in ranking.shown]
    if len(ranking.rest):
        steps = np.append(steps, row.values[ranking.rest].sum())
        widths = np.append(widths, rest_half_width(row, ranking.rest))
        labels.append(counted(len(ranking.rest), "other feature"))
    ends, unsure = row.base_value + np.cumsum(steps), (widths > 0) & (np.abs(steps) <= widths)

    ax = style.axes(ax, style.height_for(len(steps)))
    marks.signed_bars(ax, steps, unsure, left=ends - steps)
    marks.whiskers(ax, ends - widths, ends + widths)
    joints = np.arange(len(steps) - 1)
    ax.vlines(ends[:-1], joints + 0.31, joints + 0.69, color=style.MUTED, linewidth=0.8)
    lines = [
        ax.axvline(place, color=style.MUTED, linewidth=1, linestyle=dashes, zorder=1)
        for place, dashes in ((row.base_value, ":"), (row.prediction, "--"))
    ]
    style.label_rows(ax, labels)
    style.caption(ax, row.output, f"Running total ({row.method}, {marks.precision(row)})")
    style.legend(
        ax, lines, [f"base value {number(row.base_value, 4)}", f"prediction {number(row.prediction, 4)}"]
    )
    return ax
