import tracemalloc
from functools import partial

import numpy as np
import pytest
from joblib import cpu_count

import surewhy as sw
from surewhy.attribution.engine import run
from surewhy.workers import map_items


def virtual(rows, columns):
    return np.broadcast_to(0.0, (rows, columns))


@pytest.mark.parametrize(
    ("inputs", "background", "method", "message"),
    [
        (virtual(1, 20_001), virtual(9, 20_001), "shapley", "20,001 columns, and the limit is 20,000"),
        (virtual(1, 100), virtual(10**7, 100), "shapley", "background has 1,000,000,000 cells"),
        (virtual(10**7, 100), virtual(9, 100), "shapley", "surewhy.batch"),
        (virtual(10**6, 100), virtual(9, 100), "shapley", "surewhy.batch"),
        (virtual(300_000, 40), virtual(9, 40), "shapley", "300,000 rows to sample, and the limit is 194,805"),
        (virtual(1, 100), virtual(500_001, 100), "shapley", "the limit is 50,000,000"),
        (virtual(1, 5001), np.eye(3, 5001), "lime", "would fit 5,001 features"),
    ],
)
def test_input_past_a_limit_is_refused_before_memory_is_taken(inputs, background, method, message):
    sw.explain(lambda x: x[:, 0], np.ones(2), np.eye(2), method=method)  # the imports are not measured
    tracemalloc.start()
    with pytest.raises(ValueError, match=message):
        sw.explain(lambda x: x[:, 0], inputs, background, method=method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7


@pytest.mark.parametrize(("d", "method"), [(3, "lime"), (40, "shapley"), (100, "bayesshap")])
def test_the_limit_on_rows_covers_what_a_result_holds(d, method, monkeypatch):
    rows = np.random.default_rng(0).random((30, d))
    explain = partial(
        sw.explain, lambda x: np.tanh(x.sum(axis=1)), rows, rows, method=method, budget=20 * d + 200
    )
    explain()
    tracemalloc.start()
    result = explain()
    held = tracemalloc.get_traced_memory()[0] - sum(one.outputs.nbytes for one in result.journals)
    del result
    held -= tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    monkeypatch.setattr(run, "SAMPLED_BYTES", held)
    with pytest.raises(ValueError, match="30 rows to sample"):
        explain()


def test_a_model_in_a_worker_counts_only_its_share_of_the_cores():
    assert list(map_items(lambda _: cpu_count(), range(2), 2)) == [max(cpu_count() // 2, 1)] * 2
