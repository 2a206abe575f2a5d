"""What a table's samples are aimed at, and the control variates that make them fewer."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier

import surewhy as sw
from benchmarks.tabular.parts import without
from tests.oracles import Recorder, assert_covers, assert_unbiased, exact_shapley

RNG = np.random.default_rng(0)
WIDE, ROWS = RNG.normal(size=(1500, 30)), RNG.normal(size=(8, 30))
WEIGHTS = 2 / np.arange(1, 31) ** 0.8


def rough(x):
    """A few features hold most of the noise."""
    return np.sin(2 * x[:, 0] + x[:, 1] * x[:, 2]) + x @ WEIGHTS / 8


def logistic(x):
    return expit(x @ WEIGHTS - 1)


def inputs(model, off=None, **goal):
    with without("shapley", off):
        return np.array([row.n_evaluations for row in sw.explain(model, ROWS, WIDE, **goal)])


def assert_saves(on, off, factor):
    """A part that did nothing would pass once in 100."""
    assert np.mean(np.log(off / on)) > np.log(factor)
    assert stats.ttest_1samp(np.log(off / on), 0, alternative="greater").pvalue < 0.01


@pytest.mark.parametrize(
    ("model", "part", "factor"),
    [(rough, "aiming", 1.15), (logistic, "likely values", 1.15), (logistic, "likely coalitions", 1.15)],
)
def test_a_part_makes_the_default_precision_cheaper(model, part, factor):
    assert_saves(inputs(model), inputs(model, part), factor)


@pytest.mark.filterwarnings("ignore::surewhy.PrecisionWarning")
def test_a_goal_out_of_reach_still_gets_the_narrowest_widest_interval():
    def widest(off):
        with without("shapley", off):
            return np.array(
                [row.half_width.max() for row in sw.explain(rough, ROWS, WIDE, within=1e-5, budget=6000)]
            )

    assert_saves(widest(None), widest("aim within reach"), 1.15)


def test_a_ranking_samples_the_features_at_its_cut():
    row = np.append([0.0, 0, 0], np.ones(27))

    def model(x):  # features 4 and 5 are close, and noisy but less so than the first three
        return (
            rough(x) / 4 + x[:, 3] + 0.5 * x[:, 4] + 0.52 * x[:, 5] + 0.3 * np.sin(20 * x[:, 4:6]).sum(axis=1)
        )

    runs = [sw.explain(model, row, WIDE, top=2, rng=seed)[0] for seed in range(5)]
    errors = np.mean([one.standard_error for one in runs], axis=0)
    assert errors[4:6].max() < errors[0] / 2


@pytest.mark.parametrize("first", [{}, {"top": 3}, {"within": 0.1}, {"budget": 3000}])
def test_aimed_rounds_are_replayed_under_another_goal(first):
    rough_result, model = sw.explain(rough, ROWS[0], WIDE, **first), Recorder(rough)
    spent = rough_result[0].n_evaluations
    finer = sw.refine(rough_result, model, ROWS[0], WIDE, budget=spent + 600)
    # Had it started afresh, 600 inputs would be far wider.
    assert finer[0].standard_error.max() < 1.2 * rough_result[0].standard_error.max()


def test_samples_to_go_is_near_what_refining_costs():
    """Were 88% of forecasts within a factor of 1.5, this would fail once in 2,000."""
    near = 0
    for seed, row in enumerate([*ROWS, *ROWS]):
        first = sw.explain(rough, row, WIDE, budget=3000, rng=seed)
        within = first[0].half_width.max() / 2
        spent = sw.refine(first, rough, row, WIDE, within=within)[0].n_evaluations - first[0].n_evaluations
        near += 1 / 1.5 < first[0].samples_to_go(within) / spent < 1.5
    assert near >= 9


def test_a_ranking_searches_features_that_have_not_moved():
    """The rule changes 13 of 3,000 rows' games, and puts the first feature on top. A run misses it once in 15
    or so, and 6 misses in 12 runs have a chance under 1 in 10,000."""
    background, row = np.random.default_rng(0).normal(size=(3000, 8)), np.array([2.0, 0, 0, 1, -1, 1, -1, 1])

    def model(x):
        return 100 * (x[:, :3] > 1.5).all(axis=1) + x[:, 3:] @ [0.08, 0.05, 0.03, 0.02, 0.01]

    background = background[model(background) < 50]
    runs = [sw.explain(model, row, background, top=2, budget=17_000, rng=seed)[0] for seed in range(12)]
    assert sum(not one.values[:3].any() for one in runs) < 6
    # Once one of the rule's features has moved, those that have not yet may be as large.
    partly = [one for one in runs if 0 < np.count_nonzero(one.values[:3]) < 3]
    assert partly and all(one.half_width[:3].min() > 0.01 for one in partly)


def test_the_proxy_adds_no_bias_to_a_probability_that_it_misjudges():
    background, row = WIDE[:40, :9], ROWS[0, :9]

    def model(x):
        return expit(3 * x[:, 0] * x[:, 1] + x[:, 2:].sum(axis=1))

    values = [sw.explain(model, row, background, budget=1200, rng=seed)[0].values for seed in range(60)]
    assert_unbiased(np.array(values), exact_shapley(model, row, background))


def test_a_rare_feature_seen_only_in_saturated_rows_is_not_extrapolated():
    rng = np.random.default_rng(0)
    background = np.column_stack(
        [WIDE[:, :20], rng.lognormal(size=(1500, 10)) * (rng.random((1500, 10)) < 0.03)]
    )
    row = np.append(3 * np.ones(20), np.zeros(10))

    def model(x):
        return expit(6 * x[:, 0] + 9 + 4 * x[:, 1] * x[:, 2] + x[:, 20:].sum(axis=1))

    values = np.array(
        [sw.explain(model, row, background, budget=400, rng=seed).values[0] for seed in range(60)]
    )
    assert np.abs(values[:, 20:]).max() <= 0.04  # each moves a probability in under 4% of the rows


@pytest.fixture(scope="module")
def boosted():
    rows = WIDE[:, :9]
    labels = RNG.random(len(rows)) < expit(rows @ WEIGHTS[:9] + rows[:, 0] * rows[:, 1] - 1)
    trees = HistGradientBoostingClassifier(max_iter=20, max_depth=6, learning_rate=0.2)
    return CalibratedClassifierCV(trees, cv=2, ensemble=False).fit(rows, labels)


@pytest.mark.parametrize("weights", [None, np.resize([1, 2, 3], 90)], ids=["plain", "weighted"])
def test_exact_scores_cut_the_error_of_a_calibrated_probability(boosted, weights):
    def probability(x):
        return boosted.predict_proba(x)[:, 0]

    background, row = WIDE[:90, :9], ROWS[1, :9]
    truth = exact_shapley(probability, row, background.repeat(1 if weights is None else weights, axis=0))
    table = sw.Table(background, weights=weights)
    read, opaque = (
        [explainer.explain(row, budget=1500, rng=seed)[0] for seed in range(runs)]
        for explainer, runs in (
            (sw.Explainer(boosted, table, target=0), 70),
            (sw.Explainer(probability, table), 15),
        )
    )
    errors = [np.mean([(one.values - truth) ** 2 for one in runs]) for runs in (read, opaque)]
    assert errors[0] < errors[1] / 1.3
    rough_result = sw.explain(boosted, row, table, target=0, within=0.01)
    finer = sw.refine(rough_result, boosted, row, table, budget=rough_result[0].n_evaluations + 300)
    assert finer[0].half_width.max() < 0.012  # so it went on from the earlier calls
    assert_covers([np.abs(one.values - truth) <= one.half_width for one in read], high=1)


def test_coalitions_that_the_reading_scores_cut_the_error_behind_an_isotonic_calibrator():
    rows = WIDE[:, :12]
    labels = np.random.default_rng(1).random(len(rows)) < expit(rows @ WEIGHTS[:12])
    trees = HistGradientBoostingClassifier(max_iter=20, max_depth=3, learning_rate=0.3)
    model = CalibratedClassifierCV(trees, method="isotonic", cv=2, ensemble=False).fit(rows, labels)

    def variances(off):
        with without("shapley", off):
            return np.sum(sw.explain(model, ROWS[:, :12], rows, budget=2000).standard_error ** 2, axis=1)

    assert_saves(variances(None), variances("scored coalitions"), 1.3)
    together, alone = (sw.explain(model, ROWS[start:2, :12], rows, budget=600)[-1] for start in (0, 1))
    np.testing.assert_array_equal(together.values, alone.values)


def test_scored_coalitions_add_no_bias_under_weights():
    rows, weights = WIDE[:, :7], np.resize([1, 3], 120)
    labels = np.random.default_rng(1).random(len(rows)) < expit(rows @ WEIGHTS[:7])
    trees = HistGradientBoostingClassifier(max_iter=10, max_depth=3, learning_rate=0.4)
    model = CalibratedClassifierCV(trees, method="isotonic", cv=2, ensemble=False).fit(rows, labels)
    explainer = sw.Explainer(model, sw.Table(rows[:120], weights=weights), target=0, budget=500)
    values = np.array([explainer.explain(ROWS[2, :7], rng=seed)[0].values for seed in range(60)])
    with without("shapley", "scored coalitions"):
        assert (explainer.explain(ROWS[2, :7], rng=0)[0].values != values[0]).any()
    repeated = rows[:120].repeat(weights, axis=0)
    assert_unbiased(values, exact_shapley(lambda x: model.predict_proba(x)[:, 0], ROWS[2, :7], repeated))


def test_a_ranking_that_drags_on_is_enumerated():
    def model(x):  # the first two features are as large as each other, and noisy
        return np.sin(9 * x[:, :2] * x[:, 2:4]).sum(axis=1) + x[:, :2].sum(axis=1) / 50

    background = np.vstack([WIDE[:500, :5], WIDE[:500, [1, 0, 3, 2, 4]]])
    runs = [sw.explain(model, np.full(5, 0.6), background, top=1, rng=seed)[0] for seed in range(4)]
    assert all(one.status == "exact" and one.n_evaluations < 2 * 30 * len(background) for one in runs)
