"""Drawn parameters, read back from the pixels, follow torchvision's distributions."""

import numpy as np
import pytest
import torch
from scipy import stats
from support.images import coordinates, levels, noise, through_pillow
from torchvision import transforms as V

import feedline as fl
from feedline import transforms as T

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
        [101, 4, 255],
        [13, 105, 255],
        [73, 63, 241],
    ]
