import numpy as np
import pytest
from scipy import stats

import surewhy as sw
from tests.oracles import Recorder, exact_shapley, tangled

RNG = np.random.default_rng(0)
BACKGROUND, ROWS = RNG.normal(size=(300, 12)), RNG.normal(size=(4, 12))
METHODS = ["shapley", "lime", "bayeslime", "bayesshap"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("budget", [333, 5000])
def test_a_budget_is_spent_and_never_passed(method, budget):
    model = Recorder(tangled)
    e = sw.explain(model, ROWS, BACKGROUND, method=method, budget=budget)
    assert all(0.97 * budget <= row.n_evaluations <= budget and row.status == "budget_spent" for row in e)
    assert (
        model.n_inputs
        == e.n_evaluations
        == len(BACKGROUND) + e.n_rescored + sum(row.n_evaluations for row in e)
    )


@pytest.mark.parametrize("method", METHODS)
def test_within_and_the_default_are_reached(method):
    assert all(
        row.half_width.max() <= 0.02
        for row in sw.explain(tangled, ROWS, BACKGROUND, method=method, within=0.02)
    )
    for row in sw.explain(tangled, ROWS, BACKGROUND, method=method):
        assert row.status == "converged"
        assert row.half_width.max() <= 0.05 * np.abs(row.values).max()


def test_a_missed_precision_warns_once():
    with pytest.warns(sw.PrecisionWarning, match="4 of 4 rows") as caught:
        e = sw.explain(tangled, ROWS, BACKGROUND, within=1e-5, budget=1000)
    assert len(caught) == 1
    assert {row.status for row in e} == {"budget_exhausted"}


@pytest.mark.parametrize("method", METHODS)
def test_too_small_a_budget_names_the_least_that_works(method):
    with pytest.raises(ValueError, match="least budget") as caught:
        sw.explain(tangled, ROWS, BACKGROUND, method=method, budget=5)
    least = int(str(caught.value).split()[-1].rstrip("."))
    assert np.isfinite(sw.explain(tangled, ROWS, BACKGROUND, method=method, budget=least).high).all()
    with pytest.raises(ValueError, match="least budget"):
        sw.explain(tangled, ROWS, BACKGROUND, method=method, budget=least - 1)


def test_a_settled_top_is_right():
    background, row = BACKGROUND[:60, :10], ROWS[1, :10]
    truth = set(np.argsort(-np.abs(exact_shapley(tangled, row, background)))[:4])
    runs = [sw.explain(tangled, row, background, top=4, rng=seed)[0] for seed in range(100)]
    right = [set(np.argsort(-np.abs(one.values))[:4]) == truth for one in runs if one.top_status == "settled"]
    assert len(right) > 50
    assert stats.binomtest(sum(right), len(right), 0.95, alternative="less").pvalue > 1e-4


def test_equal_features_end_in_a_tie():
    background = np.vstack([BACKGROUND, BACKGROUND[:, [1, 0, *range(2, 12)]]])
    one = sw.explain(
        lambda x: np.tanh(x[:, :2].sum(axis=1) / 9) + x[:, 2:].sum(axis=1) / 99,
        np.ones(12),
        background,
        top=1,
    )[0]
    assert (one.status, one.top_status) == ("converged", "tie")


@pytest.mark.parametrize("method", METHODS)
def test_samples_to_go_is_near_the_true_need(method):
    def run(seed, budget):
        return sw.explain(tangled, ROWS[0], BACKGROUND, method=method, budget=budget, rng=seed)

    within = np.mean([run(seed, 16_000)[0].half_width.max() for seed in range(6)])
    pilots, need = [run(seed, 2000) for seed in range(15)], 14_000
    if method == "shapley":  # a goal aims its samples, and so costs less than a budget that reaches it
        finer = (sw.refine(pilot, tangled, ROWS[0], BACKGROUND, within=within) for pilot in pilots[:7])
        need = np.median([one[0].n_evaluations for one in finer]) - 2000
    assert 1 / 1.5 < np.median([pilot[0].samples_to_go(within) for pilot in pilots]) / need < 1.5
    assert pilots[0][0].samples_to_go(10) == 0


def test_a_text_that_nothing_moves_is_searched_for_a_while_and_never_called_exact():
    (row,) = sw.explain(lambda texts: [0.3] * len(texts), " ".join(f"w{n}" for n in range(30)))
    assert 500 < row.n_evaluations < 1_500 and row.half_width.all() and row.unmoved
