"""The changes that would turn a decision."""

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from surewhy.arguments import check_count
from surewhy.errors import InputError
from surewhy.formatting import counted, nth_cheapest, shortened
from surewhy.results.recourse import Counterfactuals, Recourse
from surewhy.views.plots import marks, style

_MOST_CHANGES = 8  # per plan


def changes(recourse: Recourse | Counterfactuals, *, most: int = 3, ax: Axes | None = None) -> Axes:
    """The cost of each change in one row's `most` cheapest plans.

    The key says how often each plan still works when carried out with small errors.

    >>> import numpy as np, surewhy as sw
    >>> data = np.random.default_rng(0).integers(0, 10, (200, 2))
    >>> c = sw.counterfactuals(lambda x: x @ [3, 1], [[2, 2]], data, target=(14, None), count=1)
    >>> changes(c[0]).get_yticklabels()[1].get_text()
    'x0: 2 → 4'
    """
    if isinstance(recourse, Counterfactuals):
        if len(recourse) != 1:
            raise InputError(f"This plot shows one row, and the result has {len(recourse)}. Pick one: c[0].")
        recourse = recourse[0]
    row: Recourse = marks.expect(recourse, Recourse, "one row of what surewhy.counterfactuals returned")
    plans = [_lines(row, plan) for plan in range(len(row.changes))[: check_count("most", most)]]
    ax = style.axes(ax, style.height_for(sum(map(len, plans)) + 1.6 * len(plans)))
    labels: list[str] = []
    handles, key = [], []
    for plan, lines in enumerate(plans):
        colour = style.SERIES[plan % len(style.SERIES)]
        labels.append(nth_cheapest(plan))
        ax.barh(range(len(labels), len(labels) + len(lines)), [cost for _, cost in lines], 0.62, color=colour)
        labels += [label for label, _ in lines]
        handles.append(Line2D([], [], ls="", marker="s", color=colour))
        key.append(
            f"cost {row.costs[plan]:.3g}, score {row.scores[plan]:.3g}, "
            f"survives {row.robustness[plan]:.0%} of slips"
        )
    style.label_rows(ax, labels)
    for label, heading in zip(ax.get_yticklabels(), _headings(plans), strict=True):
        label.set_fontweight("bold" if heading else "normal")
    title = f"To reach {row.goal}, from {row.prediction:.3g}"
    style.caption(ax, title, "Cost of each change" if plans else f"No plan: {row.reason}")
    if plans:
        style.legend(ax, handles, key)
    else:
        ax.set_xticks([])
    return ax


def _lines(row: Recourse, plan: int) -> list[tuple[str, float]]:
    ordered = sorted(row.changes[plan], key=lambda change: -change.cost)
    lines = [
        (f"{one.feature}: {shortened(one.before_text, 16)} → {shortened(one.aim, 25)}", one.cost)
        for one in ordered[:_MOST_CHANGES]
    ]
    if rest := ordered[_MOST_CHANGES:]:
        lines.append((counted(len(rest), "more change"), sum(change.cost for change in rest)))
    return lines


def _headings(plans: list[list[tuple[str, float]]]) -> list[bool]:
    return [line == 0 for lines in plans for line in range(len(lines) + 1)]
