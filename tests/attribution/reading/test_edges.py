"""A cell's rank decides a split as the cell itself does."""

import numpy as np
import pytest

from surewhy.attribution.reading.edges import Edges


@pytest.mark.parametrize("n_splits", [1, 7, 64, 200_000])
def test_ranks_order_cells_against_every_threshold(n_splits):
    rng = np.random.default_rng(n_splits)
    columns, thresholds = rng.integers(2, size=n_splits), np.append(np.inf, rng.normal(size=n_splits - 1))
    some = thresholds[:50]
    cells = np.concatenate(
        [some, np.nextafter(some, -np.inf), np.nextafter(some, np.inf), [-np.inf, 0, np.nan]]
    )
    edges = Edges(columns, thresholds, {}, n_columns=3)
    ranks = edges.ranks(np.tile(cells[:, None], 3))
    assert ((ranks == 0) == np.isnan(cells)).all()
    assert ((ranks[columns] > edges.thresholds[:, None]) == (cells > thresholds[:, None])).all()


def test_a_level_takes_the_cells_that_truncate_to_it():
    left = {0: np.array([0, 2, 3]), 1: np.array([7]), 2: np.array([], int)}
    cells = np.array([-2, -1, -0.5, 0, 0.99, 1, 2, 2.5, 3, 4, 6.99, 7, 8, 1e9])
    edges = Edges(np.zeros(3, int), np.full(3, np.nan), left, n_columns=1)
    (ranks,) = edges.ranks(cells[:, None])
    for split, levels in left.items():
        assert (np.isin(ranks, edges.left_ranks[split]) == np.isin(np.trunc(cells), levels)).all()
