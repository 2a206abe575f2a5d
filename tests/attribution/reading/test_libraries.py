"""Values that are read from a model equal those of enumerating the model's own answers."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model, preprocessing, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import surewhy as sw

lightgbm, xgboost, catboost = map(pytest.importorskip, ["lightgbm", "xgboost", "catboost"])
pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

N, BACKGROUND, ROWS = 600, slice(0, 60), slice(60, 72)
_rng = np.random.default_rng(0)
NUMBERS = pd.DataFrame(
    {
        "debt": _rng.normal(size=N),
        "net income": _rng.lognormal(size=N),
        "late": _rng.poisson(1, N),
        "share": _rng.random(N).round(1),
        "unused": np.zeros(N),
    }
)
GAPS = NUMBERS.assign(debt=NUMBERS["debt"].mask(_rng.random(N) < 0.2))
GAPS.loc[61, "share"] = np.nan  # where training below meets none
TOWNS = _rng.choice([f"town {i}" for i in range(40)], N)
LEVELS = GAPS.assign(unused=pd.Categorical(TOWNS, sorted(set(TOWNS), reverse=True)))
LEVELS.loc[[3, 62], "unused"] = np.nan
TEXTS = GAPS.assign(unused=TOWNS)
SCORE = (
    NUMBERS["debt"] * NUMBERS["late"]
    + np.log(NUMBERS["net income"])
    - 2 * NUMBERS["share"]
    + GAPS["debt"].isna()
    + np.array([len(town) + int(town[-1]) % 3 for town in TOWNS])
    + _rng.normal(size=N) / 2
).to_numpy()
TARGETS = {"number": SCORE, "two": (np.median(SCORE) < SCORE) * 1, "three": pd.qcut(SCORE, 3, labels=False)}

LIGHTGBM = {"n_estimators": 12, "min_child_samples": 3, "min_data_per_group": 3, "verbose": -1, "n_jobs": 1}
XGBOOST = {"n_estimators": 8, "max_depth": 5, "n_jobs": 1, "enable_categorical": True}
CATBOOST = {"iterations": 8, "depth": 4, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
FEW = {"n_estimators": 6, "random_state": 0}


def encoded(last, sparse=False, numbers=None):
    one_hot = preprocessing.OneHotEncoder(sparse_output=sparse, handle_unknown="ignore")
    numbers = numbers or make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    columns = make_column_transformer(
        (one_hot, ["unused"]), remainder=numbers, sparse_threshold=float(sparse)
    )
    return make_pipeline(columns, last)


def own_step(frame):
    return frame.fillna(-1).clip(upper=3)


# The estimator, its table and target, and the link on which it adds up.
CASES = {
    "lightgbm": (lightgbm.LGBMClassifier(**LIGHTGBM), LEVELS, "two", "logit"),
    "lightgbm regression": (lightgbm.LGBMRegressor(**LIGHTGBM), GAPS, "number", "identity"),
    "lightgbm zeros missing": (
        lightgbm.LGBMRegressor(zero_as_missing=True, **LIGHTGBM),
        GAPS,
        "number",
        "identity",
    ),
    "lightgbm sigmoid": (lightgbm.LGBMClassifier(sigmoid=0.7, **LIGHTGBM), GAPS, "two", "logit"),
    "lightgbm dart": (lightgbm.LGBMClassifier(boosting_type="dart", **LIGHTGBM), GAPS, "two", "logit"),
    "lightgbm one against all": (
        lightgbm.LGBMClassifier(objective="multiclassova", **LIGHTGBM),
        GAPS,
        "three",
        "logit",
    ),
    "xgboost": (xgboost.XGBClassifier(**XGBOOST), LEVELS, "two", "logit"),
    "xgboost regression": (xgboost.XGBRegressor(missing=0, **XGBOOST), GAPS, "number", "identity"),
    "xgboost dart": (
        xgboost.XGBRegressor(booster="dart", rate_drop=0.5, **XGBOOST),
        GAPS,
        "number",
        "identity",
    ),
    "xgboost forest": (xgboost.XGBRFRegressor(**XGBOOST), GAPS, "number", "identity"),
    "catboost": (catboost.CatBoostClassifier(**CATBOOST), GAPS, "two", "logit"),
    "catboost missing high": (
        catboost.CatBoostRegressor(nan_mode="Max", **CATBOOST),
        GAPS,
        "number",
        "identity",
    ),
    "catboost leaf-wise": (
        catboost.CatBoostRegressor(grow_policy="Lossguide", **CATBOOST),
        GAPS,
        "number",
        "identity",
    ),
    "histogram boosting": (
        ensemble.HistGradientBoostingClassifier(max_iter=8, categorical_features="from_dtype"),
        LEVELS,
        "two",
        "logit",
    ),
    "gradient boosting": (ensemble.GradientBoostingClassifier(**FEW), NUMBERS, "two", "logit"),
    "forest": (ensemble.RandomForestClassifier(**FEW), GAPS, "two", "identity"),
    "forest of three classes": (ensemble.ExtraTreesClassifier(**FEW), NUMBERS, "three", "identity"),
    "tree": (tree.DecisionTreeRegressor(random_state=0), GAPS, "number", "identity"),
    "ridge": (linear_model.Ridge(), NUMBERS, "number", "identity"),
    "logistic": (encoded(linear_model.LogisticRegression(), sparse=True), TEXTS, "two", "logit"),
    "splines": (
        make_pipeline(preprocessing.SplineTransformer(), linear_model.Ridge()),
        NUMBERS.iloc[:, :4],
        "number",
        "identity",
    ),
    "support vectors": (LinearSVC(), NUMBERS, "three", "identity"),
    "one-hot lightgbm": (
        encoded(lightgbm.LGBMClassifier(**LIGHTGBM), numbers="passthrough"),
        TEXTS,
        "two",
        "logit",
    ),
    "sparse xgboost": (
        encoded(xgboost.XGBClassifier(**XGBOOST), sparse=True, numbers="passthrough"),
        TEXTS,
        "two",
        "logit",
    ),
    "own step": (
        make_pipeline(preprocessing.FunctionTransformer(own_step), ensemble.RandomForestRegressor(**FEW)),
        GAPS,
        "number",
        "identity",
    ),
    "search": (GridSearchCV(encoded(lightgbm.LGBMClassifier(**LIGHTGBM)), {}, cv=2), TEXTS, "two", "logit"),
    "cut-off": (
        FixedThresholdClassifier(encoded(linear_model.LogisticRegression()), threshold=0.2),
        TEXTS,
        "two",
        "logit",
    ),
    "scaled target": (
        TransformedTargetRegressor(
            lightgbm.LGBMRegressor(**LIGHTGBM), transformer=preprocessing.StandardScaler()
        ),
        GAPS,
        "number",
        "identity",
    ),
}


@cache
def fitted(name):
    estimator, table, target, _ = CASES[name]
    return estimator.fit(table.drop(index=61), np.delete(TARGETS[target], 61))


def assert_read(model, table, link="identity", **options):
    """Against enumeration, through the same function that the reading is checked with."""
    rows, masker = table[ROWS], sw.Table(table[BACKGROUND], **options.pop("masker", {}))
    read = sw.explain(model, rows, masker, link=link, **options)
    called = sw.explain(model, rows, masker, link=link, method=sw.Shapley(read=False), **options)
    assert (read.route, called.route) in (("trees", "calls"), ("coefficients", "calls"))
    assert called.statuses() == read.statuses() == {"exact": len(rows)} and np.ptp(read.values) > 0.1
    for ours, theirs in zip(read.by_row, called.by_row, strict=True):
        for one, other in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(one.values, other.values, atol=2e-5)
            np.testing.assert_allclose(
                [one.prediction, one.base_value], [other.prediction, other.base_value], atol=2e-5
            )
            for field in (
                "target",
                "output",
                "outcome",
                "classes",
                "conditions",
                "feature_values",
                "top_status",
            ):
                assert getattr(one, field) == getattr(other, field)
    return read


@pytest.mark.parametrize("name", CASES)
def test_each_kind_of_model(name):
    _, table, _, link = CASES[name]
    assert_read(fitted(name), table, link)


@pytest.mark.parametrize("name", ["lightgbm", "logistic", "forest"])
def test_groups_and_weights(name):
    _, table, _, link = CASES[name]
    masker = {"groups": {"burden": ["debt", "late"]}, "weights": np.arange(60) % 4}
    assert (
        assert_read(fitted(name), table, link, masker=masker, top=2, within=1e-9).feature_names[0] == "burden"
    )


@pytest.mark.parametrize(("name", "target"), [("xgboost", 0), ("forest of three classes", [2, 0])])
def test_other_targets(name, target):
    _, table, _, link = CASES[name]
    assert_read(fitted(name), table, link, target=target)


@pytest.mark.parametrize("name", ["one-hot lightgbm", "forest of three classes", "logistic"])
def test_interactions(name, tmp_path):
    _, table, _, link = CASES[name]
    explainer = sw.Explainer(fitted(name), sw.Table(table[BACKGROUND], weights=np.arange(60) % 3), link=link)
    read = explainer.interactions(table[ROWS], top=2)
    called = explainer.interactions(table[ROWS], top=2, within=1e-9, method=sw.Shapley(read=False))
    assert read[0].shapley.route != called[0].shapley.route == "calls" and called[0].status == "exact"
    np.testing.assert_allclose(read.values, called.values, atol=1e-9)
    read[::-1].save(tmp_path / "saved")
    np.testing.assert_array_equal([row.values for row in sw.load(tmp_path / "saved")], read.values[::-1])
    if name != "logistic":  # whose pairs are all zero, and so in no order
        pd.testing.assert_frame_equal(read.importance()[:3], called.importance()[:3])
        assert [row.top_status for row in read] == [row.top_status for row in called]
        assert read.partner("debt") == called.partner("debt")


def test_a_probability_behind_a_sigmoid_calibrator():
    inner = FrozenEstimator(fitted("gradient boosting"))
    assert_read(CalibratedClassifierCV(inner).fit(NUMBERS, TARGETS["two"]), NUMBERS, "logit")


@pytest.mark.parametrize(
    "margins",
    [
        lambda x, y: partial(lightgbm.LGBMClassifier(**LIGHTGBM).fit(x, y).predict, raw_score=True),
        lambda x, y: partial(xgboost.XGBClassifier(**XGBOOST).fit(x, y).predict, output_margin=True),
        lambda x, y: partial(
            catboost.CatBoostClassifier(**CATBOOST).fit(x, y).predict, prediction_type="RawFormulaVal"
        ),
        lambda x, y: ensemble.HistGradientBoostingClassifier(max_iter=5).fit(x, y).decision_function,
        lambda x, y: ensemble.GradientBoostingClassifier(**FEW).fit(x, y).decision_function,
    ],
)
def test_the_margins_of_several_classes(margins):
    assert_read(margins(NUMBERS, TARGETS["three"]), NUMBERS, target=[0, 1, 2])


def test_native_boosters_by_name_and_after_an_early_stop():
    y, reordered = TARGETS["two"], LEVELS[LEVELS.columns[::-1]]
    options = {"objective": "binary", "learning_rate": 1, "verbose": -1, "early_stopping_round": 3}
    light = lightgbm.train(
        options,
        lightgbm.Dataset(LEVELS[:300], y[:300]),
        valid_sets=[lightgbm.Dataset(LEVELS[300:], y[300:])],
        keep_training_booster=True,
    )
    train, test = (
        xgboost.DMatrix(LEVELS[part], y[part], enable_categorical=True)
        for part in (slice(300), slice(300, None))
    )
    extreme = xgboost.train(
        {"objective": "binary:logistic", "eta": 1},
        train,
        50,
        evals=[(test, "test")],
        early_stopping_rounds=3,
        verbose_eval=False,
    )
    assert (
        light.best_iteration < light.num_trees() and extreme.best_iteration + 1 < extreme.num_boosted_rounds()
    )
    for booster in (light, extreme):
        assert_read(booster, reordered, "logit")


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "histogram boosting"])
def test_categories_listed_in_another_order(name):
    assert_read(
        fitted(name),
        LEVELS.assign(unused=LEVELS["unused"].cat.reorder_categories(sorted(set(TOWNS)))),
        "logit",
    )


def test_categories_beyond_ascii():
    table = LEVELS.assign(unused=pd.Categorical(np.array(["Zürich", "Genève", "Bern"])[TARGETS["three"]]))
    assert_read(xgboost.XGBRegressor(**XGBOOST).fit(table, SCORE), table)


def test_arrays_and_polars():
    polars = pytest.importorskip("polars")
    assert_read(lightgbm.LGBMRegressor(**LIGHTGBM).fit(GAPS.to_numpy(), SCORE), GAPS.to_numpy(np.float32))
    assert_read(fitted("forest"), polars.from_pandas(GAPS))
    table = polars.from_pandas(TEXTS)
    assert_read(encoded(ensemble.RandomForestRegressor(**FEW)).fit(table, SCORE), table)


def test_statsmodels():
    statsmodels = pytest.importorskip("statsmodels.api")
    table = NUMBERS.iloc[:, :4]
    assert_read(
        statsmodels.Logit(TARGETS["two"], statsmodels.add_constant(table)).fit(disp=0), table, "logit"
    )
