"""Peak memory and time at the stated limits of size, each in a process of its own.

python -m benchmarks.limits [CASE ...]
"""

import multiprocessing
import resource
import sys
import time

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import Ridge

import surewhy as sw

RNG = np.random.default_rng(0)


def squashed_sum(n_columns):
    weights = RNG.normal(size=n_columns) / np.sqrt(n_columns)
    return lambda rows: np.tanh(rows @ weights)


def table(n_rows, n_columns, **options):
    background = RNG.normal(size=(n_rows, n_columns))
    return sw.explain(squashed_sum(n_columns), background[0], background, **options)


def classes():
    background, weights = RNG.normal(size=(5_000, 10)), RNG.normal(size=(10, 20_000))
    return sw.explain(lambda rows: softmax(rows @ weights, axis=1), background[0], background)


def words():
    text = " ".join(RNG.choice(["good", "bad", "film", "the", "a"], 5_000))
    return sw.explain(lambda texts: [np.tanh(one.count("good") / 1_000) for one in texts], text)


def sparse_row():
    background = sparse.random(6_000, 50_000, 0.002, "csr", random_state=0)
    row = sparse.random(1, 50_000, 0.1, "csr", random_state=1)
    return sw.explain(squashed_sum(50_000), row, background)


def read_inputs():
    rows = RNG.normal(size=(1_000_000, 100))
    model = Ridge().fit(rows[:1_000], squashed_sum(100)(rows[:1_000]))
    return sw.explain(model, rows, rows[:1_000])[:1]


def widest_lime():
    """Two rounds of the largest size, beyond which memory does not grow."""
    return table(100, 5_000, method="lime", budget=15_000)


def sampled_rows():
    """At nearly the least budget, since memory does not depend on it."""
    rows = RNG.normal(size=(16_400, 256))
    return sw.explain(squashed_sum(256), rows, rows[:20], budget=2_200)[:1]


CASES = {
    "columns": lambda: table(100, 20_000),
    "classes": classes,
    "words": words,
    "array": lambda: sw.explain(squashed_sum(5_000), np.ones(5_000), sw.Array(0)),
    "sparse": sparse_row,
    "lime": widest_lime,
    "background": lambda: table(500_000, 100),
    "inputs": read_inputs,
    "sampled": sampled_rows,
}


def measure(name):
    (row,) = CASES[name]()
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"{name}: {megabytes:,} MB, {time.process_time():.0f} s, {row.n_evaluations:,} inputs", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        (process := multiprocessing.Process(target=measure, args=(name,))).start()
        process.join()
