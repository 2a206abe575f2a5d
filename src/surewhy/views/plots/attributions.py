"""One row's attributions, and how sure they are."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, NullFormatter
from scipy import stats

from surewhy.errors import InputError
from surewhy.formatting import counted, number
from surewhy.results.explanation import Explanation
from surewhy.results.explanations import Explanations
from surewhy.views.charts import rank, rest_half_width
from surewhy.views.plots import marks, style
from surewhy.views.text import headline

_FORECAST_REACH = 10  # times the inputs spent


def bar(explanation: marks.OneRow, *, most: int = 12, ax: Axes | None = None) -> Axes:
    """The `most` largest attributions of one row, or its strongest interactions, with their intervals.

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
    if row.method == "interactions":
        label = f"Interaction ({marks.precision(row)})"
    if len(ranking.rest):
        label += f". Not shown: {len(ranking.rest):,} more, up to {abs(row.values[ranking.rest[0]]):.2g}"
    if row.surrogate is not None and row.surrogate.offsets is not None:
        label += ". Numbers show slopes"
    if row.surrogate is not None and row.surrogate.poor:
        label += f". The surrogate fits poorly (R-squared {row.surrogate.score:.2f})"
    style.caption(ax, headline(row), label)
    marks.doubt_key(ax, ranking.unsure, ranking.tied)
    return ax


def waterfall(explanation: Explanation | Explanations, *, most: int = 10, ax: Axes | None = None) -> Axes:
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


def densities(explanation: Explanation | Explanations, *, most: int = 6, ax: Axes | None = None) -> Axes:
    """The distribution of each of the largest attributions, with its interval filled in.

    For "bayeslime" and "bayesshap" this is the posterior, as in the first figure of Slack et al. (2021).
    Each curve is scaled to the same height, and an exact value is a line.

    >>> import surewhy as sw
    >>> rows = np.random.default_rng(0).random((50, 3))
    >>> e = sw.explain(lambda x: x.prod(axis=1), rows[0], rows, method="bayeslime", budget=200)
    >>> len(densities(e[0]).get_yticklabels())
    3
    """
    row = marks.one_row(explanation)
    shown = rank(row, most).shown
    ax = style.axes(ax, style.height_for(1.4 * len(shown)))
    marks.zero_line(ax)
    for line, j in enumerate(shown):
        centre, floor, colour = row.values[j], line + 0.35, style.colour_of(row.values[j])
        ax.vlines(centre, floor, floor - 0.8, color=colour, linewidth=1.2)
        if row.half_width[j] > 0:
            _density(ax, row, int(j), floor, colour)
    style.label_rows(ax, [row.conditions[j] for j in shown])
    ax.set_ylim(len(shown) - 0.5, -0.6)
    filled = "exact" if row.status == "exact" else f"{marks.level(row.confidence)} filled"
    style.caption(
        ax, f"{row.output}, after {row.n_evaluations:,} model inputs", f"Attribution ({row.method}, {filled})"
    )
    return ax


def _density(ax: Axes, row: Explanation, j: int, floor: float, colour: str) -> None:
    # Scaled so that the filled part is the reported interval, whose degrees of freedom vary by feature.
    shape = stats.t(min(row.dof, 1e9))
    edge = shape.ppf((1 + row.confidence) / 2)
    reach = np.linspace(-2, 2, 161)
    places, heights = row.values[j] + reach * row.half_width[j], shape.pdf(reach * edge) / shape.pdf(0)
    ax.plot(places, floor - 0.8 * heights, color=colour, linewidth=1)
    inside = np.abs(reach) <= 1 + 1e-9
    ax.fill_between(places[inside], floor, floor - 0.8 * heights[inside], color=colour, alpha=0.3, lw=0)


def convergence(steps: Any, *, most: int = 4, ax: Axes | None = None) -> Axes:
    """The largest attributions and their intervals against model inputs, then the widths to expect.

    `steps` is one row's explanation, or several of the same row, such as successive results of `refine`.

    >>> import surewhy as sw
    >>> rows = np.random.default_rng(0).random((200, 12))
    >>> def model(x):
    ...     return np.sin(x.sum(axis=1))
    >>> steps = [sw.explain(model, rows[0], rows, budget=budget) for budget in (500, 2000)]
    >>> convergence(steps).get_xscale()
    'log'
    """
    rows = _same_row(steps)
    last, inputs = rows[-1], [row.n_evaluations for row in rows]
    shown = rank(last, most).shown[: len(style.SERIES)]
    further, widest = _forecast(last)
    ax = style.axes(ax, 4.4)
    handles = []
    for j, colour, marker in zip(shown, style.SERIES, style.MARKERS, strict=False):
        values, low, high = ([getattr(row, name)[j] for row in rows] for name in ("values", "low", "high"))
        handles += ax.plot(inputs, values, marker=marker, markersize=4, color=colour, linewidth=1.2)
        ax.fill_between(inputs, low, high, color=colour, alpha=0.2, linewidth=0)
        ax.vlines(inputs, low, high, color=colour, linewidth=1)
        for side in (-1, 1):
            edge = last.values[j] + side * last.half_width[j] * widest
            ax.plot(last.n_evaluations + further, edge, ":", color=colour, linewidth=1)
    ax.set_xscale("log")
    ax.xaxis.set(major_formatter=EngFormatter(sep=""), minor_formatter=NullFormatter())
    ax.grid(color=style.FAINT)
    label = "Model inputs" + (" (dotted: the width to expect)" if len(further) else "")
    style.caption(ax, last.output, label, f"Attribution ({marks.level(last.confidence)})")
    style.legend(ax, handles, [last.conditions[j] for j in shown])
    return ax


def _same_row(steps: Any) -> list[Explanation]:
    several = isinstance(steps, Iterable) and not isinstance(steps, Explanations)
    rows = sorted(map(marks.one_row, steps if several else [steps]), key=lambda row: row.n_evaluations)
    if len({(row.feature_names, row.feature_values, row.output) for row in rows}) != 1:
        raise InputError("steps must hold one or more explanations of the same row and target.")
    return rows


def _forecast(row: Explanation) -> tuple[Any, Any]:
    """Further inputs, and the share of today's width that is expected after them."""
    if not row.half_width.any():
        return np.empty(0), np.empty(0)
    shares = np.linspace(1, 0.02, 50)
    further = np.array([row.samples_to_go(share * row.half_width.max()) for share in shares], dtype=float)
    within_reach = further <= _FORECAST_REACH * row.n_evaluations
    return further[within_reach], shares[within_reach]
