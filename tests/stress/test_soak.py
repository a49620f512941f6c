"""Every way of using a loader, over and over. `make soak` runs it for ten minutes."""

import gc
import os
import time

import numpy as np
import psutil

import feedline as fl
from feedline import transforms as T
from tests.support.images import noise
from tests.support.loaders import bytes_of
from tests.support.pictures import encoded, picture, write_folder

SECONDS = float(os.environ.get("FEEDLINE_SOAK_SECONDS", 0))
LEAST_TURNS = 40


def test_memory_threads_and_descriptors_stay_flat(tmp_path):
    files = {f"{i % 4}/{i}.jpg": encoded(picture(120 + i, 160)) for i in range(64)}
    folder = write_folder(tmp_path, {**files, "0/empty.jpg": b""})
    small = fl.from_arrays(image=noise(4000, 32, 32, 3), label=np.arange(4000) % 10)
    lasting = fl.Loader(small, 64, shuffle=True, transform=fl.presets.cifar10(), framework="torch")
    clients = fl.partition.dirichlet(small, 40, alpha=0.5)
    rounds = fl.Rounds(clients, per_round=8, batch_size=10, transform=fl.presets.cifar10())

    def photographs(**options):
        chain = [T.RandomResizedCrop(48), T.ColorJitter(0.4, 0.4, 0.4)]
        dataset = fl.read.image_folder(folder)
        return bytes_of(fl.Loader(dataset, 16, seed=0, transform=chain, on_error="skip", **options))

    expected, process, readings = photographs(), psutil.Process(), []
    deadline = time.monotonic() + SECONDS
    while len(readings) < LEAST_TURNS or time.monotonic() < deadline:
        turn = len(readings)
        assert sum(len(batch.label) for batch in lasting) == len(small)
        next(iter(lasting))
        cohort = rounds[turn]
        assert sum(len(batch.label) for own in cohort.values() for batch in own) == cohort.sizes.sum()
        assert sum(batch.valid.sum() for batch in cohort.stacked()) == cohort.sizes.sum()
        assert photographs(cache=["auto", False][turn % 2], threads=1 + turn % 3) == expected
        gc.collect()
        readings.append((process.memory_info().rss >> 20, process.num_threads(), process.num_fds()))

    quarters = [part.max(axis=0) for part in np.array_split(np.array(readings), 4)]
    print(f"\n{len(readings)} turns; peak MB, threads and descriptors by quarter:", *quarters)
    assert (quarters[3] - quarters[1] <= [60, 3, 2]).all()
