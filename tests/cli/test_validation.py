"""The validation guide's commands, as it prints them, and the options that it leaves out."""

import re
import shlex
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import surewhy as sw
from surewhy.cli.main import main

GUIDE = (Path(__file__).parents[2] / "docs" / "validation.md").read_text("utf-8")
INPUTS = "champion.txt applicants.xlsx --background train.csv --id account --config policy.toml"


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)


def run(line):
    return CliRunner().invoke(main, shlex.split(line.removeprefix("surewhy")), catch_exceptions=False)


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("validation")
    (folder / "policy.toml").write_text(*blocks("toml"))
    with chdir(folder):
        return folder, [run(line) for line in "".join(blocks("sh")).replace("\\\n", "").splitlines()]


@pytest.fixture(autouse=True)
def in_its_folder(followed, monkeypatch):
    monkeypatch.chdir(followed[0])


def test_the_guide_finds_what_it_says(followed):
    codes = [result.exit_code for result in followed[1]]
    assert codes == [0, 3] + [0] * (len(codes) - 2), [result.output for result in followed[1]]
    scaffolding, disparity, monotone, vendor = sw.load("audits.surewhy")
    assert (scaffolding.verdict, monotone.verdict, vendor.verdict) == ("not_detected", "flagged", "flagged")
    assert (disparity.group, disparity.feature) == ("minority", "district_rating")
    assert disparity.shares["district_rating"].value > 0.5
    assert (vendor.feature, vendor.findings[0].moved_to) == ("district_rating", "income")
    comparison = sw.load("comparison.surewhy")
    assert (comparison.feature, comparison.n_shared) == ("district_rating", 600)
    assert len(pd.read_excel("changed.xlsx")) == len(comparison.changes) > 0
    assert pd.read_csv("audit-tables/disparity.csv")["feature"][0] == "district_rating"
    page = Path("validation.html").read_text("utf-8")
    for text in (
        "Outcomes differ by ethnicity",
        "file misstates the model",
        "acts the wrong way",
        "What changed",
        'id="interactions"',
        "vendor.csv, SHA-256",
        "Signature",
    ):
        assert text in page
    assert "In doubt" not in page and "Nothing confirms" not in page


def test_reason_codes_from_a_workbook_with_a_title():
    letters = pd.read_excel("letters.xlsx").filter(regex="^id|feature_").rename(columns={"id": "Account"})
    letters = letters.dropna(subset="feature_1").replace("savings", "07")
    letters[::-1].to_excel("codes.xlsx", index=False, startrow=2)
    Path("codes.toml").write_text('[07]\ntext = "Too little saved"\nfeatures = ["savings"]')
    line = f"audit {INPUTS} --check attributions --claimed codes.xlsx"
    assert re.search("the reason .?0?7.*--codes", run(line).output)
    result = run(f"{line} --codes codes.toml")
    assert result.exit_code == 0 and "matched by 'Account'" in result.stdout


def test_other_commands_take_a_column_that_is_no_input():
    assert run(f"reasons {INPUTS} --rows 0-2 --sensitive ethnicity").exit_code == 0
    result = run(f"audit {INPUTS} --rows 0-19 --sensitive ethnicity --check recourse")
    assert "group 'minority'" in result.stdout
    assert "model calls" in run(f"audit {INPUTS} --check disparity --sensitive ethnicity --dry-run").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("demo --files --out .", "may be your own"),
        (f"audit {INPUTS} --check disparity", "--sensitive"),
        (f"audit {INPUTS} --check disparity --sensitive ethnicty", "'ethnicty' is not one of"),
        (f"audit {INPUTS} --check attributions", "--claimed"),
        (f"audit {INPUTS} --check monotone --helps income --hurts income", "two directions"),
        (f"audit {INPUTS} --claimed vendor.csv --out vendor.csv", "never overwritten"),
        ("compare champion.surewhy audits.surewhy", "holds no attributions"),
        ("report challenger.surewhy audits.surewhy", "different models"),
    ],
)
def test_mistakes_are_named(line, message):
    result = run(line)
    assert result.exit_code == 1 and message in result.output
