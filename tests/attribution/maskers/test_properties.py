"""Under any mask, a kept feature reaches the model as it was given and an absent one is replaced."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from PIL import Image

import surewhy as sw
from surewhy.attribution.perturbations import Perturbations
from surewhy.models.adapters import adapt

SEEDS = st.integers(0, 10**6)
DTYPES = st.sampled_from([np.uint8, np.int64, np.float32, np.float64])


def render(masker, inputs, row, rng, donors=None):
    """The names of one input's features, five random masks, and what the model gets for them."""
    bound = masker.bind(inputs, adapt(len))
    names = bound.instance(row).names
    keep = rng.random((5, len(names))) < 0.5
    return names, keep, bound.render([(row, Perturbations(keep, donors))])


@given(SEEDS, st.sampled_from([pd.DataFrame, pl.DataFrame]), st.sets(st.sampled_from("abcd")), st.booleans())
def test_a_table_takes_absent_features_from_their_donor_rows(seed, frame, group, donor_per_feature):
    rng = np.random.default_rng(seed)
    columns = {
        "a": rng.choice([np.nan, -1.5, 0.1, 1e300], 8),
        "b": rng.integers(-9, 9, 8, dtype=np.int16),
        "c": rng.choice(["x", "y", "", "é"], 8).tolist(),
        "d": rng.random(8) < 0.5,
    }
    table, n_features = frame(columns), 4 - max(len(group) - 1, 0)
    masker = sw.Table(table[:6], groups={"group": sorted(group)} if group else None)
    donors = rng.integers(6, size=(5, n_features) if donor_per_feature else 5)

    names, keep, batch = render(masker, table[6:], 1, rng, donors)

    assert type(batch) is frame
    assert list(batch.dtypes) == list(table.dtypes)
    sources = np.where(keep, 7, donors.reshape(5, -1))
    for name, values in columns.items():
        feature = names.index("group" if name in group else name)
        np.testing.assert_array_equal(batch[name].to_list(), np.array(values)[sources[:, feature]])


@given(SEEDS, array_shapes(max_dims=3, max_side=4), DTYPES, st.sampled_from([np.asarray, torch.tensor]))
def test_an_array_takes_absent_groups_from_its_baseline(seed, shape, dtype, convert):
    rng = np.random.default_rng(seed)
    arrays = rng.integers(0, 100, (2, *shape)).astype(dtype)
    # Each varies along some axes, and is broadcast along the rest.
    baseline = rng.integers(100, 200, np.where(rng.random(len(shape)) < 0.5, shape, 1))
    groups = rng.integers(-3, 4, np.where(rng.random(len(shape)) < 0.7, shape, 1))
    inputs = convert(arrays)

    names, keep, batch = render(sw.Array(baseline, groups), inputs, 1, rng)

    assert (type(batch), batch.dtype, len(batch)) == (type(inputs), inputs.dtype, 5)
    for mask, masked in zip(keep, batch, strict=True):
        kept = [int(name.removeprefix("group ")) for name in np.array(names)[mask]]
        np.testing.assert_array_equal(masked, np.where(np.isin(groups, kept), arrays[1], baseline))


LAYOUTS = {
    "last": lambda pixels: pixels[None],
    "first": lambda pixels: torch.tensor(pixels).permute(2, 0, 1)[None],
    "pil": lambda pixels: [Image.fromarray(pixels)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@given(SEEDS, array_shapes(min_dims=2, max_dims=2, max_side=9), st.sampled_from(["colour", "image", "mean"]))
def test_an_image_is_painted_over_in_its_absent_segments_alone(layout, seed, shape, fill):
    rng, convert = np.random.default_rng(seed), LAYOUTS[layout]
    pixels, reference = rng.integers(0, 256, (2, *shape, 3), dtype=np.uint8)
    segments = rng.integers(0, 6, shape)
    option, paint = {
        "colour": (reference[0, 0].tolist(), reference[0, 0]),
        "image": (convert(reference)[0], reference),
        "mean": ("mean", np.rint(pixels.mean(axis=(0, 1))).astype(np.uint8)),
    }[fill]
    masker = sw.Image(segments, fill=option, channels=None if layout == "pil" else layout)

    names, keep, batch = render(masker, convert(pixels), 0, rng)

    for mask, masked in zip(keep, batch, strict=True):
        kept = [int(name.removeprefix("segment ")) for name in np.array(names)[mask]]
        expected = convert(np.where(np.isin(segments, kept)[:, :, None], pixels, paint))[0]
        assert type(masked) is type(expected)
        np.testing.assert_array_equal(np.asarray(masked), np.asarray(expected), strict=True)


def test_too_many_features_are_refused():
    with pytest.raises(ValueError, match="groups makes 5,001 features, and the limit is 5,000"):
        sw.Array(0.0, groups=np.arange(5001)).bind(np.ones(5001), adapt(len))
