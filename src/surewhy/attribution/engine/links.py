"""The scale on which outputs are explained."""

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.errors import ModelOutputError
from surewhy.statistics.repeated_outputs import differ

LINKS = ("identity", "logit")
CLIP = 1e-12  # the log-odds stay within +/-27.6


def apply_link(link: str, outputs: Floats) -> Floats:
    if link == "identity":
        return outputs
    if (outside := np.abs(outputs - 0.5) > 0.5 + 1e-6).any():
        raise ModelOutputError(
            f"link='logit' needs probabilities, but the model returned {outputs[outside][0]:g}. "
            "Use link='identity'."
        )
    return np.log(np.maximum(outputs, CLIP)) - np.log(np.maximum(1 - outputs, CLIP))


def count_clipped(link: str, outputs: Floats) -> Ints:
    """For each column of outputs, how many the link clips."""
    if link == "identity":
        return np.zeros(outputs.shape[1], dtype=int)
    return ((outputs < CLIP) | (1 - outputs < CLIP)).sum(axis=0)


def variance_of(link: str, first: Floats, again: Floats, others: Floats) -> Floats:
    """Per column, that of one linked output, from two of each input. Rounding does not count."""
    gaps = apply_link(link, first) - apply_link(link, again)
    return np.mean(gaps**2, axis=0) / 2 * differ(first, again, others)
