import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import surewhy as sw

ROWS = np.random.default_rng(0).integers(0, [2, 2, 9, 50], size=(300, 4)).astype(float)


def test_only_real_rows_reach_the_model_and_the_hidden_feature_leads():
    real = {row.tobytes() for row in ROWS}

    def model(x):
        assert all(row.tobytes() in real for row in x)
        return x[:, 0]

    view = sw.audit.real_rows(model, ROWS, ROWS[:10])
    assert view.first_share["x0"] == 1
    np.testing.assert_allclose(view.values[:, 0], ROWS[:10, 0] - ROWS[:, 0].mean(), atol=1e-3)
    np.testing.assert_allclose(view.residuals, 0, atol=1e-3)
    assert view.n_evaluations == 310


def test_it_is_labelled_as_association_everywhere(tmp_path):
    view = sw.audit.real_rows(lambda x: x[:, 0], ROWS, ROWS[:2])
    view.save(tmp_path / "view.zip")
    loaded = sw.load(tmp_path / "view.zip")
    assert str(loaded) == str(view)
    assert "association" in loaded.sentence
    assert repr(loaded.explanations[0]).startswith("association with output")
    assert {"association", "residual"} <= set(loaded.to_frame())


def test_a_proxy_and_a_poor_fit_are_pointed_out():
    rows = np.column_stack([ROWS, ROWS[:, 3] ** 2])
    view = sw.audit.real_rows(lambda x: x[:, 4], rows, rows[:5])
    assert view.partners["x3"] == ("x4", pytest.approx(1))
    assert "closely tied" in view.sentence
    erratic = sw.audit.real_rows(lambda x: x.sum(axis=1) % 2, ROWS, ROWS[:5])
    assert "poorly" in erratic.sentence
    assert np.abs(erratic.residuals).max() > 0.1


def test_mixed_frames_keep_their_names_and_values(mixed_frame):
    frame = mixed_frame.assign(empty=np.nan)
    view = sw.audit.real_rows(
        lambda x: x["city"] == "Lima", frame, frame[:4], groups={"who": ["age", "owner"]}
    )
    assert view.first_share["city"] == 1
    assert "who" in view.feature_names
    assert f"grade = {frame['grade'][0]}" in view.explanations[0].conditions


@pytest.mark.parametrize(("classes", "target"), [(2, None), (3, None), (3, "b")])
def test_each_row_shows_the_class_that_explain_would(classes, target):
    model = LogisticRegression().fit(
        ROWS[:, :3], np.array(list("abc"))[ROWS[:, 2].astype(int) * classes // 9]
    )
    view = sw.audit.real_rows(model, ROWS[:, :3], ROWS[:4, :3], target=target)
    direct = sw.explain(model, ROWS[:4, :3], ROWS[:, :3], target=target)
    assert [row.target for row in view.explanations] == [row.target for row in direct]
    np.testing.assert_allclose(view.predictions, [row.prediction for row in direct])
    np.testing.assert_allclose(view.values, direct.values, atol=0.05)


def test_too_few_rows_and_a_constant_model_are_refused():
    with pytest.raises(sw.InputError, match="too few rows"):
        sw.audit.real_rows(lambda x: x[:, 0], ROWS[:10])
    with pytest.raises(sw.InputError, match="constant"):
        sw.audit.real_rows(lambda x: 0 * x[:, 0], ROWS)
