"""The heat map and the text highlight."""

import io
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import surewhy as sw


def doubting(row, j):
    """The same result, with feature j's interval around zero."""
    widths = np.where(np.arange(len(row.values)) == j, 2 * np.abs(row.values).max(), 0.01)
    return replace(row, low=row.values - widths, high=row.values + widths, status="converged")


def drawn(view, row, **options):
    ax = view(row, ax=Figure().subplots(), **options)
    ax.figure.savefig(io.BytesIO(), dpi=30)
    return ax


def test_the_heat_map_tints_by_sign_and_hatches_the_unsure(tmp_path):
    masker = sw.Image("grid", n_segments=(1, 2), fill=0)
    sw.explain(lambda x: x[:, 0, 0] - x[:, 0, -1], np.ones((6, 8)), masker).save(tmp_path / "e")
    ax = drawn(sw.plot.image, doubting(sw.load(tmp_path / "e")[0], 1))
    pixels = ax.images[0].get_array()
    left, right = pixels[:, :300], pixels[:, 340:]
    assert left[0, 0, 0] > left[0, 0, 2]
    assert right[0, 0, 0] < right[0, 0, 2]
    assert np.ptp(left[:, :, 2]) == 0 < np.ptp(right[:, :, 2])


def test_the_highlight_leaves_the_unsure_unfilled_and_text_plain():
    text = r"$a_b$ \frac <script>"
    row = sw.explain(lambda texts: [len(one) for one in texts], text, sw.Text([(0, 5), (6, 11), (12, 20)]))[0]
    ax = drawn(sw.plot.text, doubting(row, 1))
    assert [word.get_text() for word in ax.texts] == text.split()
    assert [box.get_facecolor()[3] > 0 for box in ax.patches[::2]] == [True, False, True]


def test_a_long_text_shows_the_lines_around_its_largest_value():
    text = "filler\n" * 60 + "key"
    row = sw.explain(lambda texts: ["key" in one for one in texts], text)[0]
    assert [word.get_text() for word in drawn(sw.plot.text, row, lines=2).texts] == ["filler", "key"]
    assert not drawn(sw.plot.text, sw.explain(lambda texts: [0] * len(texts), "")[0]).texts


@pytest.mark.parametrize("view", ["image", "text"])
def test_a_view_refuses_another_kind_of_input(view):
    with pytest.raises(sw.InputError, match=r"plot\.bar"):
        getattr(sw.plot, view)(sw.explain(lambda x: x.sum(axis=1), np.ones(2), sw.Array(0)))
