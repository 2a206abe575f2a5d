"""The order in which every view lists features; and bars and marked texts that HTML can lay out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surewhy.arguments import check_count
from surewhy.arrays import Bools, Floats, Ints
from surewhy.formatting import LOWERS, RAISES, decimals
from surewhy.results.explanation import Explanation
from surewhy.results.layouts import TextLayout
from surewhy.statistics.ranks import TIE_SHARE, gap_margins

_LONGEST_WORD_BESIDE = 20
_LONGEST_PASSAGE, _MOST_MARKS, _FAINTEST_MARK = 2_000, 60, 0.03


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
    return Ranking(shown, order[most:], tied, row.unsure[shown])


def rest_half_width(row: Explanation, rest: Ints) -> float:
    """The half width of the sum of the features in `rest`."""
    if row.additive and not row.noise and len(rest) == len(row.values):
        return 0.0
    widths = row.half_width[rest]
    if row.correlation is None:
        return float(np.linalg.norm(widths))
    return float(np.sqrt(max(widths @ row.correlation[np.ix_(rest, rest)] @ widths, 0)))


@dataclass(frozen=True)
class Bar:
    label: str
    value: str
    interval: str  # empty if the value is exact
    kind: str  # the style's name: "raises", "lowers" or "size", then perhaps "unsure"
    tied: bool  # with the next
    body: str  # CSS for the place and width of the bar
    whisker: str


@dataclass(frozen=True)
class Chart:
    bars: list[Bar]
    zero: str  # CSS for the place of the axis
    rest: str  # what is not shown

    @property
    def has_long_labels(self) -> bool:
        """On a phone these go above their bars."""
        return any(len(word) > _LONGEST_WORD_BESIDE for bar in self.bars for word in bar.label.split())


def attribution_chart(row: Explanation, most: int) -> Chart:
    ranking = rank(row, most)
    shown, rest = ranking.shown, ranking.rest
    kinds = [
        ("raises" if value > 0 else "lowers") + " unsure" * bool(unsure)
        for value, unsure in zip(row.values[shown], ranking.unsure, strict=True)
    ]
    ends = np.array([row.values, row.low, row.high])[:, shown]
    return chart([row.conditions[j] for j in shown], ends, kinds, ranking.tied.tolist(), row.values[rest])


def chart(
    labels: Sequence[str], ends: Floats, kinds: Sequence[str], tied: Sequence[bool], rest: Floats
) -> Chart:
    """`ends` holds the values, the lower ends and the upper ends. `rest` holds the values not shown."""
    left, right = float(ends.min(initial=0)), float(ends.max(initial=0))
    places, scale = decimals(max(-left, right)), 100 / (right - left or 1)
    sizes = set(kinds) == {"size"}
    style = f"{'' if sizes else '+'}z.{places}f"

    def span(start: float, end: float) -> str:
        return f"left:{scale * (min(start, end) - left):.1f}%;width:{scale * abs(end - start):.1f}%"

    def interval(low: float, high: float) -> str:
        half = max((high - low) / 2, 10.0**-places)  # ±0.00 would read as exact
        return f"{low:{style}} to {high:{style}}" if sizes else f"±{half:.{places}f}"

    bars = [
        Bar(
            label=label,
            value=format(value, style),
            interval=interval(low, high) if high > low else "",
            kind=kind,
            tied=is_tied,
            body=span(0, value),
            whisker=span(low, high),
        )
        for label, (value, low, high), kind, is_tied in zip(labels, ends.T.tolist(), kinds, tied, strict=True)
    ]
    more = f"{len(rest):,} more, none larger than {np.abs(rest).max():.2g}" if len(rest) else ""
    return Chart(bars, f"{-scale * left:.1f}%", more)


def marked_text(row: Explanation) -> list[tuple[str, str]]:
    """A text's runs with their CSS, which is empty for a plain run. A long text is cut around its peak."""
    if not isinstance(row.layout, TextLayout) or not len(row.values):
        return []
    text, spans, (first, last) = row.layout.text, row.layout.spans, row.layout.read
    sizes = np.abs(row.values[: len(spans)])  # the rest of a screened text lies nowhere
    shares = sizes / (sizes.max() or 1)
    place = max(min(spans[shares.argmax(), 0] - _LONGEST_PASSAGE // 2, last - _LONGEST_PASSAGE), first)
    stop, runs = min(place + _LONGEST_PASSAGE, last), [("… " * bool(place > first), "")]
    ranking = rank(row, _MOST_MARKS)
    for j, unsure in sorted(zip(ranking.shown, ranking.unsure, strict=True)):
        if j == len(spans):
            continue
        start, end = max(spans[j, 0], place), min(spans[j, 1], stop)
        if (shares[j] >= _FAINTEST_MARK or unsure) and start < end:
            colour = RAISES if row.values[j] > 0 else LOWERS
            tint = f"background:{colour}{int(25 + 125 * shares[j]):02X}"
            runs += [
                (text[place:start], ""),
                (text[start:end], f"border-bottom:2px dotted {colour}" if unsure else tint),
            ]
            place = end
    runs.append((text[place:stop] + " …" * bool(stop < last), ""))
    return [(run.replace("\r", "").expandtabs(1), style) for run, style in runs]
