"""Data sets in memory: what the drop-in loads itself, what it notices, and what it records instead."""

import copy
import functools
import gc
import inspect
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torchvision
from scipy.io import savemat
from torch.utils import data
from torchvision import transforms

from feedline.torch import DataLoader, take_over
from feedline.torch.whole import holders
from tests.support.dropin import assert_equal, cifar, compare, compare_passes, mnist, plain_chain
from tests.support.formats import write_folder


@pytest.fixture
def dataset(tmp_path):
    return cifar(tmp_path)


def relabel_in_worker(worker_id):
    data.get_worker_info().dataset.target_transform = float


def test_it_is_pytorchs_class(dataset):
    loader = DataLoader(dataset, 8, shuffle=True)
    assert isinstance(loader, data.DataLoader) and DataLoader[int].__origin__ is DataLoader
    assert inspect.signature(DataLoader) == inspect.signature(data.DataLoader)
    assert loader.dataset is dataset and loader.batch_sampler.sampler is loader.sampler and len(loader) == 7
    assert "reading the whole data set" in loader.explain()


def test_a_loader_made_elsewhere_can_be_taken_over(dataset):
    loader = data.DataLoader(dataset, 8)
    expected = list(loader)
    assert take_over(loader) is loader and loader.explain().startswith("Feedline")
    assert_equal(list(take_over(loader)), expected)
    with pytest.raises(TypeError, match="not Mine"):
        take_over(type("Mine", (data.DataLoader,), {})(dataset))


def test_a_subclass_with_its_own_iterator_keeps_it(dataset):
    def script(kind):
        return list(type("Mine", (kind,), {"_get_iterator": lambda self: iter("abc")})(dataset))

    compare(script, "its own _get_iterator")


def test_the_fast_path_never_calls_the_data_set(dataset, monkeypatch):
    monkeypatch.setattr(torchvision.datasets.cifar, "Image", None)
    assert sum(len(labels) for _, labels in DataLoader(dataset, 8, num_workers=2)) == 50


@pytest.mark.parametrize(
    "name, options",
    [
        ("MNIST", {}),
        ("FashionMNIST", {"train": False}),
        ("KMNIST", {"target_transform": lambda label: label + 1}),
        ("EMNIST", {"split": "letters"}),
        ("QMNIST", {}),
        ("QMNIST", {"compat": False}),
    ],
)
def test_mnist_family(tmp_path, name, options):
    compare_passes(mnist(tmp_path, name, **options), shuffle=True)


def test_svhn_and_stl10(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    for kind in (torchvision.datasets.SVHN, torchvision.datasets.STL10):
        monkeypatch.setattr(kind, "_check_integrity", lambda self: True)
    pixels = random.integers(256, size=(32, 32, 3, 20), dtype=np.uint8)
    savemat(tmp_path / "train_32x32.mat", {"X": pixels, "y": np.arange(20, dtype=np.uint8) % 10 + 1})
    compare_passes(torchvision.datasets.SVHN(tmp_path, transform=plain_chain()), shuffle=True)
    files = {"train_X.bin": random.bytes(9 * 3 * 96 * 96), "train_y.bin": bytes(range(1, 10))}
    write_folder(tmp_path / "stl10_binary", files)
    compare_passes(torchvision.datasets.STL10(tmp_path, transform=plain_chain()), shuffle=True)


def test_passes_long_enough_for_the_threads(tmp_path):
    dataset, other = cifar(tmp_path, 1200), cifar(tmp_path, 900, seed=1)
    compare_passes(dataset + other, 96, shuffle=True, passes=1, num_workers=1, whole=True)


def test_real_fashion_mnist(tmp_path, fashion_mnist):
    raw = tmp_path / "FashionMNIST" / "raw"
    for file in fashion_mnist.glob("*.gz"):
        raw.mkdir(parents=True, exist_ok=True)
        torchvision.datasets.utils.extract_archive(file, raw)
    chain = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.286, 0.353)])
    dataset = torchvision.datasets.FashionMNIST(tmp_path, False, chain)
    compare_passes(data.Subset(dataset, range(0, 10_000, 2)), 96, passes=1, shuffle=True)


@pytest.mark.parametrize(
    "labels",
    [
        np.arange(50),
        np.arange(50, dtype=np.int32),
        np.arange(50) / 2,
        torch.arange(50),
        torch.eye(50),
        torch.arange(100).view(50, 2),
        [*range(25), *np.arange(25)],
        [row / 2 for row in range(50)],
        [row % 2 == 0 for row in range(50)],
        [str(row) for row in range(50)],
        [(row, {"weight": row / 3}) for row in range(50)],
        list(torch.arange(50, dtype=torch.uint8)),
    ],
)
def test_labels_of_any_kind(dataset, labels):
    dataset.targets = labels
    compare_passes(dataset, shuffle=True)


@pytest.mark.parametrize("labels", [torch.arange(30) / 2, list(range(30)), np.arange(30, dtype=np.uint8)])
def test_mnist_makes_whole_numbers_of_its_labels(tmp_path, labels):
    dataset = mnist(tmp_path)
    dataset.targets = labels
    compare_passes(dataset)


@pytest.mark.parametrize(
    "function",
    [
        float,
        lambda label: torch.eye(50)[label],
        lambda label: {"id": label},
        lambda _: int(torch.randint(9, ())),
    ],
)
def test_target_transform(dataset, function):
    dataset.target_transform = function
    compare_passes(dataset, shuffle=True)


def _edit_in_place(dataset):
    dataset.data[:25, :4] = 255
    dataset.targets[3] = 999


def _filter(dataset):
    dataset.data, dataset.targets = dataset.data[::2], np.array(dataset.targets)[::2]


CHANGES = [
    _edit_in_place,
    _filter,
    lambda dataset: setattr(dataset, "data", dataset.data[:, :, ::-1]),
    lambda dataset: setattr(dataset, "data", 255 - dataset.data),
    lambda dataset: setattr(dataset, "transform", transforms.PILToTensor()),
    lambda dataset: setattr(dataset, "target_transform", float),
    lambda dataset: dataset.transform.transforms.insert(0, transforms.Resize(20)),
    lambda dataset: setattr(dataset.transform.transforms[1], "mean", [0.1, 0.2, 0.3]),
]


@pytest.mark.parametrize("change", CHANGES)
def test_changes_between_passes_are_seen(tmp_path, change):
    def script(kind):
        dataset = cifar(tmp_path)
        loader = kind(dataset, 8, shuffle=True)
        before = list(loader)
        change(dataset)
        return [before, list(loader)]

    compare(script)


@pytest.mark.parametrize("change", [*CHANGES[::3], lambda dataset: dataset.targets.reverse()])
def test_persistent_workers_miss_changes_as_pytorchs_do(tmp_path, change):
    def script(kind):
        dataset = cifar(tmp_path)
        both = data.Subset(dataset, range(20)) + dataset
        loader = kind(both, 32, shuffle=True, num_workers=1, persistent_workers=True)
        before = list(loader)
        change(dataset)
        return [before, list(loader)]

    compare(script)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_transform_replaced_during_a_pass_is_seen_as_pytorch_sees_it(dataset, workers):
    def script(kind):
        dataset.transform = usual = plain_chain()
        batches = []
        for batch in kind(data.Subset(dataset, range(5, 50)), 8, shuffle=True, num_workers=workers):
            batches.append(batch)
            dataset.transform = transforms.PILToTensor() if len(batches) in (2, 3) else usual
        return batches

    compare(script)


def test_a_loader_moves_between_the_paths(dataset):
    def script(kind):
        loader, passes = kind(dataset, 8, shuffle=True), []
        for dataset.transform in (plain_chain(), np.array, plain_chain(), np.array):
            passes.append(list(loader))
        return passes

    compare(script)


def test_subsets_and_concatenations(tmp_path, dataset):
    mirrored = transforms.Compose([transforms.RandomVerticalFlip(1), transforms.ToTensor()])
    other = cifar(
        tmp_path, 20, transforms.Compose([transforms.Resize(8), transforms.Pad(12), plain_chain()]), 1
    )
    grey = mnist(
        tmp_path, transform=transforms.Compose([transforms.Pad(2), transforms.Grayscale(3), plain_chain()])
    )
    first, second = data.random_split(dataset, [0.6, 0.4])
    whole = data.ConcatDataset([second, other, data.Subset(dataset, []), grey + first])
    compare_passes(data.Subset(first, torch.tensor([-1, 4, 4, 0])), 3, shuffle=True)
    compare_passes(first + second, shuffle=True)
    compare_passes(whole)
    compare_passes(whole, shuffle=True, passes=1, num_workers=1, whole=True)
    compare_passes(data.Subset(whole, range(-1, -90, -2)), 3, shuffle=True)
    other.target_transform = lambda label: label + 100
    compare_passes(whole, shuffle=True)
    other.transform = mirrored
    for images, labels in DataLoader(other + dataset, 8, shuffle=True):
        for image, label in zip(images, labels.tolist(), strict=True):
            assert torch.equal(image, (other[label - 100] if label >= 100 else dataset[label])[0])


def test_parts_of_unequal_shape_fail_as_under_pytorch(tmp_path, dataset):
    grey = mnist(tmp_path, transform=transforms.Compose([transforms.Pad(2), transforms.ToTensor()]))
    compare_passes(dataset + grey, 10)
    with pytest.raises(RuntimeError, match="equal size"):
        list(DataLoader(dataset + grey, 8))


def test_parts_of_unequal_dtype_are_recorded(tmp_path, dataset):
    compare_passes(dataset + cifar(tmp_path, 9, transforms.PILToTensor()), whole=False)


@pytest.mark.parametrize("width", [3, 300, 3000])
def test_tensors(width, monkeypatch):
    # The widths are then gathered all at once, a few batches at a time, and by the threads.
    monkeypatch.setattr(holders, "_BYTES_GATHERED_AT_ONCE", 30_000)
    monkeypatch.setattr(holders, "_LARGEST_GATHERED_HERE", 30_000)
    tensors = torch.randn(width, 60).T, torch.arange(60), torch.rand(60, 2, 2) < 0.5, torch.rand(60).half()
    dataset = data.TensorDataset(*tensors)
    compare_passes(dataset, shuffle=True)
    both = data.Subset(dataset, range(9, 50)) + data.TensorDataset(*(t.flip(0) for t in tensors))
    compare_passes(both, shuffle=True, passes=1, num_workers=1, whole=True)
    loader = DataLoader(dataset, 60)
    next(iter(loader))[0].zero_()
    tensors[1].neg_()
    assert_equal(next(iter(loader)), [tensor.contiguous() for tensor in tensors])
    assert tensors[0].any()


def test_tensors_that_numpy_cannot_hold():
    weights = torch.randn(20, 3, requires_grad=True)
    dataset = data.TensorDataset(weights, torch.randn(20).bfloat16())
    compare_passes(dataset, shuffle=True)
    sum(batch[0].sum() for batch in DataLoader(dataset, 8)).backward()
    assert torch.equal(weights.grad, torch.ones(20, 3))


def test_a_subclass_that_changes_nothing_is_fast(dataset):
    dataset.__class__ = type("Named", (type(dataset),), {"name": "mine"})
    compare_passes(dataset, whole=True)


@pytest.mark.parametrize(
    "members",
    [
        {"__getitem__": lambda self, row: (self.data[row], row)},
        {"__getitems__": lambda self, rows: rows},
        {"__len__": lambda self: 10},
        {"targets": property(lambda self: range(50, 100))},
    ],
)
def test_a_subclass_with_its_own_ways_is_recorded(dataset, members):
    dataset.__class__ = type("Mine", (type(dataset),), members)
    compare_passes(dataset)
    compare_passes(data.Subset(dataset, [1, 2]))


def test_a_patched_class_is_recorded(dataset, monkeypatch):
    stock = type(dataset).__getitem__
    monkeypatch.setattr(
        type(dataset), "__getitem__", functools.wraps(stock)(lambda self, row: stock(self, 0))
    )
    compare_passes(dataset)


@pytest.mark.parametrize(
    "options",
    [
        {"collate_fn": lambda samples: samples[0]},
        {"collate_fn": data.default_collate},
        {"batch_size": None},
        {"worker_init_fn": relabel_in_worker},
        {"worker_init_fn": relabel_in_worker, "num_workers": 1},
        {"pin_memory": True},
    ],
)
def test_options(dataset, options):
    compare_passes(dataset, passes=1, **options)


@pytest.mark.parametrize("workers", [0, 1])
def test_edits_during_a_pass_are_seen_only_without_workers(tmp_path, workers):
    def script(kind):
        values, images, batches = torch.zeros(50), cifar(tmp_path), []
        rows = list(range(40))
        loaders = (
            kind(each, 8, num_workers=workers)
            for each in (data.TensorDataset(values), data.Subset(images, rows))
        )
        for pair in zip(*loaders, strict=False):
            batches.append(pair)
            values += 1
            images.targets.reverse(), rows.reverse()
            images.transform.transforms[1].mean = [len(batches) / 9] * 3
        return batches

    compare(script)


def test_a_batch_can_be_resized_in_place(dataset):
    images, labels = next(iter(DataLoader(dataset, 8)))
    assert len(images.resize_(90, 3, 32, 32)) == len(labels.resize_(90)) == 90


def test_a_held_batch_never_changes_and_is_its_holders_to_edit(dataset):
    loader = DataLoader(dataset, 8)
    held = list(loader)
    copies = copy.deepcopy(held)
    for images, labels in [*loader, *loader]:
        images.zero_(), labels.zero_()
    assert_equal([held, list(loader)], [copies, copies])


def test_many_loaders_over_one_data_set_at_once(dataset):
    parts = [data.Subset(dataset, range(start, 50, 5)) for start in range(5)] * 4
    compare(lambda kind: list(zip(*(kind(part, 2, shuffle=True) for part in parts), strict=True)))
    with ThreadPoolExecutor(4) as pool:
        compare_in_threads = list(pool.map(lambda part: list(DataLoader(part, 3)), parts))
    assert_equal(compare_in_threads, [list(data.DataLoader(part, 3)) for part in parts])


def test_a_used_loader_pickles_and_lets_its_data_go(tmp_path):
    loader = DataLoader(cifar(tmp_path), 8)
    assert_equal(list(loader), list(pickle.loads(pickle.dumps(loader))))
    pixels = weakref.ref(loader.dataset.data.base)
    del loader
    gc.collect()
    assert pixels() is None
