"""Simulated tables and models whose Shapley values and LIME coefficients are known exactly.

A model is a sum of terms, and a term is a weight times a product of functions of one column each. Its
Shapley values are then integrals of polynomials (Owen's multilinear extension), and its mean under LIME's
independent draws is a product of means. Nothing here uses surewhy.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

COLUMNS, BACKGROUND_ROWS, ROWS = 8, 3000, 4
WEIGHTS = (1.5, -1.2, 1, 0.8, -0.5, 0.3, 0.2, 0.1)


def _claims(rng, shape):
    """Amounts that rise and fall together."""
    return np.exp(1.2 * rng.normal(size=(shape[0], 1)) + 1.2 * rng.normal(size=shape))


def _mixed(rng, shape):
    tables = [draw(rng, shape) for draw in list(SHAPES.values())[:7]]
    return np.column_stack([tables[j % len(tables)][:, 0] for j in rng.permutation(shape[1])])


SHAPES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "lognormal 1": lambda rng, shape: rng.lognormal(0, 1, shape),
    "lognormal 2": lambda rng, shape: rng.lognormal(0, 2, shape),
    "Pareto 1.5": lambda rng, shape: rng.pareto(1.5, shape),
    "one skewed": lambda rng, shape: rng.lognormal(0, np.append(2, np.full(shape[-1] - 1, 0.5)), shape),
    "zero-inflated": lambda rng, shape: rng.lognormal(0, 1.5, shape) * (rng.random(shape) < 0.3),
    "rare binary": lambda rng, shape: 1.0 * (rng.random(shape) < np.resize([0.1, 0.03, 0.01], shape[-1])),
    "Student 2": lambda rng, shape: rng.standard_t(2, shape),
    "counts": lambda rng, shape: 1.0 * rng.negative_binomial(0.3, 0.05, shape),
    "correlated": _claims,
    "mixed": _mixed,
}
HELD_OUT_SHAPES = {
    "Weibull 0.4": lambda rng, shape: rng.weibull(0.4, shape),
    "outliers": lambda rng, shape: rng.normal(size=shape) * np.where(rng.random(shape) < 0.01, 50, 1),
    "capped": lambda rng, shape: np.minimum(rng.lognormal(0, 1.5, shape), 5),
}


def _same(v):
    return v


def _above(background, j, share):
    """Is the value in the column's top `share`? In a binary column that means 1."""
    levels = np.unique(background[:, j])
    cut = min(np.quantile(background[:, j], 1 - share), levels[-2:].mean())
    return lambda v: 1.0 * (v > cut)


def _linear(_):
    return [(w, {j: _same}) for j, w in enumerate(WEIGHTS)]


def _ratio(_):
    return [(w, {2 * i: _same, 2 * i + 1: lambda v: 1 / (0.05 + abs(v))}) for i, w in enumerate(WEIGHTS[:4])]


def _product(b):
    groups = ((0, 1), (2, 3), (4, 5, 6))
    return _linear(b) + [
        (w, dict.fromkeys(group, _same)) for w, group in zip((1, -0.5, 0.2), groups, strict=True)
    ]


def _threshold(b):
    shares = (0.5, 0.2, 0.05, 0.01, 0.3, 0.1, 0.02, 0.005)
    return [(w, {j: _above(b, j, shares[j])}) for j, w in enumerate(WEIGHTS)]


def _rule(b):
    rules = ((1, (0, 1), 0.4), (-2, (1, 2, 3), 0.3), (5, (4, 5, 6), 0.15), (3, (0, 7), 0.05))
    return [(w, {j: _above(b, j, share) for j in group}) for w, group, share in rules]


def _saturating(b):
    """A noisy OR of all the columns."""
    scales = 0.5 * np.abs(WEIGHTS) / np.abs(b).mean(axis=0)
    return [(-1, {j: lambda v, s=s: np.exp(-s * np.maximum(v, 0)) for j, s in enumerate(scales)})]


def _hinge(b):
    """Losses above a deductible, at a rate that another column sets."""
    cuts = np.quantile(b, 0.9, axis=0)
    return [
        (w, {j: lambda v, c=cuts[j]: np.maximum(v - c, 0), (j + 1) % COLUMNS: lambda v: 2 + np.tanh(v)})
        for j, w in enumerate(WEIGHTS)
    ]


def _power(_):
    """A multiplicative tariff."""
    return [(1, {j: lambda v, w=w: (1 + abs(v)) ** (w / 2) for j, w in enumerate(WEIGHTS)})]


def _squares(b):
    return [(w, {j: np.square}) for j, w in enumerate(WEIGHTS[:4])] + _linear(b)[4:]


def _tiers(b):
    """A scorecard's points for four bands of each column, doubled where the next column is high."""
    cuts = np.quantile(b, [0.3, 0.7, 0.95], axis=0)
    points = [lambda v, c=own: np.digitize(v, c, right=True) ** 2.0 for own in cuts.T]
    return [(w, {j: points[j]}) for j, w in enumerate(WEIGHTS)] + [
        (w, {j: points[j], j + 1: _above(b, j + 1, 0.2)}) for j, w in enumerate(WEIGHTS[:4])
    ]


def _surcharge(b):
    """An amount is charged only where two flags are raised."""
    return _linear(b)[3:] + [
        (w, {j: _same, j + 3: _above(b, j + 3, 0.3), j + 4: _above(b, j + 4, 0.1)})
        for j, w in enumerate(WEIGHTS[:3])
    ]


def _waves(_):
    """Seasonal effects, which no smooth fit on ranks can follow."""
    return [(w, {j: lambda v: np.sin(3 * v), (j + 3) % COLUMNS: np.arcsinh}) for j, w in enumerate(WEIGHTS)]


MODELS = {
    "linear": _linear,
    "ratio": _ratio,
    "product": _product,
    "threshold": _threshold,
    "rule": _rule,
    "saturating": _saturating,
    "random": _linear,  # with noise on every call
    "hinge": _hinge,
    "power": _power,
    "squares": _squares,
}
HELD_OUT_MODELS = {"tiers": _tiers, "surcharge": _surcharge, "waves": _waves}


@dataclass(frozen=True)
class Simulation:
    """One draw of a background and rows to explain, with a model for them."""

    background: np.ndarray
    rows: np.ndarray
    terms: list
    noise: float

    def mean_output(self, rows):
        total = 0
        for weight, factors in self.terms:
            for j, factor in factors.items():
                weight = weight * factor(rows[:, j])
            total = total + weight
        return total

    def model(self, seed):
        if not self.noise:
            return self.mean_output
        rng = np.random.default_rng(seed)
        return lambda rows: self.mean_output(rows) + self.noise * rng.standard_normal(len(rows))

    def shapley(self, row):
        """Two (terms, columns) arrays: each term's values, and the share of (background row, coalition)
        pairs in which it changes the column's marginal contribution."""
        values, shares = np.zeros((2, len(self.terms), COLUMNS))
        nodes, node_weights = np.polynomial.legendre.leggauss(COLUMNS // 2)
        t, node_weights = (nodes[:, None] + 1) / 2, node_weights / 2
        for i, (weight, factors) in enumerate(self.terms):
            ends = {j: (factor(row[j]), factor(self.background[:, j])) for j, factor in factors.items()}
            for j, (own, theirs) in ends.items():
                change, moves = own - theirs + 0 * t, (own != theirs) + 0 * t
                for a, b in (pair for k, pair in ends.items() if k != j):
                    change *= t * a + (1 - t) * b
                    moves *= t * (a != 0) + (1 - t) * (b != 0)
                values[i, j] = weight * node_weights @ change.mean(axis=1)
                shares[i, j] = node_weights @ moves.mean(axis=1)
        return values, shares

    def lime(self, row, continuous=False):
        """As `shapley`, with the share of the neighbourhood in which a term is not zero."""
        draws = [
            _neighbourhood(x, column, continuous) for x, column in zip(row, self.background.T, strict=True)
        ]
        values, shares = np.zeros((2, len(self.terms), COLUMNS))
        for i, (weight, factors) in enumerate(self.terms):
            outputs = {j: factor(draws[j][0]) for j, factor in factors.items()}
            means = {j: draws[j][1] @ y for j, y in outputs.items()}
            shares[i] = np.prod([draws[j][1] @ (y != 0) for j, y in outputs.items()])
            for j, y in outputs.items():
                values[i, j] = weight * (draws[j][2] @ y) * np.prod([m for k, m in means.items() if k != j])
        return values, shares


@cache
def _normal_grid(points=40_000):
    """Midpoints of equal steps out to seven standard deviations, and their chances."""
    z = (np.arange(points) + 0.5) / points * 14 - 7
    return z, np.exp(-z * z / 2) / np.exp(-z * z / 2).sum()


def _neighbourhood(value, column, continuous):
    """A column's values under LIME's kernel, their chances, and the contrast that gives its coefficient."""
    squared_width, levels = 0.75**2 * COLUMNS, np.unique(column)
    if continuous and len(levels) > 2:
        (z, chances), spread = _normal_grid(), (1 + 1 / squared_width) ** -0.5
        return value + z * spread * column.std(), chances, chances * z / spread
    same = column == value
    if len(levels) > 4:
        edges = np.minimum(np.quantile(column, [0.25, 0.5, 0.75], method="lower"), levels[-2])
        same = np.searchsorted(edges, column) == np.searchsorted(edges, value)
    chances = np.where(same, 1, np.exp(-0.5 / squared_width))
    return column, chances / chances.sum(), same / same.sum() - ~same / (~same).sum()


def simulate(shape, model, seed):
    rng = np.random.default_rng(seed)
    table = (SHAPES | HELD_OUT_SHAPES)[shape](rng, (BACKGROUND_ROWS + ROWS, COLUMNS))
    background, rows = table[ROWS:], table[:ROWS]
    noise = 0.5 * np.abs(background - np.median(background, axis=0)).mean() * (model == "random")
    return Simulation(background, rows, (MODELS | HELD_OUT_MODELS)[model](background), noise)
