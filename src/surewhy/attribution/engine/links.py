"""The scale on which outputs are explained."""

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.errors import ModelOutputError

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
