"""One-row requests to a prepared Explainer, against sw.explain, on a background of 50,000 rows.

OMP_NUM_THREADS=1 python -m benchmarks.prepared [seed]
"""

import sys
import time
import warnings

import numpy as np
import polars as pl
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import surewhy as sw
from benchmarks.loan_book import lending_model, loan_book

N_BACKGROUND, N_REQUESTS = 50_000, 7


def cases(seed):
    book, defaulted = loan_book(N_BACKGROUND + N_REQUESTS, seed)
    for kind in ("logistic", "boosted", "mlp"):
        yield f"{kind} pipeline, pandas", lending_model(kind, book[:10_000], defaulted[:10_000]), book
    numbers = book.select_dtypes("number").fillna(0)
    for name, model in [
        ("logistic", make_pipeline(StandardScaler(), LogisticRegression())),
        ("boosted", LGBMClassifier(n_jobs=1, verbose=-1)),
    ]:
        for container, table in (("array", numbers.to_numpy()), ("polars", pl.from_pandas(numbers))):
            yield f"{name}, {container}", model.fit(table[:10_000], defaulted[:10_000]), table


def timed(work, *arguments):
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def main(seed=0):
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    for name, model, table in cases(int(seed)):
        background, seconds = table[:N_BACKGROUND], []
        explainer = sw.Explainer(model, background)
        for i in range(N_BACKGROUND, len(table)):
            alone, slow = timed(sw.explain, model, table[i : i + 1], background)
            prepared, quick = timed(explainer.explain, table[i : i + 1])
            assert np.array_equal(alone.values, prepared.values)
            seconds.append((slow, quick))
        slow, quick = 1000 * np.median(seconds, axis=0)
        print(f"{name:26} sw.explain {slow:5.0f} ms, prepared {quick:5.0f} ms: {slow / quick:.1f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
