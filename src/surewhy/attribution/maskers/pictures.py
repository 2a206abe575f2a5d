"""Read NumPy, torch and PIL images as (height, width, channels) pixels, and write them back as they came."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.maskers.regions import is_tensor, painter, to_numpy
from surewhy.errors import InputError
from surewhy.models.model import Model

_CHANNEL_COUNTS = (1, 3, 4)
_ORIENTATION = 274  # the EXIF tag
# For each orientation: whether to swap the axes, then the steps down and across.
_UPRIGHT = {
    2: (0, 1, -1),
    3: (0, -1, -1),
    4: (0, -1, 1),
    5: (1, 1, 1),
    6: (1, 1, -1),
    7: (1, -1, -1),
    8: (1, -1, 1),
}


@dataclass(frozen=True, eq=False)
class Picture:
    item: Any  # as it was given
    channels: str  # where its channel axis is: "first", "last" or "none"
    pixels: Any  # (height, width, channels)

    @classmethod
    def read(cls, item: Any, channels: str | None) -> "Picture":
        if is_pil(item):
            pixels = np.asarray(item if item.mode not in ("P", "PA", "1") else item.convert("RGB"))
            return cls(item, "last", pixels.reshape(*pixels.shape[:2], -1))
        pixels = to_numpy(item)
        channels = "none" if pixels.ndim == 2 else channels or _channel_axis(item)
        if channels is None or pixels.ndim != 2 + (channels != "none") or not pixels.size:
            raise InputError(
                f"An image has shape {pixels.shape}. It must be (height, width), or have 1, 3 or 4 channels "
                "first or last; for another number, say where they are with channels='first' or 'last'."
            )
        if pixels.dtype.kind not in "biuf":
            raise TypeError(f"An image has dtype {pixels.dtype}. It must hold numbers.")
        if not np.isfinite(pixels).all():
            raise InputError(
                "An image holds NaN or infinity. Fill those pixels in, or use Array(baseline, groups)."
            )
        return cls(
            item, channels, np.moveaxis(pixels, 0, 2) if channels == "first" else np.atleast_3d(pixels)
        )

    def painter(self, filling: Any, segments: Ints, model: Model) -> Callable[[Bools], Any]:
        if is_pil(self.item):
            return self._pil_painter(np.broadcast_to(filling, self.pixels.shape), segments)
        return painter(self.item, self._as_given(filling), self._as_given(segments[:, :, None]), model)

    def upright(self, array: Any) -> Any:
        orientation = self.item.getexif().get(_ORIENTATION) if is_pil(self.item) else None
        swap, down, across = _UPRIGHT.get(orientation or 1, (0, 1, 1))
        return np.ascontiguousarray((array.swapaxes(0, 1) if swap else array)[::down, ::across])

    def colours(self, longest: int) -> Floats:
        """For viewing and segmenting: (height, width, 3) in [0, 1], by every n-th pixel if it is large."""
        pixels = (
            np.asarray(self.item.convert("RGB")) if getattr(self.item, "mode", 0) == "CMYK" else self.pixels
        )
        step = -(-max(pixels.shape[:2]) // longest)
        shown = pixels[::step, ::step, [0, 1, 2] if pixels.shape[2] >= 3 else [0, 0, 0]].astype(np.float32)
        low, high = shown.min(), shown.max()
        if pixels.dtype == np.uint8:
            low, high = 0, 255
        elif low >= 0 and high <= 1:
            low, high = 0, 1
        return (shown - low) / ((high - low) or 1)

    def _as_given(self, pixels: Any) -> Any:
        if self.channels == "none":
            return pixels[:, :, 0]
        return np.ascontiguousarray(np.moveaxis(pixels, 2, 0) if self.channels == "first" else pixels)

    def _pil_painter(self, filling: Any, segments: Ints) -> Callable[[Bools], Any]:
        from PIL import Image

        image = self.item
        if image.mode in ("P", "PA", "1"):
            cover = Image.fromarray(np.ascontiguousarray(filling))
            cover = cover if image.mode == "1" else cover.quantize(palette=image.convert("P"))
            cover = cover.convert(image.mode)
        else:
            cover = Image.frombytes(image.mode, image.size, filling.tobytes())

        def paint(keep: Bools) -> Any:
            masked = image.copy()  # which keeps the palette and the EXIF orientation
            masked.paste(cover, mask=Image.fromarray((~keep).take(segments)))
            return masked

        return lambda masks: [paint(keep) for keep in masks]


def as_batch(inputs: Any, channels: str | None) -> Any:
    """A list of images, or an array or tensor whose first axis counts them."""
    images = [inputs] if is_pil(inputs) else list(inputs) if isinstance(inputs, list | tuple) else None
    for one in images or ([inputs] if images is None else []):
        if not (is_pil(one) or is_tensor(one) or isinstance(one, np.ndarray)):
            raise TypeError(
                f"Image takes NumPy arrays, torch tensors or PIL images, not {type(one).__name__}. "
                "Open a file with PIL.Image.open."
            )
    if images is None:
        if inputs.ndim not in (2, 3, 4):
            raise InputError(
                f"inputs has shape {tuple(inputs.shape)}. Images have 2 or 3 axes, and a batch one more."
            )
        single = inputs.ndim == 2 or (
            inputs.ndim == 3 and (channels or _channel_axis(inputs)) in ("first", "last")
        )
        # To NumPy users, digits[:1] is a batch of one; to torch users it is one grey image.
        if single and channels is None and inputs.ndim == 3 and not is_tensor(inputs):
            single = inputs.shape[2] in _CHANNEL_COUNTS or len(inputs) == 3
        images = inputs[None] if single else inputs
    if not len(images):
        raise InputError("inputs holds no image. Pass at least one.")
    return images


def is_pil(item: Any) -> bool:
    return hasattr(item, "getexif")


def _channel_axis(item: Any) -> str | None:
    sizes = {"first": item.shape[0], "last": item.shape[-1]} if item.ndim else {}
    usual = ("first", "last") if is_tensor(item) else ("last", "first")
    return next((axis for axis in usual if sizes.get(axis) in _CHANNEL_COUNTS), None)
