"""Exact answers by brute force, and checks with a stated false-alarm rate."""

from itertools import product
from math import comb

import numpy as np
from scipy import stats


def exact_shapley(model, row, background):
    d = len(row)
    codes = np.arange(2**d)
    masks = (codes[:, None] >> np.arange(d)) & 1 == 1
    worth = np.array([model(np.where(mask, row, background)).mean() for mask in masks])
    weights = np.array([1 / (d * comb(d - 1, min(size, d - 1))) for size in masks.sum(axis=1)])
    return np.array([weights @ (worth[codes | 1 << j] - worth) for j in range(d)])


def exact_lime(model, row, background, bins=None):
    """Weighted least squares over every combination of the columns' values.

    `bins` maps a table to bin numbers; by default each value is its own bin.
    """
    bins = bins or (lambda table: table)
    levels = [np.unique(column, return_counts=True) for column in background.T]
    table = np.array(list(product(*(values for values, _ in levels))))
    chances = np.prod(list(product(*(counts / len(background) for _, counts in levels))), axis=1)
    present = bins(table) == bins(row[None])
    roots = np.sqrt(chances * np.exp(-(~present).sum(axis=1) / (2 * 0.75**2 * len(row))))
    design = np.column_stack([np.ones(len(table)), present])
    return np.linalg.lstsq(design * roots[:, None], model(table) * roots)[0][1:]


def assert_covers(covered, low=0.935, high=0.985):
    """`covered` is (independent runs, features). Were coverage in [low, high], this fails once in 10,000."""
    by_run = np.mean(covered, axis=1)
    margin = stats.t.isf(1e-4, len(by_run) - 1) * by_run.std(ddof=1) / np.sqrt(len(by_run))
    assert margin < 0.04, "too few runs to tell"
    assert low - margin <= by_run.mean() <= high + margin


def assert_unbiased(estimates, truth):
    """`estimates` is (independent runs, features). For unbiased ones this fails once in 10,000."""
    runs, d = estimates.shape
    margin = stats.t.isf(5e-5 / d, runs - 1) * estimates.std(axis=0, ddof=1) / np.sqrt(runs)
    np.testing.assert_array_less(np.abs(estimates.mean(axis=0) - truth), margin + 1e-9)


def tangled(x):
    """Interactions up to order five, since paired sampling is exact up to order two."""
    smooth = np.tanh(x[:, 0] + x[:, 1] * x[:, 2] - x[:, 3] + 0.5 * x[:, 4:].sum(axis=1))
    return smooth + 0.5 * (x[:, 0] > 0) * (x[:, 2] > 0) * (x[:, 4] < 0.5)


class Recorder:
    """A model that keeps every batch it is sent."""

    def __init__(self, function):
        self.function, self.batches = function, []

    def __call__(self, batch):
        self.batches.append(batch)
        return self.function(batch)

    @property
    def n_inputs(self):
        return sum(map(len, self.batches))
