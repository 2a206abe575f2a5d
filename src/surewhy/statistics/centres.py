"""A table's rows: the k-means summary that Kernel SHAP is often given as its background, and exact copies."""

import numpy as np
from scipy.cluster.vq import kmeans, vq

from surewhy.arrays import Bools, Floats

_MOST_ROWS = 5_000  # ten centres are settled long before this


def cluster_centres(rows: Floats, unordered: Bools, count: int, rng: np.random.Generator) -> Floats:
    """Up to `count` centres: cluster means, but the commonest code in `unordered` columns.

    Clustering is on standardised columns. A missing number is left out of its cluster's mean.
    """
    rows = rows[rng.permutation(len(rows))[:_MOST_ROWS]]
    points = standardised(rows)
    # SciPy's k-means loads in a fraction of the time of scikit-learn's, which would dominate a first audit.
    labels = vq(points, kmeans(points, points[:count], thresh=1e-3)[0])[0]
    return np.array([_centre(rows[labels == label], unordered) for label in np.unique(labels)])


def snapped(centres: Floats, rows: Floats) -> Floats:
    """Each coordinate moved to the nearest value that its column holds."""
    result = centres.copy()
    for j, column in enumerate(rows.T):
        if len(seen := np.unique(column[np.isfinite(column)])):
            nearest = seen[np.searchsorted((seen[1:] + seen[:-1]) / 2, centres[:, j])]
            result[:, j] = np.where(np.isfinite(centres[:, j]), nearest, centres[:, j])
    return result


def standardised(rows: Floats) -> Floats:
    """Columns with mean 0 and unit spread, and 0 for whatever is missing or constant."""
    known = np.ma.masked_invalid(rows)
    return np.ma.filled((known - known.mean(axis=0)) / known.std(axis=0), 0.0)


def _centre(members: Floats, unordered: Bools) -> Floats:
    centre = np.ma.masked_invalid(members).mean(axis=0)
    centre = np.where(np.ma.getmaskarray(centre), members[0], centre.data)
    for j in np.flatnonzero(unordered):
        codes, counts = np.unique(members[:, j], return_counts=True)
        centre[j] = codes[counts.argmax()]
    return centre


def among(candidates: Floats, rows: Floats) -> Bools:
    """Which candidates equal one of `rows` bit for bit, so that missing equals missing."""
    known = {row.tobytes() for row in rows}
    return np.array([row.tobytes() in known for row in candidates])
