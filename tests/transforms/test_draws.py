"""Drawn parameters, read back from the pixels, follow torchvision's distributions."""

import numpy as np
import pytest
import torch
from scipy import stats
from torchvision import transforms as V
from torchvision.transforms import v2

import feedline as fl
from feedline import transforms as T
from tests.support.images import coordinates, levels, loaded, noise, through_pillow

COUNT = 3000


def assert_same_distribution(ours, theirs):
    assert stats.ks_2samp(ours, theirs).pvalue > 1e-3


def test_every_crop_offset_is_as_likely_with_both_ends_included():
    corners = levels(coordinates(COUNT, 12, 14), T.RandomCrop(10))[:, 0, 0, :2]
    counts = np.bincount(corners[:, 0] * 5 + corners[:, 1])
    assert len(counts) == 15
    assert stats.chisquare(counts).pvalue > 1e-3


def test_a_crop_of_the_whole_image():
    images = noise(2, 8, 8, 3)
    np.testing.assert_array_equal(levels(images, T.RandomCrop(8)), images)


@pytest.mark.parametrize(
    ("size", "scale", "ratio"),
    [
        ((90, 120), (0.08, 1.0), (3 / 4, 4 / 3)),
        ((12, 120), (0.1, 1.0), (0.5, 2.0)),
        ((120, 30), (0.9, 1.0), (1.0, 1.5)),
    ],
)
def test_random_resized_crop(size, scale, ratio):
    result = levels(coordinates(COUNT, *size), T.RandomResizedCrop(128, scale, ratio, "nearest")).astype(int)
    corner, extent = result[:, 0, 0, :2], result[:, -1, -1, :2] - result[:, 0, 0, :2] + 1
    torch.manual_seed(0)
    expected = np.array(
        [V.RandomResizedCrop.get_params(torch.empty(3, *size), scale, ratio) for _ in range(COUNT)]
    )
    for ours, theirs in zip(np.hstack([corner, extent]).T, expected.T, strict=True):
        assert_same_distribution(ours, theirs)
    assert_same_distribution(extent[:, 0] / extent[:, 1], expected[:, 2] / expected[:, 3])


def test_colour_jitter():
    image = np.array([[[200, 90, 40], [30, 120, 250]]], np.uint8)
    ours = levels(np.repeat(image[None], COUNT, axis=0), T.ColorJitter(0.9, 0.6, (0.2, 2.5), 0.2))
    torch.manual_seed(0)
    theirs = np.array(
        [through_pillow(image, [V.ColorJitter(0.9, 0.6, (0.2, 2.5), 0.2)]) for _ in range(COUNT)]
    )
    for element in range(6):
        assert_same_distribution(ours.reshape(COUNT, 6)[:, element], theirs.reshape(COUNT, 6)[:, element])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("RandomRotation", {"degrees": (-20, 70)}),
        ("RandomAffine", {"degrees": 0, "translate": (0.1, 0.3)}),
        ("RandomAffine", {"degrees": 0, "scale": (0.8, 2), "shear": (-5, 30, -20, 0)}),
        ("RandomAffine", {"degrees": (0, 40), "shear": 15, "center": (9, 20)}),
        ("RandomPerspective", {"distortion_scale": 0.7, "p": 0.8, "interpolation": 0}),
    ],
)
def test_warps(name, options):
    images = coordinates(COUNT // 2, 30, 40)
    torch.manual_seed(0)
    theirs = getattr(v2, name)(**options)
    expected = np.array([through_pillow(image, [theirs]) for image in images])
    results = levels(images, getattr(T, name)(**options))
    for row, column, channel in [(8, 9, 0), (8, 9, 1), (24, 29, 0), (24, 29, 1)]:
        assert_same_distribution(results[:, row, column, channel], expected[:, row, column, channel])
    assert_same_distribution(results[..., 2].sum(axis=(1, 2)), expected[..., 2].sum(axis=(1, 2)))


def test_blur():
    point = torch.zeros(1, 5, 5)
    point[0, 2, 2] = 1
    torch.manual_seed(0)
    expected = [float(v2.GaussianBlur(3, (0.4, 3))(point)[0, 2, 2]) for _ in range(COUNT // 3)]
    results = loaded(point.expand(COUNT, 5, 5).numpy(), T.GaussianBlur(3, (0.4, 3)))
    assert_same_distribution(results[:, 0, 2, 2], expected)


def boxes(erased):
    """The top, left, height and width of the one rectangle in each of (N, H, W) flags."""
    rows, columns = erased.any(axis=2), erased.any(axis=1)
    np.testing.assert_array_equal(erased, rows[:, :, None] & columns[:, None, :])
    return rows.argmax(axis=1), columns.argmax(axis=1), rows.sum(axis=1), columns.sum(axis=1)


@pytest.mark.parametrize("options", [{}, {"p": 1, "scale": (0.5, 0.9), "ratio": (0.5, 6)}])
def test_random_erasing(options):
    torch.manual_seed(0)
    theirs = v2.RandomErasing(**options)
    expected = np.array([theirs(torch.ones(1, 20, 30))[0].numpy() == 0 for _ in range(COUNT)])
    results = levels(coordinates(COUNT, 20, 30), T.RandomErasing(value=(99, 98, 97), **options))
    erased = results[..., 2] != 255
    assert (results[erased] == (99, 98, 97)).all()
    for ours, reference in zip(boxes(erased), boxes(expected), strict=True):
        assert_same_distribution(ours, reference)


def test_erasing_with_noise_is_standard_normal_after_normalize():
    chain = [T.Normalize([0.5], [0.01]), T.RandomErasing(1, value="random")]
    results = loaded(np.zeros((50, 60, 60, 3), np.uint8), chain)
    erased = results != results.min()
    assert (erased == erased[:, :1]).all() and boxes(erased[:, 0])[2].all()
    assert stats.kstest(results[erased], "norm").pvalue > 1e-3


def test_cutout_is_centred_anywhere_and_cut_off_at_the_edges():
    results = levels(coordinates(COUNT, 10, 12), T.Cutout((4, 6)))
    top, left, height, width = boxes(results[..., 2] == 0)
    for first, length, side, hole in [(top, height, 10, 4), (left, width, 12, 6)]:
        centres = np.where(first, first + hole // 2, length - hole // 2)
        np.testing.assert_array_equal(first + length, np.minimum(centres + hole // 2, side))
        assert stats.chisquare(np.bincount(centres, minlength=side)).pvalue > 1e-3
    assert (levels(coordinates(50, 99, 99), T.Cutout(1, holes=3))[..., 2] == 0).sum() == 150


@pytest.mark.parametrize("name", ["RandomGrayscale", "RandomInvert", "RandomEqualize", "RandomAutocontrast"])
def test_tone_changes_have_torchvisions_probability(name):
    image = noise(20, 20, 3) // 2
    changed = (levels(np.broadcast_to(image, (COUNT, 20, 20, 3)), getattr(T, name)()) != image).any(
        axis=(1, 2, 3)
    )
    assert stats.binomtest(changed.sum(), COUNT, getattr(v2, name)().p).pvalue > 1e-3


def test_flips_are_independent_and_have_their_probability():
    corners = levels(coordinates(COUNT, 2, 2), [T.RandomVerticalFlip(0.2), T.RandomHorizontalFlip()])[:, 0, 0]
    counts = np.bincount(corners[:, 0] * 2 + corners[:, 1])
    assert stats.chisquare(counts, np.array([0.4, 0.4, 0.1, 0.1]) * COUNT).pvalue > 1e-3


def test_the_same_transform_twice_draws_twice():
    flipped = levels(coordinates(COUNT, 2, 2), [T.RandomHorizontalFlip()] * 2)[:, 0, 0, 1]
    assert 0.45 < flipped.mean() < 0.55


def test_equal_images_get_independent_draws_in_every_epoch():
    dataset = fl.from_arrays(image=coordinates(20, 250, 250))
    loader = fl.Loader(dataset, 2, transform=T.RandomCrop(4), threads=4, seed=0, dtype="uint8")
    corners = [tuple(image[:2, 0, 0]) for _ in range(2) for (batch,) in loader for image in batch]
    assert len(set(corners)) == 40


def test_the_draws_are_pinned():
    chain = [
        T.RandomResizedCrop(64, interpolation="nearest"),
        T.RandomCrop(50),
        T.RandomRot90(),
        T.ColorJitter(0.4),
    ]
    assert levels(coordinates(3, 100, 100), chain, seed=7)[:, 0, 0].tolist() == [
        [101, 5, 255],
        [13, 106, 255],
        [74, 63, 242],
    ]
