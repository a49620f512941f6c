"""Paired images follow at any scale, and a Lambda never leaves targets behind unnoticed."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

from feedline import transforms as T
from feedline.codecs.pixels import Pixels
from feedline.render.cpu.renderer import render_arrays
from feedline.transforms.following import plan_for
from feedline.transforms.lambdas import call_lambda
from feedline.transforms.planner import BYTES, PendingCall, Planner, Shapes, SizeError
from tests.support.images import noise

COUNT = 12
KEYS = np.arange(COUNT, dtype=np.uint64)


def shapes_of(stack):
    return Shapes(np.tile(stack.shape[1:3], (len(stack), 1)), stack.shape[3], stack.dtype)


def both(images, paired, chain):
    planner = Planner(KEYS, shapes_of(images))
    planner.apply(chain)
    plans = planner.finish(BYTES), plan_for(planner, shapes_of(paired), "paired", BYTES)
    return [
        np.array(render_arrays(plan, Pixels.of_stack(stack)))
        for plan, stack in zip(plans, (images, paired), strict=True)
    ]


def enlarged(stack, factor):
    return stack.repeat(factor, axis=1).repeat(factor, axis=2)


def test_a_larger_picture_is_cut_at_the_same_places_and_keeps_its_colours():
    images = noise(COUNT, 20, 24, 3)
    chain = [T.RandomCrop(16, padding=3, fill=9), T.RandomRot90(), T.RandomHorizontalFlip()]
    small, large = both(images, enlarged(images, 4), [*chain, T.RandomInvert(1)])
    np.testing.assert_array_equal(large, enlarged(255 - small, 4))


@pytest.mark.parametrize(
    "chain",
    [
        [T.RandomCrop(40, padding=3, padding_mode="edge")],
        [T.RandomRotation(30, "bilinear"), T.CenterCrop(30)],
    ],
)
def test_a_smaller_picture_is_sampled_between_its_pixels(chain):
    # On a ramp, a mean of four pixels is the value at their centre, so a slip of one pixel shows as two levels.
    ramp = (2 * np.arange(64) + 2 * np.arange(64)[:, None]).astype(np.uint8)[None, ..., None].repeat(COUNT, 0)
    large, small = both(ramp, ramp[:, ::2, ::2] + 2, chain)
    expected = large.reshape(COUNT, len(small[0]), 2, -1, 2, 1).mean(axis=(2, 4))
    assert np.abs(small - expected)[:, 3:-3, 3:-3].max() <= 1.25


def test_other_sizes_are_refused():
    planner = Planner(KEYS, shapes_of(noise(COUNT, 20, 30, 3)))
    with pytest.raises(SizeError, match=r"mask is \[40, 60\], but its image is \[20, 30\]"):
        plan_for(planner, shapes_of(noise(COUNT, 40, 60, 1)), "mask", BYTES)
    with pytest.raises(SizeError, match="other proportions"):
        plan_for(planner, shapes_of(noise(COUNT, 30, 20, 1)), "paired", BYTES)


def test_planning_stops_at_a_lambda_and_goes_on_with_the_same_draws():
    shapes, crop = shapes_of(noise(COUNT, 20, 30, 3)), T.RandomCrop(10)
    chain = [T.RandomHorizontalFlip(), T.Lambda(lambda image, rng: 1 / 0), crop]
    with pytest.raises(PendingCall):
        Planner(KEYS, shapes).apply(chain)
    again, alone = Planner(KEYS, shapes, [shapes]), Planner(KEYS, shapes)
    again.apply(chain)
    alone.apply([crop])
    np.testing.assert_array_equal(again.finish(BYTES).first.geometry, alone.finish(BYTES).first.geometry)


def filtered(kind):
    return lambda image, rng: np.asarray(Image.fromarray(image).filter(kind))


SMOOTH = np.asarray(Image.fromarray(noise(6, 6, 3)).resize((64, 64), Image.BICUBIC))


@pytest.mark.parametrize(
    "function",
    [
        lambda image, rng: 255 - image,
        lambda image, rng: image[..., rng.permutation(3)],
        lambda image, rng: image + rng.normal(0, 60, image.shape),
        lambda image, rng: (image > 128).astype(np.float32),
        lambda image, rng: np.zeros_like(image),
        lambda image, rng: image * (np.arange(64) > 40)[:, None, None].astype(np.uint8),
        filtered(ImageFilter.GaussianBlur(3)),
        filtered(ImageFilter.MedianFilter(3)),
        filtered(ImageFilter.FIND_EDGES),
    ],
)
def test_a_lambda_of_colours_passes(function):
    np.testing.assert_array_equal(
        call_lambda(function, SMOOTH, 3, True), call_lambda(function, SMOOTH, 3, False)
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda image, rng: image[:, ::-1],
        lambda image, rng: 255 - np.rot90(image),
        lambda image, rng: np.roll(image, 2, axis=0),
        lambda image, rng: image[::2, ::2],
        lambda image, rng: np.asarray(Image.fromarray(image).rotate(10)),
    ],
)
def test_a_lambda_that_moves_is_refused(function):
    with pytest.raises(ValueError, match=r"would leave its masks.*aligned=True"):
        call_lambda(function, SMOOTH, 3, True)
