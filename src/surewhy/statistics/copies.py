"""Find exact copies of rows."""

import numpy as np

from surewhy.arrays import Bools, Floats


def among(candidates: Floats, rows: Floats) -> Bools:
    """Which candidates equal one of `rows` bit for bit, so that missing equals missing."""
    known = {row.tobytes() for row in rows}
    return np.array([row.tobytes() in known for row in candidates])
