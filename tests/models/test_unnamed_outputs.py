"""Several numbers from a function or a module, which may or may not be the scores of classes."""

import numpy as np
import pytest
import torch
from scipy.special import softmax

import surewhy as sw
from surewhy.results.overview import Overview

ROWS = np.array([[1.0, 2, 9], [7, 2, 3], [8, 1, 1]])
ZERO = np.zeros((1, 3))


def test_a_functions_few_outputs_are_all_explained_with_the_largest_first():
    result = sw.explain(lambda x: x, ROWS, ZERO)
    assert [[one.target for one in row] for row in result.by_row] == [[2, 0, 1], [0, 1, 2], [0, 1, 2]]
    np.testing.assert_allclose(result.for_target(1).values, ROWS * [0, 1, 0], atol=1e-12)
    overview = Overview.of(result)
    assert overview.title == "output 2, over 3 rows"
    np.testing.assert_allclose(overview.importance()[0], [0, 0, ROWS[:, 2].mean()], atol=1e-12)


def test_a_module_says_which_output_was_taken_and_why():
    result = sw.explain(torch.nn.Identity(), ROWS, ZERO)
    assert [row.target for row in result] == [2, 0, 0]
    assert "output 2 is the default because it is the largest" in str(result[0])
    assert "second of two" in str(sw.explain(torch.nn.Identity(), ROWS[:, :2], ZERO[:, :2])[1])
    assert "default" not in str(sw.explain(torch.nn.Identity(), ROWS, ZERO, target=1))


def test_different_outputs_are_not_pooled():
    result = sw.explain(torch.nn.Identity(), ROWS, ZERO)
    with pytest.warns(UserWarning, match="different outputs"):
        overview = Overview.of(result)
    assert overview.title == "raw output 0 (explained for 2 of 3 rows)"
    np.testing.assert_allclose(overview.importance()[0], [7.5, 0, 0], atol=1e-12)
    with pytest.raises(sw.InputError, match="different outputs"):
        sw.plot.groups(result, by=["x", "x", "y"])


@pytest.mark.parametrize("model", [sw.Probabilities(torch.nn.Identity()), lambda x: softmax(x, axis=1)])
def test_each_rows_own_class_is_one_output(model):
    result = sw.explain(model, ROWS, ZERO)
    assert (result.targets, result[0].output) == ((2, 0), "probability of class 2")
    assert Overview.of(result).title == "output for each row's own class, over 3 rows"
    with pytest.warns(UserWarning, match="3 of 6 rows"):
        Overview.of(sw.explain(model, ROWS, ZERO, target=target) for target in (1, 2))
