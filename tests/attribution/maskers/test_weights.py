import numpy as np
import pandas as pd
import pytest

import surewhy as sw
from tests.oracles import assert_covers, exact_shapley, tangled

RNG = np.random.default_rng(0)
TABLE, ROW = RNG.normal(size=(40, 8)), RNG.normal(size=8)
TABLE[1] = TABLE[0]
COPIES = np.append([0, 9], np.where(TABLE[2:, 0] > 0.5, 10, 1))
WEIGHTED, REPEATED = sw.Table(TABLE, weights=0.3 * COPIES), np.repeat(TABLE, COPIES, axis=0)


def test_a_weight_counts_as_that_many_copies():
    (one,) = sw.explain(tangled, ROW, WEIGHTED, budget=10**5)
    assert one.status == "exact" and np.allclose(one.values, exact_shapley(tangled, ROW, REPEATED))
    assert one.base_value == pytest.approx(tangled(REPEATED).mean())


@pytest.mark.parametrize("method", ["shapley", "bayesshap"])
def test_sampled_intervals_cover_the_weighted_values(method):
    truth = exact_shapley(tangled, ROW, REPEATED)
    runs = [sw.explain(tangled, ROW, WEIGHTED, method=method, budget=800, rng=seed)[0] for seed in range(150)]
    assert_covers([(one.low <= truth) & (truth <= one.high) for one in runs])


def test_lime_agrees_with_the_repeated_rows():
    ours, repeated, plain = (
        sw.explain(tangled, ROW, masker, method="lime", within=0.01)[0]
        for masker in (WEIGHTED, REPEATED, TABLE)
    )
    assert np.abs(ours.values - repeated.values).max() < 0.04 < np.abs(plain.values - repeated.values).max()


def test_reasons_refine_and_batch_jobs_keep_the_weights(tmp_path):
    def score(rows):
        return rows[:, 0] + rows[:, 1]

    row, truth = np.array([[-1.0, -1, 0, 0, 0, 0, 0, 0]]), -1 - REPEATED[:, :2].mean(axis=0)
    (letter,) = sw.reasons(score, row, WEIGHTED, decision=sw.Decision(at_least=0))
    assert np.allclose(letter.explanation.values[:2], truth, atol=0.05)
    (part,) = sw.batch(score, row, WEIGHTED, tmp_path, budget=10**5)
    assert np.allclose(part.values[0, :2], truth)
    with pytest.raises(sw.InputError, match="different background"):
        sw.batch(score, row, TABLE, tmp_path, budget=10**5)
    with pytest.raises(sw.InputError, match="masker differs"):
        sw.refine(sw.explain(score, row, WEIGHTED, budget=300), score, row, TABLE)


@pytest.mark.parametrize(
    "weights", [COPIES[1:], -COPIES, 0 * COPIES, COPIES * np.nan, pd.Series(COPIES)[::-1]]
)
def test_bad_weights_are_named(weights):
    with pytest.raises(sw.InputError, match="weights"):
        sw.explain(len, pd.DataFrame(TABLE[:1]), sw.Table(pd.DataFrame(TABLE), weights=weights))
