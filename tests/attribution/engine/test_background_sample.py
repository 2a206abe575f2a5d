from dataclasses import replace

import numpy as np
import pytest

import surewhy as sw
from surewhy.models.adapters import adapt


def model(x):
    return x[:, 0] * x[:, 1] + np.exp(x[:, 2] / 2) + x[:, 3:].sum(axis=1) / 4


def true_values(row, background, weights=None):
    def mean(values):
        return np.average(values, weights=weights, axis=0)

    a, b, c = background.T[:3]
    pair = [mean((row[0] - a) * (row[1] + b)) / 2, mean((row[1] - b) * (row[0] + a)) / 2]
    return np.array([*pair, np.exp(row[2] / 2) - mean(np.exp(c / 2)), *(row[3:] - mean(background)[3:]) / 4])


@pytest.mark.parametrize(("width", "weighted"), [(3, False), (9, False), (3, True)])
def test_intervals_cover_the_whole_backgrounds_values(width, weighted):
    """With 40 seeds of 3 or more values, true 95% intervals fail this less than once in 1,000 times."""
    rng = np.random.default_rng(0)
    background, row = rng.normal(size=(4000, width)), np.ones(width)
    weights = np.exp(background[:, 0]) if weighted else None
    sampled, truth = replace(adapt(model), max_background=200), true_values(row, background, weights)
    explainer = sw.Explainer(sampled, sw.Table(background, weights=weights), eager=False, budget=3000)
    rows = [explainer.explain(row, rng=seed)[0] for seed in range(40)]
    errors = np.array([(one.values - truth) / one.half_width for one in rows])
    assert (
        np.mean(np.abs(errors) <= 1) >= 0.86 and errors.std() > 0.3
    )  # a half for intervals of the right width
    assert all(one.status != "exact" and one.background_sample == 200 for one in rows)


def test_only_a_remote_samples_and_every_request_shares_its_sample():
    background, sizes = np.random.default_rng(0).normal(size=(20_000, 3)), []
    remote = sw.Remote(lambda x: sizes.append(len(x)) or model(x), max_background=300, max_rows=5000)
    explainer, row = sw.Explainer(remote, background, decision=sw.Decision(at_least=9)), np.ones(3)
    with pytest.warns(sw.PrecisionWarning, match="max_background"):
        result = explainer.explain(row, within=0.001)
    assert "random 300 background rows" in str(result[0])
    assert explainer.refine(result, row, within=1)[0].status == "converged"
    assert explainer.reasons(row, k=1)[0].explanation.background_sample == 300
    assert explainer.counterfactuals(row, count=1)[0].status == "found" and sum(sizes) < 10_000
    assert len(sw.explain(model, row, background, budget=300).background_outputs) == 20_000
