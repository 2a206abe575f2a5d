"""One batched optimiser for every gradient objective, and the derivative of its answer.

It is proximal gradient descent with a step size per row. The absolute values are handled exactly, so a
column that is not worth moving stays exactly where it was and the search ends at a true local minimum.
An objective with `momentum` gets the plain descent of the authors' code instead.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from surewhy.recourse.gradient.objectives import Objective

_LONGEST_MOVE = 0.25  # standard deviations per step, which keeps the search local
_STATIONARY = 0.02
_HINGE_ROUNDING = 0.5
_CONJUGATE_STEPS = 8
_NORMAL_MAD = 1.4826  # the authors scale the median absolute deviation to a normal standard deviation


@dataclass(frozen=True)
class Landscape:
    """What a batch of searches minimises. Points have shape (rows, candidates, columns)."""

    objective: Objective
    log_odds: Callable[[Tensor], Tensor]  # of (n, columns), positive where the goal is reached
    unit_costs: Tensor  # (columns,) the cost of one standard deviation
    inputs: Tensor  # this and the rest: (rows, 1, columns)
    prototypes: Tensor
    low: Tensor
    high: Tensor

    def rows(self, which: Tensor) -> "Landscape":
        parts = {name: getattr(self, name)[which] for name in ("inputs", "prototypes", "low", "high")}
        return replace(self, **parts)

    @property
    def weights(self) -> Tensor:
        if not self.objective.in_mads:
            return torch.ones_like(self.unit_costs)
        return self.unit_costs / (_NORMAL_MAD if self.objective.momentum else 1)

    def loss(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The prediction loss per row, summed over its candidates, and their log-odds."""
        log_odds = self.log_odds(points.flatten(0, 1)).reshape(points.shape[:2]).double()
        if self.objective.hinge:
            losses = torch.nn.functional.softplus(1 - log_odds, beta=2 / _HINGE_ROUNDING)
        else:
            losses = torch.sigmoid(-log_odds) ** 2
        return losses.sum(dim=1), log_odds

    def smooth(self, points: Tensor, pressure: Tensor) -> tuple[Tensor, Tensor]:
        """The differentiable terms per row, and the candidates' log-odds."""
        objective = self.objective
        loss, log_odds = self.loss(points)
        value = pressure * loss
        if objective.square:
            value = value + objective.square * (points - self.inputs).square().sum(dim=(1, 2))
        if objective.spread:
            gaps = (points[:, :, None] - points[:, None]) * self.unit_costs
            apart = ((gaps.square() + 1e-4).sqrt() - 1e-2).sum(dim=3)
            kernel = 1 / (1 + apart) + 1e-4 * torch.eye(objective.candidates, device=points.device)
            value = value - objective.candidates * objective.spread * _determinants(kernel)
        return value, log_odds

    def kinked(self, points: Tensor) -> Tensor:
        value = ((points - self.inputs).abs() * self.weights).sum(dim=(1, 2))
        if self.objective.pull:
            value = value + self.objective.pull * (points - self.prototypes).abs().sum(dim=(1, 2))
        return value

    def settle(self, points: Tensor, step: Tensor) -> Tensor:
        """The proximal map of the kinked terms and the bounds."""
        own, pull = step * self.weights, step * self.objective.pull
        settled = self.inputs
        if self.objective.pull:
            between = points + torch.sign(self.prototypes - self.inputs) * (pull - own)
            settled = between.clamp(
                self.inputs.minimum(self.prototypes), self.inputs.maximum(self.prototypes)
            )
        return settled.clamp(points - own - pull, points + own + pull).clamp(self.low, self.high)


@dataclass(frozen=True)
class Minima:
    points: Tensor
    pressure: Tensor  # (rows,) the weight on the loss at which each search ended
    valid: Tensor  # (rows, candidates)
    n_evaluations: Tensor


def descend(
    landscape: Landscape,
    starts: Tensor,
    steps: int,
    *,
    accept: Callable[[Tensor, Tensor], Tensor] | None = None,
    budget: float = torch.inf,
    out_of_time: Callable[[], bool] = lambda: False,
) -> Minima:
    """Minimise from `starts`, again and again with the pressure doubled, until a candidate is valid.

    `accept(rows, points)` may turn down candidates that reach the goal, and `budget` caps each row's inputs.
    """
    objective, (n, k, _) = landscape.objective, starts.shape
    starts = starts.clamp(landscape.low, landscape.high)
    pressure, already_valid = _first_pressure(landscape, starts)
    last_pressure = objective.first_pressure * 2.0**objective.doublings
    result = Minima(
        starts.clone(), pressure.clone(), torch.zeros_like(already_valid), starts.new_full((n,), k)
    )
    rows = torch.arange(n, device=starts.device)
    walk = (_MomentumWalk if objective.momentum else _Walk).begin(starts)
    while len(rows) and not out_of_time():
        ended = walk.advance(landscape, pressure) | (walk.n_steps >= steps)
        result.n_evaluations[rows] += k
        out_of_budget = result.n_evaluations[rows] + 2 * k > budget
        if not (ended := ended | out_of_budget).any():
            continue
        valid = ended[:, None] & (walk.log_odds > 0)
        if accept is not None and (hopeful := valid.any(dim=1)).any():
            valid[hopeful] &= accept(rows[hopeful], walk.points[hopeful])
            result.n_evaluations[rows[hopeful]] += k
            out_of_budget = result.n_evaluations[rows] + 2 * k > budget
        over = ended & (valid.any(dim=1) | (pressure >= last_pressure) | out_of_budget)
        for whole, part in ((result.points, walk.points), (result.pressure, pressure), (result.valid, valid)):
            whole[rows[over]] = part[over]
        walk.restart(ended, starts[rows])
        pressure = torch.where(ended, 2 * pressure, pressure)
        if over.any():
            rows, pressure, walk, landscape = (
                rows[~over],
                pressure[~over],
                walk.rows(~over),
                landscape.rows(~over),
            )
    return result


def implicit_change(landscape: Landscape, minima: Minima, slopes: Tensor, damping: float) -> Tensor:
    """Per row, a zero whose gradient in the model's parameters is that of `(slopes * minima.points).sum()`.

    At a minimum the moved coordinates are stationary, so they follow the parameters by -H^-1 J, where H is
    the objective's Hessian and J its mixed derivative. Coordinates held by a kink or a bound do not follow.
    """
    points = minima.points.detach().requires_grad_()
    free = (points != landscape.inputs) & (points > landscape.low) & (points < landscape.high)
    if landscape.objective.pull:
        free &= points != landscape.prototypes
    value, _ = landscape.smooth(points, minima.pressure)
    (gradient,) = torch.autograd.grad(value.sum(), points, create_graph=True)

    def curvature(direction: Tensor) -> Tensor:
        (product,) = torch.autograd.grad(gradient, points, direction, retain_graph=True)
        return product * free + damping * direction

    adjoint = _conjugate_gradients(curvature, slopes * free)
    # Where H is nearly singular the derivative is huge and holds only for a tiny step. It is capped so that
    # doubling the model's slope is credited with no more than the whole move.
    whole_move = _dot(slopes.abs(), (points - landscape.inputs).abs()).detach()
    adjoint = adjoint * (whole_move / (_dot(adjoint.abs(), gradient.detach().abs()) + 1e-12)).clamp(max=1)
    change = -_dot(adjoint, gradient).flatten()
    return change - change.detach()


@dataclass
class _Walk:
    """The state of the searches that are still going."""

    points: Tensor
    gradient: Tensor
    value: Tensor
    log_odds: Tensor
    step: Tensor  # 0 until the start has been evaluated
    n_steps: Tensor

    @classmethod
    def begin(cls, starts: Tensor) -> "_Walk":
        zeros = starts.new_zeros(len(starts))
        log_odds = starts.new_zeros(starts.shape[:2]).double()
        return cls(
            starts.clone(),
            torch.zeros_like(starts),
            zeros.double() + torch.inf,
            log_odds,
            zeros,
            zeros.clone(),
        )

    def rows(self, which: Tensor) -> "_Walk":
        return type(self)(*(part[which] for part in vars(self).values()))

    def restart(self, which: Tensor, starts: Tensor) -> None:
        self.points[which] = starts[which]
        self.value[which], self.step[which], self.n_steps[which] = torch.inf, 0, 0

    def advance(self, landscape: Landscape, pressure: Tensor) -> Tensor:
        """Try one step in every row. Returns which rows are at a minimum."""
        step = self.step[:, None, None]
        wanted = landscape.settle(self.points - step * self.gradient, step)
        length = (wanted - self.points).abs().amax(dim=(1, 2))
        share = (_LONGEST_MOVE / length).clamp(max=1)
        trial = torch.lerp(self.points, wanted, share[:, None, None]).requires_grad_()
        smooth, log_odds = landscape.smooth(trial, pressure)
        (gradient,) = torch.autograd.grad(smooth.sum(), trial)
        trial = trial.detach()
        value = smooth.detach() + landscape.kinked(trial)

        fresh, better = self.step == 0, value <= self.value
        stationary = ~fresh & ((length <= _STATIONARY * self.step) | (~better & (length < 1e-5)))
        self.points = torch.where(better[:, None, None], trial, self.points)
        self.gradient = torch.where(better[:, None, None], gradient, self.gradient)
        self.log_odds = torch.where(better[:, None], log_odds.detach(), self.log_odds)
        self.value = torch.where(better, value, self.value)
        self.step = torch.where(fresh, 0.1, self.step * share * torch.where(better, 1.5, 0.4))
        self.n_steps += 1
        return stationary


class _MomentumWalk(_Walk):
    """`gradient` holds the velocity. `step` is 0 at the start, 1 on the way, and 2 before the last step."""

    def advance(self, landscape: Landscape, pressure: Tensor) -> Tensor:
        settings, under_way, ended = (
            landscape.objective.momentum,
            self.step[:, None, None] > 0,
            self.step == 2,
        )
        assert settings is not None
        moved = self.points - settings.step * self.gradient * under_way
        points = moved.clamp(landscape.low, landscape.high).requires_grad_()
        smooth, log_odds = landscape.smooth(points, pressure)
        value = smooth + landscape.kinked(points)
        (gradient,) = torch.autograd.grad(value.sum(), points)
        self.step = 1 + ((value - self.value).abs() < settings.tolerance).to(self.step)
        self.gradient = settings.momentum * self.gradient * under_way + gradient
        self.points, self.value, self.log_odds = points.detach(), value.detach(), log_odds.detach()
        self.n_steps += 1
        return ended


def _first_pressure(landscape: Landscape, starts: Tensor) -> tuple[Tensor, Tensor]:
    """The first doubling that can move a search off its input. Lower ones would all end where they began."""
    objective = landscape.objective
    at_input = landscape.inputs.expand_as(starts).clone().requires_grad_()
    loss, log_odds = landscape.loss(at_input)
    (gradient,) = torch.autograd.grad(loss.sum(), at_input)
    may_move = torch.where(gradient < 0, at_input < landscape.high, at_input > landscape.low)
    pulls = (gradient.abs() * may_move / (landscape.weights - objective.pull)).amax(dim=(1, 2)).double()
    doublings = torch.log2(1 / (pulls * objective.first_pressure)).ceil().clamp(0, objective.doublings)
    stuck = (log_odds <= 0).all(dim=1) & ((starts == at_input).all(dim=(1, 2)) | (objective.spread > 0))
    stuck &= objective.momentum is None  # a fixed step moves under any pressure
    return objective.first_pressure * 2 ** torch.where(stuck, doublings, 0), log_odds > 0


def _determinants(matrices: Tensor) -> Tensor:
    """Of positive definite matrices. torch's own has no second derivative where two candidates coincide."""
    product = matrices[:, 0, 0]
    while matrices.shape[1] > 1:
        matrices = matrices[:, 1:, 1:] - matrices[:, 1:, :1] * matrices[:, :1, 1:] / matrices[:, :1, :1]
        product = product * matrices[:, 0, 0]
    return product


def _conjugate_gradients(product: Callable[[Tensor], Tensor], target: Tensor) -> Tensor:
    """Solve one small system per row. A row stops where its curvature is not positive."""
    solution, residual, direction = torch.zeros_like(target), target, target
    for _ in range(_CONJUGATE_STEPS):
        image = product(direction)
        size, curvature = _dot(residual, residual), _dot(direction, image)
        usable = (curvature > 0) & (size > 1e-12)
        length = torch.where(usable, size / curvature, 0)
        solution, residual = solution + length * direction, (residual - length * image) * usable
        direction = residual + torch.where(usable, _dot(residual, residual) / size, 0) * direction
    return solution


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum(dim=(1, 2), keepdim=True)
