"""LIME's limit, computed without surewhy and without regression.

Under the kernel the features are independent, so a coefficient is the mean change in output between
a feature inside its bin and outside it (or, for a continuous feature, its covariance with the noise).
Each is measured on 15,000 stratified pairs, over 100 times the longest run that it judges.
"""

import numpy as np
from scipy.special import ndtri

from benchmarks.tabular.cases import remember
from benchmarks.tabular.truth import ROWS

PAIRS = 15_000


@remember
def lime_truth(case, continuous=False):
    return np.array([limit(case.predict, row, case.background, continuous) for row in case.rows[:ROWS]])


def limit(function, row, background, continuous=False, pairs=PAIRS):
    rng, squared_width = np.random.default_rng(0), 0.75**2 * len(row)
    noise = (1 + 1 / squared_width) ** -0.5
    strata = (np.arange(pairs) + 0.5) / pairs
    sample, contrasts = np.empty((pairs, len(row))), []
    for j, (value, column) in enumerate(zip(row, np.sort(background.T), strict=True)):
        if continuous and len(np.unique(column)) > 2:
            shift = noise * ndtri(strata)
            sample[:, j] = value + column.std() * rng.permutation(shift)
            contrasts.append(
                (value + column.std() * shift, value - column.std() * shift, shift / 2 / shift.var())
            )
            continue
        same = _same_bin(value, column)
        inside, outside = (column[same] if same.any() else np.array([value])), column[~same]
        if not len(outside):
            outside = inside
        present = len(inside) / (len(inside) + len(outside) * np.exp(-0.5 / squared_width))
        inside, outside = (side[(strata * len(side)).astype(int)] for side in (inside, outside))
        sample[:, j] = rng.permutation(np.where(rng.random(pairs) < present, inside, outside))
        contrasts.append((inside, outside, 1))

    values = np.empty(len(row))
    for j, (first, second, factor) in enumerate(contrasts):
        both = np.vstack([sample, sample])
        both[:, j] = np.concatenate([first, second])
        outputs = function(both)
        values[j] = np.mean((outputs[:pairs] - outputs[pairs:]) * factor)
    return values


def _same_bin(value, column):
    levels = np.unique(column)
    if len(levels) <= 4:
        return column == value
    edges = np.minimum(np.quantile(column, [0.25, 0.5, 0.75], method="lower"), levels[-2])
    return np.searchsorted(edges, column) == np.searchsorted(edges, value)
