"""How far the default search is from the cheapest plan, where that can be computed.

    python -m benchmarks.recourse_optimum

Linear models are solved as mixed-integer programs. Grids are enumerated here in full; they hold 15,625 and
46,656 points, which is far more than the search tries.
"""

import itertools

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

import surewhy as sw
from benchmarks.recourse_cases import MODELS, load_case


def mads_of(data):
    mads = np.median(np.abs(data - np.median(data, axis=0)), axis=0)
    return np.where(mads > 0, mads, 1)


def linear_optimum(weights, shortfall, row, data, frozen=()):
    """The least cost of raising `row @ weights` by `shortfall`, within the data's range and whole numbers."""
    room = np.where(weights > 0, data.max(axis=0) - row, row - data.min(axis=0)).clip(min=0)
    room[list(frozen)] = 0
    whole = (data == np.rint(data)).all(axis=0)
    needed = LinearConstraint(np.abs(weights), lb=shortfall)
    solution = milp(1 / mads_of(data), constraints=needed, bounds=Bounds(0, room), integrality=whole)
    return solution.fun if solution.success else np.nan


def linear_case(table, n_rows=40):
    case = load_case(table, "linear")
    rows, data = case.denied[:n_rows], case.train.to_numpy(float)
    weights = case.model[-1].coef_[0] / case.model[0].scale_
    frozen = [case.train.columns.get_loc(name) for name in case.immutable]
    pairs = zip(rows.to_numpy(float), -case.model.decision_function(rows), strict=True)
    best = np.array([linear_optimum(weights, shortfall, row, data, frozen) for row, shortfall in pairs])
    return sw.counterfactuals(
        case.model, rows, case.train, target=1, constraints=sw.Constraints(immutable=case.immutable)
    ), best


def grid_case(model_name, n_levels, seed=0, n_rows=40):
    """A model of six whole-number columns with interactions of order three."""
    rng = np.random.default_rng(seed)
    data = rng.integers(0, n_levels, (2000, 6))
    u = data / (n_levels - 1) - 0.5
    signal = (
        u @ rng.normal(size=6)
        + 3 * u[:, 0] * u[:, 1]
        + 8 * u[:, 2] * u[:, 3] * u[:, 4]
        + np.sin(6 * u[:, 5]) / 2
    )
    model = MODELS[model_name]().fit(data, signal > np.quantile(signal, 0.85))
    grid = np.array(list(itertools.product(range(n_levels), repeat=6)))
    approved = model.predict(grid)
    rows = rng.permutation(grid[~approved])[:n_rows]
    best = np.array([(np.abs(grid[approved] - row) / mads_of(data)).sum(axis=1).min() for row in rows])
    return sw.counterfactuals(model, rows, data, target=1), best


def show(name, found, best):
    solvable = np.isfinite(best)
    ratios = found.least_costs[solvable] / best[solvable]
    print(
        f"{name:22} served {np.isfinite(ratios).sum()}/{solvable.sum()}"
        f"  excess cost: mean {np.nanmean(ratios) - 1:6.2%}"
        f"  worst {np.nanmax(ratios) - 1:6.1%}  proved {sum(row.proved_cheapest for row in found)}"
        f"  inputs {np.mean([row.n_evaluations for row in found]):.0f}",
        flush=True,
    )


if __name__ == "__main__":
    for table in ("german", "compas", "crime", "cancer", "diabetes", "digits", "wine"):
        show(f"{table} linear", *linear_case(table))
    for model_name, n_levels in itertools.product(("forest", "lightgbm", "mlp"), (5, 6)):
        show(f"{n_levels}^6 grid {model_name}", *grid_case(model_name, n_levels))
