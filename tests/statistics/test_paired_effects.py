import numpy as np

from surewhy.statistics.paired_effects import Bins, effects_along, shapes


def test_bins_give_missing_and_heavily_tied_values_their_own():
    column = np.r_[np.zeros(40), np.arange(1.0, 51), np.full(10, np.nan)][:, None]
    indicators = Bins(column, np.array([False]))(column)
    assert (indicators.sum(axis=1) == 1).all()
    assert indicators[:, 0].tolist() == (column[:, 0] == 0).tolist()
    assert indicators[:, -1].tolist() == np.isnan(column[:, 0]).tolist()


def test_noise_does_not_pass_for_an_effect():
    rng = np.random.default_rng(0)
    design = np.eye(12)[rng.integers(12, size=100)] - np.eye(12)[rng.integers(12, size=100)]
    noise = rng.normal(size=(100, 500, 1))
    effects = effects_along(shapes(design, noise, np.arange(100)), noise).mean(axis=0)
    assert effects.mean() < 0.02  # a fit judged on its own rows would give about 0.23
