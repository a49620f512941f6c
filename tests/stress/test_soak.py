"""Every way of using a loader, over and over. `make soak` runs it for ten minutes."""

import gc
import itertools
import os
import time

import numpy as np
import psutil
import torch
from PIL import Image
from torchvision import transforms

import feedline as fl
from feedline import transforms as T
from feedline.torch import DataLoader
from tests.support.formats import write_folder
from tests.support.images import noise
from tests.support.pictures import encoded, picture

SECONDS = float(os.environ.get("FEEDLINE_SOAK_SECONDS", 0))
LEAST_TURNS = 16


class OwnPhotographs(torch.utils.data.Dataset):
    """A user's class, whose pixel work the drop-in has to record."""

    def __init__(self, paths):
        self.paths = paths
        self.chain = transforms.Compose([transforms.RandomResizedCrop(32), transforms.ToTensor()])

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, row):
        return self.chain(Image.open(self.paths[row]).convert("RGB")), row


def contents(value):
    """Nested batches as something that `==` compares."""
    if isinstance(value, dict):
        return contents(list(value.values()))
    if isinstance(value, list | tuple):
        return [contents(each) for each in value]
    return np.shape(value), np.asarray(value).tobytes()


def passes(folder, paths):
    """For each kind of field, a function from options that change no batch to one epoch of a new loader."""
    some, random = paths[:16], np.random.default_rng(0)
    outlines = [np.array(Image.open(path).convert("L")) // 64 for path in some]
    boxes = [random.uniform(0, 50, (row % 4, 4)) + np.array([0, 0, 60, 60]) for row in range(16)]
    annotated = fl.from_arrays(
        image=fl.Images(some),
        mask=fl.Masks([encoded(Image.fromarray(ids), "PNG") for ids in outlines]),
        boxes=fl.Boxes(boxes),
        labels=[np.arange(len(own)) for own in boxes],
    )
    documents = fl.from_arrays(input_ids=[np.arange(length) for length in random.integers(1, 200, 400)])
    mixture = fl.concat(
        {"few": fl.text.pack(documents.subset(range(50)), 128), "all": fl.text.pack(documents, 128)}
    )
    mapped = fl.from_arrays(x=np.arange(64)).map(lambda row, rng: {"noisy": rng.normal(row["x"], size=500)})
    jitter, flip = [T.RandomResizedCrop(48), T.ColorJitter(0.4, 0.4, 0.4)], [T.RandomHorizontalFlip()]

    def epoch(dataset, batch_size, **own):
        def run(**options):
            with fl.Loader(dataset, batch_size, seed=0, **own, **options) as loader:
                return contents(list(loader))

        return run

    return {
        "photographs": lambda **options: epoch(
            fl.read.image_folder(folder), 16, transform=jitter, on_error="skip"
        )(**options),
        "masks and boxes": epoch(annotated, 4, transform=[T.RandomRotation(20), *jitter]),
        "lists": epoch(annotated, 4, transform=flip, collate="list", framework="torch"),
        "buckets": epoch(annotated, fl.Buckets(4, [(32, 48), (40, 44)]), shuffle=True, transform=flip),
        "packed documents": epoch(mixture, 8, sampler=fl.Mix({"few": 1, "all": 2})),
        "by length": epoch(documents, fl.ByLength(1024), shuffle=True, collate="dict"),
        "map": epoch(mapped, 8, shuffle=True),
    }


def reading():
    """Megabytes, threads, descriptors and processes, with those of the workers."""
    gc.collect()
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    each = [(own.memory_info().rss >> 20, own.num_threads(), own.num_fds(), 1) for own in family]
    return np.sum(each, axis=0)


def test_memory_threads_descriptors_and_processes_stay_flat(tmp_path):
    files = {f"{i % 4}/{i}.jpg": encoded(picture(120 + 2 * i, 160)) for i in range(64)}
    folder = write_folder(tmp_path, {**files, "0/empty.jpg": b""})
    paths = [folder / name for name in files]
    small = fl.from_arrays(image=noise(4000, 32, 32, 3), label=np.arange(4000) % 10)
    lasting = fl.Loader(small, 64, shuffle=True, transform=fl.presets.cifar10(), framework="torch")
    clients = fl.partition.dirichlet(small, 40, alpha=0.5)
    rounds = fl.Rounds(clients, per_round=8, batch_size=10, transform=fl.presets.cifar10())
    squares = fl.from_arrays(x=np.arange(64)).map(lambda row: {"square": row["x"] ** 2})
    in_workers, drop_in = (
        fl.Loader(squares, 8, workers=2),
        DataLoader(OwnPhotographs(paths[:24]), 8, shuffle=True),
    )

    def recorded():
        torch.manual_seed(0)
        return contents(list(drop_in))

    kinds = passes(folder, paths)
    expected, expected_recorded = {name: run() for name, run in kinds.items()}, recorded()
    readings, deadline = [], time.monotonic() + SECONDS
    for turn in itertools.takewhile(
        lambda turn: turn < LEAST_TURNS or time.monotonic() < deadline, itertools.count()
    ):
        assert sum(len(batch.label) for batch in lasting) == len(small)
        cohort = rounds[turn]
        assert sum(len(batch.label) for own in cohort.values() for batch in own) == cohort.sizes.sum()
        assert sum(batch.valid.sum() for batch in cohort.stacked()) == cohort.sizes.sum()
        for name, run in kinds.items():
            assert run(cache=["auto", False][turn % 2], threads=turn // 2 % 4) == expected[name], name
        assert recorded() == expected_recorded
        if turn % 64 == 1:  # Closing a loader ends its workers, and new ones take seconds to start.
            assert kinds["map"](workers=2) == expected["map"]
        assert sum(batch.square.sum() for batch in in_workers) == (np.arange(64) ** 2).sum()
        readings.append(reading())
        for abandoned in (lasting, drop_in, in_workers):
            next(iter(abandoned))
    in_workers.close()

    quarters = [part.max(axis=0) for part in np.array_split(np.array(readings), 4)]
    print(f"\n{len(readings)} turns; peak MB, threads, descriptors and processes by quarter:", *quarters)
    assert (quarters[3] - quarters[1] <= [60, 3, 2, 0]).all()
