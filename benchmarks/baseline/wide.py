"""Calls at the default stop on either side of 1,024 features, where regression takes over from the process.

python -m benchmarks.baseline.wide
"""

import time
import warnings

import numpy as np

import surewhy as sw
from surewhy.attribution.estimators.gaussian_process import MOST_FEATURES

RNG = np.random.default_rng(0)
EVERY = RNG.normal(size=MOST_FEATURES + 1) / 32
FEW = RNG.normal(size=MOST_FEATURES + 1) * (RNG.random(MOST_FEATURES + 1) < 0.02)
PHRASES = RNG.integers(MOST_FEATURES - 2, size=(12, 1)) + np.arange(3)
MODELS = {
    "a sum over every word": lambda kept: kept @ EVERY[: kept.shape[1]],
    "the same, saturating": lambda kept: np.tanh(kept @ EVERY[: kept.shape[1]]),
    "twenty words, saturating": lambda kept: np.tanh(kept @ FEW[: kept.shape[1]] / 2),
    "twelve phrases of three words": lambda kept: kept[:, PHRASES].prod(axis=2) @ EVERY[:12],
    "the strongest word": lambda kept: (kept * EVERY[: kept.shape[1]]).max(axis=1),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", sw.PrecisionWarning)
    for name, model in MODELS.items():
        for d in (MOST_FEATURES, MOST_FEATURES + 1):
            start, (row,) = time.process_time(), sw.explain(model, np.ones(d), sw.Array(0))
            seconds = time.process_time() - start
            print(f"{name}, {d:,}: {row.n_evaluations:,} calls, {seconds:.0f} s, {row.status}", flush=True)
