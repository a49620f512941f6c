"""MindSpore's own vision transforms as `transform=`, against MindSpore itself."""

import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T

IMAGES = np.random.default_rng(0).integers(256, size=(3, 31, 45, 3), dtype=np.uint8)
MEAN, STD = [123.7, 116.3, 103.5], [58.4, 57.1, 57.4]
# Each chain, and how far its result may be from MindSpore's: a level where OpenCV rounds in its own way.
CHAINS = {
    "imagenet": (lambda V: [V.Resize(20), V.CenterCrop(17), V.Normalize(MEAN, STD)], 1.01 / 57),
    "lenet": (lambda V: [V.Resize((32, 32)), V.Rescale(1 / 255, 0), V.Rescale(1 / 0.3, -0.4)], 1.01 / 76),
    "cifar": (
        lambda V: [
            V.Pad((3, 1), 7),
            V.RandomHorizontalFlip(1),
            V.Rescale(1 / 255, 0),
            V.Normalize([0.5] * 3, [0.2] * 3),
        ],
        1e-5,
    ),
    "crops": (
        lambda V: [V.Crop((1, 2), (20, 30)), V.CenterCrop(25), V.VerticalFlip(), V.Rescale(1, 0)],
        1e-4,
    ),
    "whole crop": (
        lambda V: [V.RandomCrop((35, 49), 2, padding_mode=V.Border.REFLECT), V.Rescale(1, 0)],
        1e-4,
    ),
    "cubic": (lambda V: [V.Resize((9, 11), V.Inter.PILCUBIC), V.Invert(), V.Rescale(1, 0)], 1e-4),
    "colour": (lambda V: [V.RandomColorAdjust(contrast=(1.3, 1.3)), V.Rescale(1, 0)], 1.01),
    "turn": (lambda V: [V.CenterCrop(31), V.RandomRotation((90, 90)), V.Rescale(1, 0)], 1e-4),
    "pillow": (lambda V: [V.ToPIL(), V.Resize(20), V.CenterCrop(18), V.Grayscale(3), V.ToTensor()], 1e-6),
}


@pytest.fixture
def vision():
    return pytest.importorskip("mindspore.dataset.vision")


def loaded(chain):
    return next(
        iter(fl.Loader(fl.from_arrays(image=IMAGES), 3, shuffle=False, seed=0, transform=chain))
    ).image


@pytest.mark.parametrize("name", CHAINS)
def test_chains_give_mindspores_pixels(vision, name):
    make, tolerance = CHAINS[name]
    chain = make(vision) + ([] if name == "pillow" else [vision.HWC2CHW()])
    expected = list(IMAGES)
    for step in chain:
        expected = list(map(step, expected))
    np.testing.assert_allclose(loaded(chain), expected, atol=tolerance, rtol=0)


def test_random_steps_and_containers_become_ours(vision):
    from mindspore.dataset import transforms

    theirs = [vision.RandomCropDecodeResize(16), transforms.RandomApply([vision.RandomColorAdjust(0.4)], 0.7)]
    ours = [T.RandomResizedCrop(16, antialias=False), T.RandomApply([T.ColorJitter(0.4)], 0.7)]
    np.testing.assert_array_equal(loaded(transforms.Compose(theirs)), loaded(ours))


def test_what_has_no_equivalent_is_named(vision):
    for step, reason in [
        (vision.Resize(8, vision.Inter.AREA), "Inter.AREA"),
        (vision.RandomLighting(), "RandomLighting"),
    ]:
        with pytest.raises(TypeError, match=f"cannot be translated.*{reason}"):
            loaded([step])
