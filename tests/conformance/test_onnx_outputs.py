"""However a converter lays out a model's outputs, they are explained as the original's would be."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.svm import SVC, LinearSVC

from surewhy.errors import InputError
from surewhy.models.evaluator import Evaluator
from surewhy.models.onnx_sessions import from_session

ROWS = np.random.default_rng(0).normal(size=(90, 3)).astype("f4")


def labels(count):
    return np.array([30, 10, 20, 40])[np.digitize(ROWS[:, 0], np.linspace(-1, 1, count + 1)[1:-1])]


def converted(model, rows=ROWS, **options):
    graph = to_onnx(model, rows[:1], options=options or None, target_opset={"": 18, "ai.onnx.ml": 3})
    return Evaluator(from_session(onnxruntime.InferenceSession(graph.SerializeToString())))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("model", "options", "method"),
    [
        (LogisticRegression(), {"zipmap": "columns"}, "predict_proba"),
        (LogisticRegression(), {"zipmap": False, "output_class_labels": True}, "predict_proba"),
        (LogisticRegression(), {"raw_scores": True}, "decision_function"),
        (GaussianNB(), {"zipmap": False}, "predict_proba"),
        (RandomForestClassifier(5, random_state=0), {"zipmap": False}, "predict_proba"),
        (SVC(), {}, "decision_function"),
        (SVC(kernel="linear"), {"zipmap": False}, "decision_function"),
        (LinearSVC(), {}, "decision_function"),
        (RidgeClassifier(), {}, "decision_function"),
        (SGDClassifier(random_state=0), {}, "decision_function"),
    ],
    ids=str,
)
def test_scores_and_labels(model, options, method, n_classes):
    ours = converted(model.fit(ROWS, labels(n_classes)), **options)
    own = getattr(model, method)(ROWS)
    np.testing.assert_allclose(ours(ROWS), np.column_stack([-own, own]) if own.ndim == 1 else own, atol=1e-4)
    assert ours.model.scale == ("probability" if method == "predict_proba" else "decision score")
    assert ours.model.classes == model.classes_.tolist()
    assert ours.predict(ROWS).tolist() == model.predict(ROWS).tolist()


@pytest.mark.parametrize("model", [SVC(decision_function_shape="ovo"), KMeans(3, random_state=0)], ids=str)
def test_labels_are_explained_where_the_scores_are_not_those_of_classes(model):
    ours = converted(model.fit(ROWS, labels(3)))
    chosen = ours(ROWS).argmax(axis=1)
    assert ours.model.scale == "label indicator"
    assert [ours.model.classes[j] for j in chosen] == model.predict(ROWS).tolist()


def test_a_graph_that_does_not_state_its_width():
    model = SVC().fit(ROWS, labels(2))
    graph = to_onnx(model, initial_types=[("X", FloatTensorType([None, None]))])
    ours = Evaluator(from_session(onnxruntime.InferenceSession(graph.SerializeToString())))
    np.testing.assert_allclose(ours(ROWS)[:, 1], model.decision_function(ROWS), atol=1e-4)


def test_an_outlier_score_has_no_classes():
    ours = converted(model := IsolationForest(n_estimators=2, random_state=0).fit(ROWS))
    np.testing.assert_allclose(ours(ROWS)[:, 0], model.decision_function(ROWS), atol=1e-5)
    assert (ours.model.scale, ours.model.classes) == ("decision score", None)


def test_several_targets_are_refused():
    model = MultiOutputClassifier(LogisticRegression()).fit(ROWS, np.column_stack([labels(2), labels(3)]))
    with pytest.raises(InputError, match="several targets"):
        converted(model, zipmap=False)


@pytest.mark.parametrize(
    ("missing", "encoder"),
    [
        (np.nan, OneHotEncoder()),
        (None, OneHotEncoder()),
        (None, OrdinalEncoder()),
        ("", make_pipeline(SimpleImputer(missing_values="", strategy="most_frequent"), OneHotEncoder())),
    ],
    ids=str,
)
def test_a_missing_text_is_spelt_as_the_graph_knows_it(missing, encoder):
    rows = pd.DataFrame({"a": ["p", "q", "q"] * 4, "b": ["r", "s", missing, "s"] * 3}, dtype=object)
    model = make_pipeline(make_column_transformer((encoder, ["a", "b"])), LinearRegression())
    model.fit(rows, np.arange(12) % 4)
    gappy = rows.assign(b=["r", "s", np.nan, "s"] * 3)
    np.testing.assert_allclose(converted(model, rows)(gappy)[:, 0], model.predict(rows), atol=1e-4)
