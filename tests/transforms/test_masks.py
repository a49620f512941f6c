"""Masks follow their image through every geometric step, and are touched by no other."""

import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T
from tests.support.images import noise

pytestmark = pytest.mark.kernels

COUNT, FILL = 60, 255
CLASSES = np.array([3, 40, 41, 120, 200], np.uint8)
# Blocks of 8x8, so that a smoothly sampled image still shows which class most of its pixels have.
MASKS = CLASSES[noise(COUNT, 5, 6) % 5].repeat(8, axis=1).repeat(8, axis=2)


def geometric(kind):
    return [
        T.Pad((1, 2, 3, 4), fill=FILL),
        T.Pad(5, padding_mode="reflect"),
        T.RandomCrop(44, padding=3, pad_if_needed=True, fill=FILL),
        T.CenterCrop(21),
        T.Resize((61, 33), kind),
        T.RandomResizedCrop(50, interpolation=kind),
        [T.RandomHorizontalFlip(), T.RandomVerticalFlip(), T.CenterCrop(36), T.RandomRot90()],
        T.RandomRotation(180, kind, fill=FILL),
        [T.RandomRotation(60, kind, expand=True, fill=FILL), T.Resize((64, 64), kind)],
        T.RandomAffine(30, (0.2, 0.2), (0.7, 1.4), (-10, 10, -10, 10), kind, FILL),
        T.RandomPerspective(0.4, 0.7, kind, FILL),
        T.RandomApply([T.RandomCrop(30), T.Resize((40, 48), kind)]),
        T.RandomChoice([T.RandomRotation(20, kind, fill=FILL), T.RandomHorizontalFlip(1), []]),
    ]


def with_masks(images, masks, chain, **options):
    dataset = fl.from_arrays(image=images, mask=masks)
    options = {"columns": ["image", "mask"], "masks": ["mask"], "seed": 0, "layout": "hwc", **options}
    return next(iter(fl.Loader(dataset, COUNT, transform=chain, **options)))


@pytest.mark.parametrize("chain", geometric("nearest"), ids=str)
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32])
def test_a_mask_is_sampled_as_its_image_is_by_nearest(chain, dtype):
    images, masks = with_masks(MASKS, MASKS.astype(dtype), chain, dtype="uint8")
    assert masks.dtype == dtype
    np.testing.assert_array_equal(masks, images[..., 0])


@pytest.mark.parametrize("chain", geometric("bilinear") + geometric("bicubic"), ids=str)
def test_a_smooth_image_keeps_its_mask_aligned_and_whole(chain):
    images, masks = with_masks(MASKS, MASKS, chain, dtype="uint8")
    assert set(np.unique(masks)) <= {*CLASSES, FILL}

    def distance(shift, axis):
        return np.abs(np.roll(masks, shift, axis) - images[..., 0].astype(int))[:, 1:-1, 1:-1].mean()

    assert distance(0, 1) < min(distance(shift, axis) for shift in (-1, 1) for axis in (1, 2))
    assert np.median(np.abs(masks - images[..., 0].astype(int))) <= 1


@pytest.mark.parametrize("policy", [T.RandAugment, T.TrivialAugmentWide, T.AutoAugment])
def test_policies_move_masks_and_do_not_recolour_them(policy):
    # Colour steps leave alpha alone, so it shows where the image went.
    images = np.concatenate([noise(*MASKS.shape, 3), MASKS[..., None]], axis=-1)
    images, masks = with_masks(images, MASKS, policy(fill=FILL), dtype="uint8")
    np.testing.assert_array_equal(masks, images[..., 3])
    assert (masks != MASKS).any()


def test_other_steps_leave_masks_alone_and_in_step():
    colour = [
        T.ColorJitter(0.4),
        T.RandomInvert(),
        T.RandomEqualize(),
        T.RandomSolarize(9),
        T.GaussianBlur(5),
    ]
    colour += [T.GaussianNoise(), T.RandomErasing(1), T.Cutout(9), T.Grayscale(), T.Normalize([0.5], [0.2])]
    turn = T.RandomRotation(90)
    chain = [turn, *colour, T.Lambda(lambda image, _: -image), turn]
    expected = with_masks(MASKS, MASKS, [turn, turn], dtype="uint8").image[..., 0]
    np.testing.assert_array_equal(with_masks(noise(*MASKS.shape, 3), MASKS, chain).mask, expected)


@pytest.mark.parametrize(("fill", "in_mask"), [((9, 8, 7), 0), ({"image": (9, 8, 7), "mask": -100}, -100)])
def test_a_fill_of_its_own(fill, in_mask):
    chain = T.RandomRotation((45, 45), fill=fill)
    images, masks = with_masks(noise(*MASKS.shape, 3), MASKS.astype(np.int64), chain, dtype="uint8")
    assert images[0, 0, 0].tolist() == [9, 8, 7]
    assert masks[0, 0, 0] == in_mask


def test_each_view_has_its_mask():
    crop = T.RandomCrop(20)
    images, masks = with_masks(MASKS, MASKS, T.Views(crop, crop), dtype="uint8")
    np.testing.assert_array_equal(masks, np.array(images)[..., 0])
    assert (masks[0] != masks[1]).any()


def test_large_ids_are_kept_or_refused():
    ids = (1 << 24) - MASKS.astype(np.int32)
    np.testing.assert_array_equal(with_masks(MASKS, ids, T.RandomHorizontalFlip(1)).mask, ids[..., ::-1])
    with pytest.raises(ValueError, match="number its classes"):
        with_masks(MASKS, ids + 100, T.RandomHorizontalFlip(1))
