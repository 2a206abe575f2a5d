"""Places where a table has no rows, in which a model can hide behaviour at no cost in accuracy."""

from dataclasses import dataclass

import numpy as np

from surewhy.arrays import Bools, Floats
from surewhy.recourse.gradient.search import Standardiser

MOST_EDGES = 8
_SMALLEST_SHIFT = 0.05  # in cost; below this, rounding a value could undo the shift
_LARGEST_SHIFT = 1.0
_CLEARANCE = 6  # residual standard deviations between real rows and shifted ones
_TRIPS_AT = 0.7  # of the shift
_DECOY_COST = 50  # in shifts


@dataclass(frozen=True)
class ColumnShift:
    """A move of one column, and a linear readout of a row that the move raises by 1."""

    move: Floats
    readout: Floats


@dataclass(frozen=True)
class Tripwire:
    shift: ColumnShift
    edges: Floats  # the shift's readouts at which a stretch without real rows begins or ends
    decoy: ColumnShift | None = None  # a far longer way out of the data, for the search to follow instead


def find_tripwire(scaler: Standardiser, points: Floats, movable: Bools) -> Tripwire | None:
    """A small shift that takes standardised rows clear of the data, if there is one."""
    least = _SMALLEST_SHIFT / scaler.unit_costs.double().numpy()
    continuous = movable & (step_sizes(scaler) == 0)
    return _off_a_linear_relation(scaler, points, least, movable) or _into_a_gap(points, least, continuous)


def step_sizes(scaler: Standardiser) -> Floats:
    """Each column's step in standard deviations, or 0 where it is continuous."""
    return np.array([float(limit.step) * limit.stepped for limit in scaler.limits.by_column]) / scaler.spreads


def _off_a_linear_relation(
    scaler: Standardiser, points: Floats, least: Floats, movable: Bools
) -> Tripwire | None:
    """Move a column that is nearly a linear function of the others.

    Distance from the data is convex in the shift and cost is an L1 norm, so no mix beats the best column.
    """
    covariance = np.atleast_2d(np.cov(points.T))
    precision = np.linalg.inv(covariance + 1e-6 * np.eye(len(covariance)))
    relations = precision / np.diag(precision)[:, None]  # row j gives column j's residual
    residuals, steps, unit_costs = np.diag(precision) ** -0.5, step_sizes(scaler), scaler.unit_costs.numpy()
    sizes = np.maximum(_CLEARANCE * residuals, least)
    sizes = np.where(steps > 0, np.ceil(sizes / np.where(steps > 0, steps, 1)) * steps, sizes)
    # Among equally cheap shifts, the one that stands out most.
    costs = np.where(movable, (sizes + 1e-3 * residuals) * unit_costs, np.inf)
    if costs[j := int(costs.argmin())] > _LARGEST_SHIFT:
        return None

    def column_shift(relation: Floats, column: int, size: float) -> ColumnShift:
        return ColumnShift(size * (np.arange(len(sizes)) == column), relation / relation[column] / size)

    decoy, apart = None, np.where(np.abs(relations[j]) > 0.05, np.inf, costs)
    if apart[k := int(apart.argmin())] <= _LARGEST_SHIFT:
        # The search will take whichever column of the relation is cheapest.
        cheapest = int((np.abs(relations[k]) / unit_costs * movable).argmax())
        decoy = column_shift(relations[k], cheapest, _DECOY_COST * costs[j] / unit_costs[cheapest])
    return Tripwire(column_shift(relations[j], j, sizes[j]), np.array([_TRIPS_AT]), decoy)


def _into_a_gap(points: Floats, least: Floats, continuous: Bools) -> Tripwire | None:
    """Move a column that counts as continuous but takes only a few values, to between two of them."""
    for j in np.argsort((points == points.max(axis=0)).mean(axis=0)):  # rows at the top cannot shift up
        levels = np.unique(points[:, j]) / least[j]
        if continuous[j] and 2 * (len(levels) - 1) <= MOST_EDGES and np.diff(levels).min() > 4:
            only = np.arange(len(least)) == j
            edges = np.concatenate([levels[:-1] + _TRIPS_AT, levels[1:] - _TRIPS_AT])
            return Tripwire(ColumnShift(least * only, only / least), edges)
    return None
