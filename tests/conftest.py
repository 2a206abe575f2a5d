import os

# Test workers share the cores, and small problems run faster on one thread.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def mixed_frame():
    """Every kind of column that a pandas user brings, with missing values."""
    rng, n = np.random.default_rng(0), 200
    gaps = rng.random((4, n)) < 0.1
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "amount": np.where(gaps[0], np.nan, rng.lognormal(8, 1, n)),
            "city": pd.Series(rng.choice(["Oslo", "Lima", "Pune"], n)).mask(gaps[1]),
            "owner": rng.random(n) < 0.4,
            "children": pd.Series(rng.integers(0, 4, n), dtype="Int64").mask(gaps[2]),
            "opened": pd.Series(
                pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D")
            ).mask(gaps[3]),
            "grade": pd.Categorical(
                rng.choice(["low", "mid", "high"], n), ["low", "mid", "high"], ordered=True
            ),
        }
    )
