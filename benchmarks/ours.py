"""Feedline's side of the workloads, through its public interface alone."""

import gc
import os
import tempfile
import time

import feedline as fl
from benchmarks.workloads import BATCH, IN_MEMORY, JITTER, count, random_arrays, statistics, steady_rate


def chain(workload):
    from feedline import transforms as T

    crop_and_flip = [T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
    steps = {
        "cifar": [T.RandomCrop(32, padding=4), T.RandomHorizontalFlip()],
        "mnist": [],
        "cifar224": [T.Resize(224)],
        "imagenet": [*crop_and_flip, T.ColorJitter(JITTER, JITTER, JITTER)],
        "imagenet-plain": crop_and_flip,
        "imagenet-eval": [T.Resize((256, 256)), T.CenterCrop(224)],
    }
    return [*steps[workload], T.Normalize(*statistics(workload))]


def in_memory(shape):
    images, labels = random_arrays(shape)
    return fl.from_arrays(image=images, label=labels)


def loader(dataset, workload, **options):
    options = {"shuffle": True, "seed": 0, "framework": "torch", **options}
    return fl.Loader(dataset, BATCH, transform=chain(workload), **options)


def steady(workload, folder=None, options=None):
    """Samples a second after one epoch, from memory or from a folder of images."""
    dataset = fl.read.image_folder(folder) if folder else in_memory(IN_MEMORY[workload])
    batches = loader(dataset, workload, **options or {})
    return steady_rate(lambda: count(batches))


def first_pass_rate(open_loader, source, rehearsal):
    """Samples a second from `open_loader(source)` to the end of its first epoch, with an empty cache.

    `rehearsal` is a small data set in other files, which gets imports and compiling out of the way. Call
    this once a process, so that nothing of `source` can be left in memory.
    """
    batches = open_loader(rehearsal)
    count(batches)
    batches.close()
    del batches
    gc.collect()
    os.environ["FEEDLINE_CACHE"] = tempfile.mkdtemp()
    start = time.perf_counter()
    batches = open_loader(source)
    rate = count(batches) / (time.perf_counter() - start)
    batches.close()
    return rate
