from dataclasses import replace

import numpy as np
import pytest

import surewhy as sw
from tests.oracles import Recorder, assert_covers, exact_shapley, tangled

RNG = np.random.default_rng(0)
BACKGROUND, ROWS = RNG.normal(size=(200, 10)), RNG.normal(size=(3, 10))


@pytest.mark.parametrize("method", ["shapley", "lime", sw.Lime(continuous=True), "bayeslime", "bayesshap"])
def test_a_saved_result_continues_on_its_earlier_calls(method, tmp_path):
    rough = sw.explain(tangled, ROWS, BACKGROUND, method=method, budget=3000)
    rough.save(tmp_path / "rough")
    model = Recorder(tangled)
    finer = sw.refine(sw.load(tmp_path / "rough"), model, ROWS, BACKGROUND, budget=4000)
    assert model.n_inputs == finer.n_evaluations - rough.n_evaluations < 3 * 1100 + len(BACKGROUND)
    # A fresh start on 1,000 inputs would be far wider.
    assert np.mean(finer.standard_error**2) < np.mean(rough.standard_error**2)


def test_a_goal_already_met_costs_nothing():
    first, model = sw.explain(tangled, ROWS, BACKGROUND, within=0.02), Recorder(tangled)
    assert np.array_equal(sw.refine(first, model, ROWS, BACKGROUND, within=0.03).values, first.values)
    assert model.n_inputs == 0


def test_refined_intervals_cover_and_can_end_exact():
    background, covered = BACKGROUND[:30], []
    truth = exact_shapley(tangled, ROWS[0], background)
    for seed in range(100):
        e = sw.explain(tangled, ROWS[0], background, budget=1000, rng=seed)
        e = sw.refine(e, tangled, ROWS[0], background, budget=12_000)
        covered.append((e[0].low <= truth) & (truth <= e[0].high))
    assert_covers(covered)
    e = sw.refine(e, tangled, ROWS[0], background, within=1e-9)
    last = sw.refine(e, tangled, ROWS[0], background, top=2)[0]
    assert (last.top_status, last.output) == ("settled", "output")
    assert last.status == "exact"
    np.testing.assert_allclose(last.values, truth, atol=1e-12)


def test_outputs_for_other_masks_are_never_reused():
    rough = sw.explain(tangled, ROWS[0], BACKGROUND, budget=2000)
    foreign = replace(rough, settings=replace(rough.settings, seed=1))
    one = sw.refine(foreign, tangled, ROWS[0], BACKGROUND, within=0.01)[0]
    np.testing.assert_allclose(one.values, exact_shapley(tangled, ROWS[0], BACKGROUND), atol=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((lambda x: -tangled(x), ROWS, BACKGROUND), "model now gives"),
        ((tangled, ROWS[::-1], BACKGROUND), "Row 0 of inputs"),
        ((tangled, ROWS[:2], BACKGROUND), "inputs has 2 rows"),
        ((tangled, ROWS, BACKGROUND[1:]), "masker differs"),
    ],
)
def test_another_model_input_or_background_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        sw.refine(sw.explain(tangled, ROWS, BACKGROUND, budget=500), *arguments, budget=1000)
