"""True Shapley values, computed without surewhy.

Trees: shap's interventional TreeExplainer on the whole background. Up to ten columns: enumeration.
Networks and logistic models on wider tables: plain antithetic walks over 40 million model inputs
(200 million for the logistic model), at least 200 times the longest run that they judge.
"""

from copy import deepcopy
from math import comb

import numpy as np
from scipy.special import expit

from benchmarks.tabular.cases import fitted, remember

ROWS = 3  # explained rows per case


@remember
def shapley_truth(case):
    """Values for the first ROWS test rows, as (ROWS, columns)."""
    if case.model in ("forest", "lightgbm"):
        return _from_trees(case)
    solve = _by_enumeration if case.width <= 10 else _by_walks
    return np.array([solve(case, row) for row in case.rows[:ROWS]])


def _from_trees(case):
    return tree_values(fitted(case.table, case.model), case.rows[:ROWS], case.background)


def tree_values(model, rows, background):
    import shap

    model = deepcopy(model)
    for tree in getattr(model, "estimators_", []):
        # shap rounds thresholds to the nearest float32, which can move one past a value. Round down instead.
        exact, rounded = tree.tree_.threshold, tree.tree_.threshold.astype(np.float32)
        exact[:] = np.where(rounded > exact, np.nextafter(rounded, np.float32("-inf")), rounded)
    masker = shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.TreeExplainer(model, masker, feature_perturbation="interventional")
    values = explainer.shap_values(rows)
    return values[..., 1] if values.ndim == 3 else values


def _by_enumeration(case, row):
    d = case.width
    codes = np.arange(2**d)
    masks = (codes[:, None] >> np.arange(d)) & 1 == 1
    worth = np.array([case.predict(np.where(mask, row, case.background)).mean() for mask in masks])
    weight = np.array([1 / (d * comb(d - 1, min(size, d - 1))) for size in masks.sum(axis=1)])
    return np.array([weight @ (worth[codes | 1 << j] - worth) for j in range(d)])


def _by_walks(case, row):
    scaler, model = fitted(case.table, case.model)
    if case.model == "mlp":
        (first, last), (bias, offset), inputs = model.coefs_, model.intercepts_, 4e7
    else:
        first, last, bias, offset, inputs = model.coef_.T, None, model.intercept_, None, 2e8

    def output(hidden):
        return expit(hidden[:, 0] if last is None else np.maximum(hidden, 0) @ last[:, 0] + offset)

    rng, (n, d) = np.random.default_rng(0), case.background.shape
    background = np.tile(scaler.transform(case.background), (-(-1000 // n), 1))
    steps, start = scaler.transform(row[None]) - background, background @ first + bias
    first, start, steps = (part.astype(np.float32) for part in (first, start, steps))
    last = None if last is None else last.astype(np.float32)
    total, every = np.zeros(d), np.arange(len(background))
    sweeps = int(inputs / (2 * d * len(background))) + 1
    for _ in range(sweeps):
        order = rng.random(background.shape).argsort(axis=1).T
        for walk in (order, order[::-1]):
            # The first layer is linear, so a step changes its output by one row of weights.
            hidden, before = start.copy(), output(start)
            for columns in walk:
                hidden += steps[every, columns, None] * first[columns]
                after = output(hidden)
                total += np.bincount(columns, after - before, d)
                before = after
    return total / (2 * sweeps * len(background))
