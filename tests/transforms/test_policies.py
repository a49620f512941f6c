"""The policies against every outcome that torchvision can give, and the chance of each."""

import itertools
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from scipy import stats
from torchvision import transforms as V
from torchvision.transforms.autoaugment import _apply_op

from feedline import transforms as T
from tests.support.images import levels, loaded, needs_pillow_13, noise

pytestmark = pytest.mark.kernels

# Dull, so that stretching and equalising change it; and wider than high, so that the axes cannot be swapped.
IMAGE = noise(37, 45, 3) // 2 + 60
FILL = [9, 200, 30]


def signed(space, name, place):
    """An operation's (name, magnitude) in each direction."""
    magnitudes, either_way = space[name]
    magnitude = float(magnitudes[place]) if magnitudes.ndim else 0.0
    return [(name, magnitude), (name, -magnitude if either_way else magnitude)]


def assert_outcomes(ours, sequences, kind="nearest", image=IMAGE):
    """`sequences` are equally likely lists of (operation, magnitude)."""
    expected = Counter()
    for sequence, weight in Counter(sequences).items():
        picture = Image.fromarray(image.squeeze())
        for step in sequence:
            picture = _apply_op(picture, *step, V.InterpolationMode(kind), FILL[: image.shape[2]])
        expected[picture.tobytes()] += weight
    count = 12 * len(expected) + 1000
    found = Counter(
        result.tobytes() for result in levels(np.broadcast_to(image, (count, *image.shape)), ours)
    )
    assert not len(found.keys() - expected.keys())
    shares = np.array(list(expected.values())) / len(sequences)
    assert stats.chisquare([found[outcome] for outcome in expected], shares * count).pvalue > 1e-3


@needs_pillow_13
@pytest.mark.parametrize(
    ("kind", "channels"), [("nearest", 3), ("bilinear", 3), ("bicubic", 3), ("nearest", 1)]
)
def test_trivial_augment(kind, channels):
    space = V.TrivialAugmentWide()._augmentation_space(31)
    sequences = [(step,) for name in space for place in range(31) for step in signed(space, name, place)]
    ours = T.TrivialAugmentWide(interpolation=kind, fill=FILL[:channels])
    assert_outcomes(ours, sequences, kind, IMAGE[..., :channels])


@needs_pillow_13
@pytest.mark.parametrize(("count", "magnitude", "bins"), [(2, 9, 31), (1, 30, 31), (1, 0, 31), (1, 4, 7)])
def test_rand_augment(count, magnitude, bins):
    space = V.RandAugment()._augmentation_space(bins, IMAGE.shape[:2])
    steps = [step for name in space for step in signed(space, name, magnitude)]
    ours = T.RandAugment(count, magnitude, bins, fill=FILL)
    assert_outcomes(ours, list(itertools.product(steps, repeat=count)))


@needs_pillow_13
@pytest.mark.parametrize("policy", list(V.AutoAugmentPolicy))
def test_auto_augment(policy):
    theirs = V.AutoAugment(policy)
    space = theirs._augmentation_space(10, IMAGE.shape[:2])

    def twentieths(name, chance, place):
        tenths = round(10 * chance)
        return signed(space, name, place) * tenths + [("Identity", 0.0)] * (20 - 2 * tenths)

    pairs = [itertools.product(*itertools.starmap(twentieths, pair)) for pair in theirs.policies]
    assert_outcomes(T.AutoAugment(policy, fill=FILL), list(itertools.chain(*pairs)))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_floats_get_the_operations_that_bytes_get(channels):
    images = np.broadcast_to(noise(24, 24, channels) // 2 + 60, (200, 24, 24, channels))
    policy = T.RandAugment(1)
    errors = np.abs(loaded(images / np.float32(255), policy) - loaded(images, policy)) * 255
    # Floats are posterised to 256ths, and the odd value falls on the other side of a threshold.
    assert np.quantile(errors.reshape(200, -1), 0.98, axis=1).max() <= 2.01


def test_no_operations_change_nothing():
    np.testing.assert_array_equal(levels(IMAGE[None], T.RandAugment(0))[0], IMAGE)
