import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.linear_model import LogisticRegression

import surewhy as sw
from surewhy.cli.main import main
from tests.servers import Reply, serving

ROWS = pd.DataFrame(np.random.default_rng(0).integers(0, 9, size=(60, 3)), columns=list("abc"))


def score(rows):
    return 1 / (1 + np.exp(rows["a"] * rows["b"] / 20 - rows["c"] / 3))


def answer(request):
    if request.headers["X-Api-Key"] != "s3cret":
        return Reply(status=401)
    good = score(pd.DataFrame(**request.body["dataframe_split"]))
    return {"predictions": np.c_[1 - good, good].tolist()}


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MODEL_KEY", "s3cret")
    ROWS.to_csv("rows.csv", index=False)
    with serving(answer) as served:
        yield served


def run(line, *more):
    return CliRunner().invoke(main, [*line.split(), *more])


def ask(server, command, options=""):
    url, own = f"{server.url}/invocations?pass=unmarked", "--classes bad,good --max-rows 2000"
    return run(f"{command} {url} rows.csv {own} {options}", "--header", "X-Api-Key: ${MODEL_KEY}")


def test_a_url_gives_the_local_values_and_no_file_holds_a_credential(server):
    options = "--rows 0-1 --favourable good --no-audit --no-recourse --cache calls.db -o r.html -o r.surewhy"
    assert ask(server, "report", options).exit_code == 0
    result = sw.load("r.surewhy")[0]
    assert np.allclose(result.values, sw.explain(score, ROWS[:2], ROWS).values) and result[0].target == "good"
    with zipfile.ZipFile("r.surewhy") as archive:
        written = [*map(archive.read, archive.namelist()), *map(Path.read_bytes, Path().iterdir())]
    assert not any(b"s3cret" in one or b"unmarked" in one for one in written)


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("explain", ""),
        ("reasons", "--favourable good"),
        ("counterfactuals", "--favourable good"),
        ("audit", "--check faithfulness --rows 0 --target good"),
        ("report", "--favourable good --no-audit"),
        ("batch", "--background rows.csv --out job --favourable good"),
    ],
)
def test_a_dry_run_sends_and_writes_nothing(server, command, options):
    result = ask(server, command, f"{options} --dry-run")
    assert result.exit_code == 0 and re.match(r"At least [\d,]+ model calls", result.stdout), result.output
    assert not server.received and [path.name for path in Path().iterdir()] == ["rows.csv"]


def test_the_cap_and_a_refusal_end_in_one_line(server):
    result = ask(server, "explain", "--max-calls 100 --cache calls.db")
    assert result.exit_code == 1 and "The answers are kept in" in result.stderr
    result = run(f"explain {server.url}/invocations rows.csv")
    assert result.exit_code == 1 and "HTTP 401. Check the credentials" in result.stderr


def test_the_cap_works_for_a_function_too(server):
    Path("paid.py").write_text("def model(rows):\n    return rows['a'] * 1.0\n")
    assert "max_calls=50" in run("explain paid.py:model rows.csv --max-calls 50").stderr


def test_weights_come_from_the_background_and_stay_from_the_model(server):
    Path("model.py").write_text("def model(rows):\n    return rows.sum(axis=1)\n")
    ROWS.assign(count=ROWS["a"] + 1).to_csv("train.csv", index=False)
    line = "explain model.py:model rows.csv --rows 0 --background train.csv -o e.surewhy --weights"
    assert run(line, "count").exit_code == 0
    assert np.allclose(sw.load("e.surewhy").values, ROWS[:1] - np.average(ROWS, 0, ROWS["a"] + 1))
    assert "'cuont' that --weights names" in run(line, "cuont").stderr


def test_an_mlflow_folder_is_not_loaded_unasked(server):
    Path("folder").mkdir()
    Path("folder/MLmodel").write_text("flavors: {python_function: {loader_module: anything}}")
    assert "--allow-pickle if you trust" in run("explain folder rows.csv").stderr


def test_mlflow_folders(server, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    mlflow = pytest.importorskip("mlflow")

    class Own(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input):
            return model_input["a"] * model_input["b"] - model_input["c"]

    fitted = LogisticRegression().fit(ROWS, np.where(score(ROWS) > 0.5, "good", "bad"))
    signature = mlflow.models.infer_signature(ROWS.astype({"a": float, "b": "int32"}))
    mlflow.sklearn.save_model(fitted, "fitted", pip_requirements=[])
    mlflow.pyfunc.save_model("own", python_model=Own(), signature=signature, pip_requirements=[])
    ROWS[["c", "a", "b"]].assign(spare=1).to_csv("rows.csv", index=False)
    for folder, local in [("fitted", fitted), ("own", lambda rows: Own().predict(None, rows))]:
        result = run(f"explain {folder} rows.csv --rows 0 --allow-pickle -o e.surewhy")
        assert result.exit_code == 0, result.output
        assert np.allclose(sw.load("e.surewhy").values, sw.explain(local, ROWS[:1], ROWS).values)
