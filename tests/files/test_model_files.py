"""A model read from a file answers, on a table read from a CSV, as the original did on its own frame."""

import pickle
import sys

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from click.testing import CliRunner
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import surewhy as sw
from surewhy.cli.main import main
from surewhy.errors import InputError
from surewhy.files.model_files import read_model
from surewhy.files.tables.options import TableOptions
from surewhy.files.tables.reader import open_tables
from surewhy.models.adapters import adapt
from surewhy.models.evaluator import Evaluator

_rng = np.random.default_rng(0)
# "size" looks like numbers in a CSV, and the levels of "region" are not in alphabetical order.
ROWS = pd.DataFrame(
    {
        "loan amount": _rng.normal(size=200),
        "region": pd.Categorical(_rng.choice(["NA", "EU", "None"], 200), ["None", "NA", "EU"]),
        "size": pd.Categorical(_rng.choice(["1", "2", "10"], 200)),
    }
)
SCORE = ROWS["loan amount"] + (ROWS["region"] == "NA") - 2 * (ROWS["size"] == "2")
LABELS = (SCORE > 0).astype(int)


def outputs(path, rows=ROWS, **options):
    rows.iloc[:, ::-1].to_csv(table := path.with_name("rows.csv"), index=False)
    file = read_model(str(path), **options)
    if file.expected.columns is None:
        rows.to_csv(table, index=False)
    model = pickle.loads(pickle.dumps(Evaluator(adapt(file.model))))  # as a worker process gets it
    return model(open_tables([table], expected=file.expected)[0].read()), model.model


def pipeline():
    encoder = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    columns = make_column_transformer((encoder, ["region", "size"]), (StandardScaler(), ["loan amount"]))
    return make_pipeline(columns, LogisticRegression()).fit(ROWS, LABELS)


def test_skops(tmp_path):
    skops.io.dump(model := pipeline(), path := tmp_path / "m.skops")
    trusted = skops.io.get_untrusted_types(file=path)
    np.testing.assert_allclose(outputs(path, trusted=trusted)[0], model.predict_proba(ROWS))


def test_skops_types_are_trusted_only_by_name(tmp_path):
    skops.io.dump(FunctionTransformer(np.testing.assert_equal), path := tmp_path / "m.skops")
    with pytest.raises(InputError, match=r"--trust numpy\.testing.*assert_equal"):
        read_model(str(path), trusted=["numpy.dtype"])


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("suffix", [".pkl", ".joblib", ".skops", ".onnx", ".json", ".txt", ".cbm", ".bin"])
def test_a_pickle_is_not_run_under_any_name(tmp_path, suffix):
    (path := tmp_path / f"m{suffix}").write_bytes(pickle.dumps(LeavesAMark(tmp_path / "ran")))
    with pytest.raises(InputError, match="--allow-pickle" if suffix in (".pkl", ".joblib") else path.name):
        read_model(str(path))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingClassifier(max_iter=5, categorical_features="from_dtype"),
        lightgbm.LGBMClassifier(n_estimators=5, min_data_per_group=5, verbose=-1),
        xgboost.XGBClassifier(n_estimators=5, enable_categorical=True),
    ],
)
def test_pickles_with_native_categories(tmp_path, model):
    rows = ROWS.rename(columns={"loan amount": "amount"})
    joblib.dump(model.fit(rows, LABELS), path := tmp_path / "m.joblib")
    np.testing.assert_allclose(outputs(path, rows, allow_pickle=True)[0], model.predict_proba(rows))


@pytest.mark.parametrize("labels", [LABELS, LABELS + (SCORE > 1)], ids=["binary", "three classes"])
@pytest.mark.parametrize("suffix", [".txt", ".json", ".ubj"])
def test_boosters_own_files(tmp_path, suffix, labels):
    path = tmp_path / f"m{suffix}"
    if suffix == ".txt":
        model = lightgbm.LGBMClassifier(n_estimators=5, min_data_per_group=5, verbose=-1).fit(ROWS, labels)
        model.booster_.save_model(path)
    else:
        model = xgboost.XGBClassifier(n_estimators=5, enable_categorical=True).fit(ROWS, labels)
        model.save_model(path)
    some = ROWS[ROWS["region"] == "NA"]  # codes must not depend on which levels the file holds
    got, loaded = outputs(path, some)
    np.testing.assert_allclose(got, model.predict_proba(some), atol=1e-6)
    assert (loaded.scale, loaded.classes) == ("probability", model.classes_.tolist())

    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=path.name):
        read_model(str(path))


@pytest.mark.parametrize("declared", ["auto", ["code"], ["code", "region"]])
@pytest.mark.parametrize("first_code", [0, 1])
def test_lightgbm_level_lists_find_their_columns(tmp_path, declared, first_code):
    rng = np.random.default_rng(1)
    code, rank = rng.integers(first_code, first_code + 5, 200), rng.integers(1, 6, 200)
    rows = ROWS.assign(code=code, rank=pd.Categorical(rank, ordered=True), size=ROWS["size"].cat.as_ordered())
    model = lightgbm.LGBMRegressor(n_estimators=10, min_data_per_group=5, verbose=-1)
    model.fit(rows, SCORE + 2 * (code == 2) - rank, categorical_feature=declared)
    model.booster_.save_model(path := tmp_path / "m.txt")
    np.testing.assert_allclose(outputs(path, rows)[0][:, 0], model.predict(rows))


def test_lightgbm_asks_where_the_cells_fit_two_columns(tmp_path):
    rank = np.arange(200) % 3
    rows = pd.DataFrame({"count": rank[::-1], "rank": pd.Categorical(rank + 1, ordered=True)})
    model = lightgbm.LGBMRegressor(n_estimators=5, verbose=-1).fit(rows, rank)
    model.booster_.save_model(path := tmp_path / "m.txt")
    with pytest.raises(InputError, match=r"'count' or 'rank'.*--type COLUMN=category"):
        outputs(path, rows[:1])
    file, options = read_model(str(path)), TableOptions(types={"rank": "category"})
    table = open_tables([tmp_path / "rows.csv"], options, file.expected)[0].read()
    np.testing.assert_allclose(Evaluator(file.model)(table)[:, 0], model.predict(rows[:1]))


def test_an_empty_line_is_a_gap_to_a_model_that_takes_no_missing_values(tmp_path):
    (table := tmp_path / "t.csv").write_text("a,b\n1,2\n,\n3,4\n")
    rows = pd.DataFrame({"a": [0, 1], "b": [1, 0]})
    for first_step, n_rows in ((StandardScaler(), 2), (SimpleImputer(), 3)):
        joblib.dump(make_pipeline(first_step, LinearRegression()).fit(rows, [0, 1]), tmp_path / "m.joblib")
        expected = read_model(f"{tmp_path}/m.joblib", allow_pickle=True).expected
        assert len(open_tables([table], expected=expected)[0].read()) == n_rows


@pytest.mark.parametrize("fitted", [" Private", "Private"])
@pytest.mark.parametrize("text", ["n,job\n1, Private\n2,\n", "n, job\n 1, Private\n 2, \n"])
def test_catboost_gets_the_spelling_that_it_knows(tmp_path, fitted, text):
    catboost = pytest.importorskip("catboost")
    rows = pd.DataFrame({"n": 1, "job": [fitted, "nan", "State"] * 20})
    model = catboost.CatBoostRegressor(iterations=9, verbose=0, allow_writing_files=False, thread_count=1)
    model.fit(rows, [9, -9, 0] * 20, cat_features=["job"]).save_model(path := tmp_path / "m.cbm")
    (tmp_path / "t.csv").write_text(text)
    table = open_tables([tmp_path / "t.csv"], expected=read_model(str(path)).expected)[0].read()
    assert table["job"].tolist() == [fitted, "nan"]


@pytest.mark.parametrize("lookup", ["{!r}: 1}}).fillna(0)", "{!r}: 1}})"], ids=["lenient", "strict"])
@pytest.mark.parametrize("fitted", [" Private", "Private"])
@pytest.mark.parametrize("text", ["n,job\n1, Private\n", "n, job\n 1, Private\n"])
def test_a_function_gets_the_spelling_that_it_knows(tmp_path, monkeypatch, lookup, fitted, text):
    monkeypatch.setattr("sys.path", list(sys.path))
    (tmp_path / "m.py").write_text("f = lambda rows: rows.job.map({" + lookup.format(fitted))
    (tmp_path / "t.csv").write_text(text)
    expected = read_model(f"{tmp_path}/m.py:f").expected
    assert open_tables([tmp_path / "t.csv"], expected=expected)[0].read()["job"].tolist() == [fitted]


def test_an_imputer_before_catboost_gets_the_missing_values(tmp_path):
    catboost = pytest.importorskip("catboost")
    rows = pd.DataFrame({"n": 1, "job": ["a", np.nan, "a", "b"] * 15})
    last = catboost.CatBoostRegressor(
        9, verbose=0, allow_writing_files=False, thread_count=1, cat_features=[1]
    )
    model = make_pipeline(SimpleImputer(strategy="most_frequent"), last).fit(rows, [9, 9, 9, 0] * 15)
    joblib.dump(model, path := tmp_path / "m.joblib")
    np.testing.assert_allclose(outputs(path, rows, allow_pickle=True)[0][:, 0], model.predict(rows))


def test_catboost_fitted_on_an_array(tmp_path):
    catboost = pytest.importorskip("catboost")
    model = catboost.CatBoostRegressor(iterations=5, verbose=0, allow_writing_files=False, thread_count=1)
    model.fit(ROWS.to_numpy(), SCORE, cat_features=[1, 2]).save_model(path := tmp_path / "m.cbm")
    ROWS[:10].to_csv(tmp_path / "t.csv", index=False)
    CliRunner().invoke(main, f"explain {path} {tmp_path}/t.csv -o {tmp_path}/e.surewhy".split())
    got = [row.prediction for row in sw.load(tmp_path / "e.surewhy")]
    np.testing.assert_allclose(got, model.predict(ROWS[:10].to_numpy()))


def test_xgboost_stops_at_its_best_iteration(tmp_path):
    rows, noise = ROWS[["loan amount"]], np.random.default_rng(1).normal(size=200)
    model = xgboost.XGBRegressor(early_stopping_rounds=3)
    model.fit(rows[:100], noise[:100], eval_set=[(rows[100:], noise[100:])], verbose=False)
    model.get_booster().save_model(path := tmp_path / "m.json")
    np.testing.assert_allclose(outputs(path, rows)[0][:, 0], model.predict(rows), atol=1e-6)


def test_catboost(tmp_path):
    catboost = pytest.importorskip("catboost")
    model = catboost.CatBoostClassifier(iterations=5, verbose=0, allow_writing_files=False, thread_count=1)
    model.fit(ROWS, LABELS, cat_features=["region", "size"]).save_model(path := tmp_path / "m.cbm")
    np.testing.assert_allclose(outputs(path)[0], model.predict_proba(ROWS))


def test_catboost_with_whole_numbers_and_booleans_as_categories(tmp_path):
    catboost = pytest.importorskip("catboost")
    rows = ROWS.assign(region=ROWS["region"] == "NA", size=ROWS["size"].astype(int))
    model = catboost.CatBoostRegressor(iterations=5, verbose=0, allow_writing_files=False, thread_count=1)
    model.fit(rows, SCORE, cat_features=["region", "size"]).save_model(path := tmp_path / "m.cbm")
    rows.to_csv(tmp_path / "t.csv", index=False)
    rows.to_parquet(tmp_path / "t.parquet")
    for data, background in [("t.csv", "t.csv"), ("t.csv", "t.parquet"), ("t.parquet", "t.csv")]:
        line = f"explain {path} {tmp_path / data} --background {tmp_path / background} --rows 0-9"
        assert CliRunner().invoke(main, [*line.split(), "-o", f"{tmp_path}/e.surewhy"]).exit_code == 0
        got = [row.prediction for row in sw.load(tmp_path / "e.surewhy")]
        np.testing.assert_allclose(got, model.predict(rows[:10]))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda: CalibratedClassifierCV(pipeline(), cv=2),
        lambda: CalibratedClassifierCV(lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1), cv=2),
        lambda: VotingClassifier([("only", pipeline())], voting="soft"),
        lambda: TransformedTargetRegressor(make_pipeline(pipeline()[0], LinearRegression())),
    ],
    ids=["calibrated", "calibrated LightGBM", "voting", "transformed target"],
)
def test_categories_are_found_inside_a_wrapper(tmp_path, wrap):
    joblib.dump(model := wrap().fit(ROWS, LABELS), path := tmp_path / "m.joblib")
    np.testing.assert_allclose(outputs(path, allow_pickle=True)[0], Evaluator(adapt(model))(ROWS))


def test_a_script_that_exits_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    (tmp_path / "m.py").write_text("raise SystemExit(0)")
    with pytest.raises(InputError, match="exits when it is run"):
        read_model(f"{tmp_path}/m.py:model")


def test_onnx(tmp_path):
    from skl2onnx import to_onnx

    path, rows = (
        tmp_path / "m.onnx",
        ROWS.astype({"region": object, "size": object, "loan amount": "float32"}),
    )
    named = rows.rename(columns={"loan amount": "loan_amount"})
    columns = make_column_transformer((OneHotEncoder(), ["region", "size"]), remainder="passthrough")
    model = make_pipeline(columns, LogisticRegression()).fit(named, np.where(LABELS, "good", "bad"))
    path.write_bytes(to_onnx(model, named[:1]).SerializeToString())
    got, loaded = outputs(path, rows)
    np.testing.assert_allclose(got, model.predict_proba(named), atol=1e-5)
    assert loaded.classes == ["bad", "good"]

    matrix = np.random.default_rng(0).random((20, 2)).astype("float32")
    model = LinearRegression().fit(matrix, matrix @ [1, 2])
    path.write_bytes(to_onnx(model, matrix).SerializeToString())
    got, loaded = outputs(path, pd.DataFrame(matrix, columns=["a", "b"]))
    np.testing.assert_allclose(got[:, 0], matrix @ [1, 2], atol=1e-5)
    assert loaded.scale == "prediction"


def test_python_files(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    (tmp_path / "lending_rates.py").write_text("RATE = 3")
    (path := tmp_path / "m.py").write_text(
        "from lending_rates import RATE\ndef score(x):\n    return RATE * x"
    )
    assert read_model(f"{path}:score").model(2) == 6
    for source in (f"{path}:scor", str(path)):
        with pytest.raises(InputError, match="one of 'score'"):
            read_model(source)
    path.write_text("1 / 0")
    with pytest.raises(InputError, match=r"m\.py.*ZeroDivisionError"):
        read_model(f"{path}:score")
