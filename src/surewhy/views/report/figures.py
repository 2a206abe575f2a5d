"""Plots as images inside the page. An image can run no script, whatever its labels hold."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib import rc_context
from PIL import Image, ImageOps

from surewhy.results.audits.summary import Audit
from surewhy.results.explanation import Explanation
from surewhy.results.interactions import Interaction, Interactions
from surewhy.results.layouts import ImageLayout
from surewhy.results.overview import Overview
from surewhy.views.pairs import summarises
from surewhy.views.plots import style
from surewhy.views.plots.audits import evidence
from surewhy.views.plots.interactions import interactions
from surewhy.views.plots.overlays import image
from surewhy.views.plots.populations import beeswarm, dependence

_WIDTH = 4.8  # inches: two fit side by side on a desktop, and one is legible on a phone
_MOST_NUMBERED, _MOST_JOINED = 40, 3  # segments, and pairs of them
_LEAST_ROWS = 5  # for a plot with one dot per row
_MOST_DEPENDENCE_PLOTS = 3
_BYTES_FOR_50_IMAGES = 620_000
_COMPRESSIONS = ((1, 75), (0.85, 45), (0.75, 30), (0.6, 30), (0.45, 20), (0.35, 20))  # scale and quality
# Text stays text, so the browser supplies the glyphs of any script; and the same run gives the same bytes.
_SETTINGS: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "surewhy",
    "svg.image_inline": True,
    "savefig.bbox": None,
}


@dataclass(frozen=True)
class EmbeddedImage:
    source: str
    description: str


def of_population(overview: Overview | None) -> list[EmbeddedImage]:
    if overview is None or len(overview) < _LEAST_ROWS:
        return []
    pictures = [_picture(partial(beeswarm, overview, most=8), "Each row's attributions, as dots")]
    for j in overview.order()[:_MOST_DEPENDENCE_PLOTS].tolist():
        if any(cell is not None for cell in overview.sample(j)[2]):
            description = f"The attribution of {overview.names[j]} against its value"
            pictures.append(_picture(partial(dependence, overview, overview.names[j]), description))
    return pictures


def of_interactions(result: Interactions) -> list[EmbeddedImage]:
    if len(result) < _LEAST_ROWS or not summarises(result) or (overview := result.overview()).is_partial:
        return []
    pictures = [_picture(partial(interactions, result, most=6), "The mean absolute interaction of each pair")]
    leaders = np.column_stack(result[0].places)[overview.order()[:_MOST_DEPENDENCE_PLOTS]].tolist()
    for pair in leaders:
        feature, partner = (result.feature_names[j] for j in pair)
        description = f"The attribution of {feature} against its value, coloured by {partner}"
        pictures.append(_picture(partial(dependence, result, feature, partner=partner), description))
    return pictures


def of_audit(audit: Audit) -> EmbeddedImage:
    return _picture(partial(evidence, audit, most=5), f"Evidence: {audit.question}")


def of_image(given: Explanation | Interaction, n_images: int) -> EmbeddedImage | None:
    """The more images share the page, the harder each is compressed."""
    row, most = (given.shapley, _MOST_JOINED) if isinstance(given, Interaction) else (given, _MOST_NUMBERED)
    if not isinstance(row.layout, ImageLayout):
        return None
    drawn = Image.open(
        BytesIO(_saved(partial(image, given, most=most, numbered=True), format="tiff", dpi=100))
    ).convert("RGB")
    original = Image.fromarray(row.layout.picture)
    original = ImageOps.contain(original, (int(0.85 * drawn.width), int(0.75 * drawn.height)))
    tinted, drawn = drawn, Image.new("RGB", (original.width + drawn.width, drawn.height), "white")
    drawn.paste(original, (0, (drawn.height - original.height) // 2))
    drawn.paste(tinted, (original.width, 0))
    for scale, quality in _COMPRESSIONS:
        buffer = BytesIO()
        drawn.resize((int(scale * drawn.width), int(scale * drawn.height))).save(
            buffer, "webp", quality=quality
        )
        if buffer.tell() * min(n_images, 50) <= _BYTES_FOR_50_IMAGES:
            break
    return _embedded(
        "webp", buffer.getvalue(), "The image, and beside it its numbered segments, tinted by attribution"
    )


def _picture(draw: Callable[[], Any], description: str) -> EmbeddedImage:
    undated = dict.fromkeys(["Date", "Creator", "Type", "Format"])
    return _embedded("svg+xml", _saved(draw, format="svg", dpi=130, metadata=undated), description)


def _saved(draw: Callable[[], Any], **options: Any) -> bytes:
    buffer = BytesIO()
    with style.detached(_WIDTH), rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        draw().figure.savefig(buffer, **options)
    return buffer.getvalue()


def _embedded(kind: str, content: bytes, description: str) -> EmbeddedImage:
    return EmbeddedImage(f"data:image/{kind};base64,{b64encode(content).decode()}", description)
