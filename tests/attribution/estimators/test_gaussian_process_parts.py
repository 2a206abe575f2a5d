"""Each part of the estimator for one baseline does its job, and nothing unproved is called certain."""

import warnings
from math import comb

import numpy as np
import pytest
from scipy import stats

import surewhy as sw
from benchmarks.baseline.ablation import PARTS, applied
from benchmarks.baseline.games import Game, all_masks
from surewhy.attribution.estimators.gaussian_process import active_learning, blend, calibration, game_model
from tests.attribution.estimators.test_gaussian_process import network, rules, run

METHODS = ["shapley", "lime"]


def score(seed, d):
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=d) * rng.exponential(size=d)
    return (all_masks(d) - 0.5) @ (2 * weights / np.linalg.norm(weights))


def saturated(seed, slope=3):
    return Game(
        "saturated", table=np.tanh(slope * (score(seed, 13) + 0.15 * np.abs(score(seed + 1000, 13)) + 0.2))
    )


def wild_when_short(seed):
    """As a language model is on a text of one word."""
    rng, is_short = np.random.default_rng(seed), all_masks(11).sum(axis=1) <= 1
    rough = score(seed, 11) + 0.1 * rng.normal(size=2**11)
    return Game("wild", table=rough + 3 * is_short * rng.exponential(size=2**11))


def nearly_linear(seed):
    return Game("nearly linear", table=score(seed, 13) + 1e-4 * np.tanh(2 * score(seed + 1000, 13) + 1))


def few_interact(seed):
    """All 13 features matter, but only five interact."""
    return Game("few", table=score(seed, 13) + np.tile(np.random.default_rng(seed).normal(size=32), 256) / 3)


def few_matter(seed):
    """Of 60 features, six matter."""
    rng, needs = np.random.default_rng(seed), np.zeros((20, 60))
    needs[:, :6] = rng.choice([-1, 0, 1], (20, 6))
    return Game("few", needs=needs, leaves=rng.normal(size=20))


def rule(kept, absent, d=20):
    return Game(
        "rule", needs=np.repeat([[1.0, -1, 0]], [kept, absent, d - kept - absent], 1), leaves=np.ones(1)
    )


# The games that a part is for, the budget and the number of games.
CASES = {
    "focused sampling": (saturated, 128, 16),
    "warped process": (saturated, 128, 12),
    "emphasis": (lambda seed: saturated(seed, 8), 128, 24),
    "known terms out of the stacking": (wild_when_short, 300, 10),
    "even part in the fit": (few_interact, 64, 48),
    "own factors": (few_interact, 128, 12),
    "importance": (few_matter, 160, 16),
    "linear term": (nearly_linear, 64, 24),
    "triples": (lambda seed: rules(seed, 40, 12), 420, 6),
    "pairs that lead to triples": (lambda seed: rules(seed, 40, 12), 420, 6),
}


@pytest.mark.parametrize("part", PARTS)
def test_the_error_is_larger_without(part):
    """A paired t test, which a useless part passes once in 100.

    The t statistics are 5.5 or more, so with other seeds each case would fail about once in 100.
    """
    make, budget, count = CASES[part]
    games = [make(seed) for seed in range(count)]

    def log_errors():
        return np.log([np.sum((run(game, budget=budget).values - game.truth) ** 2) for game in games])

    with applied(PARTS[part]):
        without = log_errors()
    gains = without - log_errors()
    assert gains.mean() > max(np.log(1 / 0.85), stats.t.isf(0.01, count - 1) * stats.sem(gains))


@pytest.mark.parametrize("scale", [1, 0.001], ids=["calibrated", "floor"])
def test_the_standard_error_is_the_documented_formula(scale, monkeypatch):
    """docs/theory/one-baseline.md, by enumeration and by refitting without each pair."""
    models = []
    monkeypatch.setattr(calibration, "WEIGHTS", scale * calibration.WEIGHTS)
    monkeypatch.setattr(blend, "_LEAST_WARPED_WEIGHT", np.inf)
    monkeypatch.setattr(
        active_learning,
        "model_game",
        lambda *given: models.append(game_model.model_game(*given)) or models[-1],
    )
    game = Game("saturated", table=np.tanh(3 * score(0, 9) + 1))
    row = run(game, budget=90)
    model = models[-1]
    process, every = model.plain, 2.0 * all_masks(9)[:256] - 1
    signs, (n, d), kernel = process.signs, process.signs.shape, process.kernel
    covariance, weights = kernel.among(signs), process.index.pair_weights(every)
    cross = (kernel.between(signs, every) + kernel.nugget * np.trunc(signs @ every.T / d)) @ weights
    influence = np.linalg.solve(covariance, cross)
    posterior = np.diag(weights.T @ kernel.among(every) @ weights - cross.T @ influence)
    errors, expected = np.empty((2, n - 1))
    for i in range(1, n):
        rest = np.arange(n) != i
        kriging = np.linalg.solve(covariance[np.ix_(rest, rest)], covariance[rest, i])
        errors[i - 1] = process.observed[i] - kriging @ process.observed[rest]
        expected[i - 1] = covariance[i, i] - kriging @ covariance[rest, i]

    own = process.index.pair_weights(signs[1:])
    squares, emphasis = (influence[1:] - own) ** 2, model.blend.emphasis(signs)[1:]
    amplitude = (errors**2 / emphasis) @ squares / ((expected / emphasis) @ squares)
    terms = [np.full(d, np.mean(posterior * amplitude)), errors**2 @ squares]
    tail = np.mean(np.abs(errors)) / np.median(np.abs(errors))
    factor = np.exp(calibration.EXPONENTS @ [np.sqrt(d / n), np.log(tail)])
    sizes = (signs[1:] > 0).sum(axis=1)
    least = np.mean((errors**2 * [comb(d, size) / np.sum(sizes == size) - 1 for size in sizes]) @ own**2)
    calibrated = factor * calibration.WEIGHTS @ terms
    assert (least > calibrated).all() == (scale < 1)
    variance = np.maximum(calibrated, least) + calibration.unseen_error(model.blend.step, n) ** 2
    assert np.ptp(emphasis) > 1 and min(*calibration.WEIGHTS, *calibration.EXPONENTS) > 0
    np.testing.assert_allclose(row.standard_error, model.range * np.sqrt(variance), rtol=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "model",
    [
        lambda x: 0 * x[:, 0],
        lambda x: x @ np.arange(20),
        lambda x: x[:, :3].prod(axis=1) + x @ np.arange(20) / 50,
    ],
    ids=["constant", "linear", "cubic"],
)
def test_a_perfect_fit_is_no_proof(method, model):
    row = sw.explain(model, np.ones(20), sw.Array(0), method=method, budget=600)[0]
    assert row.status != "exact"
    assert row.half_width.min() > 0.01 * max(np.abs(row.values).max(), 0.1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("slope", [0, 1])
def test_nor_are_residuals_of_zero(method, slope, monkeypatch):
    monkeypatch.setattr(active_learning, "_MOST_PAIRS", 1)
    row = sw.explain(lambda x: slope * x.sum(axis=1), np.ones(20), sw.Array(0), method=method, budget=2000)[0]
    assert row.half_width.min() > 1e-3


def test_a_constant_model_is_searched_and_then_left():
    with warnings.catch_warnings(action="ignore", category=sw.PrecisionWarning):
        row = sw.explain(lambda x: np.full(len(x), 3.0), np.ones(20), sw.Array(0))[0]
    assert not row.values.any() and row.half_width.all()
    assert 500 < row.n_evaluations < 8200


@pytest.mark.parametrize("method", METHODS)
def test_rare_rules_are_covered_whether_seen_or_not(method):
    # The allowance for the unseen is wider than this rule's whole effect, so no seed should fail.
    game = rule(4, 2)
    rows = [run(game, method=method, budget=128, rng=seed) for seed in range(10)]
    assert all(np.all(np.abs(row.values - game.limit(method)) <= row.half_width) for row in rows)


def test_a_departure_seen_after_the_process_is_full_counts(monkeypatch):
    monkeypatch.setattr(active_learning, "_MOST_PAIRS", 1)
    game = rule(6, 3)
    row = run(game, lambda x: 1e6 * game(x), budget=6000)
    assert 1e3 < row.half_width.max() < 1e4 and row.values[:6].min() > 0


def test_sampling_residuals_cuts_the_error(monkeypatch):
    monkeypatch.setattr(active_learning, "_MOST_PAIRS", 1)
    game = network(3, d=13)
    # Seven eighths of all pairs against 39 of them: the ratio is in the hundreds.
    full, later = (np.sum((run(game, budget=budget).values - game.truth) ** 2) for budget in (82, 7000))
    assert later < full / 10


def test_rounding_stays_below_a_very_small_error():
    # Single precision in the warped process gives a mean square of 4 to 10 here, and double under 1.
    masks, slopes = all_masks(12), np.random.default_rng(0).normal(size=12)
    game = Game("smooth", table=np.tanh(masks @ slopes / 4 + 2 * masks[:, 0] * masks[:, 1] - 1))
    row = run(game, budget=2400)
    assert (
        row.standard_error.max() < 1e-5 and np.mean(((row.values - game.truth) / row.standard_error) ** 2) < 3
    )


def test_limes_even_part_counts():
    # A product of two signs has no odd part, and its slopes come from the kernel's lean towards keeping.
    game = Game("parity", table=1.0 * (all_masks(12)[:, 0] == all_masks(12)[:, 1]))
    np.testing.assert_allclose(run(game, method="lime", budget=400).values, game.lime_limit(), atol=0.002)
