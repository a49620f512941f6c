"""torchvision scripts with nothing changed but the import of DataLoader."""

import importlib
import os
import tempfile
import time

import numpy as np

from benchmarks.inputs import few_photographs, photographs
from benchmarks.peers.pytorch import chain
from benchmarks.rows import Measure, Row
from benchmarks.workloads import (
    BATCH,
    CLIENT_BATCH,
    CLIENTS,
    CLIENTS_A_ROUND,
    CORES,
    IN_MEMORY,
    count,
    random_arrays,
    read_once,
    steady_rate,
)

OURS, THEIRS = "feedline.torch", "torch.utils.data"
# PyTorch at its best: a lasting worker on every core.
WORKERS = {"num_workers": CORES, "persistent_workers": True}


def _loader_class(module):
    return importlib.import_module(module).DataLoader


def _cifar():
    """torchvision's CIFAR10, holding random pixels in the layout that it reads its files into."""
    from torchvision.datasets import CIFAR10, VisionDataset

    dataset = CIFAR10.__new__(CIFAR10)
    VisionDataset.__init__(dataset, transform=chain("cifar"))
    images, labels = random_arrays(IN_MEMORY["cifar"])
    dataset.data, dataset.targets = images.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels.tolist()
    return dataset


def cifar(module, variant):
    from torch.utils import data

    class Handwritten(data.Sampler):
        def __iter__(self):
            return iter(np.random.default_rng(0).permutation(len(dataset)).tolist())

    dataset, options = _cifar(), {"batch_size": BATCH, "shuffle": True, **WORKERS}
    if variant == "small-batches":
        options["batch_size"] = 8
    elif variant == "weighted":
        weights = 1 + np.array(dataset.targets)
        options.update(shuffle=False, sampler=data.WeightedRandomSampler(weights, len(weights)))
    elif variant == "distributed":
        options.update(shuffle=False, sampler=data.DistributedSampler(dataset, 8, 0))
    elif variant == "own-sampler":
        options.update(shuffle=False, sampler=Handwritten())
    elif variant == "concatenated":
        unaugmented = _cifar()
        del unaugmented.transform.transforms[:2]
        dataset = data.Subset(dataset, range(25_000)) + data.Subset(unaugmented, range(25_000))
    loader = _loader_class(module)(dataset, **options)
    return steady_rate(lambda: count(loader))


def clients(module):
    """A new loader for each client in each round. Workers would only slow PyTorch down."""
    from torch.utils.data import Subset

    dataset, DataLoader = _cifar(), _loader_class(module)
    parts = np.random.default_rng(0).permutation(len(dataset)).reshape(CLIENTS, -1)[:CLIENTS_A_ROUND].tolist()
    return steady_rate(
        lambda: sum(count(DataLoader(Subset(dataset, rows), CLIENT_BATCH, shuffle=True)) for rows in parts)
    )


def tensors(module, width):
    """Workers slow PyTorch down here too."""
    import torch

    dataset = torch.utils.data.TensorDataset(torch.rand(50_000, width), torch.arange(50_000))
    loader = _loader_class(module)(dataset, BATCH, shuffle=True)
    return steady_rate(lambda: count(loader))


def folder_first_pass(module, workload, folder, rehearsal):
    """From listing the folder to the end of its first epoch, after a rehearsal on other files."""
    from torchvision.datasets import ImageFolder

    def rate(root):
        os.environ["FEEDLINE_CACHE"] = tempfile.mkdtemp()
        start = time.perf_counter()
        loader = _loader_class(module)(ImageFolder(root, chain(workload)), BATCH, shuffle=True, **WORKERS)
        return count(loader) / (time.perf_counter() - start)

    read_once(folder)
    rate(rehearsal)
    return rate(folder)


def _row(name, function, *arguments, target=None):
    theirs = Measure(function, [THEIRS, *arguments], name="torchvision", needs=["torchvision"])
    return Row(f"dropin-{name}", Measure(function, [OURS, *arguments]), [theirs], target)


ROWS = [
    _row("cifar", cifar, "plain", target=50),
    _row("folder-first", folder_first_pass, "imagenet", photographs, few_photographs, target=3),
    _row("folder-plain-first", folder_first_pass, "imagenet-plain", photographs, few_photographs, target=3),
    *(
        _row(name, cifar, name)
        for name in ("small-batches", "weighted", "distributed", "own-sampler", "concatenated")
    ),
    _row("clients", clients),
    _row("tensors", tensors, 32),
    _row("tensors-wide", tensors, 3072),
]
