import numpy as np
import pandas as pd
import pytest

import surewhy as sw
from tests.lending import book, lenders
from tests.oracles import assert_covers

ROWS = book(150, 3)
RIGHT = {"late": "hurts", "dti": "hurts", "score": "helps", "income": "helps"}


@pytest.mark.parametrize("name", lenders())
def test_helps_and_hurts_follow_the_decision_however_it_is_stated(name):
    lender = lenders()[name]
    table = ROWS.assign(race="a") if hasattr(lender.model, "feature_names_in_") else ROWS
    audit = sw.audit.monotone(lender.model, table, RIGHT | {"dti": "helps"}, decision=lender.decision)
    assert (audit.verdict, audit.feature) == ("flagged", "dti")
    assert [one.share.value for one in audit.features] == [1, 0, 0, 0]
    assert audit["dti"].turned.value > 0


def dipping(x):
    return x[:, 0] - 3 * (x[:, 0] == 4) * (x[:, 1] > 0) * x[:, 1]


def test_share_and_size_cover_the_exact_ones():
    rng = np.random.default_rng(0)
    people = np.column_stack([rng.integers(0, 7, 2_000), rng.normal(size=2_000)])
    moves = [
        np.sign(value - people[:, 0]) * (dipping(people) - dipping(people * [0, 1] + [value, 0]))
        for value in range(7)
    ]
    worst = np.max(moves, axis=0)
    found = [
        sw.audit.monotone(dipping, people[rows], {0: 1})["x0"]
        for rows in rng.integers(2_000, size=(300, 200))
    ]
    truth = (worst > 0).mean(), worst[worst > 0].mean()
    assert_covers(
        [
            [one.share.low <= truth[0] <= one.share.high, one.size.low <= truth[1] <= one.size.high]
            for one in found
        ]
    )


def test_examples_are_the_models_own_answers_and_a_narrow_dip_is_found():
    rows = ROWS.set_axis([f"A{i}" for i in range(len(ROWS))])

    def model(batch):
        return batch["income"] / 1e5 - 0.01 * (batch["income"] == rows["income"].iloc[7])

    audit = sw.audit.monotone(model, rows, {"income": +1})
    assert audit.verdict == "flagged" and audit["income"].share.value < 0.1
    for case in audit["income"].examples:
        row = rows.loc[[case.row]]
        assert [model(row).item(), model(row.assign(income=case.changed_to)).item()] == [
            case.output,
            case.changed_output,
        ]
    assert sw.audit.monotone(model, rows, {"income": +1}, tolerance=0.01).verdict == "not_detected"


def test_rounding_and_noise_are_no_violation_but_a_dip_under_noise_is():
    """The test of a random model errs once in 10,000."""
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.integers(0, 7, 200), rng.normal(size=200)])
    jittery = sw.audit.monotone(lambda x: 600 + x[:, 1] + 1e-4 * np.sin(x[:, 0]), rows, {0: 1})
    noisy = sw.audit.monotone(lambda x: x[:, 1] + rng.normal(0, 0.3, len(x)), rows, {0: 1})
    dips = sw.audit.monotone(lambda x: dipping(x) + rng.normal(0, 0.3, len(x)), rows, {0: 1})
    trifling = sw.audit.monotone(lambda x: x[:, 1] - 1e-4 * x[:, 0], rows, {0: 1})
    verdicts = [one.verdict for one in (jittery, noisy, dips, trifling)]
    assert verdicts == ["not_detected", "not_detected", "flagged", "review"]


def test_every_kind_of_column(mixed_frame):
    def model(x):
        days = (x["opened"] - pd.Timestamp("2020-01-01")).dt.days.fillna(0)
        city = x["city"].map({"Oslo": 1, "Lima": 2, "Pune": 0}).astype(float).fillna(9)
        return x["grade"].cat.codes + x["owner"] - np.log(x["amount"].fillna(1)) + days / 900 + city

    right = {"grade": 1, "owner": 1, "amount": -1, "opened": 1, "city": ["Pune", "Oslo", "Lima"]}
    assert sw.audit.monotone(model, mixed_frame, right).verdict == "not_detected"
    wrong = {name: one[::-1] if name == "city" else -one for name, one in right.items()}
    audit = sw.audit.monotone(model, mixed_frame, wrong)
    assert all(one.share.value == 1 for one in audit.features)
    assert audit["amount"].n_rows == mixed_frame["amount"].count()
    with pytest.raises(ValueError, match="'city' holds categories that have no order"):
        sw.audit.monotone(model, mixed_frame, {"city": 1})


@pytest.mark.parametrize(
    ("directions", "message"),
    [
        ({"dept": 1}, "'dept' is not one of"),
        ({"dti": 0}, "is 0. Give"),
        (RIGHT, "need a decision"),
        ([], "must map"),
    ],
)
def test_bad_input(directions, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sw.audit.monotone(lenders()["good"].model, ROWS, directions)
