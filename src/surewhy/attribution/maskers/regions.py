"""What images and arrays share: each element belongs to a feature, and an absent one takes a baseline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surewhy.arguments import check_limit
from surewhy.arrays import AnyArray, Bools, Floats, Ints
from surewhy.attribution.maskers.masker import Instance
from surewhy.attribution.perturbations import Perturbations
from surewhy.caching import Cache
from surewhy.errors import InputError
from surewhy.models.model import Model

_MOST_FEATURES = 5_000
_KEPT_BYTES = 2**27  # of the inputs whose canvases are kept between model calls
_ACCELERATOR_BATCHES = 10  # how much larger a batch may be off the CPU


@dataclass(frozen=True, eq=False)
class Canvas:
    """One input, ready to be masked. `paint` turns (n, features) masks into n model inputs."""

    instance: Instance
    paint: Callable[[Bools], Any]


class BoundRegions:
    background = None

    def __init__(self, items: Any, prepare: Callable[[int], Canvas], model: Model, key: int) -> None:
        self._prepare, self._count, self._listed = prepare, len(items), isinstance(items, list)
        size = max(_bytes(item) for item in (items if self._listed else items[:1]))
        self._canvases = Cache[Canvas](max(_KEPT_BYTES // size, 4))
        device = model.device or getattr(items[0], "device", "cpu")
        self.input_bytes = max(size // (1 if str(device) == "cpu" else _ACCELERATOR_BATCHES), 1)
        self.key = key

    def __len__(self) -> int:
        return self._count

    def instance(self, row: int) -> Instance:
        return self._canvas(row).instance

    def render(self, parts: Sequence[tuple[int, Perturbations]]) -> Any:
        painted = [self._canvas(row).paint(part.keep) for row, part in parts]
        if self._listed:
            return [one for batch in painted for one in batch]
        if len(painted) == 1:
            return painted[0]
        if is_tensor(painted[0]):
            import torch

            return torch.cat(painted)
        return np.concatenate(painted)

    def conditions(self, row: int, bounds: tuple[Floats, Floats] | None) -> tuple[str, ...]:
        instance = self.instance(row)
        return tuple(
            name if value is None else f"{name} = {value:.4g}"
            for name, value in zip(instance.names, instance.values, strict=True)
        )

    def _canvas(self, row: int) -> Canvas:
        return self._canvases.get(row, lambda: self._prepare(row))


def painter(item: Any, baseline: AnyArray, regions: Ints, model: Model) -> Callable[[Bools], Any]:
    """`baseline` has the dtype to paint in. It and `regions` broadcast against `item`."""
    if not is_tensor(item):
        original = item.astype(baseline.dtype, copy=False)
        if model.upload is None:
            return lambda keep: np.where(keep.take(regions, axis=1), original, baseline)
        item = model.upload(original)
    import torch

    # Everything but the masks goes to the device once.
    device = model.device or item.device
    original, filling, where = (_tensor(one).to(device) for one in (item, baseline, regions.astype(np.int64)))
    dtype = original.dtype if original.is_floating_point() else filling.dtype
    if dtype == torch.float64 and not original.is_floating_point():
        dtype = torch.get_default_dtype()
    original, filling = original.to(dtype), filling.to(dtype)
    return lambda keep: torch.where(_tensor(keep).to(device)[:, where], original, filling)


def numbered(labels: Any, argument: str) -> tuple[list[Any], Ints]:
    """The distinct labels in order, and each element's place among them."""
    labels = to_numpy(labels)
    if labels.dtype.kind == "f" and (labels % 1 != 0).any():
        raise InputError(
            f"{argument} holds {labels[labels % 1 != 0][0]}. Label with whole numbers or strings."
        )
    distinct, places = np.unique(
        labels.astype(int) if labels.dtype.kind == "f" else labels, return_inverse=True
    )
    check_limit(len(distinct), _MOST_FEATURES, argument + " makes {} features", "Use larger ones.")
    return distinct.tolist(), places.reshape(labels.shape).astype(np.min_scalar_type(len(distinct)))


def region_codes(original: AnyArray, baseline: AnyArray, regions: Ints) -> Floats:
    """0 for a feature that equals its baseline, so that its value is known without sampling; else 1."""
    differs = original != baseline
    codes = np.zeros(int(regions.max()) + 1)
    codes[np.broadcast_to(regions, differs.shape)[differs]] = 1
    return codes


def is_tensor(value: Any) -> bool:
    return hasattr(value, "detach")


def to_numpy(value: Any) -> AnyArray:
    if not is_tensor(value):
        return np.asarray(value)
    value = value.detach().cpu()
    return (value.float() if "bfloat" in str(value.dtype) else value).numpy()


def _tensor(value: Any) -> Any:
    import torch

    return (
        value.detach() if is_tensor(value) else torch.from_numpy(np.require(value, requirements=["C", "W"]))
    )


def _bytes(item: Any) -> int:
    return max(int(item.nbytes) if hasattr(item, "nbytes") else 4 * item.width * item.height, 1)
