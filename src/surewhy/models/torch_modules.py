"""Call a torch module for its outputs alone, and leave it as it was found."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from threading import RLock
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

from surewhy.errors import InputError
from surewhy.models.model import Model

_LOCKS: WeakKeyDictionary[torch.nn.Module, RLock] = WeakKeyDictionary()


def from_module(
    module: torch.nn.Module, call: Callable[[Any], Any] | None = None, dtype: torch.dtype | None = None
) -> Model:
    """`call` stands in for calling the module, and `dtype` is that of its input where that is known."""
    tensors = list(chain(module.parameters(), module.buffers()))
    device = tensors[0].device if tensors else None
    dtype = dtype or next((t.dtype for t in tensors if t.is_floating_point()), torch.get_default_dtype())
    return Model(
        function=partial(_forward, module, module if call is None else call, device, dtype),
        name=type(module).__name__,
        scale="raw output",
        module=module,
        device=device,
        upload=partial(_tensor, module=module, dtype=dtype),
    )


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """No dropout, no change to running statistics and no gradients. Each layer gets its own mode back.

    Threads take turns, since one that finished would otherwise switch dropout back on under another.
    """
    # Not inference_mode: a tensor that the module cached under it could never be trained with.
    with _LOCKS.setdefault(module, RLock()), torch.no_grad():
        training = [layer for layer in module.modules() if getattr(layer, "training", False)]
        if training:
            with suppress(NotImplementedError):  # an exported graph has its mode built in
                module.eval()
        try:
            yield
        finally:
            for layer in training:
                layer.training = True


def _forward(
    module: torch.nn.Module,
    call: Callable[[Any], Any],
    device: torch.device | None,
    dtype: torch.dtype,
    batch: Any,
) -> Any:
    if isinstance(batch, list) and isinstance(batch[0], np.ndarray | torch.Tensor):
        if len({one.shape for one in batch}) == 1:
            batch = torch.stack([torch.as_tensor(one) for one in batch])
    elif isinstance(batch, np.ndarray) or hasattr(batch, "columns"):
        batch = _tensor(batch, module, dtype)
    if isinstance(batch, torch.Tensor):
        # Double precision is NumPy's default and seldom the module's.
        batch = batch.to(device, dtype if batch.dtype == torch.float64 else None)
    with evaluating(module):
        return scores_of(call(batch))


def scores_of(outputs: Any) -> Any:
    if isinstance(outputs, Mapping):
        return outputs.get("logits", outputs)
    return outputs[0] if isinstance(outputs, tuple) else outputs


def _tensor(batch: Any, module: torch.nn.Module, dtype: torch.dtype) -> torch.Tensor:
    array = np.asarray(batch)
    if array.dtype.kind not in "biuf":
        array = _numbers(batch)
    tensor = torch.as_tensor(np.require(array, requirements=["C", "W"]))
    takes_indices = any(isinstance(m, torch.nn.Embedding | torch.nn.EmbeddingBag) for m in module.modules())
    return tensor if takes_indices and array.dtype.kind in "iu" else tensor.to(dtype)


def _numbers(batch: Any) -> Any:
    """A table of mixed dtypes as floats."""
    named = [(name, batch[name]) for name in batch.columns] if hasattr(batch, "columns") else None
    columns = []
    for name, column in named or enumerate(batch.T):
        try:
            columns.append(np.asarray(column).astype(np.float64, casting=_casting(column)))
        except (TypeError, ValueError):
            raise InputError(
                f"Column {name!r} holds values such as {np.asarray(column)[0]!r}, and a torch module takes "
                "numbers. Pass a function that encodes the table and calls the module."
            ) from None
    return np.column_stack(columns)


def _casting(column: Any) -> Any:
    return "unsafe" if np.asarray(column).dtype == object else "same_kind"
