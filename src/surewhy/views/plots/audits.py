"""The evidence behind each audit."""

from collections.abc import Sequence
from dataclasses import astuple
from functools import singledispatch

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from surewhy.arguments import check_count
from surewhy.arrays import Floats
from surewhy.formatting import as_written, counted
from surewhy.results.audits.attributions import AttributionsAudit
from surewhy.results.audits.background import BackgroundAudit
from surewhy.results.audits.comparison import Comparison
from surewhy.results.audits.disparity import DisparityAudit
from surewhy.results.audits.faithfulness import FaithfulnessAudit
from surewhy.results.audits.monotone import MonotoneAudit
from surewhy.results.audits.real_rows import RealRowsView
from surewhy.results.audits.recourse import RecourseAudit
from surewhy.results.audits.scaffolding import ScaffoldingAudit
from surewhy.results.audits.stability import StabilityAudit
from surewhy.results.audits.summary import Audit, Interval
from surewhy.results.overview import RunningMean
from surewhy.views.plots import marks, style
from surewhy.views.plots.populations import importance

_CONTEXTS = {
    "real": "real rows",
    "noise": "with noise",
    "binned": "drawn by bin",
    "swaps": "mixed with rows",
    "centres": "mixed with centres",
    "background": "mixed with background",
}
_COSTS = {
    "cost": "as stated",
    "restarted_cost": "with restarts",
    "searched_cost": "default search",
    "best_cost": "best found",
}
_STABILITY_LEVEL = 0.95


def evidence(audit: Audit, *, most: int = 6, ax: Axes | None = None) -> Axes:
    """What a result of `surewhy.audit` or `surewhy.compare` rests on, for at most `most` features.

    >>> import surewhy as sw
    >>> rows = np.random.default_rng(0).integers(0, [2, 2, 9], size=(200, 3))
    >>> audit = sw.audit.scaffolding(lambda x: np.where(x[:, 2] % 1 == 0, x[:, 0], x[:, 1]), rows)
    >>> evidence(audit).get_yticklabels()[0].get_text()
    'x0 (hidden)'
    """
    return _draw(audit, check_count("most", most), ax)


@singledispatch
def _draw(audit: Audit, most: int, ax: Axes | None) -> Axes:
    raise TypeError(f"This plot takes a result of surewhy.audit, not {type(audit).__name__}.")


@_draw.register
def _scaffolding(audit: ScaffoldingAudit, most: int, ax: Axes | None) -> Axes:
    kinds = {finding.feature: finding.kind.replace("_", " ") for finding in audit.findings}
    names = list(dict.fromkeys([*kinds, *audit.sensitive, *audit.feature_names]))[:most]
    lines = [audit.feature_names.index(name) for name in names]
    ax = style.axes(ax, marks.dodged_height(len(lines), len(audit.contexts)))
    marks.zero_line(ax)
    style.label_rows(ax, [f"{name} ({kinds[name]})" if name in kinds else name for name in names])
    title = f"Scaffolding audit: {audit.verdict.replace('_', ' ')}"
    style.caption(ax, title, f"Size of the feature's effect ({marks.level(audit.confidence)})")
    labels = [_CONTEXTS.get(name, name) for name in audit.contexts]
    marks.dodged_intervals(ax, audit.effects[lines].T, audit.low[lines].T, audit.high[lines].T, labels)
    return ax


@_draw.register
def _background(audit: BackgroundAudit, most: int, ax: Axes | None) -> Axes:
    shown = np.argsort(-np.abs(audit.shifts), kind="stable")[:most]
    shifts = [Interval(audit.shifts[j], audit.low[j], audit.high[j]) for j in shown]
    ax = _interval_bars([audit.feature_names[j] for j in shown], shifts, ax)
    label = f"Shift of the mean attribution under this background ({marks.level(audit.confidence)})"
    style.caption(ax, f"Background audit: {audit.verdict.replace('_', ' ')}", label)
    return ax


@_draw.register
def _real_rows(view: RealRowsView, most: int, ax: Axes | None) -> Axes:
    ax = importance(view.explanations, most=most, ax=ax)
    label = f"Mean absolute association ({marks.level(view.explanations.settings.confidence)})"
    style.caption(ax, f"On real rows (surrogate R-squared {view.r_squared:.2f})", label)
    return ax


@_draw.register
def _faithfulness(audit: FaithfulnessAudit, most: int, ax: Axes | None) -> Axes:
    ax, handles = style.axes(ax), []
    names = ["deletion", "random_deletion", "insertion", "random_insertion"]
    for k, name in enumerate(names):
        mean, half = _mean_with_interval(getattr(audit, name), audit.confidence)
        colour = style.SERIES[k // 2]
        handles += ax.plot(audit.fractions, mean, ":" if k % 2 else "-", color=colour)
        ax.fill_between(audit.fractions, mean - half, mean + half, color=colour, alpha=0.12, linewidth=0)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(color=style.FAINT)
    title = f"Faithfulness over {counted(len(audit.deletion), 'input')}"
    style.caption(ax, title, "Features deleted or inserted", f"Mean output ({marks.level(audit.confidence)})")
    style.legend(ax, handles, [name.replace("_", " ") for name in names])
    return ax


@_draw.register
def _stability(audit: StabilityAudit, most: int, ax: Axes | None) -> Axes:
    per_input = [
        [one.top_overlap.mean(axis=1), one.rank_correlation.mean(axis=1)]
        for one in audit.comparisons.values()
    ]
    mean, half = _mean_with_interval(np.array(per_input).T, _STABILITY_LEVEL)
    ax = style.axes(ax, marks.dodged_height(len(per_input), 2))
    ax.axvline(1, color=style.NEUTRAL, linewidth=0.8, zorder=1)
    style.label_rows(ax, [f"across {name}" for name in audit.comparisons])
    label = f"Agreement with the first run; 1 is full ({marks.level(_STABILITY_LEVEL)})"
    style.caption(ax, f"Stability of {audit.source} over {counted(audit.n_inputs, 'input')}", label)
    labels = [f"overlap of the top {audit.top}", "rank correlation"]
    marks.dodged_intervals(ax, mean, mean - half, np.minimum(mean + half, 1), labels)
    return ax


@_draw.register
def _recourse(audit: RecourseAudit, most: int, ax: Axes | None) -> Axes:
    shown = sorted(audit.groups, key=lambda costs: not costs.overstated)[:most]
    estimates = [[astuple(getattr(costs, name)) for costs in shown] for name in _COSTS]
    centres, low, high = np.moveaxis(np.array(estimates), 2, 0)
    ax = style.axes(ax, marks.dodged_height(len(shown), len(_COSTS)))
    marks.zero_line(ax)
    style.label_rows(ax, [f"{costs.group} ({counted(costs.n_rows, 'row')})" for costs in shown])
    title = f"Recourse audit: {audit.verdict.replace('_', ' ')}"
    style.caption(ax, title, f"Mean cost of recourse by group ({marks.level(audit.confidence)})")
    marks.dodged_intervals(ax, centres, low, high, list(_COSTS.values()))
    return ax


@_draw.register
def _disparity(audit: DisparityAudit, most: int, ax: Axes | None) -> Axes:
    gap = audit.gaps[0]
    shown = gap.largest(most)
    ax = _interval_bars([audit.feature_names[j] for j in shown], [gap.parts[j] for j in shown], ax)
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}")
    groups = f"{audit.label(audit.group)} against {as_written(audit.reference)}"
    title = f"A gap of {100 * gap.gap.value:z.1f} points: {groups}"
    style.caption(ax, title, f"Points of the gap in favourable outcomes ({marks.level(audit.confidence)})")
    return ax


@_draw.register
def _attributions(audit: AttributionsAudit, most: int, ax: Axes | None) -> Axes:
    rows = counted(audit.n_walked, "row")
    if audit.claimed_sizes is None:
        lines = audit.reason_lines()[:most]
        names, sizes = [line[0] for line in lines], np.array([line[1:3] for line in lines], dtype=float).T
        label = f"Rows that have the reason, of {rows} with an adverse outcome"
    else:
        shown = audit.order[:most]
        names = [audit.feature_names[j] for j in shown]
        sizes = np.array([audit.sizes[shown], audit.claimed_sizes[shown]])
        label = f"Mean absolute attribution of the {audit.scale}, in {rows}"
    ax = style.axes(ax, marks.dodged_height(len(names), 2))
    marks.zero_line(ax)
    kinds = {one.feature: f" ({one.kind})" for one in audit.findings}
    style.label_rows(ax, [name + kinds.get(name, "") for name in names])
    style.caption(ax, f"Audit of the file: {audit.verdict.replace('_', ' ')}", label)
    marks.dodged_intervals(ax, sizes, sizes, sizes, ["the model", "the file"])
    return ax


@_draw.register
def _monotone(audit: MonotoneAudit, most: int, ax: Axes | None) -> Axes:
    shown = audit.features[:most]
    ax = _share_bars([one.feature for one in shown], [one.share for one in shown], ax)
    label = f"Rows in which it can move the output the wrong way ({marks.level(audit.confidence)})"
    style.caption(ax, f"Monotonicity audit: {audit.verdict.replace('_', ' ')}", label)
    return ax


@_draw.register
def _comparison(result: Comparison, most: int, ax: Axes | None) -> Axes:
    shown = result.features[:most]
    centres, low, high = np.transpose([list(map(astuple, one.weights)) for one in shown])
    ax = style.axes(ax, marks.dodged_height(len(shown), 2))
    marks.zero_line(ax)
    style.label_rows(ax, [one.feature for one in shown])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    style.caption(
        ax, "The largest changes of weight", f"Share of all attribution ({marks.level(result.confidence)})"
    )
    marks.dodged_intervals(ax, centres, low, high, result.names)
    return ax


def _interval_bars(labels: Sequence[str], intervals: Sequence[Interval], ax: Axes | None) -> Axes:
    values, low, high = np.reshape([astuple(one) for one in intervals], (-1, 3)).T
    ax = style.axes(ax, style.height_for(len(labels)))
    marks.zero_line(ax)
    marks.signed_bars(ax, values, (low <= 0) & (high >= 0))
    marks.whiskers(ax, low, high)
    style.label_rows(ax, labels)
    return ax


def _share_bars(labels: Sequence[str], shares: Sequence[Interval], ax: Axes | None) -> Axes:
    ax = _interval_bars(labels, shares, ax)
    ax.set_xlim(0, 1.02)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


def _mean_with_interval(values: Floats, confidence: float) -> tuple[Floats, Floats]:
    running = RunningMean()
    for one in values:
        running.add(one)
    return running.mean, running.half_width(confidence)
