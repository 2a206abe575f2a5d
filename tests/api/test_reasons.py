import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import surewhy as sw
from tests.lending import DEFAULTED, NEW, RISK, TRAIN, lenders, true_drivers
from tests.oracles import Recorder

MODEL, DECISION = lenders()["1 is default"].model, sw.Decision(adverse=1, cutoff=0.3)
BAD = pd.DataFrame({"late": [3], "dti": [0.5], "score": [680.0], "income": [90_000.0]}, index=["A-7"])


def letters(rows=BAD, model=MODEL, **options):
    return sw.reasons(model, rows, TRAIN, **{"decision": DECISION} | options)


def test_one_line_per_applicant():
    result = letters(NEW, k=2)
    frame = result.to_frame()
    assert list(frame["id"]) == list(NEW.index)
    np.testing.assert_allclose(frame["score"], MODEL.predict_proba(NEW)[:, 1])
    assert (
        list(frame["reason_1"].notna()) == list(frame["score"] >= 0.3) == list(frame["decision"] == "adverse")
    )
    assert "reason_3" not in frame and len(result[3:5]) == 2
    assert letters()[0].id == "A-7" and letters(ids=[9])[0].id == 9


@pytest.mark.parametrize("method", [sw.Shapley(), sw.Shapley(read=False)], ids=["read", "sampled"])
def test_the_table_says_what_each_letter_does(method):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(3, size=(60, 4)) * [1, 1, 1, 2.0], columns=list("abcd"))
    table = pd.concat([table, table.rename(columns={"a": "b", "b": "a"})], ignore_index=True)  # for ties
    table = table.assign(d=table["d"].mask(rng.random(120) < 0.3))
    model = make_pipeline(SimpleImputer(strategy="constant", fill_value=5), LinearRegression())
    model.fit(table, table.fillna(5).sum(axis=1))
    codes = {"R1": {"text": "High d", "features": ["d"], "missing": "No d"}}
    options = {
        "decision": sw.Decision(at_most=6),
        "k": 3,
        "codes": codes,
        "protected": ["c"],
        "method": method,
    }
    result = sw.Explainer(model, table).reasons(table[:40], **options)[rng.permutation(40)[:35]]
    columns = result.to_columns()
    assert (
        {"High d", "No d", None} < set(columns["reason_1"])
        and any(columns["tied"])
        and any(columns["protected"])
    )
    for row, letter in enumerate(result):
        expected = {"id": letter.id, "score": letter.score, "reference": letter.reference, "settled": True}
        expected |= {name: ", ".join(getattr(letter, name)) or None for name in ("protected", "tied")}
        for place, one in enumerate([*letter.reasons, None, None, None][:3], 1):
            fields = {"reason": "text", "feature": "feature", "code": "code"}
            expected |= {f"{name}_{place}": one and getattr(one, field) for name, field in fields.items()}
        assert {name: columns[name][row] for name in expected} == expected


@pytest.mark.parametrize(
    "codes",
    [
        {"late": "Poor record", "score": "Poor record", "absent": "Not in this model"},
        {"Poor record": ["late", "score", "absent"]},
        {"R7": {"text": "Poor record", "features": ["late", "score"]}},
    ],
)
def test_a_code_of_several_features_is_summed_and_given_once(codes):
    first, second = letters(codes=codes)[0].reasons
    assert (first.text, first.features, second.text) == ("Poor record", ("late", "score"), "dti = 0.5")
    truth = ((BAD.iloc[0] - TRAIN.mean()) * RISK)[["late", "score"]].sum()
    assert first.low == first.high == pytest.approx(truth)
    sampled = letters(model=lambda rows: MODEL.predict_proba(rows), codes=codes)[0].reasons[0]
    assert (
        abs(sampled.attribution - truth) < sampled.high - sampled.low < 0.03 * truth
    )  # four standard errors


def test_an_empty_dictionary_file_is_refused(tmp_path):
    (path := tmp_path / "codes.toml").touch()
    with pytest.raises(sw.InputError, match="holds no reason codes"):
        letters(codes=path)


def test_a_dictionary_file_with_strict_wording_and_missing_values(tmp_path):
    (path := tmp_path / "codes.toml").write_text(
        '[codes.R1]\ntext = "Too many late payments"\nfeatures = ["late"]\n'
        '[codes.R2]\ntext = "Debts too high"\nmissing = "Debts not known"\nfeatures = ["dti"]\n'
    )

    def model(rows):
        return MODEL.predict_proba(rows.fillna({"late": 5, "dti": 0.6}))

    frame = letters(BAD.assign(dti=np.nan), model, codes=path).to_frame()
    assert frame.loc[0, ["reason_1", "code_1", "reason_2", "code_2"]].tolist() == [
        "Too many late payments",
        "R1",
        "Debts not known",
        "R2",
    ]
    assert letters(BAD.assign(late=np.nan), model, codes=path)[0].texts[0] == "late is missing"
    with pytest.raises(sw.InputError, match="no wording for 'score', 'income'"):
        letters(codes=path, strict=True)
    with pytest.raises(sw.InputError, match="a missing 'late'"):
        letters(BAD.assign(late=np.nan), model, codes={"Anything": list(TRAIN)}, strict=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"codes": {"A": ["late"], "B": ["late"]}}, "under both"),
        ({"codes": {"R1": {"txt": "x"}}}, "Did you mean 'text'"),
        ({"codes": ["late"]}, "must be a mapping"),
        ({"reference": "aproved"}, "Did you mean 'approved'"),
        ({"protected": ["sex"]}, "protected: 'sex'"),
        ({"ids": [1, 2]}, "2 entries for 1 rows"),
        ({"k": 0}, "k must be"),
        ({"decision": "approved"}, "must be a surewhy.Decision"),
        (
            {"decision": sw.Decision(adverse=1, cutoff=1e-9), "reference": "approved"},
            "no row of the background",
        ),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        letters(**options)


def test_each_reference_compares_with_its_own_applicants():
    scores = pd.Series(MODEL.predict_proba(TRAIN)[:, 1])
    approved = scores[scores < 0.3]
    references = {
        "all": TRAIN,
        "approved": TRAIN.loc[approved.index],
        "cutoff": TRAIN.loc[approved.nlargest(len(approved) // 10).index],
    }
    for name, reference in references.items():
        (letter,) = letters(reference=name)
        assert (letter.features, letter.reference) == (true_drivers(BAD.iloc[0], reference), name)
        assert letter.reasons[0].attribution == pytest.approx(
            0.8 * (3 - reference["late"].mean()),
            abs=2 * (letter.reasons[0].high - letter.reasons[0].attribution) + 1e-6,
        )


def test_a_denied_applicant_who_beats_the_average_everywhere_still_gets_reasons():
    good = pd.DataFrame({"late": [0], "dti": [0.3], "score": [700.0], "income": [50_000.0]})
    (letter,) = letters(good, decision=sw.Decision(adverse=1, cutoff=0.03))
    assert (
        not true_drivers(good.iloc[0]) and letter.adverse and letter.reasons and letter.reference == "cutoff"
    )


def test_a_protected_feature_is_flagged_and_kept():
    result = letters(protected="score", codes={"Poor record": ["late", "score"]})
    assert result[0].protected == ("score",) and result[0].texts[0] == "Poor record"
    assert result.to_frame()["protected"][0] == "score" and "PROTECTED: score" in str(result)


def test_the_reasons_are_settled_although_larger_values_are_favourable():
    """Each of ten runs would pick another set with a chance of under 1 in 1,000."""
    background = np.random.default_rng(0).normal(size=(2000, 30))
    weights = np.r_[[1.0] * 4, -np.geomspace(0.5, 0.1, 26)]

    def model(rows):
        return np.tanh(rows @ weights / 4)

    explainer = sw.Explainer(model, background, decision=sw.Decision(at_least=0))
    runs = [explainer.reasons(np.ones(30), rng=seed)[0] for seed in range(10)]
    assert all(one.settled for one in runs) and {one.features for one in runs} == {("x4", "x5", "x6", "x7")}


def test_a_tie_is_declared_and_broken_by_a_fixed_rule():
    column = np.random.default_rng(0).normal(size=(200, 14))
    background = pd.DataFrame(
        np.vstack([column, column[:, [1, 0, *range(2, 14)]]]), columns=list("bacdefghijklmn")
    )

    def model(rows):
        return np.tanh((rows["a"] + rows["b"] + 0.2 * rows.iloc[:, 2:].sum(axis=1)) / 3)

    row = background[:1] * 0 + np.r_[2, 2, np.zeros(12)]
    explainer = sw.Explainer(model, background, decision=sw.Decision(at_most=0))
    runs = [explainer.reasons(row, k=1, rng=seed)[0] for seed in range(6)]
    assert [one.features for one in runs].count(("a",)) >= 5 and all(one.settled for one in runs)
    assert all(set(one.tied) == {"a", "b"} for one in runs)
    assert explainer.reasons(row, k=1, codes={"b": "B", "a": "A"})[0].texts == ("B",)
    with pytest.warns(sw.PrecisionWarning):
        assert not explainer.reasons(row, k=1, budget=400)[0].settled


def test_the_scale_is_that_on_which_the_model_adds_up():
    boosted = make_pipeline(StandardScaler(), GradientBoostingClassifier(n_estimators=20)).fit(
        TRAIN, DEFAULTED * 1
    )
    forest = RandomForestClassifier(10, min_samples_leaf=30).fit(TRAIN, DEFAULTED * 1)
    models = [
        boosted,
        lambda rows: boosted.predict_proba(rows),
        forest,
        lambda rows: 0.05 + rows["dti"] + rows["late"] / 30,
    ]
    assert [letters(model=model, budget=20_000).link for model in models] == [
        "logit",
        "logit",
        "identity",
        "identity",
    ]
    assert letters(link="identity").link == "identity"


def test_a_prepared_explainer_gives_the_same_letters_without_rescoring():
    model = Recorder(MODEL.predict_proba)
    explainer = sw.Explainer(model, TRAIN, decision=DECISION)
    explainer.reasons(BAD)
    model.batches.clear()
    prepared = explainer.reasons(NEW, reference="approved")
    assert model.n_inputs == len(NEW) + sum(one.explanation.n_evaluations for one in prepared if one.adverse)
    pd.testing.assert_frame_equal(prepared.to_frame(), letters(NEW, model, reference="approved").to_frame())


def test_polars_and_a_range_with_two_ends():
    def points(rows):
        return rows["score"] - 20 * rows["late"]

    rows = pl.DataFrame({"late": [5, 1, 0], "score": [700.0, 690.0, 790.0]})
    result = sw.reasons(
        points,
        rows,
        pl.from_pandas(TRAIN[["late", "score"]]),
        decision=sw.Decision(at_least=650, at_most=750),
    )
    assert [letter.features for letter in result] == [("late",), (), ("score", "late")]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_exports_keep_text_as_text(suffix, tmp_path):
    path, account = tmp_path / f"letters{suffix}", 12345678901234567
    letters(
        pd.concat([BAD, NEW[:1] * 0 + [0, 0.05, 800, 9e4]]), codes={"late": "=1+1"}, ids=[account, 2]
    ).export(path)
    frame = {".csv": pd.read_csv, ".parquet": pd.read_parquet, ".xlsx": pd.read_excel}[suffix](path)
    assert (
        frame["reason_1"][0] == ("'=1+1" if suffix == ".csv" else "=1+1") and int(frame["id"][0]) == account
    )
    assert list(frame["decision"]) == ["adverse", "favourable"]
    if suffix == ".xlsx":
        assert {cell.data_type for line in openpyxl.load_workbook(path).active for cell in line} <= {
            "s",
            "n",
            "b",
        }
