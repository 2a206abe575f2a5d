import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

import surewhy as sw

WEIGHTS = np.array([3.0, -2.0, 1.0, 0.0])
ROWS = np.random.default_rng(0).normal(size=(30, 4))


def linear(x):
    return np.asarray(x) @ WEIGHTS


def test_curves_of_a_linear_model():
    result = sw.audit.faithfulness(linear, np.ones(4), np.zeros((1, 4)), WEIGHTS, repeats=2_000)
    np.testing.assert_allclose(result.deletion, [[2, -1, -2, -2, 0]])
    np.testing.assert_allclose(result.insertion, [[0, 3, 4, 4, 2]])
    np.testing.assert_allclose(result.random_deletion, [2 - 2 * result.fractions], atol=0.25)  # five errors
    assert not result.beats_random
    assert "One input" in result.sentence


def test_the_right_order_wins_and_the_wrong_one_loses():
    right = sw.audit.faithfulness(linear, ROWS, ROWS)
    wrong = sw.audit.faithfulness(linear, ROWS, ROWS, -ROWS * WEIGHTS)
    assert right.beats_random
    assert max(wrong.deletion_gain.high, wrong.insertion_gain.high) < 0


def test_meaningless_attributions_seldom_beat_a_random_order():
    noise = np.random.default_rng(1).normal(size=(100, 12, 4))
    wins = sum(
        sw.audit.faithfulness(linear, ROWS[:12], ROWS, one, rng=k).beats_random for k, one in enumerate(noise)
    )
    assert stats.binomtest(wins, 100, 0.025, "greater").pvalue > 1e-4


def test_every_form_of_attribution_gives_the_same_curves():
    frame = pd.DataFrame(ROWS[:5], columns=list("abcd"))
    ours = sw.explain(linear, frame, frame)
    named = pd.DataFrame(ours.values, columns=frame.columns)
    expected = sw.audit.faithfulness(linear, frame, frame, ours).deletion
    for given in (
        ours.values,
        ours.values.tolist(),
        list(ours),
        named[list("dcab")],
        named.to_dict("records"),
    ):
        np.testing.assert_array_equal(sw.audit.faithfulness(linear, frame, frame, given).deletion, expected)


def test_results_of_shap_and_lime_are_read():
    shap, lime = pytest.importorskip("shap"), pytest.importorskip("lime.lime_tabular")
    model = LogisticRegression().fit(ROWS, linear(ROWS) > 0)
    explainer = lime.LimeTabularExplainer(ROWS, random_state=0)
    from_lime = [explainer.explain_instance(row, model.predict_proba, num_samples=300) for row in ROWS[:10]]
    centred = (ROWS[:10] - ROWS.mean(axis=0)) * WEIGHTS
    from_shap = shap.Explanation(np.stack([-centred, centred], axis=2), np.zeros((10, 2)), ROWS[:10])
    for theirs in (from_lime, from_shap):
        assert sw.audit.faithfulness(model, ROWS[:10], ROWS, theirs).beats_random
    assert sw.audit.faithfulness(model, ROWS[:10], ROWS, from_shap, target=False).beats_random


def test_texts_of_different_lengths(tmp_path):
    def praise(texts):
        return np.array([text.count("good") - text.count("bad") for text in texts], dtype=float)

    result = sw.audit.faithfulness(praise, ["a good film", "bad plot but a very good cast", "good", ""])
    assert (result.deletion_gains[:2] > 0).all()
    np.testing.assert_allclose(result.deletion[:, 0], [1, 0, 1, 0])
    result.save(tmp_path / "audit.zip")
    pd.testing.assert_frame_equal(sw.load(tmp_path / "audit.zip").to_frame(), result.to_frame())


def test_many_features_take_few_steps():
    rows = np.random.default_rng(0).normal(size=(5, 200))
    result = sw.audit.faithfulness(lambda x: x.sum(axis=1), rows, sw.Array(0.0), rows, steps=10, repeats=4)
    assert result.beats_random
    assert result.n_evaluations == 5 * (1 + 11 * (2 + 4))


@pytest.mark.parametrize(
    ("attributions", "message"),
    [
        (ROWS[:3], "3 rows but inputs has 30"),
        (ROWS[:, :3], "4 features"),
        (ROWS * np.nan, "not finite for 'x0'"),
        ([{"age": 1.0}] * 30, "names 'age'"),
    ],
)
def test_attributions_that_do_not_fit(attributions, message):
    with pytest.raises(sw.InputError, match=message):
        sw.audit.faithfulness(linear, ROWS, ROWS, attributions)
