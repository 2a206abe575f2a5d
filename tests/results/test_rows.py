import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

import surewhy as sw

DATA = pd.DataFrame(np.random.default_rng(0).integers(0, 10, (30, 3)), columns=list("abc"))
ROWS = pd.DataFrame({"a": [1, 9, 1, 2], "b": [2, 9, 2, 0], "c": [3, 9, 3, 1]})  # 0 and 2 are equal
DECISION = sw.Decision(at_least=25)
DAYS = pd.to_datetime(["2024-01-01", "2024-01-02", None, "2024-01-04"])
INDEXES = {
    "text": (pd.Index(list("WXYZ")), "Y"),
    "numbers": (pd.Index([40, 30, 20, 10]), "Row 20"),
    "named range": (pd.RangeIndex(4, name="row"), "2"),
    "periods": (pd.period_range("2024-01", periods=4, freq="M"), "2024-03"),
    "levels": (pd.MultiIndex.from_arrays([list("NNSS"), [1, 2, 1, 2]], names=["score", None]), "S / 1"),
    "dated levels": (pd.MultiIndex.from_arrays([list("NNSS"), DAYS], names=["branch", "day"]), "S / missing"),
}


def model(rows):
    return np.asarray(rows, float) @ [1, 2, 3]


def explain(rows):
    return sw.explain(model, rows, DATA)


def reasons(rows, **options):
    return sw.reasons(model, rows, DATA, decision=DECISION, **options)


def plans(rows):
    return sw.counterfactuals(model, rows, DATA, decision=DECISION, count=1)


def refine(rows):
    return sw.refine(explain(rows), model, rows, DATA)


@pytest.mark.parametrize("call", [explain, refine, reasons, plans])
@pytest.mark.parametrize("kind", INDEXES)
def test_an_index_reaches_every_view(call, kind, tmp_path):
    index, label = INDEXES[kind]
    call(ROWS.set_axis(index)).save(tmp_path / "saved")
    result = sw.load(tmp_path / "saved")
    expected = {"periods": list(map(str, index)), "dated levels": [*index[:2], ("S", None), index[3]]}
    assert result.to_frame()["id"].drop_duplicates().tolist() == expected.get(kind, list(index))
    assert f"<h3>{label} " in sw.report(result, tmp_path / "r.html").read_text("utf-8")
    for shown in (str(result[2:3]), result[2:3]._repr_html_()):
        assert any((label.removeprefix("Row ") + end) in shown for end in (", ", ": ", "</strong>"))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "json"])
def test_each_level_of_a_multiindex_gets_a_column(suffix, tmp_path):
    reasons(ROWS.set_axis(INDEXES["levels"][0])).export(path := tmp_path / f"letters.{suffix}")
    table = getattr(pd, f"read_{suffix}".replace("xlsx", "excel"))(path)
    assert table.iloc[2, :4].to_dict() == {"id": "S / 1", "id_score": "S", "id_1": 1, "score": 14}


@pytest.mark.parametrize("call", [explain, plans])
def test_rows_without_names_get_no_id_until_some_are_picked(call):
    result = call(ROWS)
    assert "id" not in result.to_frame()
    assert result[[3, 1]][1:].to_frame()[["row", "id"]].drop_duplicates().to_numpy().tolist() == [[0, 1]]


def test_a_series_is_one_named_row_or_many_named_texts():
    assert sw.explain(lambda x: x["a"], ROWS[["a"]].iloc[3], DATA[["a"]]).ids == (3,)
    texts = pd.Series(["good day", "bad"], index=["p", "q"], name="review")
    assert sw.explain(lambda batch: [len(text) for text in batch], texts, sw.Text()).labels == ("p", "q")


@pytest.mark.parametrize("call", [explain, reasons, plans])
def test_results_select_rows(call):
    rows = ROWS.set_axis(list("WXYZ"))
    result, mask = call(rows), rows["a"] > 1
    for picks in (mask, mask[::-1], mask.to_numpy(), list(mask), pl.Series(list(mask)), [1, -1], np.s_[1::2]):
        assert list(map(str, result[picks])) == [str(result[1]), str(result[3])] and result[1] is result[1]
        assert set(result[picks].to_frame()["id"]) == {"X", "Z"}
    assert len(result[[]]) == len(result[rows["a"] > 99].to_frame()) == 0
    with pytest.raises(ValueError, match="3 entries for 4 rows"):
        result[mask[:3]]
    with pytest.raises(IndexError, match="no row 4"):
        result[[0, 4]]
    for wrong in ("W", [0.5], (0, 1), [True, None, True, True]):
        with pytest.raises(TypeError, match="Pick rows by"):
            result[wrong]


def test_picked_rows_can_be_refined():
    refined = sw.refine(explain(ROWS)[[3, 1]], model, ROWS.iloc[[3, 1]], DATA)
    np.testing.assert_allclose(refined.values, (ROWS.iloc[[3, 1]] - DATA.mean()) * [1, 2, 3])


def test_a_plan_goes_to_its_own_applicant_among_equal_ones(tmp_path):
    rows = ROWS.set_axis(list("WXYZ"))
    page = sw.report([explain(rows), plans(rows[2:3])], tmp_path / "r.html").read_text("utf-8")
    assert [card[0] for card in page.split("<h3>") if 'class="sw-plans"' in card] == ["Y"]


def test_importance_is_that_of_a_job(tmp_path):
    importance = explain(ROWS).importance()
    assert_frame_equal(importance, sw.batch(model, ROWS, DATA, tmp_path, shard_rows=3).importance())
    sizes = ((ROWS - DATA.mean()) * [1, 2, 3]).abs().mean()
    np.testing.assert_allclose(importance["importance"], sizes[importance["feature"]])


def test_repeated_ids_are_named():
    with pytest.warns(UserWarning, match="Duplicate ids: 'B'"):
        reasons(ROWS, ids=list("ABCB"))
