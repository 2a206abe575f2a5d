"""What the views of interactions share: two parts of a text in context, and the chart over many rows."""

from itertools import pairwise

import numpy as np

from surewhy.formatting import printable, shortened
from surewhy.results.interactions import Interaction, Interactions, Pair
from surewhy.results.layouts import TextLayout
from surewhy.views.charts import Chart, chart

MEANING = "A pair's value is what the two add together, beyond what each adds alone."


def excerpt(row: Interaction, pair: Pair, width: int) -> list[str]:
    """At most `width` characters of a text, in five runs: before, one part, between, the other, and after."""
    layout = row.shapley.layout
    assert isinstance(layout, TextLayout)
    cuts = [layout.read[0], *sorted(layout.spans[list(pair.places)].ravel().tolist()), layout.read[1]]
    runs = (layout.text[start:end] for start, end in pairwise(cuts))
    before, first, between, second, after = (printable(" ".join(f"|{run}|".split())[1:-1]) for run in runs)
    first, second = (shortened(part, width // 3) for part in (first, second))
    between = shortened(between, max(width - len(first + second) - 10, 4))
    room = width - len(first + between + second)
    left = max(room // 2, room - len(after))
    before = before if len(before) <= left else "…" + before[len(before) - left + 1 :]
    right = room - len(before)
    return [before, first, between, second, after if len(after) <= right else after[: right - 1] + "…"]


def passages(row: Interaction, most: int, width: int) -> list[tuple[Pair, list[str]]]:
    """A text's strongest pairs, each with its `excerpt`. Other inputs have none."""
    is_text = isinstance(row.shapley.layout, TextLayout)
    return [(pair, excerpt(row, pair, width)) for pair in row.strongest(most) if is_text]


def summarises(result: Interactions) -> bool:
    return len(result) > 1 and result.shares_features and result[0].values.size > 1


def pairs_chart(result: Interactions, most: int) -> tuple[str, Chart]:
    """The title, and the pairs with the largest mean absolute values."""
    overview = result.overview()
    shown, rest = np.split(overview.order(), [most])
    ends = np.array(overview.importance())
    labels = [overview.names[j] for j in shown]
    return overview.title, chart(
        labels, ends[:, shown], ["size"] * len(shown), [False] * len(shown), ends[0, rest]
    )
