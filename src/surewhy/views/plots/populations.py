"""Attributions over many rows. Each plot takes one result or any iterable of results, and reads it once."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from surewhy.arguments import check_count, position_of
from surewhy.errors import InputError, listing
from surewhy.formatting import counted, value_text
from surewhy.results.overview import ExplainedRows, Overview, RunningMean, each_row
from surewhy.tables.columns import is_missing
from surewhy.views.plots import marks, style

_END = object()


def importance(results: ExplainedRows | Overview, *, most: int = 12, ax: Axes | None = None) -> Axes:
    """The mean absolute attribution of the `most` important features.

    The intervals are for the population that the rows sample, and include each row's own error.

    >>> import surewhy as sw
    >>> rows = np.random.default_rng(0).random((20, 2))
    >>> ax = importance(sw.explain(lambda x: x @ [1, 5], rows, rows))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['x1', 'x0']
    """
    overview = Overview.of(results)
    shown = overview.order()[: check_count("most", most)]
    mean, low, high = (part[shown] for part in overview.importance())
    ax = style.axes(ax, style.height_for(len(shown)))
    ax.barh(range(len(shown)), mean, 0.62, color=style.SERIES[5])
    marks.whiskers(ax, low, high)
    ax.set_xlim(left=0)
    style.label_rows(ax, [overview.names[j] for j in shown])
    label = f"Mean absolute attribution ({marks.level(overview.confidence)}){overview.left_out(len(shown))}"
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
    pairs: Iterable[tuple[Any, Any]] = zip_longest(each_row(results), [] if named else by, fillvalue=_END)
    for row, label in pairs:
        if row is _END or (label is _END and not named):
            raise InputError(f"by has {'more' if row is _END else 'fewer'} labels than there are rows.")
        if overview is None:
            overview = Overview(row)
        else:
            overview.add(row)
        if named:
            feature = position_of("by", by, overview.names)
            label = f"{overview.names[feature]} = {value_text(row.feature_values[feature])}"
        means["missing" if is_missing(label) else str(label)].add(row.values)
        if len(means) > len(style.SERIES):
            raise InputError(
                f"by gives more than {len(style.SERIES)} groups ({listing(means, 3)}). "
                "Pass one coarser label per row, or use plot.dependence."
            )
    if overview is None:
        raise InputError("There are no rows to compare.")
    return overview, dict(sorted(means.items()))
