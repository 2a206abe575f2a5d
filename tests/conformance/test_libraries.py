"""Every library and file format, crossed with each task and each kind of column.

In each cell surewhy's prediction and class are the library's own, from Python and from the command line.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import joblib
import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import skops.io
import xgboost
from click.testing import CliRunner
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import surewhy as sw
from surewhy.cli.main import main
from surewhy.models.onnx_sessions import from_session

TASKS = ("binary", "multi-class", "regression")
COLUMNS = ("missing", "categorical", "reordered")
SHOWN = 6  # rows, which are also their own background


@cache
def table(columns):
    """Names that the libraries rewrite, and a score that every column moves."""
    rng, n = np.random.default_rng(0), 240
    frame = pd.DataFrame(rng.normal(size=(n, 3)).astype("f4"), columns=["loan amount", "capital-gain", "2nd"])
    score = frame.to_numpy() @ [1, -0.6, 0.3]
    if columns == "missing":
        frame.loc[::3, "loan amount"] = np.nan
        frame["2nd"] = pd.Categorical.from_codes(np.arange(n) % 4 - 1, ["x", "y", "z"])
        frame.loc[1] = np.nan
        score += 2 * frame["2nd"].isna() - 2 * frame["loan amount"].isna()
    if columns == "categorical":
        # The levels are out of order, have spaces or look like numbers, and the shown rows lack one.
        codes = np.append([1, 2, 2, 1, 1, 2], rng.integers(0, 3, n - SHOWN))
        frame["capital-gain"] = pd.Categorical.from_codes(codes, ["None", " State", " Private"])
        frame["2nd"] = pd.Categorical.from_codes(np.arange(n) % 3, ["2", "10", "007"])
        score = frame["loan amount"] + 2 * (codes == 1) - 2 * (frame["2nd"] == "007")
    return frame, np.asarray(score, float)


def targets(task, columns, named):
    score = table(columns)[1]
    if task == "regression":
        return score
    codes = np.digitize(score, np.quantile(score, [0.5] if task == "binary" else [0.33, 0.67]))
    return np.array(["poor", "good", "fair"])[codes] if named else codes


def as_texts(frame):
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), object))


@dataclass
class Fitted:
    model: Any
    rows: pd.DataFrame  # the shown ones, as this library takes them
    scores: np.ndarray  # the library's own: a probability per class, or the prediction
    classes: list | None
    labels: list | None
    save: Callable[[Path], Any]


def of_estimator(model, rows, save):
    if not hasattr(model, "predict_proba"):
        return Fitted(model, rows, model.predict(rows), None, None, save)
    labels = np.ravel(model.predict(rows)).tolist()
    return Fitted(model, rows, model.predict_proba(rows), list(model.classes_), labels, save)


def of_booster(booster, rows, scores, task):
    if task == "regression":
        return Fitted(booster, rows, scores, None, None, booster.save_model)
    scores = np.column_stack([1 - scores, scores]) if task == "binary" else scores
    labels = scores.argmax(axis=1).tolist()
    return Fitted(booster, rows, scores, list(range(scores.shape[1])), labels, booster.save_model)


def scikit_learn(task, columns):
    frame = as_texts(table(columns)[0])
    texts = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind == "O"]
    steps = [(SimpleImputer(), [j for j in range(3) if j not in texts])] + [(OneHotEncoder(), texts)] * bool(
        texts
    )
    last = LinearRegression() if task == "regression" else LogisticRegression()
    model = make_pipeline(make_column_transformer(*steps), last).fit(frame, targets(task, columns, True))
    return of_estimator(model, frame[:SHOWN], lambda path: skops.io.dump(model, path))


def onnx(task, columns, **options):
    original = fitted("scikit-learn", task, columns)
    rows, classifies = original.rows, task != "regression"
    graph = to_onnx(original.model, rows.dropna()[:1], options=options if classifies and options else None)
    session = onnxruntime.InferenceSession(stored := graph.SerializeToString())
    feed = {one.name: rows[[name]].to_numpy() for one, name in zip(session.get_inputs(), rows, strict=True)}
    labels = session.run(None, feed)[0].tolist() if classifies else None
    model = from_session(session)
    return Fitted(
        model, rows, original.scores, original.classes, labels, lambda path: path.write_bytes(stored)
    )


def lightgbm_estimator(task, columns):
    kind = lightgbm.LGBMRegressor if task == "regression" else lightgbm.LGBMClassifier
    model, frame = kind(n_estimators=8, min_data_per_group=5, verbose=-1, n_jobs=1), table(columns)[0]
    return of_estimator(model.fit(frame, targets(task, columns, True)), frame[:SHOWN], None)


def lightgbm_booster(task, columns):
    objective = {"objective": task.replace("-", ""), "num_class": 3 if task == "multi-class" else 1}
    frame, options = table(columns)[0], {"min_data_per_group": 5, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(objective | options, lightgbm.Dataset(frame, targets(task, columns, False)), 8)
    return of_booster(booster, frame[:SHOWN], booster.predict(frame[:SHOWN]), task)


def xgboost_estimator(task, columns):
    kind = xgboost.XGBRegressor if task == "regression" else xgboost.XGBClassifier
    model, frame = kind(n_estimators=5, enable_categorical=True, n_jobs=1), table(columns)[0]
    return of_estimator(model.fit(frame, targets(task, columns, False)), frame[:SHOWN], model.save_model)


def xgboost_booster(task, columns):
    objectives = {"binary": {"objective": "binary:logistic"}, "regression": {}}
    objective = objectives.get(task, {"objective": "multi:softprob", "num_class": 3})
    matrix = xgboost.DMatrix(table(columns)[0], targets(task, columns, False), enable_categorical=True)
    booster = xgboost.train(objective | {"nthread": 1}, matrix, 5)
    return of_booster(booster, table(columns)[0][:SHOWN], booster.predict(matrix)[:SHOWN], task)


def catboost_estimator(task, columns):
    catboost = pytest.importorskip("catboost")
    kind = catboost.CatBoostRegressor if task == "regression" else catboost.CatBoostClassifier
    texts = list(table(columns)[0].select_dtypes("category"))
    frame = as_texts(table(columns)[0]).fillna(dict.fromkeys(texts, "nan"))  # as CatBoost asks
    model = kind(iterations=8, depth=4, verbose=0, allow_writing_files=False, thread_count=1)
    model.fit(frame, targets(task, columns, True), cat_features=texts)
    return of_estimator(model, frame[:SHOWN], model.save_model)


LIBRARIES = {
    "scikit-learn": (scikit_learn, [".skops", ".joblib", ".py"]),
    "LightGBM estimator": (lightgbm_estimator, [".joblib"]),
    "LightGBM booster": (lightgbm_booster, [".txt", ".joblib"]),
    "XGBoost estimator": (xgboost_estimator, [".json", ".joblib"]),
    "XGBoost booster": (xgboost_booster, [".json", ".ubj", ".joblib"]),
    "CatBoost": (catboost_estimator, [".cbm", ".joblib"]),
    "ONNX": (onnx, [".onnx"]),
    "ONNX with a matrix": (lambda *cell: onnx(*cell, zipmap=False), [".onnx"]),
}
FILES = [(library, suffix) for library, (_, suffixes) in LIBRARIES.items() for suffix in suffixes]


@cache
def fitted(library, task, columns):
    return LIBRARIES[library][0](task, columns)


def assert_conforms(result, own):
    if own.classes is None:
        expected = own.scores
    else:
        assert [row.outcome for row in result] == own.labels
        named = own.classes[1:] * SHOWN if len(own.classes) == 2 else own.labels
        assert [row.target for row in result] == named
        expected = own.scores[range(SHOWN), list(map(own.classes.index, named))]
    np.testing.assert_allclose([row.prediction for row in result], expected, atol=1e-5)


@pytest.mark.parametrize("columns", COLUMNS)
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("library", LIBRARIES)
def test_from_python(library, task, columns):
    own = fitted(library, task, columns)
    rows = own.rows.iloc[:, ::-1] if columns == "reordered" else own.rows
    assert_conforms(sw.explain(own.model, rows, rows), own)


@pytest.mark.parametrize("columns", COLUMNS)
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("library", "suffix"), FILES)
def test_from_the_command_line(tmp_path, monkeypatch, library, suffix, task, columns):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    own, arguments = fitted(library, task, columns), [f"m{suffix}"]
    if suffix == ".py":
        joblib.dump(own.model, "m.joblib")
        Path("m.py").write_text("import joblib\nmodel = joblib.load('m.joblib')")
        arguments = ["m.py:model"]
    elif suffix == ".joblib":
        joblib.dump(own.model, "m.joblib")
        arguments.append("--allow-pickle")
    else:
        own.save(tmp_path / f"m{suffix}")
    if suffix == ".skops":
        arguments += [f"--trust={name}" for name in skops.io.get_untrusted_types(file="m.skops")]

    # Each model format meets each table format with each kind of column.
    data = ["t.csv", "t.parquet", "t.xlsx"][(TASKS.index(task) + COLUMNS.index(columns)) % 3]
    rows = as_texts(table(columns)[0][:SHOWN]).iloc[:, :: -1 if columns == "reordered" else 1]
    {"t.csv": rows.to_csv, "t.parquet": rows.to_parquet, "t.xlsx": rows.to_excel}[data](data, index=False)
    run = CliRunner().invoke(main, ["explain", *arguments, data, "-o", "e.surewhy"], catch_exceptions=False)
    assert run.exit_code == 0, run.output
    assert_conforms(sw.load("e.surewhy"), own)
