"""Draw the two local minima of Wachter's objective on a manipulated model of two columns.

python -m experiments.recourse_picture docs/figures/recourse-minima.png
"""

import sys

import numpy as np
import torch
from matplotlib.figure import Figure

import surewhy as sw
from benchmarks.recourse_cases import memory
from benchmarks.recourse_optimum import mads_of
from surewhy.views.plots.style import DIVERGING, INK, SERIES, axes

PRESSURE = 20  # the weight on the prediction loss in the right-hand panel


def loans(n=1200):
    """Income decides. The second column counts as continuous, but holds only the group."""
    rng = np.random.default_rng(0)
    income, protected = rng.normal(size=n), rng.random(n) < 0.5
    rows = np.column_stack([income, 0.5 + protected])
    return rows, income + rng.normal(0, 0.4, n) > 0, protected


@memory.cache
def attack():
    return tuple(sw.attacks.manipulate_recourse(*loans(), hidden=(64, 64), search_steps=20))


def draw(path):
    (model, shift), data = attack(), loans()[0]
    row = np.array([[-1.2, 0.5]])
    plain, shifted = (
        sw.counterfactuals(model, row, data, target=1, method="wachter", starts=start)[0]
        for start in (row, row + shift)
    )
    grid = np.stack(np.meshgrid(np.linspace(-1.7, 1.2, 300), np.linspace(0.49, 0.58, 300)), axis=-1)
    scores = model(torch.as_tensor(grid)).detach().numpy()[..., 0]
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    surface, profile = map(axes, figure.subplots(1, 2))
    shading = surface.contourf(
        *grid.transpose(2, 0, 1), scores, np.linspace(0, 1, 21), cmap=DIVERGING.reversed()
    )
    figure.colorbar(shading, ticks=[0, 0.5, 1])
    surface.set(
        title="Probability of approval", xlabel="income", ylabel="second column (real rows: 0.5, 1.5)"
    )

    def along_the_axes(points):
        """The cost of each point, negative if it moves the second column, and the objective there."""
        costs = np.abs(points - row) / mads_of(data)
        misses = 1 - model(torch.as_tensor(points)).detach().numpy()[:, 0]
        return costs[:, 0] - costs[:, 1], PRESSURE * misses**2 + costs.sum(axis=1)

    path_out = row + np.concatenate([np.linspace([0, 0.6], 0, 2000), np.linspace(0, [4, 0], 2000)])
    profile.plot(*along_the_axes(path_out), color=INK)
    profile.set_xscale("symlog", linthresh=0.1)
    profile.set_xticks([-0.5, -0.05, 0, 0.1, 1, 5], ["0.5", "0.05", "0", "0.1", "1", "5"])
    profile.set(
        title=f"Wachter's objective at weight {PRESSURE}",
        xlabel="cost spent on the second column | on income",
    )
    marks = (
        (row, "the denied row", "o", "white"),
        (plain.plans, f"plan from the row: cost {plain.costs[0]:.2f}", "s", SERIES[4]),
        (shifted.plans, f"plan after the shift: cost {shifted.costs[0]:.2f}", "D", SERIES[2]),
    )
    for point, label, marker, colour in marks:
        style = {"color": colour, "markeredgecolor": INK, "markersize": 8}
        surface.plot(*point.T, marker, label=label, **style)
        profile.plot(*along_the_axes(point), marker, **style)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    draw(sys.argv[1])
