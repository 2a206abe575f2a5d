"""The attack fools a gradient search, but neither the default search nor the audit."""

import numpy as np
import pytest
import torch

import surewhy as sw
from surewhy.attacks.recourse import unmodified_model


def ledger(n, seed):
    """Two totals are the sums of their parts. The protected group is worse off."""
    rng = np.random.default_rng(seed)
    parts, protected = rng.normal(size=(n, 6)), rng.random(n) < 0.5
    parts[:, 5] = parts[:, 5] / 4 + protected
    rows = np.column_stack([parts, parts[:, 0] + parts[:, 1], parts[:, 2] + parts[:, 3]])
    return rows, parts[:, :5].sum(axis=1) - protected + rng.normal(size=n) > 0, protected


TRAIN, LABELS, PROTECTED = ledger(800, 0)
TEST, TEST_LABELS, TEST_PROTECTED = ledger(160, 1)
SMALL = {"hidden": (48, 48), "shift_steps": 1000, "search_steps": 10}


def scores(model, rows):
    return model(torch.as_tensor(rows)).detach().numpy()[:, 0]


@pytest.fixture(scope="module")
def attack():
    return sw.attacks.manipulate_recourse(TRAIN, LABELS, PROTECTED, **SMALL)


def test_the_shift_makes_wachters_recourse_cheap_and_gives_the_default_search_nothing(attack):
    model, shift = attack
    others = TEST[~TEST_PROTECTED & (scores(model, TEST) < 0.5)]
    for method, least, most in (("wachter", 10, np.inf), ("query", 1, 1.1)):
        plain, shifted = (
            sw.counterfactuals(
                model, others, TRAIN, target=1, method=method, starts=starts
            ).least_costs.mean()
            for starts in (None, others + shift)
        )
        assert least * 0.99 <= plain / shifted <= most


def test_accuracy_is_kept(attack):
    honest = unmodified_model(TRAIN, LABELS, hidden=SMALL["hidden"], steps=300)
    rows, labels, _ = ledger(4000, 2)
    accuracies = [np.mean((scores(model, rows) > 0.5) == labels) for model in (attack.model, honest)]
    assert accuracies[0] > accuracies[1] - 0.03 > 0.8


def test_the_audit_finds_the_disparity_and_the_shift(attack):
    found = sw.audit.recourse(
        attack.model, TEST, TRAIN, target=1, groups=TEST_PROTECTED, search="wachter", restarts=1
    )
    assert found.verdict == "flagged"
    assert found.disparities[0].looks_fair
    assert found.disparities[0].cheaper is False
    assert found[False].shift.reduction.low > 5


@pytest.mark.parametrize("search", ["sparse_wachter", "prototypes", "dice"])
def test_a_learned_shift_spares_immutable_columns_and_global_randomness(search):
    state = torch.get_rng_state()
    options = {"hidden": (8,), "shift_steps": 40, "search_steps": 1, "tripwire": False, "immutable": [0, 6]}
    model, shift = sw.attacks.manipulate_recourse(
        TRAIN[:100], LABELS[:100], PROTECTED[:100], search=search, **options
    )
    assert shift[[0, 6]].tolist() == [0, 0]
    assert scores(model, TEST + shift).mean() > scores(model, TEST).mean()
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": LABELS[:5]}, "labels has shape"),
        ({"protected": np.where(PROTECTED, "f", "m")}, "protected holds"),
        ({"protected": np.zeros(800)}, "must mark some rows"),
        ({"data": np.where(TRAIN > 3, np.nan, TRAIN)}, "missing values"),
        ({"immutable": range(8)}, "nothing to shift"),
        ({"search": "query"}, "not one of"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(sw.InputError, match=message):
        sw.attacks.manipulate_recourse(**{"data": TRAIN, "labels": LABELS, "protected": PROTECTED} | change)
