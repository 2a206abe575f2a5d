"""Model inputs of one scaffolding audit, and the wall time that it spends outside the model.

python -m benchmarks.audits.cost
"""

import time

import numpy as np
import pandas as pd
import polars as pl

import surewhy as sw


def tables(n_rows, n_features):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(n_rows, n_features))
    floats = pd.DataFrame(numbers).add_prefix("c")
    mixed = floats.mask(rng.random(numbers.shape) < 0.02).assign(c0=floats["c0"], c1=floats["c1"])
    for name in mixed.columns[2::4]:
        mixed[name] = rng.choice(list("abcde"), n_rows)
    for name in mixed.columns[3::4]:
        mixed[name] = rng.poisson(20, n_rows)
    return {
        "array": numbers,
        "pandas": floats,
        "polars": pl.from_pandas(floats),
        "pandas, mixed types": mixed,
        "polars, mixed types": pl.from_pandas(mixed),
    }


def measure(rows):
    in_model = 0.0

    def model(batch):
        nonlocal in_model
        start = time.perf_counter()
        first, second = batch.T[:2] if isinstance(batch, np.ndarray) else (batch["c0"], batch["c1"])
        # The ripple makes every feature seem to act, which is the dearest case for screening.
        outputs = np.tanh(np.asarray(first) + np.asarray(second)) + 1e-3 * np.sin(np.arange(len(batch)))
        in_model += time.perf_counter() - start
        return outputs

    start = time.perf_counter()
    result = sw.audit.scaffolding(model, rows)
    return result.n_evaluations, time.perf_counter() - start - in_model


def main():
    measure(tables(100, 5)["array"])  # imports
    print("rows | features | table | model inputs | own seconds, median of 3")
    for n_rows, n_features in ((400, 10), (1_000, 100), (50_000, 100), (1_000, 1_000)):
        for name, rows in tables(n_rows, n_features).items():
            inputs, seconds = np.median([measure(rows) for _ in range(3)], axis=0)
            print(f"{n_rows:,} | {n_features:,} | {name} | {inputs:,.0f} | {seconds:.2f}", flush=True)


if __name__ == "__main__":
    main()
