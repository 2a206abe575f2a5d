import numpy as np
import pytest
from scipy import stats

import surewhy as sw
from tests.oracles import Recorder, assert_covers, exact_lime, exact_shapley, tangled

RNG = np.random.default_rng(0)
BACKGROUND, ROW = RNG.normal(size=(50, 8)), RNG.normal(size=8)
BITS = np.array([[0.0] * 8, [1.0] * 8])


def test_the_posterior_is_the_papers_closed_form():
    model, method = Recorder(tangled), sw.BayesLime(interval="posterior", prior_dof=3, prior_variance=0.5)
    one = sw.explain(model, np.ones(8), BITS, method=method, budget=102)[0]
    masks = model.batches[-1]
    design, outputs = np.column_stack([np.ones(100), masks]), tangled(masks) - one.base_value
    v = np.linalg.inv(design.T @ design + np.eye(9))
    mean = v @ design.T @ outputs
    variance = (3 * 0.5 + np.sum((outputs - design @ mean) ** 2) + mean @ mean) / 103

    posterior = one.posterior
    np.testing.assert_allclose(one.values, mean[1:], atol=1e-4)
    np.testing.assert_allclose(
        one.half_width, stats.t.ppf(0.975, 103) * np.sqrt(variance * np.diag(v)[1:]), 1e-3
    )
    np.testing.assert_allclose(posterior.credible_interval(), (one.low, one.high))
    assert posterior.error_uncertainty == pytest.approx(stats.t.pdf(0, 103, scale=variance**0.5), 1e-3)
    centre, spread = posterior.predictive(masks[:3])
    np.testing.assert_allclose(centre, design[:3] @ mean + one.base_value, atol=1e-4)
    np.testing.assert_allclose(
        spread, variance * (1 + np.diag(design[:3] @ v @ design[:3].T)) * 103 / 101, 1e-3
    )
    covariance = variance * v[1:, 1:] * 103 / 101
    np.testing.assert_allclose(np.cov(posterior.draw(100_000).T), covariance, atol=0.03 * covariance.max())


def test_perturbations_to_go_follows_the_papers_formula_for_fair_coins():
    method = sw.BayesLime(interval="posterior", kernel_width=10)
    one = sw.explain(tangled, np.ones(8), BITS, method=method, budget=202)[0]
    expected = 4 * one.posterior.error_variance / (0.005 / 1.96) ** 2 - 200
    assert one.samples_to_go(0.005) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    "options", [{"budget": 100}, {"budget": 20_000}, {}], ids=["small", "large", "default stop"]
)
def test_bayesshap_converges_to_shapley_values_and_covers_them(options):
    truth = exact_shapley(tangled, ROW, BACKGROUND)
    results = [
        sw.explain(tangled, ROW, BACKGROUND, method="bayesshap", rng=s, **options)[0] for s in range(120)
    ]
    assert_covers([(one.low <= truth) & (truth <= one.high) for one in results])


def test_the_corrected_interval_covers_where_the_plain_posterior_does_not():
    background = (RNG.random((300, 6)) < [0.85, 0.85, 0.5, 0.5, 0.5, 0.5]).astype(float)

    def model(x):  # all the noise lies where the first two features are absent
        return (2 - x[:, 0] - x[:, 1]) * np.prod(2 * x[:, 2:] - 1, axis=1)

    def coverage(interval):
        method = sw.BayesLime(interval=interval)
        runs = [
            sw.explain(model, np.ones(6), background, method=method, budget=600, rng=s)[0] for s in range(300)
        ]
        return np.array([np.abs(one.values - truth)[:2] <= one.half_width[:2] for one in runs])

    truth = exact_lime(model, np.ones(6), background)
    assert_covers(coverage("corrected"))
    assert coverage("posterior").mean() < 0.88  # about 0.77, so six standard errors away


def test_a_stronger_prior_shrinks_more():
    weak, strong = (
        sw.explain(tangled, ROW, BACKGROUND, method=sw.BayesLime(prior_precision=p), budget=200)[0]
        for p in (1, 1000)
    )
    assert np.abs(strong.values).sum() < np.abs(weak.values).sum() / 5
