"""The four gradient searches and the derivative of their answers."""

import numpy as np
import pandas as pd
import pytest
import torch

import surewhy as sw
from surewhy.models.probabilities import Probabilities
from surewhy.recourse.gradient.descent import Landscape, descend, implicit_change
from surewhy.recourse.gradient.objectives import OBJECTIVES, GradientSearch

DATA = np.random.default_rng(0).normal(size=(200, 4)) * [1, 10, 1, 0.1]
WEIGHTS = np.array([2.0, -0.1, 0.5, 3.0])
DENIED = DATA[DATA @ WEIGHTS < -0.5][:5]


def linear(*after, outputs=1):
    layer = torch.nn.Linear(4, outputs, bias=False)
    layer.weight.data[:] = 0
    layer.weight.data[-1] = torch.tensor(WEIGHTS)
    return torch.nn.Sequential(layer, *after)


def landscape(objective, log_odds, inputs, prototypes=None):
    inputs = inputs[:, None]
    prototypes = inputs if prototypes is None else prototypes[:, None]
    ones = torch.ones(inputs.shape[2], dtype=inputs.dtype)
    return Landscape(OBJECTIVES[objective], log_odds, ones, inputs, prototypes, inputs - 9, inputs + 9)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_plans_are_valid_and_obey_constraints(objective):
    data = pd.DataFrame(DATA, columns=list("abcd")).assign(b=lambda frame: frame["b"].round().astype(int))
    rows = data[data @ WEIGHTS < -0.5][:5]
    limits = sw.Constraints(immutable=["a"], increase_only=["c"], ranges={"d": (-0.5, 0.15), "b": (-80, 80)})
    module = linear(torch.nn.Dropout(0.5), torch.nn.Sigmoid()).train()
    found = sw.counterfactuals(
        module, rows, data, target=1, method=objective, threshold=0.7, constraints=limits
    )
    for (_, row), recourse in zip(rows.iterrows(), found, strict=True):
        plans = recourse.plans
        assert recourse.status == "found"
        assert plans.dtypes.equals(data.dtypes)
        assert (plans @ WEIGHTS >= np.log(0.7 / 0.3) - 1e-5).all()
        assert ((plans["a"] == row["a"]) & (plans["c"] >= row["c"]) & (plans["d"] <= 0.15)).all()
    assert module.training
    assert module[0].weight.grad is None


@pytest.mark.parametrize(
    "model",
    [
        linear(torch.nn.Sigmoid()),
        linear(torch.nn.Softmax(1), outputs=2),
        linear(outputs=2),
        Probabilities(linear()),
        Probabilities(linear(), classes=["no", "yes"]),
    ],
)
def test_wachter_moves_only_the_steepest_column_of_a_linear_model(model):
    for recourse in sw.counterfactuals(
        model, DENIED, DATA, target=1, method="wachter", constraints=sw.Constraints(ranges={0: (-9, 9)})
    ):
        assert [change.feature for change in recourse.changes[0]] == ["x0"]
        assert recourse.plans[0] @ WEIGHTS >= 0


def test_costs_are_measured_from_the_row_and_not_from_the_start():
    start = DENIED[:1] * [0, 1, 1, 1] + [2.0, 0, 0, 0]
    recourse = sw.counterfactuals(
        linear(torch.nn.Sigmoid()), DENIED[:1], DATA, target=1, method="wachter", starts=start
    )[0]
    np.testing.assert_allclose(recourse.plans, start, atol=1e-3)
    assert recourse.changes[0][0].before == DENIED[0, 0]


def test_noisy_starts_depend_on_the_row_alone_and_budgets_hold():
    model, search = linear(torch.nn.Sigmoid()).double(), GradientSearch("sparse_wachter", noise=1.0)
    whole, alone = (
        sw.counterfactuals(model, rows, DATA, target=1, method=search) for rows in (DENIED, DENIED[3])
    )
    np.testing.assert_array_equal(whole[3].plans, alone[0].plans)
    capped = sw.counterfactuals(
        model, DENIED, DATA, target=1, method=search, count=1, constraints=sw.Constraints(budget=70)
    )
    assert max(row.n_evaluations for row in capped) <= 70 < whole[3].n_evaluations


def test_the_proximal_step_with_a_prototype_is_the_exact_minimiser():
    points, inputs, prototypes = torch.randn(3, 50, 1, generator=torch.Generator().manual_seed(0)).double()
    settled = landscape("prototypes", None, inputs, prototypes).settle(points[:, None], torch.tensor(0.4))
    grid = torch.linspace(-4, 4, 8001).double()
    values = (grid - points) ** 2 / 0.8 + (grid - inputs).abs() + 0.1 * (grid - prototypes).abs()
    torch.testing.assert_close(settled.flatten(), grid[values.argmin(dim=1)], atol=1e-3, rtol=0)


def test_dice_spreads_its_candidates():
    inputs, jitter = (
        torch.full((1, 4), -0.5),
        0.01 * torch.randn(1, 4, 4, generator=torch.Generator().manual_seed(0)),
    )
    points = descend(landscape("dice", lambda x: x.sum(dim=1), inputs), inputs + jitter, 300).points[0]
    assert torch.pdist(points, p=1).min() > 1


def test_the_authors_optimiser_takes_the_steps_of_torchs_sgd():
    """Each round restarts from the row, and stops once the objective moves by under 0.01."""
    inputs = torch.tensor([[[-1.0, -0.5]], [[-0.2, 0.1]]], dtype=torch.float64)

    def log_odds(points):
        return points @ torch.tensor([2.0, 1.0], dtype=torch.float64)

    def by_hand(row):
        for pressure in 2.0 ** np.arange(41):
            point, last = row.clone().requires_grad_(), np.inf
            optimiser = torch.optim.SGD([point], 0.01, momentum=0.9)
            for _ in range(999):
                optimiser.zero_grad()
                loss = pressure * (log_odds(point).sigmoid() - 1) ** 2 + (point - row).abs().sum() / 1.4826
                loss.backward()
                optimiser.step()
                if abs(last - (last := loss.item())) < 0.01:
                    break
            if log_odds(point) > 0:
                return point.detach()
        raise AssertionError

    ground = Landscape(
        OBJECTIVES["wachter_2021"], log_odds, torch.ones(2), inputs, inputs, inputs - 99, inputs + 99
    )
    found = descend(ground, inputs, 1_000).points[:, 0]
    np.testing.assert_allclose(found, torch.stack([by_hand(row) for row in inputs[:, 0]]), atol=1e-6)


@pytest.mark.parametrize("objective", ["wachter", "sparse_wachter"])
def test_the_implicit_gradient_matches_finite_differences(objective, monkeypatch):
    monkeypatch.setattr("surewhy.recourse.gradient.descent._STATIONARY", 1e-7)
    inputs = torch.tensor([[-1.0, -0.5, 0.0]]).double()

    def solve(weights):
        terrain = landscape(objective, lambda x: torch.tanh(x / 2) @ weights, inputs)
        return terrain, descend(terrain, terrain.inputs.clone(), 2000)

    weights = torch.tensor([6.0, 5.5, 0.1], dtype=torch.float64, requires_grad=True)
    terrain, minima = solve(weights)
    moves = minima.points - inputs
    (gradient,) = torch.autograd.grad(implicit_change(terrain, minima, moves.sign(), 1e-9).sum(), weights)
    for j, nudge in enumerate(0.01 * torch.eye(3)):
        ends = [solve(weights.detach() + sign * nudge)[1] for sign in (1, -1)]
        assert ends[0].pressure == ends[1].pressure
        slope = ((ends[0].points - inputs).abs().sum() - (ends[1].points - inputs).abs().sum()) / 0.02
        assert gradient[j].item() == pytest.approx(slope.item(), abs=3e-3)
    assert gradient.abs().max() > 0.02
