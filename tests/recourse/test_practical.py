import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier

import surewhy as sw
from tests.lending import DEFAULTED, NEW, RISK, TRAIN, book, lenders
from tests.oracles import Recorder

DECISION = sw.Decision(adverse=1, cutoff=0.3)
LINEAR = lenders()["1 is default"].model
BOOSTED = HistGradientBoostingClassifier(max_iter=60, early_stopping=False).fit(TRAIN, DEFAULTED * 1)


def denied(model, n=30):
    rows = book(200, 5)
    return rows[model.predict_proba(rows)[:, 1] >= 0.3][:n]


@pytest.mark.parametrize("model", [LINEAR, BOOSTED], ids=["logistic", "boosted"])
def test_plans_are_round_sensible_and_true_when_overshot(model):
    rows, rng = denied(model), np.random.default_rng(0)
    result = sw.counterfactuals(model, rows, TRAIN, decision=DECISION)
    assert set(result.statuses) == {"found"} and result.practical
    steps, overshot = {"late": 1, "dti": 0.01, "score": 5, "income": 1000}, []
    for row in result:
        for changes, (_, plan) in zip(row.changes, row.plans.iterrows(), strict=True):
            further = pd.DataFrame([plan] * 20)
            for change in changes:
                assert change.after / steps[change.feature] == pytest.approx(
                    round(change.after / steps[change.feature])
                )
                assert (change.after - change.before) * RISK[change.feature] < 0
                assert change.bound in (None, "at least" if change.after > change.before else "at most")
                end = (
                    TRAIN[change.feature].max()
                    if change.after > change.before
                    else TRAIN[change.feature].min()
                )
                further[change.feature] += (end - change.after) * rng.random(20) ** 3
            overshot += [further.round({"late": 0})] * all(change.bound for change in changes)
    held = model.predict_proba(pd.concat(overshot))[:, 1] < 0.3
    # Trees can dip between the values that were tried.
    assert held.mean() >= (1 if model is LINEAR else 0.98)
    assert np.mean([row.changes[0][0].bound is not None for row in result]) >= 0.9
    assert np.median([row.robustness[0] for row in result]) >= 0.95


def test_the_cheapest_plans_are_an_option():
    rows = denied(LINEAR, 8)
    practical, cheapest = (
        sw.counterfactuals(LINEAR, rows, TRAIN, decision=DECISION, practical=one) for one in (None, False)
    )
    assert (
        cheapest.least_costs <= practical.least_costs
    ).all() and practical.least_costs.mean() < 1.4 * cheapest.least_costs.mean()
    assert not any(change.bound for row in cheapest for change in row.changes[0])


def test_a_pocket_against_the_overall_trend_is_not_used():
    def model(rows):
        pocket = rows["income"].between(29_000, 31_000) | (
            (rows["job"] == "none") & (rows["income"] < 33_000)
        )
        return expit((rows["income"] - 60_000) / 9_000 - 2 * (rows["job"] == "none") + 9 * pocket)

    train = TRAIN[["income"]].assign(
        income=TRAIN["income"] + 22_000, job=["employed", "employed", "none"] * 500
    )
    row, options = (
        {"income": 32_000.0, "job": "employed"},
        {
            "decision": sw.Decision(favourable=1),
            "constraints": sw.Constraints(ranges={"income": (20_000, None)}),
        },
    )
    assert sw.counterfactuals(model, row, train, practical=False, **options).least_costs[0] <= 1
    (only,) = sw.counterfactuals(model, row, train, **options)[0].changes
    assert [(change.feature, change.bound) for change in only] == [("income", "at least")]


def test_a_row_without_a_practical_plan_says_so():
    def model(rows):
        return expit(rows["income"] / 1e5 - 5 + 9 * rows["income"].between(30_000, 30_200))

    result = sw.counterfactuals(
        model,
        {"income": 31_000.0},
        TRAIN[["income"]],
        decision=sw.Decision(favourable=1),
        constraints=sw.Constraints(steps={"income": 100}),
    )
    assert result.statuses == ("gave_up",) and "practical=False" in result[0].reason
    few = sw.Constraints(mutable=["late"])
    hopeless = NEW[:1].assign(dti=0.6, score=500.0)
    assert sw.counterfactuals(LINEAR, hopeless, TRAIN, decision=DECISION, constraints=few).statuses == (
        "none_exists",
    )


@pytest.mark.parametrize("aim", [{"decision": DECISION}, {"target": 0, "threshold": 0.7}])
def test_mutable_columns_and_limits_relative_to_the_row(aim):
    rows = denied(LINEAR)
    limits = sw.Constraints(
        mutable=["dti", "income"], ranges={"dti": ("dti / 2", None), "income": (None, "1.3 * income")}
    )
    result = sw.counterfactuals(LINEAR, rows, TRAIN, constraints=limits, **aim)
    best = rows.assign(dti=rows["dti"] / 2, income=1.3 * rows["income"])
    for (_, row), recourse, risk in zip(
        rows.iterrows(), result, LINEAR.predict_proba(best)[:, 1], strict=True
    ):
        plans = recourse.plans
        assert (recourse.status == "found") == (risk < 0.3) or 0.29 < risk < 0.3
        assert (plans[["late", "score"]] == row[["late", "score"]]).all(axis=None)
        assert (plans["dti"] >= row["dti"] / 2).all() and (plans["income"] <= 1.3 * row["income"]).all()
    assert 3 < result.statuses.count("found") < len(rows)


LOANS = pd.DataFrame({"loan amount": (TRAIN["income"] * TRAIN["dti"]).round(), "income": TRAIN["income"]})
LOANS["ratio"] = LOANS["loan amount"] / LOANS["income"]


def by_ratio(rows):
    return expit(10 * rows["ratio"] - 3 + rows["loan amount"] / 1e5)


@pytest.mark.parametrize(
    "rule", ["`loan amount` / income", lambda rows: rows["loan amount"] / rows["income"]]
)
@pytest.mark.parametrize("aim", [{"decision": sw.Decision(adverse=1)}, {"target": 0}])
def test_derived_columns_are_worked_out_again(rule, aim, tmp_path):
    rows = LOANS[by_ratio(LOANS) > 0.5][:8]
    limits = sw.Constraints(derived={"ratio": rule}, max_changes=1, ranges={"ratio": (0.1, None)})
    result = sw.counterfactuals(by_ratio, rows, LOANS, constraints=limits, **aim)
    result.save(tmp_path / "plans")
    for one in (result, sw.load(tmp_path / "plans")):
        plans = pd.concat([row.plans for row in one])
        assert (
            set(one.statuses) == {"found"} and (by_ratio(plans) < 0.5).all() and (plans["ratio"] >= 0.1).all()
        )
        np.testing.assert_allclose(plans["ratio"], plans["loan amount"] / plans["income"])
    assert {(len(plan), plan[0].feature != "ratio") for row in result for plan in row.changes} == {(1, True)}
    assert [change.feature for change in result[0].consequences[0]] == ["ratio"]


def test_the_audit_recomputes_derived_columns_in_anothers_plans():
    rows, limits = (
        LOANS[by_ratio(LOANS) > 0.5][:12],
        sw.Constraints(derived={"ratio": "`loan amount` / income"}),
    )
    audit = sw.audit.recourse(
        by_ratio,
        rows,
        LOANS,
        groups=np.zeros(12),
        target=0,
        constraints=limits,
        restarts=0,
        search=lambda rows: rows.assign(ratio=0.1),
    )
    assert audit.groups[0].validity.value == 0


@pytest.mark.parametrize(
    "formula",
    [
        "__import__('os').system('true')",
        "income.real",
        "[income]",
        "income if 1 else 2",
        "lambda: 1",
        "'a'",
        "income[0]",
        "open(income)",
        "",
        "1 +",
        "-" * 399 + "x" * 9,
        "income > 3",
    ],
)
def test_a_formula_is_arithmetic_and_nothing_else(formula):
    with pytest.raises(sw.InputError, match="not arithmetic on columns"):
        sw.Constraints(derived={"ratio": formula})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"derived": {"ratio": "100 * `loan amount` / income"}}, "Check the formula and its unit"),
        ({"derived": {"ratio": "9 ** 9 ** 9 ** 9 * income"}}, "Check the formula"),
        ({"derived": {"ratio": "`loan amount` / incme"}}, "Did you mean 'income'"),
        ({"derived": {"ratio": "ratio * 1"}}, "uses itself"),
        ({"derived": {"ratio": lambda rows: 0.5}}, "one value for each"),
        ({"derived": {"ratio": "`loan amount` / income"}, "mutable": ["ratio"]}, "which is derived"),
        ({"mutable": []}, "mutable is empty"),
        ({"mutable": ["income"], "immutable": ["income"]}, "both mutable and immutable"),
        ({"ranges": {"income": ("1000", None)}}, "formula of the applicant's own values"),
    ],
)
def test_bad_constraints_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sw.counterfactuals(by_ratio, LOANS[:1], LOANS, target=0, constraints=sw.Constraints(**options))


class Counting:
    def __init__(self, model):
        self.classes_, self.predict_proba, self.predict = (
            model.classes_,
            Recorder(model.predict_proba),
            Recorder(model.predict),
        )


@pytest.mark.parametrize("budget", [600, 3000, None])
@pytest.mark.parametrize("aim", [{"decision": sw.Decision(adverse=1)}, {"target": 0}])
def test_every_model_input_is_counted_and_the_budget_holds(budget, aim):
    model = Counting(BOOSTED)
    result = sw.counterfactuals(
        model, denied(BOOSTED, 12), TRAIN, constraints=sw.Constraints(budget=budget), **aim
    )
    spent = [row.n_evaluations for row in result]
    assert model.predict_proba.n_inputs + model.predict.n_inputs == result.n_shared_evaluations + sum(spent)
    assert max(spent) <= (budget or np.inf) and "found" in result.statuses
