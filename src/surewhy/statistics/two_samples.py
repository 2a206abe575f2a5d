"""A permutation test of whether two samples come from one source."""

import numpy as np

from surewhy.arrays import Floats
from surewhy.statistics.centres import standardised

_PERMUTATIONS_AT_ONCE = 250


def mean_gap_p_values(measures: Floats, n_first: int, permutations: int, rng: np.random.Generator) -> Floats:
    """Per column, a p-value for the gap in means between the first `n_first` rows and the rest.

    Each gap is compared with the largest over all columns under relabelling (Westfall and Young's
    max-T), so the chance that any p-value falls to alpha or below is at most alpha when the rows are
    exchangeable.
    """
    scores = standardised(measures).astype(np.float32)
    first = (np.arange(len(scores)) < n_first).astype(np.float32)
    largest = []
    for start in range(0, permutations, _PERMUTATIONS_AT_ONCE):
        labels = rng.permuted(np.tile(first, (min(_PERMUTATIONS_AT_ONCE, permutations - start), 1)), axis=1)
        largest.append(np.abs(labels @ scores).max(axis=1))
    # The slack keeps rounding from splitting exact ties, which discrete columns are full of.
    observed = np.abs(first @ scores) * (1 - 1e-4) - 1e-3
    smaller = np.searchsorted(np.sort(np.concatenate(largest)), observed)
    return (1 + permutations - smaller) / (1 + permutations)
