"""Running chains through Feedline and through torchvision."""

import platform

import numpy as np
import PIL
import pytest

import feedline as fl

needs_pillow_13 = pytest.mark.skipif(
    int(PIL.__version__.split(".")[0]) < 13, reason="older Pillows round resizes and blends otherwise"
)


def assert_pillows_bytes(ours, pillows):
    """For blends and warps, where Pillow's ARM build can be a level from its x86 build, which Feedline follows."""
    if platform.machine() in ("aarch64", "arm64"):
        np.testing.assert_allclose(ours.astype(int), pillows, rtol=0, atol=1)
    else:
        np.testing.assert_array_equal(ours, pillows)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def loaded(images, chain, **options):
    """All of `images` after `chain`, as one array."""
    options.setdefault("seed", 0)
    with fl.Loader(fl.from_arrays(image=images), len(images), transform=chain, **options) as loader:
        return next(iter(loader)).image


def levels(images, chain, **options):
    """The same as (N, H, W, C) bytes."""
    return loaded(images, chain, dtype="uint8", layout="hwc", **options)


def through_pillow(image, steps):
    """An (H, W, C) array after torchvision's `steps` on it as a Pillow image."""
    from PIL import Image

    picture = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    for step in steps:
        picture = step(picture)
    return np.atleast_3d(np.asarray(picture))


def coordinates(count, height, width):
    """Images whose first two channels say where each pixel came from."""
    rows, columns = np.indices((height, width), np.uint8)
    return np.broadcast_to(np.dstack([rows, columns, rows * 0 + 255]), (count, height, width, 3))
