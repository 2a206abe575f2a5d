"""A reading that the model does not bear out is never called exact."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestRegressor
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures
from sklearn.tree import DecisionTreeRegressor

import surewhy as sw
from surewhy.attribution.engine import read_model
from surewhy.attribution.perturbations import Perturbations
from surewhy.attribution.reading import reader, tree_values
from surewhy.attribution.reading.control import Controls
from tests.oracles import exact_shapley, tangled

DATA = np.random.default_rng(0).normal(size=(400, 5))
TARGET = tangled(DATA)
BACKGROUND, ROWS = DATA[:80], DATA[80:84]
BOOSTED = GradientBoostingClassifier(n_estimators=20, random_state=0).fit(DATA, TARGET > 0)
FOREST = RandomForestRegressor(5, random_state=0).fit(DATA, TARGET)


def assert_right(result, function, rows=ROWS, background=BACKGROUND):
    np.testing.assert_allclose(
        result.values, [exact_shapley(function, row, background) for row in rows], atol=1e-9
    )


class WithRule(LinearRegression):
    def predict(self, x):
        return super().predict(x) + 5 * (x[:, 0] > 50) * (x[:, 1] > 0)


def rarely_joins(x):
    return np.column_stack([np.where(x[:, 4] > 50, x[:, 1], x[:, 0]), x[:, 1:4]])


@pytest.mark.parametrize(
    "model",
    [
        WithRule(),
        PoissonRegressor(),
        make_pipeline(PCA(3), DecisionTreeRegressor(max_depth=4)),
        make_pipeline(PolynomialFeatures(), LinearRegression()),
    ],
)
def test_models_that_are_no_sum_over_columns(model):
    result = sw.explain(model.fit(DATA, TARGET + 2), ROWS, BACKGROUND)
    assert result.route == "calls"
    assert_right(result, model.predict)


@pytest.mark.parametrize("n_background", [1, 2, 80])
def test_a_probability_is_not_taken_for_log_odds(n_background):
    background = BACKGROUND[:n_background]
    plain, linked = (sw.explain(BOOSTED, ROWS, background, link=link) for link in ("identity", "logit"))
    assert (plain.route, linked.route) == ("calls", "trees")
    assert_right(plain, lambda x: BOOSTED.predict_proba(x)[:, 1], background=background)
    assert_right(linked, BOOSTED.decision_function, background=background)


def test_the_log_odds_of_one_class_among_three_are_no_sum():
    model = LogisticRegression().fit(DATA, np.digitize(TARGET, [-0.3, 0.5]))
    result = sw.explain(model, ROWS, BACKGROUND, link="logit", target=2)
    assert result.route == "calls"
    assert_right(result, lambda x: logit(model.predict_proba(x)[:, 2]))


@pytest.mark.parametrize(("step", "odd"), [(FunctionTransformer(rarely_joins), 99), (KNNImputer(), np.nan)])
def test_a_step_that_joins_columns_for_one_input_only(step, odd):
    model, rows = make_pipeline(step, LinearRegression()).fit(DATA, TARGET), ROWS.copy()
    rows[2, 4] = odd
    result = sw.explain(model, rows, BACKGROUND)
    assert [row.route for row in result] == ["coefficients", "coefficients", "calls", "coefficients"]
    assert_right(result, model.predict, rows)
    assert_right(sw.refine(result, model, rows, BACKGROUND, within=1e-6), model.predict, rows)


def test_a_step_that_joins_columns_for_one_background_row_only():
    model = make_pipeline(FunctionTransformer(rarely_joins), LinearRegression()).fit(DATA, TARGET)
    background = DATA.copy()
    background[123, 4] = 99
    assert sw.explain(model, ROWS[:1], background).route == "calls"


def test_a_column_that_only_an_input_moves():
    data = DATA.round()
    data[100::3, 1] = np.nan
    model = make_pipeline(
        SimpleImputer(add_indicator=True), OneHotEncoder(), DecisionTreeRegressor(random_state=0)
    )
    model.fit(data, TARGET + np.isnan(data[:, 1]))
    result = sw.explain(model, data[99:104], data[:40])
    assert result.route == "trees"
    assert_right(result, model.predict, data[99:104], data[:40])


def test_a_model_that_was_refitted_since():
    model = LinearRegression().fit(DATA, TARGET)
    explainer = sw.Explainer(model, BACKGROUND)
    assert explainer.explain(ROWS).route == "coefficients"
    model.fit(DATA, -TARGET)
    assert explainer.explain(ROWS).route == "calls"


@pytest.mark.parametrize(("module", "limit"), [(read_model, "_MOST_KEYS"), (reader, "_MOST_STEPS")])
def test_a_forest_that_is_too_large(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 100)
    assert sw.explain(FOREST, ROWS, BACKGROUND).route == "calls"


def test_long_paths_without_tables(monkeypatch):
    rows = np.random.default_rng(1).normal(size=(5_000, 5))  # more than one block
    tabled = sw.explain(FOREST, rows, BACKGROUND)
    monkeypatch.setattr(tree_values, "_MOST_TABLED", 0)
    np.testing.assert_allclose(
        sw.explain(FOREST, rows, BACKGROUND, n_jobs=2).values, tabled.values, atol=1e-12
    )
    assert_right(tabled[-3:], FOREST.predict, rows[-3:])


@pytest.mark.parametrize(("depth", "route"), [(40, "trees"), (70, "calls")])
def test_a_path_of_very_many_features(depth, route):
    """The last leaf needs every feature to be 0, so they share its value equally."""
    data = np.vstack([np.eye(depth), np.zeros(depth)])
    model = DecisionTreeRegressor().fit(data, data.sum(axis=1) == 0)
    result = sw.explain(model, data[-1], np.ones((2, depth)), budget=2_000)
    assert result.route == route
    if route == "trees":
        np.testing.assert_allclose(result.values, 1 / depth)


def test_a_row_has_the_same_values_alone_and_after_pickling():
    explainer = sw.Explainer(BOOSTED, DATA, link="logit")
    together = explainer.explain(DATA).values
    assert np.array_equal(pickle.loads(pickle.dumps(explainer)).explain(DATA[7]).values[0], together[7])


def test_a_feature_that_never_differs_gets_exactly_zero():
    table = pd.DataFrame(DATA).assign(flat=0.1).rename(columns=str)
    varied = table.assign(flat=TARGET)
    for model in (LinearRegression(), RandomForestRegressor(3, random_state=0)):
        assert not sw.explain(model.fit(varied, TARGET), table[:50], table).values[:, -1].any()


def test_log_odds_beyond_what_a_probability_holds():
    model = LogisticRegression().fit(DATA, TARGET > 0)
    row = sw.explain(model, 40 * np.sign(model.coef_[0]), BACKGROUND, link="logit")[0]
    assert expit(row.prediction) == 1 and row.route == "coefficients"
    assert row.prediction == pytest.approx(model.decision_function(40 * np.sign(model.coef_))[0])


@pytest.mark.parametrize(
    "model", [BOOSTED, CalibratedClassifierCV(BOOSTED, method="isotonic", cv=2).fit(DATA, TARGET > 0)]
)
def test_a_control_has_the_values_of_its_own_game(model):
    weights, strata = np.arange(80) % 3 + 1, np.arange(80) % 2
    explainer = sw.Explainer(model, sw.Table(BACKGROUND, weights=weights))
    ready = explainer.ready(ROWS)
    control = Controls.of(ready.read.reader, ready.bound, 2).for_input(1, np.array([0]))

    def game(donor):
        return lambda keep: control.outputs(Perturbations(keep > 0, np.full(len(keep), donor)))

    by_row = np.array([exact_shapley(game(donor), np.ones(5), np.zeros((1, 5))) for donor in range(80)])
    parts = [weights[strata == one] @ by_row[strata == one] / weights.sum() for one in (0, 1)]
    np.testing.assert_allclose(control.values(strata)[:, :, 0], parts, atol=1e-12)
    assert np.corrcoef(control.background_scores[:, 0], model.predict_proba(BACKGROUND)[:, 0])[0, 1] > 0.9
