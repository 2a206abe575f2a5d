import numpy as np
import pandas as pd
import pytest
import shap

import surewhy as sw


@pytest.fixture
def explained(mixed_frame):
    def model(rows):
        return rows["age"] / 80 + (rows["city"] == "Oslo").fillna(False) * rows["owner"]

    return sw.explain(model, mixed_frame[:20], mixed_frame, budget=300)


def test_values_and_intervals_carry_over(explained):
    whole = explained.to_shap()
    for row in (whole[3], explained[3].to_shap()):
        np.testing.assert_array_equal(
            [row.values, row.lower_bounds, row.upper_bounds],
            [explained.values[3], explained.low[3], explained.high[3]],
        )
        assert row.base_values == explained[3].base_value and list(row.feature_names) == list(
            explained.feature_names
        )
        assert row.data[0] == explained[3].feature_values[0]
        assert row.display_data[6] == explained[3].feature_values[6]


@pytest.mark.parametrize(
    "draw",
    [
        lambda e: shap.plots.bar(e.to_shap(), show=False),
        lambda e: shap.plots.beeswarm(e.to_shap(), show=False),
        lambda e: shap.plots.heatmap(e.to_shap(), show=False),
        lambda e: shap.plots.scatter(e.to_shap()[:, "age"], show=False),
        lambda e: shap.plots.scatter(e.to_shap()[:, "city"], show=False),
        lambda e: shap.plots.waterfall(e.to_shap()[0], show=False),
        lambda e: shap.plots.waterfall(e[0].to_shap(), show=False),
    ],
    ids=["bar", "beeswarm", "heatmap", "scatter", "categories", "waterfall", "one row"],
)
def test_shaps_own_plots_draw_it(explained, draw):
    from matplotlib import pyplot

    draw(explained)
    assert any(ax.has_data() for ax in pyplot.gcf().axes)


def test_shaps_text_view_draws_texts_of_different_lengths():
    e = sw.explain(lambda texts: ["bad" in text for text in texts], ["not bad at all", "bad film"])
    assert "film" in shap.plots.text(e.to_shap(), display=False)
    assert "".join(e[0].to_shap().data) == "not bad at all"


def test_row_labels_travel_and_shaps_plots_take_them():
    rows = pd.DataFrame(np.eye(3), index=["ann", "bob", "ann"], columns=list("abc"))
    exported = sw.explain(lambda x: x @ [1, 2, 3], rows, rows).to_shap()
    assert list(exported.instance_names) == ["ann", "bob", "ann"] and exported[1].instance_names == "bob"
    for draw in (shap.plots.bar, shap.plots.beeswarm, shap.plots.heatmap):
        draw(exported, show=False)
    shap.plots.scatter(exported[:, "b"], show=False)
    shap.plots.waterfall(exported[1], show=False)
