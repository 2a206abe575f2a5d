"""Turn a classifier's logits into probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from surewhy.arguments import check_choice
from surewhy.errors import InputError
from surewhy.models.model import Model, as_numpy


@dataclass(frozen=True, eq=False)
class Probabilities:
    """Explain the probabilities of a module or function that returns logits.

    Without this a module's outputs are explained as they are, since nothing tells logits from a
    regression. `activation` is "softmax" across the outputs, or "sigmoid" of each; a single logit always
    takes the sigmoid. `classes` names the outputs.

    >>> import surewhy as sw
    >>> model = Probabilities(lambda x: x, classes=["cat", "dog"])
    >>> e = sw.explain(model, np.array([0.0, np.log(3)]), sw.Array(0.0))
    >>> e[0].output, round(e[0].prediction, 2)
    ("probability of class 'dog'", 0.75)
    """

    model: Any
    _: KW_ONLY
    classes: Sequence[Any] | None = None
    activation: str = "softmax"

    def __post_init__(self) -> None:
        check_choice("activation", self.activation, ("softmax", "sigmoid"))

    def applied_to(self, logits: Model) -> Model:
        classes = logits.classes if self.classes is None else np.asarray(self.classes, dtype=object).tolist()
        if logits.scale == "probability":
            return replace(logits, classes=classes)
        function = partial(_activated, logits.function, self.activation, classes)
        return replace(
            logits,
            function=function,
            activation=self.activation,
            scale="probability",
            classes=classes,
            # Two names may be those of a single logit's classes, which do compete.
            multi_label=self.activation == "sigmoid" and len(classes or ()) != 2,
        )


def activate_tensor(logits: Any, activation: str) -> Any:
    return logits.sigmoid() if activation == "sigmoid" or logits.shape[1] == 1 else logits.softmax(1)


def _activated(function: Callable[[Any], Any], activation: str, classes: list[Any] | None, batch: Any) -> Any:
    size, logits = len(batch), function(batch)
    if not hasattr(logits, "softmax"):
        from scipy.special import expit, softmax

        logits = as_numpy(logits).reshape(size, -1)
        outputs = (
            expit(logits) if activation == "sigmoid" or logits.shape[1] == 1 else softmax(logits, axis=1)
        )
    else:
        # Single precision would round a confident probability to 1. Apple's GPUs have nothing wider.
        logits = (logits.cpu() if logits.is_mps else logits).reshape(size, -1).double()
        outputs = activate_tensor(logits, activation)
    width = outputs.shape[1]
    if classes is not None and len(classes) not in (width, max(width, 2)):
        raise InputError(
            f"classes has {len(classes)} names, but the model has {width} outputs. Give one each."
        )
    return outputs
