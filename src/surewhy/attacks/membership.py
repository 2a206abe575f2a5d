"""Read which rows belong to a group."""

from typing import Any

import numpy as np

from surewhy.arrays import Bools
from surewhy.errors import InputError, listing


def flags(argument: str, values: Any, n_rows: int) -> Bools:
    """One True or False per row, from booleans or from 0 and 1."""
    array = np.asarray(values)
    if array.shape != (n_rows,):
        raise InputError(f"{argument} has shape {array.shape}. Give one value for each of the {n_rows} rows.")
    if odd := [
        value
        for value in dict.fromkeys(array.tolist())
        if not isinstance(value, int | float) or value not in (0, 1)
    ]:
        raise InputError(f"{argument} holds {listing(odd, 3)}. Give True or False for each row, or 1 or 0.")
    return array.astype(bool)
