import numpy as np
import pytest
import torch

import surewhy as sw
from tests.oracles import Recorder

SIGNALS = np.arange(1.0, 25).reshape(2, 4, 3)


def total(batch):
    return batch.reshape(len(batch), -1).sum(1)


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_groups_broadcast_over_an_axis(convert):
    by_time = sw.explain(total, convert(SIGNALS), sw.Array(1, groups=[[0], [0], [5], [5]]))
    np.testing.assert_allclose(by_time.values, (SIGNALS - 1).reshape(2, 2, 6).sum(axis=2))
    by_channel = sw.explain(total, convert(SIGNALS), sw.Array(np.zeros(3), groups=["x", "y", "z"]))
    np.testing.assert_allclose(by_channel.values, SIGNALS.sum(axis=1))
    assert by_channel[0].values[by_channel[0].layout.groups].shape == (4, 3)


@pytest.mark.parametrize("inputs", [SIGNALS[0], SIGNALS[:1]])
def test_one_input_or_a_batch_of_one(inputs):
    model = Recorder(total)
    row = sw.explain(model, inputs, sw.Array(np.zeros_like(inputs)))[0]
    np.testing.assert_allclose(row.values, SIGNALS[0].ravel())
    assert (row.conditions[4], model.batches[0].shape[1:]) == ("x[1, 1] = 5", (4, 3))


def test_batch_settles_a_shape_that_reads_both_ways():
    lows = SIGNALS.min(axis=1, keepdims=True)
    each = sw.explain(total, SIGNALS, sw.Array(lows, list("xyz"), batch=True))
    np.testing.assert_allclose(each.values, (SIGNALS - lows).sum(axis=1))
    whole = sw.explain(total, SIGNALS, sw.Array(lows, list("xyz"), batch=False))
    np.testing.assert_allclose(whole.values, [(SIGNALS - lows).sum(axis=(0, 1))])


def test_nothing_is_rounded_to_an_integer():
    np.testing.assert_allclose(sw.explain(total, [0.5, 2.9], sw.Array(0)).values, [[0.5, 2.9]])
    np.testing.assert_allclose(sw.explain(total, [1, 2], sw.Array(0.5)).values, [[0.5, 1.5]])


def test_elements_that_equal_the_baseline_cost_nothing():
    signal = np.zeros(400)
    signal[:7] = 1
    row = sw.explain(lambda x: np.tanh(x.sum(axis=1)), signal, sw.Array(0))[0]
    assert (row.status, row.n_evaluations) == ("exact", 2**7 + 1 + 96)
    np.testing.assert_allclose(row.values, signal * np.tanh(7) / 7)


def test_a_model_may_overwrite_its_input():
    def spoiling(batch):
        sums = total(batch)
        batch[:] = -1
        return sums

    np.testing.assert_allclose(sw.explain(spoiling, SIGNALS, sw.Array(0)).values, SIGNALS.reshape(2, -1))


@pytest.mark.parametrize(
    ("inputs", "masker", "message"),
    [
        (SIGNALS, sw.Array(np.zeros(4)), r"baseline has shape \(4,\)"),
        (SIGNALS, sw.Array(0, groups=[0.5, 1, 2]), "groups holds 0.5"),
        (np.ones((1, 80, 80)), sw.Array(0), "6,400 features"),
        ([[1, 2], [3]], sw.Array(0), "different shapes"),
        ([torch.ones(2, 3), torch.ones(2, 4)], sw.Array(0), "If the model takes several"),
        ({"series": SIGNALS, "static": np.ones((2, 2))}, sw.Array(0), "If the model takes several"),
        ([SIGNALS, np.ones((2, 2))], [SIGNALS, np.ones((2, 2))], "background holds several"),
        (SIGNALS, sw.Array(SIGNALS.mean(1, keepdims=True), list("xyz")), r"one input or 2 of shape \(4, 3\)"),
        (SIGNALS, sw.Array(SIGNALS.mean(0, keepdims=True)), "batch=True"),
        (SIGNALS, sw.Array(np.zeros_like(SIGNALS), list("xyz")), "batch=True"),
        (SIGNALS, sw.Array(0, [[list("xyz")]]), r"groups has shape \(1, 1, 3\)"),
    ],
)
def test_bad_input(inputs, masker, message):
    with pytest.raises(sw.InputError, match=message):
        sw.explain(total, inputs, masker)
