"""Read off how much more sampling a precision needs."""

import math

import numpy as np

from surewhy.arrays import Floats


def inputs_needed(forecast: Floats, within: float) -> int:
    """The further model inputs until the widest half width is `within`.

    `forecast` holds rising numbers of further inputs, from 0, and the half width expected after each.
    It ends at 0 where the answer becomes exact; otherwise the square-root law continues it.
    """
    inputs, widths = forecast[0], np.minimum.accumulate(forecast[1])
    if widths[0] <= within:
        return 0
    if widths[-1] > within:
        return math.ceil(inputs[-1] * min(float(widths[-1]) / within, 1e100) ** 2)
    after = int(np.argmax(widths <= within))
    if widths[after] == 0:
        return math.ceil(inputs[after])
    # Precision, the inverse of the squared width, grows about linearly.
    span = slice(after - 1, after + 1)
    return math.ceil(np.interp(within**-2, widths[span] ** -2, inputs[span]))
