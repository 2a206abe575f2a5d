"""The estimator for one baseline on games that are smoother, rougher or more symmetric than most."""

import numpy as np
import pytest

from benchmarks.baseline.ablation import FIXED_NUGGET, applied
from benchmarks.baseline.accuracy import geometric_mean, measure
from benchmarks.baseline.games import Game, all_masks
from surewhy.attribution.estimators.gaussian_process import kernel_fitting

MASKS = all_masks(14)


def score(seed):
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=14) * rng.exponential(size=14)
    return (MASKS - 0.5) @ (2 * weights / np.linalg.norm(weights))


@pytest.mark.parametrize("exception", [0, 1], ids=["linear odd part", "rare exception"])
def test_lime_covers_values_that_come_from_the_even_part(exception):
    """A symmetric function has no odd part, so the even part's error is nearly all there is."""
    rare = exception * MASKS[:, :5].all(axis=1)
    games = [Game("symmetric", table=np.exp(-(score(seed) ** 2)) + rare) for seed in range(12)]
    assert np.mean([measure(game, "lime", 512, 1)["coverage"] for game in games]) > 0.88


def test_a_smooth_game_gains_from_the_fitted_nugget():
    games = [Game("smooth", table=np.sin(score(seed)) + 0.3 * score(seed) ** 2) for seed in range(10)]

    def error():
        return geometric_mean([measure(game, "shapley", 600, 1)["error"] for game in games])

    with applied([FIXED_NUGGET]):
        fixed = error()
    assert error() < fixed / 2


def test_the_gradient_of_the_posterior_equals_finite_differences(monkeypatch):
    monkeypatch.setattr(kernel_fitting, "_EVALUATIONS", np.inf)
    rng = np.random.default_rng(0)
    signs = 2.0 * all_masks(7)[rng.choice(64, 40, replace=False)] - 1
    objective = kernel_fitting._NegativeLogPosterior(signs, rng.normal(size=(2, 40)), rng.random(7))
    position = rng.normal(size=len(objective.means))
    steps = 1e-5 * np.eye(len(position))
    slopes = [(objective(position + step)[0] - objective(position - step)[0]) / 2e-5 for step in steps]
    np.testing.assert_allclose(objective(position)[1], slopes, atol=1e-5)
