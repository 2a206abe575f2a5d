import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import surewhy as sw
from tests.oracles import Recorder, assert_covers, exact_shapley, tangled

RNG = np.random.default_rng(0)
BACKGROUND, ROWS = RNG.normal(size=(100, 12)), RNG.normal(size=(5, 12))
METHODS = ["shapley", "lime", "bayeslime", "bayesshap"]


def strongest(row):
    return row.feature_names[np.abs(row.values).argmax()]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_the_model_sees_the_dtypes_it_was_given(mixed_frame, method, library):
    frame = mixed_frame if library == "pandas" else pl.from_pandas(mixed_frame)
    model = Recorder(lambda rows: np.asarray(rows["age"]) * np.asarray(rows["owner"]))
    sw.explain(model, frame[:2], frame, method=method, budget=400)
    for batch in model.batches:
        assert type(batch) is type(frame)
        assert list(batch.columns) == list(frame.columns)
        assert list(batch.dtypes) == list(frame.dtypes)


def test_a_pipeline_that_picks_columns_by_name(mixed_frame):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["age", "amount", "children"]),
        (OneHotEncoder(), ["city", "grade", "owner"]),
    )
    labels = np.where(mixed_frame["city"] == "Lima", "denied", "approved")
    model = make_pipeline(columns, LogisticRegression()).fit(mixed_frame, labels)
    e = sw.explain(model, mixed_frame.iloc[:3, ::-1], mixed_frame, target="approved")
    assert {strongest(row) for row in e} == {"city"}
    assert e[0].prediction == pytest.approx(model.predict_proba(mixed_frame[:1])[0, 0])
    assert "class 'approved'" in repr(e)


def test_lightgbm_with_native_categories(mixed_frame):
    frame = mixed_frame[["age", "amount", "grade"]]
    model = LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1).fit(frame, frame["grade"] == "mid")
    one = sw.explain(model, frame.iloc[0], frame)[0]
    assert (strongest(one), one.target) == ("grade", True)


@pytest.mark.parametrize(
    "name", ["xgboost.XGBClassifier", "catboost.CatBoostClassifier", "catboost.CatBoostRegressor"]
)
def test_other_boosters(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    library, estimator = name.split(".")
    model = getattr(pytest.importorskip(library), estimator)(n_estimators=20).fit(
        BACKGROUND, BACKGROUND[:, 3] > 0
    )
    assert strongest(sw.explain(model, ROWS[0], BACKGROUND, budget=1000)[0]) == "x3"


@pytest.mark.parametrize("method", METHODS)
def test_containers_agree(method):
    names = [f"x{j}" for j in range(12)]
    containers = [
        np.asarray,
        lambda a: pd.DataFrame(a, columns=names),
        lambda a: pl.DataFrame(a, names, orient="row"),
    ]
    first, *others = (
        sw.explain(lambda x: tangled(np.asarray(x)), wrap(ROWS), wrap(BACKGROUND), method=method, budget=700)
        for wrap in containers
    )
    for other in others:
        np.testing.assert_allclose(other.values, first.values, atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_a_result_depends_on_the_seed_and_the_row_alone(method):
    def run(rows, **options):
        return sw.explain(tangled, rows, BACKGROUND, method=method, within=0.03, **options).values

    state = np.random.get_state()[1].copy()  # noqa: NPY002
    together = run(ROWS[[0, 1, 2, 1]])
    assert np.array_equal(together[1], together[3])
    assert np.array_equal(together[1], run(ROWS[1], batch_size=97)[0])
    assert not np.array_equal(together[1], run(ROWS[1], rng=1)[0])
    assert np.array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_workers_give_the_serial_result():
    serial, parallel = (sw.explain(tangled, ROWS, BACKGROUND, n_jobs=n) for n in (None, 2))
    assert np.array_equal(serial.values, parallel.values)


def test_a_fresh_seed_is_recorded_and_repeats_the_run():
    e = sw.explain(tangled, ROWS, BACKGROUND, budget=500, rng=None)
    assert np.array_equal(
        e.values, sw.explain(tangled, ROWS, BACKGROUND, budget=500, rng=e.settings.seed).values
    )


def test_batch_size_is_honoured():
    model = Recorder(tangled)
    sw.explain(model, ROWS, BACKGROUND, budget=300, batch_size=32)
    assert max(map(len, model.batches)) == 32


def test_classes_default_to_the_predicted_one_and_share_their_calls():
    iris = load_iris()
    model = LogisticRegression(max_iter=500).fit(iris.data, iris.target_names[iris.target])
    assert [row.target for row in sw.explain(model, iris.data[[0, 149]], iris.data)] == [
        "setosa",
        "virginica",
    ]
    e = sw.explain(model, iris.data[:2], iris.data, target=list(iris.target_names))
    assert (len(e), len(e.to_frame())) == (2, 2 * 3 * 4)
    np.testing.assert_allclose(sum(e.for_target(name).values for name in e.targets), 0, atol=1e-12)
    assert e[0].n_evaluations == sw.explain(model, iris.data[:2], iris.data, target=2)[0].n_evaluations


@pytest.mark.parametrize("method", METHODS)
def test_each_of_several_targets_is_estimated(method):
    e = sw.explain(
        lambda x: np.column_stack([tangled(x), 0 * x[:, 0], -3 * tangled(x)]),
        ROWS,
        BACKGROUND,
        method=method,
        target=[0, 1, 2],
        budget=900,
    )
    np.testing.assert_allclose(e.for_target(2).values, -3 * e.values, atol=1e-5)
    np.testing.assert_allclose(e.for_target(1).values, 0, atol=1e-9)


def test_regressors_and_margin_classifiers():
    regressor = LinearRegression().fit(BACKGROUND, BACKGROUND @ np.arange(12))
    margins = LinearSVC().fit(BACKGROUND, BACKGROUND[:, 0] > 0)
    for model, weights in [(regressor, np.arange(12)), (margins, margins.coef_[0])]:
        one = sw.explain(model, ROWS[0], BACKGROUND, within=1e-3)[0]
        np.testing.assert_allclose(one.values, weights * (ROWS[0] - BACKGROUND.mean(axis=0)), atol=2e-3)


def test_log_odds_are_finite_and_clipping_is_recorded():
    one = sw.explain(lambda x: expit(x @ [1, 2, 3]), ROWS[0, :3], BACKGROUND[:, :3], link="logit")[0]
    np.testing.assert_allclose(one.values, [1, 2, 3] * (ROWS[0, :3] - BACKGROUND[:, :3].mean(axis=0)))
    assert one.n_clipped == 0
    hard = sw.explain(lambda x: x[:, 0] > 0, ROWS[0, :3], BACKGROUND[:, :3], link="logit")[0]
    assert np.isfinite(hard.values).all()
    assert hard.n_clipped > 100
    assert "clipped" in repr(hard)


def test_one_hot_columns_move_together_as_a_group():
    frame = pd.get_dummies(pd.DataFrame({"n": np.arange(60), "job": ["a", "b", "c"] * 20}), dtype=int)
    masker = sw.Table(frame, groups={"job": ["job_a", "job_b", "job_c"]})
    for method in METHODS:
        model = Recorder(lambda rows: rows["job_b"] * 3 + rows["n"] / 60)
        one = sw.explain(model, frame[1:2], masker, method=method, budget=500)[0]
        assert (one.feature_names, one.conditions[1]) == (("n", "job"), "job: job_b = 1")
        assert strongest(one) == "job"
        assert (pd.concat(model.batches).iloc[:, 1:].sum(axis=1) == 1).all()


def overwriting(x):
    total = x[:, 0] + x[:, 1]
    x[:] = 0
    return total


@pytest.mark.parametrize(
    "model",
    [
        lambda x: (x[:, 0] + x[:, 1]).tolist(),
        lambda x: (x[:, 0] + x[:, 1])[:, None],
        lambda x: pd.Series(x[:, 0] + x[:, 1]),
        overwriting,
    ],
)
def test_outputs_whose_meaning_is_clear(model):
    background, row = np.zeros((3, 2)), np.array([1.0, 2.0])
    np.testing.assert_allclose(sw.explain(model, row, background).values, [[1, 2]])
    assert row.tolist() == [1, 2]


def test_a_model_that_returns_labels():
    one = sw.explain(lambda x: np.where(x[:, 0] > 0, "yes", "no"), [1.0, 1.0], BACKGROUND[:, :2])[0]
    assert one.target == "yes"
    np.testing.assert_allclose(one.values, [np.mean(BACKGROUND[:, 0] <= 0), 0], atol=1e-12)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x: x[:3, 0], r"shape \(3,\) for a batch of 100"),
        (lambda x: np.where(x[:, 0] > 0, np.nan, 1), "returned nan"),
        (lambda x: None, "returned NoneType"),
    ],
)
def test_outputs_that_cannot_be_used(model, message):
    with pytest.raises(sw.ModelOutputError, match=message):
        sw.explain(model, ROWS, BACKGROUND)


@pytest.mark.parametrize("method", ["shapley", "bayesshap"])
@pytest.mark.parametrize("kind", ["added noise", "coin flips"])
def test_a_random_model_is_never_exact_and_its_noise_is_covered(method, kind):
    background, row, rng = BACKGROUND[:40, :6], ROWS[0, :6], np.random.default_rng(0)

    def mean(x):
        return expit(tangled(x))

    def model(x):
        return mean(x) + rng.normal(0, 0.1, len(x)) if kind == "added noise" else rng.random(len(x)) < mean(x)

    truth = exact_shapley(mean, row, background)
    runs = [
        sw.explain(model, row, background, method=method, budget=4000, rng=seed)[0] for seed in range(300)
    ]
    assert all(one.status == "budget_spent" and one.noise > 0 for one in runs)
    assert_covers([(one.low <= truth) & (truth <= one.high) for one in runs])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "shaply"}, "Did you mean 'shapley'"),
        ({"link": "log"}, "link: 'log'"),
        ({"link": "logit"}, "needs probabilities"),
        ({"within": 0}, "within must be"),
        ({"within": float("nan")}, "within must be"),
        ({"top": 1.5}, "top must be"),
        ({"budget": "many"}, "budget must be"),
        ({"confidence": 95}, "confidence must be"),
        ({"target": "cat"}, "Leave target out"),
        ({"rng": -1}, "rng must"),
        ({"batch_size": 0}, "batch_size must"),
        ({"n_jobs": 0}, "n_jobs must"),
        ({"budgit": 100}, "budgit"),
        ({"masker": None}, "masker is needed"),
        ({"masker": "train.csv"}, "background must be"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sw.explain(tangled, ROWS, **{"masker": BACKGROUND} | options)


def test_the_progress_bar_goes_to_standard_error_only_when_wanted(capsys):
    sw.explain(tangled, ROWS, BACKGROUND, budget=300)
    assert capsys.readouterr() == ("", "")
    sw.explain(tangled, ROWS, BACKGROUND, budget=300, progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("method", ["shapley", "lime"])
def test_memory_stays_flat_as_the_budget_grows(method):
    background, peaks = RNG.normal(size=(2000, 40)), []
    for budget in (100_000, 1_000_000):
        tracemalloc.start()
        sw.explain(lambda x: np.tanh(x.sum(axis=1)), background[0], background, method=method, budget=budget)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]


def test_importing_loads_no_heavy_library():
    code = (
        "import sys, surewhy; print({'numpy', 'scipy', 'sklearn', 'pandas', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
def test_a_model_gets_its_columns_in_the_order_it_was_fitted_on(frame):
    train = pd.DataFrame(BACKGROUND[:, :3], columns=["loan amount", "b", "c"])
    model = LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(train, train["loan amount"] > 0)
    e = sw.explain(model, frame(train[:3]), frame(train[["c", "b", "loan amount"]]))
    np.testing.assert_allclose([row.prediction for row in e], model.predict_proba(train[:3])[:, 1])
    assert e.feature_names == ("c", "b", "loan amount") and strongest(e[0]) == "loan amount"


def test_refine_keeps_the_rows_names():
    rough = replace(sw.explain(tangled, ROWS[:1], BACKGROUND, budget=300), labels=("A-17",))
    assert sw.refine(rough, tangled, ROWS[:1], BACKGROUND, budget=400).labels == ("A-17",)


def test_refine_keeps_the_target_that_was_in_front():
    def model(x):
        return np.column_stack([tangled(x), -tangled(x)])

    rough = sw.explain(model, ROWS[:1], BACKGROUND, target=[0, 1], budget=300).for_target(1)
    finer = sw.refine(rough, model, ROWS[:1], BACKGROUND, budget=400)
    assert (finer[0].target, finer[0].prediction) == (1, rough[0].prediction)


def test_refine_notices_a_renamed_category_in_the_background():
    train = pd.DataFrame({"age": np.arange(40), "job": ["a", "b"] * 20})
    rough = sw.explain(lambda rows: rows["age"], train[:1], train)
    with pytest.raises(sw.InputError, match="masker differs"):
        sw.refine(rough, lambda rows: rows["age"], train[:1], train.replace("b", "z"))


def test_every_verb_sends_columns_in_the_order_that_the_model_was_fitted_on():
    table = pd.DataFrame(RNG.normal(size=(400, 4)), columns=list("abcd"))
    model = LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1).fit(table, table["a"] > 0)
    other = table[list("dcba")]
    denied = other[table["a"] < -0.5][:30]

    assert strongest(sw.explain(model, denied[:1], other)[0]) == "a"
    assert sw.audit.real_rows(model, other, denied).explanations[0].values.argmin() == 3
    recourse = sw.counterfactuals(model, denied[:1], other, target=1, count=1)[0]
    assert ([change.feature for change in recourse.changes[0]], list(recourse.plans)) == (["a"], list("dcba"))
    audit = sw.audit.recourse(
        model, denied, other, target=1, groups=np.arange(30) % 2, search=lambda rows: rows.assign(a=1.0)
    )
    assert (audit.to_frame()["validity"] == 1).all()


def test_explaining_an_array_loads_no_slow_library():
    script = (
        "import sys, numpy as np, surewhy as sw; rows = np.random.default_rng(0).normal(size=(50, 20));"
        "sw.explain(lambda x: np.sin(x.sum(axis=1)), rows[0], rows, budget=1000);"
        "print(*{'pandas', 'scipy.stats', 'sklearn', 'numba', 'matplotlib'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", script], text=True).strip()
