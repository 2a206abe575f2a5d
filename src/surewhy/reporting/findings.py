"""What all the explanations say together."""

import numpy as np

from surewhy.reporting.dossier import Explained
from surewhy.results.charts import Chart, chart
from surewhy.results.overview import Overview

_MOST_DRIVERS = 3
_MOST_BARS = 10


def main_drivers(explained: Explained) -> list[tuple[str, float]]:
    """Features with their share of all attribution; or words with the share of texts that they lead."""
    if explained.overview is None:
        return [(word, n / explained.n) for word, n in explained.words.most_common(_MOST_DRIVERS)]
    mean = explained.overview.importance()[0]
    leading = explained.overview.order()[:_MOST_DRIVERS]
    return [
        (explained.overview.names[j], mean[j] / mean.sum()) for j in leading if mean[j] > 1e-9 * mean.max()
    ]


def importance_chart(overview: Overview | None) -> Chart | None:
    if overview is None:
        return None
    order, ends = overview.order(), np.array(overview.importance())
    shown, rest = order[:_MOST_BARS], order[_MOST_BARS:]
    names = [overview.names[j] for j in shown]
    return chart(names, ends[:, shown], ["size"] * len(shown), [False] * len(shown), ends[0, rest])
