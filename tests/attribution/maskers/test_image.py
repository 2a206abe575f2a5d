import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import surewhy as sw
from tests.oracles import Recorder

PIXELS = np.random.default_rng(0).integers(1, 256, (12, 16, 4), dtype=np.uint8)
RGB = PIXELS[:, :, :3]
HALVES = np.repeat([[0] * 8 + [1] * 8], 12, axis=0)


def total(images):
    return [
        np.asarray(one, dtype=float).sum() if not torch.is_tensor(one) else float(one.sum()) for one in images
    ]


def baseline_for(image, **options):
    model = Recorder(total)
    sw.explain(model, image, sw.Image(HALVES, **options))
    return np.asarray(model.batches[1][0])


@pytest.mark.parametrize(
    "image",
    [
        RGB,
        PIXELS,
        RGB[:, :, 0],
        RGB[:, :, :1],
        RGB.astype(np.float32) / 255,
        RGB.transpose(2, 0, 1),
        torch.tensor(RGB).permute(2, 0, 1),
        torch.tensor(RGB[None, :, :, 0] / 255, dtype=torch.float32, requires_grad=True),
    ],
    ids=["uint8", "rgba", "grey", "one channel", "float", "first", "uint8 tensor", "grey tensor"],
)
def test_the_model_gets_the_type_and_layout_it_was_given(image):
    model = Recorder(total)
    row = sw.explain(model, image, sw.Image(HALVES, fill=0))[0]
    assert {(type(b), b.dtype, tuple(b.shape[1:])) for b in model.batches} == {
        (type(image), image.dtype, image.shape)
    }
    assert (model.batches[0][0] == image).all()
    left = image[..., :8] if image.shape[-1] == 16 else image[:, :8]
    assert row.values[0] == pytest.approx(float(left.sum().item()), rel=1e-5)
    assert row.layout.picture.shape == (12, 16, 3)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "1", "CMYK", "F"])
def test_pil_images_stay_pil_in_their_mode(mode):
    image, model = Image.fromarray(RGB).convert(mode), Recorder(total)
    sw.explain(model, image, sw.Image(HALVES))
    sent = [one for batch in model.batches for one in batch]
    assert {(one.mode, one.size) for one in sent} == {(mode, image.size)}
    assert sent[0].tobytes() == image.tobytes() != sent[1].tobytes()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_rotated_jpeg_is_sent_as_stored_and_shown_upright(orientation):
    exif, file = Image.Exif(), io.BytesIO()
    exif[274] = orientation
    Image.fromarray(RGB).save(file, "JPEG", exif=exif)
    image, model = Image.open(file), Recorder(total)
    layout = sw.explain(model, image, sw.Image(HALVES))[0].layout
    np.testing.assert_array_equal(layout.picture, ImageOps.exif_transpose(image))
    assert layout.segments.shape == layout.picture.shape[:2]
    assert {(one.size, one.getexif()[274]) for one in model.batches[-1]} == {((16, 12), orientation)}


def test_fills():
    assert (baseline_for(RGB) == np.rint(RGB.mean(axis=(0, 1)))).all()
    assert (baseline_for(RGB, fill="segment_mean")[:, 8:] == np.rint(RGB[:, 8:].mean(axis=(0, 1)))).all()
    assert (baseline_for(RGB.transpose(2, 0, 1), fill=(1, 2, 3))[:, 5, 5] == [1, 2, 3]).all()
    assert (baseline_for(RGB, fill=RGB[::-1]) == RGB[::-1]).all()
    assert (baseline_for(Image.fromarray(RGB), fill=Image.fromarray(RGB[::-1])) == RGB[::-1]).all()
    blurred = baseline_for(RGB, fill="blur")
    assert blurred.std() < RGB.std() / 3
    assert blurred.mean() == pytest.approx(RGB.mean(), abs=3)


def test_superpixels_follow_an_edge_in_a_large_image():
    image = np.zeros((600, 800, 3), np.uint8)
    image[:, 300:] = 255
    segments = sw.explain(lambda x: x[:, 0, 0, 0], image, sw.Image(n_segments=4))[0].layout.segments
    assert segments.shape == (600, 800)
    assert not set(segments[:, :290].ravel()) & set(segments[:, 310:].ravel())


def test_batches_lists_and_maps_per_image():
    images, masker = np.stack([RGB, RGB[::-1]]), sw.Image("grid", n_segments=(2, 2), fill=0)
    together = sw.explain(total, images, masker)
    np.testing.assert_allclose(together.values[1], sw.explain(total, images[1], masker).values[0])
    assert len(sw.explain(total, [RGB, RGB[:6]], masker)) == 2
    own = sw.explain(total, images, sw.Image([HALVES, 7 * HALVES + 3], fill=0))
    assert own[1].feature_names == ("segment 3", "segment 10")
    assert len(sw.explain(total, RGB.transpose(2, 0, 1), sw.Image(HALVES, channels="none"))) == 3


def test_refine_refuses_another_fill():
    rough = sw.explain(total, RGB, sw.Image(HALVES))
    with pytest.raises(sw.InputError, match="not the one"):
        sw.refine(rough, total, RGB, sw.Image(HALVES, fill=0), within=1)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (RGB, {"segments": HALVES.T}, r"segments has shape \(16, 12\)"),
        (RGB, {"segments": "slick"}, "Did you mean 'slic'"),
        (RGB, {"fill": (1, 2)}, "one per channel"),
        (RGB, {"fill": 0.5}, "on that scale"),
        (RGB * np.nan, {}, "NaN"),
        ("cat.jpg", {}, "PIL.Image.open"),
        (np.ones((2, 5, 12, 16)), {}, "channels='first'"),
    ],
)
def test_bad_input(image, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sw.explain(total, image, sw.Image(**options))
