"""The estimators for one baseline, against exact values."""

import numpy as np
import pytest
from scipy.special import expit

import surewhy as sw
from benchmarks.baseline.games import Game, all_masks
from surewhy.attribution.estimators.coalitions import PairSampler
from surewhy.attribution.estimators.gaussian_process import active_learning
from surewhy.attribution.estimators.gaussian_process.kernel import Kernel
from surewhy.attribution.estimators.gaussian_process.semivalues import lime_semivalue, shapley_semivalue
from tests.oracles import Recorder, assert_covers, assert_unbiased


def network(seed, d=14):
    """A small saturating network, which has interactions of every order."""
    rng = np.random.default_rng(seed)
    hidden = np.maximum((all_masks(d) - 0.5) @ (rng.normal(size=(d, 6)) * rng.exponential(size=(d, 1))), 0)
    logits = hidden @ rng.normal(size=6)
    return Game("network", table=expit(3 * (logits - logits.mean()) / logits.std()))


def rules(seed, d, count):
    rng, needs = np.random.default_rng(seed), np.zeros((count, d))
    for need in needs:
        need[rng.choice(d, 3, replace=False, p=np.diff(np.linspace(0, 1, d + 1) ** 0.5))] = rng.choice(
            [-1, 1], 3
        )
    return Game("rules", needs=needs, leaves=rng.normal(size=count))


def run(game, model=None, **options):
    return sw.explain(model or game, np.ones(game.d), sw.Array(0), **options)[0]


def error(games, truths, **options):
    errors = [
        np.sum((run(game, **options).values - truth) ** 2) for game, truth in zip(games, truths, strict=True)
    ]
    return np.exp(np.mean(np.log(errors)))


@pytest.mark.parametrize(
    "semivalue", [shapley_semivalue(6), lime_semivalue(6, 0.53)], ids=["shapley", "lime"]
)
def test_the_kernels_closed_forms_equal_enumeration(semivalue):
    rng = np.random.default_rng(0)
    kernel = Kernel(rng.random(6), 0.3, rng.random(6), np.array([[0, 2, 5]]), np.array([0.7]))
    signs = 2.0 * all_masks(6)[:32] - 1
    covariance, weights = kernel.among(signs), semivalue.pair_weights(signs)
    np.testing.assert_allclose(kernel.cross_covariance(signs, semivalue), covariance @ weights, atol=1e-12)
    np.testing.assert_allclose(
        kernel.value_covariance(semivalue), weights.T @ covariance @ weights, atol=1e-12
    )


@pytest.mark.parametrize("d", [7, 8])
def test_pairs_run_out_without_a_repeat(d):
    pairs, drawn = PairSampler(d, np.random.default_rng(0)), []
    while len(masks := pairs.draw(11, np.ones(d // 2))):
        pairs.take(masks)
        drawn += [masks, ~masks]
    assert len(np.vstack(drawn)) == len(np.unique(np.vstack(drawn), axis=0)) == 2**d - 2


@pytest.mark.parametrize("method", ["shapley", "lime"])
def test_intervals_cover_without_being_wide(method):
    games = [network(seed) for seed in range(60)]
    rows = [run(game, method=method, budget=128) for game in games]
    errors = np.array(
        [
            r.values - (g.lime_limit() if method == "lime" else g.truth)
            for r, g in zip(rows, games, strict=True)
        ]
    )
    halves = np.array([row.half_width for row in rows])
    assert_covers(np.abs(errors) <= halves, low=0.93, high=0.99)
    assert np.median(np.sqrt(np.mean(halves**2, axis=1) / np.mean(errors**2, axis=1))) < 1.96 * 2


def test_focus_beats_regression_by_far():
    # The gains are about 70, which is six standard errors above 2 on a log scale.
    games = [network(seed) for seed in range(8)]
    truths, limits = [game.truth for game in games], [game.lime_limit() for game in games]
    assert error(games, truths, method="bayesshap", budget=256) > 2 * error(games, truths, budget=256)
    plain = error(games, limits, method=sw.Lime(focused=False), budget=256)
    assert plain > 2 * error(games, limits, method="lime", budget=256)


def test_strong_triples_are_found():
    games = [rules(seed, 40, 12) for seed in range(3)]
    truths = [game.truth for game in games]
    assert error(games, truths, method="bayesshap", budget=640) > 10 * error(games, truths, budget=640)


@pytest.mark.parametrize("method", ["shapley", "lime", "bayeslime", sw.BayesShap(focused=True)], ids=str)
def test_refine_samples_no_mask_again(method):
    game = network(0, d=10)
    model, inputs = Recorder(game), (np.ones(10), sw.Array(0))
    rough = sw.explain(model, *inputs, method=method, budget=150)
    finer = sw.refine(rough, model, *inputs, budget=400)[0]
    masks = np.vstack(model.batches)[rough.n_rescored :]
    assert 395 <= finer.n_evaluations == len(masks) <= 400
    assert len(np.unique(masks, axis=0)) == len(masks) - 19  # repeats, to detect a random or changed model


@pytest.mark.parametrize("method", ["shapley", "lime"])
def test_refining_ends_exact(method, monkeypatch):
    monkeypatch.setattr(active_learning, "_MOST_PAIRS", 60)
    game, inputs = network(1, d=11), (np.ones(11), sw.Array(0))
    rough = sw.explain(game, *inputs, method=method, budget=600)
    row = sw.refine(rough, game, *inputs, budget=4000)[0]
    assert (rough[0].status, row.status, row.n_evaluations) == ("budget_spent", "exact", 2**11 + 23)
    np.testing.assert_allclose(
        row.values, game.truth if method == "shapley" else game.lime_limit(), atol=1e-12
    )


def test_limes_fit_matches_weighted_least_squares():
    game, masks = network(2, d=12), all_masks(12)
    roots = np.exp(-(~masks).sum(axis=1) / (4 * 0.75**2 * 12))
    design, outputs = np.column_stack([np.ones(len(masks)), masks]), game(masks)
    line, (misfit,), *_ = np.linalg.lstsq(design * roots[:, None], outputs * roots)
    score = 1 - misfit / (roots**2 @ (outputs - np.average(outputs, weights=roots**2)) ** 2)
    for budget, tolerance in ((5000, 1e-9), (512, 0.06)):
        fit = run(game, method="lime", budget=budget).surrogate
        np.testing.assert_allclose(
            [fit.intercept, fit.local_prediction, fit.score], [line[0], line.sum(), score], atol=tolerance
        )


def test_sampling_residuals_past_the_process_covers(monkeypatch):
    monkeypatch.setattr(active_learning, "_MOST_PAIRS", 1)
    game = network(3, d=13)
    rows = [run(game, budget=3000, rng=seed) for seed in range(70)]
    assert_covers([(row.low <= game.truth) & (game.truth <= row.high) for row in rows])
    assert rows[0].values.sum() == pytest.approx(game.truth.sum(), abs=1e-12)


@pytest.mark.parametrize("method", [sw.BayesLime, sw.BayesShap])
def test_the_papers_focus_keeps_the_limit(method):
    game = network(4)
    truth = game.truth if method.additive else game.lime_limit()
    greedy = method(focused=True, temperature=0.4, prior_precision=1e-3)
    rows = [run(game, method=greedy, budget=800, rng=seed) for seed in range(80)]
    assert_unbiased(np.array([row.values for row in rows]), truth)
    assert_covers([(row.low <= truth) & (truth <= row.high) for row in rows])


@pytest.mark.parametrize(("method", "limit"), [(sw.BayesLime, "lime"), (sw.BayesShap, "shapley")])
def test_the_papers_focus_keeps_the_limit_on_tables(method, limit):
    table = (np.random.default_rng(0).random((60, 6)) < [0.05, 0.2, 0.5, 0.5, 0.7, 0.9]) * 1.0

    def model(x):
        return np.tanh(x[:, :3].sum(axis=1) * x[:, 3:].sum(axis=1) / 4)

    truth = sw.explain(model, np.ones(6), table, method=limit, budget=500_000).values[0]
    greedy = method(focused=True, temperature=0.4, prior_precision=1e-3)
    runs = [sw.explain(model, np.ones(6), table, method=greedy, budget=2000, rng=seed) for seed in range(30)]
    assert_unbiased(np.vstack([one.values for one in runs]), truth)


def test_effects_of_one_and_two_features_come_out_exactly():
    row = sw.explain(lambda x: x.sum(axis=1) + x[:, 0] * x[:, 1], np.ones(20), np.zeros((1, 20)))[0]
    np.testing.assert_allclose(row.values, [1.5, 1.5] + [1] * 18, atol=1e-9)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_scale_of_the_output_does_not_matter(scale):
    game = network(5)
    scaled = run(game, lambda x: scale * game(x), budget=100)
    np.testing.assert_allclose(scaled.values / scale, run(game, budget=100).values, atol=1e-6)


def test_a_rare_conjunction_and_several_targets():
    def model(x):
        return np.column_stack([x.all(axis=1), x[:, :3].all(axis=1), x.sum(axis=1)])

    result = sw.explain(model, np.ones(16), sw.Array(0), target=[0, 1, 2], budget=300)
    for target, truth in enumerate([[1 / 16] * 16, [1 / 3] * 3 + [0] * 13, [1] * 16]):
        np.testing.assert_allclose(result.for_target(target).values[0], truth, atol=0.03)


def test_a_random_model_is_asked_again_and_never_exact():
    rng = np.random.default_rng(0)
    row = sw.explain(
        lambda x: x.sum(axis=1) + rng.normal(0, 0.1, len(x)), np.ones(7), sw.Array(0), budget=2000
    )[0]
    assert (row.status, row.noise > 0, row.n_evaluations > 1900) == ("budget_spent", True, True)


def test_a_small_budget_names_the_least():
    with pytest.raises(sw.InputError, match="least budget that would do is 47"):
        run(network(0), budget=20)
    assert run(network(0), budget=47).n_evaluations == 47
