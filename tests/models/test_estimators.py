"""Each result is held to the estimator's own scores and labels."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from sklearn.cluster import Birch, KMeans
from sklearn.ensemble import IsolationForest, RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from xgboost import XGBClassifier

import surewhy as sw

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 3)), columns=list("abc"))
ROWS, BACKGROUND = TABLE[:8], TABLE[:12]
LABELS = (TABLE.to_numpy() > 0).astype(int)
GRADES = np.array(["low", "mid", "top"])[np.digitize(TABLE.a, [-0.5, 0.5])]
ANSWERS = np.column_stack([np.where(TABLE.b > 0, "yes", "no"), GRADES])
FOREST = RandomForestClassifier(5, random_state=0)


def predictions(result):
    return np.array([[one.prediction for one in targets] for targets in result.by_row])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_labels", [2, 3])
@pytest.mark.parametrize(
    ("model", "method"),
    [
        (OneVsRestClassifier(LogisticRegression()), "predict_proba"),
        (OneVsRestClassifier(LinearSVC()), "decision_function"),
        (MultiOutputClassifier(LogisticRegression()), "predict_proba"),
        (MultiOutputClassifier(LinearSVC()), "predict"),
        (ClassifierChain(LogisticRegression(), order="random", random_state=0), "predict_proba"),
        (make_pipeline(StandardScaler(), FOREST), "predict_proba"),
        (GridSearchCV(RidgeClassifier(), {"alpha": [1]}, cv=2), "decision_function"),
        (KNeighborsClassifier(), "predict_proba"),
        (MLPClassifier(4, solver="lbfgs", max_iter=20, random_state=0), "predict_proba"),
        (StackingClassifier([("near", KNeighborsClassifier())], FOREST, cv=2), "predict"),
        (XGBClassifier(n_estimators=3, n_jobs=1), "predict_proba"),
        (
            CatBoostClassifier(3, loss_function="MultiLogloss", verbose=0, allow_writing_files=False),
            "predict_proba",
        ),
    ],
)
def test_every_label_is_explained(model, method, n_labels):
    model.fit(TABLE, LABELS[:, :n_labels])
    scores, given = getattr(model, method)(ROWS), model.predict(ROWS)
    scores = np.column_stack([one[:, 1] for one in scores]) if isinstance(scores, list) else scores
    result = sw.explain(model, ROWS, BACKGROUND)
    np.testing.assert_allclose(predictions(result), scores, atol=1e-6)
    assert [[one.outcome == one.target for one in row] for row in result.by_row] == (given == 1).tolist()
    assert result.for_target(1)[0].output.endswith(" of label 1")
    np.testing.assert_array_equal(predictions(sw.explain(model.predict, ROWS, BACKGROUND)), given)
    letters = sw.reasons(model, ROWS, BACKGROUND, decision=sw.Decision(adverse=1))
    assert [letter.adverse for letter in letters] == (given[:, 1] == 1).tolist()


def test_a_label_that_was_never_on():
    model = FOREST.fit(TABLE, LABELS * [1, 0, 1])
    assert not predictions(sw.explain(model, ROWS, BACKGROUND, target=1)).any()


def test_one_labels_result_does_not_decide_another():
    row = sw.explain(FOREST.fit(TABLE, LABELS[:, :2]), ROWS, BACKGROUND, target=0)[0]
    with pytest.raises(sw.InputError, match="decision: 1"):
        row.reasons(decision=sw.Decision(adverse=1))


@pytest.mark.parametrize("model", [FOREST, MultiOutputClassifier(LogisticRegression())])
def test_each_output_has_its_own_classes(model, tmp_path):
    model.fit(TABLE, ANSWERS)
    (binary, graded), given = model.predict_proba(ROWS), model.predict(ROWS)
    sw.explain(model, ROWS, BACKGROUND).save(tmp_path / "e.surewhy")
    result = sw.load(tmp_path / "e.surewhy")
    np.testing.assert_allclose(predictions(result), np.column_stack([binary[:, 1], graded.max(axis=1)]))
    assert [[one.outcome[2:] for one in row] for row in result.by_row] == given.tolist()
    assert result[0].output == "probability of class '0=yes'"
    np.testing.assert_array_equal(
        sw.explain(model, ROWS, BACKGROUND, target=1).values, [row[1].values for row in result.by_row]
    )
    named = sw.explain(model.predict, ROWS, BACKGROUND, target="1=mid")
    np.testing.assert_array_equal(predictions(named)[:, 0], given[:, 1] == "mid")
    letters = sw.reasons(model, TABLE[:30], BACKGROUND, decision=sw.Decision(favourable="1=mid"))
    assert [letter.adverse for letter in letters] == (model.predict(TABLE[:30])[:, 1] != "mid").tolist()


def test_a_chain_of_several_classes_in_another_order():
    codes = np.column_stack([LABELS[:, 1], np.digitize(TABLE.a, [-0.5, 0.5])])
    model = ClassifierChain(LogisticRegression(), order=[1, 0]).fit(TABLE, codes)
    result = sw.explain(model, ROWS, BACKGROUND, target=1)
    assert [float(row.target[2:]) for row in result] == model.predict(ROWS)[:, 1].tolist()


@pytest.mark.parametrize("edges", [[-0.5, 0.5], [-0.7, 0, 0.7]])
def test_pairwise_scores_become_one_per_class(edges):
    classes = np.digitize(TABLE.a, edges)
    paired, usual = (
        make_pipeline(StandardScaler(), SVC(decision_function_shape=shape)).fit(TABLE, classes)
        for shape in ("ovo", "ovr")
    )
    result = sw.explain(paired, ROWS, BACKGROUND)
    assert [row.target for row in result] == paired.predict(ROWS).tolist()
    np.testing.assert_allclose(predictions(result)[:, 0], usual.decision_function(ROWS).max(axis=1))
    pairs = sw.explain(paired.decision_function, ROWS, BACKGROUND)
    np.testing.assert_allclose(predictions(pairs), paired.decision_function(ROWS))
    assert pairs.for_target(1)[0].output == "decision score of 0 against 2, pair 1"


@pytest.mark.parametrize(
    "model",
    [
        KMeans(4, random_state=0),
        make_pipeline(StandardScaler(), Birch(n_clusters=3)),
        GaussianMixture(3, random_state=0),
    ],
)
def test_a_cluster_id_is_no_quantity(model):
    given = model.fit(TABLE).predict(ROWS)
    assert [row.target for row in sw.explain(model, ROWS, BACKGROUND)] == given.tolist()
    np.testing.assert_array_equal(
        predictions(sw.explain(model.predict, ROWS, BACKGROUND, target=2))[:, 0], given == 2
    )


def test_an_outlier_detector():
    model = IsolationForest(n_estimators=5, random_state=0).fit(TABLE)
    result = sw.explain(model, ROWS, BACKGROUND)
    np.testing.assert_allclose(predictions(result)[:, 0], model.decision_function(ROWS))
    assert [row.outcome for row in result] == model.predict(ROWS).tolist()
