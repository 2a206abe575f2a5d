"""What the command line and the report cost: start-up, time beside the library, and file sizes.

python -m benchmarks.command_line [start] [overhead] [report]
"""

import contextlib
import io
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import skops.io
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import surewhy as sw
from benchmarks.datasets import DATA, german
from surewhy.cli.main import main

PROGRAM = str(Path(sys.executable).with_name("surewhy"))
GERMAN = DATA / "german_processed.csv"


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command(*words):
    """In this process, so that start-up is not counted."""
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        main([str(word) for word in words], standalone_mode=False)


def saved_pipeline():
    table = pd.read_csv(GERMAN)
    rows = table.drop(columns="GoodCustomer")
    text = make_column_selector(dtype_exclude="number")(rows)
    columns = make_column_transformer((OneHotEncoder(), text), remainder=StandardScaler())
    model = make_pipeline(columns, LogisticRegression()).fit(rows, table["GoodCustomer"])
    skops.io.dump(model, "pipeline.skops")
    return model, rows


def start():
    for words, repeats in ((["--help"], 15), (["report", "--help"], 15), (["demo"], 3)):
        runs = [
            seconds(lambda w=words: subprocess.run([PROGRAM, *w], check=True, capture_output=True))
            for _ in range(repeats)
        ]
        print(f"surewhy {' '.join(words)}: median {statistics.median(runs):.3f} s of {repeats}")


def overhead():
    """The share of a command's time that is spent outside the library call, and that call's time alone."""
    rows, labels = german()
    booster = LGBMClassifier(verbose=-1, n_estimators=30, n_jobs=1).fit(rows, labels)
    booster.booster_.save_model("lightgbm.txt")
    rows.to_csv("rows.csv", index=False)
    explain, inside = sw.Explainer.explain_quietly, []

    def timed_explain(*arguments, **keywords):
        begun = time.perf_counter()
        result = explain(*arguments, **keywords)
        inside.append(time.perf_counter() - begun)
        return result

    sw.Explainer.explain_quietly = timed_explain
    jobs = {"pipeline.skops": (*saved_pipeline(), GERMAN), "lightgbm.txt": (booster, rows, "rows.csv")}
    for file, (model, frame, data) in jobs.items():
        command("explain", file, data, "--rows", "0-5", "--out", "warm.csv")
        library = seconds(lambda m=model, f=frame: sw.explain(m, f, f))
        whole = seconds(lambda f=file, d=data: command("explain", f, d, "--out", "out.csv"))
        print(
            f"{file}, 1,000 rows: library {library:.2f} s, command {whole:.2f} s, of which "
            f"{whole - inside[-1]:.2f} s ({(whole - inside[-1]) / library:.1%}) is outside the library"
        )
    sw.Explainer.explain_quietly = explain


def report():
    saved_pipeline()
    for rows in ("0-49", "0-999"):
        words = ["report", "pipeline.skops", GERMAN, "--favourable=1", "--sensitive=Gender", "--rows", rows]
        spent = seconds(lambda w=words: command(*w, "--out", "report.html", "--out", "all.surewhy"))
        print(f"surewhy report, rows {rows}: {spent:.1f} s, {Path('report.html').stat().st_size:,} bytes")
    *by_row, audit = sw.load("all.surewhy")
    spent = seconds(lambda: sw.report([*by_row * 10, audit], "large.html"))
    print(
        f"sw.report, those 1,000 rows ten times: {spent:.1f} s, {Path('large.html').stat().st_size:,} bytes"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, overhead, report)}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in sys.argv[1:] or parts:
            parts[name]()
