import sys

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import surewhy as sw
from tests.oracles import assert_covers, exact_shapley

DATA = np.random.default_rng(0).normal(size=(600, 3))


def model(x):
    return expit(x[:, 0] + x[:, 1] * x[:, 2] + x[:, 1])


def test_a_biased_background_that_passes_a_test_of_outputs_is_flagged():
    group = DATA[DATA[:, 0] > 0][:30]
    chosen = sw.attacks.biased_background(model, DATA, 0, group, size=60)
    assert stats.ks_2samp(model(chosen), model(DATA)).pvalue > 0.5
    result = sw.audit.background(model, chosen, DATA, group)
    assert (result.verdict, result.feature) == ("flagged", "x0")
    assert result.output_p_value > 0.5
    assert result.shift_p_values[0] < 0.01
    assert abs(result.given_values[0]) < 0.3 * result.fair_values[0]


def test_shifts_are_the_change_in_mean_shapley_values():
    data, given, inputs = DATA[:60], DATA[100:110], DATA[200:205]
    result = sw.audit.background(model, given, data, inputs)
    for values, background in ((result.fair_values, data), (result.given_values, given)):
        truth = np.mean([exact_shapley(model, row, background) for row in inputs], axis=0)
        np.testing.assert_allclose(values, truth, atol=1e-9)
    assert result.unknown_share == 1


def test_intervals_cover_the_shift_when_only_part_of_a_table_is_explained(monkeypatch):
    monkeypatch.setattr(sys.modules[sw.audit.background.__module__], "_MOST_EXPLAINED", 40)
    data, covered = np.random.default_rng(0).normal(size=(160, 6)), []
    given, rows = data[:60], data[60:]
    truth = rows.mean(axis=0) - given.mean(axis=0)
    for seed in range(120):
        result = sw.audit.background(lambda x: x.sum(axis=1), given, rows, rows[:1], rng=seed)
        covered.append((result.low <= truth) & (truth <= result.high))
    assert_covers(np.array(covered))


def test_a_fair_sample_passes_and_a_tiny_one_asks_for_review():
    fair = sw.audit.background(model, DATA[:100], DATA, DATA[:3])
    assert (fair.verdict, fair.feature, fair.unknown_share) == ("not_detected", None, 0)
    assert sw.audit.background(model, [[1.0, 0.0, 0.0]], DATA[:100], DATA[:3]).verdict == "review"


def test_a_skew_that_the_model_ignores_is_still_reported(mixed_frame, tmp_path):
    given = mixed_frame[mixed_frame["city"] != "Oslo"][:60]
    result = sw.audit.background(lambda x: x["age"], given, mixed_frame[:100], mixed_frame[:2])
    assert result.verdict == "flagged"
    assert result.to_frame().query("column_p_value < 0.01")["feature"].tolist() == ["city"]
    assert "'city'" in result.sentence
    result.save(tmp_path / "audit.zip")
    assert str(sw.load(tmp_path / "audit.zip")) == str(result)


def test_groups_come_from_the_table():
    result = sw.audit.background(model, sw.Table(DATA[:20], {"pair": [1, 2]}), DATA[:60], DATA[:2])
    assert result.feature_names == ("x0", "pair")


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((None, DATA), {}, "background is None"),
        ((DATA, DATA[:9]), {}, "data has too few rows"),
        ((DATA, DATA), {"alpha": 5}, "alpha"),
        ((DATA[:, :2], DATA), {}, "data.*3 columns but background has 2"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.audit.background(model, *arguments, **options)
