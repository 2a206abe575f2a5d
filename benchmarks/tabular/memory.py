"""Peak memory beyond the data for a 100,000 x 100 background, and the time to import the package.

python -m benchmarks.tabular.memory
"""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd

import surewhy as sw


def main():
    rng = np.random.default_rng(0)
    table, weights = rng.normal(size=(100_000, 100)), rng.normal(size=100) / 10
    for name, background in {"array": table, "pandas": pd.DataFrame(table)}.items():
        for method in ("shapley", "lime", "bayesshap"):
            peaks = []
            for budget in (20_000, 200_000, 2_000_000):
                tracemalloc.start()
                sw.explain(
                    lambda x: np.tanh(x @ weights), background[:2], background, method=method, budget=budget
                )
                peaks.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB at {budget:,}")
                tracemalloc.stop()
            print(f"{name:7} {method:10}", "; ".join(peaks))
    for statement in ("import surewhy", "from surewhy import explain"):
        code = f"import time; start = time.perf_counter(); {statement}; print(time.perf_counter() - start)"
        best = min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3))
        print(f"{statement}: {best:.3f} s")


if __name__ == "__main__":
    main()
