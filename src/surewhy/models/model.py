"""What is known of a model: how to call it, and what its outputs mean."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Model:
    """Build it with `adapt`, and call it through an `Evaluator`."""

    function: Callable[[Any], Any]
    name: str
    scale: str = "output"  # what the numbers are: "probability", "decision score", "prediction", ...
    classes: list[Any] | None = None  # one label per output column, where the model has them
    columns: list[str] | None = None  # the input columns it was fitted on, where it knows them
    batch_size: int | None = None
    returns_labels: bool = False
    n_outputs: int | None = None  # known once it has been called
    module: Any = None  # the torch module behind `function`, for searches that follow its gradient
    activation: str | None = None  # what turns the module's logits into probabilities
    device: Any = None  # the module's, so that its inputs can be built there
    upload: Callable[[Any], Any] | None = None  # an array as the tensor that a torch module would get
    reads: Callable[[str], tuple[int, int]] | None = None  # the span of a text that fits its window


def as_numpy(returned: Any) -> NDArray[Any]:
    """Always a copy, since a model may hand back a buffer that it reuses."""
    if not hasattr(returned, "detach"):
        return np.asarray(returned).copy()
    # Widened first, as NumPy has no bfloat16.
    numbers = returned.detach().cpu().double().numpy()
    return numbers.copy() if numbers.ctypes.data == returned.data_ptr() else numbers
