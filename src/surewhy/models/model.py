"""Call a model, and check what comes back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from surewhy.arrays import Floats
from surewhy.errors import ModelOutputError


@dataclass(eq=False)
class Model:
    """A model behind one interface. Build it with `adapt`."""

    function: Callable[[Any], Any]
    name: str
    scale: str = "output"  # what the numbers are: "probability", "decision score", "prediction", ...
    classes: list[Any] | None = None  # one label per output column, where the model has them
    columns: list[str] | None = None  # the input columns it was fitted on, where it knows them
    batch_size: int | None = None
    returns_labels: bool = False
    n_inputs: int = 0  # inputs sent so far
    n_outputs: int | None = None  # known once it has been called
    device: Any = None  # a torch module's, so that its inputs can be built there
    upload: Callable[[Any], Any] | None = None  # an array as the tensor that a torch module would get
    reads: Callable[[str], tuple[int, int]] | None = None  # the span of a text that fits its window

    def __call__(self, batch: Any) -> Floats:
        """Finite float64 outputs of shape (len(batch), outputs). The model may overwrite `batch`."""
        size, step = len(batch), self.batch_size
        self.n_inputs += size
        if step is None or size <= step:
            returned = self._call(batch)
        else:
            rows = getattr(batch, "iloc", batch)
            returned = np.concatenate([self._call(rows[i : i + step]) for i in range(0, size, step)])
        outputs = self._numbers(returned)
        self.n_outputs = outputs.shape[1]
        return outputs

    def _call(self, batch: Any) -> Any:
        size, returned = len(batch), self.function(batch)
        try:
            outputs = as_numpy(returned)
        except ValueError:
            outputs = np.empty(())
        if size == 1 and outputs.ndim == 0 and outputs.dtype.kind in "biuf":
            outputs = outputs.reshape(1)  # squeezed by the model
        if outputs.ndim not in (1, 2) or len(outputs) != size or outputs.size == 0:
            shape = f" of shape {outputs.shape}" if outputs.ndim else ""
            raise ModelOutputError(
                f"The model returned {type(returned).__name__}{shape} for a batch of {size}. "
                f"It must return shape ({size},) or ({size}, outputs); wrap it in a function that does."
            )
        return outputs.reshape(size, -1)

    def _numbers(self, outputs: Any) -> Floats:
        if self.returns_labels or (outputs.shape[1] == 1 and isinstance(outputs[0, 0], str)):
            return self._indicators(outputs[:, 0])
        try:
            numbers = outputs.astype(
                np.float64, casting="unsafe" if outputs.dtype == object else "same_kind", copy=False
            )
        except (TypeError, ValueError):
            raise ModelOutputError(
                f"The model returned values such as {outputs[0, 0]!r}. It must return numbers or labels."
            ) from None
        if not np.isfinite(numbers).all():
            bad = ~np.isfinite(numbers)
            raise ModelOutputError(
                f"The model returned {numbers[bad][0]} (NaN or infinity) for {bad.any(axis=1).sum()} of "
                f"{len(numbers)} inputs. It must return a finite number for every input, perturbed ones "
                "included; check how it treats missing and unusual values."
            )
        if numbers.shape[1] == 1 and self.classes is not None and len(self.classes) == 2:
            # A binary classifier that scores only its second class.
            return np.hstack([1 - numbers if self.scale == "probability" else -numbers, numbers])
        return numbers

    def _indicators(self, labels: Any) -> Floats:
        """One 0/1 column per label. Labels first seen in a later call are appended."""
        self.returns_labels, self.scale = True, "label indicator"
        known = self.classes or []
        self.classes = known + sorted(set(labels.tolist()) - set(known), key=str)
        return np.column_stack([labels == label for label in self.classes]).astype(np.float64)


def stack_outputs(parts: list[Floats]) -> Floats:
    """The outputs of several calls. A model that returns labels gains a column with each new one."""
    width = max(part.shape[1] for part in parts)
    return np.concatenate([widen(part, width) for part in parts])


def widen(outputs: Floats, width: int) -> Floats:
    """With a column of zeros for each label that the model had not yet shown."""
    return outputs if outputs.shape[1] >= width else np.pad(outputs, [(0, 0), (0, width - outputs.shape[1])])


def as_numpy(returned: Any) -> Any:
    """Always a copy, since a model may hand back a buffer that it reuses."""
    if not hasattr(returned, "detach"):
        return np.asarray(returned).copy()
    # Widened first, as NumPy has no bfloat16.
    numbers = returned.detach().cpu().double().numpy()
    return numbers.copy() if numbers.ctypes.data == returned.data_ptr() else numbers
