"""The one place where a model is called: in bounded batches, counted, and with its answers checked."""

import math
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from surewhy.arguments import OUTPUT_CELLS, check_limit
from surewhy.arrays import AnyArray, Floats, Ints
from surewhy.errors import ModelOutputError, RemoteError
from surewhy.models.model import Model, as_numpy, is_distribution
from surewhy.tables.schema import Schema

_BATCH_BYTES, _MOST_INPUTS = 2**24, 2**16
_FIRST_CALL = 1_024  # inputs, before the number of outputs is known
_FIRST_TIMED_CALL = 16  # rows, before the model's speed is known
_FROM_THE_MODEL = "The model raised this on a batch that surewhy sent it."
# Whose call is under way. A `Remote` reads it to tell a deliberate repeat from a question asked before, also
# from inside a user's own wrapper.
CALLER: "ContextVar[Evaluator | None]" = ContextVar("caller", default=None)


class Decoder(Protocol):
    """Turns codes into a batch of rows, as a `Schema` does."""

    @property
    def row_bytes(self) -> int: ...

    def decode(self, codes: Floats) -> Any: ...


class Evaluator:
    """Calls a model for one request, and counts the inputs from zero.

    `model` takes in what the calls reveal: the number of outputs, and the labels of a model that returns
    them. `stop_at` is the `time.time()` after which optional rows are left out. With `tests_batches`, a
    `Remote` does not split a batch for speed's sake.
    """

    def __init__(self, model: Model, stop_at: float = math.inf, tests_batches: bool = False) -> None:
        self.model, self.stop_at, self.n_inputs, self.tests_batches = model, stop_at, 0, tests_batches
        self._seconds_per_row = math.inf

    @property
    def out_of_time(self) -> bool:
        return time.time() >= self.stop_at

    def __call__(self, batch: Any) -> Floats:
        """Finite float64 outputs of shape (len(batch), outputs). The model may overwrite `batch`."""
        outputs = self._numbers(self._send(self.model.function, batch))
        model, width = self.model, outputs.shape[1]
        if model.n_outputs != width:
            # Serving wrappers, such as MLflow's, give a classifier's probabilities from `predict`.
            wrapped = model.scale == "prediction" and not model.is_regressor and width > 1
            scale = "probability" if wrapped and is_distribution(outputs) else model.scale
            self.model = replace(model, n_outputs=width, scale=scale)
        return outputs

    def predict(self, batch: Any) -> AnyArray | None:
        """The labels that the model's own `predict` gives, if it has one that gives one per input."""
        if self.model.predict is None:
            return None
        labels = self._send(self.model.predict, batch)
        is_score = labels.dtype.kind == "f" and (labels % 1 != 0).any()
        return None if labels.shape[1] > 1 or is_score else labels[:, 0].astype(object)

    def predict_rows(self, schema: Schema, codes: Floats) -> AnyArray | None:
        step = batch_capacity(schema.row_bytes)
        starts = range(0, len(codes), step) if self.model.predict else ()
        parts = [self.predict(schema.decode(codes[start : start + step].copy())) for start in starts]
        return np.concatenate(parts) if parts and all(part is not None for part in parts) else None  # type: ignore[arg-type]

    def on_rows(
        self, schema: Decoder, codes: Floats, needed: int | None = None, may_overwrite: bool = False
    ) -> Floats:
        """The outputs for a table's codes. Past the deadline, rows after the first `needed` are left out."""
        parts: list[Floats] = []
        done, needed = 0, len(codes) if needed is None else needed
        while done < len(codes) and (done < needed or not self.out_of_time):
            started = time.time()
            size = min(max(self.affordable_rows(), needed - done), self.capacity(schema.row_bytes))
            parts.append(
                self(
                    schema.decode(
                        np.array(codes[done : done + size], copy=None if may_overwrite else True, order="C")
                    )
                )
            )
            self._seconds_per_row = (time.time() - started) / len(parts[-1])
            done += len(parts[-1])
            remedy = "Give a random sample of the rows, or wrap the model to return fewer outputs."
            check_limit(
                len(codes) * parts[-1].shape[1],
                OUTPUT_CELLS,
                "The model gives {} numbers for these rows",
                remedy,
            )
        return stack_outputs(parts) if parts else np.empty((0, self.model.n_outputs or 0))

    def capacity(self, input_bytes: int) -> int:
        """How many inputs to send at once, so that neither they nor their outputs take much memory."""
        width = self.model.n_outputs or len(self.model.classes or ())
        return min(batch_capacity(max(input_bytes, 8 * width)), _MOST_INPUTS if width else _FIRST_CALL)

    def affordable_rows(self) -> int:
        """For a call that should take at most half of the time left."""
        if self.stop_at == math.inf:
            return _MOST_INPUTS
        rows = (self.stop_at - time.time()) / 2 / max(self._seconds_per_row, 1e-9)
        return int(np.clip(rows, _FIRST_TIMED_CALL, _MOST_INPUTS))

    def expect_labels(self, labels: list[Any]) -> None:
        """A model that returns labels gets one 0/1 output for each. New ones come last."""
        known = self.model.classes or []
        classes = known + sorted(set(labels) - set(known), key=str)
        self.model = replace(self.model, returns_labels=True, scale="label indicator", classes=classes)

    def _send(self, function: Callable[[Any], Any], batch: Any) -> AnyArray:
        size, step = batch_length(batch), self.model.batch_size
        self.n_inputs += size
        if step is None or size <= step:
            return self._call(function, batch)
        rows = getattr(batch, "iloc", batch)
        return np.concatenate([self._call(function, rows[i : i + step]) for i in range(0, size, step)])

    def _call(self, function: Callable[[Any], Any], batch: Any) -> AnyArray:
        size, outer = batch_length(batch), CALLER.set(self)
        try:
            returned = function(batch)
        except Exception as error:
            error.add_note(_FROM_THE_MODEL)
            raise
        finally:
            CALLER.reset(outer)
        outputs = one_line_each(batch, size, returned)
        if (
            self.model.classes is None
            and self.model.n_outputs is None
            and _names_its_classes(returned, outputs)
        ):
            self.model = replace(self.model, classes=list(returned.columns))
        return outputs

    def _numbers(self, outputs: AnyArray) -> Floats:
        model = self.model
        if model.returns_labels or _are_labels(outputs, model):
            self.expect_labels(outputs[:, 0].tolist())
            return np.column_stack([outputs[:, 0] == one for one in self.model.classes or ()]).astype(float)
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
        if numbers.shape[1] == 1 and model.classes is not None and len(model.classes) == 2:
            # A binary classifier that scores only its second class.
            return np.hstack([1 - numbers if model.scale == "probability" else -numbers, numbers])
        return numbers


def one_line_each(batch: Any, size: int, returned: Any) -> AnyArray:
    """What a model returned for a batch of `size` inputs, as (size, outputs)."""
    try:
        outputs = as_numpy(_in_order_of(batch, returned))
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


def _are_labels(outputs: AnyArray, model: Model) -> bool:
    """Texts are. So are integers that name classes, unless they read as the second one's probability too."""
    if outputs.shape[1] > 1 or isinstance(outputs[0, 0], str):
        return outputs.shape[1] == 1
    numbered = model.scale == "probability" and outputs.dtype.kind in "iu" and model.classes != [0, 1]
    return numbered and set(outputs[:, 0].tolist()) <= set(model.classes or ())


def _names_its_classes(returned: Any, outputs: AnyArray) -> bool:
    """Whether it is a frame with one column of probabilities per class."""
    return (
        hasattr(returned, "columns")
        and outputs.dtype.kind == "f"
        and outputs.shape[1] > 1
        and is_distribution(outputs)
    )


def batch_capacity(input_bytes: int) -> int:
    """How many inputs of this size to build and send at once."""
    return min(max(_BATCH_BYTES // input_bytes, 1), _MOST_INPUTS)


def raised_by_model(error: Exception) -> bool:
    """Whether the model refused its inputs, as against a fault of ours, a lack of memory or an outage."""
    if isinstance(error, RemoteError):
        return error.of_the_input
    return _FROM_THE_MODEL in getattr(error, "__notes__", ()) and not isinstance(error, MemoryError)


def model_failed(error: Exception) -> bool:
    """Whether the model refused its inputs, or gave an answer that cannot be used."""
    return raised_by_model(error) or isinstance(error, ModelOutputError)


def stack_outputs(parts: list[Floats]) -> Floats:
    """The outputs of several calls. A model that returns labels gains a column with each new one."""
    if len(parts) == 1:
        return parts[0]
    width = max(part.shape[1] for part in parts)
    return np.concatenate([widen(part, width) for part in parts])


def widen(outputs: Floats, width: int) -> Floats:
    """With a column of zeros for each label that the model had not yet shown."""
    return outputs if outputs.shape[1] >= width else np.pad(outputs, [(0, 0), (0, width - outputs.shape[1])])


def batch_length(batch: Any) -> int:
    return batch.shape[0] if hasattr(batch, "shape") else len(batch)  # a sparse matrix has no len


def _in_order_of(batch: Any, returned: Any) -> Any:
    """A model that sorts a pandas frame returns each answer under its row's index."""
    if not (hasattr(batch, "iloc") and hasattr(returned, "iloc")) or returned.index.equals(batch.index):
        return returned
    shuffled = batch.index.is_unique and returned.index.is_unique and returned.index.isin(batch.index).all()
    # An index that the model has reset says nothing of the rows.
    was_reset = np.array_equal(returned.index, range(len(returned)))
    return (
        returned.loc[batch.index] if shuffled and len(returned) == len(batch) and not was_reset else returned
    )


def take_columns(outputs: Floats, columns: Ints) -> Floats:
    """A label that the model had not yet shown has a column of zeros."""
    return widen(outputs, columns.max() + 1)[:, columns]
