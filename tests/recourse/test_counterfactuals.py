"""The default search, its targets and its result."""

import itertools
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import surewhy as sw
from benchmarks.recourse_optimum import linear_optimum, mads_of

DATA = np.random.default_rng(0).normal(size=(400, 6)) * [1, 10, 100, 0.1, 1, 1]
WEIGHTS = np.array([1.0, -0.15, 0.008, 5, 0, 0.3])


def logistic(rows):
    return expit(np.asarray(rows) @ WEIGHTS - 1)


DENIED = DATA[logistic(DATA) < 0.4][:8]


@pytest.fixture(scope="module")
def forest():
    return RandomForestClassifier(10, random_state=0).fit(DATA, logistic(DATA) > 0.5)


def loan_score(frame):
    amount = frame["amount"].fillna(3000).to_numpy(float)
    points = (
        frame["age"] / 20
        - amount / 4000
        + (frame["city"] == "Oslo")
        + frame["owner"]
        + frame["grade"].cat.codes
    )
    return expit(points.to_numpy(float) - 4)


@pytest.mark.parametrize("seed", range(3))
def test_linear_plans_are_within_two_percent_of_the_optimum(seed):
    rng = np.random.default_rng(seed)
    data = rng.lognormal(size=(300, 15))
    data[:, :6] = rng.integers(0, [2, 2, 2, 5, 10, 50], (300, 6))
    weights = rng.normal(size=15) / data.std(axis=0)
    cut = np.quantile(data @ weights, 0.9)
    rows = data[data @ weights < cut][:10]
    found = sw.counterfactuals(lambda x: expit(x @ weights - cut), rows, data, target=1)
    best = [linear_optimum(weights, cut - row @ weights, row, data) for row in rows]
    ratios = found.least_costs / best
    assert ratios.min() > 1 - 1e-3
    assert ratios.mean() < 1.02


@pytest.mark.parametrize("n_levels", [3, 7])
def test_a_proved_plan_on_a_grid_is_the_cheapest(n_levels):
    grid = np.array(list(itertools.product(range(n_levels), repeat=5)))
    table = np.random.default_rng(1).random((n_levels,) * 5) ** 20  # no structure to follow

    def model(rows):
        return table[tuple(rows.T)]

    rows = grid[model(grid) < 0.5][::13][:8]
    found = sw.counterfactuals(model, rows, grid, target=1)
    best = [(np.abs(grid[model(grid) >= 0.5] - row) / mads_of(grid)).sum(axis=1).min() for row in rows]
    assert all(recourse.proved_cheapest for recourse in found)
    np.testing.assert_allclose(found.least_costs, best)


def test_plans_are_different_cheapest_first_and_costed_in_mads(forest):
    for row, recourse in zip(DENIED, sw.counterfactuals(forest, DENIED, DATA, target=1), strict=True):
        assert recourse.status == "found"
        assert forest.predict(recourse.plans).all()
        np.testing.assert_allclose(recourse.costs, (np.abs(recourse.plans - row) / mads_of(DATA)).sum(axis=1))
        assert (np.diff(recourse.costs) >= 0).all()
        kinds = [{(c.feature, c.after > c.before) for c in plan} for plan in recourse.changes]
        assert len(kinds) >= 2
        assert not any(cheaper <= dearer for cheaper, dearer in itertools.combinations(kinds, 2))


def test_no_change_in_a_plan_can_be_dropped(forest):
    for row, recourse in zip(DENIED, sw.counterfactuals(forest, DENIED, DATA, target=1), strict=True):
        for plan in recourse.plans:
            undone = np.where(np.eye(6, dtype=bool), row, plan)[plan != row]
            assert not forest.predict(undone).any()


@pytest.mark.parametrize(("threshold", "margin"), [(0.7, 0), (0.7, 0.15), (0.3, 0)])
def test_plans_reach_a_business_threshold_and_margin(forest, threshold, margin):
    rows = DENIED[forest.predict_proba(DENIED)[:, 1] < 0.3]
    for recourse in sw.counterfactuals(forest, rows, DATA, target=True, threshold=threshold, margin=margin):
        scores = forest.predict_proba(recourse.plans)[:, 1]
        assert (scores >= threshold + margin).all()
        np.testing.assert_array_equal(recourse.scores, scores)


def test_a_margin_makes_plans_survive_small_errors():
    bare, safe = (
        sw.counterfactuals(logistic, DENIED[0], DATA, target=1, margin=margin)[0] for margin in (0, 0.1)
    )
    assert 0.4 <= bare.robustness[0] <= 0.6
    assert safe.robustness[0] == 1


def test_plausibility_is_low_off_the_data():
    data = np.random.default_rng(0).normal(size=(300, 1)) + np.random.default_rng(1).normal(0, 0.1, (300, 2))
    row = [-0.2, -0.2]
    along = sw.counterfactuals(lambda x: x[:, 0], row, data, target=(-0.15, None))[0]
    across = sw.counterfactuals(lambda x: x[:, 0], row, data, target=(1.5, None))[0]
    assert along.plausibility[0] > 0.3
    assert across.plausibility[0] < 0.02


def test_a_plan_that_fails_when_scored_again_is_not_returned():
    calls = []

    def fickle(rows):  # approves for as long as a search takes
        calls.append(len(rows))
        return logistic(rows) * (len(calls) < limit)

    limit = np.inf
    sw.counterfactuals(fickle, DENIED[0], DATA, target=1)
    limit = len(calls)
    calls.clear()
    recourse = sw.counterfactuals(fickle, DENIED[0], DATA, target=1)[0]
    assert (recourse.status, len(recourse.plans)) == ("gave_up", 0)


@pytest.mark.parametrize("target", [(3, None), (None, -6), (2, 2.05), (-6.05, -6)])
def test_a_regressor_is_brought_into_a_range(target):
    model = LinearRegression().fit(DATA, DATA @ WEIGHTS)
    low, high = target[0] or -np.inf, target[1] or np.inf
    for row, recourse in zip(DENIED, sw.counterfactuals(model, DENIED, DATA, target=target), strict=True):
        assert ((low <= model.predict(recourse.plans)) & (model.predict(recourse.plans) <= high)).all()
        now = row @ WEIGHTS
        sign, gap = (1, low - now) if now < low else (-1, now - high)
        assert recourse.costs[0] <= 1.03 * linear_optimum(sign * WEIGHTS, gap, row, DATA)


def test_a_class_among_several_must_become_the_prediction():
    labels = np.array(["low", "mid", "top"])[np.digitize(logistic(DATA), [0.3, 0.7])]
    model = LogisticRegression(max_iter=2000).fit(DATA, labels)
    for recourse in sw.counterfactuals(model, DATA[labels == "low"][:3], DATA, target="mid"):
        assert set(model.predict(recourse.plans)) == {"mid"}
    with pytest.raises(sw.InputError, match="decision or target"):
        sw.counterfactuals(model, DENIED, DATA)


def test_the_other_class_of_a_lone_probability():
    approved = DATA[logistic(DATA) > 0.6][:2]
    for recourse in sw.counterfactuals(logistic, approved, DATA, target=0, threshold=0.8):
        assert (logistic(recourse.plans) <= 0.2).all()


def test_a_model_that_returns_only_labels():
    found = sw.counterfactuals(lambda x: np.where(logistic(x) > 0.5, "yes", "no"), DENIED, DATA, target="yes")
    assert all((logistic(recourse.plans) > 0.5).all() for recourse in found)
    assert (
        found.least_costs.mean()
        < 1.25 * sw.counterfactuals(logistic, DENIED, DATA, target=1).least_costs.mean()
    )


def test_changes_that_only_work_together_are_found():
    data = np.random.default_rng(0).random((300, 8))
    recourse = sw.counterfactuals(
        lambda x: 1.0 * (x[:, :3] > 0.9).all(axis=1), np.full(8, 0.5), data, target=1
    )[0]
    np.testing.assert_allclose(recourse.plans[0], [0.9] * 3 + [0.5] * 5, atol=0.02)


def test_a_row_with_the_target_is_already_there():
    recourse = sw.counterfactuals(logistic, DATA[logistic(DATA).argmax()], DATA, target=1)[0]
    assert (recourse.status, recourse.plans.shape, len(recourse.costs)) == ("already_there", (0, 6), 0)


def test_none_exists_is_said_only_when_proved():
    def never(rows):
        return np.full(len(rows), 0.1)

    flags = np.random.default_rng(0).integers(0, 2, (50, 12))
    noise = np.random.default_rng(0)
    assert sw.counterfactuals(never, flags[0], flags, target=1).statuses == ("none_exists",)
    assert sw.counterfactuals(never, DATA[0], DATA, target=1).statuses == ("gave_up",)
    assert sw.counterfactuals(lambda x: noise.random(len(x)) / 4, flags[0], flags, target=1).statuses == (
        "gave_up",
    )
    assert sw.counterfactuals(
        never, flags[0], flags, target=1, constraints=sw.Constraints(budget=500)
    ).statuses == ("gave_up",)
    frozen = sw.Constraints(immutable=range(6))
    assert sw.counterfactuals(logistic, DENIED[0], DATA, target=1, constraints=frozen).statuses == (
        "none_exists",
    )


def test_the_one_good_point_among_thousands_is_found():
    flags = np.random.default_rng(0).integers(0, 2, (20, 13))
    key = np.arange(13) % 3 == 0
    recourse = sw.counterfactuals(lambda x: 1.0 * (x == key).all(axis=1), flags[0], flags, target=1)[0]
    assert recourse.plans.tolist() == [key.tolist()]


def test_a_mixed_frame_keeps_its_dtypes_and_gaps(mixed_frame):
    def model(frame):
        assert frame.dtypes.equals(mixed_frame.dtypes)
        return loan_score(frame)

    rows = mixed_frame[(loan_score(mixed_frame) < 0.5) & mixed_frame.isna().any(axis=1)][:10]
    for (_, row), recourse in zip(
        rows.iterrows(), sw.counterfactuals(model, rows, mixed_frame, target=1), strict=True
    ):
        assert recourse.status == "found"
        assert (model(recourse.plans) >= 0.5).all()
        assert not (recourse.plans.isna() & row.notna()).any(axis=None)
        assert not {"children", "opened"} & {change.feature for plan in recourse.changes for change in plan}


def test_a_missing_value_is_described_as_missing_and_costs_one_to_fill(mixed_frame):
    row = mixed_frame[mixed_frame["amount"].isna()][:1]
    recourse = sw.counterfactuals(lambda frame: 1.0 * frame["amount"].notna(), row, mixed_frame, target=1)[0]
    assert str(recourse.changes[0][0]).startswith("amount: missing -> ")
    assert recourse.costs.tolist() == [1]


def test_a_row_outside_the_datas_range_is_served():
    row = np.array([-50, 0, 0, 0, 900, 0.0])
    plan = sw.counterfactuals(logistic, row, DATA, target=1)[0].plans[0]
    assert logistic(plan) >= 0.5
    assert plan[4] == 900


def test_pipelines_and_native_categories(mixed_frame):
    labels, frame = loan_score(mixed_frame) > 0.5, mixed_frame.drop(columns="opened")
    encoder = make_column_transformer(
        (OneHotEncoder(), ["city", "grade"]), ("passthrough", ["age", "amount", "owner"])
    )
    pipeline = make_pipeline(encoder, HistGradientBoostingClassifier(max_iter=15))
    for model, data in (
        (pipeline, frame),
        (LGBMClassifier(n_estimators=15, verbose=-1, n_jobs=1), frame.astype({"city": "category"})),
    ):
        rows = data[~model.fit(data, labels).predict(data)][:3]
        for recourse in sw.counterfactuals(model, rows[rows.columns[::-1]], data, target=1):
            assert recourse.status == "found"
            assert model.predict(recourse.plans).all()


def test_plans_depend_on_the_row_alone(forest):
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    whole = sw.counterfactuals(forest, DENIED, DATA, target=1)
    backwards = sw.counterfactuals(forest, DENIED[::-1], DATA, target=1, batch_size=700)[::-1]
    for other in (
        backwards,
        [sw.counterfactuals(forest, DENIED[0], DATA, target=1)[0]],
        sw.counterfactuals(forest, DENIED, DATA, target=1, n_jobs=2),
    ):
        assert [row.records() for row in other] == [row.records() for row in whole[: len(other)]]
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_give_the_plans_of_arrays(frame):
    data, rows = (frame(dict(zip("abcdef", table.T, strict=True))) for table in (DATA, DENIED))
    plans = sw.counterfactuals(logistic, rows, data, target=1)[1].plans
    assert isinstance(plans, frame)
    np.testing.assert_array_equal(
        plans.to_numpy(), sw.counterfactuals(logistic, DENIED, DATA, target=1)[1].plans
    )


def test_a_model_may_overwrite_its_input():
    def careless(rows):
        scores = logistic(rows)
        rows[:] = 0
        return scores

    assert (logistic(sw.counterfactuals(careless, DENIED, DATA, target=1)[0].plans) >= 0.5).all()


def test_three_hundred_columns_at_the_defaults():
    data = np.random.default_rng(0).normal(size=(200, 300))
    weights = np.random.default_rng(1).normal(size=300)
    row = data[(data @ weights).argmin()]
    cost = sw.counterfactuals(lambda x: x @ weights, row, data, target=(0, None))[0].costs[0]
    assert cost < 1.05 * linear_optimum(weights, -row @ weights, row, data)


@pytest.mark.parametrize("budget", [140, 400, 1000])
def test_the_budget_is_a_hard_cap_and_inputs_are_counted(budget):
    sizes = []

    def counted(rows):
        sizes.append(len(rows))
        return logistic(rows)

    found = sw.counterfactuals(
        counted, DENIED, DATA, target=1, constraints=sw.Constraints(budget=budget), batch_size=64
    )
    assert set(found.statuses) == {"found"}
    assert max(row.n_evaluations for row in found) <= budget
    assert sum(sizes) == found.n_shared_evaluations + sum(row.n_evaluations for row in found)
    assert max(sizes) <= 64


def test_the_deadline_stops_a_slow_search(monkeypatch):
    clock = [0.0]

    def slow(rows):
        clock[0] += 0.01 * len(rows)
        return np.full(len(rows), 0.1)

    monkeypatch.setattr(time, "time", lambda: clock[0])
    found = sw.counterfactuals(slow, DATA[:20], DATA, target=1, constraints=sw.Constraints(deadline=10))
    assert clock[0] < 10.5
    assert set(found.statuses) == {"gave_up"}
    assert "deadline" in found[0].reason


def test_the_default_search_does_not_load_torch():
    script = "import sys, surewhy as sw; sw.counterfactuals(abs, [0], [[1]], target=1); "
    script += "sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_results_survive_saving(tmp_path, mixed_frame):
    found = sw.counterfactuals(
        loan_score, mixed_frame[:6], mixed_frame, target=1, constraints=sw.Constraints(immutable="age")
    )
    found.save(tmp_path / "plans.surewhy")
    loaded = sw.load(tmp_path / "plans.surewhy")
    pd.testing.assert_frame_equal(loaded.to_frame(), found.to_frame())
    assert repr(loaded) == repr(found)
    served = found.statuses.index("found")
    assert loaded[served].plans["age"].tolist() == found[served].plans["age"].tolist()
    assert set(found.to_frame()["row"]) == set(range(6))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 1.5}, "threshold=1.5"),
        ({"target": "yes"}, "'yes' is not one of"),
        ({"target": (0.9, 0.2)}, "low below high"),
        ({"count": 0}, "count"),
        ({"method": "wachtr"}, "Did you mean 'wachter'"),
        ({"method": "wachter"}, "torch module"),
        ({"constraints": {"immutable": [0]}}, "surewhy.Constraints"),
        ({"constraints": sw.Constraints(budget=5)}, "at least 131"),
        ({"starts": DENIED[:2]}, "starts has 2 rows"),
        ({"treshold": 0.5}, "treshold"),
    ],
)
def test_bad_options_are_named(forest, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sw.counterfactuals(forest, DENIED, DATA, **{"target": 1} | options)


@pytest.mark.parametrize("labels", [2, 3])
def test_a_label_of_a_multi_label_model_is_reached_at_one_half(labels):
    data = np.random.default_rng(0).normal(0, 3, (200, labels))
    rows = np.array([[-3.0, -5, -5], [3, 5, 5]])[:, :labels]
    low, high = sw.counterfactuals(sw.Probabilities(lambda x: x, activation="sigmoid"), rows, data, target=0)
    assert (low.status, high.status) == ("found", "already_there")
    assert 0.5 <= low.scores[0] < 0.55
