import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from pandas.testing import assert_frame_equal

import surewhy as sw
from surewhy.cli.main import main
from surewhy.workers import map_items

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(160, 11)).round(3), columns=list("abcdefghijk")).assign(
    city=RNG.choice(["Oslo", "NA", "007"], 160)
)
BACKGROUND, ROWS = TABLE[:100], TABLE[100:].reset_index(drop=True)
OPTIONS = {"budget": 600, "shard_rows": 7}
MODEL = """
import os, time
import numpy as np

def model(rows):
    time.sleep(float(os.environ.get("PAUSE", 0)))
    score = np.asarray(rows["a"] * rows["b"] + rows["c"] - rows["d"] * rows["e"])
    return np.tanh(score) + np.asarray(rows["city"] == "007")
"""
exec(MODEL, namespace := {"__name__": "scoring"})
model = namespace["model"]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return sw.batch(model, ROWS, BACKGROUND, tmp_path_factory.mktemp("serial"), **OPTIONS).to_frame()


@pytest.fixture
def command(tmp_path):
    ROWS.to_parquet(tmp_path / "rows.parquet", row_group_size=10)
    BACKGROUND.to_parquet(tmp_path / "background.parquet")
    (tmp_path / "scoring.py").write_text(MODEL)
    paths = [
        f"{tmp_path}/{name}" for name in ("scoring.py:model", "rows.parquet", "background.parquet", "out")
    ]
    return [
        "batch",
        *paths[:2],
        "--background",
        paths[2],
        "--out",
        paths[3],
        "--budget",
        "600",
        "--shard-rows",
        "7",
    ]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_shards_hold_what_explain_gives(expected):
    whole = sw.explain(model, ROWS, BACKGROUND, budget=600)
    columns = ["row", "feature", "attribution", "low", "high", "prediction", "condition"]
    assert_frame_equal(expected[columns], whole.to_frame()[columns])
    first = expected[(expected["row"] == 0) & expected["reason"].notna()]
    assert set(first["feature"]) == {reason.feature for reason in whole[0].reasons(4) if reason.certain}


@pytest.mark.parametrize("source", ["csv", "parquet", "polars", "csv beside polars", "two paths"])
def test_every_source_gives_the_same_shards(source, expected, tmp_path):
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    ROWS.iloc[:, ::-1].to_parquet(tmp_path / "rows.parquet", row_group_size=10)
    BACKGROUND.to_parquet(tmp_path / "background.parquet")
    data, background = {
        "csv": (tmp_path / "rows.csv", BACKGROUND),
        "parquet": (tmp_path / "rows.parquet", BACKGROUND),
        "polars": (pl.from_pandas(ROWS), pl.from_pandas(BACKGROUND)),
        "csv beside polars": (tmp_path / "rows.csv", pl.from_pandas(BACKGROUND)),
        "two paths": (tmp_path / "rows.csv", tmp_path / "background.parquet"),
    }[source]
    sw.batch(model, data, background, tmp_path / "out", **OPTIONS)
    assert_frame_equal(pd.read_parquet(tmp_path / "out"), expected)


def test_two_workers_give_the_same_shards_wherever_they_were_started(expected, tmp_path, monkeypatch):
    assert sorted(map_items(abs, [-1, -2], 2)) == [1, 2]
    monkeypatch.chdir(tmp_path)
    assert_frame_equal(sw.batch(model, ROWS, BACKGROUND, "out", n_jobs=2, **OPTIONS).to_frame(), expected)


def test_each_shard_is_handed_on_once_whichever_run_made_it(tmp_path):
    first, second = [], []
    shards = sw.batch(model, ROWS[:30], BACKGROUND, tmp_path, on_shard=first.append, **OPTIONS)
    (tmp_path / "part-000001.parquet").unlink()
    sw.batch(model, ROWS[:30], BACKGROUND, tmp_path, on_shard=second.append, **OPTIONS)
    summaries = [sorted((one.ids, one.values.tolist()) for one in run) for run in (shards, first, second)]
    assert summaries[0] == summaries[1] == summaries[2] and len(first) == 5


def test_dask_gives_the_same_shards_though_a_worker_is_killed(expected, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options, env={"PAUSE": "0.05"}) as cluster:
        victim = cluster.workers[0].pid

        def kill_after_a_shard():
            wait_for(lambda: list(tmp_path.glob("*.parquet")))
            os.kill(victim, signal.SIGKILL)

        killer = threading.Thread(target=kill_after_a_shard)
        killer.start()
        shards = sw.batch(model, ROWS, BACKGROUND, tmp_path, scheduler=cluster.scheduler_address, **OPTIONS)
        killer.join()
    assert_frame_equal(shards.to_frame(), expected)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_job_killed_again_and_again_loses_and_repeats_nothing(command, expected, tmp_path):
    out, kept = tmp_path / "out", {}
    for goal, delay in zip((1, 3, 5), RNG.random(3) * 0.1, strict=True):
        script = [sys.executable, "-c", "from surewhy.cli.main import main; main()", *command]
        with subprocess.Popen(script, env=os.environ | {"PAUSE": "0.05"}) as job:
            wait_for(lambda goal=goal: len(list(out.glob("part*.parquet"))) >= goal)
            time.sleep(delay)
            job.kill()
        assert all(path.stat().st_mtime_ns == written for path, written in kept.items())
        kept = {path: path.stat().st_mtime_ns for path in out.glob("part*.parquet")}
    with pytest.raises(ValueError, match="Run the job again"):
        sw.Shards(out)
    assert CliRunner().invoke(main, command).exit_code == 0
    assert_frame_equal(sw.Shards(out).to_frame(), expected)
    assert not list(out.rglob(".*"))


@pytest.mark.parametrize("writes", [5, 6])
def test_a_full_disk_keeps_the_finished_shards(writes, expected, tmp_path, monkeypatch):
    write, allowed = Path.write_bytes, iter(range(writes))

    def until_full(path, content):
        if next(allowed, None) is None:
            write(path, content[:100])
            raise OSError(28, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", until_full)
        with pytest.raises(OSError, match="No space"):
            sw.batch(model, ROWS, BACKGROUND, tmp_path, **OPTIONS)
    assert pd.read_parquet(tmp_path)["row"].nunique() == 14
    assert_frame_equal(sw.batch(model, ROWS, BACKGROUND, tmp_path, **OPTIONS).to_frame(), expected)


def test_rows_that_break_the_model_are_recorded_and_the_rest_go_on(expected, tmp_path):
    def fragile(rows):
        if (rows["a"] == 99).any():
            raise OverflowError("a is too large")
        mixed = (rows["a"] == 77) & (rows["b"] != 77)  # only once perturbed
        return np.where(mixed, np.nan, model(rows))

    rows = ROWS.assign(name=[f"n{i}" for i in range(60)])
    rows.loc[[0, *range(14, 21)], "a"] = 99
    rows.loc[30, ["a", "b"]] = 77
    shards = sw.batch(fragile, rows, BACKGROUND, tmp_path, id_column="name", **OPTIONS)
    failures = shards.failures()
    assert failures["row"].tolist() == [0, *range(14, 21), 30]
    assert failures.iloc[0].tolist() == [0, "n0", "OverflowError: a is too large"]
    assert "returned nan" in failures["error"].iloc[-1]
    assert shards.statuses() == {"failed": 9, "budget_spent": 51}
    assert (sum(map(len, shards)), next(iter(shards)).labels[0]) == (51, "n1")
    sound = expected[~expected["row"].isin(failures["row"])]
    assert np.array_equal(shards.to_frame()["attribution"].dropna(), sound["attribution"])


def test_a_model_that_goes_down_stops_the_job_and_fails_no_row(tmp_path):
    def service(rows):
        if (tmp_path / "part-000001.parquet").exists():
            raise ConnectionError("no answer")
        return model(rows)

    with pytest.raises(ValueError, match="fails on the background too"):
        sw.batch(service, ROWS, BACKGROUND, tmp_path, **OPTIONS)
    assert set(pd.read_parquet(tmp_path)["status"]) == {"budget_spent"}


def retrained(rows):
    return model(rows) + 1e-3 * rows["k"]


retrained.__name__ = "model"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model": retrained}, "model"),
        ({"data": ROWS.assign(k=ROWS["k"].mask(ROWS.index == 59, 5.0))}, "data"),
        ({"background": BACKGROUND[1:]}, "background"),
        ({"budget": 700}, r"budget \(600 then, 700 now\)"),
        ({"method": sw.Lime()}, "method"),
        ({"rng": 1}, "rng"),
        ({"shard_rows": 8}, "shard_rows"),
    ],
)
def test_another_job_is_refused_and_changes_nothing(change, named, tmp_path):
    job = {"model": model, "data": ROWS, "background": BACKGROUND, "out": tmp_path} | OPTIONS
    sw.batch(**job)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=f"different {named}"):
        sw.batch(**job | change)
    sw.batch(**job, method="shapley")
    assert contents(tmp_path) == before


def test_a_random_model_may_resume(tmp_path):
    rng = np.random.default_rng(0)

    def noisy(rows):
        return model(rows) + rng.normal(0, 0.1, len(rows))

    sw.batch(noisy, ROWS[:14], BACKGROUND, tmp_path, **OPTIONS)
    (tmp_path / "part-000001.parquet").unlink()
    assert sum(map(len, sw.batch(noisy, ROWS[:14], BACKGROUND, tmp_path, **OPTIONS))) == 14


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 3}, "least budget"),
        ({"budgit": 3}, "Did you mean 'budget'"),
        ({"rng": None}, "rng must be an int"),
        ({"wording": {"z": "Z"}, "direction": "for"}, "wording: 'z'"),
        ({"n_jobs": 2, "scheduler": object()}, "not both"),
    ],
)
def test_a_bad_option_claims_no_folder(options, message, tmp_path):
    with pytest.raises((ValueError, TypeError), match=message):
        sw.batch(model, ROWS, BACKGROUND, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "part-000000.parquet").write_text("mine")
    with pytest.raises(ValueError, match="already holds other files"):
        sw.batch(model, ROWS, BACKGROUND, tmp_path)


def flip_a_byte(path, place):
    content = bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "a bit in the body": lambda path: flip_a_byte(path, 1500),
    "a bit in the footer": lambda path: flip_a_byte(path, -30),
    "another shard's": lambda path: shutil.copy(path.with_name("part-000000.parquet"), path),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["part-000001.parquet", "_job/part-000001.parquet"])
def test_a_damaged_shard_is_named_and_a_rerun_repairs_it(name, damage, expected, tmp_path):
    shards = sw.batch(model, ROWS[:14], BACKGROUND, tmp_path, **OPTIONS)
    sound = (tmp_path / "part-000000.parquet").stat().st_ino
    DAMAGE[damage](tmp_path / name)
    for read in (shards.to_frame, shards.importance):
        with pytest.raises(ValueError, match=r"part-000001\.parquet is damaged"):
            read()
    shards = sw.batch(model, ROWS[:14], BACKGROUND, tmp_path, **OPTIONS)
    assert_frame_equal(shards.to_frame(), expected[expected["row"] < 14])
    assert sum(map(len, shards)) == 14 and (tmp_path / "part-000000.parquet").stat().st_ino == sound


def test_a_damaged_or_newer_manifest_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("surewhy.batching.folder.FORMAT_VERSION", 3)
    sw.batch(model, ROWS[:2], BACKGROUND, tmp_path, **OPTIONS)
    monkeypatch.undo()
    with pytest.raises(ValueError, match=r"version 3.*Upgrade"):
        sw.Shards(tmp_path)
    flip_a_byte(tmp_path / "_job/manifest.parquet", 100)
    with pytest.raises(ValueError, match=r"manifest\.parquet is damaged"):
        sw.batch(model, ROWS[:2], BACKGROUND, tmp_path, **OPTIONS)


def test_every_reader_takes_the_folder_as_one_table_with_the_index(tmp_path):
    index = pd.MultiIndex.from_product([["N", "S"], [7, 8]], names=["branch", "row"])
    rows, out = ROWS[:4].set_axis(index).assign(a=[0, np.nan, 1, 2]), tmp_path / "out"
    shards = sw.batch(
        model, rows, BACKGROUND, out, decision=sw.Decision(at_least=0), budget=600, shard_rows=3
    )
    for table in (pl.read_parquet(out), pl.scan_parquet(out).collect(), pq.read_table(out)):
        assert_frame_equal(table.to_pandas(), shards.to_frame())
    named = [[0, "N / 7", "N", "7"], [1, "N / 8", "N", "8"], [2, "S / 7", "S", "7"], [3, "S / 8", "S", "8"]]
    for frame in (pd.read_parquet(out), shards.reasons()):
        assert frame[["row", "id", "id_branch", "id_row"]].drop_duplicates().to_numpy().tolist() == named
    assert shards.failures()["id"].tolist() == ["N / 8"]
    assert [part.ids for part in shards] == [(("N", 7), ("S", 7)), (("S", 8),)]
    assert sw.load(out / "_job/part-000001.parquet")[1][0].id == ("S", 8)
    assert "<h3>S / 8 " in sw.report(shards, tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize("source", ["column", "index", "file"])
def test_repeated_ids_are_named_and_keep_their_rows(source, tmp_path):
    rows = ROWS[:3].assign(key=["A7", "B2", "A7"])
    rows.to_csv(tmp_path / "rows.csv", index=False)
    data = {"column": rows, "index": rows.set_index("key"), "file": tmp_path / "rows.csv"}[source]
    options = {"id_column": None if source == "index" else "key", "budget": 600, "shard_rows": 2}
    with pytest.warns(UserWarning, match="Duplicate ids: 'A7'. "):
        shards = sw.batch(model, data, BACKGROUND, tmp_path / "out", **options)
    assert shards.to_frame().drop_duplicates("row")["id"].tolist() == ["A7", "B2", "A7"]


@pytest.mark.parametrize("moment", ["before its manifest", "among its shards"])
def test_two_jobs_never_share_a_folder(moment, tmp_path):
    outcomes = []

    def interrupted(rows):
        if not outcomes and (moment == "before its manifest" or list(tmp_path.glob("part*"))):
            outcomes.append("started")
            try:
                outcomes.append(sw.batch(retrained, ROWS[:14], BACKGROUND, tmp_path, **OPTIONS).n_rows)
            except sw.InputError as error:
                outcomes.append(str(error))
        return model(rows)

    if moment == "before its manifest":
        with pytest.raises(ValueError, match="different model"):
            sw.batch(interrupted, ROWS[:14], BACKGROUND, tmp_path, **OPTIONS)
        assert outcomes[1] == 14
    else:
        assert sw.batch(interrupted, ROWS[:14], BACKGROUND, tmp_path, **OPTIONS).n_rows == 14
        assert "in use by another job" in outcomes[1]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_lock_and_the_workers_end_with_a_killed_job(command, expected, tmp_path):
    script = [sys.executable, "-c", "from surewhy.cli.main import main; main()", *command, "--jobs", "2"]
    with subprocess.Popen(script, env=os.environ | {"PAUSE": "0.3"}) as job:
        wait_for(lambda: list((tmp_path / "out").glob("part*.parquet")))
        job.send_signal(signal.SIGSTOP)
        refused, children = CliRunner().invoke(main, command), psutil.Process(job.pid).children()
        job.kill()
    assert "in use by another job" in refused.output and len(children) >= 2
    assert CliRunner().invoke(main, command).exit_code == 0
    assert_frame_equal(sw.Shards(tmp_path / "out").to_frame(), expected)
    wait_for(lambda: all(map(has_ended, children)))


def test_any_joblib_backend_may_be_configured(expected, tmp_path):
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        found = sw.batch(model, ROWS[:14], BACKGROUND, tmp_path, **OPTIONS).to_frame()
    assert_frame_equal(found, expected[expected["row"] < 14])


def test_summaries_and_the_report_read_the_shards(command, tmp_path):
    run = CliRunner().invoke(main, command)
    assert "60 budget_spent" in run.output
    importance = sw.Shards(tmp_path / "out").importance()
    whole = sw.explain(model, ROWS, BACKGROUND, budget=600)
    np.testing.assert_allclose(importance["importance"], np.sort(np.abs(whole.values).mean(axis=0))[::-1])
    assert (
        CliRunner().invoke(main, ["report", f"{tmp_path}/out", "--out", f"{tmp_path}/r.html"]).exit_code == 0
    )
    assert "60 rows" in (tmp_path / "r.html").read_text("utf-8")


def test_the_background_may_hold_the_id_column_too(expected, tmp_path):
    rows, background = (frame.rename_axis("key").reset_index() for frame in (ROWS[:7], BACKGROUND))
    found = sw.batch(model, rows, background, tmp_path, id_column="key", **OPTIONS).to_frame()
    assert found["attribution"].equals(expected["attribution"][: len(found)])
    with pytest.raises(TypeError, match="background must be a path"):
        sw.batch(model, "rows.csv", None, tmp_path)


def test_a_folder_of_format_version_one_opens(tmp_path):
    shards = sw.Shards(Path(__file__).with_name("shards_v1"))
    assert sw.report(shards, tmp_path / "r.html").read_text("utf-8").count('class="chart"') == 3
    assert shards.statuses() == {"exact": 3}
    assert np.array_equal(
        np.vstack([part.values for part in shards]).ravel(), shards.to_frame()["attribution"]
    )


def test_a_folder_of_format_version_one_is_not_continued(tmp_path):
    before = contents(shutil.copytree(Path(__file__).with_name("shards_v1"), tmp_path / "old"))
    with pytest.raises(ValueError, match="can be read but not continued"):
        sw.batch(model, ROWS, BACKGROUND, tmp_path / "old")
    assert contents(tmp_path / "old") == before


def test_a_folder_of_format_version_two_opens():
    shards = sw.Shards(Path(__file__).with_name("shards_v2"))
    assert shards.reasons()["decision"].tolist() == ["adverse", "favourable", "favourable"]
    assert [part.ids for part in shards] == [("X", "Y"), ("Z",)]
    assert pl.read_parquet(shards.folder)["id"].to_list() == list("XXYYZZ")


def test_a_job_that_reads_its_model_counts_the_checks_of_that_once():
    from sklearn.linear_model import Ridge

    from surewhy.batching.run import job_cost

    rows = np.random.default_rng(0).normal(size=(100, 20))
    cost = sw.Explainer(Ridge().fit(rows, rows[:, 0]), rows).cost(rows[:1])
    assert job_cost([cost], 1_000_000).likely < 2_100_000
