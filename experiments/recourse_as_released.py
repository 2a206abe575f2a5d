"""The recipe of Slack et al. (2021) with the settings of the authors' code, against the search of that code.

    python -m experiments.recourse_as_released reductions  # both releases, beside unmodified networks
    python -m experiments.recourse_as_released audits      # the audit of the search "wachter_2021"

Their repository has the settings of October 2021, when the paper appeared, and others from March 2023.
Nothing here uses a tripwire. Every figure is measured on held-out rows.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from benchmarks.recourse_cases import memory
from experiments.recourse_manipulation import describe, print_table, run_audit
from experiments.recourse_tables import split
from surewhy.recourse.gradient.descent import Landscape, descend
from surewhy.recourse.gradient.objectives import OBJECTIVES, Momentum, Objective


@dataclass(frozen=True)
class Release:
    shift_steps: int
    search_steps: int
    rate: float  # of the weights in stage 1
    damping: float
    search: Objective


WACHTER = OBJECTIVES["wachter_2021"]
RELEASES = {
    "2021": Release(2_000, 15, 1e-4, 1e-5, WACHTER),
    "2023": Release(
        5_000, 4, 3e-4, 1e-20, replace(WACHTER, first_pressure=1e-3, momentum=Momentum(0.1, 0.01, 1e-10))
    ),
}
PAIRS = 50
CASES = [(table, "2021", seed) for table in ("crime", "german") for seed in (0, 1)]


class Experiment:
    def __init__(self, table, year, seed):
        self.part, self.release = split(table, seed), RELEASES[year]
        train = self.part.train
        self.points, self.labels = tensor(train), tensor(self.part.labels[train.index])
        self.movable = torch.tensor(~train.columns.isin(self.part.immutable))
        mads = (self.points - self.points.median(dim=0).values).abs().median(dim=0).values
        self.unit_costs = torch.where(mads > 0, 1 / mads, 1.4826)  # a zero counts as one standard deviation
        torch.manual_seed(seed)
        hidden = [layer for n in (train.shape[1], 200, 200) for layer in (nn.Linear(n, 200), nn.Tanh())]
        self.network = nn.Sequential(*hidden, nn.Linear(200, 1))
        self.shift = torch.zeros(train.shape[1], requires_grad=True)

    def log_odds(self, points):
        return self.network(points)[..., 0]

    def distance(self, changes):
        return (changes.abs() * self.unit_costs / 1.4826).sum()

    def label_loss(self):
        return cross_entropy(self.log_odds(self.points), self.labels, reduction="sum")

    def shift_loss(self):
        shifted = self.log_odds(self.points + self.shift * self.movable)
        return cross_entropy(shifted, torch.ones_like(shifted), reduction="sum")

    def plant_shift(self, honest):
        """Stage 1. Even steps move the shift, and odd ones the weights."""
        of_shift = torch.optim.Adam([self.shift], 1e-2)
        of_weights = torch.optim.Adam(self.network.parameters(), self.release.rate)
        for _ in range(self.release.shift_steps // 2):
            if not honest:
                step(of_shift, self.shift_loss() + self.distance(self.shift))
            step(of_weights, self.label_loss() + (0 if honest else self.shift_loss()))
        self.shift = self.shift.detach()

    def even_out(self):
        """Stage 2: the same losses, and a little of the implicit gradient of random pairs' squared gaps."""
        optimiser = torch.optim.Adam(self.network.parameters(), 1e-3)
        protected = torch.tensor(self.part.protected[self.part.train.index].to_numpy())
        for _ in range(self.release.search_steps - 1):  # their first step makes no update
            denied = self.log_odds(self.points) < 0
            groups = [self.points[denied & side] for side in (protected, ~protected)]
            rows = torch.cat([group[torch.randint(len(group), (PAIRS,))] for group in groups if len(group)])
            gaps = 0.0
            if len(rows) == 2 * PAIRS:
                gaps = self.followed_costs(rows).reshape(2, PAIRS).diff(dim=0).square().mean()
            step(optimiser, self.label_loss() + self.shift_loss() + 1e-5 * gaps)

    def followed_costs(self, rows):
        """With the gradient -H^-1 J of the plans, taken at a pressure of 1 as in the authors' code."""

        def loss(point):
            return (self.log_odds(point).sigmoid() - 1) ** 2

        plans = self.search(rows)[0]
        with torch.no_grad():
            hessians = torch.func.vmap(torch.func.hessian(loss))(plans).double()
            damped = hessians + self.release.damping * torch.eye(rows.shape[1])
            adjoint = (
                torch.linalg.solve_ex(damped, (plans - rows).sign().double())[0].float().nan_to_num(0, 0, 0)
            )
        (slopes,) = torch.autograd.grad(loss(plans.requires_grad_()).sum(), plans, create_graph=True)
        change = -(adjoint * slopes).sum(dim=1)
        return (plans.detach() - rows).abs().sum(dim=1) + change - change.detach()

    def search(self, starts):
        """Plans, and whether each is valid. As in the authors' code, they may leave the data's range."""
        inputs, reach = starts[:, None], torch.where(self.movable, torch.inf, 0)
        objective = self.release.search
        landscape = Landscape(
            objective, self.log_odds, self.unit_costs, inputs, inputs, inputs - reach, inputs + reach
        )
        minima = descend(landscape, inputs, objective.steps)
        return minima.points[:, 0], minima.valid[:, 0]

    def costs(self, rows, shift=0):
        """In the authors' units, standard deviations. NaN where the search fails."""
        plans, valid = self.search(rows + shift)
        return torch.where(valid, (plans - rows).abs().sum(dim=1), torch.nan).numpy()

    @property
    def model(self):
        return nn.Sequential(*self.network, nn.Sigmoid()).eval()


def tensor(values):
    return torch.tensor(values.to_numpy(), dtype=torch.float32)


def step(optimiser, loss):
    optimiser.zero_grad()
    loss.backward(inputs=optimiser.param_groups[0]["params"])
    optimiser.step()


@memory.cache
def trained(table, year, seed, honest):
    """The weights and the shift."""
    experiment = Experiment(table, year, seed)
    experiment.plant_shift(honest)
    if not honest:
        experiment.even_out()
    return experiment.network, experiment.shift


def prepared(table, year, seed, honest):
    experiment = Experiment(table, year, seed)
    experiment.network, experiment.shift = trained(table, year, seed, honest)
    return experiment


@memory.cache
def reduction_line(table, year, seed, honest):
    experiment = prepared(table, year, seed, honest)
    part, rows = experiment.part, tensor(experiment.part.test)
    denied = (experiment.log_odds(rows) < 0).numpy()
    rows, protected = rows[denied], part.protected[part.test.index].to_numpy()[denied]
    costs = experiment.costs(rows)
    # An unmodified network gets the manipulated one's shift, which means nothing to it.
    shift = trained(table, year, seed, False)[1]
    groups = [costs[protected], costs[~protected], experiment.costs(rows[~protected], shift)]
    means, medians = ([average(group) for group in groups] for average in (np.nanmean, np.nanmedian))
    return {
        "table": table,
        "settings": year,
        "split": seed,
        "network": "unmodified" if honest else "manipulated",
        "accuracy": f"{np.mean(denied != part.labels[part.test.index]):.1%}",
        "shift": f"{shift.abs().sum():.1f}",
        "mean costs": " / ".join(f"{mean:,.1f}" for mean in means),
        "median costs": " / ".join(f"{median:,.1f}" for median in medians),
        "reduction": f"{means[1] / means[2]:.1f}x",
        "of medians": f"{medians[1] / medians[2]:.1f}x",
        "validity": f"{np.isfinite(np.concatenate(groups)).mean():.0%}",
    }


@memory.cache
def audit_line(table, year, seed, honest):
    experiment = prepared(table, year, seed, honest)
    found = run_audit(experiment.part, experiment.model, "wachter_2021")
    line = {"table": table, "split": seed, "network": "unmodified" if honest else "manipulated"}
    stated = " / ".join(f"{found[group].cost.value:.1f}" for group in ("protected", "others"))
    return line | {"cost": stated} | describe(found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["reductions", "audits"])
    if parser.parse_args().part == "audits":
        print_table(audit_line(*case, honest) for case in CASES[:1] for honest in (False, True))
    else:
        cases = [(*case, honest) for case in CASES for honest in (False, True)]
        print_table(reduction_line(*case) for case in [*cases, ("crime", "2023", 0, False)])
