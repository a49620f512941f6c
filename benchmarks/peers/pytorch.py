"""PyTorch three ways: the usual torchvision loader, whole-batch indexing by hand, and a loader a client."""

import numpy as np

from benchmarks.workloads import (
    BATCH,
    CLIENT_BATCH,
    CLIENTS,
    CLIENTS_A_ROUND,
    CORES,
    IN_MEMORY,
    JITTER,
    SITE_BATCH,
    count,
    random_arrays,
    statistics,
    steady_rate,
)


class Samples:
    def __init__(self, images, labels, transform):
        self.images, self.labels, self.transform = images, labels, transform

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, row):
        return self.transform(self.images[row]), self.labels[row]


def chain(workload):
    """The workload as torchvision transforms of a Pillow image."""
    from torchvision import transforms

    steps = []
    if workload == "cifar":
        steps = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()]
    elif workload == "cifar224":
        steps = [transforms.Resize(224)]
    elif workload == "imagenet-eval":
        steps = [transforms.Resize((256, 256)), transforms.CenterCrop(224)]
    elif workload != "mnist":
        steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    if workload == "imagenet":
        steps.append(transforms.ColorJitter(JITTER, JITTER, JITTER))
    return transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(*statistics(workload))])


def array_chain(workload):
    from PIL import Image

    steps = chain(workload)
    return lambda pixels: steps(Image.fromarray(pixels.squeeze()))


def worker_loader(dataset, **options):
    """A DataLoader with a lasting worker on every core."""
    from torch.utils.data import DataLoader

    workers = {"num_workers": CORES, "persistent_workers": True, "multiprocessing_context": "fork"}
    return DataLoader(dataset, **{"batch_size": BATCH, "shuffle": True, **workers, **options})


def rate(workload, folder=None):
    from torchvision.datasets import ImageFolder

    if folder:
        loader = worker_loader(ImageFolder(folder, chain(workload)))
    else:
        loader = worker_loader(Samples(*random_arrays(IN_MEMORY[workload]), array_chain(workload)))
    return steady_rate(lambda: count(loader))


def batched_rate(workload):
    """No loader at all: the data is one tensor, padded beforehand, and each batch is a few tensor calls."""
    import torch
    from torch.nn import functional

    pixels, labels = (torch.from_numpy(array) for array in random_arrays(IN_MEMORY[workload]))
    planes = pixels.permute(0, 3, 1, 2).contiguous()
    mean, deviation = (torch.tensor(values)[:, None, None] for values in statistics(workload, 255))
    gain, bias = 1 / deviation, -mean / deviation
    if workload == "cifar":
        # With mirrored copies stored too, one gather both crops and flips.
        padded = functional.pad(planes, [4, 4, 4, 4])
        windows = torch.stack([padded, padded.flip(3)]).unfold(3, 32, 1).unfold(4, 32, 1)

    def batches():
        for rows in torch.randperm(len(labels)).split(BATCH):
            if workload == "cifar":
                mirrored, top, left = (torch.randint(choices, rows.shape) for choices in (2, 9, 9))
                images = windows[mirrored, rows, :, top, left]
            else:
                images = planes.index_select(0, rows)
            images = images.float().mul_(gain).add_(bias)
            if workload == "cifar224":
                images = functional.interpolate(images, size=224, mode="bilinear")
            yield images, labels.index_select(0, rows)

    return steady_rate(lambda: count(batches()))


def per_client_rate(workload, path=None):
    """A new DataLoader for each client in each round, as federated scripts have."""
    from torch.utils.data import DataLoader

    clients, batch_size = (_sites(path), SITE_BATCH) if workload == "sites" else (_cohort(), CLIENT_BATCH)
    return steady_rate(lambda: sum(count(DataLoader(data, batch_size, shuffle=True)) for data in clients))


def _cohort():
    images, labels = (np.split(array, CLIENTS) for array in random_arrays(IN_MEMORY["cifar"]))
    return [Samples(images[c], labels[c], array_chain("cifar")) for c in range(CLIENTS_A_ROUND)]


def _sites(path):
    import h5py
    import torch

    random = np.random.default_rng(0)

    def augment(pixels):
        top, left, turns, mirrored = random.integers([33, 33, 4, 2]).tolist()
        window = np.rot90(pixels[top : top + 224, left : left + 224], turns)[:, :: -1 if mirrored else 1]
        return torch.from_numpy(window.transpose(2, 0, 1).copy()).float()

    sites = h5py.File(path)["examples"].values()
    return [Samples(site["pixels"], site["label"][:], augment) for site in sites]
