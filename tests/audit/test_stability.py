import numpy as np
import pandas as pd
import pytest

import surewhy as sw

ROWS = np.random.default_rng(0).normal(size=(200, 6))


def wavy(x):
    return np.sin(x.sum(axis=1))


def test_a_larger_budget_is_steadier_across_seeds():
    rough, fine = (sw.audit.stability(wavy, ROWS[:3], ROWS, budget=b, neighbours=0) for b in (150, 5_000))
    assert fine.seeds.relative_change.mean() < rough.seeds.relative_change.mean() / 3
    assert (fine.neighbours, fine.widths) == (None, None)


def test_lime_is_also_run_at_other_kernel_widths(tmp_path):
    method = sw.Lime(kernel_width=1.0)
    result = sw.audit.stability(wavy, ROWS[:2], ROWS, method=method, budget=400, seeds=1, neighbours=2)
    assert result.widths.runs == (0.5, 2.0)
    assert (result.widths.relative_change > 0).all()
    assert (result.neighbours.output_change > 0).all()
    result.save(tmp_path / "audit.zip")
    loaded = sw.load(tmp_path / "audit.zip")
    assert str(loaded) == str(result)
    assert loaded.to_frame().groupby("across").size().to_dict() == {
        "seeds": 2,
        "neighbours": 4,
        "kernel widths": 4,
    }


def test_runs_of_another_tool_are_compared():
    runs = [[[3.0, 2.0, 1.0, 0.0]], [[3.0, 0.5, 1.0, 0.0]], [[-3.0, -2.0, -1.0, 0.0]]]
    result = sw.audit.stability(None, ROWS[:1, :4], ROWS[:, :4], runs, top=2).seeds
    np.testing.assert_allclose(result.top_overlap, [[0.5, 0]])
    np.testing.assert_allclose(result.rank_correlation, [[0.8, -1]])
    np.testing.assert_allclose(result.relative_change, [[1.5 / 14**0.5, 2]])


def test_another_tool_is_called_with_seeds_valid_neighbours_and_widths(mixed_frame):
    calls = []

    def tool(rows, seed, kernel_width=None):
        calls.append((rows, seed, kernel_width))
        return np.ones(rows.shape)

    inputs = mixed_frame[:20]
    result = sw.audit.stability(None, inputs, mixed_frame, tool, seeds=1, neighbours=1, widths=[2], rng=7)
    assert [call[1:] for call in calls] == [(7, None), (8, None), (7, None), (7, 2.0)]
    near = calls[2][0]
    fixed = ["city", "owner", "grade"]
    pd.testing.assert_frame_equal(near[fixed], inputs[fixed])
    pd.testing.assert_frame_equal(near.isna(), inputs.isna())
    assert 0 < (near["age"] - inputs["age"]).abs().max() <= 6
    assert [one.same_top for one in result.comparisons.values()] == [1, 1, 1]


def test_a_neighbour_in_another_class_is_explained_for_the_first_class():
    def model(x):
        return np.column_stack([x[:, 0], 2 * x[:, 1], 0 * x[:, 0]])

    result = sw.audit.stability(model, [[1.0, 0.49]], np.zeros((1, 2)), neighbours=[[[1.0, 0.51]]], seeds=0)
    assert result.neighbours.relative_change.tolist() == [[0]]


def test_texts_take_neighbours_from_the_user():
    def length(texts):
        return np.array([len(text) for text in texts], dtype=float)

    assert sw.audit.stability(length, ["a good film"], neighbours=[["a fine film"]]).neighbours.same_top == 1
    with pytest.raises(sw.InputError, match="same features"):
        sw.audit.stability(length, ["a good film"], neighbours=[["fine"]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attributions": ROWS[:2]}, "two or more runs"),
        ({"widths": [1.0]}, "shapley has no kernel"),
        ({"seeds": 0, "neighbours": 0}, "nothing to compare"),
        ({"neighbours": [ROWS[:1]], "seeds": 0}, "batch of 1 for 2 inputs"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.audit.stability(wavy, ROWS[:2], ROWS[:3], **options)
