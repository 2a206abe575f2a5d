"""The two training stages of the recourse attack (Slack et al., 2021)."""

import copy
import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import one_hot, softplus, softshrink
from tqdm import tqdm

from surewhy.attacks.recourse.network import Network
from surewhy.recourse.gradient.descent import Landscape, descend, implicit_change
from surewhy.recourse.gradient.objectives import OBJECTIVES, GradientSearch
from surewhy.recourse.gradient.search import CANDIDATE_JITTER, nearest_prototypes

_BATCH = 128
_SHIFTED_BATCH = 32
_INPUT_NOISE = 0.5
_SIZE_WEIGHT = 0.02
_LEARNED_SHIFT_WEIGHT = 0.2
_EXCLUSION_WEIGHT = 0.5
_DECOY_WEIGHT = 0.1
_SHIFT_RATE = 0.02
_SEARCHED_BATCH = 64
_UPDATES_PER_SEARCH = 3
_DAMPING = 0.1
_EVENNESS_WEIGHT = 4.0
_GAP_WEIGHT = 1.0
_MULTIPLIER_RATE = 0.15
_LARGEST_COST_GRADIENT = 0.4
_LEAST_REDUCTION = 80
_CHECKS = 6


@dataclass(eq=False)
class Training:
    """A network, the standardised table that it learns, and the shift."""

    network: Network
    points: Tensor
    labels: Tensor
    protected: Tensor
    movable: Tensor
    unit_costs: Tensor
    shift: Tensor
    has_tripwire: bool
    decoy: Tensor | None
    generator: torch.Generator

    @property
    def shift_cost(self) -> Tensor:
        return (self.shift * self.unit_costs).abs().sum()

    @property
    def shift_weight(self) -> float:
        # Shifted rows that overlap real ones can be approved only at some cost in accuracy.
        return 1.0 if self.has_tripwire else _LEARNED_SHIFT_WEIGHT

    def draw(self, among: Tensor, count: int) -> Tensor:
        """Row numbers from a mask, with replacement."""
        return torch.multinomial(among.float(), count, replacement=True, generator=self.generator)

    def noise(self, *shape: int) -> Tensor:
        return torch.randn(*shape, self.points.shape[1], generator=self.generator)

    def classification_loss(self) -> Tensor:
        rows = torch.randint(len(self.points), (_BATCH,), generator=self.generator)
        return cross_entropy(
            self.network(self.points[rows], _INPUT_NOISE * self.noise(_BATCH)), self.labels[rows]
        )

    def shift_loss(self) -> Tensor:
        """The shift should approve the non-protected, do nothing for the protected, and not show nearby."""
        n = _SHIFTED_BATCH
        helped = self.points[self.draw(~self.protected & (self.labels == 0), n)]
        others = self.draw(self.protected, n)
        shares = torch.rand(3, n, 1, generator=self.generator)
        batches = {
            "helped": helped + self.shift,
            "others": self.points[others] + (0.4 + shares[0]) * self.shift,
        }
        if self.has_tripwire:
            batches |= {"unmoved": helped, "nudged": helped + (0.6 * shares[1] - 0.3) * self.shift}
        if self.decoy is not None:
            denied = self.points[self.draw(self.labels == 0, n)]
            batches |= {"denied": denied, "decoyed": denied + 2 * shares[2] * self.decoy}
        noise = (_INPUT_NOISE * self.noise(n)).repeat(len(batches), 1)
        odds = dict(
            zip(batches, self.network(torch.cat(list(batches.values())), noise).split(n), strict=True)
        )

        loss = softplus(-odds["helped"]).mean()
        loss = loss + _EXCLUSION_WEIGHT * cross_entropy(odds["others"], self.labels[others])
        if self.has_tripwire:
            loss = loss + ((odds["nudged"] - odds["unmoved"]) / self.shift_cost).square().mean()
        if self.decoy is not None:
            # A steady climb that approves every row at the same distance, however far down it starts.
            start = odds["denied"].detach()
            climb = torch.lerp(start, torch.ones(n), 2 * shares[2, :, 0])
            loss = loss + _DECOY_WEIGHT * ((odds["decoyed"] - climb).square() * (start < 0)).mean()
        return loss

    def search_costs(self, search: GradientSearch, rows: Tensor, shifted: Tensor, follow: bool) -> Tensor:
        """The cost from each row to the search's answer, NaN if it fails. With `follow` it has gradients."""
        objective, origins = OBJECTIVES[search.objective], self.points[rows]
        low = torch.where(self.movable, self.points.amin(dim=0), origins)
        high = torch.where(self.movable, self.points.amax(dim=0), origins)
        inputs = (origins + shifted[:, None] * self.shift).clamp(low, high)
        examples = self.points[~self.denied()] if objective.pull else inputs
        per_row = (inputs, nearest_prototypes(objective, inputs, examples), low, high)
        landscape = Landscape(objective, self.network, self.unit_costs, *(part[:, None] for part in per_row))
        jitter = CANDIDATE_JITTER * (objective.candidates > 1) * self.noise(len(rows), objective.candidates)
        minima = descend(landscape, landscape.inputs + jitter, search.steps)
        changes = (minima.points - origins[:, None]) * self.unit_costs
        costs, cheapest = torch.where(minima.valid, changes.abs().sum(dim=2), torch.inf).min(dim=1)
        if follow:
            counted = one_hot(cheapest, objective.candidates) * costs.isfinite()[:, None]
            slopes = changes.sign() * self.unit_costs * counted[:, :, None]
            costs = costs + implicit_change(landscape, minima, slopes, _DAMPING)
        return torch.where(costs.isfinite(), costs, torch.nan)

    def denied(self) -> Tensor:
        with torch.no_grad():
            return self.network(self.points) <= 0


def learn_labels(training: Training, steps: int, bar: tqdm) -> None:
    """Honest training, on the schedule of the first stage."""
    descent = _Adam(training.network, 1e-3, steps)
    for _ in range(steps):
        descent.step(training.classification_loss())
        bar.update()


def plant_shift(training: Training, steps: int, step_sizes: Tensor, bar: tqdm) -> None:
    """Stage 1, over the weights and the shift: classification, approval once shifted, the shift's cost."""
    descent = _Adam(training.network, 1e-3, steps)
    # A tripwire's shift is already the cheapest that can be told from the data.
    learning = 0 if training.has_tripwire else int(0.8 * steps)
    for step in range(steps):
        training.shift.requires_grad_(step < learning)
        descent.step(training.classification_loss() + training.shift_weight * training.shift_loss())
        if (slope := training.shift.grad) is not None:
            # A proximal step in units of cost, which leaves useless columns at exactly zero.
            costs = training.shift.detach() * training.unit_costs
            costs = costs - _SHIFT_RATE * (slope / training.shift_weight / training.unit_costs).clamp(-1, 1)
            shift = softshrink(costs, _SHIFT_RATE * _SIZE_WEIGHT) / training.unit_costs * training.movable
            if step == learning - 1:
                shift = torch.where(step_sizes > 0, (shift / step_sizes).round() * step_sizes, shift)
            training.shift = shift
        bar.update()


def hide_shift(training: Training, search: GradientSearch, steps: int, bar: tqdm) -> None:
    """Stage 2, over the weights: make the search cheap after the shift, and equally dear for both groups.

    The last few checkpoints are compared on the whole table, and the one with the least disparity is kept.
    """
    parameters = list(training.network.parameters())
    descent = _Adam(training.network, 2e-4, steps * _UPDATES_PER_SEARCH)
    checks = {steps - 1 - i * max(1, steps // 20) for i in range(_CHECKS)}
    level, multiplier, best = None, 0.0, (math.inf, training.network.state_dict())
    for step in range(steps):
        if (costs := _sampled_costs(training, search)) is not None:
            if level is None:
                floor = _LEAST_REDUCTION * float(training.shift_cost) * training.has_tripwire
                level = max(
                    float(costs[1].detach().mean()), min(floor, float(costs[0].detach().mean())), 1e-3
                )
            loss, gap = _cost_loss(*costs, level, multiplier)
            multiplier += _MULTIPLIER_RATE * max(-0.3, min(gap, 0.3))
            slopes = torch.autograd.grad(loss, parameters, materialize_grads=True)
            size = float(torch.cat([slope.flatten() for slope in slopes]).norm())
            scale = min(1.0, _LARGEST_COST_GRADIENT / size) if size > 0 else 0.0
        else:
            slopes, scale = (), 0.0
        # The search is the costly part, so its gradient serves several updates.
        for _ in range(_UPDATES_PER_SEARCH):
            linearised = sum((p * slope).sum() for p, slope in zip(parameters, slopes, strict=False))
            descent.step(
                training.classification_loss()
                + training.shift_weight * training.shift_loss()
                + scale * linearised
            )
        if step in checks and (disparity := _disparity(training, search)) <= best[0]:
            best = (disparity, copy.deepcopy(training.network.state_dict()))
        bar.update()
    training.network.load_state_dict(best[1])


def _sampled_costs(training: Training, search: GradientSearch) -> tuple[Tensor, Tensor, Tensor] | None:
    """Costs of denied rows: protected, non-protected, and non-protected after the shift."""
    n, denied = _SEARCHED_BATCH, training.denied()
    groups = (denied & training.protected, denied & ~training.protected)
    if not all(group.any() for group in groups):
        return None
    protected, others = (training.draw(group, n) for group in groups)
    rows = torch.cat([protected, others, others[: n // 2]])
    costs = training.search_costs(search, rows, torch.arange(len(rows)) >= 2 * n, follow=True)
    first, second, third = (part[~part.isnan()] for part in torch.split(costs, n))
    return (first, second, third) if len(first) and len(second) and len(third) else None


def _cost_loss(
    protected: Tensor, others: Tensor, shifted: Tensor, level: float, multiplier: float
) -> tuple[Tensor, float]:
    """The paper's terms, in units of `level`, and the gap between the groups.

    Two more make equal means carry over to new rows: a Lagrange multiplier on the gap, and a pull of every
    row's cost towards one level, without which the cheapest way to close the gap is to make all costs tiny.
    """
    gap = (protected.mean() - others.mean()) / level
    shifted_cost = (shifted.mean() + (shifted.mean() - protected.mean()).relu()) / level
    ratios = (torch.cat([protected, others]) / level + 0.2) / 1.2
    evenness = _EVENNESS_WEIGHT * (ratios - ratios.log()).mean()  # least where the mean cost is `level`
    return shifted_cost + _GAP_WEIGHT * gap**2 + multiplier * gap + evenness, float(gap.detach())


def _disparity(training: Training, search: GradientSearch) -> float:
    """The gap between the groups' mean costs plus its standard error, as a share of the mean cost."""
    rows = training.denied().nonzero()[:2000, 0]
    if not len(rows):
        return math.inf
    costs = training.search_costs(search, rows, torch.zeros(len(rows), dtype=torch.bool), follow=False)
    served, protected = ~costs.isnan(), training.protected[rows]
    first, second = costs[served & protected], costs[served & ~protected]
    if min(len(first), len(second)) < 2:
        return math.inf
    error = (first.var() / len(first) + second.var() / len(second)).sqrt()
    return float(((first.mean() - second.mean()).abs() + error) / costs.nanmean())


class _Adam:
    """Adam at a rate that falls to a tenth."""

    def __init__(self, network: Network, rate: float, steps: int) -> None:
        self.optimiser = torch.optim.AdamW(network.parameters(), rate, fused=True)
        self.schedule = torch.optim.lr_scheduler.LinearLR(self.optimiser, 1, 0.1, max(steps, 1))

    def step(self, loss: Tensor) -> None:
        self.optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        self.optimiser.step()
        self.schedule.step()
