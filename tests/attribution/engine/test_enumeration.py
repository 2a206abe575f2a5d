"""Small problems are enumerated for many rows at once."""

import numpy as np
import pytest
from scipy.special import expit

import surewhy as sw
from surewhy.results.exact_rows import ExactRows
from tests.oracles import Recorder, exact_shapley, tangled

_rng = np.random.default_rng(0)
TABLES = {
    "all cells differ": _rng.normal(size=(320, 5)),
    "many are equal": _rng.integers(3, size=(320, 5)) - 1.0,
}


@pytest.mark.parametrize("table", TABLES.values(), ids=list(TABLES))
def test_values_and_calls(table):
    model, background, rows = Recorder(tangled), table[:40], table[30:]  # over one block
    result = sw.explain(model, rows, background)
    assert isinstance(result.by_row, ExactRows) and result.n_evaluations == model.n_inputs
    for i in (0, 100, len(rows) - 1):
        np.testing.assert_allclose(result[i].values, exact_shapley(tangled, rows[i], background), atol=1e-12)
        alone = sw.explain(tangled, rows[i], background, budget=10**5)[0]  # row by row
        assert alone.status == "exact" and result[i].n_evaluations <= alone.n_evaluations
        assert np.array_equal(sw.explain(tangled, rows[i], background).values[0], result[i].values)


def test_it_agrees_with_the_route_for_one_row():
    def classes(x):
        scores = np.exp(np.column_stack([20 * tangled(x), 9 * x[:, 1], -x[:, 2]]) * 2)
        return scores / scores.sum(axis=1, keepdims=True)

    table = TABLES["many are equal"]
    masker = sw.Table(table[:30], groups={"pair": [0, 3]}, weights=np.arange(30) % 4)
    together, singly = (
        sw.explain(classes, table[30:50], masker, link="logit", budget=b) for b in (None, 10**5)
    )
    np.testing.assert_allclose(together.values, singly.values, atol=1e-9)
    assert len(together.targets) > 1 and any(row.n_clipped for row in together)
    for ours, theirs in zip(together, singly, strict=True):
        assert (ours.target, ours.outcome, ours.n_clipped) == (
            theirs.target,
            theirs.outcome,
            theirs.n_clipped,
        )
        assert ours.base_value == pytest.approx(theirs.base_value)


def test_workers_give_the_same():
    table = TABLES["all cells differ"]
    one, two = (sw.explain(tangled, table[:20], table[:30], n_jobs=n) for n in (1, 2))
    np.testing.assert_array_equal(one.values, two.values)


def test_noise_that_only_mixes_show_is_not_forgotten():
    table, noise = TABLES["all cells differ"], np.random.default_rng(1)

    def model(x):
        is_real = (x[:, None] == table[:40]).all(axis=2).any(axis=1)
        return expit(tangled(x)) + 0.01 * noise.normal(size=len(x)) * ~is_real

    result = sw.explain(model, table[30:33], table[:30])
    assert "exact" not in result.statuses() and all(row.noise > 0 for row in result)
