"""A table gives the values of the clean file, or a message that names the cause and the option."""

import datetime as dt
import re
import tracemalloc
from dataclasses import asdict
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from surewhy.errors import InputError
from surewhy.files.expectations import ColumnType, Expected
from surewhy.files.tables.options import FileFormat, TableOptions
from surewhy.files.tables.reader import open_tables

CLEAN = (
    "age,amount,region,zip,owner\n25,1200.5,NA,00123,True\n41,,None,10115,False\n37,-0.125,EU,00501,True\n"
)
VALUES = pd.DataFrame(
    {
        "age": [25, 41, 37],
        "amount": [1200.5, np.nan, -0.125],
        "region": ["NA", "None", "EU"],
        "zip": ["00123", "10115", "00501"],
        "owner": [True, False, True],
    }
)
NAMED = Expected(list(VALUES))
LINES = CLEAN.splitlines()
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAME_TABLE = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "thousands with a point": EUROPEAN.replace("1200,5", "1.200,5"),
    "thousands with a space": EUROPEAN.replace("1200,5", "1\u202f200,5"),
    "thousands with a comma": CLEAN.replace("1200.5", '"1,200.5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n  \n\n") + ",,,,\n,,,,\n",
    "title": "Applicants, March\n\n" + CLEAN,
    "padded title": "Applicants;;;;\nExported;2024;;;\n" + EUROPEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "spaces": CLEAN.replace(",", " , "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "repeated header": "\n".join([*LINES[:2], LINES[0], *LINES[2:]]),
    "row index": "\n".join(f"{i or ''},{line}" for i, line in enumerate(LINES)),
    "id": "\n".join(f"{i or 'CustomerID'},{line}" for i, line in enumerate(LINES)),
    "NA for a number": CLEAN.replace("41,,", "41,NA,"),
    "upper-case booleans": CLEAN.replace("True", "TRUE"),
}
NEEDS_NAMES = {
    "letter case": CLEAN.replace(LINES[0], LINES[0].upper()),
    "order": "\n".join(",".join(line.split(",")[::-1]) for line in LINES),
    "label": "\n".join(f"{line},{i % 2 if i else 'label'}" for i, line in enumerate(LINES)),
}


@pytest.fixture
def read(tmp_path):
    def read(*texts, expected=None, **options):
        paths = [tmp_path / f"{n}.csv" for n in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        form = FileFormat(**{name: options.pop(name) for name in asdict(FileFormat()) if name in options})
        return open_tables(paths, TableOptions(data=form, **options), expected)[0].read()

    return read


@pytest.mark.parametrize("expected", [None, NAMED])
@pytest.mark.parametrize("name", SAME_TABLE)
def test_files_as_people_save_them(read, name, expected):
    assert_frame_equal(read(SAME_TABLE[name], expected=expected), VALUES)


@pytest.mark.parametrize("name", NEEDS_NAMES)
def test_columns_follow_the_model_or_the_background(read, name):
    assert_frame_equal(read(NEEDS_NAMES[name], expected=NAMED), VALUES)
    assert_frame_equal(read(NEEDS_NAMES[name], CLEAN), VALUES)


@pytest.mark.parametrize(
    ("text", "message", "options", "column"),
    [
        ("a;b\n1.234;x\n12;y\n", "line 2.*'1.234'.*--decimal", {"decimal": ","}, [1234, 12]),
        ("a;b\n1,234;x\n12;y\n", "line 2.*'1,234'.*--decimal", {"decimal": ","}, [1.234, 12]),
        ('a,b\n"1,234",x\n12,y\n', "--decimal", {"decimal": "."}, [1234, 12]),
        ("a,b\n1,x\n?,y\n2,z\n", r"line 3.*'\?'.*--missing", {"missing": ["?"]}, [1, np.nan, 2]),
        (
            "a,b\n1,x\nNone,y\nNone,z\n",
            "'None'.*--type a=text",
            {"types": {"A": "text"}},
            ["1", "None", "None"],
        ),
        ("a,b\n5%,x\n7%,y\n", "'5%'.*--type", {"types": {"a": "text"}}, ["5%", "7%"]),
        ("a,b\n01/02/2024,x\n", "--date-format", {"date_format": "%d/%m/%Y"}, [dt.datetime(2024, 2, 1)]),
        ("a,b\nx,1\nTotal,1\n", "line 3.*--last-line 2", {"last_line": 2}, ["x"]),
        ("a,b,c\nx,1,2\nSource: the bank,,\n", "--last-line 2", {"last_line": 2}, ["x"]),
        ("a,b\nx,1\nSource\n", "line 3 has 1 cell.*--last-line 2", {"last_line": 2}, ["x"]),
        ("1,2\n3,4\n", "--header-line 0", {"header_line": 0}, [1, 3]),
        ("a,b\nZoë,1\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, ["Zoë"]),
        ("a,b\nZoë,1\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, ["Zoë"]),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(read, text, message, options, column):
    with pytest.raises(InputError, match=message):
        read(text)
    np.testing.assert_equal(read(text, **options).iloc[:, 0].tolist(), column)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,a\n1,2\n", "more than one column named 'a'"),
        ("a,b\n1,2\n1,2,3\n4,5\n", "line 3 has 3 cells"),
        ('a,b\n1,"x\n2,y\n', "line 2.*quotes"),
        ("a;b\n1.5;x\n2,5;y\n", "line 3.*'2,5'"),
        ("a,b\n2024-02-30,x\n", "line 2.*not a date"),
    ],
)
def test_a_broken_table_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_line_break_in_a_cell_counts_as_a_line(read):
    with pytest.raises(InputError, match="line 4 has 1 cell"):
        read('a,b\n"x\ny",1\nz\nw,2\n')


def test_an_unknown_encoding_is_named(read):
    with pytest.raises(InputError, match=r"encoding ansii.*--encoding"):
        read(CLEAN, encoding="ansii")


def test_a_far_date_is_read_and_a_word_is_no_date(read):
    days = read("a,b\n31/12/9999,x\n9999-12-31,y\n", date_format="%d/%m/%Y")["a"]
    assert days.tolist() == [dt.datetime(9999, 12, 31)] * 2
    with pytest.raises(InputError, match=r"line 3.*'today', which is not a date"):
        read("a,b\n31/12/2024,x\ntoday,y\n", date_format="%d/%m/%Y")


@pytest.mark.parametrize(
    ("cells", "dates"),
    [
        (["2023/05/11", "2023.1.2 9:30"], ["2023-05-11", "2023-01-02 09:30"]),
        (["11 May 2023", "6-Sept-2023"], ["2023-05-11", "2023-09-06"]),
        (["May 11, 2023 12:05 AM", "Nov. 6 2023 1:00:30 pm"], ["2023-05-11 00:05", "2023-11-06 13:00:30"]),
        (["01/02/2024", "25/01/2024"], ["2024-02-01", "2024-01-25"]),
        (["01/02/2024", "1/25/2024"], ["2024-01-02", "2024-01-25"]),
        (["03.03.2024", "2024-01-02 9:30"], ["2024-03-03", "2024-01-02 09:30"]),
    ],
)
def test_dates_that_can_mean_only_one_thing(read, cells, dates):
    column = read("n;day\n" + "".join(f"1;{cell}\n" for cell in cells))["day"]
    assert column.tolist() == list(map(pd.Timestamp, dates))


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["25/01/2024\n01/25/2024"], "line 2.*but.*line 3.*one way"),
        (["25/01/24"], "--date-format"),
        (["11 May 65"], "--date-format"),
        (["01/02/2024", "25/01/2024"], "0.csv, line 2.*--date-format"),
        (["2023/25/01"], "not a date"),
        (["1 Marzipan 2024"], "not a date"),
    ],
)
def test_dates_that_leave_a_doubt(read, texts, message):
    with pytest.raises(InputError, match=message):
        read(*(f"day\n{text}\n" for text in texts))


def read_with_remarks(path, text, expected=None, **options):
    path.write_text(text)
    (table,) = open_tables([path], TableOptions(**options), expected)
    frame = table.read()
    assert table.n_rows == len(frame)
    return frame, " ".join(table.remarks())


@pytest.mark.parametrize(
    ("lines", "amounts", "remark"),
    [
        ("x;1|y;2|Subtotal;9|z;4", [1, 2, 4], "line 4: left out"),
        ("x;1|y;2|;|Total;3|;|z;4", [1, 2, 4], "line 5: left out"),
        ("x;1,5|y;2|North Total;3,5|z;4|South Total;4|Grand total;7,5", [1.5, 2, 4], "lines 4, 6, 7: left"),
        ("x;1|y;2|Sum;3|Average;1,5|z;4", [1, 2, 4], "lines 4, 5: left out"),
        ("Average;1|Average;2|Total;3|Average;4", [1, 2, 4], "line 4: left out"),
        ("x;1|y;2|Total;7|z;4", [1, 2, 7, 4], "line 4: labelled 'Total' but read as a row"),
        ("x;1|Total Wine;1|z;4", [1, 1, 4], "line 3: labelled 'Total Wine' but read as a row"),
        ("x;1|y;2|Total;3|Total;5|z;1|Total;9|w;1", [1, 2, 3, 5, 1, 9, 1], "lines 4, 5, 7: labelled"),
        ("Good;1|Poor;3|Average;2|Good;4", [1, 3, 2, 4], "^$"),
    ],
)
def test_a_total_is_no_row_and_a_row_is_no_total(tmp_path, lines, amounts, remark):
    frame, remarks = read_with_remarks(tmp_path / "t.csv", "name;amount\n" + lines.replace("|", "\n"))
    assert frame["amount"].tolist() == amounts and re.search(remark, remarks)


def test_a_row_of_empty_cells_keeps_its_place(tmp_path):
    path, text = tmp_path / "t.csv", "ref,a,b\n7,1,x\n,,\n\n9,3,y\n,,\n"
    frame, remarks = read_with_remarks(path, text, Expected(["a", "b"]))
    assert_frame_equal(frame, pd.read_csv(path)[["a", "b"]][:3])
    assert re.search("line 3: .*row of missing values.*line 6: .*not counted", remarks)
    assert read_with_remarks(path, text, id_column="ref")[0].index.tolist() == ["7", "9"]
    assert read_with_remarks(path, 'a\n1\n""\n3\n')[0]["a"].isna().tolist() == [False, True, False]

    frame.to_excel(tmp_path / "t.xlsx", index=False)
    assert_frame_equal(open_tables([tmp_path / "t.xlsx"])[0].read(), frame)


def test_spaces_belong_to_a_category_unless_they_lay_out_the_file(read):
    own = 'n,job\n1, Private\n2," State "\n3,Self\n'
    assert read(own)["job"].tolist() == [" Private", " State ", "Self"]
    laid_out = 'n, job\n1, Private\n2, "State, local"\n'
    assert read(laid_out)["job"].tolist() == ["Private", "State, local"]
    assert read("n,job\n1,Private\n2,Self \n", own)["job"].tolist() == [" Private", "Self"]
    expected = Expected(types={"job": ColumnType.of_levels([" A", "A", " "])})
    assert read("n,job\n1,A\n2, A\n3, \n", expected=expected)["job"].tolist() == ["A", " A", " "]


def test_a_cell_may_hold_a_long_document(read):
    assert len(read(f"a,b\n1,{'x' * 200_000}\n2,y\n")["b"][0]) == 200_000


def test_parquet_decimals_are_numbers_and_a_named_range_is_a_column(tmp_path):
    stored = {"rate": [Decimal("0.07"), None, Decimal("1234567.89")], "key": [Decimal(2**60 + 1)] * 3}
    pd.DataFrame(stored, pd.RangeIndex(10, 16, 2, name="customer")).to_parquet(path := tmp_path / "t.parquet")
    frame = pd.concat(open_tables([path], TableOptions(id_column="customer"))[0].chunks(2))
    np.testing.assert_equal(frame["rate"].to_numpy(), [0.07, np.nan, 1234567.89])
    assert frame["key"].tolist() == [2**60 + 1] * 3 and frame.index.tolist() == [10, 12, 14]


def test_remarks_say_what_was_decided(tmp_path):
    (path := tmp_path / "t.csv").write_text("id,n,zip,land,none,size\n1,NA,007,NA,,xl\n2,3,101,EU,,s\n")
    (table,) = open_tables([path], None, Expected(types={"size": ColumnType.of_levels(["s", "l"])}))
    table.read()
    assert [remark.removeprefix(str(path)) for remark in table.remarks()] == [
        ": the model does not get 'id'.",
        ", line 2: column 'n' holds 'NA', which is read as a missing value.",
        ", line 2: column 'zip' holds '007', so the column is read as text. --type changes that.",
        ", line 2: column 'land' holds 'NA', which is read as text. If it means missing, add --missing NA",
        ": column 'none' has no values.",
        ": column 'size' holds 'xl', which the model was not fitted on.",
    ]


def test_mismatched_columns_are_named(read):
    with pytest.raises(InputError, match=r"lacks the column 'amount'.*'amout' meant"):
        read(CLEAN.replace("amount", "amout"), expected=NAMED)
    with pytest.raises(InputError, match=r"lacks the column 'label'.*--ignore"):
        read(CLEAN, NEEDS_NAMES["label"])
    assert_frame_equal(read(CLEAN, NEEDS_NAMES["label"], ignore=["label"]), VALUES)
    with pytest.raises(InputError, match=r"takes 4 columns.*--columns"):
        read(CLEAN, expected=Expected(n_columns=4))
    with pytest.raises(InputError, match="lacks the column 'A'"):
        read("a,b\n1,2\n", expected=Expected(["a", "A"]))


def test_each_file_has_a_format_of_its_own(read):
    data, background = "a;b\n1.234;Zoë\n".encode("cp1252"), "a,b\n1.234,Zoë\n"
    assert read(data, background, encoding="cp1252", decimal=",").iloc[0].tolist() == [1234, "Zoë"]
    with pytest.raises(InputError, match="Add --background-last-line 2"):
        read(background, background + ",Total\n")
    assert len(read(background, background + ",Total\n", background=FileFormat(last_line=2))) == 1


def test_types_rest_on_every_file(read):
    row = read("zip,region,n\n10115,NA,3\n", "zip,region,n\n00123,EU,0.5\n")
    assert row.iloc[0].tolist() == ["10115", "NA", 3.0] and row["n"].dtype == float


def test_the_models_levels_settle_what_a_cell_means(read):
    levels = {
        "code": [7, 8],
        "size": ["1", "2"],
        "zip": ["007"],
        "sex": [" Male"],
        "gap": ["EU"],
        "land": ["NA"],
    }
    types = {name: ColumnType.of_levels(known) for name, known in levels.items()}
    row = read(f"{','.join(levels)}\n007,1,7,male,NA,NA\n", expected=Expected(list(levels), 6, types))
    np.testing.assert_equal(row.iloc[0].tolist(), [7, "1", "007", " Male", np.nan, "NA"])


def test_a_column_that_the_model_knows_is_never_offered_as_text(read):
    expected = Expected(["a", "b"], 2, {"a": ColumnType.of_levels([False, True]), "b": ColumnType("number")})
    assert read("a,b\n1,007\n0,8\n", expected=expected).to_dict("list") == {"a": [True, False], "b": [7, 8]}
    for text, message in (
        ("a,b\n2,1\n", "'2', which is not a boolean"),
        ("a,b\n1,x\n", "'x'.*missing value.$"),
    ):
        with pytest.raises(InputError, match=message):
            read(text, expected=expected)


def test_an_id_column_becomes_the_index_and_a_repeating_one_stays(read):
    frame = read("ref,store_id,x\n007,1,1.5\n008,1,2.5\n", id_column="REF")
    assert frame.index.tolist() == ["007", "008"] and list(frame) == ["store_id", "x"]


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=8), st.sampled_from(".,"))
def test_numbers_keep_every_bit(tmp_path_factory, numbers, mark):
    path = tmp_path_factory.mktemp("numbers") / "t.csv"
    path.write_text("a;b\n" + "".join(f"{x!r};0.25\n" for x in numbers).replace(".", mark))
    assert open_tables([path])[0].read()["a"].tolist() == numbers


def test_csv_chunks_share_their_dtypes(tmp_path):
    (path := tmp_path / "t.csv").write_text("n,code,flag,note\n1,12,True,\n2,13,False,\n,014,,x\n")
    chunks = list(open_tables([path])[0].chunks(1))
    assert [chunk.index.tolist() for chunk in chunks] == [[0], [1], [2]]
    assert all(chunk.dtypes.equals(chunks[-1].dtypes) for chunk in chunks)
    assert chunks[0].iloc[0].tolist()[:3] == [1.0, "12", True]


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr("surewhy.files.tables.reader._BLOCK_CELLS", 1_000)
    peaks = []
    for rows in (2_000, 20_000):
        (path := tmp_path / "t.csv").write_text("a,b\n" + "".join(f"{i}.5,w{i}\n" for i in range(rows)))
        tracemalloc.start()
        assert sum(map(len, open_tables([path])[0].chunks())) == rows
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]


def test_parquet_keeps_its_dtypes_in_every_chunk(tmp_path, mixed_frame):
    mixed_frame.iloc[::-1].set_axis(np.arange(200) ** 2).to_parquet(
        path := tmp_path / "t.parquet", row_group_size=30
    )
    (table,) = open_tables([path])
    assert_frame_equal(table.read(), mixed_frame.iloc[::-1].reset_index(drop=True))
    assert all(chunk.dtypes.equals(mixed_frame.dtypes) for chunk in table.chunks(7))


def test_parquet_nulls_and_levels_that_only_a_later_group_has(tmp_path, monkeypatch):
    import pyarrow as pa
    import pyarrow.parquet as pq

    monkeypatch.setattr("surewhy.files.tables.parquet_tables._BLOCK_ROWS", 1)
    parts = [
        pa.table({"n": pa.array([n], pa.int64()), "c": pa.array([c]).dictionary_encode()})
        for n, c in [(1, "b"), (None, "a")]
    ]
    with pq.ParquetWriter(path := tmp_path / "t.parquet", parts[0].schema) as writer:
        for part in parts:
            writer.write_table(part)
    first, second = open_tables([path])[0].chunks(1)
    assert first["n"].dtype == second["n"].dtype == float
    assert first["c"].cat.categories.tolist() == second["c"].cat.categories.tolist() == ["b", "a"]


def test_a_csv_takes_the_types_of_a_parquet_background(tmp_path):
    pd.DataFrame({"size": pd.Categorical(["s", "l"], ["s", "l"]), "zip": ["12", "34"]}).to_parquet(
        tmp_path / "b.parquet"
    )
    (tmp_path / "t.csv").write_text("zip,size\n12,l\n")
    data, background = (table.read() for table in open_tables([tmp_path / "t.csv", tmp_path / "b.parquet"]))
    assert data["zip"].tolist() == ["12"] and data["size"].cat.codes.tolist() == [1]
    assert data.dtypes.equals(background.dtypes)


def test_xlsx(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    sheet = book.active
    for row in (
        ["Applicants"],
        [],
        list(VALUES),
        [25, 1200.5, "NA", 123, True],
        [41, None, "None", "10115", False],
    ):
        sheet.append(row)
    sheet.append([37.0, -0.125, "EU", "00501", True])
    book.create_sheet("Read me", 0).append(["Exported in March"])
    sheet["D4"].number_format = "00000"
    book.save(path)
    assert_frame_equal(open_tables([path])[0].read(), VALUES)

    book.create_sheet("Other").append(["a", "b"])
    book["Other"].append([1.234, "=A2*2"])
    book.save(path)
    with pytest.raises(InputError, match="--sheet"):
        open_tables([path])
    assert_frame_equal(open_tables([path], TableOptions(data=FileFormat(sheet="Sheet")))[0].read(), VALUES)
    with pytest.raises(InputError, match="B2: the formula has never been calculated"):
        open_tables([path], TableOptions(data=FileFormat(sheet="Other")))


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.docx"])
def test_an_unreadable_file_is_named(tmp_path, name):
    (path := tmp_path / name).write_text(CLEAN)
    with pytest.raises(InputError, match=re.escape(name)):
        open_tables([path])


def test_a_parquet_column_takes_a_named_type_and_the_models_codes(tmp_path):
    stored = {"zip": [501, None], "amount": ["1.5", "?"], "day": ["31/01/2024", None], "kids": [2, 0]}
    pd.DataFrame(stored).to_parquet(path := tmp_path / "t.parquet")
    types = {"amount": "number", "day": "date", "kids": "category"}
    expected = Expected(list(stored), types={"zip": ColumnType.of_levels(["00501", "10115"])})
    options = TableOptions(types=types, missing=["?"], date_format="%d/%m/%Y")
    read = open_tables([path], options, expected)[0].read()
    assert read.iloc[0].tolist() == ["00501", 1.5, dt.datetime(2024, 1, 31), 2]
    assert read.iloc[1].isna().tolist() == [True, True, True, False] and read["kids"].dtype == "category"
    with pytest.raises(InputError, match=r"line 2: column 'amount' holds '\?'"):
        open_tables([path], TableOptions(types={"amount": "number"}))


def test_a_csv_takes_the_time_zone_of_a_parquet_file(tmp_path):
    frame = pd.DataFrame({"when": pd.date_range("2024-03-30", periods=3, tz="Europe/Oslo"), "n": 1})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "b.csv", index=False)
    assert (
        open_tables([tmp_path / "a.parquet", tmp_path / "b.csv"])[1].read()["when"].dt.hour.tolist()
        == [0] * 3
    )


def test_a_missing_value_may_be_named_in_parquet_too(tmp_path):
    pd.DataFrame({"n": [-999, 3], "x": [1e-07, 1.234], "s": ["?", "a"]}).to_parquet(
        path := tmp_path / "t.parquet"
    )
    read = open_tables([path], TableOptions(missing=["-999", "?"]))[0].read()
    assert_frame_equal(read, pd.DataFrame({"n": [None, 3], "x": [1e-07, 1.234], "s": [None, "a"]}))
