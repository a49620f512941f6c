"""MixUp and CutMix, seen through images that are all of one level, which names their class."""

import numpy as np
import pytest
import torch
from scipy import stats
from torchvision.transforms import v2

import feedline as fl
from feedline import transforms as T
from tests.support.images import noise

pytestmark = pytest.mark.kernels

CLASSES = 23
LEVELS = np.arange(1, CLASSES + 1, dtype=np.uint8) * 10
FLAT = fl.from_arrays(
    image=np.broadcast_to(LEVELS[:, None, None, None], (CLASSES, 12, 10, 3)), label=np.arange(CLASSES)
)
MIXUP, CUTMIX = T.MixUp(num_classes=CLASSES), T.CutMix(num_classes=CLASSES)
EITHER = T.RandomChoice([MIXUP, CUTMIX])


def assert_labels_tell_the_mix(images, labels, atol=1e-3):
    np.testing.assert_allclose(labels.sum(axis=-1), 1, atol=1e-6)
    np.testing.assert_allclose(images.mean(axis=(-3, -2, -1), dtype=float) * 255, labels @ LEVELS, atol=atol)


@pytest.mark.parametrize("name", ["MixUp", "CutMix"])
@pytest.mark.parametrize("layout", ["chw", "hwc", "channels_last"])
@pytest.mark.parametrize("side", [9, 150])
def test_batches_equal_torchvisions_for_the_same_draw(name, layout, side):
    dataset = fl.from_arrays(image=noise(20, side, side + 2, 3), label=np.arange(20) % 5)
    options = {"seed": 3, "framework": "torch"}
    mixed = fl.Loader(dataset, 5, transform=getattr(T, name)(num_classes=5), layout=layout, **options)
    theirs = getattr(v2, name)(num_classes=5)
    for (images, labels), (plain, classes) in zip(mixed, fl.Loader(dataset, 5, **options), strict=True):
        images, kept = images.permute(0, 3, 1, 2) if layout == "hwc" else images, float(labels[0, 0])
        rows, columns = np.nonzero((images != plain).any(dim=0).any(dim=0).numpy())
        box = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1) if len(rows) else (0, 0, 0, 0)
        drawn = {"lam": kept, "box": box, "lam_adjusted": 1 - len(rows) / (side * (side + 2))}
        theirs.make_params = lambda _, drawn=drawn: drawn
        torch.testing.assert_close((images, labels), theirs(plain, classes))


def own_weights(transform):
    dataset = fl.from_arrays(image=noise(4000, 12, 10, 1), label=np.arange(4000) % 2)
    return [float(labels[0, 0]) for _, labels in fl.Loader(dataset, 2, transform=transform, seed=0)]


@pytest.mark.parametrize("alpha", [0.4, 3.0])
def test_mixup_weights_follow_a_beta_distribution(alpha):
    weights = own_weights(T.MixUp(alpha=alpha, num_classes=2))
    assert stats.kstest(weights, stats.beta(alpha, alpha).cdf).pvalue > 1e-3


def test_cutmix_weights_are_distributed_as_torchvisions():
    torch.manual_seed(0)
    theirs = v2.CutMix(num_classes=2)
    expected = [float(theirs(torch.zeros(2, 1, 12, 10), torch.arange(2))[1][0, 0]) for _ in range(2000)]
    weights = own_weights(T.CutMix(num_classes=2))
    assert stats.ks_2samp(np.round(weights, 4), np.round(expected, 4)).pvalue > 1e-3


@pytest.mark.parametrize(("dtype", "atol"), [("float16", 0.2), ("bfloat16", 1.0), ("uint8", 0.51)])
def test_narrow_outputs(dtype, atol):
    for images, labels in fl.Loader(FLAT, 4, transform=MIXUP, dtype=dtype, framework="torch", seed=0):
        assert (images.dtype, labels.dtype) == (getattr(torch, dtype), torch.float32)
        scale = 255 if dtype == "uint8" else 1
        assert_labels_tell_the_mix(images.float().numpy() / scale, labels.numpy(), atol)


@pytest.mark.parametrize("batch_size", [1, 10, 11])
def test_padding_is_never_mixed_in(batch_size):
    batches = list(fl.Loader(FLAT, batch_size, shuffle=True, transform=EITHER, last="pad", seed=0))
    assert sum(batch.valid.sum() for batch in batches) == CLASSES
    for images, labels, valid in batches:
        assert labels.shape == (batch_size, CLASSES)
        assert_labels_tell_the_mix(images[valid], labels[valid])
        assert not images[~valid].any() and not labels[~valid].any()


@pytest.mark.parametrize("last", ["keep", "pad"])
def test_skipped_rows_are_never_mixed_in(tmp_path, last):
    from PIL import Image

    broken = [1, 4, 5, 6, 7, 12, 13, 14]
    for label, level in enumerate(LEVELS):
        file = tmp_path / f"{label:02}" / "image.png"
        file.parent.mkdir()
        Image.new("RGB", (10, 12), (level,) * 3).save(file)
        if label in broken:
            file.write_bytes(file.read_bytes()[:50])
    options = {"transform": EITHER, "last": last, "on_error": "skip", "seed": 0}
    batches = list(fl.Loader(fl.read.image_folder(tmp_path), 4, **options))
    valid = np.concatenate([batch.valid for batch in batches]) if last == "pad" else slice(None)
    images, labels = (np.concatenate([batch[field] for batch in batches])[valid] for field in (0, 1))
    assert_labels_tell_the_mix(images, labels)
    np.testing.assert_allclose(labels.sum(axis=0), ~np.isin(np.arange(CLASSES), broken), atol=1e-6)


@pytest.mark.parametrize("transform", [MIXUP, EITHER])
@pytest.mark.parametrize("layout", ["chw", "channels_last"])
def test_clients_mix_only_their_own_samples(transform, layout):
    clients = fl.partition.iid(FLAT, 3, seed=0)
    cohort = fl.Rounds(
        clients, per_round=3, batch_size=3, transform=transform, local_epochs=2, layout=layout
    )[0]
    steps = list(cohort.stacked())
    for place, client in enumerate(cohort.ids):
        for (images, labels), step in zip(cohort[client], steps, strict=False):
            assert_labels_tell_the_mix(images, labels)
            assert set(np.nonzero(labels)[1]) <= set(clients.labels(client))
            np.testing.assert_array_equal(step.image[place][step.valid[place]], images)
            np.testing.assert_array_equal(step.label[place][step.valid[place]], labels)


def test_a_batch_that_chance_passes_over_has_soft_labels_too():
    dataset = FLAT.subset(np.arange(2000) % CLASSES)
    batches = list(fl.Loader(dataset, 2, transform=T.RandomApply([MIXUP], 0.3), seed=0))
    assert_labels_tell_the_mix(*map(np.concatenate, zip(*batches, strict=True)))
    assert 250 < sum(labels.max() < 1 for _, labels in batches) < 350


def test_views_share_one_mix():
    chain = [T.Views([], T.RandomHorizontalFlip()), EITHER]
    for views, labels in fl.Loader(FLAT, 4, transform=chain, seed=0):
        for images in views:
            assert_labels_tell_the_mix(images, labels)


def test_labels_that_are_soft_already_in_another_column():
    dataset = FLAT.with_column("weights", np.eye(CLASSES))
    options = {"transform": T.MixUp(labels_getter="weights"), "columns": ["image", "weights"], "seed": 0}
    assert_labels_tell_the_mix(*next(iter(fl.Loader(dataset, 8, **options))))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transform": T.MixUp()}, "needs num_classes"),
        ({"transform": T.CutMix(num_classes=3)}, "met the label 3"),
        ({"transform": MIXUP, "columns": ["image"]}, "needs the column 'label'"),
        ({"transform": [MIXUP, T.RandomHorizontalFlip()]}, "must come last"),
        ({"transform": MIXUP, "columns": ["image", "label", "mask"], "masks": ["mask"]}, "but not 'mask'"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(ValueError, match=message):
        next(iter(fl.Loader(FLAT.with_column("mask", noise(CLASSES, 12, 10)), 8, **options)))
