import json
import re
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from click.testing import CliRunner
from PIL import Image
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import surewhy as sw
from benchmarks import datasets
from surewhy.cli.main import main
from surewhy.cli.walkthrough import simulate

ROWS, OUTCOMES = simulate(120)
ROWS = ROWS[["age", "sex", "income", "late_payments", "loan_amount"]]
FUNCTIONS = """
import numpy as np

def two_faced(rows):
    return np.where(rows["age"] % 1 == 0, rows["sex"] == "male", rows["late_payments"] == 0).astype(float)

def by_position(rows):
    return rows[:, 0] - rows[:, 1]

def broken(rows):
    return rows["salary"]

def words(texts):
    return [("good" in text) - 2 * ("bad" in text) for text in texts]

def brightness(images):
    return [np.asarray(image)[:8].mean() / 255 for image in images]

def drastic(rows):
    return rows.assign(loan_amount=1000, late_payments=0)

threshold = 0.5
"""
POLICY = """
[constraints]
immutable = ["age", "late_payments"]
ranges = { loan_amount = [2000, inf] }

[wording]
loan_amount = "=The loan is too large"
"""
LENDER = """
[decision]
favourable = "repaid"
cutoff = 0.6

[codes.R1]
text = "Too much for the income"
features = ["loan_amount", "income", "burden"]

[constraints]
mutable = ["loan_amount"]
derived = { burden = "loan_amount / income" }
ranges = { loan_amount = ["0.3 * loan_amount", inf] }
"""


def fit(rows, labels):
    text = list(rows.select_dtypes(exclude="number"))
    columns = make_column_transformer((OneHotEncoder(), text), remainder=StandardScaler())
    return make_pipeline(columns, LogisticRegression()).fit(rows, labels)


MODEL = fit(ROWS, OUTCOMES)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    ROWS.to_csv("train.csv", index=False)
    ROWS[:6].to_csv("new.csv", index=False)
    skops.io.dump(MODEL, "model.skops")
    Path("m.py").write_text(FUNCTIONS)
    Path("policy.toml").write_text(POLICY)


def run(line, code=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def read(path):
    return pd.read_csv(path, engine="pyarrow", keep_default_na=False, na_values=[""])


@pytest.mark.parametrize("command", ["", "demo", "explain", "counterfactuals", "audit", "report"])
def test_help_loads_no_numerical_library(command):
    script = "import sys, surewhy.cli.main as m\ntry: m.main()\nfinally: print(*sys.modules, file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", script, *command.split(), "--help"], capture_output=True, text=True, check=True
    )
    assert "Usage:" in done.stdout and "numpy" not in done.stderr.split()


def test_explain_writes_what_the_library_gives():
    result = run(
        "explain model.skops new.csv --background train.csv --budget 300 --seed 3 "
        "-o a.csv -o a.parquet -o a.json -o a.html -o a.surewhy"
    )
    e = sw.explain(MODEL, ROWS[:6], ROWS, budget=300, rng=3)
    for table in (
        read("a.csv"),
        pd.read_parquet("a.parquet"),
        pd.DataFrame(json.loads(Path("a.json").read_text())),
    ):
        assert list(table)[:6] == ["row", "feature", "value", "attribution", "low", "high"]
        np.testing.assert_array_equal(table[["attribution", "low"]].T, [e.values.ravel(), e.low.ravel()])
    np.testing.assert_array_equal(sw.load("a.surewhy").values, e.values)
    assert repr(e[0]) in result.stdout and "Mean absolute attribution" in result.stdout
    assert "Explaining 6 rows" in result.stderr and "Main drivers" in Path("a.html").read_text("utf-8")


def test_a_messy_export_gives_the_same_file():
    messy = (
        ROWS[:6].iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()}").assign(Outcome=1, Ref=range(6))
    )
    text = messy.astype({" INCOME": float}).to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    Path("messy.csv").write_bytes(f"\ufeffApplicants\r\n\r\n{text}\r\n".encode())
    messy.to_excel("messy.xlsx", index=False, startrow=2)
    for name in ("new.csv", "messy.csv", "messy.xlsx"):
        result = run(f"explain model.skops {name} --background train.csv --budget 200 -o {name}.out.csv")
        pd.testing.assert_series_equal(
            read(f"{name}.out.csv")["attribution"], read("new.csv.out.csv")["attribution"]
        )
    assert "does not get 'Outcome', 'Ref'" in result.stderr


def test_rows_ids_targets_and_wording():
    ROWS.assign(ref=[f"A{n}" for n in range(120)]).to_csv("ids.csv", index=False)
    run(
        "explain model.skops ids.csv --id ref --rows 7,2-3 --target defaulted "
        "--direction for --config policy.toml -o a.csv"
    )
    table, e = read("a.csv"), sw.explain(MODEL, ROWS.iloc[[7, 2, 3]], ROWS, target="defaulted")
    assert table[["row", "id"]].drop_duplicates().to_numpy().tolist() == [[7, "A7"], [2, "A2"], [3, "A3"]]
    np.testing.assert_allclose(table["attribution"], e.values.ravel())
    assert (table["reason_rank"].notna() == (table["low"] > 0)).all()
    assert set(table.loc[table["feature"] == "loan_amount", "reason"].dropna()) == {"'=The loan is too large"}


def test_a_category_that_the_background_lacks_is_pointed_out():
    ROWS[:2].assign(sex="Male").to_csv("odd.csv", index=False)
    assert (
        "'Male', which the background lacks"
        in run("explain m.py:two_faced odd.csv --background new.csv").stderr
    )


def test_workers_give_the_same_file():
    for jobs in (1, 2):
        run(f"explain m.py:two_faced new.csv --background train.csv --jobs {jobs} --progress -o {jobs}.csv")
        run(
            f"counterfactuals model.skops new.csv --background train.csv --favourable repaid "
            f"--jobs {jobs} -o {jobs}.json"
        )
    assert Path("1.csv").read_text() == Path("2.csv").read_text()
    pd.testing.assert_frame_equal(pd.read_json("1.json"), pd.read_json("2.json"))


def test_models_of_arrays():
    numbers = ROWS[["age", "income"]]
    numbers.to_csv("numbers.csv", index=False)
    skops.io.dump(
        LinearRegression().fit(numbers.to_numpy(), numbers["age"] - numbers["income"]), "line.skops"
    )
    for model in ("line.skops", "m.py:by_position --as-array"):
        assert "Warning" not in run(f"explain {model} numbers.csv --rows 0 -o a.csv").stderr
        np.testing.assert_allclose(read("a.csv")["attribution"], (numbers.iloc[0] - numbers.mean()) * [1, -1])
    run("counterfactuals line.skops numbers.csv --rows 0 --at-least -20000 -o b.csv")
    assert (read("b.csv")["score"] >= -20_000).all()


def test_counterfactuals_obey_the_policy():
    result = run(
        "counterfactuals model.skops train.csv --rows 0-19 --target repaid --threshold 0.7 "
        "--config policy.toml --immutable sex -o a.csv"
    )
    plans = read("a.csv").query("status == 'found'")
    assert set(plans["feature"]) == {"income", "loan_amount"} and (plans["score"] >= 0.7).all()
    assert plans.query("feature == 'loan_amount'")["after"].min() >= 2000 and "plan 0" in result.stdout


def test_one_policy_file_holds_the_decision_codes_and_limits():
    Path("lender.toml").write_text(LENDER)
    ROWS.assign(burden=ROWS["loan_amount"] / ROWS["income"]).to_csv("book.csv", index=False)
    book = read("book.csv")
    skops.io.dump(model := fit(book, OUTCOMES), "book.skops")
    denied = np.flatnonzero(model.predict_proba(book)[:20, 1] < 0.6)

    run("reasons book.skops book.csv --rows 0-19 --config lender.toml -o letters.xlsx")
    letters = pd.read_excel("letters.xlsx")
    assert list(np.flatnonzero(letters["decision"] == "adverse")) == list(denied)
    assert set(letters.loc[letters["code_1"] == "R1", "reason_1"]) == {"Too much for the income"}

    run("counterfactuals book.skops book.csv --rows 0-19 --config lender.toml -o plans.surewhy")
    found = [(book.iloc[i], row.plans) for i, row in enumerate(sw.load("plans.surewhy")) if row.changes]
    assert found
    for own, plans in found:
        assert np.allclose(plans["burden"], plans["loan_amount"] / own["income"])
        assert (plans["loan_amount"] >= 0.3 * own["loan_amount"]).all()
        assert (model.predict_proba(plans)[:, 1] >= 0.6).all()


def test_an_audit_gates_a_release():
    assert "not detected" in run("audit model.skops train.csv --sensitive sex").stdout
    assert "flagged" in run("audit m.py:two_faced train.csv -o a.json -o a.html", code=3).stdout
    first, second = json.loads(Path("a.json").read_text())
    assert (first["verdict"], first["feature"], second["audit"]) == ("flagged", "sex", "RealRowsView")
    assert "An audit objects" in Path("a.html").read_text("utf-8")


def test_the_other_audits():
    ROWS[ROWS["sex"] == "male"].to_csv("men.csv", index=False)
    checks = "--check background --check stability --check faithfulness"
    run(f"audit model.skops train.csv --background men.csv --rows 0-2 {checks} -o a.csv", code=3)
    assert read("a.csv")["audit"].tolist() == ["BackgroundAudit", "StabilityAudit", "FaithfulnessAudit"]
    line = "audit model.skops train.csv --rows 0-59 --favourable repaid --check recourse --sensitive sex"
    assert "review" in run(f"{line} --search m.py:drastic").stdout
    run(f"{line} --search m.py:drastic --strict", code=4)


def check_full_report(path, n_rows):
    text = Path(path).read_text("utf-8")
    for said in (
        f"Over {n_rows} rows",
        "Principal reasons",
        "What would change it",
        "Scaffolding audit of",
        "SHA-256",
    ):
        assert said in text
    return text


def test_one_command_gives_reasons_recourse_and_an_audit():
    line = (
        "report model.skops train.csv --adverse defaulted --rows 0-19 --sensitive sex --config policy.toml "
    )
    line += "-o report.html -o all.surewhy"
    run(line)
    assert f"surewhy {line}" in check_full_report("report.html", 20)
    assert {
        change.feature for row in sw.load("all.surewhy")[2] for plan in row.changes for change in plan
    } == {"income", "loan_amount"}
    run("report all.surewhy --config policy.toml -o again.html")
    assert "The loan is too large" in check_full_report("again.html", 20)


@pytest.mark.skipif(not (datasets.DATA / "german_processed.csv").exists(), reason="needs German credit")
def test_german_credit():
    table = pd.read_csv(path := datasets.DATA / "german_processed.csv")
    skops.io.dump(fit(table.drop(columns="GoodCustomer"), table["GoodCustomer"]), "german.skops")
    run(f"report german.skops {path} --rows 0-11 --favourable 1 --sensitive Gender")
    check_full_report("report.html", 12)


def test_saved_results_and_shards_keep_their_rows_names():
    ROWS[:6].assign(ref=list("UVWXYZ")).to_csv("ids.csv", index=False)
    run("explain model.skops train.csv --rows 7,2 -o a.surewhy")
    run("batch model.skops ids.csv --background train.csv --id ref --shard-rows 4 -o shards")
    run("counterfactuals model.skops train.csv --rows 7,2 --target repaid -o c.surewhy")
    for saved, names in (
        ("a.surewhy", ["Row 7", "Row 2"]),
        ("c.surewhy", ["Row 7", "Row 2"]),
        ("shards", list("UVWXYZ")),
    ):
        run(f"report {saved}")
        assert sorted(
            re.findall(r"</span>\s*<h3>(.*?)\s*<", Path("report.html").read_text("utf-8"))
        ) == sorted(names)


def test_a_report_says_what_it_left_out():
    skops.io.dump(LinearRegression().fit(ROWS[["age"]], ROWS["income"]), "line.skops")
    notes = run("report line.skops new.csv").stderr
    assert (
        "no audit, since one needs at least 50 rows" in notes
        and "no plans" in notes
        and "--favourable" in notes
    )


def test_texts():
    Path("t.txt").write_text("good, not bad\n\nso good\n")
    pd.DataFrame({"stars": [1, 5], "Review": ["good, not bad", "so good"]}).to_csv("t.csv", index=False)
    for data in ("t.csv --text-column review", "t.txt"):
        run(f"explain m.py:words {data} -o a.csv -o a.html")
        np.testing.assert_allclose(read("a.csv")["attribution"], [1, 0, 0, -2, 0, 1], atol=1e-9)
    assert read("a.csv")["id"].unique().tolist() == ["line 1", "line 3"]


def test_a_folder_of_images():
    Path("photos").mkdir()
    for name, height in (("a.png", 16), ("b.jpg", 24)):
        Image.fromarray(np.linspace(0, 255, height * 48).reshape(height, 16, 3).astype("uint8")).save(
            f"photos/{name}"
        )
    run("explain m.py:brightness photos --segments 4 -o a.csv -o a.html")
    rows = read("a.csv").groupby("id")
    assert list(rows.groups) == ["a.png", "b.jpg"]
    np.testing.assert_allclose(
        rows["attribution"].sum(), rows["prediction"].first() - rows["base_value"].first()
    )


def test_a_hugging_face_name():
    pytest.importorskip("transformers")
    Path("t.txt").write_text("utterly dreadful\n")
    run("explain distilbert/distilbert-base-uncased-finetuned-sst-2-english t.txt --target NEGATIVE -o a.csv")
    assert read("a.csv").set_index("feature")["attribution"].idxmax() == "dreadful"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("explain nowhere.skops new.csv", "nowhere.skops does not exist"),
        ("explain model.skops nowhere.csv", "nowhere.csv does not exist"),
        ("explain model.skops new.csv --background nowhere.csv", "nowhere.csv does not exist"),
        ("explain junk.skops new.csv", "Cannot read junk.skops as a skops model"),
        ("explain model.joblib new.csv", "--allow-pickle"),
        ("explain new.csv model.skops", "Cannot tell what kind of model new.csv is"),
        ("explain m.py:threshold new.csv", "m.py:threshold: model must be"),
        ("explain m.py:broken new.csv", "The model failed on new.csv.*'salary'.*'age: int64'"),
        ("explain model.skops narrow.csv", "lacks the column 'income'"),
        ("explain model.skops new.csv --target repayed", "Did you mean 'repaid'"),
        ("explain model.skops new.csv --rows 9", "rows are 0 to 5"),
        ("explain model.skops new.csv --encoding klingon", "klingon"),
        ("explain model.skops new.csv --config new.csv", "Cannot read new.csv as TOML"),
        ("explain model.skops new.csv --config typo.toml", "typo.toml.*Did you mean 'immutable'"),
        ("explain model.skops one.csv", "one row, which cannot be its own background"),
        ("explain model.skops new.csv --config group.toml", "group 'g' must be a list"),
        ("explain model.skops new.csv --ignore Age", "--ignore names 'age', which the model was fitted on"),
        ("explain model.skops new.csv -o new.csv", "is an input"),
        ("explain model.skops new.csv --background train.csv -o ./train.csv", "is an input"),
        ("explain model.skops new.csv -o nowhere/a.csv", "folder nowhere does not exist"),
        ("explain model.skops new.csv -o a.docx", "must end in .csv"),
        ("counterfactuals model.skops new.csv --target repaid --immutable agee", "Did you mean 'age'"),
        ("audit model.skops new.csv", "50"),
        ("report junk.surewhy", "not a saved surewhy result"),
        ("report junk.surewhy -o junk.surewhy", "is an input"),
    ],
)
def test_a_mistake_gets_a_short_message_and_changes_no_file(line, message):
    for name in ("junk.skops", "junk.surewhy"):
        Path(name).write_text("junk")
    joblib.dump(MODEL, "model.joblib")
    ROWS.drop(columns="income").to_csv("narrow.csv", index=False)
    Path("typo.toml").write_text('[constraints]\nimutable = ["age"]')
    ROWS[:1].to_csv("one.csv", index=False)
    Path("group.toml").write_text('[groups]\ng = "age"')
    before = {path: path.read_bytes() for path in Path().iterdir()}
    error = run(line, code=1).stderr.splitlines()[-1]
    assert re.match(f"Error: .*{message}", error) and len(error) < 400
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_control_characters_do_not_reach_the_terminal():
    Path("t.csv").write_text("a\x1b[2J,b,c\x07\n1,2,x\n3,5,y\n")
    result = CliRunner().invoke(main, ["explain", "m.py:by_position", "t.csv", "--as-array"], color=True)
    assert result.exit_code == 0 and "\x1b" not in result.output and r"a\x1b[2J" in result.output


def test_the_demo_tells_the_whole_story():
    told = run("demo").stdout
    assert re.search(
        r"1\. The loan is too large.*plan 0.*at (least|most).*ranks sex (8|9|10) of 10.*FLAGGED: 'sex'",
        told,
        re.DOTALL,
    )
    honest, rigged = (Path(f"surewhy-demo/{name}.html").read_text("utf-8") for name in ("honest", "rigged"))
    assert (
        "An audit objects" in rigged and "An audit objects" not in honest and "What would change it" in honest
    )


def test_a_report_takes_two_jobs_and_refuses_options_that_need_the_model():
    for folder in ("a", "b"):
        run(f"batch model.skops new.csv --background train.csv --budget 100 -o {folder}")
    run("report a b")
    assert "Over 12 rows" in Path("report.html").read_text("utf-8")
    assert "--sensitive needs MODEL and DATA" in run("report a --sensitive sex", code=2).stderr


def test_an_interrupted_job_says_how_to_resume():
    Path("stop.py").write_text(
        "def model(rows):\n    if len(rows) > 2: raise KeyboardInterrupt\n    return rows.age"
    )
    assert "again to resume" in run("batch stop.py:model new.csv --background train.csv -o a", code=1).stderr
