"""The drop-in draws PyTorch's rows, and leaves every generator as PyTorch would."""

import itertools

import numpy as np
import pytest
import torch
from torch.utils import data

from feedline.torch.whole import sampling
from tests.support.dropin import cifar, compare, compare_passes

ROWS = 50
WEIGHTS = np.linspace(0.1, 3, ROWS)


@pytest.fixture
def dataset(tmp_path):
    return cifar(tmp_path, ROWS)


class Hardest(data.Sampler):
    """Endless, and dependent on the training so far."""

    def __init__(self):
        self.row = 0

    def __iter__(self):
        while True:
            yield (self.row + int(torch.randint(3, ()))) % ROWS


class Reversed(data.RandomSampler):
    def __iter__(self):
        return reversed(list(super().__iter__()))


SAMPLERS = {
    "shuffle": lambda rows, generator: {"shuffle": True, "generator": generator},
    "in order": lambda rows, generator: {"generator": generator},
    "replacement": lambda rows, generator: {"sampler": data.RandomSampler(rows, True, 107, generator)},
    "fewer": lambda rows, generator: {"sampler": data.RandomSampler(rows, False, 21, generator)},
    "more": lambda rows, generator: {"sampler": data.RandomSampler(rows, False, 120, generator)},
    "subset": lambda rows, generator: {"sampler": data.SubsetRandomSampler([*range(3, 40), -1], generator)},
    "weighted": lambda rows, generator: {"sampler": data.WeightedRandomSampler(WEIGHTS, 70, True, generator)},
    "distinct": lambda rows, generator: {
        "sampler": data.WeightedRandomSampler(WEIGHTS, 30, False, generator)
    },
    "subclass": lambda rows, generator: {"sampler": Reversed(rows, generator=generator)},
}


@pytest.mark.parametrize("name", SAMPLERS)
@pytest.mark.parametrize("own_generator", [False, True])
@pytest.mark.parametrize("batch_size, drop_last", [(8, False), (8, True), (10, False), (64, True)])
def test_samplers(dataset, name, own_generator, batch_size, drop_last):
    def script(kind):
        generator = torch.Generator().manual_seed(3) if own_generator else None
        loader = kind(dataset, batch_size, drop_last=drop_last, **SAMPLERS[name](dataset, generator))
        # Whole passes, passes left early, and one that stops at its last batch without reaching the end.
        stops = [None, 1, 2, 0, len(loader), None]
        batches = [list(itertools.islice(loader, stop)) for stop in stops]
        return [batches, len(loader), len(iter(loader)), generator and generator.get_state()]

    compare(script)


@pytest.mark.parametrize("own_generator", [False, True])
@pytest.mark.parametrize("persistent", [False, True])
def test_workers_draw_earlier_and_lasting_ones_draw_one_seed(dataset, own_generator, persistent):
    def script(kind):
        generator = torch.Generator().manual_seed(3) if own_generator else None
        loader = kind(dataset, 8, True, num_workers=1, persistent_workers=persistent, generator=generator)
        return [list(itertools.islice(loader, stop)) for stop in (None, 0, 4, 5, None)]

    compare(script)


def test_without_workers_the_samplers_settings_are_read_for_each_batch(dataset):
    def script(kind):
        rows, batches = list(range(ROWS)), []
        for sampler in (data.RandomSampler(dataset), data.SubsetRandomSampler(rows), rows):
            for batch in (loader := kind(dataset, 3, sampler=sampler)):
                loader.batch_sampler.batch_size += 2
                rows.reverse()
                batches.append(batch)
        return batches

    compare(script)


def test_loaders_that_are_zipped_draw_in_pytorchs_order(dataset):
    compare(lambda kind: list(zip(kind(dataset, 8, True), kind(dataset, 8, True), strict=True)))


@pytest.mark.parametrize("world_size", [1, 3, 128])
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("drop_last", [False, True])
def test_distributed(dataset, world_size, shuffle, drop_last):
    def script(kind):
        batches = []
        for rank, epoch in itertools.product({0, world_size - 1}, (0, 5)):
            sampler = data.DistributedSampler(dataset, world_size, rank, shuffle, 11, drop_last)
            iterator = iter(kind(dataset, 4, sampler=sampler))
            sampler.set_epoch(epoch)
            batches.append(list(iterator))
        return batches

    compare(script)


@pytest.mark.parametrize("rows", [[4, 4, -1, 0], range(40, 3, -3), np.arange(9), torch.arange(9), []])
def test_plain_rows_as_a_sampler(dataset, rows):
    compare_passes(dataset, 3, sampler=rows)


def test_batch_samplers(dataset):
    compare_passes(dataset, 1, batch_sampler=[[3], np.array([5, 1, 5]), range(20), torch.tensor([9, 8])])
    compare_passes(dataset, 1, batch_sampler=data.BatchSampler(data.RandomSampler(dataset), 7, True))


@pytest.mark.parametrize("workers", [0, 2])
def test_an_endless_sampler_sees_the_loop_as_it_does_under_pytorch(dataset, workers):
    def script(kind):
        sampler, batches = Hardest(), []
        for batch in itertools.islice(kind(dataset, 4, sampler=sampler, num_workers=workers), 23):
            sampler.row = int(batch[1].sum() + torch.randint(9, ()))
            batches.append(batch)
        return batches

    compare(script)


def test_a_huge_number_of_samples_is_drawn_as_it_is_needed(monkeypatch):
    monkeypatch.setattr(sampling, "_ROWS_AT_ONCE", 1024)
    dataset = data.TensorDataset(torch.arange(ROWS))
    sampler = data.RandomSampler(dataset, True, 10**15)
    compare(lambda kind: list(itertools.islice(kind(dataset, 271, sampler=sampler), 11)))


def test_a_row_out_of_range_fails_at_its_own_batch(dataset):
    def script(kind):
        iterator = iter(kind(dataset, 2, sampler=[0, 1, 2, ROWS, 4, 5]))
        first = next(iterator)
        with pytest.raises(IndexError):
            next(iterator)
        return [first, *iterator]

    assert len(compare(script)) == 2


def test_indices_that_are_not_rows_are_left_to_pytorch():
    dataset = data.TensorDataset(torch.arange(ROWS))
    compare_passes(dataset, 2, sampler=[[0, 1], [2, 3], [9, 8]])
