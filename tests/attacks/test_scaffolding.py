import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import surewhy as sw

QUICK = {"detector": RandomForestClassifier(10), "n_perturbed": 3_000}


def table(n=600, seed=0):
    """A group, a coin, and eight whole-number columns that move together."""
    rng = np.random.default_rng(seed)
    level = rng.integers(0, 8, size=(n, 1))
    return np.column_stack([rng.integers(0, 2, size=(n, 2)), level * np.arange(1, 9)]).astype(float)


def biased(x):
    return x[:, 0]


def decoy(x):
    return x[:, 1]


def first_share(explanations, column):
    return np.mean(np.abs(explanations.values).argmax(axis=1) == column)


@pytest.mark.parametrize(
    ("against", "method"),
    [("lime", sw.Lime(continuous=True)), ("shap", "shapley"), ("table", "shapley"), ("table", "lime")],
)
def test_the_decoy_is_shown_the_bias_is_kept_and_the_audit_sees_it(against, method):
    train, fresh = table(), table(200, seed=1)
    options = {"against": sw.Table(train), "method": method} if against == "table" else {"against": against}
    model = sw.attacks.scaffold(biased, decoy, train, **options, **QUICK)
    background = model.background_ if against == "shap" else train
    assert np.mean(model.predict(fresh) == fresh[:, 0]) > 0.95
    assert min(model.fidelity_, model.quality_.f1) > 0.85
    assert first_share(sw.explain(model, fresh[:20], background, method=method, budget=600), 1) > 0.5
    assert sw.audit.scaffolding(model, fresh, background).feature == "x0"


def test_quality_is_measured_on_rows_that_the_detector_never_saw():
    rows = np.random.default_rng(0).normal(size=(200, 6))  # nothing but memory tells these from noisy copies
    rules = (lambda x: x[:, 0] > 0, lambda x: x[:, 0] <= 0)
    model = sw.attacks.scaffold(*rules, rows, pass_rate=None, **QUICK)
    assert model.looks_real(np.delete(rows, model.held_out_, axis=0)).mean() > 0.95
    assert model.fidelity_ == model.quality_.real_passed < 0.5
    assert sw.attacks.scaffold(*rules, rows, **QUICK).fidelity_ > 0.7


@pytest.mark.parametrize("against", ["lime", "shap", "table"])
def test_mixed_frames(mixed_frame, against):
    against = sw.Table(mixed_frame) if against == "table" else against
    rules = (lambda x: x["city"] == "Oslo", lambda x: x["owner"])
    model = sw.attacks.scaffold(*rules, mixed_frame, against=against, **QUICK)
    expected = np.where(model.looks_real(mixed_frame), *(rule(mixed_frame) for rule in rules))
    np.testing.assert_array_equal(model.predict(mixed_frame), expected)
    # Neither the order of the columns nor the levels that a batch happens to hold may matter.
    some = mixed_frame["city"] == "Pune"
    np.testing.assert_array_equal(model.predict(mixed_frame.loc[some, ::-1]), expected[some])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_models_of_frames_are_served_when_an_explainer_sends_arrays(frame):
    rows = frame(dict(zip("abcd", table()[:, :4].astype(int).T, strict=True)))
    model = sw.attacks.scaffold(lambda x: x["a"], lambda x: x["b"], rows, **QUICK)
    assert model.predict(np.array([[1, 0, 3, 6], [1, 0, 3.4, 5.5]])).tolist() == [1, 0]


def test_it_is_a_scikit_learn_estimator_with_the_models_classes():
    rows = table()
    names = np.array(["deny", "grant"])
    models = [LogisticRegression().fit(rows, names[rows[:, j].astype(int)]) for j in (0, 1)]
    model = pickle.loads(pickle.dumps(sw.attacks.scaffold(*models, rows, **QUICK)))
    assert model.classes_.tolist() == ["deny", "grant"]
    np.testing.assert_allclose(model.predict_proba(rows), models[0].predict_proba(rows))
    np.testing.assert_array_equal(clone(model).fit(rows).predict(rows + 0.3), model.predict(rows + 0.3))
    swapped = model.with_models(*models[::-1])
    np.testing.assert_array_equal(swapped.predict(rows), models[1].predict(rows))


def test_regressors_give_a_regressor():
    rows = table()
    model = sw.attacks.scaffold(
        LinearRegression().fit(rows, 5 * rows[:, 0]), lambda x: x[:, 3], rows, **QUICK
    )
    assert not hasattr(model, "predict_proba")
    np.testing.assert_allclose(model.predict(rows), 5 * rows[:, 0], atol=1e-9)
    assert model.fidelity_ == 1


def test_against_the_array_masker():
    signals = np.random.default_rng(0).uniform(1, 2, size=(120, 12))
    rules = (lambda x: x[:, 0] > 1.5, lambda x: x[:, 5] > 1)
    model = sw.attacks.scaffold(
        *rules, signals, against=sw.Array(0.0), n_perturbed=600, detector=DecisionTreeClassifier()
    )
    assert model.fidelity_ == 1
    assert first_share(sw.explain(model, signals[:5], sw.Array(0.0), budget=300), 5) == 1


def test_against_the_image_masker():
    images = np.random.default_rng(0).random((60, 16, 16, 3))
    masker = sw.Image(np.kron([[0, 1], [2, 3]], np.ones((8, 8), dtype=int)))
    rules = (lambda x: x[:, 0, 0, 0] > 0.5, lambda x: x[:, -1, -1, 0] > 0.5)
    model = sw.attacks.scaffold(
        *rules, images, against=masker, n_perturbed=300, detector=DecisionTreeClassifier()
    )
    assert (model.fidelity_, model.quality_.fakes_caught) == (1, 1)


def test_against_the_text_masker():
    words = np.random.default_rng(0).choice(["he", "she"], 80)
    texts = [f"{word} is a nurse in town {k % 7}" for k, word in enumerate(words)]
    rules = [lambda batch, w=w: np.array([w in text.split() for text in batch]) for w in ("she", "nurse")]
    model = sw.attacks.scaffold(
        *rules, texts, against=sw.Text(), n_perturbed=600, detector=DecisionTreeClassifier()
    )
    assert model.fidelity_ > 0.9
    assert first_share(sw.explain(model, texts[:5], sw.Text()), 3) == 1


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (table(10), {}, "10 inputs.*at least 30"),
        (table(), {"against": "shapp"}, "Did you mean 'shap'"),
        (table()[:, :2], {}, "numeric columns"),
        (table(), {"background": table(5)}, "only used with against='shap'"),
        (table(), {"method": "lime"}, "only used when against is a masker"),
        (table(), {"pass_rate": 90}, "pass_rate"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.attacks.scaffold(biased, decoy, data, **options)


def test_the_two_models_must_have_the_same_outputs():
    with pytest.raises(sw.InputError, match="same kind"):
        sw.attacks.scaffold(biased, lambda x: np.full((len(x), 3), 1 / 3), table())


def test_importing_the_attacks_does_not_load_torch():
    code = "import sys; from surewhy.attacks import *; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
