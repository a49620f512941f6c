"""Bytes must equal torchvision's on Pillow images; floats must be close to its tensors'."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision import transforms as V
from torchvision.transforms import functional as F

from feedline import transforms as T
from tests.support.images import levels, loaded, needs_pillow_13, noise, through_pillow

pytestmark = pytest.mark.kernels

MODES = ["constant", "edge", "reflect", "symmetric"]
FILTERS = ["nearest", "bilinear", "bicubic"]
sides = st.one_of(st.integers(1, 20), st.integers(14, 110))
sizes = st.tuples(sides, sides)
factors = st.floats(0, 2, width=32)


def same(name, *arguments, **options):
    theirs = dict(options)
    if "interpolation" in options:
        theirs["interpolation"] = V.InterpolationMode(options["interpolation"])
    return getattr(T, name)(*arguments, **options), getattr(V, name)(*arguments, **theirs)


def jitter(name, factor):
    return T.ColorJitter(**{name: (factor, factor)}), V.ColorJitter(**{name: (factor, factor)})


exact_steps = st.one_of(
    st.builds(lambda size: same("CenterCrop", size), sizes),
    st.builds(
        lambda padding, fill, mode: same("Pad", padding, fill=fill, padding_mode=mode),
        st.one_of(st.integers(0, 9), st.tuples(*[st.integers(0, 25)] * 4)),
        st.sampled_from([0, 77]),
        st.sampled_from(MODES),
    ),
    st.just(same("RandomHorizontalFlip", 1.0)),
    st.just(same("RandomVerticalFlip", 1.0)),
)
steps = st.one_of(
    exact_steps,
    st.builds(lambda size, kind: same("Resize", size, interpolation=kind), sizes, st.sampled_from(FILTERS)),
    st.builds(lambda side: same("Resize", side, max_size=side * 3), st.integers(40, 50)),
    st.builds(jitter, st.sampled_from(["brightness", "contrast", "saturation"]), factors),
    st.builds(jitter, st.just("hue"), st.floats(-0.5, 0.5, width=32)),
    st.builds(lambda channels: same("Grayscale", channels), st.sampled_from([1, 3])),
)
arrangements = st.sampled_from(
    [
        lambda images: images,
        lambda images: images.transpose(0, 3, 1, 2).copy().transpose(0, 2, 3, 1),
        lambda images: images[:, ::-1, ::-1, ::-1].copy()[:, ::-1, ::-1, ::-1],
        np.asfortranarray,
    ]
)


@needs_pillow_13
@settings(max_examples=600)
@given(sizes, st.sampled_from([1, 3]), st.lists(steps, max_size=6), arrangements)
def test_any_chain_gives_pillows_bytes(size, channels, chain, arrange):
    images = noise(2, *size, channels)
    expected = [through_pillow(image, [theirs for _, theirs in chain]) for image in images]
    np.testing.assert_array_equal(levels(arrange(images), [ours for ours, _ in chain]), expected)


@needs_pillow_13
@settings(max_examples=100)
@given(sizes, sizes, st.sampled_from([2, 4]), st.sampled_from(FILTERS), arrangements)
def test_two_and_four_channels_are_resized_each_on_its_own(size, new_size, channels, kind, arrange):
    image = noise(*size, channels)
    ours, theirs = same("Resize", new_size, interpolation=kind)
    expected = np.dstack([through_pillow(image[..., [c]], [theirs, F.hflip]) for c in range(channels)])
    result = levels(arrange(image[None]), [ours, T.RandomHorizontalFlip(1)])
    np.testing.assert_array_equal(result[0], expected)


@settings(max_examples=150)
@given(
    sizes,
    st.integers(1, 4),
    st.sampled_from(["float32", "float16", "bfloat16"]),
    st.sampled_from(["chw", "hwc", "channels_last"]),
    st.booleans(),
)
def test_normalising_equals_torchvision_in_every_dtype_and_layout(size, channels, dtype, layout, floats):
    images = noise(3, *size, channels)
    mean, std = [0.485, 0.456, 0.406, 0.5][:channels], [0.229, 0.224, 0.225, 0.7][:channels]
    if floats:
        images = images.astype(np.float32) / 150 - 0.3
    expected = torch.stack([F.normalize(F.to_tensor(image), mean, std) for image in images]).to(
        getattr(torch, dtype)
    )
    batch = loaded(
        images, [T.ToTensor(), T.Normalize(mean, std)], dtype=dtype, layout=layout, framework="torch"
    )
    assert batch.is_contiguous(
        memory_format=torch.channels_last if layout == "channels_last" else torch.contiguous_format
    )
    assert batch.dtype == expected.dtype
    assert torch.equal(batch, expected.permute(0, 2, 3, 1) if layout == "hwc" else expected)


@pytest.mark.parametrize("layout", ["chw", "hwc"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_large_batches_of_odd_sizes_are_written_whole(layout, dtype, channels):
    images = noise(220, 171, 173, channels)
    expected = images if dtype == "uint8" else (images / np.float32(255)).astype(dtype)
    batch = loaded(images, None, dtype=dtype, layout=layout)
    assert np.array_equal(batch, expected if layout == "hwc" else expected.transpose(0, 3, 1, 2))


float_steps = st.one_of(
    st.builds(lambda size: same("CenterCrop", size), sizes),
    st.builds(
        lambda size, kind: same("Resize", size, interpolation=kind),
        st.tuples(*[st.integers(2, 70)] * 2),
        st.sampled_from(FILTERS[1:]),
    ),
    st.builds(
        jitter, st.sampled_from(["brightness", "contrast", "saturation"]), factors.filter(lambda f: f != 1)
    ),
    st.just(same("Pad", 3, fill=0.25)),
    st.just(same("Grayscale", 3)),
    st.just(same("Normalize", (0.1, 0.2, 0.3), (0.9, 1.0, 1.1))),
)


@settings(max_examples=200)
@given(sizes, st.lists(float_steps, max_size=4), st.sampled_from([np.float32, np.float64]))
def test_float_sources_follow_torchvisions_tensors(size, chain, dtype):
    images = (noise(1, *size, 3) / 255).astype(dtype)
    expected = V.Compose([theirs for _, theirs in chain])(
        torch.from_numpy(images).float().permute(0, 3, 1, 2)
    )
    np.testing.assert_allclose(loaded(images, [ours for ours, _ in chain]), expected, atol=2e-4)


@pytest.mark.parametrize("shift", [-0.5, -0.13, 0.02, 0.4])
def test_hue_of_floats(shift):
    images = noise(1, 64, 64, 3).astype(np.float32) / 255
    expected = F.adjust_hue(torch.from_numpy(images).permute(0, 3, 1, 2), shift)
    np.testing.assert_allclose(loaded(images, jitter("hue", shift)[0]), expected, atol=1e-5)


def test_hue_of_a_million_colours_equals_pillows():
    image = noise(1024, 1024, 3)
    ours, theirs = jitter("hue", 0.25)
    np.testing.assert_array_equal(levels(image[None], ours)[0], through_pillow(image, [theirs]))


def test_alpha_is_left_alone_by_colour():
    images = noise(4, 9, 9, 4)
    result = levels(images, T.ColorJitter(0.5, 0.5, 0.5, 0.2))
    np.testing.assert_array_equal(result[..., 3], images[..., 3])
    np.testing.assert_array_equal(result[..., :3], levels(images[..., :3], T.ColorJitter(0.5, 0.5, 0.5, 0.2)))


def test_a_fine_checkerboard_shrinks_to_grey():
    board = (np.indices((256, 256)).sum(axis=0) % 2 * 255).astype(np.uint8)
    assert np.abs(levels(board[None], T.Resize(64)).astype(int) - 128).max() <= 2


@needs_pillow_13
def test_real_photographs(real_data):
    from PIL import Image

    chain = [same("Resize", 256), same("CenterCrop", 224)]
    for path in sorted((real_data / "imagenet").glob("*/*"))[:25]:
        image = np.asarray(Image.open(path).convert("RGB"))
        expected = through_pillow(image, [theirs for _, theirs in chain])
        np.testing.assert_array_equal(levels(image[None], [ours for ours, _ in chain])[0], expected)
