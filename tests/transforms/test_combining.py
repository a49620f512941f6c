"""RandomApply, RandomChoice, Views and the presets that are made of them."""

import pickle

import numpy as np
import pytest
from scipy import stats

import feedline as fl
from feedline import transforms as T
from tests.support.images import coordinates, levels, loaded, noise

COUNT = 2000
IMAGE = noise(12, 12, 3)
COPIES = np.broadcast_to(IMAGE, (COUNT, *IMAGE.shape))
CHAINS = [
    [T.RandomInvert(1), T.RandomHorizontalFlip(1)],
    [T.CenterCrop(7), T.Resize(12, "bicubic")],
    [T.Pad(3, padding_mode="reflect"), T.RandomRotation((30, 30)), T.Resize(12)],
    [T.Lambda(lambda image, _: image // 2), T.GaussianBlur(3, 1.0)],
]


def assert_shares(transform, chains, shares):
    """Each result is that of one of `chains` alone."""
    results = levels(COPIES, transform)
    counts = [(results == levels(IMAGE[None], chain)).all(axis=(1, 2, 3)).sum() for chain in chains]
    assert sum(counts) == COUNT
    assert stats.chisquare(counts, np.multiply(shares, COUNT)).pvalue > 1e-3


@pytest.mark.parametrize("chain", CHAINS)
def test_random_apply_gives_all_of_a_chain_or_none(chain):
    assert_shares(T.RandomApply(chain, 0.3), [chain, []], [0.3, 0.7])


def test_random_choice_follows_its_weights():
    assert_shares(T.RandomChoice(CHAINS), CHAINS, [0.25] * 4)
    assert_shares(T.RandomChoice(CHAINS, [1, 0, 3, 4]), [CHAINS[0], *CHAINS[2:]], [1 / 8, 3 / 8, 4 / 8])


def test_choices_within_choices():
    transform = T.RandomApply([T.RandomChoice([T.RandomApply(CHAINS[0]), CHAINS[1]])], 0.8)
    assert_shares(transform, [*CHAINS[:2], []], [0.2, 0.4, 0.4])


def test_a_sample_does_not_depend_on_its_batch():
    chain = [T.RandomChoice(CHAINS), T.RandAugment(), T.RandomErasing(value="random"), T.GaussianNoise()]
    dataset = fl.from_arrays(image=noise(40, 12, 12, 3))
    small, large = (
        [batch.image for batch in fl.Loader(dataset, size, transform=chain, seed=0)] for size in (1, 40)
    )
    np.testing.assert_array_equal(np.concatenate(small), large[0])


def test_views_share_what_comes_before_and_draw_the_rest_apart():
    images = coordinates(COUNT, 20, 20)
    first, second = levels(images, [T.RandomCrop(9), T.Views([], T.CenterCrop(5))])
    np.testing.assert_array_equal(first[:, 2:-2, 2:-2], second)
    crop = T.RandomCrop(9)
    for chain in (T.Views(crop, crop), [T.Views([], []), crop]):
        first, second = levels(images, chain)
        assert abs(np.corrcoef(first[:, 0, 0, 0], second[:, 0, 0, 0])[0, 1]) < 0.08


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: T.RandomApply([T.Normalize([0], [1])]), ValueError, "only some samples"),
        (lambda: T.RandomApply([T.Grayscale()]), ValueError, "only some samples"),
        (lambda: T.RandomApply([T.Views([], [])]), TypeError, "outermost chain"),
        (lambda: T.RandomChoice([T.MixUp(), T.RandomInvert()]), TypeError, "whole batches"),
        (lambda: T.RandomChoice(CHAINS, [1, 2]), ValueError, "4 weights"),
        (lambda: [T.Views([]), T.Views([])], ValueError, "one Views"),
        (lambda: T.RandAugment(magnitude=31), ValueError, "magnitude"),
        (lambda: T.AutoAugment("mnist"), ValueError, "policy"),
        (lambda: T.GaussianBlur(4), ValueError, "odd"),
        (lambda: T.GaussianBlur(25), ValueError, "too small"),
        (lambda: T.RandomSolarize(0.5), ValueError, "levels 0..255"),
        (lambda: T.RandomRotation(9, fill=0.5), ValueError, "whole levels"),
    ],
)
def test_mistakes(make, error, message):
    with pytest.raises(error, match=message):
        loaded(IMAGE[None], make())


def first_batch(chain, side):
    dataset = fl.from_arrays(image=noise(64, side, side, 3), label=np.arange(64) % 10)
    return next(iter(fl.Loader(dataset, 64, transform=pickle.loads(pickle.dumps(chain)), seed=0)))


def test_deit():
    images, labels = first_batch(fl.presets.deit(48, num_classes=10), 70)
    assert (images.shape, labels.shape) == ((64, 3, 48, 48), (64, 10))
    np.testing.assert_allclose(labels.sum(axis=1), 1, atol=1e-6)
    assert labels.max() < 1


def test_simclr():
    (first, second), _ = first_batch(fl.presets.simclr(48), 70)
    assert first.shape == second.shape == (64, 3, 48, 48)
    assert (first != second).any(axis=(1, 2, 3)).all()


@pytest.mark.parametrize(("name", "side"), [("cifar10", 32), ("cifar100", 32), ("imagenet", 224)])
def test_trivial_augment(name, side):
    images, _ = first_batch(fl.presets.trivial_augment(name), 32)
    assert images.shape == (64, 3, side, side)
    assert ((images == 0).sum(axis=(1, 2, 3)) >= 3 * 8 * 8).all() == (name != "imagenet")
