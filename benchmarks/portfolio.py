"""Batch jobs: the gain from a second worker, and time and memory from 10,000 to 100,000 rows.

OMP_NUM_THREADS=1 python -m benchmarks.portfolio {workers,scale}
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import surewhy as sw
from benchmarks.datasets import german


def portfolio(table, n_rows):
    """New applicants, each column drawn from the table's own values."""
    rng = np.random.default_rng(0)
    return pd.DataFrame({name: rng.choice(column, n_rows) for name, column in table.items()})


def timed_batch(model, data, background, **options):
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        sw.batch(model, data, background, folder, **options)
        return time.perf_counter() - start


def workers():
    table, labels = german()
    model, rows = RandomForestClassifier(random_state=0).fit(table, labels), portfolio(table, 1600)
    one, two = (timed_batch(model, rows, table, n_jobs=n, shard_rows=50) for n in (1, 2))
    print(f"1,600 rows: {one:.1f} s with one worker, {two:.1f} s with two, with start-up: {one / two:.2f}x")


def one_job(path):
    table, labels = german()
    table = table[pd.read_csv(path, nrows=0).columns]
    model = LogisticRegression(max_iter=5000).fit(table, labels)
    seconds = timed_batch(model, path, table[:100], method="bayesshap", budget=100)
    print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def scale():
    """The cheapest explanation there is, so that any cost which grows with the job shows."""
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in (10_000, 100_000):
            path = Path(folder) / "rows.csv"
            portfolio(german()[0].iloc[:, :10], n_rows).to_csv(path, index=False)
            printed = subprocess.check_output([sys.executable, "-m", __spec__.name, "one_job", path])
            seconds, megabytes = map(float, printed.split())
            print(f"{n_rows:,} rows: {1000 * seconds / n_rows:.3f} ms per row, peak {megabytes:.0f} MB")


if __name__ == "__main__":
    {"workers": workers, "scale": scale, "one_job": one_job}[sys.argv[1]](*sys.argv[2:])
