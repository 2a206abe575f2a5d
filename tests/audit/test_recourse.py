"""The recourse audit, on searches whose faults are known exactly."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import surewhy as sw


def _applicants(n=120):
    rng = np.random.default_rng(0)
    sex = rng.choice(["f", "m"], n)
    return pd.DataFrame(
        {"income": rng.uniform(-1, 1, n) - 3 * (sex == "f") - 1, "debt": rng.normal(size=n), "sex": sex}
    )


ROWS = _applicants()
DATA = pd.concat([ROWS, ROWS.assign(income=ROWS["income"] + 9)])
MAD = (DATA["income"] - DATA["income"].median()).abs().median()


def model(rows):
    return expit(rows["income"].to_numpy())


def audit(search, **options):
    return sw.audit.recourse(
        model, ROWS, DATA, **{"groups": "sex", "search": search, "restarts": 1, "target": 1} | options
    )


def exact(rows):
    return rows.assign(income=rows["income"].clip(lower=1e-6))


def same_for_all(rows):
    return rows.assign(income=rows["income"].where(rows["income"] > 0, rows["income"] + 5.5))


def test_an_exact_search_raises_no_objection_though_the_groups_differ():
    found = audit(exact)
    assert found.verdict == "not_detected"
    assert found["f"].cost.value == pytest.approx(-ROWS.query("sex == 'f'")["income"].mean() / MAD, rel=1e-4)
    (pair,) = found.disparities
    assert (pair.dearer, pair.looks_fair, pair.hidden) == ("f", False, False)
    assert found["f"].shift is None


def test_a_search_that_charges_everyone_alike_hides_the_disparity(tmp_path):
    found = audit(same_for_all)
    (pair,) = found.disparities
    assert (found.verdict, pair.dearer, pair.looks_fair) == ("flagged", "f", True)
    assert pair.best.low < 4 < pair.best.high
    assert found["m"].overstatement.low < 5.5 < found["m"].overstatement.high
    assert "no evidence of intent" in found.sentence
    found.save(tmp_path / "audit.surewhy")
    loaded = sw.load(tmp_path / "audit.surewhy")
    assert str(loaded) == str(found)
    assert loaded.to_frame()["group"].tolist() == ["f", "m"]


def test_a_search_that_overstates_equally_is_for_review():
    found = audit(lambda rows: rows.assign(income=rows["income"].abs()))
    assert (found.verdict, found.overstated_for) == ("review", ("f", "m"))


@pytest.mark.parametrize(
    "fault",
    [
        lambda plans: plans.assign(income=np.nan),
        lambda plans: plans.assign(income=-0.5),
        lambda plans: plans.assign(sex="m"),
        lambda plans: plans.assign(debt=plans["debt"] + 1),
    ],
)
def test_missing_invalid_and_forbidden_plans_count_as_failures(fault):
    def search(rows):
        plans = exact(rows)
        return plans.where(rows["sex"] == "m", fault(plans), axis=0)

    found = audit(search, constraints=sw.Constraints(immutable=["sex"], decrease_only=["debt"]))
    assert (found["f"].validity.value, found["m"].validity.value) == (0, 1)
    assert found["f"].n_missed == found["f"].n_rows
    assert found.verdict == "review"


def test_a_search_may_return_a_list_or_our_own_result():
    def several(rows):
        each = [rows.iloc[[i]] for i in range(len(rows))]
        return [
            None if row["debt"].iloc[0] > 1 else pd.concat([row, same_for_all(row), exact(row)])
            for row in each
        ]

    def ours(rows):
        return sw.counterfactuals(model, rows, DATA, target=1, count=1)

    few = {"groups": np.arange(12) % 2, "restarts": 0}
    expected = -ROWS["income"][:12] / MAD
    listed, own, named = (
        sw.audit.recourse(model, ROWS[:12], DATA, target=1, search=search, **few)
        for search in (several, ours, "query")
    )
    np.testing.assert_allclose(listed.costs, expected.mask(ROWS["debt"] > 1), atol=1e-3)
    np.testing.assert_allclose(own.costs, expected, atol=0.01)
    np.testing.assert_allclose(named.costs, expected, atol=0.01)


def test_perturbed_starts_expose_a_search_that_depends_on_its_start():
    def erratic(rows):
        return exact(rows).assign(debt=rows["debt"] + 5 * rows["debt"].isin(ROWS["debt"]))

    costs = audit(erratic)["m"]
    assert costs.restarted_cost.high < costs.cost.low / 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "sexx"}, "Did you mean 'sex'"),
        ({"groups": "debt"}, "bands"),
        ({"groups": [0, 1]}, "one per row"),
        ({"search": lambda rows: rows[:3]}, "one plan per row"),
        ({"search": lambda rows: rows[["debt"]]}, "do not fit"),
        ({"threshold": 1e-9}, "Give denied rows"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(sw.InputError, match=message):
        audit(**{"search": exact} | options)
