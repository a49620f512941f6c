"""Rotation, affine maps and perspective against torchvision on Pillow images."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms import functional as F

from feedline import transforms as T
from feedline.transforms import matrices
from feedline.transforms.arguments import fill_of
from feedline.transforms.base import Transform
from tests.support.images import assert_pillows_bytes, levels, loaded, noise, through_pillow

pytestmark = pytest.mark.kernels

FILTERS = ["nearest", "bilinear", "bicubic"]
sides = st.one_of(st.integers(1, 12), st.integers(13, 90), st.just(300))
sizes = st.tuples(sides, sides)
filters = st.sampled_from(FILTERS)
angles = st.one_of(
    st.sampled_from([0, 90, 180, 270, -90, 30, 45, 360]), st.integers(-4000, 4000).map(lambda n: n / 9.7)
)
centres = st.one_of(st.none(), st.tuples(st.integers(-5, 40), st.integers(-5, 40)))


class Fixed(Transform):
    """A warp by a matrix made from the sizes, for what users can only draw at random."""

    def __init__(self, make, kind):
        self.make, self.kind = make, kind

    def plan(self, planner):
        planner.warp(self.make(planner.heights, planner.widths), self.kind, fill_of(9))


def assert_as_pillow(image, ours, theirs):
    assert_pillows_bytes(levels(image[None], ours)[0], through_pillow(image, [theirs]))


@settings(max_examples=300)
@given(sizes, st.sampled_from([1, 3]), angles, filters, st.booleans(), centres)
def test_rotation(size, channels, angle, kind, expand, centre):
    fill = [200, 7, 90][:channels]
    assert_as_pillow(
        noise(*size, channels),
        T.RandomRotation((angle, angle), kind, expand, centre, fill),
        lambda picture: F.rotate(picture, angle, InterpolationMode(kind), expand, centre, fill),
    )


@settings(max_examples=300)
@given(
    sizes,
    angles,
    st.sampled_from([1, 0.3, 0.7, 1.5, 2]),
    st.tuples(*[st.sampled_from([0, 0, -31.7, 12.3])] * 2),
    filters,
    centres,
)
def test_affine(size, angle, scale, shear, kind, centre):
    ours = T.RandomAffine((angle, angle), None, (scale, scale), np.repeat(shear, 2), kind, 77, centre)
    assert_as_pillow(
        noise(*size, 3),
        ours,
        lambda picture: F.affine(picture, angle, [0, 0], scale, shear, InterpolationMode(kind), 77, centre),
    )


@pytest.mark.parametrize("kind", FILTERS)
def test_affine_with_a_shift(kind):
    def make(heights, widths):
        linear = matrices.skewing(*np.array([[21.0], [1.2], [5.0], [-8.0]]))
        return matrices.about(linear, (widths / 2, heights / 2), (7, -3))

    assert_as_pillow(
        noise(41, 56, 3),
        Fixed(make, kind),
        lambda picture: F.affine(picture, 21, [7, -3], 1.2, [5, -8], InterpolationMode(kind), 9),
    )


@pytest.mark.parametrize("kind", FILTERS)
@pytest.mark.parametrize("matrix", [(1, 0, 7, 0, 1, -3), (1, 0.37, -2, 0, 1, 4), (1, 0, 3, -0.6, 1.1, 9.5)])
def test_maps_that_keep_whole_rows_or_columns(kind, matrix):
    resample = getattr(Image.Resampling, kind.upper())
    assert_as_pillow(
        noise(41, 56, 3),
        Fixed(lambda heights, widths: np.array(matrix, float)[:, None], kind),
        lambda picture: picture.transform(picture.size, Image.AFFINE, matrix, resample, fillcolor=(9, 9, 9)),
    )


@settings(max_examples=150)
@given(st.tuples(st.integers(8, 90), st.integers(8, 90)), st.integers(0, 99), filters)
def test_perspective(size, seed, kind):
    height, width = size
    corners = np.array([[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]])
    inwards = np.random.default_rng(seed).integers(0, [width // 4, height // 4], (4, 2))
    moved = corners + np.where(corners, -inwards, inwards)
    assert_as_pillow(
        noise(*size, 3),
        Fixed(
            lambda heights, widths: matrices.from_corners(moved[:, :1], moved[:, 1:], heights, widths), kind
        ),
        lambda picture: F.perspective(picture, corners.tolist(), moved.tolist(), InterpolationMode(kind), 9),
    )


@pytest.mark.parametrize("kind", FILTERS)
def test_a_perspective_that_moves_no_corner_changes_nothing(kind):
    image, corners = noise(41, 56, 3), [[0, 0], [55, 0], [55, 40], [0, 40]]
    np.testing.assert_array_equal(levels(image[None], T.RandomPerspective(0, 1, kind))[0], image)
    theirs = F.perspective(Image.fromarray(image), corners, corners, InterpolationMode(kind))
    assert np.abs(image.astype(int) - np.asarray(theirs)).max() <= 1


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (2, 2), (3, 4)])
def test_corners_that_meet_do_no_harm(size):
    images = np.full((300, *size, 3), 50, np.uint8)
    assert set(np.unique(levels(images, T.RandomPerspective(1, 1, fill=9)))) <= {9, 50}


@pytest.mark.parametrize("kind", FILTERS)
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_each_channel_of_bytes_and_floats_is_warped_on_its_own(kind, channels):
    image, fill = noise(37, 50, channels), [10, 20, 30, 40][:channels]
    rotation = T.RandomRotation((33, 33), kind, expand=True, fill=fill)

    def expected(planes):
        pictures = [Image.fromarray(np.ascontiguousarray(planes[..., c])) for c in range(channels)]
        mode = InterpolationMode(kind)
        return np.dstack(
            [F.rotate(picture, 33, mode, True, fill=fill[c]) for c, picture in enumerate(pictures)]
        )

    np.testing.assert_array_equal(levels(image[None], rotation)[0], expected(image))
    floats = image * np.float32(3) - 100
    np.testing.assert_allclose(loaded(floats[None], rotation, layout="hwc")[0], expected(floats), atol=1e-3)


def test_an_image_too_wide_for_fixed_point():
    assert_as_pillow(noise(3, 40_000, 1), T.RandomRotation((0.003, 0.003)), lambda p: F.rotate(p, 0.003))


@pytest.mark.parametrize("kind", ["bilinear", "bicubic"])
@pytest.mark.parametrize("angle", [90, 180, 270])
def test_quarter_turns_round_as_each_version_of_torchvision(angle, kind):
    for version in (transforms, v2):
        theirs = version.RandomAffine((angle, angle), interpolation=InterpolationMode(kind))
        assert_as_pillow(noise(32, 32, 3), [theirs], theirs)
