"""Pillow's other resizing filters and its blur, and resizing without antialiasing."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

from feedline import transforms as T
from feedline.codecs.pixels import Pixels
from feedline.render.cpu.renderer import STEPS
from tests.support.images import levels, loaded, needs_pillow_13, noise, through_pillow

pytestmark = pytest.mark.kernels

SIZES = [(1, 1), (3, 70), (16, 16), (33, 17), (75, 130)]


def after_step(kind, image, parameters):
    planes = np.ascontiguousarray(image.transpose(2, 0, 1))[None].copy().transpose(0, 2, 3, 1)
    arguments = np.ones(1, bool), np.array([parameters], float), np.empty(0, image.dtype)
    STEPS[kind](Pixels.of_stack(planes).table, image.shape[2], *arguments)
    return planes[0]


@needs_pillow_13
@pytest.mark.parametrize("name", ["lanczos", "box", "hamming"])
@pytest.mark.parametrize("size", SIZES)
def test_resizing_is_pillows(name, size):
    image, method = noise(*size, 3), Image.Resampling[name.upper()]
    for height, width in [(5, 9), (11, 34), (150, 65), (size[0], 40)]:
        expected = through_pillow(image, [lambda p, size=(width, height): p.resize(size, method)])
        np.testing.assert_array_equal(levels(image[None], [T.Resize((height, width), method)])[0], expected)
    cropped = levels(image[None], [T.Resize((40, 40), name), T.CenterCrop(8)])[0]
    np.testing.assert_array_equal(
        cropped, through_pillow(image, [lambda p: p.resize((40, 40), method)])[16:24, 16:24]
    )


@pytest.mark.parametrize("size", SIZES)
def test_without_antialiasing_is_within_a_level_of_opencv(size):
    cv2 = pytest.importorskip("cv2")
    image = noise(*size, 3)
    for height, width in [(5, 9), (8, 8), (11, 34), (150, 65)]:
        ours = levels(image[None], [T.Resize((height, width), antialias=False)])[0]
        assert np.abs(ours.astype(int) - cv2.resize(image, (width, height))).max() <= 1


def test_filters_that_cannot_be_had():
    with pytest.raises(ValueError, match="always antialiased"):
        T.Resize(8, "bicubic", antialias=False)
    with pytest.raises(ValueError, match="'lanczos' is not one of"):
        T.RandomRotation(10, "lanczos")


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_blur_is_pillows(size, channels):
    image = noise(*size, channels)
    for radius in [0, 0.1, 1, 2, 45, *np.random.default_rng(size).uniform(0, 6, 5).tolist()]:
        expected = through_pillow(
            image, [lambda p, radius=radius: p.filter(ImageFilter.GaussianBlur(radius))]
        )
        np.testing.assert_array_equal(levels(image[None], [T.PillowGaussianBlur(radius)])[0], expected)
    uneven = through_pillow(image, [lambda p: p.filter(ImageFilter.GaussianBlur((2.5, 0)))])
    np.testing.assert_array_equal(after_step("pillow blur", image, [2.5, 0]), uneven)


def test_blur_of_floats_is_that_of_bytes_without_the_rounding():
    images, chain = noise(1, 33, 40, 3), [T.PillowGaussianBlur(1.7)]
    assert np.abs(loaded(images.astype(np.float32), chain, layout="hwc") - levels(images, chain)).max() < 1.5


def test_tables_and_permutations():
    image, tables = noise(9, 31, 3), noise(768, seed=1).tolist()
    for table in (tables, tables[:256]):
        expected = through_pillow(image, [lambda p, table=table: p.point((table * 3)[:768])])
        np.testing.assert_array_equal(after_step("lookup", image, table), expected)
    np.testing.assert_array_equal(
        after_step("permute", noise(9, 31, 4), [2, 0, 1]), noise(9, 31, 4)[..., [2, 0, 1, 3]]
    )
