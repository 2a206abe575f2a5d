"""Every kind of constraint binds, and contradictions are named."""

import tomllib

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import surewhy as sw

HOMES = ["owns", "rents", "lodges"]


def _applicants(n=300):
    rng = np.random.default_rng(0)
    balance, home = rng.integers(0, 3, n), rng.integers(0, 3, n)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 70, n),
            "amount": rng.uniform(250, 18_000, n),
            "tenure": rng.integers(0, 15, n),
            "above_0": (balance >= 1).astype(int),
            "above_200": (balance == 2).astype(int),
            **{name: (home == i).astype(int) for i, name in enumerate(HOMES)},
            "unemployed": rng.random(n) < 0.1,
            "job": rng.choice(["clerk", "cook", "pilot"], n),
            "grade": pd.Categorical(
                rng.choice(["low", "mid", "high"], n), ["low", "mid", "high"], ordered=True
            ),
            "opened": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
        }
    )


DATA = _applicants()


def score(rows):
    """Rewards what no adviser should ask for: losing a job, a lower grade and an impossible balance."""
    points = (
        rows["age"] / 25
        - rows["amount"] / 6000
        + rows["tenure"] / 10
        + 3 * rows["above_200"]
        - rows["above_0"] / 2
    )
    points += 1.5 * (rows["owns"] + rows["unemployed"] + (rows["job"] == "pilot")) - rows["grade"].cat.codes
    return expit((points + (rows["opened"] - DATA["opened"].min()).dt.days / 900).to_numpy(float) - 4)


DENIED = DATA[(score(DATA) < 0.3) & (DATA["above_0"] == 0)][:4]


def plans_under(**options):
    """Every plan, and beside it the row that it was made for."""
    found = sw.counterfactuals(score, DENIED, DATA, target=1, constraints=sw.Constraints(**options))
    assert set(found.statuses) == {"found"}
    plans = pd.concat([recourse.plans for recourse in found], ignore_index=True)
    assert (score(plans) >= 0.5).all()
    return plans, DENIED.iloc[np.repeat(range(len(found)), [len(r.costs) for r in found])].reset_index(
        drop=True
    )


@pytest.fixture(scope="module")
def unconstrained():
    return plans_under()


def is_consistent(rows):
    return rows["above_200"] <= rows["above_0"]


@pytest.mark.parametrize(
    ("options", "holds"),
    [
        (
            {"immutable": ["above_200", "job"]},
            lambda p, r: (p["above_200"] == r["above_200"]) & (p["job"] == r["job"]),
        ),
        ({"ranges": {"amount": (500, 4000)}}, lambda p, r: p["amount"].between(500, 4000)),
        ({"decrease_only": ["unemployed"]}, lambda p, r: p["unemployed"] <= r["unemployed"]),
        ({"increase_only": ["grade"]}, lambda p, r: p["grade"] >= r["grade"]),
        ({"levels": {"job": ["cook"]}}, lambda p, r: (p["job"] == r["job"]) | (p["job"] == "cook")),
        ({"one_hot": {"home": HOMES}}, lambda p, r: p[HOMES].sum(axis=1) == 1),
        ({"at_most": {"above_200": "above_0"}}, lambda p, r: is_consistent(p)),
        ({"rules": [is_consistent]}, lambda p, r: is_consistent(p)),
        ({"max_changes": 1, "ranges": {"age": (0, 200)}}, lambda p, r: (p != r).sum(axis=1) == 1),
    ],
)
def test_each_constraint_binds(unconstrained, options, holds):
    assert not holds(*unconstrained).all()
    assert holds(*plans_under(**options)).all()


def only(*names):
    return [name for name in DATA.columns if name not in names]


def test_linked_columns_change_together_when_that_is_the_only_way():
    plans, _ = plans_under(
        immutable=only("above_0", "above_200", "amount", "age"),
        costs={"amount": 20, "age": 20},
        rules=[is_consistent],
    )
    assert plans.loc[0, ["above_0", "above_200"]].tolist() == [1, 1]


def test_steps_levels_and_dates():
    options = {"steps": {"amount": 500}, "levels": {"tenure": [0, 14, 30]}, "decrease_only": ["opened"]}
    plans, rows = plans_under(immutable=only("amount", "tenure", "opened", "age"), **options)
    assert (plans["amount"] != rows["amount"]).any()
    assert ((plans["amount"] % 500 == 0) | (plans["amount"] == rows["amount"])).all()
    assert (plans["tenure"].isin([0, 14, 30]) | (plans["tenure"] == rows["tenure"])).all()
    assert (plans["opened"] == rows["opened"]).all()


def test_a_date_moves_within_its_range():
    def model(rows):
        return 1.0 * (rows["opened"] > pd.Timestamp("2021-06-01"))

    limits = sw.Constraints(ranges={"opened": (None, pd.Timestamp("2021-07-01"))})
    row = DATA.loc[[DATA["opened"].idxmin()]]
    opened = sw.counterfactuals(model, row, DATA, target=1, constraints=limits)[0].plans["opened"][0]
    assert pd.Timestamp("2021-06-01") < opened < pd.Timestamp("2021-06-15")


def test_costs_steer_the_plan_and_a_one_hot_switch_costs_one():
    row = DATA[DATA["rents"] == 1][:1]

    def model(rows):
        return 1.0 * ((rows["owns"] == 1) | (rows["job"] != row["job"].iloc[0]))

    limits = sw.Constraints(one_hot={"home": HOMES}, costs={"job": 3, "home": 2}, max_changes=1)
    recourse = sw.counterfactuals(model, row, DATA, target=1, constraints=limits)[0]
    assert recourse.costs[:2].tolist() == [2, 3]
    assert {change.feature for change in recourse.changes[0]} == {"owns", "rents"}
    capped = sw.Constraints(one_hot={"home": HOMES}, costs={"job": 3, "home": 2}, max_cost=1.9)
    assert len(sw.counterfactuals(model, row, DATA, target=1, constraints=capped)[0].costs) == 0


def test_a_row_that_cannot_enter_its_range_is_told_the_column_value_and_range():
    limits = sw.Constraints(ranges={"age": (80, 90)}, decrease_only=["age"])
    recourse = sw.counterfactuals(score, DENIED[:1], DATA, target=1, constraints=limits)[0]
    assert recourse.status == "none_exists"
    assert f"age is {DENIED['age'].iloc[0]}, outside its range of 80 to 90" in recourse.reason


def test_a_cap_on_cost_just_above_the_best_plan_does_not_lose_it():
    best = sw.counterfactuals(score, DENIED[:1], DATA, target=1)[0].costs[0]
    above, below = (
        sw.counterfactuals(
            score, DENIED[:1], DATA, target=1, constraints=sw.Constraints(max_cost=best * share)
        )[0]
        for share in (1.001, 0.5)
    )
    assert above.costs[0] == best
    assert (below.status, len(below.costs)) == ("gave_up", 0)
    assert "above max_cost" in below.reason


def test_a_range_that_the_columns_type_cannot_hold_is_refused():
    data = np.arange(10, dtype=np.uint8)[:, None]
    with pytest.raises(sw.InputError, match="holds only 0 to 255"):
        sw.counterfactuals(
            np.sqrt, data[0], data, target=(17, None), constraints=sw.Constraints(ranges={0: (0, 300)})
        )


def test_a_tiny_column_that_is_mostly_zero_is_searched_on_its_own_scale():
    data = np.concatenate([np.zeros(50), np.linspace(0, 1e-6, 20)])[:, None]
    plan = sw.counterfactuals(lambda x: x * 1e6, data[0], data, target=(0.4, 0.5))[0].plans[0]
    assert plan == pytest.approx([4e-7], rel=0.02)


def test_a_polars_enum_has_a_direction():
    data = pl.DataFrame({"grade": pl.Series(["low", "mid", "high"], dtype=pl.Enum(["low", "mid", "high"]))})
    for option, expected in (("increase_only", "high"), ("decrease_only", "low")):
        limits = sw.Constraints(**{option: ["grade"]})
        found = sw.counterfactuals(
            lambda rows: (rows["grade"] != "mid").to_numpy(), data[1], data, target=1, constraints=limits
        )
        assert found[0].plans["grade"].to_list() == [expected]


def test_constraints_come_from_toml():
    text = """
        immutable = ["age"]
        max_changes = 2
        ranges.amount = [500, inf]
        at_most.above_200 = "above_0"
    """
    limits = sw.Constraints.from_mapping(tomllib.loads(text))
    assert limits == sw.Constraints(
        immutable="age", max_changes=2, ranges={"amount": (500, np.inf)}, at_most={"above_200": "above_0"}
    )
    with pytest.raises(sw.InputError, match="Did you mean 'immutable'"):
        sw.Constraints.from_mapping({"imutable": []})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"immutable": ["agee"]}, "immutable: 'agee'.*Did you mean 'age'"),
        ({"ranges": {"amount": (900, 100)}}, r"ranges\['amount'\] is \(900, 100\)"),
        ({"ranges": {"age": (30.2, 30.8)}}, "no multiple"),
        ({"ranges": {"job": (0, 1)}}, "holds categories"),
        ({"ranges": {"age": 30}}, "pair"),
        ({"ranges": {"age": ("a", "b")}}, "'a' is not one of"),
        ({"increase_only": ["age"], "decrease_only": ["age"]}, "'age' is in both"),
        ({"increase_only": ["job"]}, "no order"),
        ({"levels": {"job": ["pilott"]}}, "Did you mean 'pilot'"),
        ({"levels": {"age": [20]}, "ranges": {"age": (30, 40)}}, "none lies"),
        ({"steps": {"age": 0.5}}, "whole number"),
        ({"one_hot": {"home": ["owns", "above_0"]}}, "at most one 1"),
        ({"costs": {"age": 0}}, "above 0"),
        ({"rules": ["age > 3"]}, "functions"),
        ({"rules": [lambda rows: True]}, "True or False for each"),
    ],
)
def test_contradictions_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sw.counterfactuals(score, DENIED, DATA, target=1, constraints=sw.Constraints(**options))


@given(
    seed=st.integers(0, 1000),
    roles=st.lists(
        st.sampled_from(["free", "immutable", "increase_only", "decrease_only"]), min_size=5, max_size=5
    ),
    low=st.floats(-3, 1),
    width=st.floats(0.6, 5),
    cap=st.integers(1, 5),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_plans_obey_any_mix_of_constraints(seed, roles, low, width, cap, dtype):
    rng = np.random.default_rng(seed)
    data, weights = rng.normal(size=(60, 5)).astype(dtype), rng.normal(size=5)
    data[:, 4] = rng.integers(0, 4, 60)
    lists = {role: [j for j in range(5) if roles[j] == role] for role in set(roles) - {"free"}}
    limits = sw.Constraints(
        **lists,
        ranges={0: (low, low + width)},
        steps={1: 0.25},
        max_changes=cap,
        rules=[lambda x: x[:, 2] <= x[:, 3] + 1],
    )

    def model(rows):
        return expit(np.sin(rows) @ weights + rows[:, 0] * rows[:, 4] / 3)

    for row, recourse in zip(
        data[:3], sw.counterfactuals(model, data[:3], data, target=1, constraints=limits), strict=True
    ):
        plans = recourse.plans
        assert plans.dtype == dtype
        assert (recourse.status == "found") == (len(plans) > 0)
        assert (model(plans) >= 0.5).all()
        assert ((plans != row).sum(axis=1) <= cap).all()
        assert ((low <= plans[:, 0].astype(float)) & (plans[:, 0].astype(float) <= low + width)).all()
        assert ((plans[:, 1] % 0.25 == 0) | (plans[:, 1] == row[1])).all()
        assert (plans[:, 2] <= plans[:, 3] + 1).all()
        assert (plans[:, 4] % 1 == 0).all()
        for j, role in enumerate(roles):
            assert role not in ("immutable", "increase_only") or (plans[:, j] >= row[j]).all()
            assert role not in ("immutable", "decrease_only") or (plans[:, j] <= row[j]).all()
