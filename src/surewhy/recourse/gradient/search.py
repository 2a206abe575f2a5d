"""Run a gradient search on a torch module for a block of rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from surewhy.arrays import Floats
from surewhy.errors import InputError
from surewhy.models.decision_rule import DecisionRule
from surewhy.models.evaluator import Evaluator
from surewhy.models.model import Model
from surewhy.models.probabilities import activate_tensor
from surewhy.models.torch_modules import evaluating
from surewhy.recourse.candidates import Found, RowSearch, different_plans
from surewhy.recourse.gradient.descent import Landscape, descend
from surewhy.recourse.gradient.objectives import OBJECTIVES, GradientSearch, Objective
from surewhy.recourse.limits import Limits
from surewhy.recourse.problem import Purpose, RecourseProblem
from surewhy.recourse.solving import SearchMethod
from surewhy.recourse.space import Space

CANDIDATE_JITTER = 0.01  # candidates that began at one point would never part


@dataclass(frozen=True)
class Standardiser:
    """Between a table's codes and the standard deviations in which the searches move."""

    limits: Limits
    means: Floats
    spreads: Floats
    like: Tensor  # gives the dtype and device

    @staticmethod
    def fit(limits: Limits, data: Floats, like: Tensor) -> "Standardiser":
        values = _numbers(limits, data)
        if not (finite := np.isfinite(values).all(axis=0)).all():
            raise InputError(
                f"Column {limits.schema.names[finite.argmin()]!r} holds text or missing values, and "
                "gradients need numbers. Encode and fill it first."
            )
        spreads = values.std(axis=0)
        return Standardiser(limits, values.mean(axis=0), np.where(spreads > 0, spreads, 1), like)

    def tensor(self, values: Floats) -> Tensor:
        return torch.as_tensor(values).to(self.like)

    def points(self, codes: Floats) -> Tensor:
        return self.tensor((_numbers(self.limits, codes) - self.means) / self.spreads)

    @property
    def unit_costs(self) -> Tensor:
        return self.tensor(self.spreads / self.limits.mads * self.limits.factors)


def nearest_prototypes(objective: Objective, inputs: Tensor, examples: Tensor) -> Tensor:
    """For each input, the nearest row that reaches the goal."""
    if not objective.pull or not len(examples):
        return inputs
    return examples[torch.cdist(inputs, examples, p=1).argmin(dim=1)]


def gradient_method(model: Model, search: GradientSearch) -> SearchMethod:
    if model.module is None:
        raise TypeError(
            f"method={search.objective!r} follows the gradient of a torch module, but model is a "
            f"{model.name}. Leave method out to use the search that works on any model."
        )
    return partial(_search, search)


def _search(
    search: GradientSearch, problem: RecourseProblem, tasks: list[RowSearch], count: int
) -> list[Found]:
    module = problem.evaluator.model.module
    tensors = (t for t in chain(module.parameters(), module.buffers()) if t.is_floating_point())
    units = Standardiser.fit(problem.limits, problem.sample, next(tensors, torch.empty(0)).detach())
    objective, spaces = OBJECTIVES[search.objective], [task.queries.space for task in tasks]
    inputs, low, high = (units.points(np.array(codes)) for codes in zip(*map(_box, tasks), strict=True))
    prototypes = nearest_prototypes(objective, inputs, units.points(problem.examples))
    log_odds = _log_odds(problem.evaluator, problem.goal, units)
    per_row = (part[:, None] for part in (inputs, prototypes, low, high))
    landscape = Landscape(objective, log_odds, units.unit_costs, *per_row)
    scatter = search.noise or CANDIDATE_JITTER * (objective.candidates > 1)
    shape = (objective.candidates, inputs.shape[1])
    noise = np.array([problem.rng(space.row, Purpose.SEARCH).standard_normal(shape) for space in spaces])
    origins = units.points(np.array([space.row for space in spaces]))[:, None]

    def states(rows: Tensor, points: Tensor) -> list[Floats]:
        # As changes, so that a column that has not moved keeps its exact value.
        changes = (points - origins[rows]).double().cpu().numpy() * units.spreads
        return [_states(spaces[i], change) for i, change in zip(rows.tolist(), changes, strict=True)]

    def accept(rows: Tensor, points: Tensor) -> Tensor:
        asks = [tasks[i].queries.ask(own) for i, own in zip(rows.tolist(), states(rows, points), strict=True)]
        valid = np.array([tried.valid for tried in problem.run(asks)])
        return torch.as_tensor(valid, device=points.device)

    with evaluating(module), torch.enable_grad():
        minima = descend(
            landscape,
            landscape.inputs + units.tensor(scatter * noise),
            search.steps,
            accept=accept,
            budget=tasks[0].queries.left,
            out_of_time=lambda: problem.evaluator.out_of_time,
        )
    for task, spent in zip(tasks, minima.n_evaluations.tolist(), strict=True):
        task.queries.spent = int(spent)
        task.queries.cut_short = problem.evaluator.out_of_time
    ends = zip(
        spaces, states(torch.arange(len(tasks)), minima.points), minima.valid.cpu().numpy(), strict=True
    )
    return [Found(different_plans(space, own[valid], count), False) for space, own, valid in ends]


def _box(task: RowSearch) -> tuple[Floats, Floats, Floats]:
    """The codes of the search's input and of its bounds. Only scales move."""
    space = task.queries.space
    start = space.home if task.start is None else space.nearest_states(task.start[None])[0]
    corners = np.array([start, np.minimum(space.low, space.home), np.maximum(space.high, space.home)])
    corners[:, space.is_choice] = 0
    start, low, high = space.codes(corners)
    return start, low, high


def _states(space: Space, changes: Floats) -> Floats:
    states = np.tile(space.origin, (len(changes), 1))
    states[:, : space.n_scales] += changes[:, space.columns]
    return space.trim(space.snap(states))


def _log_odds(evaluator: Evaluator, goal: DecisionRule, units: Standardiser) -> Callable[[Tensor], Tensor]:
    """`DecisionRule.progress` with gradients."""
    module, activation = evaluator.model.module, evaluator.model.activation
    means, spreads = units.tensor(units.means), units.tensor(units.spreads)

    def link(scores: Tensor) -> Tensor:
        if not goal.is_probability:
            return scores
        return scores.clamp(min=1e-35).log() - (1 - scores).clamp(min=1e-12).log()

    def log_odds(points: Tensor) -> Tensor:
        evaluator.n_inputs += len(points)  # the evaluator's own calls would drop the gradient
        outputs = module(points * spreads + means).reshape(len(points), -1).double()
        if activation is not None:
            outputs = activate_tensor(outputs, activation)
        if outputs.shape[1] == 1 and (goal.column == 1 or goal.complement or goal.rival):
            outputs = torch.cat([1 - outputs, outputs], dim=1)
        sign, edge = (-1, goal.high) if goal.names_adverse else (1, goal.low)
        floor = outputs.new_tensor(edge)
        if math.isinf(edge):
            own = torch.tensor([goal.column], device=outputs.device)
            floor = outputs.index_fill(1, own, -math.inf).amax(1)  # the best rival class
        return sign * (link(outputs[:, goal.column]) - link(floor + sign * goal.margin))

    return log_odds


def _numbers(limits: Limits, codes: Floats) -> Floats:
    """Booleans and numeric categories as the numbers that a module receives."""
    values = codes.copy()
    for j in np.flatnonzero(limits.is_category):
        values[:, j] = limits.schema.columns[j].numbers(codes[:, j])
    return values
