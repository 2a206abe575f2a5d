"""Skewed columns and rare effects: a slice of benchmarks.tabular.hard_cases, and a case for each part."""

import numpy as np
import pytest
from scipy import stats

import surewhy as sw
from benchmarks.tabular.hard_cases import METHODS, measure
from benchmarks.tabular.parts import without
from benchmarks.tabular.simulated import simulate
from surewhy.attribution.background import Background
from surewhy.attribution.estimators.estimator import Problem
from surewhy.attribution.estimators.table_sampling.cells import row_sizes
from tests.oracles import assert_covers, exact_lime, exact_shapley, tangled

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=(2000, 6))


def runs(model, row, background, count, **options):
    return [sw.explain(model, row, background, rng=seed, **options)[0] for seed in range(count)]


def test_the_simulated_truth_agrees_with_enumeration():
    case = simulate("rare binary", "product", 0)
    row = np.array([1.0, 0, 1, 1, 1, 0, 1, 0])
    for found, exact in ((case.shapley, exact_shapley), (case.lime, exact_lime)):
        np.testing.assert_allclose(found(row)[0].sum(axis=0), exact(case.mean_output, row, case.background))


@pytest.mark.parametrize(
    ("name", "shape", "model", "options"),
    [
        ("shapley", "lognormal 2", "linear", {}),
        ("shapley", "zero-inflated", "threshold", {}),
        ("shapley", "Pareto 1.5", "ratio", {"budget": 2000}),
        ("shapley", "lognormal 2", "saturating", {"top": 3, "budget": 3000}),
        ("bayesshap", "lognormal 2", "product", {"budget": 2000}),
        ("lime", "Pareto 1.5", "product", {"budget": 2000}),
        ("bayeslime", "one skewed", "random", {"budget": 2000}),
        ("continuous", "lognormal 1", "ratio", {"budget": 2000}),
    ],
)
def test_a_cell_of_the_suite_covers(name, shape, model, options):
    """Were a cell's coverage 93.5% or more, this would fail once in 10,000."""
    tables = [list(measure(name, shape, model, seed, **options)) for seed in range(45)]
    shares = [[sum(r["covered"] for r in rows) / sum(r["intervals"] for r in rows)] for rows in tables]
    assert_covers(shares, high=1)


@pytest.mark.parametrize("method", ["shapley", "bayesshap", "lime", "bayeslime"])
def test_one_row_that_holds_a_mean_is_found(method):
    background = NORMAL.copy()
    background[7, 0], row = 4000, np.full(6, -3.0)
    results = runs(
        lambda x: np.maximum(x[:, 0], 10) + x[:, 1], row, background, 20, method=method, budget=600
    )
    # Even draws would miss that row in most runs, and leave the first value near 0 and not below -2.
    assert np.median([one.values[0] for one in results]) < -1.2


def test_a_row_that_is_unusual_only_in_another_column_is_found():
    background, row = NORMAL.copy(), np.append(1.0, np.zeros(5))
    background[:, 0], background[7, 1] = 0, 4000  # so that this row's output is ordinary
    results = runs(lambda x: x[:, 0] * x[:, 1] + x[:, 2], row, background, 20, budget=600)
    assert np.median([one.values[0] for one in results]) > 0.5  # it is 1, and 0 without that row


@pytest.mark.parametrize(
    ("name", "goal"), [*((name, {}) for name in METHODS), ("shapley", {"top": 2}), ("lime", {"within": 0.1})]
)
def test_a_constant_model_is_searched_and_never_gets_zero_width(name, goal):
    one = sw.explain(lambda x: np.full(len(x), 0.3), NORMAL[0], NORMAL, method=METHODS[name], **goal)[0]
    assert (one.status, one.values.any(), one.half_width.all()) == ("converged", False, True)
    assert 30_000 < one.n_evaluations < 50_000
    assert 0 < one.detection_limit < 0.005


def test_a_rule_that_no_background_row_meets_is_found():
    def rule(x):
        return 1.0 * (x[:, :3] > 1.3).all(axis=1)

    results = runs(rule, np.append(2.0, np.zeros(5)), NORMAL[rule(NORMAL) == 0], 5, within=0.01)
    assert all(one.values.any() for one in results)


def test_ignored_features_do_not_make_the_default_stop_dear():
    background = RNG.normal(size=(500, 60))
    one = sw.explain(lambda x: np.tanh(x[:, 0]), np.ones(60), background)[0]
    assert one.n_evaluations < 10_000
    assert one.half_width.all()


def test_an_effect_at_the_detection_limit_is_seldom_missed():
    """It lies in the rows that are least likely to be drawn. This fails by chance once in 10,000 at most."""
    background, row = NORMAL.copy(), np.zeros(6)
    background[:600] *= 0.01

    def explain(seed, share):
        marked = background[: round(share * len(background)), 1]

        def model(x):  # zero on the input and on every background row
            return 1.0 * np.isin(x[:, 1], marked) * (x[:, 0] == 0)

        found = sw.explain(model, row, background, budget=1500, rng=seed)
        return found[0].values[0] == 0, found[0].detection_limit

    limit = explain(0, 0)[1]
    assert 0.01 < limit < 0.15
    missed = sum(explain(seed, 2 * limit)[0] for seed in range(60))  # half of those rows' coalitions show it
    assert stats.binomtest(missed, 60, 0.05, alternative="greater").pvalue > 1e-4


def test_detection_limits_fall_with_every_stage_and_end_at_zero():
    def limit(budget):
        return sw.explain(tangled, row, background, budget=budget)[0].detection_limit

    background, row = RNG.normal(size=(30, 10)), np.ones(10)
    assert limit(1000) > limit(10_000) > limit(40_000) == 0


def test_the_row_regression_gives_a_width_where_its_residuals_are_zero():
    one = sw.explain(lambda x: x.sum(axis=1), np.ones(10), RNG.normal(size=(30, 10)), budget=10_000)[0]
    assert (one.half_width > 1e-4).all()


def on_and_off(name, part, shape, model, budget, tables, statistic):
    """Each table's mean of a statistic of its rows, with the part and without, on the same seeds."""

    def study(off):
        with without(name, off):
            found = [list(measure(name, shape, model, seed, budget=budget)) for seed in range(tables)]
        return np.array([np.mean(list(map(statistic, rows))) for rows in found])

    return study(None), study(part)


@pytest.mark.parametrize(
    ("name", "part", "shape", "model", "budget", "tables"),
    [
        ("shapley", "value covariate", "lognormal 1", "linear", 600, 6),
        ("shapley", "output covariates", "one skewed", "saturating", 1500, 8),
        ("shapley", "distance weights", "lognormal 2", "linear", 600, 8),
        ("shapley", "all row weights", "zero-inflated", "product", 1500, 30),
        ("lime", "rare sides", "rare binary", "ratio", 600, 25),
        ("lime", "far values", "lognormal 2", "linear", 600, 12),
        ("lime", "control variates", "normal", "linear", 600, 6),
        ("lime", "control penalty", "normal", "threshold", 22, 60),
        ("bayesshap", "row weights", "zero-inflated", "product", 600, 20),
    ],
)
def test_a_part_cuts_the_error(name, part, shape, model, budget, tables):
    """A part that did nothing would pass once in 100."""
    on, off = on_and_off(name, part, shape, model, budget, tables, lambda row: np.log(row["error"] + 1e-12))
    assert np.mean(off - on) > np.log(1.15)
    assert stats.ttest_rel(off, on, alternative="greater").pvalue < 0.01


@pytest.mark.parametrize(
    ("name", "part", "shape", "model", "budget", "tables"),
    [
        ("shapley", "ties allowance", "normal", "rule", 600, 8),
        ("shapley", "interaction allowance", "zero-inflated", "product", 1000, 12),
        ("shapley", "largest term", "normal", "ratio", 300, 30),
        ("lime", "largest residual", "lognormal 1", "product", 600, 40),
        ("lime", "margin", "normal", "saturating", 300, 70),
    ],
)
def test_an_allowance_raises_coverage(name, part, shape, model, budget, tables):
    on, off = on_and_off(name, part, shape, model, budget, tables, lambda row: row["covered"])
    assert stats.ttest_rel(on, off, alternative="greater").pvalue < 0.01


def test_repeats_show_that_an_additive_model_has_no_variance_within_cells():
    def width(off):
        with without("shapley", off):
            e = sw.explain(lambda x: np.sin(9 * x).sum(axis=1), np.ones(40), background, budget=16_000)
        return e[0].half_width.mean()

    background = np.random.default_rng(0).normal(size=(100, 40))
    assert width(None) < width("within-cell share") / 1.3


def test_each_kind_of_unusual_row_is_favoured():
    table = NORMAL.copy()
    table[0, 5], table[1, :2] = 50, (2, -2)
    outputs = table[:, :2].sum(axis=1) + 0.1 * table[:, 2] ** 2
    outputs[1] += 3  # ordinary in size, but far from the linear fit
    table[2, :2], outputs[2] = 3, 6  # on that fit, but far from the prediction
    background, zero = Background(table, np.ones(6, bool), np.ones(6, bool)), np.zeros(1)
    sizes = row_sizes(Problem(6, zero, outputs[:, None], zero, RNG, background, np.zeros(6)))
    assert (sizes[:3] > [4, 5, 2]).all()
    assert sizes.min() >= 1 / 4


def test_a_quiet_feature_keeps_a_share_of_the_samples():
    def limit(off):
        with without("shapley", off):
            e = sw.explain(lambda x: np.sin(9 * x[:, 0]) + x.sum(axis=1) / 99, wide[0], wide, budget=8000)
        return e[0].detection_limit

    wide = np.random.default_rng(0).normal(size=(2000, 30))
    assert limit(None) < limit("even floor") / 1.25


def test_noisy_features_get_more_samples():
    def width(off):
        with without("shapley", off):
            e = sw.explain(
                lambda x: 5 * np.sin(9 * x[:, :2]).sum(axis=1) + x.sum(axis=1), row, background, budget=8000
            )
        return e[0].half_width.max()

    background, row = np.random.default_rng(0).normal(size=(2000, 30)), np.ones(30)
    assert width(None) < width("Neyman allocation") / 1.3


def test_the_row_regression_beats_the_survey_near_enumeration():
    def error(off):
        with without("shapley", off):
            return np.mean(
                [(one.values - truth) ** 2 for one in runs(tangled, row, table, 15, budget=10_000)]
            )

    row, table = np.ones(10), np.random.default_rng(0).normal(size=(20, 10))
    truth = exact_shapley(tangled, row, table)
    assert error(None) < error("row regression") / 1.5
