"""A native booster's objective says what its outputs are."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import softmax

import surewhy as sw
from surewhy.models.adapters import adapt

_rng = np.random.default_rng(0)
ROWS = pd.DataFrame(_rng.normal(size=(200, 3)), columns=["loan amount", "age", "debt"])
SCORE = ROWS["loan amount"] + 0.5 * ROWS["age"] + _rng.normal(size=200)
TWO, THREE = (SCORE > 0).astype(int), np.digitize(SCORE, [-0.7, 0.7])


def lgb(labels, **parameters):
    return lightgbm.train({"verbose": -1, **parameters}, lightgbm.Dataset(ROWS, labels), 10)


def xgb(labels, **parameters):
    return xgboost.train(parameters, xgboost.DMatrix(ROWS, labels), 5)


def predictions(model, **options):
    return [row.prediction for row in sw.explain(model, ROWS[:5], ROWS.iloc[:5, ::-1], **options)]


@pytest.mark.parametrize(
    ("train", "labels", "parameters", "scale", "classes"),
    [
        (lgb, TWO, {"objective": "cross_entropy"}, "probability", [0, 1]),
        (lgb, THREE, {"objective": "multiclassova", "num_class": 3}, "probability", [0, 1, 2]),
        (lgb, THREE, {"objective": "poisson"}, "prediction", None),
        (lgb, SCORE, {"objective": lambda got, _: (got - SCORE, np.ones(200))}, "output", None),
        (xgb, TWO, {"objective": "binary:logitraw"}, "decision score", [0, 1]),
        (xgb, TWO, {"objective": "binary:hinge"}, "prediction", [0, 1]),
        (xgb, TWO, {"objective": "binary:logistic", "booster": "gblinear"}, "probability", [0, 1]),
        (xgb, TWO, {"objective": "binary:logistic", "booster": "dart"}, "probability", [0, 1]),
        (xgb, TWO, {"objective": "reg:logistic"}, "prediction", None),
    ],
)
def test_the_objective_names_the_outputs(train, labels, parameters, scale, classes):
    booster = train(labels, **parameters)
    assert (adapt(booster).scale, adapt(booster).classes) == (scale, classes)
    own = booster.predict(xgboost.DMatrix(ROWS[:5]) if train is xgb else ROWS[:5]).reshape(5, -1)[:, -1]
    np.testing.assert_allclose(predictions(booster, target=classes and classes[-1]), own, atol=1e-6)


@pytest.mark.parametrize("kind", ["gbtree", "gblinear"])
def test_a_booster_that_gives_labels_is_explained_by_its_probabilities(kind):
    booster = xgb(THREE, objective="multi:softmax", num_class=3, booster=kind)
    own = softmax(booster.predict(xgboost.DMatrix(ROWS[:5]), output_margin=True), axis=1)
    np.testing.assert_allclose(predictions(booster), own.max(axis=1), atol=1e-6)


def test_early_stopping():
    fit, held_out = xgboost.DMatrix(ROWS[:100], SCORE[:100]), xgboost.DMatrix(ROWS[100:], SCORE[100:])
    booster = xgboost.train({}, fit, 50, evals=[(held_out, "x")], early_stopping_rounds=5, verbose_eval=False)
    best, last = (one.predict(fit)[:5] for one in (booster[: booster.best_iteration + 1], booster))
    assert not np.allclose(best, last)
    np.testing.assert_allclose(predictions(booster), best, atol=1e-6)
    np.testing.assert_allclose(predictions(booster.predict), last, atol=1e-6)


@pytest.mark.parametrize(
    "train", [lambda: lgb(TWO, objective="binary"), lambda: xgb(TWO, objective="binary:logistic")]
)
def test_a_binary_booster_gives_plans_and_names_a_column_that_is_absent(train):
    booster, row = train(), ROWS.loc[[(ROWS["loan amount"] + ROWS["age"]).idxmin()]]
    (result,) = sw.counterfactuals(booster, row, ROWS, decision=sw.Decision(favourable=1))
    changed = result.plans[:1]
    assert adapt(booster).function(row)[0] < 0.5 < adapt(booster).function(changed)[0]

    renamed = ROWS.rename(columns={"age": "years"})
    with pytest.raises(ValueError, match="fitted on the column 'age'"):
        sw.explain(booster, renamed[:1], renamed[:5])


def test_the_bare_catboost_class_gives_probabilities():
    catboost = pytest.importorskip("catboost")
    options = {"iterations": 5, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
    booster = catboost.CatBoost({"loss_function": "Logloss", **options}).fit(ROWS, np.where(TWO, "y", "n"))
    own = booster.predict(ROWS[:5], prediction_type="Probability")[:, 1]
    np.testing.assert_allclose(predictions(booster, target="y"), own)
