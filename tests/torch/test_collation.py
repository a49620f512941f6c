"""MixUp and CutMix in a `collate_fn`, as torchvision's guide applies them."""

import numpy as np
import pytest
import torch
from scipy import stats
from torch.utils import data
from torch.utils.data import default_collate
from torchvision.transforms import v2

from feedline.torch import DataLoader
from tests.support.dropin import assert_equal, cifar, compare_passes

EITHER = v2.RandomChoice([v2.MixUp(alpha=0.4, num_classes=4), v2.CutMix(alpha=2.0, num_classes=4)], [1, 3])
FLIP = v2.RandomHorizontalFlip(1)


def mix_either(batch):
    """As in torchvision's reference scripts."""
    return EITHER(*default_collate(batch))


def mixing_with(mix):
    return lambda samples: mix(*torch.utils.data.default_collate(samples))


@pytest.fixture
def dataset(tmp_path):
    dataset = cifar(tmp_path, 4)
    dataset.data = dataset.data[:, :9, :12]
    return dataset


@pytest.mark.parametrize("collate", [mix_either, *map(mixing_with, EITHER.transforms)])
def test_batches_are_mixed_as_torchvision_mixes_them(dataset, collate):
    torch.manual_seed(0)
    plain, weights = next(iter(data.DataLoader(dataset, 4)))[0], []
    for kind in (data.DataLoader, DataLoader):
        loader = kind(dataset, 4, sampler=[0, 1, 2, 3] * 300, collate_fn=collate)
        weights.append([])
        for batch in loader:
            images, labels = batch
            assert type(batch) is tuple and images.dtype == labels.dtype == torch.float32
            kept, other = labels[0, 0], plain.roll(1, 0)
            assert_equal(labels, kept * torch.eye(4) + (1 - kept) * torch.eye(4).roll(1, 0), 1e-6)
            if not torch.allclose(images, kept * plain + (1 - kept) * other, atol=1e-5):
                pasted = (images != plain).any(dim=0).any(dim=0)
                assert torch.equal(images, torch.where(pasted, other, plain))
                assert_equal(pasted.float().mean(), 1 - kept, 1e-6)
            weights[-1].append(round(float(kept), 4))
    assert "each batch" in loader.explain() and stats.ks_2samp(*weights).pvalue > 1e-3


def test_mixing_follows_the_seed(dataset):
    def passes(seed):
        torch.manual_seed(seed)
        loader = DataLoader(dataset, 2, collate_fn=mixing_with(v2.MixUp(num_classes=4)))
        return [float(labels.max()) for _ in range(2) for _, labels in loader]

    assert passes(1) == passes(1) and len({*passes(1), *passes(2)}) == 8


@pytest.mark.parametrize(
    "collate, reason",
    [
        (lambda batch: EITHER(*default_collate(batch))[0], "it has a collate_fn"),
        (lambda batch: EITHER(*default_collate(batch[::-1])), "it has a collate_fn"),
        (lambda batch: EITHER(default_collate(batch)), "it has a collate_fn"),
        (lambda batch: FLIP(*default_collate(batch)), "applies RandomHorizontalFlip"),
        (mixing_with(v2.MixUp(num_classes=4, labels_getter=lambda batch: batch[1])), "labels_getter"),
        (mixing_with(lambda *batch: batch), "not one of torchvision's"),
    ],
)
def test_other_functions_are_left_to_pytorch(dataset, collate, reason):
    compare_passes(dataset, 4, reason, collate_fn=collate)


def test_what_cannot_be_mixed_exactly_is_left_to_pytorch(dataset):
    tensors = data.TensorDataset(torch.rand(4, 3, 5, 5), torch.arange(4))
    compare_passes(tensors, 4, "other things than float images", collate_fn=mix_either)
    dataset.targets = np.eye(4)
    assert next(iter(data.DataLoader(dataset, 4, collate_fn=mix_either)))[1].dtype == torch.float64
    with pytest.warns(UserWarning, match="neither int64 classes"):
        assert next(iter(DataLoader(dataset, 4, collate_fn=mix_either)))[1].dtype == torch.float64
    dataset.targets = [0, 1, 2, 4]
    with pytest.raises(RuntimeError, match="smaller than num_classes"):
        list(DataLoader(dataset, 4, collate_fn=mix_either))
