import numpy as np

import surewhy as sw
from tests.oracles import assert_covers, assert_unbiased

D = 1_030
RNG = np.random.default_rng(0)
WEIGHTS, MEMBERS = RNG.normal(size=D) / 50, np.split(np.arange(36), np.cumsum(range(1, 8)))
TRUTH = WEIGHTS + np.pad(np.concatenate([np.full(len(one), 1 / len(one)) for one in MEMBERS]), (0, D - 36))


def conjunctions(x):
    return x @ WEIGHTS + sum(x[:, members].all(axis=1) for members in MEMBERS)


def test_values_are_unbiased_and_intervals_hold():
    rows = [
        sw.explain(conjunctions, np.ones(D), sw.Array(0), budget=4 * D, rng=seed)[0] for seed in range(24)
    ]
    covered = np.array([(row.low <= TRUTH) & (row.high >= TRUTH) for row in rows])
    assert_unbiased(np.array([row.values[:36] for row in rows]), TRUTH[:36])
    assert_covers(covered)
    assert_covers(covered[:, :36])
    np.testing.assert_allclose(rows[0].values.sum(), TRUTH.sum())


def test_a_model_that_saturates_costs_no_more_than_a_line():
    good = np.arange(D) % 5 == 0
    row = sw.explain(lambda x: np.tanh(x @ good / 200), np.ones(D), sw.Array(0))[0]
    assert row.n_evaluations < 4.1 * D
    np.testing.assert_allclose(row.values / row.values[good].mean(), good, atol=0.05)


def test_it_is_refined_and_skips_features_at_their_baseline():
    def model(x):
        return conjunctions(x[:, 1:])

    row = np.append(0.0, np.ones(D))
    rough = sw.explain(model, row, sw.Array(0), budget=3 * D)
    wanted = rough[0].half_width.max() / 2
    finer = sw.refine(rough, model, row, sw.Array(0), within=wanted)[0]
    assert finer.half_width.max() <= wanted
    assert finer.values[0] == finer.half_width[0] == 0
