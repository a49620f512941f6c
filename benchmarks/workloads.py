"""What Feedline and its peers are all asked to do, and how they are timed. README.md has the definitions."""

import os
import time
from pathlib import Path

import numpy as np

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
BATCH = 128
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
JITTER = 0.4
IN_MEMORY = {"cifar": (50_000, 32, 32, 3), "mnist": (60_000, 28, 28, 1), "cifar224": (4096, 32, 32, 3)}
CLIENTS, CLIENTS_A_ROUND, CLIENT_BATCH, SITE_BATCH = 100, 20, 10, 32


def random_arrays(shape):
    """NHWC images and their labels. Speed does not depend on the values."""
    random = np.random.default_rng(0)
    return random.integers(256, size=shape, dtype=np.uint8), random.integers(10, size=shape[0])


def statistics(workload, scale=1):
    """The workload's mean and deviation, for pixels in 0..scale."""
    channels = 1 if workload == "mnist" else 3
    return [value * scale for value in MEAN[:channels]], [value * scale for value in STD[:channels]]


def count(batches):
    """Consume an epoch of (images, labels), and return its number of samples."""
    return sum(len(batch[1]) for batch in batches)


def steady_rate(epoch, seconds=1.5, windows=2):
    """Samples a second, where `epoch()` delivers some and returns how many: the best of a few windows.

    A window is whole epochs lasting at least `seconds`. The first follows a warm-up epoch with no pause, so
    a loader has had no idle time in which to work ahead.
    """
    epoch()
    rates = []
    for _ in range(windows):
        samples, start = 0, time.perf_counter()
        while time.perf_counter() - start < seconds:
            samples += epoch()
        rates.append(samples / (time.perf_counter() - start))
    return max(rates)


def read_once(path):
    """Bring a file or folder into the system's page cache, as a peer's warm-up epoch does."""
    for file in [Path(path), *Path(path).rglob("*")]:
        if file.is_file():
            file.read_bytes()
