"""LIME's limit, computed without surewhy.

Binned: under the kernel the features are independent, so a coefficient is the mean change in output between
a feature inside its bin and outside it. Each is measured on 15,000 stratified pairs of its own.
Continuous: plain least squares on 6 million samples, or 600,000 for trees.
"""

import numpy as np

from benchmarks.tabular.cases import remember
from benchmarks.tabular.truth import ROWS

PAIRS = 15_000


@remember
def lime_truth(case):
    return np.array([_binned(case.predict, row, case.background) for row in case.rows[:ROWS]])


@remember
def continuous_truth(case):
    blocks = 600 if case.model in ("mlp", "logistic") else 60
    return np.array([_continuous(case.predict, row, case.background, blocks) for row in case.rows[:ROWS]])


def _continuous(function, row, background, blocks, size=10_000):
    rng, d = np.random.default_rng(0), len(row)
    squared_width, deviation = 0.75**2 * d, background.std(axis=0)
    binary = [j for j in range(d) if len(np.unique(background[:, j])) <= 2]
    gram, moment = np.zeros((d + 1, d + 1)), np.zeros(d + 1)
    for _ in range(blocks):
        design = rng.standard_normal((size, d + 1), np.float32) * (1 + 1 / squared_width) ** -0.5
        design[:, -1] = 1
        sample = row + design[:, :-1] * deviation
        for j in binary:
            same = background[:, j] == row[j]
            odds = max(same.sum(), 1) / max((~same).sum() * np.exp(-0.5 / squared_width), 1e-9)
            present = rng.random(size) < odds / (1 + odds)
            sample[:, j] = np.where(present, row[j], background[same.argmin(), j])
            design[:, j] = present & ~same.all()
        gram += design.T @ design
        moment += function(sample) @ design
    return np.linalg.lstsq(gram, moment)[0][:-1]


def _binned(function, row, background, pairs=PAIRS):
    rng, squared_width = np.random.default_rng(0), 0.75**2 * len(row)
    strata = (np.arange(pairs) + 0.5) / pairs
    sample, contrasts = np.empty((pairs, len(row))), []
    for j, (value, column) in enumerate(zip(row, np.sort(background.T), strict=True)):
        same = _same_bin(value, column)
        inside, outside = (column[same] if same.any() else np.array([value])), column[~same]
        if not len(outside):
            outside = inside
        present = len(inside) / (len(inside) + len(outside) * np.exp(-0.5 / squared_width))
        inside, outside = (side[(strata * len(side)).astype(int)] for side in (inside, outside))
        sample[:, j] = rng.permutation(np.where(rng.random(pairs) < present, inside, outside))
        contrasts.append((inside, outside))

    values = np.empty(len(row))
    for j, (first, second) in enumerate(contrasts):
        both = np.vstack([sample, sample])
        both[:, j] = np.concatenate([first, second])
        outputs = function(both)
        values[j] = np.mean(outputs[:pairs] - outputs[pairs:])
    return values


def _same_bin(value, column):
    levels = np.unique(column)
    if len(levels) <= 4:
        return column == value
    edges = np.minimum(np.quantile(column, [0.25, 0.5, 0.75], method="lower"), levels[-2])
    return np.searchsorted(edges, column) == np.searchsorted(edges, value)
