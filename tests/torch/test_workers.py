"""Recording in PyTorch's workers, and the shared memory that brings their batches back."""

import copy
import io
import itertools
import random
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import v2

import feedline.torch
from feedline.torch import DataLoader
from feedline.torch.recording import field, rendering
from tests.support.dropin import Calling, assert_equal, compare, compare_passes, jpeg, photographs

FILES = [jpeg(seed) for seed in range(3)]
CHAIN = v1.Compose([v1.RandomResizedCrop(80), v1.ColorJitter(0.4), v1.ToTensor()])


def sample(row):
    return CHAIN(Image.open(io.BytesIO(FILES[row % 3]))), row % 3


class Stateful:
    """It draws from every generator, asks which worker it is in, and remembers."""

    calls = 0

    def __call__(self, samples):
        self.calls += 1
        images, labels = v2.MixUp(num_classes=3)(*data.default_collate(samples))
        facts = self.calls, random.random(), np.random.rand(), data.get_worker_info().id
        odd = (
            torch.stack([image for image, _ in samples]).permute(0, 2, 3, 1),
            torch.empty(0),
            images[1:].bfloat16(),
        )
        return {
            "images": images,
            "labels": labels,
            "facts": facts,
            "odd": odd,
            "each": [s[0] for s in samples],
        }


def test_a_collate_fn_runs_in_its_worker():
    compare_passes(Calling(sample, 20), 3, passes=1, num_workers=2, collate_fn=Stateful())


class Stream(data.IterableDataset):
    """Shuffled through a buffer of opened files, and shared out by `worker_init_fn`."""

    rows = range(14)

    def __iter__(self):
        waiting = []
        for row in self.rows:
            waiting.append(Image.open(io.BytesIO(FILES[row % 3])).convert("RGB"))
            if len(waiting) > 3:
                yield CHAIN(waiting.pop(random.randrange(4)))
        yield from map(CHAIN, waiting)


def share_out(worker):
    dataset = data.get_worker_info().dataset
    dataset.rows = dataset.rows[worker::2]
    torch.manual_seed(worker)


@pytest.mark.parametrize("workers, batch_size", [(0, 3), (2, 3), (2, None)])
def test_an_iterable_data_set(workers, batch_size):
    options = {"worker_init_fn": share_out, "persistent_workers": workers > 0}
    compare_passes(Stream(), batch_size, num_workers=workers, **options)


class Batched(data.IterableDataset):
    """As in WebDataset, a batch is given out only once the first sample of the next has been made."""

    def __iter__(self):
        batch = []
        for image, _ in map(sample, range(13)):
            if len(batch) == 3:
                yield torch.stack(batch)
                batch = []
            batch.append(image)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_data_set_that_stacks_its_own_batches(workers):
    compare_passes(Batched(), None, num_workers=workers)


def test_stacks_that_a_data_set_keeps_take_few_file_descriptors():
    class Clips(data.IterableDataset):
        def __iter__(self):
            before = len(list(Path("/dev/fd").iterdir()))
            clips = [torch.stack([sample(row)[0]] * 2) for row in range(20)]
            yield clips, len(list(Path("/dev/fd").iterdir())) - before < 10

    compare_passes(Clips(), None, passes=1, num_workers=1)


def test_spawned_workers(tmp_path):
    dataset = datasets.ImageFolder(photographs(tmp_path), CHAIN)

    def script(kind):
        forked = list(loader := kind(dataset, 4, num_workers=1))  # It leaves blocks for the next worker.
        loader.multiprocessing_context = "spawn" if kind is DataLoader else "fork"
        return [forked, list(loader)]

    compare(script)


def test_an_error_comes_after_the_batches_before_it():
    iterator = iter(DataLoader(Calling(lambda row: (sample(row), 1 / (row - 5)), 8), 2, num_workers=2))
    assert len([next(iterator), next(iterator)]) == 2
    with pytest.raises(ZeroDivisionError, match="worker process 0"):
        next(iterator)
    assert len(list(iterator)) == 1


@pytest.mark.parametrize("workers", [0, 1])
def test_memory_is_reused_but_never_while_a_part_of_a_batch_is_held(workers):
    loader, held, copies, places = DataLoader(Calling(sample, 40), 2, num_workers=workers), [], [], set()
    for number, (images, _) in enumerate(itertools.chain(itertools.islice(loader, 5), loader, loader)):
        if number % 15 == 4:
            held.append(images[1].numpy() if number < 20 else images[1, 2:])
            copies.append(copy.deepcopy(held[-1]))
        places.add(images.data_ptr())
    assert_equal(held, copies)
    assert len(places) < 15


@pytest.mark.parametrize("count", [1, 3])
def test_the_threads_setting(monkeypatch, count):
    """Each run of the field waits until every thread has one."""
    used, stock, all_busy = set(), field.RecordedField.run, threading.Barrier(count, timeout=20)

    def run(*arguments):
        if threading.current_thread() not in used:
            used.add(threading.current_thread())
            all_busy.wait()
        return stock(*arguments)

    monkeypatch.setattr(field.RecordedField, "run", run)
    rendering._engine.cache_clear()
    try:
        feedline.torch.configure(threads=count)
        compare_passes(Calling(sample, 16), 16, passes=1)
    finally:
        feedline.torch.configure()
    assert len(used) == count and threading.current_thread() in used
    with pytest.raises(ValueError, match="threads"):
        feedline.torch.configure(threads=0)
