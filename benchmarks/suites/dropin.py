"""torchvision scripts with nothing changed but their DataLoader."""

import importlib
import os
import tempfile
import time
import warnings

import numpy as np

from benchmarks.inputs import few_photographs, photographs
from benchmarks.peers.pytorch import chain
from benchmarks.rows import Measure, Row
from benchmarks.workloads import (
    BATCH,
    CLIENT_BATCH,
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
    from torchvision.transforms import v2

    class Handwritten(data.Sampler):
        def __iter__(self):
            return iter(np.random.default_rng(0).permutation(len(dataset)).tolist())

    dataset, options = _cifar(), {"batch_size": BATCH, "shuffle": True, **WORKERS}
    if variant == "small-batches":
        options["batch_size"] = 8
    elif variant == "single-samples":
        dataset, options = data.Subset(dataset, range(10_000)), {"shuffle": True}
    elif variant == "mixing":
        mix = v2.RandomChoice([v2.MixUp(num_classes=10), v2.CutMix(num_classes=10)])
        options["collate_fn"] = lambda batch: mix(*data.default_collate(batch))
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


def _tensors(width):
    import torch

    return torch.utils.data.TensorDataset(torch.rand(50_000, width), torch.arange(50_000))


def clients(module, make, size):
    """A new loader for each client in each round. Workers would only slow PyTorch down."""
    from torch.utils.data import Subset

    dataset, DataLoader = _cifar() if make == "cifar" else _tensors(784), _loader_class(module)
    parts = np.random.default_rng(0).permutation(len(dataset)).reshape(-1, size)[:CLIENTS_A_ROUND].tolist()
    return steady_rate(
        lambda: sum(count(DataLoader(Subset(dataset, rows), CLIENT_BATCH, shuffle=True)) for rows in parts)
    )


def first_batches(module):
    """`next(iter(loader))` at every step."""
    loader = _loader_class(module)(_cifar(), 32, shuffle=True)
    return steady_rate(lambda: count([next(iter(loader))]))


def tensors(module, width, batch_size):
    """Workers slow PyTorch down here too."""
    loader = _loader_class(module)(_tensors(width), batch_size, shuffle=True)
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


def script_photographs():
    return photographs(1024)


def script(module, name, folder):
    """One of `benchmarks.scripts`, in batches a second. Both loaders have 2 workers, started for each pass."""
    if module == OURS:
        importlib.import_module(OURS).install()
    from benchmarks import scripts

    warnings.simplefilter("ignore")
    if name.startswith("federated"):
        loaders = scripts.federated(_cifar(), workers=0 if name.endswith("here") else 2)
    else:
        loaders = [getattr(scripts, name)(folder)]
    return steady_rate(lambda: sum(1 for loader in loaders for _ in loader), seconds=1)


def _script_row(name, target, *needs):
    arguments = [name, script_photographs]
    ours = Measure(script, [OURS, *arguments], needs=["torchvision", *needs])
    theirs = Measure(script, [THEIRS, *arguments], name="torchvision", needs=["torchvision", *needs])
    return Row(f"script-{name.replace('_', '-')}", ours, [theirs], target, unit="batches/s")


def _row(name, function, *arguments, target=None):
    theirs = Measure(function, [THEIRS, *arguments], name="torchvision", needs=["torchvision"])
    return Row(f"dropin-{name}", Measure(function, [OURS, *arguments]), [theirs], target)


ROWS = [
    _script_row("own_class", 3),
    _script_row("data_frame", 3, "pandas"),
    _script_row("reference_preset", 3),
    _script_row("two_crops", 4),
    _script_row("multi_crop", 4),
    _script_row("timm_transform", 2.5, "timm"),
    _script_row("timm_loader", 2.5, "timm"),
    _script_row("hugging_face", 2.5, "datasets"),
    _script_row("web_dataset", 2.5, "webdataset"),
    _script_row("masks_by_seed", 2),
    _script_row("masks_by_functions", 2),
    _script_row("super_resolution", 2),
    _script_row("detection", 2),
    _script_row("federated", 3),
    _script_row("federated_here", None),
    _script_row("text", 0.95),
    _script_row("table", 0.95),
    _script_row("opencv", 0.95, "cv2"),
    _row("cifar", cifar, "plain", target=50),
    _row("folder-first", folder_first_pass, "imagenet", photographs, few_photographs, target=3),
    _row("folder-plain-first", folder_first_pass, "imagenet-plain", photographs, few_photographs, target=3),
    *(
        _row(name, cifar, name)
        for name in (
            "small-batches",
            "single-samples",
            "distributed",
            "own-sampler",
            "concatenated",
            "mixing",
        )
    ),
    _row("first-batches", first_batches),
    _row("clients", clients, "cifar", 500),
    _row("clients-tiny", clients, "cifar", 20),
    _row("clients-tensors", clients, "tensors", 500),
    _row("tensors", tensors, 32, BATCH),
    _row("tensors-tiny", tensors, 32, 2),
    _row("tensors-wide", tensors, 3072, BATCH),
]
