import datetime as dt
from dataclasses import replace
from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import surewhy as sw
from surewhy.views.plots import style
from tests import showcase

FIGURES = {
    "bar": lambda e, c, **ax: sw.plot.bar(e[0], **ax),
    "waterfall": lambda e, c, **ax: sw.plot.waterfall(e[0], **ax),
    "densities": lambda e, c, **ax: sw.plot.densities(e[0], **ax),
    "convergence": lambda e, c, **ax: sw.plot.convergence(e[0], **ax),
    "importance": lambda e, c, **ax: sw.plot.importance(e, **ax),
    "beeswarm": lambda e, c, **ax: sw.plot.beeswarm(e, **ax),
    "dependence": lambda e, c, **ax: sw.plot.dependence(e, showcase.SCRIPT, **ax),
    "levels": lambda e, c, **ax: sw.plot.dependence(e, showcase.MATHS, **ax),
    "groups": lambda e, c, **ax: sw.plot.groups(e, showcase.MATHS, **ax),
    "changes": lambda e, c, **ax: sw.plot.changes(next(row for row in c if row.changes), **ax),
}


def assert_legible(ax):
    """Every text is inside the figure and clear of the others. Read as mathematics, MATHS would raise."""
    ax.figure.draw_without_rendering()
    texts = [
        ax._left_title,
        ax.xaxis.label,
        ax.yaxis.label,
        *(ax.get_legend().get_texts() if ax.get_legend() else []),
    ]
    for axis in (ax.xaxis, ax.yaxis):
        low, high = sorted(axis.get_view_interval())
        texts += [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
    boxes = [(text.get_text(), text.get_window_extent()) for text in texts if text.get_text()]
    frame = ax.figure.bbox.padded(0.5)
    assert [text for text, box in boxes if not (frame.contains(*box.min) and frame.contains(*box.max))] == []
    assert [
        (a[0], b[0]) for a, b in combinations(boxes, 2) if a[1].padded(-0.5).overlaps(b[1].padded(-0.5))
    ] == []
    assert ax.bbox.width > 0.4 * ax.figure.bbox.width and ax.bbox.height > 0.25 * ax.figure.bbox.height


@pytest.mark.parametrize(("n_features", "width"), [(3, 7), (300, 7), (300, 4.8)])
@pytest.mark.parametrize("name", FIGURES)
def test_nothing_overlaps_or_is_cut_off(name, n_features, width):
    with style.detached(width):
        assert_legible(FIGURES[name](showcase.explanations(n_features), showcase.plans(n_features)))


@pytest.mark.parametrize(
    "name",
    [
        "scaffolding",
        "background",
        "real_rows",
        "stability",
        "faithfulness",
        "recourse",
        "disparity",
        "attributions",
        "reason codes",
        "monotone",
        "comparison",
    ],
)
def test_every_audit_has_a_legible_figure(name):
    with style.detached(4.8):
        assert_legible(sw.plot.evidence(showcase.audits()[name]))


@pytest.mark.parametrize("name", FIGURES)
def test_plots_draw_on_the_given_axes_and_change_no_setting(name):
    _, (untouched, ax) = pyplot.subplots(2)
    before = matplotlib.rcParams.copy()
    assert FIGURES[name](showcase.explanations(3), showcase.plans(3), ax=ax) is ax
    assert ax.has_data() and not untouched.has_data() and len(pyplot.get_fignums()) == 1
    assert matplotlib.rcParams == before


def spans(collection):
    return np.array([segment[:, 0] for segment in collection.get_segments()])


def test_bars_show_the_values_and_their_intervals():
    row = showcase.explanations(300)[0]
    order = np.argsort(-np.abs(row.values))[:5]
    ax = sw.plot.bar(row, most=5)
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], row.values[order])
    np.testing.assert_allclose(spans(ax.collections[0]), np.column_stack([row.low, row.high])[order])
    assert "295 more" in ax.get_xlabel().replace("\n", " ")


def test_ties_and_doubtful_signs_are_marked():
    row = sw.explain(lambda x: x @ [5, -2, 2.001, 0.1], np.ones(4), np.zeros((1, 4)))[0]
    widths = np.array([0.1, 0.1, 0.1, 0.2])
    ax = sw.plot.bar(replace(row, low=row.values - widths, high=row.values + widths, status="converged"))
    assert [np.round(line.get_ydata()[::3]).tolist() for line in ax.lines if line.get_gid() == "tie"] == [
        [1, 2]
    ]
    assert [bar.get_alpha() < 1 for bar in ax.patches] == [False, False, False, True]


def test_a_waterfall_ends_at_the_prediction():
    row = showcase.explanations(300)[0]
    steps = sw.plot.waterfall(row).patches
    assert steps[0].get_x() == pytest.approx(row.base_value)
    assert steps[-1].get_x() + steps[-1].get_width() == pytest.approx(row.prediction)


def test_a_density_fills_the_reported_interval():
    rows = showcase.table(3)
    row = sw.explain(showcase.model, rows[1:2], rows, method="bayeslime", budget=100)[0]
    j = np.abs(row.values).argmax()
    filled = sw.plot.densities(row, most=1).collections[-1].get_paths()[0].vertices[:, 0]
    assert (filled.min(), filled.max()) == pytest.approx((row.low[j], row.high[j]))


def test_convergence_follows_one_row():
    rows = showcase.table(12)
    steps = [sw.explain(showcase.model, rows[1:2], rows, budget=budget)[0] for budget in (800, 200)]
    line, j = sw.plot.convergence(steps).lines[0], np.abs(steps[0].values).argmax()
    assert line.get_xydata().tolist() == [[row.n_evaluations, row.values[j]] for row in steps[::-1]]
    with pytest.raises(ValueError, match="same row"):
        sw.plot.convergence(list(showcase.explanations(3)))


def test_global_plots_read_parts_once():
    e = showcase.explanations(3)
    ax = sw.plot.importance(e[i : i + 5] for i in range(0, 12, 5))
    np.testing.assert_allclose(
        [bar.get_width() for bar in ax.patches], np.sort(np.abs(e.values).mean(axis=0))[::-1]
    )
    ax = sw.plot.beeswarm((e for _ in range(200)), most=1)
    assert len(ax.collections[1].get_offsets()) == 2_000 and "2,400 rows" in ax.get_title("left").replace(
        "\n", " "
    )


def test_groups_show_each_groups_mean():
    e = showcase.explanations(3)
    labels = np.arange(12) % 2
    means = np.array([e.values[labels == label].mean(axis=0) for label in (0, 1)])
    drawn = [
        line.get_xdata() for line in sw.plot.groups(iter([e]), labels).lines if line.get_marker() != "None"
    ]
    np.testing.assert_allclose(drawn, means[:, np.argsort(-np.ptp(means, axis=0))])


def test_dependence_on_dates_and_missing_values():
    rows = pd.DataFrame({"day": pd.to_datetime(["2020-01-01", "2020-06-01", "2021-01-01", None])})
    ax = sw.plot.dependence(sw.explain(lambda x: x["day"].dt.month.fillna(0), rows, rows))
    assert matplotlib.dates.num2date(ax.collections[1].get_offsets()[1, 0]).date() == dt.date(2020, 6, 1)
    assert ax.get_legend().get_texts()[0].get_text() == "value missing"
    assert_legible(ax)


def test_the_wrong_result_gets_a_remedy():
    e, rows = showcase.explanations(3), showcase.table(3)
    lime = sw.explain(showcase.model, rows[:1], rows, method="lime", budget=100)
    for draw, error, message in [
        (lambda: sw.plot.bar(e), ValueError, r"e\[0\]"),
        (lambda: sw.plot.bar(e.values), TypeError, "ndarray"),
        (lambda: sw.plot.waterfall(lime), ValueError, "plot.bar"),
        (lambda: sw.plot.dependence(e, "nope"), ValueError, "'nope' is not one of"),
        (lambda: sw.plot.groups(e, [0, 1]), ValueError, "fewer labels"),
        (lambda: sw.plot.groups(e, showcase.SCRIPT), ValueError, "more than 6 groups"),
        (lambda: sw.plot.importance([e, showcase.explanations(300)]), ValueError, "other features"),
        (lambda: sw.plot.evidence(e), TypeError, "surewhy.audit"),
    ]:
        with pytest.raises(error, match=message):
            draw()
