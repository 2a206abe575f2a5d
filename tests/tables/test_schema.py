import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from polars.testing import assert_frame_equal as assert_polars_equal

from surewhy.tables.encoding import encode
from surewhy.tables.feature_rows import row_key
from surewhy.tables.schema import resolve_groups


def test_pandas_round_trip_keeps_values_and_dtypes(mixed_frame):
    frame = mixed_frame.assign(
        id=np.arange(200) + 2**60,
        small=np.float32(0.1),
        note=pd.Series(["a", None, np.nan, 3] * 50, dtype=object),
        price=[Decimal(i) / 100 for i in range(200)],
        zoned=mixed_frame["opened"].dt.tz_localize("Asia/Tokyo"),
        wait=mixed_frame["opened"] - mixed_frame["opened"].min(),
        flag=pd.array([True, None] * 100, dtype="boolean"),
        arrow=pd.array([1, None] * 100, dtype="int32[pyarrow]"),
        coded=pd.Categorical([3, 1] * 100),
    )
    schema, codes, rows = encode(frame, frame[::-1].iloc[:, ::-1])
    assert_frame_equal(schema.decode(codes), frame)
    assert_frame_equal(schema.decode(rows), frame[::-1].reset_index(drop=True))
    assert schema.decode(codes)["note"][1] is None
    kinds = {column.name: column.kind for column in schema.columns}
    assert [kinds[name] for name in ("children", "opened", "coded")] == ["number", "ordered", "category"]


def test_polars_round_trip_tells_null_from_nan():
    frame = pl.DataFrame(
        {
            "x": [1.0, None, float("nan")],
            "n": pl.Series([1, None, 3], dtype=pl.Int16),
            "s": ["a", None, "b"],
            "e": pl.Series(["z", "y", None], dtype=pl.Enum(["z", "y", "x"])),
            "c": pl.Series(["z", "y", None], dtype=pl.Categorical),
            "d": [dt.date(2020, 1, 2), None, dt.date(1960, 1, 1)],
            "b": [True, None, False],
        }
    )
    schema, codes, rows = encode(frame, frame.row(1, named=True))
    assert_polars_equal(schema.decode(codes), frame)
    assert_polars_equal(schema.decode(rows), frame[1])


CELLS = [st.integers(-(2**63), 2**63 - 1), st.floats(), st.text(max_size=3), st.booleans(), st.dates()]


@given(st.tuples(*(st.lists(st.none() | cells, min_size=4, max_size=4) for cells in CELLS)))
def test_any_frame_survives_the_round_trip(columns):
    frame = pl.DataFrame({f"c{j}": column for j, column in enumerate(columns)})
    schema, codes, rows = encode(frame[:3], frame[3:])
    assert_polars_equal(schema.decode(np.vstack([codes, rows])), frame, check_exact=True)


def test_a_lone_row_gets_the_dtypes_of_the_reference(mixed_frame):
    for row in range(30):
        schema, _, rows = encode(mixed_frame, mixed_frame.iloc[row])
        assert_frame_equal(schema.decode(rows), mixed_frame.iloc[[row]].reset_index(drop=True))


def test_level_order_follows_the_reference_and_new_levels_come_last(mixed_frame):
    rows = mixed_frame[:2].assign(grade=pd.Categorical(["high", "new"]))
    schema, _, codes = encode(mixed_frame, rows)
    grade = schema.decode(codes)["grade"]
    assert list(grade.cat.categories) == ["low", "mid", "high", "new"]
    assert list(grade) == ["high", "new"]


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_neither_side_is_truncated_to_the_others_integers(wrap):
    whole, fractions = np.zeros((1, 2), dtype=int), np.array([[0.5, 1.5]])
    schema, _, rows = encode(wrap(whole), wrap(fractions))
    assert np.array_equal(np.asarray(schema.decode(rows)), fractions)
    schema, codes, _ = encode(wrap(fractions), wrap(whole))
    assert np.array_equal(np.asarray(schema.decode(codes)), fractions)


def test_object_arrays_keep_their_python_types():
    table = np.array([[1, "a", 0.5], [2, "b", np.nan]], dtype=object)
    schema, codes, _ = encode(table, table[0])
    assert [type(cell) for cell in schema.decode(codes)[0]] == [int, str, float]


def test_row_key_ignores_the_container_and_the_rest_of_the_batch():
    reference, rows = {"a": [1, 2], "s": ["x", "y"]}, {"a": [5, 5], "s": ["new", "other"]}
    keys = []
    for frame, first in [(pd.DataFrame, 0), (pd.DataFrame, 1), (pl.DataFrame, 0)]:
        schema, _, codes = encode(frame(reference), frame(rows)[first:])
        keys.append([row_key(schema.columns, row) for row in codes])
    assert keys[0] == keys[2]
    assert keys[0][0] != keys[0][1] == keys[1][0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop(columns="city"), "inputs lacks the column 'city'"),
        (lambda rows: rows.assign(label=1), "background lacks the column 'label'"),
        (lambda rows: rows.rename(columns={"city": "age"}), "more than one column named 'age'"),
        (lambda rows: rows.assign(age="old"), "'age' holds 'old'"),
        (lambda rows: rows[:0], "inputs is empty"),
        (lambda rows: np.zeros(3), "3 columns but background has 7"),
        (lambda rows: rows.to_dict("records"), "list of dicts. Make a DataFrame"),
        (lambda rows: rows.to_dict("list"), "a dict is one row"),
        (lambda rows: pl.LazyFrame({"a": [1]}), "Call .collect"),
    ],
)
def test_mismatched_inputs_are_named(mixed_frame, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        encode(mixed_frame, change(mixed_frame[:2]))


def test_groups_resolve_in_table_order_and_faults_are_named(mixed_frame):
    schema, _, _ = encode(mixed_frame[["age", "amount", "city"]])
    assert resolve_groups(schema, {"who": ["city", "age"]}) == {"who": [0, 2], "amount": [1]}
    for groups, message in [
        ({"g": ["agee"]}, "Did you mean 'age'"),
        ({"g": ["age"], "h": ["age"]}, "'age' is in the groups"),
        ({"city": ["age"]}, "name of a column outside"),
    ]:
        with pytest.raises(ValueError, match=message):
            resolve_groups(schema, groups)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_days_and_midnights_are_one_type(frame):
    days, midnights = ([kind(2024, 1, day) for day in (1, 2)] for kind in (dt.date, dt.datetime))
    for reference, inputs in [(days, midnights), (midnights, days)]:
        schema, codes, rows = encode(frame({"day": reference}), frame({"day": inputs}))
        assert np.array_equal(codes, rows) and list(schema.decode(rows)["day"]) == reference


def test_a_time_of_day_is_never_cut_off():
    with pytest.raises(ValueError, match="'day' holds"):
        encode(pl.DataFrame({"day": [dt.date(2024, 1, 1)]}), {"day": dt.datetime(2024, 1, 1, 12)})


def test_a_lone_reference_row_takes_the_dtypes_of_the_inputs(mixed_frame):
    schema, codes, _ = encode(mixed_frame.iloc[3], mixed_frame)
    assert_frame_equal(schema.decode(codes), mixed_frame.iloc[[3]].reset_index(drop=True))
    numbers = pd.DataFrame({"a": [1, 2], "b": [0.5, 1.5]})
    schema, codes, _ = encode(numbers.mean(), numbers)
    assert_frame_equal(schema.decode(codes), numbers.mean().to_frame().T)


def test_two_lone_rows_are_matched_by_name():
    schema, _, rows = encode({"a": 0, "s": "x"}, {"s": "y", "a": 2.5})
    assert schema.decode(rows).to_dict("records") == [{"a": 2.5, "s": "y"}]
