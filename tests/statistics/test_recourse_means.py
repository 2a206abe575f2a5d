"""Coverage of the intervals for skewed costs, over 2,000 samples each.

Each test fails by chance less than once in 1,000 if the true coverage is 94% or more.
"""

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from surewhy.statistics.recourse_means import LogMean, share_interval


def mean_of_one(rng):
    return LogMean.of(rng.exponential(2, 40), "a"), 2


def ratio_of_groups(rng):
    return LogMean.of(rng.exponential(2, 25), "a") - LogMean.of(rng.gamma(4, 1, 120), "b"), 0.5


def ratio_on_the_same_rows(rng):
    best = rng.gamma(2, 1, 50)
    return LogMean.of(best * rng.uniform(1, 3, 50), "a") - LogMean.of(best, "a"), 2


@pytest.mark.parametrize("draw", [mean_of_one, ratio_of_groups, ratio_on_the_same_rows])
def test_intervals_cover_without_being_idle(draw):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(2000):
        estimate, truth = draw(rng)
        _, low, high = estimate.interval(0.95)
        covered += low <= truth <= high
    assert binom.ppf(0.001, 2000, 0.94) <= covered <= 0.985 * 2000


def test_one_row_gives_no_interval():
    assert LogMean.of(np.array([3.0]), "a").interval(0.95) == pytest.approx((3, 0, np.inf))


@pytest.mark.parametrize("hits", [0, 7, 20])
def test_shares_have_exact_intervals(hits):
    assert share_interval(hits, 20, 0.9)[1:] == pytest.approx(tuple(binomtest(hits, 20).proportion_ci(0.9)))
