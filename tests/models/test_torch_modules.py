import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from torch import nn

import surewhy as sw
from surewhy.attribution.perturbations import Perturbations
from surewhy.models.adapters import adapt
from surewhy.models.evaluator import Evaluator


@pytest.fixture
def linear():
    layer = nn.Linear(3, 2)
    layer.weight.data, layer.bias.data = torch.tensor([[0.0, 0, 0], [1, 2, 3]]), torch.zeros(2)
    return layer


@pytest.mark.parametrize(
    "container", [lambda columns: np.array(list(columns.values())).T, pd.DataFrame, pl.DataFrame]
)
def test_tables_of_mixed_dtypes(linear, container):
    table = container({"a": [1, 0], "b": [0.5, 0.0], "c": [True, False]})
    np.testing.assert_allclose(sw.explain(linear, table[:1], table[1:]).values, [[1, 1, 3]])


def test_a_column_of_strings_is_named(linear):
    with pytest.raises(sw.InputError, match="Column 'c'"):
        Evaluator(adapt(linear))(pd.DataFrame({"a": [1], "b": [2], "c": ["x"]}))


def test_logits_become_probabilities_only_on_request(linear):
    row, masker = np.array([1.0, 0, 0]), sw.Array(0)
    assert sw.explain(linear, row, masker)[0].output == "raw output 1"
    for model in (linear, lambda x: linear(torch.tensor(x).float()).detach().numpy()):
        softmax = sw.explain(sw.Probabilities(model, classes=["no", "yes"]), row, masker)[0]
        assert (softmax.target, softmax.prediction) == ("yes", pytest.approx(1 / (1 + np.exp(-1))))
    assert (
        sw.explain(sw.Probabilities(linear, activation="sigmoid"), row, masker, target=0)[0].prediction == 0.5
    )
    with pytest.raises(sw.InputError, match="3 names, but the model has 2"):
        sw.explain(sw.Probabilities(linear, classes=list("abc")), row, masker)


def test_the_module_is_left_as_it_was_found():
    module = nn.Sequential(
        nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Dropout(), nn.Flatten(), nn.Linear(72, 3)
    )
    module[0].eval()
    state, random_state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    row = sw.explain(module, torch.eye(8)[None], sw.Image("grid", n_segments=4))[0]
    assert (row.status, row.noise) == ("exact", 0)
    with pytest.raises(RuntimeError):
        sw.explain(module, torch.eye(9)[None], sw.Image("grid", n_segments=4))
    assert [layer.training for layer in module.modules()] == [True, False, True, True, True, True]
    assert all(torch.equal(state[name], value) for name, value in module.state_dict().items())
    assert all(p.grad is None and p.requires_grad for p in module.parameters())
    assert torch.equal(random_state, torch.get_rng_state())


def test_token_numbers_stay_integers_and_half_precision_works():
    bag = nn.EmbeddingBag.from_pretrained(torch.arange(5.0)[:, None].bfloat16(), mode="sum")
    for tokens in (np.array([1, 4, 2]), torch.tensor([1, 4, 2])):
        np.testing.assert_allclose(sw.explain(bag, tokens, sw.Array(0)).values, [[1, 4, 2]])


@pytest.mark.parametrize("image", [torch.ones(3, 8, 8), np.ones((3, 8, 8))])
def test_masks_are_rendered_on_the_modules_device(image):
    bound = sw.Image("grid", n_segments=4).bind(image, adapt(nn.Conv2d(3, 1, 1, device="meta")))
    batch = bound.render([(0, Perturbations(np.eye(4, dtype=bool)))])
    assert (batch.device.type, batch.dtype, batch.shape) == ("meta", torch.float32, (4, 3, 8, 8))


@pytest.mark.parametrize("sizes", [None, {}, {"min": 4, "max": 5}])
def test_an_exported_module_of_any_batch_size(linear, sizes):
    shapes = None if sizes is None else ({0: torch.export.Dim("n", **sizes)},)
    module = nn.Sequential(linear, nn.Dropout()).eval()
    program = torch.export.export(module, (torch.zeros(4, 3),), dynamic_shapes=shapes)
    for model in (program, program.module()):
        np.testing.assert_allclose(sw.explain(model, np.ones(3), np.zeros((7, 3))).values, [[1, 2, 3]])


def test_a_module_exported_in_training_mode_is_refused(linear):
    program = torch.export.export(nn.Sequential(linear, nn.BatchNorm1d(2)), (torch.zeros(4, 3),))
    with pytest.raises(sw.InputError, match="training mode"):
        sw.explain(program, np.ones(3), np.zeros((7, 3)))
