"""A folded chain must give what its steps give one at a time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline import transforms as T
from tests.support.images import coordinates, levels, loaded, noise

pytestmark = pytest.mark.kernels

sides = st.integers(3, 50)
modes = st.sampled_from(["constant", "edge", "reflect", "symmetric"])
filters = st.sampled_from(["nearest", "bilinear", "bicubic"])
steps = st.one_of(
    st.builds(
        T.RandomCrop,
        st.tuples(sides, sides),
        st.integers(0, 30),
        st.just(True),
        st.sampled_from([0, 9]),
        modes,
    ),
    st.builds(T.RandomResizedCrop, st.tuples(sides, sides), interpolation=filters),
    st.builds(T.Resize, st.one_of(sides, st.tuples(sides, sides)), filters),
    st.builds(T.CenterCrop, st.tuples(sides, sides)),
    st.builds(T.Pad, st.tuples(*[st.integers(0, 6)] * 4), st.sampled_from([0, 9]), modes),
    st.sampled_from([T.RandomHorizontalFlip(), T.RandomVerticalFlip(), T.RandomRot90(), T.Grayscale(3)]),
    st.just(T.ColorJitter(0.4, 0.4, 0.4, 0.1)),
)
BARRIER = T.Lambda(lambda image, rng: image)


@settings(max_examples=400)
@given(st.lists(st.tuples(sides, sides), min_size=1, max_size=5), st.lists(steps, max_size=6))
def test_folding_changes_no_pixel(sizes, chain):
    dataset = fl.from_arrays(image=[noise(*size, 3, seed=i) for i, size in enumerate(sizes * 2)])
    separate = [item for step in chain for item in (step, BARRIER)]
    folded, unfolded = (fl.Loader(dataset, 1, transform=steps, seed=1) for steps in (chain, separate))
    for (ours,), (expected,) in zip(folded, unfolded, strict=True):
        np.testing.assert_array_equal(ours, expected)


def test_the_usual_chains_are_one_stage():
    dataset = fl.from_arrays(image=noise(2, 300, 300, 3))
    flip_first = [T.RandomHorizontalFlip(), T.RandomCrop(32, 4), T.ToTensor()]
    for chain in (fl.presets.cifar10(), fl.presets.imagenet(), fl.presets.imagenet(train=False), flip_first):
        assert fl.Loader(dataset, 2, transform=chain).explain().count("fused stage") == 1


def test_padding_comes_before_normalising():
    batch = loaded(noise(1, 4, 4, 1), [T.Pad(1), T.Normalize([0.5], [0.25])])
    assert batch[0, 0, 0, 0] == -2
    assert loaded(noise(1, 4, 4, 1), [T.Normalize([0.5], [0.25]), T.Pad(1)])[0, 0, 0, 0] == 0
    assert loaded(noise(1, 4, 4, 1), [T.ToTensor(), T.Pad(1, fill=1)])[0, 0, 0, 0] == 1


def test_negative_padding_crops():
    images = noise(1, 9, 9, 3)
    expected = np.pad(images[:, 2:, 1:], [(0, 0), (0, 3), (0, 0), (0, 0)])
    np.testing.assert_array_equal(levels(images, T.Pad((-1, -2, 0, 3))), expected)


def test_quarter_turns_are_numpys_and_leave_the_source_alone():
    image = noise(40, 40, 3)
    images = np.repeat(image[None], 400, axis=0)
    turned = levels(images, T.RandomRot90())
    counts = [(turned == np.rot90(image, k)).all(axis=(1, 2, 3)).sum() for k in range(4)]
    assert sum(counts) == 400
    assert min(counts) > 70
    assert (images == image).all()


def test_views_share_what_comes_before_and_not_what_comes_after():
    images = coordinates(200, 40, 40)
    first, second = levels(images, [T.RandomCrop(30), T.Views([], [])])
    np.testing.assert_array_equal(first, second)
    first, second = levels(images, [T.Views(T.RandomCrop(30), T.RandomCrop(20)), T.RandomHorizontalFlip()])
    assert (first.shape[1], second.shape[1]) == (30, 20)
    flipped = [view[:, 0, 0, 1] > view[:, 0, 1, 1] for view in (first, second)]
    assert 0.35 < np.mean(flipped[0] == flipped[1]) < 0.65


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_masks_follow_the_geometry_alone(dtype):
    images = coordinates(20, 40, 50)
    geometry = [T.RandomResizedCrop(33, interpolation="nearest"), T.RandomRot90(), T.RandomCrop(30, 4)]
    dataset = fl.from_arrays(image=images, mask=images[..., 1].astype(dtype))
    chain = [*geometry, T.ColorJitter(0.5), T.Normalize([0.5], [0.5])]
    batch = next(iter(fl.Loader(dataset, 20, transform=chain, masks=["mask"], seed=0)))
    assert batch.mask.dtype == dtype
    np.testing.assert_array_equal(batch.mask, levels(images, geometry)[..., 1])
