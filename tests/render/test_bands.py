"""Images of many bands and deep levels, against the same work done on each band alone."""

import numpy as np
import pytest
from PIL import Image

from feedline import transforms as T
from feedline.codecs.pixels import Pixels
from feedline.render.cpu.renderer import render
from feedline.render.targets import Target
from feedline.transforms.planner import FLOATS, Planner, Shapes
from feedline.transforms.ranges import check_ranges

pytestmark = pytest.mark.kernels

BICUBIC = Image.Resampling.BICUBIC


def planned(image, chain):
    planner = Planner(
        np.zeros(1, np.uint64), Shapes(np.array([image.shape[:2]]), image.shape[2], image.dtype)
    )
    planner.apply(chain)
    return planner


def rendered(image, chain, interleaved):
    plan = planned(image, chain).finish(FLOATS)
    size, bands = plan.last.sizes[0].tolist(), plan.last.channels
    result = np.empty((*size, bands) if interleaved else (bands, *size), np.float32)
    render(plan, Pixels.of_stack(image[None]), Target(np.array([result.ctypes.data]), "float32", interleaved))
    return result if interleaved else result.transpose(1, 2, 0)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize(("bands", "size"), [(5, (21, 35)), (13, (2, 3)), (200, (19, 18))])
def test_geometry_and_normalize(bands, size, dtype, interleaved):
    rng, white = np.random.default_rng(0), 255 if dtype == np.uint8 else 1
    image = rng.integers(256 if dtype == np.uint8 else 65536, size=(40, 50, bands)).astype(dtype)
    fills, mean, std = rng.integers(256, size=bands), *rng.uniform(0.1, 1, (2, bands)).astype(np.float32)
    chain = [
        T.Pad(3, fills.tolist()),
        T.RandomRotation((20, 20), "bicubic", fill=fills.tolist()),
        T.Resize(size, "bicubic"),
        T.RandomHorizontalFlip(1),
        T.Normalize(mean, std),
    ]
    planes = []
    for plane, fill in zip(image.transpose(2, 0, 1), fills.tolist(), strict=True):
        turned = Image.fromarray(np.pad(plane, 3, constant_values=fill)).rotate(20, BICUBIC, fillcolor=fill)
        planes.append(np.asarray(turned.resize(size[::-1], BICUBIC), np.float32)[:, ::-1])
    expected = (np.dstack(planes) / np.float32(white) - mean) / std
    # Pillow resizes floats in double precision.
    np.testing.assert_allclose(rendered(image, chain, interleaved), expected, rtol=0, atol=0.3 * (white == 1))
    moved = rendered(image, [T.RandomVerticalFlip(1), T.CenterCrop(20), T.Normalize(mean, std)], interleaved)
    np.testing.assert_array_equal(moved, (image[::-1][10:30, 15:35] / np.float32(white) - mean) / std)


@pytest.mark.parametrize("step", [T.ColorJitter(0.4), T.Grayscale(), T.RandomInvert(), T.RandAugment()])
def test_colour_is_refused(step):
    with pytest.raises(ValueError, match="these have 6 bands"):
        planned(np.zeros((8, 8, 6), np.uint8), [step])


def test_levels_do_not_pass_for_shares_of_white():
    shares = np.random.default_rng(0).random((8, 8, 3), np.float32)
    imagenet = T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    with pytest.raises(ValueError, match=r"meant for 0\.\.1"):
        check_ranges(planned(shares, [imagenet]), [shares * 255])
    for scale, chain in [
        (2.5, [imagenet]),
        (255, [T.Normalize(127, 60)]),
        (255, [T.Normalize(0, 255), T.ColorJitter(0.4), imagenet]),
    ]:
        check_ranges(planned(shares, chain), [shares * scale])
