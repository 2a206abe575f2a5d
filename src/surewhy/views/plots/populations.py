"""Attributions over many rows. Each plot takes one result or any iterable of results, and reads it once.

Plots with a dot per row draw a uniform sample of 2,000.
"""

import datetime as dt
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.lines import Line2D
from scipy.stats import rankdata

from surewhy.arguments import check_count, position_of
from surewhy.arrays import Floats
from surewhy.errors import InputError, listing
from surewhy.formatting import counted, value_text
from surewhy.results.exact_rows import ExactRows
from surewhy.results.interactions import Interactions
from surewhy.results.overview import (
    DIFFERENT_OUTPUTS,
    MOST_SAMPLED,
    ExplainedRows,
    Overview,
    RunningMean,
    each_part,
)
from surewhy.tables.columns import is_missing, on_number_line
from surewhy.views.plots import marks, style

_END = object()
_MOST_LEVELS = 12
_SWARM_BINS = 60


def importance(
    results: ExplainedRows | Overview | Interactions, *, most: int = 12, ax: Axes | None = None
) -> Axes:
    """The mean absolute attribution of the `most` important features, or the same of pairs.

    The intervals are for the population that the rows sample, and include each row's own error. Texts are
    summarised by word.

    >>> import surewhy as sw
    >>> rows = np.random.default_rng(0).random((20, 2))
    >>> ax = importance(sw.explain(lambda x: x @ [1, 5], rows, rows))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['x1', 'x0']
    """
    of_pairs = isinstance(results, Interactions)
    overview = results.overview() if isinstance(results, Interactions) else Overview.of(results, by_word=True)
    shown = overview.order()[: check_count("most", most)]
    mean, low, high = (part[shown] for part in overview.importance())
    ax = style.axes(ax, style.height_for(len(shown)))
    ax.barh(range(len(shown)), mean, 0.62, color=style.SERIES[5])
    marks.whiskers(ax, low, high)
    ax.set_xlim(left=0)
    style.label_rows(ax, [overview.names[j] for j in shown])
    label = (
        f"Mean absolute {'interaction' if of_pairs else 'attribution'} ({marks.level(overview.confidence)})"
    )
    label += overview.left_out(len(shown)).replace("features", "pairs" if of_pairs else "features")
    style.caption(ax, overview.title, label)
    return ax


def groups(results: ExplainedRows, by: Any, *, most: int = 8, ax: Axes | None = None) -> Axes:
    """The mean attribution of each feature in each group of rows, largest gaps first.

    `by` is the name of a feature, or one label per row. There may be up to six groups. A gap shows where
    the model's outputs for the groups differ; it does not show that the model uses the group.

    >>> import surewhy as sw
    >>> rows = np.random.default_rng(0).integers(0, 2, (20, 2))
    >>> ax = groups(sw.explain(lambda x: x @ [1, 5], rows, rows), by="x0")
    >>> [label.get_text() for label in ax.get_legend().get_texts()]
    ['x0 = 0 (9 rows)', 'x0 = 1 (11 rows)']
    """
    most = check_count("most", most)
    overview, means = _group_means(results, by)
    centres = np.array([mean.mean for mean in means.values()])
    widths = np.array([mean.half_width(overview.confidence) for mean in means.values()])
    shown = np.argsort(-np.ptp(centres, axis=0), kind="stable")[:most]
    centres, widths = centres[:, shown], widths[:, shown]
    ax = style.axes(ax, marks.dodged_height(len(shown), len(means)))
    marks.zero_line(ax)
    style.label_rows(ax, [overview.names[j] for j in shown])
    label = f"Mean attribution ({marks.level(overview.confidence)}){overview.left_out(len(shown))}"
    style.caption(ax, overview.title, label)
    labels = [f"{name} ({counted(mean.n, 'row')})" for name, mean in means.items()]
    marks.dodged_intervals(ax, centres, centres - widths, centres + widths, labels)
    return ax


def _group_means(results: ExplainedRows, by: Any) -> tuple[Overview, dict[str, RunningMean]]:
    named = isinstance(by, str) or not isinstance(by, Iterable)
    overview, means = None, defaultdict[str, RunningMean](RunningMean)
    given = iter(() if named else by)
    for rows in filter(None, each_part(results)):
        overview = overview or Overview(rows[0][0].feature_names, rows[0][0].confidence)
        overview.add_rows(rows)
        if named:
            name = overview.names[feature := position_of("by", by, overview.names)]
            cells = (
                rows.inputs.by_feature(feature)
                if isinstance(rows, ExactRows)
                else [row[0].feature_values[feature] for row in rows]
            )
            labels = [f"{name} = {value_text(cell)}" for cell in cells]
        elif len(
            labels := ["missing" if is_missing(one) else str(one) for one in islice(given, len(rows))]
        ) < len(rows):
            raise InputError("by has fewer labels than there are rows.")
        values = (
            rows.values[:, 0] if isinstance(rows, ExactRows) else np.array([row[0].values for row in rows])
        )
        for label in islice(dict.fromkeys(labels), len(style.SERIES) + 1):
            means[label].add_rows(values[[one == label for one in labels]])
        if len(means) > len(style.SERIES):
            raise InputError(
                f"by gives more than {len(style.SERIES)} groups ({listing(means, 3)}). "
                "Pass one coarser label per row, or use plot.dependence."
            )
    if next(given, _END) is not _END:
        raise InputError("by has more labels than there are rows.")
    if overview is None:
        raise InputError("There are no rows to compare.")
    if overview.is_partial:
        raise InputError(DIFFERENT_OUTPUTS)
    return overview, dict(sorted(means.items()))


def beeswarm(results: ExplainedRows | Overview, *, most: int = 12, ax: Axes | None = None) -> Axes:
    """Every row's attribution for the `most` important features, coloured by the rank of the row's value.

    >>> import surewhy as sw
    >>> rows = np.random.default_rng(0).random((20, 2))
    >>> beeswarm(sw.explain(lambda x: x @ [1, 5], rows, rows)).get_yticklabels()[0].get_text()
    'x1'
    """
    overview = Overview.of(results)
    shown = overview.order()[: check_count("most", most)]
    ax = style.axes(ax, style.height_for(len(shown) + 1))
    marks.zero_line(ax)
    samples = [overview.sample(j) for j in shown]
    span = np.ptp(np.concatenate([values for values, _, _ in samples])) if samples else 0
    colours, any_grey = colormaps[style.SEQUENTIAL].with_extremes(bad=style.NEUTRAL), False
    for line, (values, widths, cells) in enumerate(samples):
        places, ranks = line + _swarm(values, span), _ranks(on_number_line(cells))
        ax.hlines(places, values - widths, values + widths, **_faint(len(values)))
        ax.scatter(values, places, c=colours(0.9 * ranks), **_dots(len(values)))
        any_grey |= bool(np.isnan(ranks).any())
    style.label_rows(ax, [overview.names[j] for j in shown])
    label = f"Attribution ({marks.level(overview.confidence)} in grey){overview.left_out(len(shown))}"
    style.caption(ax, _title(overview), label)
    key: dict[str, Any] = {"low value": colours(0.0), "high value": colours(0.9)}
    key |= {"no order": style.NEUTRAL} if any_grey else {}
    style.legend(ax, list(map(_dot, key.values())), list(key))
    return ax


def dependence(
    results: ExplainedRows | Overview | Interactions,
    feature: Any = None,
    *,
    partner: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """A feature's attribution against its value. The default is the most important feature.

    Categories get one line each, and missing values a place of their own. The dots are coloured by the value
    of the feature `partner`. For a result of `surewhy.interactions`, that is by default the strongest one.

    >>> import surewhy as sw
    >>> rows = np.random.default_rng(0).random((20, 2))
    >>> dependence(sw.explain(lambda x: x @ [1, 5], rows, rows), "x0").get_xlabel()
    'x0'
    """
    overview = Overview.of([row.shapley for row in results] if isinstance(results, Interactions) else results)
    j = int(overview.order()[0]) if feature is None else position_of("feature", feature, overview.names)
    values, widths, cells = overview.sample(j)
    if partner is None and isinstance(results, Interactions):
        partner = results.partner(overview.names[j])
    colours, key = _colours_by(overview, partner)
    numbers, label = on_number_line(cells), f"Attribution ({marks.level(overview.confidence)})"
    known = ~np.isnan(numbers)
    if len(np.unique(numbers[known])) <= 2 or any(cells[i] is not None for i in np.flatnonzero(~known)):
        ax = _by_level(ax, values, widths, cells, colours)
        style.caption(ax, f"{overview.names[j]}: {_title(overview)}", label)
        _key(ax, key)
        return ax

    ax = style.axes(ax)
    ax.axhline(0, color=style.NEUTRAL, linewidth=0.8, zorder=1)
    ax.locator_params(axis="x", nbins=5)
    if isinstance(cells[int(known.argmax())], dt.date):
        numbers += date2num(dt.date(1970, 1, 1))  # type: ignore[no-untyped-call]
        ticks = AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
        ax.xaxis.set(major_locator=ticks, major_formatter=ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]
    ax.vlines(numbers, values - widths, values + widths, **_faint(len(values)))
    ax.scatter(numbers, values, color=colours, **_dots(len(values)))
    ax.grid(color=style.FAINT)
    style.caption(ax, f"{overview.names[j]}: {_title(overview)}", overview.names[j], label)
    if not known.all():
        _missing_at_edge(ax, values[~known], widths[~known], colours[~known] if key else style.SERIES[1])
        key["value missing"] = Line2D(
            [], [], ls="", marker="x", color=style.MUTED if key else style.SERIES[1]
        )
    _key(ax, key)
    return ax


def _colours_by(overview: Overview, partner: Any) -> tuple[Floats, dict[str, Line2D]]:
    """Each sampled row's colour, and the key. A number goes by its rank, and each level has its own."""
    k = 0 if partner is None else position_of("partner", partner, overview.names)
    cells = overview.sample(k)[2]
    if partner is None:
        return to_rgba_array([style.SERIES[0]] * len(cells)), {}
    numbers, texts = on_number_line(cells), [value_text(cell) for cell in cells]
    key: dict[str, Any]
    if len(np.unique(numbers[~np.isnan(numbers)])) > 2:
        colours = colormaps[style.SEQUENTIAL].with_extremes(bad=style.NEUTRAL)(0.9 * _ranks(numbers))
        order = np.argsort(numbers)[: np.count_nonzero(~np.isnan(numbers))]
        key = {texts[i]: colours[i] for i in order[[0, len(order) // 2, -1]]}
        key |= {"missing": style.NEUTRAL} if np.isnan(numbers).any() else {}
    else:
        levels = sorted(level for level, _ in Counter(texts).most_common(len(style.SERIES)))
        key = dict(zip(levels, style.SERIES, strict=False))
        colours = to_rgba_array([key.get(text, style.NEUTRAL) for text in texts])
        key |= {"any other": style.NEUTRAL} if len(set(texts)) > len(levels) else {}
    return colours, {f"{overview.names[k]} = {text}": _dot(colour) for text, colour in key.items()}


def _dot(colour: Any) -> Line2D:
    return Line2D([], [], ls="", marker="o", color=colour)


def _key(ax: Axes, key: dict[str, Line2D]) -> None:
    if key:
        style.legend(ax, list(key.values()), list(key))


def _by_level(ax: Axes | None, values: Floats, widths: Floats, cells: list[Any], colours: Floats) -> Axes:
    texts = [value_text(cell) for cell in cells]
    levels = sorted(level for level, _ in Counter(texts).most_common(_MOST_LEVELS))
    line_of = {level: line for line, level in enumerate(levels)}
    lines = np.array([line_of.get(text, len(levels)) for text in texts], dtype=np.float64)
    if others := len(set(texts)) - len(levels):
        levels.append(f"({others:,} rarer values)")
    for line in range(len(levels)):
        chosen = np.rint(lines) == line
        lines[chosen] += _swarm(values[chosen], float(np.ptp(values)))
    ax = style.axes(ax, style.height_for(1.3 * len(levels)))
    marks.zero_line(ax)
    ax.hlines(lines, values - widths, values + widths, **_faint(len(values)))
    ax.scatter(values, lines, color=colours, **_dots(len(values)))
    style.label_rows(ax, levels)
    return ax


def _missing_at_edge(ax: Axes, values: Floats, widths: Floats, colours: Any) -> None:
    low, high = ax.get_xlim()
    ax.set_xticks([tick for tick in ax.get_xticks() if low <= tick <= high])
    places = np.full(len(values), high + 0.05 * (high - low))
    ax.axvline(high, color=style.NEUTRAL, linewidth=0.8, linestyle=":")
    ax.vlines(places, values - widths, values + widths, **_faint(len(values)))
    ax.scatter(places, values, 16, color=colours, marker="x", linewidths=1, zorder=3)
    ax.set_xlim(low, high + 0.1 * (high - low))


def _swarm(values: Floats, span: float) -> Floats:
    """Offsets that stack dots of nearly equal value on both sides of their line."""
    bins = np.rint(values / (span or 1) * _SWARM_BINS)
    order = np.lexsort((np.random.default_rng(0).random(len(values)), bins))
    depth = np.empty(len(values))
    depth[order] = np.arange(len(values)) - np.searchsorted(bins[order], bins[order])
    offsets = np.ceil(depth / 2) * (-1) ** depth
    return 0.38 * offsets / max(np.abs(offsets).max(), 4)


def _ranks(numbers: Floats) -> Floats:
    """From 0 for the lowest value to 1 for the highest; NaN stays."""
    ranks, known = np.full(len(numbers), np.nan), ~np.isnan(numbers)
    if known.any():
        order = rankdata(numbers[known])
        ranks[known] = (order - order.min()) / np.ptp(order) if np.ptp(order) else 0.5
    return ranks


def _title(overview: Overview) -> str:
    return overview.title + (f" ({MOST_SAMPLED:,} drawn)" if len(overview) > MOST_SAMPLED else "")


def _dots(n: int) -> dict[str, Any]:
    return {"s": 14 if n <= 200 else 7, "linewidths": 0, "zorder": 3, "rasterized": True}


def _faint(n: int) -> dict[str, Any]:
    return {"color": style.NEUTRAL, "linewidth": 0.7, "alpha": 0.7 if n <= 200 else 0.25, "rasterized": True}
