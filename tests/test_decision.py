"""Every way of labelling an outcome gives the true reasons and valid plans, through every interface."""

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import surewhy as sw
from surewhy.cli.main import main
from tests.lending import DEFAULTED, NEW, TRAIN, Served, fitted, lenders, true_drivers

each_lender = pytest.mark.parametrize("name", list(lenders()))


def expected_features(lender):
    """An applicant who beats the average on every count is compared with those who were just approved."""
    approved = lender.approves(NEW)
    assert 3 <= approved.sum() <= len(NEW) - 3
    return [
        () if ok else true_drivers(row) or None for ok, (_, row) in zip(approved, NEW.iterrows(), strict=True)
    ]


def assert_true_reasons(lender, adverse, features):
    assert list(adverse) == list(~lender.approves(NEW))
    for found, expected in zip(features, expected_features(lender), strict=True):
        assert found == expected if expected is not None else len(found) > 0


def features_in(frame):
    return [tuple(line.dropna()) for _, line in frame.filter(regex=r"^feature_\d").iterrows()]


@each_lender
def test_in_python(name):
    lender = lenders()[name]
    letters = sw.reasons(lender.model, NEW, TRAIN, decision=lender.decision)
    assert_true_reasons(lender, letters.adverse, [letter.features for letter in letters])
    assert letters.link == ("identity" if name == "a score" else "logit")

    plans = sw.counterfactuals(lender.model, NEW, TRAIN, decision=lender.decision)
    assert plans.statuses == tuple(np.where(letters.adverse, "found", "already_there"))
    assert lender.approves(pd.concat([row.plans for row in plans if row.changes])).all()

    explained = sw.explain(lender.model, NEW, TRAIN, link=letters.link, budget=300)
    for row, approved, (_, values) in zip(explained, lender.approves(NEW), NEW.iterrows(), strict=True):
        quick = {
            one.feature
            for one in row.reasons(decision=lender.decision)
            if abs(one.attribution) > 0.1 * np.abs(row.values).max()
        }
        assert (
            not quick
            if approved
            else quick <= set(true_drivers(values)) and bool(quick) >= bool(true_drivers(values)[1:])
        )


@each_lender
def test_on_the_command_line_and_in_a_batch_job(name, tmp_path, monkeypatch):
    lender = lenders()[name]
    monkeypatch.chdir(tmp_path)
    joblib.dump(lender.model, "model.joblib")
    TRAIN.to_csv("train.csv", index=False)
    NEW.to_csv("new.csv", index=False)

    def run(command, *more):
        files = ["model.joblib", "new.csv", "--background", "train.csv", "--allow-pickle"]
        result = CliRunner().invoke(main, [command, *files, *lender.flags, *more])
        assert result.exit_code == 0, result.output

    run("reasons", "--out", "letters.csv")
    run("batch", "--out", "shards", "--shard-rows", "10", "--budget", "2000", "--reasons-out", "job.parquet")
    for frame in (
        pd.read_csv("letters.csv"),
        sw.Shards("shards").reasons(),
        pd.read_parquet("job.parquet"),
    ):
        assert_true_reasons(lender, frame["decision"] == "adverse", features_in(frame))
    marked = pd.read_parquet("shards").dropna(subset="reason_rank")
    assert set(marked["row"]) == set(np.flatnonzero(~lender.approves(NEW)))

    run("counterfactuals", "--count", "1", "--out", "plans.csv")
    changed = NEW.astype(float)
    for line in pd.read_csv("plans.csv").dropna(subset="feature").itertuples():
        changed.loc[line.row, line.feature] = line.after
    assert lender.approves(changed).all()


@pytest.mark.parametrize(
    ("labels", "good"), [(np.where(DEFAULTED, "no", "yes"), "yes"), (DEFAULTED + 1, 1), (DEFAULTED * 1, 0)]
)
def test_a_wrapper_that_gives_only_labels(labels, good):
    model, decision = Served(fitted(labels), "labels"), sw.Decision(favourable=good)
    letters = sw.reasons(model, NEW, TRAIN[:300], decision=decision)
    assert list(letters.adverse) == list(model.predict(NEW) != good)
    for letter, (_, row) in zip(letters, NEW.iterrows(), strict=True):
        assert not letter.adverse or letter.features[0] in true_drivers(row)[:2]
    plans = sw.counterfactuals(model, NEW[letters.adverse], TRAIN, decision=decision)
    assert (model.predict(pd.concat([row.plans for row in plans])) == good).all()


def test_a_wrapped_classifier_is_explained_with_the_same_sign():
    model = lenders()["1 is default"].model
    options = {"method": sw.Shapley(read=False), "budget": 300}
    bare, wrapped = (sw.explain(one, NEW[:2], TRAIN, **options) for one in (model, Served(model, "matrix")))
    np.testing.assert_allclose(wrapped.values, bare.values)


def test_a_target_honours_the_models_own_cutoff():
    lender = lenders()["its own cut-off"]
    plans = sw.counterfactuals(lender.model, NEW, TRAIN, target=0)
    assert plans.statuses == tuple(np.where(lender.approves(NEW), "already_there", "found"))
    assert lender.approves(pd.concat([row.plans for row in plans if row.changes])).all()
    assert (
        "0.85" in plans.goal
        and sw.reasons(lender.model, NEW[:1], TRAIN, decision=sw.Decision(adverse=1)).cutoff == 0.15
    )


class KnockOut:
    """Its `predict` turns down anyone with `limit` late payments, whatever their score."""

    def __init__(self, limit):
        self.limit, self.model = limit, LogisticRegression().fit(TRAIN[["dti"]], DEFAULTED)
        self.classes_ = self.model.classes_

    def predict_proba(self, rows):
        return self.model.predict_proba(rows[["dti"]])

    def predict(self, rows):
        return self.model.predict(rows[["dti"]]) | (rows["late"] >= self.limit)


@pytest.mark.parametrize("limit", [3, 9], ids=["seen in the data", "never seen in the data"])
@pytest.mark.parametrize("aim", [{"decision": sw.Decision(adverse=True)}, {"target": False}])
def test_a_rule_that_overrules_the_score(limit, aim):
    model, rows = KnockOut(limit), NEW[:2].assign(late=limit + 1, dti=[0.1, 0.6])
    assert sw.reasons(model, rows, TRAIN, decision=sw.Decision(adverse=True))[0].features[0] == "late"
    plans = sw.counterfactuals(model, rows, TRAIN, **aim)
    assert plans.statuses == ("found", "found")
    assert not model.predict(pd.concat([row.plans for row in plans])).any()


@pytest.mark.parametrize("options", [{"favourable": "A"}, {"adverse": "C"}])
def test_one_class_among_three(options):
    grades = np.array(list("ABC"))[np.digitize(TRAIN["dti"] + TRAIN["late"] / 10, [0.35, 0.55])]
    model = LogisticRegression(C=100, max_iter=500).fit(TRAIN[["late", "dti"]], grades)
    rows, decision = NEW[["late", "dti"]], sw.Decision(**options)

    def approves(rows):
        return (model.predict(rows) == decision.label) == ("favourable" in options)

    assert list(sw.reasons(model, rows, TRAIN[["late", "dti"]], decision=decision).adverse) == list(
        ~approves(rows)
    )
    plans = sw.counterfactuals(model, rows[~approves(rows)], TRAIN[["late", "dti"]], decision=decision)
    assert set(plans.statuses) == {"found"} and approves(pd.concat([row.plans for row in plans])).all()


def test_a_classifier_without_probabilities():
    train = (TRAIN - TRAIN.mean()) / TRAIN.std()
    model, decision = LinearSVC().fit(train, DEFAULTED), sw.Decision(adverse=True)
    letters = sw.reasons(model, train[:20], train, decision=decision)
    assert list(letters.adverse) == list(model.predict(train[:20])) and letters.link == "identity"
    with pytest.raises(sw.InputError, match="needs probabilities"):
        sw.reasons(model, train[:20], train, decision=sw.Decision(adverse=True, cutoff=0.2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "takes favourable"),
        ({"favourable": 1, "adverse": 0}, "takes favourable"),
        ({"favourable": 1, "at_least": 3}, "takes favourable"),
        ({"adverse": 1, "cutoff": 15}, "probability above 0"),
        ({"at_least": 1, "cutoff": 0.5}, "belongs to a class"),
        ({"at_least": 5, "at_most": 1}, "exceeds"),
        ({"at_least": "620"}, "at_least must be a number"),
        ({"at_most": np.nan}, "at_most must be a finite"),
        ({"favourable": ["A", "B"]}, "one label"),
    ],
)
def test_a_decision_that_means_nothing_is_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sw.Decision(**options)


@pytest.mark.parametrize(
    "call",
    [
        lambda model: sw.counterfactuals(model, NEW, TRAIN),
        lambda model: sw.counterfactuals(model, NEW, TRAIN, threshold=0.7),
        lambda model: sw.audit.recourse(model, NEW, TRAIN, groups=NEW["late"] > 0),
        lambda model: sw.reasons(model, NEW, TRAIN),
        lambda model: sw.reasons(model, NEW, TRAIN, decision=sw.Decision(favourable=0)),
        lambda model: sw.explain(model, NEW, TRAIN, decision=sw.Decision(favourable="aproved")),
    ],
)
def test_the_wanted_outcome_is_never_guessed(call):
    with pytest.raises(sw.InputError, match="'approved', 'denied'"):
        call(lenders()["approved"].model)


def test_a_name_is_not_guessed_for_a_lone_probability():
    with pytest.raises(sw.InputError, match="names no class"):
        sw.reasons(lenders()["served column"].model, NEW, TRAIN, decision=sw.Decision(favourable="approved"))


@pytest.mark.parametrize("name", ["approved", "its own cut-off"])
def test_without_a_direction_reasons_are_for_the_outcome_that_the_row_got(name):
    lender = lenders()[name]
    explained = sw.explain(lender.model, NEW, TRAIN, link="logit", budget=300)
    for row, label, approved, (_, values) in zip(
        explained, lender.model.predict(NEW).tolist(), lender.approves(NEW), NEW.iterrows(), strict=True
    ):
        drivers, reasons = set(true_drivers(values)), row.reasons()
        assert len(reasons) > 0 or not drivers
        assert all((one.feature in drivers) != approved for one in reasons if abs(one.attribution) > 0.05)
        assert all(f"for class {label!r}" in str(one) for one in reasons)
    with pytest.raises(sw.InputError, match=r"decision.*direction"):
        explained[0].reasons(wording={"score": "Credit score too low"})


def test_results_store_their_decision(tmp_path):
    lender = lenders()["bad from 0.2"]
    explainer, decision = (
        sw.Explainer(lender.model, TRAIN, decision=lender.decision, budget=2000),
        lender.decision,
    )
    results = [
        explainer.reasons(NEW),
        explainer.counterfactuals(NEW[:2]),
        sw.audit.scaffolding(lender.model, TRAIN[:80], decision=decision),
        sw.audit.recourse(lender.model, NEW, TRAIN, groups=NEW["late"] > 0, decision=decision, restarts=0),
        explainer.explain(NEW[:2])[0],
    ]
    for result in results:
        result.save(tmp_path / "result")
        loaded = sw.load(tmp_path / "result")
        assert loaded.decision == decision and str(loaded) == str(result)
    assert results[-1].target == "bad"
