"""Results that are held as arrays behave as those that hold an object per row."""

import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder

import surewhy as sw
from surewhy.attribution.reading import reader
from surewhy.files.writers import arrow_array, write_table
from surewhy.results.exact_rows import ExactRows
from surewhy.results.lines import as_lists
from surewhy.results.marked_reasons import ReasonStyle, explanation_columns
from surewhy.views.report import contents

DECISION = sw.Decision(adverse="no", cutoff=0.3)
CODES = {"R1": {"text": "Household", "features": ["children", "age"], "missing": "Household not known"}}


def day(frame):
    return frame.apply(lambda column: column.dt.day)


@pytest.fixture
def case(mixed_frame):
    table = mixed_frame.assign(city=mixed_frame["city"].fillna("?"), twin=mixed_frame["owner"])
    table["children"] = table["children"].astype(float)
    table.index = [f"A{i}" for i in range(len(table))]
    labels = np.array(["no", "maybe", "yes"])[(table["age"] > 45) * 1 + (table["amount"] > 3000)]
    columns = make_column_transformer(
        (OrdinalEncoder(), ["city", "grade"]), (FunctionTransformer(day), ["opened"]), remainder="passthrough"
    )
    model = make_pipeline(columns, RandomForestClassifier(4, max_depth=4, random_state=0))
    return model.fit(table, labels), table[:60], sw.Table(table[60:], groups={"owns": ["owner", "twin"]})


def as_objects(result):
    assert isinstance(result.by_row, ExactRows)
    return replace(result, by_row=tuple(result.by_row), journals=result.all_journals())


@pytest.mark.parametrize(
    "options",
    [{}, {"target": ["yes", "no"]}, {"decision": DECISION}, {"decision": sw.Decision(favourable="yes")}],
)
def test_tables_and_summaries(case, options, tmp_path):
    arrays = sw.explain(*case, **options)
    objects = as_objects(arrays)
    pd.testing.assert_frame_equal(arrays.to_frame(), objects.to_frame())
    pd.testing.assert_frame_equal(arrays.importance(), objects.importance())
    for name in (
        "values",
        "low",
        "high",
        "standard_error",
        "feature_names",
        "targets",
        "n_evaluations",
        "route",
    ):
        np.testing.assert_array_equal(getattr(arrays, name), getattr(objects, name))
    for style in (ReasonStyle(2), ReasonStyle(3, "against", {"age": "Household", "children": "Household"})):
        lines = [explanation_columns(one, style) for one in (arrays, objects)]
        assert as_lists(lines[0]) == as_lists(lines[1])
    for suffix, read in ((".csv", pd.read_csv), (".parquet", pd.read_parquet), (".json", pd.read_json)):
        for number, one in enumerate(lines):
            write_table(one, tmp_path / f"{number}{suffix}")
        pd.testing.assert_frame_equal(read(tmp_path / f"0{suffix}"), read(tmp_path / f"1{suffix}"))


@pytest.mark.parametrize("decision", [None, DECISION, sw.Decision(favourable="yes")])
@pytest.mark.parametrize("two_classes", [False, True])
def test_a_report_tallies_the_rows_that_it_does_not_list(case, decision, two_classes, monkeypatch):
    model, rows, masker = case
    if two_classes:
        model.fit(rows, np.where(rows["age"] > 45, "yes", "no"))
    arrays = sw.explain(model, rows, masker, target=None if two_classes else ["yes", "no"])
    monkeypatch.setattr(contents, "MOST_LISTED", 7)
    ours, theirs = (
        contents.Contents(one, 2, ReasonStyle(), decision).explained for one in (arrays, as_objects(arrays))
    )
    for name in (
        "n",
        "statuses",
        "outcomes",
        "reason_counts",
        "n_evaluations",
        "n_clear_leaders",
        "n_without_reasons",
    ):
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.overview.title == theirs.overview.title
    np.testing.assert_allclose(ours.overview.importance(), theirs.overview.importance())
    np.testing.assert_array_equal(ours.overview.sample(0)[0], theirs.overview.sample(0)[0])


def test_the_form_for_shap(case):
    pytest.importorskip("shap")
    arrays = sw.explain(*case)
    ours, theirs = arrays.to_shap(), as_objects(arrays).to_shap()
    for name in ("values", "base_values", "data", "display_data", "feature_names", "upper_bounds"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))


def test_selecting_saving_and_refining(case, tmp_path):
    result = sw.explain(*case, target=["yes", "no"])
    picks = np.flatnonzero(case[1]["city"] == "Oslo")[::-1]
    picked = result.for_target("no")[picks]
    picked.save(tmp_path / "picked")
    expected = as_objects(result).for_target("no")[picks].to_frame()
    refined = sw.refine(picked, case[0], case[1].iloc[picks], case[2], within=1e-9)
    for one in (picked, sw.load(tmp_path / "picked"), pickle.loads(pickle.dumps(picked)), refined):
        pd.testing.assert_frame_equal(one.to_frame(), expected)
    assert b"Lima" not in zipfile.ZipFile(tmp_path / "picked").read("result.json")
    assert len(result[[]].to_frame()) == 0
    with pytest.raises(sw.InputError, match="not the one that the result explains"):
        sw.refine(result, case[0], case[1][::-1], case[2])


def test_a_row_cannot_change_its_result(case):
    result = sw.explain(*case)
    before = result.values
    result[0].values[:] = result.values[:] = 7
    np.testing.assert_array_equal(result.values, before + 0)


def test_letters(case, tmp_path, monkeypatch):
    options = {"decision": DECISION, "codes": CODES, "protected": ["age"], "k": 3}
    letters = sw.reasons(*case, **options)
    assert 0 < letters.adverse.mean() < 1 and any(letter.protected for letter in letters)
    for letter in letters[letters.adverse]:
        own = letter.explanation.reasons(3, direction="for", wording=CODES)
        assert letter.explanation.route == "trees" and letter.values == letter.explanation.feature_values
        assert [replace(one, protected=()) for one in letter.reasons] == own[: len(letter.reasons)]
    expected = replace(letters, rows=tuple(letters)).to_frame()
    letters[::-2].save(tmp_path / "letters")
    pd.testing.assert_frame_equal(
        sw.load(tmp_path / "letters").to_frame(), expected[::-2].reset_index(drop=True)
    )
    monkeypatch.setattr(reader, "batch_capacity", lambda _: 7)
    for one in (letters, sw.reasons(*case, **options)):
        pd.testing.assert_frame_equal(one.to_frame(), expected)


def test_blocks_and_shards(case, tmp_path, monkeypatch):
    whole, letters = sw.explain(*case, decision=DECISION), sw.reasons(*case, decision=DECISION)
    shards = sw.batch(*case, tmp_path, decision=DECISION, shard_rows=25)
    assert shards.statuses() == {"exact": 60} and {part.route for part in shards} == {"trees"}
    np.testing.assert_array_equal(shards.to_frame()["attribution"], whole.values.ravel())
    assert (
        shards.reasons()["reason_1"].fillna("").tolist() == letters.to_frame()["reason_1"].fillna("").tolist()
    )
    monkeypatch.setattr(reader, "batch_capacity", lambda _: 7)
    pd.testing.assert_frame_equal(sw.explain(*case, decision=DECISION).to_frame(), whole.to_frame())


@given(st.lists(st.floats() | st.floats(-1e10, 1e10) | st.floats(-1e-3, 1e-3), min_size=1))
def test_floats_are_written_as_python_prints_them(numbers):
    assert arrow_array(np.array(numbers), "string").to_pylist() == list(map(str, numbers))


def test_a_negative_zero_reads_as_zero():
    rows = np.array([[-0.0, 1], [0.0, 2]])
    e = sw.explain(lambda x: x.sum(axis=1), rows, rows + 1)
    assert e.to_columns()["condition"][::2] == [e[0].conditions[0]] * 2 == ["x0 = 0"] * 2
