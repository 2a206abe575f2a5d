import numpy as np
import pandas as pd
import pytest

import surewhy as sw
from tests.oracles import Recorder, assert_covers, exact_lime, tangled

RNG = np.random.default_rng(0)
# Two columns with eight values, so two in each quartile; then categories, one of them rare.
STEPS = np.tile(np.linspace(-1.5, 2, 8), 25)
BACKGROUND = np.column_stack(
    [
        RNG.permutation(STEPS),
        RNG.permutation(STEPS),
        RNG.integers(0, 3, 200),
        RNG.random((200, 3)) < [0.5, 0.3, 0.03],
    ]
)
ROW = np.array([STEPS[2], STEPS[7], 1, 0, 1, 1])


def quartiles(table):
    return np.column_stack([np.searchsorted(STEPS[[1, 3, 5]], table[:, :2]), table[:, 2:]])


@pytest.mark.parametrize("method", ["lime", "bayeslime"])
@pytest.mark.parametrize(
    "options", [{"budget": 100}, {"budget": 3000}, {}], ids=["small", "large", "default stop"]
)
def test_intervals_cover_the_exact_limit(method, options):
    truth = exact_lime(tangled, ROW, BACKGROUND, quartiles)
    results = [
        sw.explain(tangled, ROW, BACKGROUND, method=method, rng=seed, **options)[0] for seed in range(200)
    ]
    assert_covers([(one.low <= truth) & (truth <= one.high) for one in results])


def test_continuous_values_are_slopes_per_standard_deviation():
    background, weights = RNG.normal(size=(300, 4)) * [1, 2, 3, 4], np.array([1.0, -2.0, 0.5, 0.0])
    row = np.array([1.0, -1.0, 2.0, 0.0])

    def model(x):
        return x @ weights + x[:, 0] ** 2 * x[:, 1]

    deviation = background.std(axis=0)
    noise = deviation[0] ** 2 / (1 + 1 / (0.75**2 * 4))
    truth = (weights + np.array([2 * row[0] * row[1], row[0] ** 2 + noise, 0, 0])) * deviation
    method = sw.Lime(continuous=True)
    results = [
        sw.explain(model, row, background, method=method, budget=1000, rng=seed)[0] for seed in range(300)
    ]
    assert_covers([(one.low <= truth) & (truth <= one.high) for one in results])


def test_conditions_read_well_and_missing_is_never_a_range(mixed_frame):
    row = mixed_frame[:1].assign(age=20, amount=np.nan, city="Lima", opened=mixed_frame["opened"].max())
    one = sw.explain(lambda rows: rows["age"], row, mixed_frame, method="lime", budget=300)[0]
    first_quartile = int(mixed_frame["age"].quantile(0.25, interpolation="lower"))
    assert one.conditions[:3] == (f"age <= {first_quartile}", "amount is missing", "city = Lima")
    assert one.conditions[5].startswith("opened > 202")


def test_only_seen_values_reach_the_model_unless_noise_is_asked_for(mixed_frame):
    binned, continuous = (Recorder(lambda rows: rows["age"]) for _ in range(2))
    sw.explain(binned, mixed_frame[:3], mixed_frame, method="lime", budget=500)
    sent = pd.concat(binned.batches)
    assert all(sent[name].isin(mixed_frame[name]).all() for name in ("age", "amount", "city", "opened"))
    sw.explain(continuous, mixed_frame[:3], mixed_frame, method=sw.Lime(continuous=True), budget=500)
    assert (continuous.batches[-1]["age"] % 1 != 0).any()
    assert continuous.batches[-1]["grade"].dtype == mixed_frame["grade"].dtype


def test_a_level_that_the_background_lacks_is_explained(mixed_frame):
    row = mixed_frame[:1].assign(city="Quito")
    one = sw.explain(lambda rows: rows["city"] == "Quito", row, mixed_frame, method="lime")[0]
    np.testing.assert_allclose(one.values, [0, 0, 1, 0, 0, 0, 0], atol=1e-3)


def test_a_surrogate_that_misses_the_row_says_so():
    background = RNG.integers(0, 2, (400, 6))
    missed = sw.explain(lambda x: x.sum(axis=1) < 6, np.ones(6, int), background, method="lime", budget=5000)[
        0
    ]
    assert missed.prediction == 0
    assert missed.surrogate.local_prediction == pytest.approx(missed.surrogate.miss)
    assert missed.surrogate.miss > 0.5
    assert "fits poorly" in repr(missed)

    linear = sw.explain(lambda x: x.sum(axis=1), np.ones(6, int), background, method="lime")[0]
    assert (linear.surrogate.score, linear.surrogate.miss) == pytest.approx((1, 0), abs=1e-3)
    assert not linear.surrogate.poor


def test_the_score_is_that_of_the_bins_alone():
    # Quartiles of a uniform column: the lowest against the rest explains 9/16 of its variance.
    background = np.linspace(0, 1, 1000)[:, None]
    method = sw.Lime(kernel_width=100)
    one = sw.explain(lambda x: x[:, 0], [0.1], background, method=method, budget=20_000)[0]
    assert one.surrogate.score == pytest.approx(9 / 16, abs=0.03)


@pytest.mark.parametrize("options", [{"bins": 1}, {"kernel_width": 0}, {"continuous": "yes"}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        sw.Lime(**options)


@pytest.mark.parametrize("method", ["lime", "bayeslime"])
def test_an_output_that_never_moved_is_no_proof_of_zero(method):
    background = np.random.default_rng(0).normal(size=(200, 12))
    one = sw.explain(lambda x: (x > 1).all(axis=1), np.full(12, 2.0), background, method=method, budget=500)[
        0
    ]
    assert not one.values.any()
    assert (one.half_width > 1e-3).all()
