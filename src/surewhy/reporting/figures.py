"""Plots as images inside the page. An image can run no script, whatever its labels hold."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from typing import Any

from matplotlib import rc_context

from surewhy import plot
from surewhy.plot import style
from surewhy.results.explanation import Explanation
from surewhy.results.overview import Overview

_WIDTH = 4.8  # inches: two fit side by side on a desktop, and one is legible on a phone
_LEAST_ROWS = 5  # for a plot with one dot per row
_MOST_DEPENDENCE_PLOTS = 3
# Text stays text, so the browser supplies the glyphs of any script; and the same run gives the same bytes.
_SETTINGS: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "surewhy",
    "svg.image_inline": True,
    "savefig.bbox": None,
}


@dataclass(frozen=True)
class Picture:
    source: str
    description: str


def of_population(overview: Overview | None) -> list[Picture]:
    if overview is None or len(overview) < _LEAST_ROWS:
        return []
    pictures = [_picture(partial(plot.beeswarm, overview, most=8), "Each row's attributions, as dots")]
    for j in overview.order()[:_MOST_DEPENDENCE_PLOTS].tolist():
        if any(cell is not None for cell in overview.sample(j)[2]):
            description = f"The attribution of {overview.names[j]} against its value"
            pictures.append(_picture(partial(plot.dependence, overview, overview.names[j]), description))
    return pictures


def of_audit(audit: Any, question: str) -> Picture:
    return _picture(partial(plot.evidence, audit, most=5), f"Evidence: {question}")


def of_input(row: Explanation) -> Picture | None:
    """The text or image itself, marked with its attributions."""
    return None


def _picture(draw: Callable[[], Any], description: str, photograph: bool = False) -> Picture:
    buffer = BytesIO()
    with style.detached(_WIDTH), rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = draw().figure
        if photograph:
            figure.savefig(buffer, format="webp", dpi=90, pil_kwargs={"quality": 60})
        else:
            figure.savefig(
                buffer, format="svg", dpi=130, metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"])
            )
    kind = "webp" if photograph else "svg+xml"
    return Picture(f"data:image/{kind};base64,{b64encode(buffer.getvalue()).decode()}", description)
