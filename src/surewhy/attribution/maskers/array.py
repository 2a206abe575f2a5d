"""Arrays of any shape: an absent group of elements takes the baseline's values."""

import zlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from surewhy.arrays import AnyArray, Ints
from surewhy.attribution.maskers.masker import Instance
from surewhy.attribution.maskers.regions import (
    BoundRegions,
    Canvas,
    is_tensor,
    numbered,
    painter,
    region_codes,
    to_numpy,
)
from surewhy.errors import InputError
from surewhy.models.model import Model
from surewhy.results.layouts import ArrayLayout


@dataclass(frozen=True, eq=False)
class Array:
    """Replace absent elements with those of `baseline`, in NumPy arrays or torch tensors.

    `groups` labels each element with a number or a string, and elements of one label are one feature; by
    default each is its own. Both broadcast against one input. The first axis of the inputs counts them,
    unless they are one-dimensional or have as many axes as `baseline` or `groups`: then they are one input.

    >>> import surewhy as sw
    >>> masker = sw.Array(0.0, groups=["early", "early", "late", "late"])
    >>> e = sw.explain(lambda x: x.sum(axis=1), np.array([1.0, 2.0, 4.0, 8.0]), masker)
    >>> e[0].feature_names, e[0].values.tolist()
    (('early', 'late'), [3.0, 12.0])
    """

    baseline: Any
    groups: Any = None

    def bind(self, inputs: Any, model: Model) -> BoundRegions:
        if hasattr(inputs, "columns"):
            raise TypeError(
                "inputs is a data frame. Use Table(background), with one row for a single baseline."
            )
        items = _batch(inputs, max(np.ndim(self.baseline), np.ndim(self.groups), 1))
        shape = tuple(items.shape[1:])
        baseline = _aligned(_numeric(self.baseline, "baseline"), shape, "baseline")
        if self.groups is None:
            _, regions = numbered(np.arange(np.prod(shape)).reshape(shape), "Array without groups")
            names = [f"x{at[0]}" if len(at) == 1 else f"x{list(at)}" for at in np.ndindex(shape)]
        else:
            labels, regions = numbered(_aligned(to_numpy(self.groups), shape, "groups"), "groups")
            names = [label if isinstance(label, str) else f"group {label}" for label in labels]
        baseline = _in_dtype(baseline, to_numpy(items[:1]).dtype)
        key = zlib.crc32(regions.tobytes(), zlib.crc32(baseline.tobytes()))
        return BoundRegions(
            items, partial(_prepare, items, baseline, regions, tuple(names), model), model, key
        )


def _prepare(
    items: Any, baseline: AnyArray, regions: Ints, names: tuple[str, ...], model: Model, row: int
) -> Canvas:
    numbers = to_numpy(items[row])
    layout = ArrayLayout(np.broadcast_to(regions, numbers.shape))
    values: list[Any] = [None] * len(names)
    if len(names) == numbers.size:
        values = numbers.ravel()[np.argsort(regions, axis=None)].tolist()
    instance = Instance(
        names=names,
        values=tuple(None if value != value else value for value in values),
        key=zlib.crc32(numbers.tobytes()),
        layout=layout,
        codes=region_codes(numbers, baseline, regions),
    )
    return Canvas(instance, painter(items[row], baseline, regions, model))


def _batch(inputs: Any, axes: int) -> Any:
    if isinstance(inputs, list | tuple) and len(inputs) and is_tensor(inputs[0]):
        import torch

        inputs = torch.stack(inputs)
    items = inputs if is_tensor(inputs) else _numeric(inputs, "inputs")
    if items.ndim == 0 or 0 in items.shape:
        raise InputError(f"inputs has shape {tuple(items.shape)}. Pass at least one array with elements.")
    # A leading axis of one is a batch, even where the baseline was made with zeros_like(inputs).
    return items[None] if items.ndim == 1 or (items.ndim <= axes and len(items) > 1) else items


def _numeric(value: Any, argument: str) -> AnyArray:
    try:
        numbers = to_numpy(value)
    except ValueError:
        raise InputError(
            f"{argument} has parts of different shapes. Explain each shape separately."
        ) from None
    if numbers.dtype.kind not in "biufc":
        raise TypeError(f"{argument} must hold numbers, not {numbers.dtype} such as {numbers.ravel()[:1]}.")
    return numbers


def _aligned(array: AnyArray, shape: tuple[int, ...], argument: str) -> AnyArray:
    """With as many axes as one input."""
    sizes = array.shape[1:] if array.ndim == len(shape) + 1 and len(array) == 1 else array.shape
    sizes = (1,) * (len(shape) - len(sizes)) + sizes
    if len(sizes) != len(shape) or any(
        size not in (1, full) for size, full in zip(sizes, shape, strict=True)
    ):
        raise InputError(
            f"{argument} has shape {array.shape}, which does not broadcast to one input's shape {shape}. "
            "Give it that shape, with 1 along any axis that it does not vary on."
        )
    return array.reshape(sizes)


def _in_dtype(baseline: AnyArray, dtype: np.dtype[Any]) -> AnyArray:
    """The inputs' dtype, unless that would turn a baseline of 0.5 into 0."""
    with np.errstate(invalid="ignore"):
        cast = baseline.astype(dtype)
    return (
        cast
        if dtype.kind in "fc" or (cast == baseline).all()
        else baseline.astype(np.result_type(baseline, dtype))
    )
