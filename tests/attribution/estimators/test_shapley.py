import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import surewhy as sw
from surewhy.attribution.estimators.table_sampling import background_shapley
from surewhy.attribution.estimators.table_sampling.row_regression import first_pairs
from tests.oracles import assert_covers, assert_unbiased, exact_shapley, tangled

RNG = np.random.default_rng(0)
BACKGROUND = np.column_stack([RNG.normal(size=(120, 7)), RNG.random((120, 3)) < [0.5, 0.2, 0.05]])
ROW = np.append(RNG.normal(size=7), [1, 0, 0])
TRUTH = exact_shapley(tangled, ROW, BACKGROUND)


def repeat(runs, model=tangled, row=ROW, background=BACKGROUND, **options):
    return [sw.explain(model, row, background, rng=seed, **options)[0] for seed in range(runs)]


def covered(results, truth=TRUTH):
    return [(one.low <= truth) & (truth <= one.high) for one in results]


@pytest.mark.parametrize(
    "options",
    [{"budget": 300}, {"budget": 2500}, {"budget": 20_000}, {}, {"within": 0.01}],
    ids=["few rows", "about one sweep", "near enumeration", "default stop", "within"],
)
def test_intervals_cover_without_being_wasteful(options):
    results = repeat(200, **options)
    assert_covers(covered(results))
    errors = np.array([one.values - TRUTH for one in results])
    assert np.mean([one.half_width**2 for one in results]) < (1.5 * 1.96) ** 2 * np.mean(errors**2)


def test_row_regression_is_unbiased_for_interactions_of_every_order():
    background = np.array([[0.0] * 9, [0.1] * 9])

    def model(x):
        return x[:, :4].prod(axis=1) + x.sum(axis=1) ** 3 * x[:, 0] / 100

    results = repeat(400, model, np.ones(9), background, budget=330)
    assert_unbiased(np.array([one.values for one in results]), exact_shapley(model, np.ones(9), background))


def test_pooled_surveys_still_cover(monkeypatch):
    monkeypatch.setattr(background_shapley, "_SURVEY_INPUTS", 1)
    assert_covers(covered(repeat(100, budget=6000)))


def test_seeing_only_zeros_is_no_proof_of_zero():
    background = np.random.default_rng(1).random((2000, 12))

    def model(x):
        return x[:, 0] + (x[:, 1:] > 0.97).sum(axis=1)

    row = np.full(12, 0.5)
    truth = np.append(0.5 - background[:, 0].mean(), -(background[:, 1:] > 0.97).mean(axis=0))
    results = repeat(100, model, row, background, budget=800)
    assert all(one.half_width.all() for one in results)
    assert_covers(covered(results, truth), high=1)


@given(st.integers(0, 10**6), st.integers(1, 7), st.integers(1, 9))
def test_small_problems_are_enumerated(seed, d, n):
    rng = np.random.default_rng(seed)
    background, row, weights = rng.integers(0, 3, (n, d)), rng.integers(0, 3, d), rng.normal(size=d)

    def model(x):
        return np.sin(x @ weights)

    one = sw.explain(model, row, background)[0]
    assert one.status == "exact"
    assert not one.half_width.any()
    np.testing.assert_allclose(one.values, exact_shapley(model, row, background), atol=1e-12)


def test_eight_features_are_exact_and_a_larger_budget_is_not_spent():
    one = sw.explain(tangled, ROW[:8], BACKGROUND[:20, :8], budget=10**6)[0]
    assert one.status == "exact"
    assert one.n_evaluations <= 20 * 2**8


@pytest.mark.parametrize("k", [2, 5, 8, 11])
def test_the_design_lists_every_pair_once(k):
    masks = first_pairs(k, 2 ** (k - 1) - 1)
    assert len(np.unique(np.vstack([masks, ~masks]), axis=0)) == 2**k - 2


@pytest.mark.parametrize("method", ["shapley", "bayesshap"])
def test_values_and_draws_sum_to_prediction_minus_base_value(method):
    one = sw.explain(tangled, ROW, BACKGROUND, method=method, budget=600)[0]
    assert one.base_value == pytest.approx(tangled(BACKGROUND).mean())
    assert one.values.sum() == pytest.approx(one.prediction - one.base_value, abs=1e-12)
    np.testing.assert_allclose(one.draw(50).sum(axis=1), one.values.sum(), atol=1e-12)


def test_no_feature_is_trimmed():
    one = sw.explain(lambda x: x.sum(axis=1), np.ones(20), np.zeros((1, 20)))[0]
    np.testing.assert_allclose(one.values, np.ones(20))


def test_an_integer_background_does_not_round_the_row():
    one = sw.explain(lambda x: x.sum(axis=1), [0.5, 1.5, 2.9], np.zeros((4, 3), dtype=int))[0]
    np.testing.assert_allclose(one.values, [0.5, 1.5, 2.9])


def test_every_row_of_a_large_background_counts():
    background = np.zeros((30_000, 3))
    background[-1] = 30_000
    one = sw.explain(lambda x: x.sum(axis=1), np.zeros(3), background)[0]
    np.testing.assert_allclose(one.values, [-1, -1, -1])


def test_unused_and_constant_columns_get_zero_and_only_the_constant_one_is_proved():
    background, row = np.column_stack([BACKGROUND, np.ones(120)]), np.append(ROW, 1)
    one = sw.explain(lambda x: tangled(x[:, 1:]), row, background, budget=2000)[0]
    assert one.values[0] == one.values[-1] == one.half_width[-1] == 0
    assert one.half_width[0] > 0


@pytest.mark.parametrize(
    ("method", "d"), [("shapley", 300), ("shapley", 3000), ("lime", 300), ("lime", 1000)]
)
def test_wide_tables_work_at_the_defaults(method, d):
    rng = np.random.default_rng(0)
    background, weights = rng.normal(size=(60, d)), np.append([30.0, -20.0], rng.normal(size=d - 2))
    one = sw.explain(lambda x: x @ weights, np.full(d, 1.5), background, method=method)[0]
    assert one.status == "converged"
    assert (one.values.argmax(), one.values.argmin()) == (0, 1)
