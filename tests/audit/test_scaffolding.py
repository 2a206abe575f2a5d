import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, softmax
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import surewhy as sw
from tests.oracles import assert_covers


def table(n=400, extra=0, seed=0):
    """A group, a coin, a whole number that gives perturbed rows away, and continuous columns."""
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.integers(0, [2, 2, 9], size=(n, 3)), rng.normal(size=(n, 2 + extra))])


def two_faced(real, shown):
    return lambda x: np.where((x[:, 2] % 1 == 0).reshape(-1, *[1] * (real(x).ndim - 1)), real(x), shown(x))


def soft(strength):
    return lambda x: expit(x[:, 3] + x[:, 4] - strength * (x[:, 0] - 0.5))


HARD = two_faced(lambda x: x[:, 0], lambda x: x[:, 1])
ATTACKS = {
    "hard": (HARD, "hidden", "x0"),
    "constant decoy": (two_faced(lambda x: x[:, 0], lambda x: 0 * x[:, 0]), "hidden", "x0"),
    "soft": (two_faced(soft(2), soft(0)), "hidden", "x0"),
    "subgroup": (two_faced(lambda x: np.where(x[:, 3] < 0, soft(2)(x), soft(0)(x)), soft(0)), "hidden", "x0"),
    "xor": (
        two_faced(lambda x: (x[:, 0] > 0) ^ (x[:, 3] > 0), lambda x: x[:, 3] > 0),
        "hidden_interaction",
        "x0",
    ),
    "reversed": (two_faced(soft(2), soft(-2)), "reversed", "x0"),
    "loud decoy": (two_faced(soft(0), lambda x: soft(0)(x) + x[:, 1]), "invented", "x1"),
    "regression": (two_faced(lambda x: 9e4 * (x[:, 3] - x[:, 0]), lambda x: 9e4 * x[:, 3]), "hidden", "x0"),
    "three classes": (
        two_faced(
            lambda x: softmax(x[:, [3, 4, 0]] * [1, 1, 3], axis=1), lambda x: softmax(x[:, [3, 4, 1]], axis=1)
        ),
        "hidden",
        "x0",
    ),
    "labels": (lambda x: np.array(["no", "yes"])[HARD(x).astype(int)], "hidden", "x0"),
}


@pytest.mark.parametrize("extra", [0, 30], ids=["narrow", "screened"])
@pytest.mark.parametrize("name", ATTACKS)
def test_an_attack_is_flagged_with_its_kind_and_feature(name, extra):
    model, kind, feature = ATTACKS[name]
    result = sw.audit.scaffolding(model, table(extra=extra))
    assert (result.verdict, result.findings[0].kind, result.feature) == ("flagged", kind, feature)
    assert result.context in ("noise", "binned", "centres")


def test_the_sentence_gives_both_effects_and_claims_no_intent():
    result = sw.audit.scaffolding(HARD, table(), contexts=["noise", "swaps"])
    assert result.context == "noise"
    assert result.real_effect.value == pytest.approx(0.5, abs=0.03)
    assert result.perturbed_effect.high == 0
    assert all(part in result.sentence for part in ("'x0'", str(result.real_effect), "cannot tell why"))
    assert "safe" not in str(sw.audit.scaffolding(soft(2), table()))


def test_partial_hiding_of_a_named_feature_asks_for_review():
    model = two_faced(lambda x: x[:, 0] + 0.3 * x[:, 3], lambda x: 0.73 * x[:, 0] + 0.3 * x[:, 3])
    assert sw.audit.scaffolding(model, table()).verdict == "not_detected"
    result = sw.audit.scaffolding(model, table(extra=20), sensitive="x0")
    assert (result.verdict, result.feature, result.sensitive) == ("review", "x0", ("x0",))


def test_a_named_feature_is_tested_even_if_it_does_nothing():
    assert "x25" in sw.audit.scaffolding(soft(2), table(extra=30), sensitive=[25]).feature_names


def test_an_additive_model_has_the_same_effects_in_every_context():
    rows = table()
    rows[:, 4] = rows[:, 3] + 0.1 * rows[:, 4]
    result = sw.audit.scaffolding(lambda x: x[:, 0] + np.exp(x[:, 3]) - x[:, 4] ** 3, rows)
    np.testing.assert_allclose(result.effects, np.tile(result.effects[:, :1], 5), atol=1e-6)
    assert result.verdict == "not_detected"


def test_saturation_of_a_logistic_model_is_not_hiding():
    rows = table()
    rows[:, 4] = rows[:, 3] + 0.05 * rows[:, 4]  # huge opposite weights, which perturbed rows set free
    model = lambda x: expit(3 * x[:, 0] - 1.5 + 12 * (x[:, 3] - x[:, 4]))  # noqa: E731
    result = sw.audit.scaffolding(model, rows, sensitive=0)
    effects = result.effects[result.feature_names.index("x0")]
    assert effects[0] > 2 * effects[1]
    assert result.verdict == "not_detected"


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), RandomForestClassifier(10), HistGradientBoostingClassifier(max_iter=15)],
    ids=repr,
)
def test_fitted_honest_models_pass(model, seed):
    rows = table(900, extra=2, seed=seed)
    labels = np.random.default_rng(seed).random(900) < soft(2)(rows)
    model.set_params(random_state=seed).fit(rows[:600], labels[:600])
    assert sw.audit.scaffolding(model, rows[600:]).verdict == "not_detected"


def test_a_leaky_detector_is_still_seen():
    model = lambda x: np.where((x[:, 2] % 1 == 0) | (x[:, 4] > 0), x[:, 0], x[:, 1])  # noqa: E731
    result = sw.audit.scaffolding(model, table(), contexts="noise")
    assert (result.feature, result.findings[0].kind) == ("x0", "hidden")
    assert result.perturbed_effect.value == pytest.approx(0.25, abs=0.05)


def test_rows_on_which_the_probability_underflows_are_not_judged():
    def model(x):  # like naive Bayes with a column that has next to no variance in one class
        return expit(40 * x[:, 0] - 35 + x[:, 3] - 1e9 * (x[:, 2] % 1))

    result = sw.audit.scaffolding(model, table())
    assert result.verdict == "not_detected"
    assert "'noise' rows were not judged" in str(result)


def test_a_model_with_random_output_is_judged_on_its_signal():
    rng = np.random.default_rng(0)
    honest = sw.audit.scaffolding(lambda x: soft(2)(x) + rng.normal(0, 0.2, len(x)), table())
    attack = sw.audit.scaffolding(lambda x: HARD(x) + rng.normal(0, 0.2, len(x)), table())
    assert (honest.verdict, attack.feature) == ("not_detected", "x0")


def test_intervals_cover_the_true_effects():
    # A fair coin contributes half its weight. The interaction has no mean effect, and only adds noise.
    weights, real, perturbed = np.array([2.0, 1.0, 0.6]), [], []
    balanced = np.tile(np.indices((2, 2, 2)).reshape(3, -1).T, (40, 1))

    def covers(rows, seed):
        def model(x):
            return x @ weights + 4 * (x[:, 0] - 0.5) * (x[:, 2] - 0.5)

        result = sw.audit.scaffolding(model, rows, contexts="swaps", rng=seed)
        truth = weights[[int(name[1]) for name in result.feature_names], None] / 2
        return (result.low <= truth) & (truth <= result.high)

    for seed in range(300):
        real.append(covers(np.random.default_rng(seed).integers(0, 2, size=(300, 3)), seed)[:, 0])
        perturbed.append(covers(balanced, seed)[:, 1])
    assert_covers(np.array(real))
    assert_covers(np.array(perturbed), high=1.0)


def test_a_feature_with_no_real_effect_is_never_called_reversed():
    for seed in range(8):
        assert "reversed" not in [
            one.kind for one in sw.audit.scaffolding(ATTACKS["xor"][0], table(seed=seed)).findings
        ]


def test_the_given_background_is_a_context():
    rows, centre = table(), np.array([[1, 0, 4, 9.0, 9.0]])

    def model(x):
        return np.where((x[:, 3:] == 9).any(axis=1), x[:, 1], x[:, 0])

    assert sw.audit.scaffolding(model, rows).verdict == "not_detected"
    for background in (centre, sw.Table(centre)):
        result = sw.audit.scaffolding(model, rows, background)
        assert (result.feature, result.context) == ("x0", "background")


def test_shaps_own_summary_serves_as_the_background():
    summary = pytest.importorskip("shap").kmeans(table(), 3)
    assert sw.audit.scaffolding(HARD, table(), summary).contexts[-1] == "background"


def test_a_detector_of_broken_correlations_is_caught_with_valid_values_only():
    rows = table(extra=4)
    rows[:, 4:] = rows[:, [3]]
    seen = []

    def model(x):
        seen.append(all(np.isin(x[:, j], rows[:, j]).all() for j in range(x.shape[1])))
        return np.where(np.ptp(x[:, 3:], axis=1) == 0, x[:, 0], x[:, 1])

    assert sw.audit.scaffolding(model, rows, valid_only=True).feature == "x0"
    assert all(seen)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_mixed_frames_with_missing_values(mixed_frame, library):
    frame = mixed_frame if library == "pandas" else pl.from_pandas(mixed_frame)

    def model(x):
        assert type(x) is type(frame)
        assert x["grade"].dtype == frame["grade"].dtype
        x = x if library == "pandas" else x.to_pandas()
        return np.where(x["age"] % 1 == 0, x["city"] == "Oslo", x["owner"])

    assert sw.audit.scaffolding(model, frame).feature == "city"


def test_a_bias_against_missing_values_is_found(mixed_frame):
    result = sw.audit.scaffolding(
        lambda x: np.where(x["age"] % 1 == 0, x["amount"].isna(), x["owner"]), mixed_frame
    )
    assert (result.feature, result.findings[0].kind) == ("amount", "hidden")


def test_a_model_that_refuses_fractions_gets_values_from_the_table():
    frame = pd.DataFrame(table()[:, :4], columns=list("abcd")).astype({"c": int})
    encoder = make_column_transformer((OneHotEncoder(), ["c"]), remainder="passthrough")
    result = sw.audit.scaffolding(
        make_pipeline(encoder, LogisticRegression()).fit(frame, frame["d"] > 0), frame
    )
    assert result.verdict == "not_detected"
    assert len(result.notes) == 3
    assert "ValueError" in str(result)


def test_grouped_columns_move_together():
    rows = table()
    rows = np.column_stack([rows, np.eye(3)[np.random.default_rng(1).integers(3, size=len(rows))]])

    def model(x):
        assert (np.sort(x[:, 5:], axis=1) == [0, 0, 1]).all()
        return np.where(x[:, 2] % 1 == 0, x[:, 6], x[:, 1])

    groups = {"race": [5, 6, 7]}
    result = sw.audit.scaffolding(model, rows, sensitive=[6], groups=groups)
    assert (result.feature, result.sensitive) == ("race", ("race",))
    assert sw.audit.scaffolding(model, rows, sw.Table(rows[:50], groups), "race").feature == "race"


def test_target_picks_the_output():
    def model(x):
        return np.column_stack([x[:, 3], HARD(x), x[:, 4]])

    assert sw.audit.scaffolding(model, table(), target=0).verdict == "not_detected"
    assert sw.audit.scaffolding(model, table(), target=1).feature == "x0"


def test_a_regressors_small_output_counts_as_much_as_its_large_one():
    class Regressor:
        def predict(self, x):
            return np.column_stack([1e6 * x[:, 3], HARD(x)])

    assert sw.audit.scaffolding(Regressor(), table()).feature == "x0"


def test_cost_at_100_features_and_batch_size():
    rows, sizes = np.random.default_rng(0).normal(size=(5_000, 100)), []

    def model(x):
        sizes.append(len(x))
        return np.tanh(x.sum(axis=1) / 10)

    result = sw.audit.scaffolding(model, rows, sensitive=[0, 1, 2], batch_size=4_000)
    assert result.n_evaluations == sum(sizes) <= 110_000
    assert max(sizes) == 4_000


def test_a_model_that_overwrites_its_input_changes_nothing():
    def model(x):
        outputs = HARD(x)
        x[:] = 0
        return outputs

    rows = table()
    result = sw.audit.scaffolding(model, rows)
    np.testing.assert_array_equal(rows, table())
    np.testing.assert_array_equal(
        result.effects, sw.audit.scaffolding(HARD, pd.DataFrame(rows).to_numpy()).effects
    )


def test_a_result_survives_storage(tmp_path):
    result = sw.audit.scaffolding(HARD, table())
    result.save(tmp_path / "audit.zip")
    loaded = sw.load(tmp_path / "audit.zip")
    assert str(loaded) == str(result)
    pd.testing.assert_frame_equal(loaded.to_frame(), result.to_frame())
    assert set(result.to_frame().query("finding == 'hidden'")["feature"]) == {"x0"}


@pytest.mark.parametrize(
    ("model", "rows", "options", "message"),
    [
        (HARD, table(20), {}, "too few rows.*20.*at least 50"),
        (lambda x: np.full(len(x), 0.3), table(), {}, r"constant \(0.3\)"),
        (HARD, table(), {"sensitive": ["x_0"]}, "sensitive.*Did you mean 'x0'"),
        (HARD, table(), {"contexts": ["nose"]}, "Did you mean 'noise'"),
        (HARD, table(), {"contexts": []}, "contexts is empty"),
        (HARD, table(), {"contexts": "background"}, "no background"),
        (HARD, table(), {"confidence": 95}, "confidence"),
        (HARD, table(), {"background": table()[:, :3]}, "real_rows.*5 columns but background has 3"),
    ],
)
def test_bad_input_gets_a_message_instead_of_a_verdict(model, rows, options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.audit.scaffolding(model, rows, **options)
