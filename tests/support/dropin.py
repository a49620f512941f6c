"""torchvision's data sets over small generated files, and comparing the drop-in with PyTorch's own loader."""

import random
import warnings

import numpy as np
import torch
import torchvision
from PIL import Image
from torchvision import transforms

from feedline.torch import DataLoader, FallbackWarning
from tests.support.formats import cifar_files, write_folder, write_idx
from tests.support.pictures import encoded, picture

MEAN, STD = (0.49, 0.48, 0.45), (0.25, 0.24, 0.26)


def plain_chain():
    return transforms.Compose([transforms.ToTensor(), transforms.Normalize(MEAN, STD)])


def cifar(root, count=50, transform=None, seed=0, **options):
    """A CIFAR10 that has read real files, and then had its contents replaced, as scripts do."""

    class Unchecked(torchvision.datasets.CIFAR10):
        def _check_integrity(self):
            return True

        def _load_meta(self):
            pass

    write_folder(root / "cifar-10-batches-py", cifar_files()[0])
    dataset = Unchecked(root, transform=transform or plain_chain(), **options)
    dataset.__class__ = torchvision.datasets.CIFAR10
    planes = np.random.default_rng(seed).integers(256, size=(count, 3, 32, 32), dtype=np.uint8)
    dataset.data, dataset.targets = planes.transpose(0, 2, 3, 1), list(range(count))
    return dataset


def mnist(root, name="MNIST", count=30, **options):
    rng, raw = np.random.default_rng(0), root / name / "raw"
    raw.mkdir(parents=True, exist_ok=True)
    for stem in {"EMNIST": ["emnist-letters-train"], "QMNIST": ["qmnist-train"]}.get(name, ["train", "t10k"]):
        write_idx(raw / f"{stem}-images-idx3-ubyte", rng.integers(256, size=(count, 28, 28), dtype=np.uint8))
        write_idx(raw / f"{stem}-labels-idx1-ubyte", rng.integers(10, size=count, dtype=np.uint8))
        write_idx(raw / f"{stem}-labels-idx2-int", rng.integers(10, size=(count, 8), dtype=np.int32))
    return getattr(torchvision.datasets, name)(root, **{"transform": transforms.ToTensor(), **options})


def photographs(root, count=12):
    files = {f"class{i % 3}/{i:02}.jpg": encoded(picture(60 + 7 * i, 120 - 5 * i, i)) for i in range(count)}
    return write_folder(root, files)


def assert_equal(ours, theirs, tolerance=0):
    """The same structure, types, dtypes and values."""
    assert type(ours) is type(theirs)
    if isinstance(ours, torch.Tensor):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance, equal_nan=True)
    elif isinstance(ours, Image.Image):
        assert (ours.mode, ours.size, ours.format, ours.info) == (
            theirs.mode,
            theirs.size,
            theirs.format,
            theirs.info,
        )
        assert_equal(np.asarray(ours), np.asarray(theirs))
    elif isinstance(ours, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    elif isinstance(ours, dict):
        assert_equal(list(ours.items()), list(theirs.items()), tolerance)
    elif isinstance(ours, list | tuple):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_equal(*pair, tolerance)
    else:
        assert ours == theirs


def compare(script, falls_back=None, tolerance=0):
    """`script(DataLoader)` gives the same with either class, and leaves the global generators the same.

    `falls_back` is a part of the one warning that is expected.
    """
    results = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for kind in (DataLoader, torch.utils.data.DataLoader):
            torch.manual_seed(7), random.seed(7), np.random.seed(7)
            results.append([script(kind), torch.get_rng_state(), random.random()])
    said = [str(warning.message) for warning in caught if warning.category is FallbackWarning]
    assert len(said) == (falls_back is not None) and all(falls_back in message for message in said), said
    assert_equal(results[0][0], results[1][0], tolerance)
    assert_equal(results[0][1:], results[1][1:])
    return results[0][0]


def compare_passes(dataset, batch_size=8, passes=2, whole=None, **options):
    """`whole` says whether the whole-data-set path must be taken, or must not."""

    def script(kind):
        loader = kind(dataset, batch_size, **options)
        batches = [list(loader) for _ in range(passes)]
        if whole is not None and kind is DataLoader:
            assert ("reading the whole data set" in loader.explain()) == whole
        return batches

    return compare(script)


class Calling(torch.utils.data.Dataset):
    """A data set of the user's own, whose rows a function makes."""

    def __init__(self, function, length=6):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, row):
        return self.function(row)


def jpeg(seed=0, height=100, width=130, **options):
    """Large enough to be deferred."""
    return encoded(picture(height, width, seed), quality=92, **options)
