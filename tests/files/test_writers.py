import csv
import datetime as dt
import json
import shutil
import subprocess

import openpyxl
import pandas as pd
import pytest

from surewhy.errors import InputError
from surewhy.files.writers import check_output, write_table

FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", " =1+1", "\t=1+1", "\r=1+1"]
MIXED = {
    "feature": ["a", "b", "c"],
    "value": [-2, dt.date(2024, 1, 2), None],
    "low": [-0.1, float("nan"), 1e-300],
}


def test_csv_holds_no_formula_and_keeps_negative_numbers(tmp_path):
    write_table({"=head": [*FORMULAS, 'a,"b"\n=1+1', -2]}, path := tmp_path / "t.csv")
    with path.open(newline="") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == ["'=head", *(f"'{text}" for text in FORMULAS), 'a,"b"\n=1+1', "-2"]


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_a_spreadsheet_program_runs_nothing(tmp_path):
    write_table({"text": FORMULAS}, tmp_path / "ours.csv")
    (tmp_path / "naive.csv").write_text("text\n=1+1\n")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "ours.csv", "naive.csv"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    ours, naive = (
        {cell.data_type for cell in openpyxl.load_workbook(tmp_path / name).active["A"]}
        for name in ("ours.xlsx", "naive.xlsx")
    )
    assert "f" in naive and ours == {"s"}


def test_json_and_parquet(tmp_path):
    write_table(MIXED, tmp_path / "t.json")
    assert json.loads((tmp_path / "t.json").read_text()) == [
        {"feature": "a", "value": -2, "low": -0.1},
        {"feature": "b", "value": "2024-01-02", "low": None},
        {"feature": "c", "value": None, "low": 1e-300},
    ]
    write_table(MIXED, tmp_path / "t.parquet")
    frame = pd.read_parquet(tmp_path / "t.parquet")
    assert frame["value"][:2].tolist() == ["-2", "2024-01-02"] and frame["low"][2] == 1e-300


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "t.csv").write_text("old")
    with pytest.raises(ValueError, match="zip"):
        write_table({"a": [1, 2], "b": [1]}, path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_an_input_is_known_under_any_name(tmp_path):
    (data := tmp_path / "data.csv").write_text("a")
    (tmp_path / "link.csv").symlink_to(data)
    (tmp_path / "hard.csv").hardlink_to(data)
    for name in ("data.csv", "link.csv", "hard.csv", f"../{tmp_path.name}/data.csv"):
        with pytest.raises(InputError, match="is an input"):
            check_output(tmp_path / name, [".csv"], [data])
