import tracemalloc

import numpy as np
import pytest
from joblib import cpu_count

import surewhy as sw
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


def test_a_model_in_a_worker_counts_only_its_share_of_the_cores():
    assert list(map_items(lambda _: cpu_count(), range(2), 2)) == [max(cpu_count() // 2, 1)] * 2
