"""Arrays of any shape: an absent group of elements takes the baseline's values."""

import zlib
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np

from surewhy.arguments import check_choice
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

_RAGGED = "If they are inputs of different shapes, explain each shape separately."


@dataclass(frozen=True, eq=False)
class Array:
    """Replace absent elements with those of `baseline`, in NumPy arrays or torch tensors.

    `groups` labels each element with a number or a string, and elements of one label are one feature; by
    default each is its own. Both broadcast against one input.

    The first axis of the inputs counts them. They are one input if they are one-dimensional, if `groups`
    varies along that axis, or if `baseline` has their very shape. Other shapes that could be read both ways
    need `batch`: False for one input, or True for a batch, whose inputs may each have their own baseline.

    >>> import surewhy as sw
    >>> masker = sw.Array(0.0, groups=["early", "early", "late", "late"])
    >>> e = sw.explain(lambda x: x.sum(axis=1), np.array([1.0, 2.0, 4.0, 8.0]), masker)
    >>> e[0].feature_names, e[0].values.tolist()
    (('early', 'late'), [3.0, 12.0])
    """

    baseline: Any
    groups: Any = None
    _: KW_ONLY
    batch: bool | None = None

    def bind(self, inputs: Any, model: Model) -> BoundRegions:
        if hasattr(inputs, "columns"):
            raise TypeError(
                "inputs is a data frame. Use Table(background), with one row for a single baseline."
            )
        items, baseline = _stacked(inputs), _numeric(self.baseline, "baseline")
        items = items if self._is_batch(tuple(items.shape), baseline.shape) else items[None]
        shape = tuple(items.shape[1:])
        own_baselines = baseline.ndim == items.ndim and len(baseline) == len(items)
        baselines = np.stack(
            [_aligned(one, shape, "baseline") for one in (baseline if own_baselines else [baseline])]
        )
        if self.groups is None:
            _, regions = numbered(np.arange(np.prod(shape)).reshape(shape), "Array without groups")
            names = [f"x{at[0]}" if len(at) == 1 else f"x{list(at)}" for at in np.ndindex(shape)]
        else:
            labels, regions = numbered(_aligned(to_numpy(self.groups), shape, "groups"), "groups")
            names = [label if isinstance(label, str) else f"group {label}" for label in labels]
        baselines = _in_dtype(baselines, to_numpy(items[:1]).dtype)
        key = zlib.crc32(regions.tobytes(), zlib.crc32(baselines.tobytes()))
        return BoundRegions(
            items, partial(_prepare, items, baselines, regions, tuple(names), model), model, key
        )

    def _is_batch(self, shape: tuple[int, ...], baseline: tuple[int, ...]) -> bool:
        check_choice("batch", self.batch, (None, False, True))
        if self.batch is not None:
            return self.batch
        groups = () if self.groups is None else to_numpy(self.groups).shape
        if len(shape) == 1:
            return False
        # A leading axis of one is a batch, even where the baseline was made with zeros_like(inputs).
        if shape[0] == 1 or len(shape) > max(len(baseline), len(groups)):
            return True
        if len(shape) < max(len(baseline), len(groups)) or (len(groups) == len(shape) and groups[0] > 1):
            return False
        if baseline == shape and (self.groups is None or len(shape) == 2):
            return False
        given = (
            f"baseline has shape {baseline}" if len(baseline) == len(shape) else f"groups has shape {groups}"
        )
        raise InputError(
            f"inputs has shape {shape} and {given}, so inputs could be one input or {shape[0]:,} of shape "
            f"{shape[1:]}. Say which: Array(..., batch=True) for {shape[0]:,} inputs, or batch=False for one."
        )


def several_arrays(argument: str, remedy: str = "") -> InputError:
    message = (
        f"{argument} holds several separate arrays, and surewhy gives a model only one. If the model takes "
        f"several, join them along their last axis and pass a function that splits them again."
    )
    return InputError(f"{message} {remedy}".strip())


def _prepare(
    items: Any, baselines: AnyArray, regions: Ints, names: tuple[str, ...], model: Model, row: int
) -> Canvas:
    numbers, baseline = to_numpy(items[row]), baselines[row % len(baselines)]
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


def _stacked(inputs: Any) -> Any:
    if isinstance(inputs, list | tuple) and len(inputs) and all(map(is_tensor, inputs)):
        import torch

        if len({one.shape for one in inputs}) > 1:
            raise several_arrays("inputs", _RAGGED)
        inputs = torch.stack(list(inputs))
    items = inputs if is_tensor(inputs) else _numeric(inputs, "inputs")
    if items.ndim == 0 or 0 in items.shape:
        raise InputError(f"inputs has shape {tuple(items.shape)}. Pass at least one array with elements.")
    return items


def _numeric(value: Any, argument: str) -> AnyArray:
    if isinstance(value, Mapping):
        raise several_arrays(argument)
    try:
        numbers = to_numpy(value)
    except ValueError:
        raise several_arrays(argument, _RAGGED) from None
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
