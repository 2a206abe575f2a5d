from functools import cache

import numpy as np
import pandas as pd
import pytest

import surewhy as sw
from tests.oracles import assert_covers

NAMES = list("abcd")
OLD, NEW = np.array([3, 2, 1, 0.5]), np.array([3, 0.5, 2, 0.5])
PEOPLE = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 4)), columns=NAMES)
ZERO, DECISION = PEOPLE[:1] * 0, sw.Decision(at_least=0)


def linear(weights):
    return lambda rows: rows[NAMES[: len(weights)]].to_numpy() @ weights


@cache
def results():
    return tuple(sw.explain(linear(weights), PEOPLE, ZERO) for weights in (OLD, NEW))


def true_weights(weights):
    sizes = np.abs(PEOPLE * weights).sum()
    return sizes / sizes.sum()


@pytest.mark.parametrize("paired", [True, False])
def test_changes_of_weight_cover_the_exact_ones(paired):
    rng, (old, new), covered = np.random.default_rng(1), results(), []
    truth = true_weights(NEW) - true_weights(OLD)
    for _ in range(200):
        first, second = rng.integers(600, size=(2, 60))
        found = sw.compare(old[first], new[first if paired else second])
        assert (found.n_shared == 60) == paired
        covered.append([found[name].change.low <= truth[name] <= found[name].change.high for name in NAMES])
    assert_covers(covered)


def test_whose_reasons_change():
    found = sw.compare(*results(), k=2, decision=DECISION, names=("champion", "challenger"))
    pushes = [-(PEOPLE * weights) for weights in (OLD, NEW)]
    adverse = [one.sum(axis=1) > 0 for one in pushes]
    both, leaders = adverse[0] & adverse[1], [one.idxmax(axis=1) for one in pushes]
    assert set(found.changed[:2]) == {"b", "c"} and "in champion" in found.sentence
    assert found.outcome_changed.value == pytest.approx((adverse[0] != adverse[1]).mean())
    assert found.first_reason_changed.value == pytest.approx((leaders[0] != leaders[1])[both].mean())
    table = found.rows_frame().set_index("id")
    assert set(table.index) >= set(
        PEOPLE.index[(adverse[0] != adverse[1]) | (both & (leaders[0] != leaders[1]))]
    )
    assert (
        table["sure"].all()
        and table["reasons_a"].str[:1].to_dict().items()
        >= leaders[0][table.index][adverse[0]].to_dict().items()
    )


def test_letters_give_the_same_changes_as_explanations():
    letters = [
        sw.reasons(linear(weights), PEOPLE[:40], ZERO, decision=DECISION, k=2) for weights in (OLD, NEW)
    ]
    expected = sw.compare(*(one[:40] for one in results()), k=2, decision=DECISION)
    pd.testing.assert_frame_equal(sw.compare(*letters).rows_frame(), expected.rows_frame())


def test_sampling_noise_is_no_change():
    """At this level, a false alarm among these rows and features has a chance of under 1%."""
    rows = np.random.default_rng(0).normal(size=(60, 12))
    a, b = (
        sw.explain(lambda x: np.tanh(x[:, :9].sum(axis=1)), rows[:20], rows, budget=300, rng=seed)
        for seed in (0, 1)
    )
    found = sw.compare(a, b, confidence=0.9999)
    assert found.changes and not found.changed and not any(row.sure for row in found.changes)
    assert found.reasons_changed.low == 0 < found.reasons_changed.value


def test_rows_are_paired_by_id_but_not_by_a_mere_count():
    named = PEOPLE[:30].set_axis([f"A{i}" for i in range(30)])
    model = linear(OLD)
    assert (
        sw.compare(sw.explain(model, named, ZERO), sw.explain(model, named[:9:-1] + 1, ZERO)).n_shared == 20
    )
    cohorts = [
        sw.explain(model, rows.reset_index(drop=True), ZERO)
        for rows in (PEOPLE[:80], PEOPLE[80:160] * [1, 1, 4, 1])
    ]
    found = sw.compare(*cohorts)
    assert (found.n_shared, found.feature, found.reasons_changed) == (0, "c", None)


def test_a_dropped_or_reversed_feature_and_another_scale():
    found = sw.compare(
        results()[0][:50], sw.explain(linear(np.array([30, -20, 10])), PEOPLE.iloc[:50, :3], ZERO.iloc[:, :3])
    )
    assert found["d"].weights[1].high == 0 and "'b' is reversed" in found.sentence and found.n_shared == 50


def test_bad_input():
    old = results()[0]
    text = sw.explain(lambda texts: list(map(len, texts)), ["a b", "c d"])
    letters = sw.reasons(linear(OLD), PEOPLE[:9], ZERO, decision=DECISION)
    for other, message in (
        (old.values, "b must be a result"),
        (old[:1], "two rows"),
        (text, "Only tables"),
        (letters, "one kind"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            sw.compare(old, other)
