import numpy as np
from scipy import stats

from surewhy.statistics.two_samples import mean_gap_p_values


def test_false_alarms_over_all_columns_stay_at_alpha():
    """Fails once in 10,000 if the level is at most 10%, and is near it."""
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(600):
        measures = np.hstack([rng.lognormal(size=(60, 5)), rng.random((60, 5)) < 0.1, np.ones((60, 1))])
        alarms += mean_gap_p_values(measures, 15, 99, rng).min() <= 0.1
    assert stats.binomtest(int(alarms), 600, 0.1, "greater").pvalue > 1e-4
    assert stats.binomtest(int(alarms), 600, 0.07, "less").pvalue > 1e-4


def test_only_the_shifted_column_stands_out():
    rng = np.random.default_rng(0)
    measures = rng.normal(size=(200, 4))
    measures[:50, 2] += 2
    assert np.flatnonzero(mean_gap_p_values(measures, 50, 999, rng) <= 0.001).tolist() == [2]
