import numpy as np
import pandas as pd
import pytest

import surewhy as sw
from tests.oracles import tangled

NAMES = ["debt", "arrears", "enquiries", "income", "tenure"]
ZEROS = pd.DataFrame(0.0, index=range(2), columns=NAMES)


def additive(values):
    return sw.explain(lambda rows: rows.sum(axis=1), dict(zip(NAMES, values, strict=True)), ZEROS)


def test_reasons_list_the_strongest_pushes_in_the_users_words():
    row = additive([-1, -3, -2, 5, 0])[0]
    reasons = row.reasons(4, direction="against", wording={"arrears": "Late payments"})
    assert [str(reason) for reason in reasons] == ["1. Late payments", "2. enquiries = -2", "3. debt = -1"]
    assert [reason.feature for reason in row.reasons(4, direction="for")] == ["income"]
    with pytest.raises(ValueError, match="Did you mean 'debt'"):
        row.reasons(direction="against", wording={"dept": "Debt"})


def test_nearly_equal_features_tie_even_across_the_cut():
    first, second = additive([-3, -2, -2.001, 1, -1])[0].reasons(2, direction="against")
    assert (first.tied_with, second.tied_with) == ((), ("arrears",))
    assert [
        reason.rank for reason in additive([-3, -2, -2.001, 1, -1])[0].reasons(4, direction="against")
    ] == [1, 2, 2, 4]


def test_sampling_noise_does_not_rank_equal_features():
    half = np.random.default_rng(0).normal(size=(200, 12))
    background = np.vstack([half, half[:, [1, 0, *range(2, 12)]]])

    def model(x):
        return -np.tanh(x[:, :2].sum(axis=1) + x[:, 2:].sum(axis=1) / 3)

    runs = [sw.explain(model, np.ones(12), background, budget=1500, rng=seed)[0] for seed in range(200)]
    ranked = sum(not one.reasons(1, direction="against")[0].tied_with for one in runs)
    assert ranked <= 23  # at the nominal 5%, exceeded less than once in 10,000


def test_a_slope_pushes_by_how_far_the_value_lies_from_the_average():
    background = np.random.default_rng(0).normal(size=(500, 2))
    one = sw.explain(lambda x: x.sum(axis=1), [-2.0, 2.0], background, method=sw.Lime(continuous=True))[0]
    assert (one.values > 0).all()
    (reason,) = one.reasons(direction="against")
    assert (reason.feature, reason.attribution) == (
        "x0",
        pytest.approx(-2 - background[:, 0].mean(), abs=0.01),
    )


def test_draws_have_the_stated_spread():
    background = np.random.default_rng(0).normal(size=(300, 12))
    one = sw.explain(tangled, background[0], background, budget=20_000)[0]
    draws = one.draw(20_000)
    np.testing.assert_allclose(draws.std(axis=0), one.standard_error, rtol=0.08)
    np.testing.assert_allclose(draws.mean(axis=0), one.values, atol=0.05 * one.standard_error.max())


def test_the_frame_has_a_line_per_row_and_feature():
    frame = additive([1, 2, 3, 4, 5]).to_frame()
    assert list(frame.columns[:6]) == ["row", "feature", "value", "attribution", "low", "high"]
    assert frame["feature"].tolist() == NAMES
    np.testing.assert_allclose(frame["attribution"], [1, 2, 3, 4, 5])


def test_printing_trims_features_and_disarms_control_characters():
    frame = pd.DataFrame(np.zeros((1, 12)), columns=["\x1b[2J", *"abcdefghijk"])
    text = repr(sw.explain(lambda rows: rows.sum(axis=1), frame + np.arange(12, 0, -1), frame))
    assert "\\x1b[2J = 12" in text
    assert "and 2 more" in text


def test_one_row_has_a_frame_and_a_file_of_its_own(tmp_path):
    e = sw.explain(lambda x: x @ [1, 2], np.eye(2), np.zeros((1, 2)))
    e[1].save(tmp_path / "row")
    assert sw.load(tmp_path / "row").to_frame().equals(e[1:].to_frame().drop(columns="row"))


def test_a_wrong_index_says_what_would_do():
    e = sw.explain(lambda x: x @ [1, 2], np.eye(2), np.zeros((1, 2)))
    with pytest.raises(IndexError, match="no row 2: the result has 2 rows"):
        e[2]
    with pytest.raises(TypeError, match="a number or a slice, not 'x0'"):
        e["x0"]


def test_a_price_is_printed_in_full():
    e = sw.explain(lambda x: 1_500_000 + x[:, 0], np.array([76_543.0]), np.zeros((1, 1)))
    assert "1,576,543 (base value 1,500,000)" in repr(e)
