"""Shapley contributions for many pairs of a row and a background row, from the model's own answers.

`explain` sharpens one row's values. An audit of means over rows needs only a few cheap, unbiased samples of
each row's, and needs to know which background row gave each. A walk turns the background row into the row
one feature at a time, in a random order (Strumbelj and Kononenko, 2010), and again in the opposite order.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from surewhy.arrays import AnyArray, Floats, Ints
from surewhy.attribution.maskers.table import BoundTable
from surewhy.tables.columns import same_codes

_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Walks:
    outputs: Floats  # (rows, donors, 2, features + 1): before each step, and after the last
    steps: Ints  # (rows, donors, 2, features): the step at which each feature changes

    @classmethod
    def take(
        cls,
        score: Callable[[Floats], AnyArray],
        bound: BoundTable,
        rows: Ints,
        donors: Ints,
        ends: tuple[AnyArray, AnyArray],
        rng: np.random.Generator,
    ) -> "Walks":
        """From the background rows `donors`, of shape (rows, donors), to each of `rows`.

        `score` gives one number per row of codes. `ends` holds those of all background rows and all inputs.
        """
        width, of_column = len(bound.donors), bound.donors.of_column
        forward = rng.random((*donors.shape, width)).argsort(axis=2)
        steps = np.stack([forward, width - 1 - forward], axis=2).reshape(-1, width)
        sources, targets = np.repeat(donors.ravel(), 2), np.repeat(rows, 2 * donors.shape[1])
        outputs, size = np.empty((len(steps), width + 1)), max(_CELLS_AT_ONCE // (width * len(of_column)), 1)
        for start in range(0, len(steps), size):
            part = slice(start, start + size)
            first, last = bound.donors.codes[sources[part]], bound.rows[targets[part]]
            own_ends = ends[0][sources[part]], ends[1][targets[part]]
            outputs[part] = _walk(score, first, last, steps[part][:, of_column], own_ends, width)
        shape = (*donors.shape, 2, -1)
        return cls(outputs.reshape(shape), steps.reshape(shape))

    def contributions(self, link: Callable[[Floats], Floats] = np.asarray) -> Floats:
        """(rows, donors, features): unbiased for the Shapley values against each background row alone."""
        return np.take_along_axis(np.diff(link(self.outputs), axis=3), self.steps, axis=3).mean(axis=2)


def _walk(
    score: Callable[[Floats], AnyArray],
    first: Floats,
    last: Floats,
    column_steps: Ints,
    ends: tuple[AnyArray, AnyArray],
    width: int,
) -> Floats:
    """The model is asked only where a step changes the row, and not at the ends, which are known."""
    walks, columns = np.nonzero(~same_codes(first, last))
    changes = np.zeros((len(first), width), dtype=bool)
    changes[walks, column_steps[walks, columns]] = True
    n_made = np.pad(changes.cumsum(axis=1), [(0, 0), (1, 0)])
    by_count = np.empty(n_made.shape)  # the output once so many changes are made
    by_count[:, 0], by_count[np.arange(len(first)), n_made[:, -1]] = ends
    walks, steps = np.nonzero(changes & (n_made[:, 1:] < n_made[:, -1:]))
    if len(walks):
        mixed = np.where(column_steps[walks] <= steps[:, None], last[walks], first[walks])
        by_count[walks, n_made[walks, steps + 1]] = score(mixed)
    return np.take_along_axis(by_count, n_made, axis=1)


def background_rows(bound: BoundTable, order: Ints, quantiles: Floats) -> Ints:
    """The background rows that lie at `quantiles` of its weight, when it is laid out in `order`."""
    weights = np.ones(len(order)) if bound.donors.weights is None else bound.donors.weights[order]
    return order[np.cumsum(weights)[:-1].searchsorted(quantiles * weights.sum(), "right")]
