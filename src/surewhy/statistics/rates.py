"""Intervals for rates, and for their differences and ratios. Each is (estimate, low, high)."""

import math

from scipy.special import ndtri

_Ends = tuple[float, float, float]


def rate_interval(hits: int, n: int, confidence: float) -> _Ends:
    """Wilson's score interval."""
    z, rate = float(ndtri((1 + confidence) / 2)), hits / n
    centre, reach = hits + z**2 / 2, z * math.sqrt(hits * (1 - rate) + z**2 / 4)
    low, high = (centre - reach) / (n + z**2), (centre + reach) / (n + z**2)
    return rate, low if hits else 0.0, high if hits < n else 1.0


def difference_interval(first: _Ends, second: _Ends) -> _Ends:
    """Of two independent estimates, from their own intervals (Newcombe, 1998)."""
    gap = first[0] - second[0]
    below = math.hypot(first[0] - first[1], second[2] - second[0])
    return gap, gap - below, gap + math.hypot(first[2] - first[0], second[0] - second[1])


def ratio_interval(first: _Ends, second: _Ends) -> _Ends:
    """Of two independent rates: the r for which `difference_interval(first, r * second)` holds zero."""
    (a, a_low, a_high), (b, b_low, b_high) = first, second

    def root(a_end: float, b_end: float, sign: int) -> float:
        # (a - r b)^2 = (a - a_end)^2 + r^2 (b - b_end)^2, written so that no root divides by zero.
        square, constant = b_end * (2 * b - b_end), a_end * (2 * a - a_end)
        summed = a * b + math.sqrt(max((a * b) ** 2 - square * constant, 0))
        if sign < 0:
            return constant / summed if constant else 0.0
        return summed / square if square else math.inf

    return a / b if b else math.inf if a else math.nan, root(a_low, b_high, -1), root(a_high, b_low, 1)


def fieller_interval(part: float, whole: float, variances: _Ends, multiple: float) -> _Ends:
    """For part / whole (Fieller, 1954). It is unbounded where the whole may be zero.

    `variances` holds that of the part, the covariance, and that of the whole. `multiple` is a t quantile.
    """
    of_part, between, of_whole = (multiple**2 * one for one in variances)
    square, half_slope = whole**2 - of_whole, part * whole - between
    ratio = part / whole if whole else math.nan
    if square <= 0:
        return ratio, -math.inf, math.inf
    reach = math.sqrt(max(half_slope**2 - square * (part**2 - of_part), 0))
    return ratio, (half_slope - reach) / square, (half_slope + reach) / square
