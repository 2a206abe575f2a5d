"""Interactions against brute force: exact where they are enumerated, and covered where they are sampled."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

import surewhy as sw
from benchmarks.baseline.games import all_masks
from benchmarks.interactions import truth
from surewhy.attribution.estimators.gaussian_process import active_learning, calibration
from surewhy.attribution.estimators.gaussian_process.kernel import EvenKernel
from surewhy.attribution.estimators.interactions import second_differences
from surewhy.attribution.estimators.pair_index import PairIndex
from surewhy.models.adapters import adapt
from tests.oracles import Recorder, assert_covers, assert_unbiased, tangled


def problem(d, n_rows, seed=0):
    rows = np.random.default_rng(seed).normal(size=(n_rows + 1, d))
    return rows[0], rows[1:]


def exact_matrix(model, row, background):
    return truth.by_enumeration(model, row, background, main_effects=True)


def cells(matrix):
    return matrix[np.triu_indices(len(matrix))]


def covered(row, exact):
    return cells(np.abs(row.values - exact) <= row.half_width + 1e-12)


@pytest.mark.parametrize(("d", "n_rows"), [(5, 1), (8, 1), (6, 7)])
def test_small_problems_are_exact(d, n_rows):
    row, background = problem(d, n_rows)
    background[::2, 1] = row[1]  # a null player in some rows
    one = sw.interactions(tangled, row, background)[0]
    assert one.status == "exact" and not one.half_width.any()
    np.testing.assert_allclose(one.values, exact_matrix(tangled, row, background), atol=1e-12)


@pytest.mark.parametrize("d", [1, 2])
def test_one_feature_or_two(d):
    one = sw.interactions(lambda x: x.prod(axis=1), np.full(d, 3.0), np.zeros((2, d)))[0]
    assert one.values.tolist() == {1: [[3]], 2: [[0, 9], [9, 0]]}[d]
    assert len(one.strongest()) == d - 1 and str(one) and one._repr_html_()


def test_weights_count_as_repeated_rows():
    row, background = problem(5, 3)
    weighted = sw.interactions(tangled, row, sw.Table(background, weights=[1, 2, 5]))
    np.testing.assert_allclose(
        weighted[0].values, exact_matrix(tangled, row, background.repeat([1, 2, 5], 0))
    )


@pytest.mark.parametrize(
    ("n_rows", "budget"), [(1, 200), (200, 3000), (10, 3000)], ids=["process", "survey", "rows"]
)
def test_a_sampled_matrix_adds_up_within_its_budget(n_rows, budget):
    (row, background), model = problem(11, n_rows), Recorder(tangled)
    result = sw.interactions(model, row, background, budget=budget)
    one = result[0]
    assert 0.95 * budget < one.n_evaluations <= budget and result.n_evaluations == model.n_inputs
    assert np.array_equal(one.values, one.values.T) and np.all(one.low < one.high)
    np.testing.assert_allclose((one.values.sum(axis=1) + one.values.diagonal()) / 2, one.shapley.values)
    assert cells(one.values).sum() == pytest.approx(one.prediction - one.base_value)


def test_the_even_kernels_closed_forms_equal_enumeration():
    index, signs = PairIndex.of_all(6), 2.0 * all_masks(6)[:32] - 1
    kernel = EvenKernel(np.random.default_rng(0).random(6), 0.3, np.array([[1, 4]]), np.array([0.7]))
    covariance, weights = kernel.among(signs), index.pair_weights(signs)
    np.testing.assert_allclose(kernel.cross_covariance(signs, index), covariance @ weights, atol=1e-12)
    np.testing.assert_allclose(kernel.value_variances(index), np.diag(weights.T @ covariance @ weights))
    assert kernel.variance == pytest.approx(covariance[0, 0])


def test_the_process_covers():
    def rough(x):
        return np.tanh(np.abs(x[:, :5].sum(axis=1)) - np.maximum(x[:, 3:].sum(axis=1), 0))

    problems = [problem(10, 1, seed) for seed in range(70)]
    rows = [sw.interactions(rough, *one, budget=120)[0] for one in problems]
    assert_covers(
        [covered(row, exact_matrix(rough, *one)) for row, one in zip(rows, problems, strict=True)], 0.93, 0.98
    )


def test_residuals_are_sampled_once_the_process_is_full(monkeypatch):
    monkeypatch.setattr(active_learning, "_MOST_PAIRS", 1)
    exact = exact_matrix(tangled, *problem(11, 1))
    full, later = (sw.interactions(tangled, *problem(11, 1), budget=budget)[0] for budget in (72, 1800))
    # Seven eighths of all masks against a thirtieth: the ratio is in the hundreds.
    assert np.sum((later.values - exact) ** 2) < np.sum((full.values - exact) ** 2) / 10
    assert covered(later, exact).mean() > 0.8


@pytest.mark.parametrize("budget", [450, 900], ids=["ridge", "plain"])
def test_the_regression_within_rows_is_unbiased_and_covers(budget):
    row, background = problem(9, 6)
    exact = exact_matrix(tangled, row, background)
    rows = [sw.interactions(tangled, row, background, budget=budget, rng=seed)[0] for seed in range(150)]
    assert_unbiased(np.array([cells(one.values) for one in rows]), cells(exact))
    assert_covers([covered(one, exact) for one in rows], 0.93, 0.98)


@pytest.mark.parametrize("shape", [np.asarray, np.exp], ids=["normal", "lognormal"])
def test_the_survey_covers(shape):
    def model(x):
        return tangled(x) + x[:, 0] * x[:, 5] / 4

    row, background = map(shape, problem(8, 300))
    exact = exact_matrix(model, row, background)
    rows = [sw.interactions(model, row, background, budget=6000, rng=seed)[0] for seed in range(90)]
    assert_covers([covered(one, exact) for one in rows], 0.93, 0.98)


def test_a_random_model_is_averaged():
    row, background = problem(6, 1)
    exact, rng = exact_matrix(tangled, row, background), np.random.default_rng(0)

    def noisy(x):
        return tangled(x) + rng.normal(0, 0.3, len(x))

    rows = [sw.interactions(noisy, row, background, budget=3000, rng=seed)[0] for seed in range(50)]
    assert all(one.status != "exact" and one.shapley.noise for one in rows)
    assert_covers([covered(one, exact) for one in rows], 0.93, 0.98)


def test_a_sample_of_the_background_widens_the_intervals():
    row, background = problem(5, 600)
    exact, model = exact_matrix(tangled, row, background), replace(adapt(tangled), max_background=40)
    rows = [sw.interactions(model, row, background, budget=1300, rng=seed)[0] for seed in range(60)]
    assert all(one.status != "exact" and one.shapley.background_sample == 40 for one in rows)
    assert_covers([covered(one, exact) for one in rows], 0.93, 0.98)


def test_single_flips_foretell_a_logistic_models_pairs(monkeypatch):
    def error():
        one = sw.interactions(model, row, background, budget=4000)[0]
        return np.sum(np.triu(one.values - exact, 1) ** 2)

    def model(x):
        return expit(x.sum(axis=1) / 2)

    row, background = problem(13, 40)
    exact = truth.by_enumeration(model, row, background)
    with_guesses = error()
    monkeypatch.setattr(
        second_differences, "saturation", lambda centres, _, index: np.zeros((len(centres), len(index)))
    )
    assert with_guesses < error() / 1.5


@pytest.mark.filterwarnings("ignore::surewhy.PrecisionWarning")
@pytest.mark.parametrize("n_rows", [1, 50])
@pytest.mark.parametrize("slope", [0, 1], ids=["constant", "linear"])
def test_seeing_no_interaction_is_no_proof(n_rows, slope):
    one = sw.interactions(lambda x: slope * x.sum(axis=1), *problem(20, n_rows), budget=600 + 50 * n_rows)[0]
    assert one.status != "exact" and one.half_width.min() > 1e-3 and not one.strongest()


def test_a_game_of_order_two_is_found():
    one = sw.interactions(
        lambda x: x.sum(axis=1) + 2 * x[:, 3] * x[:, 17], np.ones(30), sw.Array(0), budget=400
    )[0]
    first, *others = one.strongest(2)
    assert first.places == (3, 17) and first.low < 2 < first.high and first.certain
    assert not any(pair.certain for pair in others)


def test_within_holds_for_every_cell_and_top_ranks_only_pairs():
    def model(x):
        return 50 * x[:, 0] + 3 * x[:, 1] * x[:, 2] + np.tanh(x.sum(axis=1))

    row, background = np.ones(14), problem(14, 200)[1]
    assert sw.interactions(model, row, background, within=0.2)[0].half_width.max() <= 0.2
    one = sw.interactions(model, row, background, top=1)[0]
    assert one.top_status == "settled" and one.strongest(1)[0].places == (1, 2)
    with pytest.warns(sw.PrecisionWarning):
        second = sw.interactions(model, row, background, top=2, budget=3000)
    assert second[0].top_status == "open"


def test_errors_that_share_a_sign_at_one_size_count_as_bias(monkeypatch):
    """docs/theory/interactions.md, with the unseen pairs of each size counted one by one."""
    seen, terms = [], calibration.variance_terms
    monkeypatch.setattr(calibration, "variance_terms", lambda *given: seen.append(given) or terms(*given))
    levels = np.random.default_rng(0).normal(size=12)
    sw.interactions(
        lambda x: levels[x.sum(axis=1).astype(int)] + x[:, 0], np.ones(11), sw.Array(0), budget=150
    )
    process, errors, emphasis = next(given for given in reversed(seen) if given[0].kernel.is_even)
    signs = process.signs[1:]
    sizes = (signs > 0).sum(axis=1)
    unseen = [np.sum(all_masks(11).sum(axis=1) == size) / np.sum(sizes == size) - 1 for size in sizes]
    squared_bias = ((errors[1:] * unseen) @ process.index.pair_weights(signs)) ** 2
    jackknife = errors[1:] ** 2 @ process.reach[1:] ** 2
    assert (squared_bias > jackknife).any()
    np.testing.assert_allclose(terms(process, errors, emphasis)[1], np.maximum(jackknife, squared_bias))
