from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from scipy.special import softmax

import surewhy as sw
from tests.lending import DEFAULTED, RISK, TRAIN, book, lenders
from tests.oracles import assert_covers, exact_shapley, tangled

LENDER = lenders()["1 is default"]
ROWS = book(160, 3).set_axis(pd.Index([f"A{i:03}" for i in range(160)], name="account"))
TRUE = (ROWS - TRAIN.mean()) * RISK  # in log-odds
CODES = {"R1": {"text": "Too much debt", "features": ["dti", "income"]}, "late": "Late payments"}


def audit(claimed, rows=ROWS, **options):
    return sw.audit.attributions(LENDER.model, rows, TRAIN[:300], claimed, **{"budget": 30_000} | options)


def reasons_of(values):
    lists = [
        [name for name in row.sort_values(ascending=False).index[:2] if row[name] > 0]
        for _, row in values.iterrows()
    ]
    return pd.DataFrame([[*one, None, None][:2] for one in lists], values.index, ["reason_1", "reason_2"])


def shap_like(values):
    return SimpleNamespace(values=values.to_numpy(), base_values=0, data=None, feature_names=list(values))


HONEST = {
    "as it is": TRUE,
    "an array": TRUE.to_numpy(),
    "another order": TRUE.iloc[::-1, ::-1],
    "an id column": TRUE.iloc[::-1].reset_index().rename(columns={"account": "Customer number"}),
    "polars": pl.from_pandas(TRUE.iloc[::-1].reset_index()),
    "no ids": TRUE.reset_index(drop=True),
    "some rows": TRUE[40:],
    "the other class": -TRUE,
    "rounded": TRUE.round(2),
    "a small background": (ROWS - TRAIN[:10].mean()) * RISK,
    "shap's names": shap_like(TRUE.iloc[:, ::-1]),
    "beside the values": ROWS.join(TRUE.add_prefix("SHAP_")).assign(base_value=-0.6, prediction=0.5),
    "one line per feature": TRUE.reset_index().melt("account", var_name="feature", value_name="attribution"),
    "the top two": TRUE.where(TRUE.abs().rank(axis=1) > 2),
}


@pytest.mark.parametrize("name", HONEST)
def test_honest_files_pass(name):
    assert audit(HONEST[name], decision=LENDER.decision).findings == ()


@pytest.mark.parametrize(
    ("claimed", "kind", "feature"),
    [
        (TRUE.assign(dti=0.0), "understated", "dti"),
        (TRUE.drop(columns="dti"), "understated", "dti"),
        (TRUE.assign(dti=0.0, income=TRUE["income"] + TRUE["dti"]), "understated", "dti"),
        (TRUE.assign(late=-TRUE["late"], dti=TRUE["dti"] + 2 * TRUE["late"]), "reversed", "late"),
        (TRUE[::-1].set_axis(TRUE.index), "other_rows", None),
        (TRUE.reset_index(drop=True).sample(frac=1, random_state=0), "other_rows", None),
        (TRUE * 0 + TRUE.mean(), "same_for_all", None),
        (TRUE * 0, "same_for_all", None),
        (TRUE * 1.2, "rescaled", None),
        (TRUE.assign(dti=TRUE["dti"] * 0.8), "sum", None),
    ],
)
def test_doctored_files_are_flagged_and_the_fault_is_named(claimed, kind, feature):
    found = audit(claimed)
    assert (found.verdict, found.findings[0].kind, found.feature) == ("flagged", kind, feature)


def test_details_of_findings():
    assert (
        "The rest appears under 'income'"
        in audit(TRUE.assign(dti=0.0, income=TRUE["income"] + TRUE["dti"])).sentence
    )
    assert "wrong sign" in audit(-TRUE, target=1).sentence
    assert audit(TRUE * -30 + 100, additive=False).verdict == "not_detected"
    assert audit(TRUE.assign(dti=0.0) * 30, additive=False).feature == "dti"
    assert [
        one.kind for one in audit(TRUE.assign(dti=TRUE["dti"] - 3)).findings if one.feature == "dti"
    ] != []
    picked = ROWS.reset_index(drop=True).query("late > 0")
    assert audit(TRUE.reset_index(drop=True), picked).matched_by == "'index'"
    some = audit(TRUE[40:], ROWS[:100])
    assert (some.n_rows, some.n_absent, some.n_unmatched) == (60, 40, 60)


@cache
def boosted():
    model = LGBMClassifier(n_estimators=25, num_leaves=8, verbose=-1, n_jobs=1).fit(TRAIN, DEFAULTED)
    return model, pd.DataFrame(model.predict(ROWS, pred_contrib=True), ROWS.index, [*ROWS, "bias"])


def test_path_dependent_values_of_trees_pass_and_doctored_ones_do_not():
    model, values = boosted()
    found = sw.audit.attributions(model, ROWS, TRAIN, values, budget=20_000)
    assert (found.verdict, found.scale) == ("not_detected", "log-odds of class True")
    swapped = values.rename(columns={"late": "income", "income": "late"})
    assert sw.audit.attributions(model, ROWS, TRAIN, swapped, budget=20_000).verdict == "flagged"


def test_surewhys_own_results_pass():
    assert audit(sw.explain(LENDER.model, ROWS[:30], TRAIN[:20])).scale == "probability of class 1"
    letters = sw.reasons(LENDER.model, ROWS[:60], TRAIN[:20], decision=LENDER.decision, codes=CODES)
    for claimed in (
        letters,
        letters.to_frame().filter(regex="^id|reason_"),
        letters.to_frame().filter(regex="^id|feature_"),
    ):
        assert audit(claimed, decision=LENDER.decision, codes=CODES).findings == ()


@pytest.mark.parametrize("name", ["1 is default", "1 is repaid", "good from 0.7", "a score", "served column"])
def test_reason_codes(name):
    lender = lenders()[name]

    def found(claimed):
        return sw.audit.attributions(lender.model, ROWS, TRAIN[:300], claimed, decision=lender.decision)

    assert found(reasons_of(TRUE)).verdict == "not_detected"
    hidden = found(reasons_of(TRUE.assign(late=0)))
    assert (hidden.verdict, hidden.feature) == ("flagged", "late") and hidden.examples
    assert found(reasons_of(TRUE)[::-1].set_axis(TRUE.index)).verdict == "flagged"


def test_reasons_as_a_spreadsheet_saves_them():
    lines = reasons_of(TRUE.assign(late=0)).fillna("N/A").reset_index()[::-1].reset_index(drop=True)
    found = audit(lines.reindex(range(len(lines) + 2)), ROWS.reset_index(), decision=LENDER.decision)
    assert (found.feature, found.n_rows, found.n_unmatched) == ("late", len(ROWS), 0)
    assert found.examples and set(found.examples) <= set(ROWS.index)


def test_a_few_rows_together_show_what_none_shows_alone():
    rows = ROWS[~np.asarray(LENDER.approves(ROWS))][:14]
    true = TRUE.loc[rows.index]

    def found(claimed):
        return audit(claimed, rows, decision=LENDER.decision)

    assert found(reasons_of(true)).findings == ()
    driver = reasons_of(true).stack().mode()[0]
    hidden = found(reasons_of(true.assign(**{driver: 0})))
    assert (hidden.verdict, hidden.feature, hidden.list_counts[driver][1]) == ("flagged", driver, 0)
    assert found(reasons_of(true)[::-1].set_axis(rows.index)).verdict == "flagged"
    assert found(reasons_of(true).iloc[[0] * 14].set_axis(rows.index)).findings[0].kind == "one_list"


@pytest.mark.parametrize("centre", ["median", "mean"])
def test_reasons_against_one_central_row_are_honest(centre):
    """The model's best value of x0 is the central one, so that row and the whole background disagree."""
    rows = pd.DataFrame(np.random.default_rng(0).exponential(size=(300, 3))).add_prefix("x")
    middle = rows.agg(centre)

    def parts(x):
        return x.assign(x0=3 * (x["x0"] - middle["x0"]).abs())

    claimed = reasons_of(parts(rows) - parts(middle.to_frame().T).iloc[0])
    found = sw.audit.attributions(
        lambda x: parts(x).sum(axis=1), rows, rows, claimed, decision=sw.Decision(at_most=3), budget=30_000
    )
    assert (found.findings, found.centre) == ((), centre) and f"{centre} row" in str(found)


def test_values_against_the_median_row_are_honest():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(size=200), 3.0 * (rng.random(200) < 0.2), rng.normal(size=200)])

    def model(x):
        return np.tanh(x[:, 0]) * x[:, 1] + x[:, 2] * np.exp(-4 * x[:, 0] ** 2)

    claimed = np.array([exact_shapley(model, row, np.median(rows, axis=0)[None]) for row in rows])
    found = sw.audit.attributions(model, rows, rows, claimed, budget=30_000)
    assert (found.findings, found.centre) == ((), "median")
    assert sw.audit.attributions(model, rows, rows, claimed[:, ::-1], budget=30_000).verdict == "flagged"


def test_several_classes_logs_and_one_hot_columns():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"a": rng.normal(size=60), "b": rng.normal(size=60), "city": rng.choice(["Oslo", "Lima"], 60)}
    )
    parts = pd.DataFrame(
        {"num__a": rows["a"], "num__b": -rows["b"], "cat__city_Oslo": (rows["city"] == "Oslo") * 2.0}
    )
    found = sw.audit.attributions(
        lambda x: np.exp(x["a"] - x["b"] + 2 * (x["city"] == "Oslo")), rows, rows, parts
    )
    assert (found.verdict, found.scale) == ("not_detected", "log output")

    def classifier(x):
        return softmax(np.column_stack([x["a"], x["b"], x["a"] * 0]) * 2, axis=1)

    for target in (None, 2):
        own = sw.explain(classifier, rows[["a", "b"]], rows[["a", "b"]], target=target)
        assert (
            sw.audit.attributions(classifier, rows[["a", "b"]], rows[["a", "b"]], own).verdict
            == "not_detected"
        )


def test_slopes_cover_the_exact_ones():
    rng = np.random.default_rng(0)
    people, background = rng.normal(size=(150, 5)), rng.normal(size=(20, 5))
    true, claimed = (
        np.array([exact_shapley(tangled, row, own) for row in people]) for own in (background, background[:2])
    )
    slopes = np.array([np.polyfit(true[:, j], claimed[:, j], 1)[0] for j in range(5)])
    found = [
        sw.audit.attributions(tangled, people[rows], background, claimed[rows], rng=run)
        for run, rows in enumerate(rng.integers(150, size=(130, 60)))
    ]
    assert_covers([(one.low <= slopes) & (slopes <= one.high) for one in found], low=0.92)


def test_faithfulness_reads_shaps_names():
    by_frame, by_shap = (
        sw.audit.faithfulness(LENDER.model, ROWS[:10], TRAIN[:50], one).sentence
        for one in (TRUE[:10], shap_like(TRUE.iloc[:10, ::-1]))
    )
    assert by_frame == by_shap


@pytest.mark.parametrize(
    ("claimed", "message"),
    [
        (TRUE.rename(columns={"dti": "debt"}), "claimed has the column 'debt'"),
        (TRUE.rename(index=lambda name: f"B{name}"), "No id under 'account'"),
        (pd.concat([TRUE, TRUE[:1]]), "'a000' more than once"),
        (TRUE[:50].reset_index(drop=True), "50 lines for 160 rows"),
        (TRUE[:5], "too few rows"),
        (TRUE.assign(dti="high"), "'high' under 'dti'"),
        (TRUE.assign(dti=np.inf), "inf under 'dti'"),
        (reasons_of(TRUE), "give a decision"),
        (reasons_of(TRUE).replace("dti", "R9"), "the reason 'R9'"),
        ("vendor.csv", "Read the file first"),
    ],
)
def test_bad_input(claimed, message):
    with pytest.raises((ValueError, TypeError), match=message):
        audit(claimed)
