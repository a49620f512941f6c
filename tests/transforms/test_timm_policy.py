"""TimmRandAugment against timm itself."""

import collections

import numpy as np
import pytest
from PIL import Image

from feedline import transforms as T
from tests.support.images import levels, needs_pillow_13
from tests.support.pictures import picture

timm = pytest.importorskip("timm.data.auto_augment")

IMAGE, FILL = picture(24, 30) // 2 + 40, (124, 116, 104)


def theirs(config, method=Image.Resampling.BICUBIC):
    return timm.rand_augment_transform(config, {"img_mean": FILL, "interpolation": method})


def results(config, count):
    ours = levels(np.broadcast_to(IMAGE, (count, *IMAGE.shape)), [T.TimmRandAugment(config, "bicubic", FILL)])
    return collections.Counter(image.tobytes() for image in ours)


@needs_pillow_13
@pytest.mark.parametrize("settings", ["m9", "m7-inc1", "m14-mmax20-inc1", "m5-t3a", "m8-t3aw", "m3-tweights"])
def test_each_operation_and_how_often(settings, monkeypatch):
    policy, expected = theirs(f"rand-n1-p1-{settings}"), collections.Counter()
    weights = (
        np.full(len(policy.ops), 1 / len(policy.ops))
        if policy.choice_weights is None
        else policy.choice_weights
    )
    for draw in (0, 1):
        monkeypatch.setattr(timm.random, "random", lambda draw=draw: draw)
        for operation, weight in zip(policy.ops, weights, strict=True):
            expected[operation(Image.fromarray(IMAGE)).tobytes()] += weight / 2
    found = results(f"rand-n1-p1-{settings}", 4000)
    assert found.keys() == expected.keys()
    assert max(abs(found[key] / 4000 - share) for key, share in expected.items()) < 0.025


@pytest.mark.parametrize(
    "config", ["rand-m9-mstd0.5-inc1", "rand-m6-n3-p0.8-mstd101", "rand-m4-mstd3-tweights"]
)
def test_whole_policies_change_as_much(config):
    timm.random.seed(0)
    np.random.seed(0)
    policy, count = theirs(config), 1500
    expected = np.array([policy(Image.fromarray(IMAGE)) for _ in range(count)])
    ours = levels(np.broadcast_to(IMAGE, expected.shape), [T.TimmRandAugment(config, "bicubic", FILL)])
    changes = [np.sort(np.abs(each.astype(int) - IMAGE).mean(axis=(1, 2, 3))) for each in (ours, expected)]
    # Kolmogorov and Smirnov's distance, against its bound at one in a thousand.
    ranks = [each.searchsorted(changes[0], "right") / count for each in changes]
    assert np.abs(ranks[0] - ranks[1]).max() < 1.95 * np.sqrt(2 / count)


@pytest.mark.parametrize("config", ["augmix-m3", "rand-x4", "rand-p2", "rand-tall"])
def test_bad_configurations(config):
    with pytest.raises(ValueError, match=r"config|probability|set of operations"):
        T.TimmRandAugment(config)
