import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import binom

import surewhy as sw
from surewhy.statistics.rates import difference_interval, rate_interval, ratio_interval
from tests.lending import TRAIN, book, lenders
from tests.oracles import Recorder, assert_covers, assert_unbiased, exact_shapley, tangled

LENDER = lenders()["bad from 0.2"]
ROWS = book(400, 3)
RACE = pd.Series(
    np.where(ROWS["score"] + np.random.default_rng(0).normal(0, 40, 400) > 690, "a", "b"), name="race"
)
OPTIONS = {"decision": LENDER.decision, "budget": 10_000}


@pytest.mark.parametrize("name", ["1 is default", "approved", "a score", "its own cut-off", "served column"])
def test_rates_are_the_lenders_own_and_the_proxy_comes_first(name):
    lender = lenders()[name]
    audit = sw.audit.disparity(lender.model, ROWS, TRAIN, by=RACE, decision=lender.decision, budget=10_000)
    rates = pd.Series(np.asarray(lender.approves(ROWS))).groupby(RACE).mean()
    assert {one.group: one.rate.value for one in audit.rates} == pytest.approx(dict(rates))
    assert (audit.group, audit.reference, audit.feature, audit.verdict) == ("b", "a", "score", None)
    assert audit.ratio.value == pytest.approx(rates["b"] / rates["a"])
    assert sum(share.value for share in audit.shares.values()) == pytest.approx(1)


@pytest.mark.parametrize("budget", [3_000, 20_000])
def test_parts_and_shares_cover_the_exact_ones(budget):
    """With the smaller budget, only some of the rows are walked."""
    rng = np.random.default_rng(0)
    group = np.arange(120) < 50
    people, background = (
        rng.normal(size=(120, 5)) + np.outer(group, [1, 0, 0.5, 0, 0.5]),
        rng.normal(size=(12, 5)),
    )
    values = np.array([exact_shapley(lambda x: tangled(x) >= 0.3, row, background) for row in people])
    parts = values[group].mean(axis=0) - values[~group].mean(axis=0)
    options = {"decision": sw.Decision(at_least=0.3), "reference": True, "budget": budget}
    gaps = [
        sw.audit.disparity(tangled, people[drawn], background, by=group[drawn], rng=run, **options)[False]
        for run, drawn in enumerate(rng.integers(120, size=(120, 200)))
    ]
    assert_unbiased(np.array([[one.value for one in gap.parts] for gap in gaps]), parts)
    for name, truth in (("parts", parts), ("shares", parts / parts.sum())):
        assert_covers(
            [
                [one.low <= t <= one.high for one, t in zip(getattr(gap, name), truth, strict=True)]
                for gap in gaps
            ]
        )


@pytest.mark.parametrize(("n", "p", "m", "q"), [(30, 0.3, 60, 0.6), (80, 0.05, 40, 0.5), (50, 0.9, 50, 0.95)])
def test_gap_and_ratio_cover_over_every_outcome(n, p, m, q):
    covered, chances = np.zeros(2), np.outer(binom.pmf(range(n + 1), n, p), binom.pmf(range(m + 1), m, q))
    for a, b in np.ndindex(n + 1, m + 1):
        rates = rate_interval(a, n, 0.95), rate_interval(b, m, 0.95)
        gap, ratio = difference_interval(*rates), ratio_interval(*rates)
        covered += np.multiply([gap[1] <= p - q <= gap[2], ratio[1] <= p / q <= ratio[2]], chances[a, b])
    assert ((covered > 0.93) & (covered < 0.98)).all()


def test_every_way_of_giving_the_groups_agrees_and_the_model_never_sees_them():
    model = Recorder(lambda rows: LENDER.model.predict_proba(rows)[:, 0])
    options, table = OPTIONS | {"decision": sw.Decision(at_most=0.2)}, ROWS.assign(race=RACE)
    expected = sw.audit.disparity(model, table, TRAIN, by="race", **options).to_frame()
    for by in (RACE.tolist(), RACE.to_numpy(), RACE[::-1], pl.Series(RACE.tolist()), RACE.to_frame()):
        pd.testing.assert_frame_equal(
            sw.audit.disparity(model, table, TRAIN, by=by, **options).to_frame(), expected
        )
    assert {tuple(batch.columns) for batch in model.batches} == {tuple(TRAIN.columns)}
    assert sw.audit.disparity(LENDER.model, table, by="race", **OPTIONS).feature == "score"


def test_every_other_audit_keeps_the_column_from_the_model():
    table, model, decision = ROWS.assign(race=RACE), LENDER.model, LENDER.decision
    assert "does not take 'race'" in str(
        sw.audit.scaffolding(model, table[:60], sensitive="race", contexts="swaps")
    )
    costs = sw.audit.recourse(model, table[:8], table, groups="race", decision=decision, restarts=0)
    assert {one.group for one in costs.groups} == {"a", "b"}
    assert sw.audit.faithfulness(model, table[:8], sw.Table(table[:20])).beats_random
    assert sw.audit.stability(model, table[:2], table[:20], seeds=1, neighbours=0).n_inputs == 2
    assert sw.audit.background(model, table[:10], table[:50], table[:5]).feature_names == tuple(TRAIN)
    assert sw.audit.real_rows(model, table[:60], table[:1]).feature_names == tuple(TRAIN)


def test_a_group_that_the_model_reads_is_said_to_be_read():
    table = ROWS.assign(male=(RACE == "a").astype(int))
    audit = sw.audit.disparity(
        lambda x: x["male"] - x["dti"], table, by="male", decision=sw.Decision(at_least=-0.2)
    )
    assert "'male', which the model reads directly" in audit.sentence and audit.shares["income"].high == 0


def test_numbers_are_banded_and_tiny_or_missing_groups_are_never_the_reference():
    audit = sw.audit.disparity(LENDER.model, ROWS, TRAIN, by="score", **OPTIONS)
    assert [one.n_rows for one in audit.rates] == pytest.approx([100] * 4, abs=6)
    approved = np.flatnonzero(LENDER.approves(ROWS))
    by = RACE.astype(object)
    by[approved[:3]], by[approved[3:18]] = "tiny", None
    audit = sw.audit.disparity(LENDER.model, ROWS, TRAIN, by=by, **OPTIONS)
    assert audit.reference == "a" and audit["tiny"].parts == () and "missing" in str(audit)


def test_a_proxy_that_other_features_offset_is_still_named():
    rng, group = np.random.default_rng(0), np.repeat(["a", "b"], 200)
    rows = np.tile(rng.normal(size=(200, 7)), (2, 1)) + np.outer(group == "a", [1.2, *[-0.2] * 6])
    for reference in "ab":
        options = {"decision": sw.Decision(at_least=0), "reference": reference, "budget": 30_000}
        audit = sw.audit.disparity(lambda x: x.sum(axis=1), rows, by=group, **options)
        assert (audit.gap.value, audit.feature) == (
            0,
            "x0",
        ) and "lowers the rate where group = b" in audit.sentence


def test_equal_groups_name_no_feature():
    rows = pd.concat([ROWS[:100]] * 2)
    audit = sw.audit.disparity(LENDER.model, rows, TRAIN, by=[0] * 100 + [1] * 100, **OPTIONS)
    assert (audit.feature, audit.gap.value, audit.shares["dti"].high) == (None, 0, np.inf)
    nobody = sw.audit.disparity(
        LENDER.model, ROWS, by=RACE, decision=sw.Decision(favourable="good", cutoff=1)
    )
    assert nobody.feature is None and "No outcome is favourable" in str(nobody)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decision": None}, "'bad', 'good'"),
        ({"by": "rce"}, "by: 'rce' is not one of"),
        ({"by": RACE[:9].tolist()}, "400 labels"),
        ({"by": RACE.set_axis(range(500, 900))[:399]}, "another index"),
        ({"by": ["a"] * 400}, "two groups of at least 10"),
        ({"by": list(map(str, range(400)))}, "400 different values"),
        ({"reference": "c"}, "reference"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        sw.audit.disparity(LENDER.model, ROWS, TRAIN, **OPTIONS | {"by": RACE} | options)


@pytest.mark.parametrize("background", [None, "with the column"])
@pytest.mark.parametrize("kind", ["refuses it", "ignores it", "needs it", "reads it if it is there"])
def test_a_function_gets_the_group_column_only_if_it_reads_it(kind, background):
    rows, batches = ROWS[["score", "dti"]].assign(race=RACE), []

    def model(batch):
        batches.append(batch)
        if kind == "refuses it":
            return batch.to_numpy(float)[:, 0]
        if kind == "ignores it" or (kind != "needs it" and "race" not in batch):
            return batch["score"]
        return batch["score"] - 500 * (batch["race"] == "b")

    policy = sw.Decision(at_least=680)
    audit = sw.audit.disparity(model, rows, background and rows, by="race", decision=policy, budget=2_000)
    if kind in ("refuses it", "ignores it"):
        assert audit.feature_names == ("score", "dti") and "did not receive 'race'" in str(audit)
        assert [(one["race"].to_numpy() == RACE).mean() < 0.7 for one in batches if "race" in one] == [True]
    else:
        assert audit.feature == "race" and "received 'race' as an input" in str(audit)


def test_of_crossed_columns_a_function_gets_those_that_it_reads():
    rows = ROWS[["score", "dti"]].assign(race=RACE)
    audit = sw.audit.disparity(
        lambda x: x["score"] - x["dti"], rows, by=["race", "dti"], decision=sw.Decision(at_least=680)
    )
    assert (audit.given_to_model, audit.kept_from_model) == (("dti",), ("race",))
