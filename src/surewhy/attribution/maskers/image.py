"""Images, as arrays, tensors or PIL images: an absent segment is painted over."""

import zlib
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np

from surewhy.arguments import check_between, check_choice, check_count
from surewhy.arrays import AnyArray, Bools, Floats, Ints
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
from surewhy.errors import InputError, require
from surewhy.models.model import Model
from surewhy.results.layouts import ImageLayout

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
_LONGEST_SEGMENTED = 256
_LONGEST_SHOWN = 640
_BLUR = 0.05  # the deviation, as a share of the shorter side


@dataclass(frozen=True, eq=False)
class Picture:
    item: Any  # as it was given
    channels: str  # where its channel axis is: "first", "last" or "none"
    pixels: AnyArray  # (height, width, channels)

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

    def painter(self, filling: AnyArray, segments: Ints, model: Model) -> Callable[[Bools], Any]:
        if is_pil(self.item):
            return self._pil_painter(np.broadcast_to(filling, self.pixels.shape), segments)
        return painter(self.item, self._as_given(filling), self._as_given(segments[:, :, None]), model)

    def upright(self, array: AnyArray) -> AnyArray:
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

    def _as_given(self, pixels: AnyArray) -> AnyArray:
        if self.channels == "none":
            return pixels[:, :, 0]
        return np.ascontiguousarray(np.moveaxis(pixels, 2, 0) if self.channels == "first" else pixels)

    def _pil_painter(self, filling: AnyArray, segments: Ints) -> Callable[[Bools], Any]:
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


@dataclass(frozen=True, eq=False)
class Image:
    """Split images into segments, and paint over the absent ones.

    The model gets the type, dtype and layout that it was given: arrays, tensors or a list of PIL images.

    Args:
        segments: "slic" for superpixels, "grid", a (height, width) map of labels, one such map per
            image, or a function from an image to its map.
        n_segments: About how many segments "slic" or "grid" makes. A grid also takes (rows, columns).
        compactness: Larger values make SLIC's superpixels squarer.
        fill: "mean" for the image's mean colour, "segment_mean", "blur", a number, one number per
            channel, or a reference image. Numbers are on the scale of the inputs.
        channels: "first", "last" or "none", where the shape leaves it open.

    >>> import surewhy as sw
    >>> masker = sw.Image("grid", n_segments=(1, 2), fill=0)
    >>> e = sw.explain(lambda x: x[:, :, :4].sum(axis=(1, 2)), np.ones((8, 8)), masker)
    >>> e[0].values.tolist()
    [32.0, 0.0]
    """

    segments: Any = "slic"
    _: KW_ONLY
    n_segments: int | tuple[int, int] = 25
    compactness: float = 15.0
    fill: Any = "mean"
    channels: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.segments, str):
            check_choice("segments", self.segments, ("slic", "grid"))
        if isinstance(self.fill, str):
            check_choice("fill", self.fill, ("mean", "segment_mean", "blur"))
        is_grid = isinstance(self.segments, str) and self.segments == "grid"
        for count in (
            np.ravel(self.n_segments) if is_grid and np.shape(self.n_segments) == (2,) else [self.n_segments]
        ):
            check_count("n_segments", count)
        check_between("compactness", self.compactness)
        check_choice("channels", self.channels, (None, "first", "last", "none"))

    def bind(self, inputs: Any, model: Model) -> BoundRegions:
        images = as_batch(inputs, self.channels)
        if (
            not callable(self.segments)
            and np.ndim(self.segments[0]) == 2
            and len(self.segments) != len(images)
        ):
            raise InputError(
                f"segments has {len(self.segments)} maps for {len(images)} images. Give one for each."
            )
        # The segments and the fill count in each image's own key.
        return BoundRegions(images, partial(self._prepare, images, model), model, key=0)

    def _prepare(self, images: Any, model: Model, row: int) -> Canvas:
        picture = Picture.read(images[row], self.channels)
        labels, segments = numbered(self._label_map(picture, row), "segments")
        filling = _in_dtype(self._filling(picture, segments), picture.pixels.dtype)
        shown = np.rint(255 * picture.colours(_LONGEST_SHOWN)).astype(np.uint8)
        key = 0
        for part in (picture.pixels, filling, segments):
            key = zlib.crc32(part.tobytes(), key)
        instance = Instance(
            names=tuple(label if isinstance(label, str) else f"segment {label}" for label in labels),
            values=(None,) * len(labels),
            key=key,
            layout=ImageLayout(picture.upright(shown), picture.upright(segments)),
            codes=None
            if is_pil(picture.item)
            else region_codes(picture.pixels, filling, segments[:, :, None]),
        )
        return Canvas(instance, picture.painter(filling, segments, model))

    def _label_map(self, picture: Picture, row: int) -> AnyArray:
        shape = picture.pixels.shape[:2]
        if isinstance(self.segments, str):
            return _grid(shape, self.n_segments) if self.segments == "grid" else self._superpixels(picture)
        if callable(self.segments):
            labels = to_numpy(self.segments(picture.item))
        else:
            labels = to_numpy(self.segments[row] if np.ndim(self.segments[0]) == 2 else self.segments)
        if labels.shape != shape:
            raise InputError(
                f"segments has shape {labels.shape}, but image {row} is {shape}. Label each pixel."
            )
        return labels

    def _superpixels(self, picture: Picture) -> Ints:
        slic = require("skimage.segmentation", "images").slic
        small = slic(
            picture.colours(_LONGEST_SEGMENTED), self.n_segments, self.compactness, sigma=1, start_label=0
        )
        height, width = picture.pixels.shape[:2]
        return small[np.arange(height) * len(small) // height][:, np.arange(width) * small.shape[1] // width]

    def _filling(self, picture: Picture, segments: Ints) -> AnyArray:
        pixels = picture.pixels
        if not isinstance(self.fill, str):
            return _given_filling(self.fill, picture)
        if self.fill == "mean":
            return pixels.mean(axis=(0, 1), keepdims=True, dtype=np.float64)
        if self.fill == "blur":
            from scipy.ndimage import uniform_filter

            # Three box filters come close to a Gaussian, at a cost that does not grow with its width.
            width, blurred = 2 * round(_BLUR * min(segments.shape)) + 1, pixels.astype(np.float32)
            for _ in range(3):
                blurred = uniform_filter(blurred, (max(width, 3), max(width, 3), 1))
            return blurred
        sums = [np.bincount(segments.ravel(), channel.ravel()) for channel in np.moveaxis(pixels, 2, 0)]
        return (sums / np.bincount(segments.ravel())).T[segments]


def _grid(shape: tuple[int, int], count: int | tuple[int, int]) -> Ints:
    height, width = shape
    if np.ndim(count):
        rows, columns = np.ravel(count).astype(int)
    else:
        rows = np.clip(np.rint(np.sqrt(np.multiply(count, height / width))), 1, count).astype(int)
        columns = np.rint(count / rows).astype(int)
    rows, columns = min(rows, height), min(columns, width)
    return (np.arange(height) * rows // height)[:, None] * columns + np.arange(width) * columns // width


def _given_filling(fill: Any, picture: Picture) -> AnyArray:
    if is_pil(fill) and is_pil(picture.item):
        fill = fill.convert(picture.item.mode)
    if is_pil(fill) or np.ndim(fill) >= 2:
        reference = fill if is_pil(fill) else to_numpy(fill[0] if np.ndim(fill) == 4 else fill)
        filling = Picture.read(reference, None if picture.channels == "none" else picture.channels).pixels
    else:
        filling = to_numpy(fill).reshape(1, 1, -1)
    fits = all(size in (1, full) for size, full in zip(filling.shape, picture.pixels.shape, strict=True))
    if not fits or filling.dtype.kind not in "biuf":
        raise InputError(
            f"fill has (height, width, channels) {filling.shape} of {filling.dtype}, and the image "
            f"{picture.pixels.shape}. Give a number, one per channel, or an image of the same size."
        )
    if picture.pixels.dtype.kind in "iu":
        limits = np.iinfo(picture.pixels.dtype)
        if not limits.min <= filling.min() <= filling.max() <= limits.max or 0 < filling.max() < 1:
            raise InputError(
                f"fill runs from {filling.min():g} to {filling.max():g}, but the image holds {limits.dtype} "
                f"values from {limits.min} to {limits.max}. Give it on that scale."
            )
    return filling


def _in_dtype(filling: AnyArray, dtype: np.dtype[Any]) -> AnyArray:
    return (filling if dtype.kind == "f" or filling.dtype.kind != "f" else np.rint(filling)).astype(dtype)
