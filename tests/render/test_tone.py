"""Tone, blur and noise: bytes against torchvision on Pillow images, floats against its tensors."""

import functools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from torchvision.transforms import v2

from feedline import transforms as T
from feedline.codecs.pixels import Pixels
from feedline.render.cpu.renderer import STEPS
from feedline.transforms import plans
from tests.support.images import assert_pillows_bytes, levels, loaded, needs_pillow_13, noise, through_pillow

pytestmark = pytest.mark.kernels

sides = st.one_of(st.integers(1, 9), st.integers(10, 80))
sizes = st.tuples(sides, sides)
plain = st.sampled_from(["RandomInvert", "RandomEqualize", "RandomAutocontrast", "RandomGrayscale"])
either = st.one_of(
    st.tuples(plain),
    st.tuples(st.just("RandomPosterize"), st.integers(1, 8)),
    st.tuples(st.just("RandomAdjustSharpness"), st.floats(0, 3, width=32)),
)
thresholds = st.tuples(st.just("RandomSolarize"), st.sampled_from([0, 1, 100.5, 128, 255, 256]))


def both(name, *arguments):
    return getattr(T, name)(*arguments, p=1), getattr(v2, name)(*arguments, p=1)


def dull(size, channels, low, spread):
    """Noise that uses only some levels, so that there is something to stretch."""
    return (noise(*size, channels) / 256 * min(spread, 256 - low) + low).astype(np.uint8)


@needs_pillow_13
@settings(max_examples=400)
@given(
    sizes,
    st.sampled_from([1, 3]),
    st.integers(0, 200),
    st.integers(1, 256),
    st.lists(either | thresholds, max_size=3),
)
def test_bytes_equal_pillows(size, channels, low, spread, steps):
    image, chain = dull(size, channels, low, spread), [both(*step) for step in steps]
    expected = through_pillow(image, [theirs for _, theirs in chain])
    np.testing.assert_array_equal(levels(image[None], [ours for ours, _ in chain])[0], expected)


def test_autocontrast_of_every_spread():
    images = np.minimum(np.arange(256), np.arange(256)[:, None]).astype(np.uint8).reshape(256, 16, 16, 1)
    ours, theirs = both("RandomAutocontrast")
    np.testing.assert_array_equal(levels(images, ours), [through_pillow(image, [theirs]) for image in images])


@settings(max_examples=200)
@given(sizes, st.sampled_from([1, 3]), st.integers(1, 256), either | st.just(("RandomSolarize", 0.4)))
def test_floats_follow_torchvisions_tensors(size, channels, spread, step):
    image = dull(size, channels, 20, spread) / np.float32(255)
    ours, theirs = both(*step)
    expected = theirs(torch.from_numpy(image).permute(2, 0, 1))
    np.testing.assert_allclose(loaded(image[None], ours)[0], expected, atol=1e-5)


@pytest.mark.parametrize("channels", [2, 4])
@pytest.mark.parametrize(
    "step",
    [
        ("RandomInvert",),
        ("RandomEqualize",),
        ("RandomAutocontrast",),
        ("RandomPosterize", 2),
        ("RandomAdjustSharpness", 2),
    ],
)
def test_alpha_is_left_alone(channels, step):
    images, ours = dull((30, 30), channels, 40, 90)[None], both(*step)[0]
    expected = np.concatenate([levels(images[..., :-1], ours), images[..., -1:]], axis=-1)
    np.testing.assert_array_equal(levels(images, ours), expected)


@pytest.mark.parametrize("threshold", [0.0, 0.2, 0.5, 1.0])
def test_a_threshold_after_to_tensor_is_in_0_to_1(threshold):
    image = np.arange(256, dtype=np.uint8).reshape(16, 16, 1)
    ours, theirs = both("RandomSolarize", threshold)
    expected = theirs(torch.from_numpy(image / np.float32(255)).permute(2, 0, 1))
    np.testing.assert_allclose(loaded(image[None], [T.ToTensor(), ours])[0], expected, atol=1e-6)


@settings(max_examples=150)
@given(
    sizes, st.integers(1, 4), st.tuples(st.integers(0, 12), st.integers(0, 12)), st.floats(0.125, 6, width=32)
)
def test_blur(size, channels, radii, sigma):
    image = noise(*size, channels)
    kernel = [2 * min(radius, side - 1) + 1 for radius, side in zip(radii, size[::-1], strict=True)]
    ours, theirs = T.GaussianBlur(kernel, sigma), v2.GaussianBlur(kernel, sigma)
    planes = torch.from_numpy(image).permute(2, 0, 1)
    errors = np.abs(loaded(image[None], ours, dtype="uint8")[0].astype(int) - theirs(planes).numpy())
    assert errors.max() <= 1
    assert errors.sum() <= 1 + errors.size / 500
    np.testing.assert_allclose(loaded(image[None] / 255, ours)[0], theirs(planes / 255), atol=2e-6)


def test_noise_is_normal_and_independent():
    result = loaded(np.zeros((4, 300, 301, 3), np.float32), T.GaussianNoise(2, 3, clip=False))
    values = (result.reshape(4, -1).astype(float) - 2) / 3
    assert stats.kstest(values.ravel(), "norm").pvalue > 1e-3
    assert 40 < (np.abs(values) > 4).sum() < 100  # 69 are expected.
    assert np.abs(np.corrcoef(values) - np.eye(4)).max() < 0.01
    for lag in (1, 2, 256, 301, 512):
        for series in (values[0], values[0] ** 2):
            assert abs(np.corrcoef(series[lag:], series[:-lag])[0, 1]) < 0.01


@pytest.mark.parametrize("level", [3, 128, 250])
@pytest.mark.parametrize("as_floats", [False, True])
def test_clipped_noise_is_distributed_as_torchvisions(level, as_floats):
    image = np.full((200, 200, 3), level, np.uint8)
    planes = torch.from_numpy(image).permute(2, 0, 1)
    torch.manual_seed(0)
    theirs = v2.GaussianNoise(0.01, 0.02)
    expected = theirs(planes / 255) if as_floats else theirs(planes) / 255
    ours = loaded(image[None], [T.ToTensor()] * as_floats + [T.GaussianNoise(0.01, 0.02)])
    assert stats.ks_2samp(ours.ravel(), expected.ravel()).pvalue > 1e-3


def test_unclipped_noise_on_bytes_does_not_wrap_around():
    result = loaded(np.full((1, 50, 50, 1), 255, np.uint8), T.GaussianNoise(clip=False))
    assert 0.5 < result.min() < 1 < result.max() < 1.5


@needs_pillow_13
@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation"])
def test_blends_are_pillows_also_where_a_level_nearly_ties(name):
    rng, image = np.random.default_rng(0), noise(61, 67, 3)
    ties = (rng.integers(256, size=150) + 0.5) / rng.integers(130, 256, size=150)
    factors = np.concatenate([ties + rng.normal(0, 3e-7, 150), rng.uniform(0, 2.2, 50), [0, 1, 2]])
    operation = {"brightness": plans.BRIGHTNESS, "contrast": plans.CONTRAST, "saturation": plans.SATURATION}
    planes = np.tile(image.transpose(2, 0, 1), (len(factors), 1, 1, 1)).copy().transpose(0, 2, 3, 1)
    parameters = np.column_stack([np.full(len(factors), operation[name]), factors])
    STEPS["jitter"](Pixels.of_stack(planes).table, 3, factors >= 0, parameters, np.empty(0, np.uint8))
    adjust = getattr(v2.functional, f"adjust_{name}")
    expected = [
        through_pillow(image, [functools.partial(adjust, **{f"{name}_factor": f})]) for f in factors.tolist()
    ]
    assert_pillows_bytes(planes, expected)
