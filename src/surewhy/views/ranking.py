"""The features of one explanation in the order in which every view lists them."""

from dataclasses import dataclass

import numpy as np

from surewhy.arguments import check_count
from surewhy.arrays import Bools, Ints
from surewhy.results.explanation import Explanation
from surewhy.statistics.ranks import TIE_SHARE, gap_margins


@dataclass(frozen=True)
class Ranking:
    shown: Ints  # features, by falling absolute value
    rest: Ints
    tied: Bools  # per shown feature: its size cannot be told from that of the next one, shown or not
    unsure: Bools  # per shown feature: its interval includes zero


def rank(row: Explanation, most: int) -> Ranking:
    most, sizes = check_count("most", most), np.abs(row.values)
    order = np.argsort(-sizes, kind="stable")
    shown, following = order[:most], order[1 : most + 1]
    leading = order[: len(following)]
    signs = np.where(row.values < 0, -1.0, 1.0)
    margins = np.diag(gap_margins(row.half_width, row.correlation, signs, leading, following))
    tied = np.zeros(len(shown), dtype=bool)
    tied[: len(leading)] = sizes[leading] - sizes[following] < np.maximum(margins, TIE_SHARE * sizes[leading])
    unsure = (row.low <= 0) & (row.high >= 0) & (row.half_width > 0)
    return Ranking(shown, order[most:], tied, unsure[shown])


def rest_half_width(row: Explanation, rest: Ints) -> float:
    """The half width of the sum of the features in `rest`."""
    if row.additive and not row.noise and len(rest) == len(row.values):
        return 0.0
    widths = row.half_width[rest]
    if row.correlation is None:
        return float(np.linalg.norm(widths))
    return float(np.sqrt(max(widths @ row.correlation[np.ix_(rest, rest)] @ widths, 0)))
