"""Other places to start a search from: near each row, or after a shift that a group shares."""

import numpy as np

from surewhy.arrays import Floats
from surewhy.recourse.problem import Problem, Purpose
from surewhy.recourse.space import Space

_LEAST_SHARE, _MOST_SHARE = 0.03, 0.4
_SPARSE_COLUMNS = 3
_SHIFTS_TRIED = 24
_STRETCHES = (1.0, 1.2, 1.6)
_ROWS_TRIED = 100


def perturbed_starts(problem: Problem, spaces: list[Space], costs: Floats, count: int) -> Floats:
    """(count, rows, columns) starts that each cost a small share of the row's stated cost.

    Every other one moves all numbers a little, and the rest move a few of them further.
    """
    starts = []
    for space, cost in zip(spaces, np.nan_to_num(costs, nan=5.0), strict=True):
        rng = problem.rng(space.row, Purpose.AUDIT)
        steps = rng.standard_normal((count, space.size)) * ~space.is_choice
        ranks = (rng.random(steps.shape) + space.is_choice).argsort(axis=1).argsort(axis=1)
        steps[1::2] *= ranks[1::2] < _SPARSE_COLUMNS
        sizes = cost * _LEAST_SHARE * (_MOST_SHARE / _LEAST_SHARE) ** rng.random((count, 1))
        steps *= sizes / np.maximum(np.abs(steps).sum(axis=1, keepdims=True), 1e-12)
        starts.append(space.codes(space.snap(space.home + steps / space.weights)))
    return np.stack(starts, axis=1)


def shifted(spaces: list[Space], shifts: Floats) -> Floats:
    """(rows, shifts, columns): every row after every shift, as far as its constraints let it go."""
    return np.array([space.codes(space.nearest_states(space.row + shifts)) for space in spaces])


def likeliest_shift(problem: Problem, spaces: list[Space], plans: Floats, costs: Floats) -> Floats | None:
    """Among the changes in these rows' cheapest `plans`, the one that saves most when all of them make it."""
    spaces, plans, costs = spaces[:_ROWS_TRIED], plans[:_ROWS_TRIED], costs[:_ROWS_TRIED]
    rows, limits = np.array([space.row for space in spaces]), problem.limits
    on_a_scale = ~limits.is_category
    on_a_scale[[j for group in limits.groups for j in group.columns]] = False
    changes = np.nan_to_num(plans - rows, nan=0, posinf=0, neginf=0) * on_a_scale
    sizes = np.abs(changes) @ (limits.factors / limits.mads)
    order = np.argsort(sizes, kind="stable")[np.sort(sizes) > 0]
    if not len(order):
        return None
    picks = order[np.unique(np.linspace(0, len(order) - 1, _SHIFTS_TRIED).astype(np.intp))]
    shapes = np.vstack([changes[picks], np.median(changes, axis=0)])
    shifts = np.concatenate([shapes * stretch for stretch in _STRETCHES])
    starts = shifted(spaces, shifts).reshape(-1, rows.shape[1])
    reached = problem.goal.reached(problem.judge.outputs(starts)).reshape(len(rows), -1)
    spent = (
        limits.column_costs(np.repeat(rows, len(shifts), axis=0), starts).sum(axis=1).reshape(reached.shape)
    )
    # A row that the shift does not carry over is taken to need its whole plan as well.
    totals = np.where(reached, spent, spent + costs[:, None]).sum(axis=0)
    return shifts[totals.argmin()] if totals.min() < costs.sum() else None
