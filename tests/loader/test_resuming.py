"""Peeks, users' samplers and other data must cost no row."""

import itertools
import json

import numpy as np
import pytest
import torch
from torch.utils.data import DistributedSampler, RandomSampler, WeightedRandomSampler

import feedline as fl
from tests.support.images import noise
from tests.support.loaders import rows_of

DATA = fl.from_arrays(label=np.arange(200))


def shuffled(**options):
    return fl.Loader(DATA, 10, shuffle=True, seed=0, **options)


def saved(loader):
    return json.loads(json.dumps(loader.state_dict()))


@pytest.mark.parametrize("peeks", [1, 3])
def test_peeks_on_one_rank_leave_the_ranks_together(peeks):
    ranks = [shuffled(shard=(rank, 2)) for rank in range(2)]
    for _ in range(3):
        for _ in range(peeks):
            next(iter(ranks[0]))
        assert sorted(rows_of(ranks[0]) + rows_of(ranks[1])) == list(range(200))
        assert ranks[0].state_dict() == ranks[1].state_dict()


@pytest.mark.parametrize("shard", [None, (0, 2)])
def test_an_iterator_that_gives_nothing_costs_nothing(shard):
    loader = shuffled(shard=shard)
    iter(loader)
    assert rows_of(loader) == rows_of(shuffled(shard=shard))


@pytest.mark.parametrize("shard", [None, (0, 2)])
@pytest.mark.parametrize("taken", [1, 2])
def test_repeated_peeks_and_early_breaks_move_on(shard, taken):
    loader = shuffled(shard=shard)
    passes = [tuple(rows_of(itertools.islice(loader, taken))) for _ in range(25)]
    assert len(set(passes[1:])) == 24


@pytest.mark.parametrize("sets_epoch", [False, True])
def test_a_peek_after_restoring_keeps_the_offset(sets_epoch):
    first, later = shuffled(), shuffled()
    seen = rows_of(itertools.islice(first, 5))
    later.load_state_dict(saved(first))
    next(iter(later))
    if sets_epoch:
        later.set_epoch(0)
    assert seen + rows_of(later) == rows_of(shuffled())


def test_two_readers_of_a_shard_get_an_epoch_each():
    loader = shuffled(shard=(0, 2))
    first, second = zip(*zip(loader, loader, strict=True), strict=True)
    assert rows_of(second) == rows_of(shuffled(shard=(0, 2), epoch=1)) != rows_of(first)


@pytest.mark.parametrize("stop", [7, 20])
@pytest.mark.parametrize("has_generator", [True, False])
def test_a_random_sampler_resumes_exactly(stop, has_generator):
    def make():
        generator = torch.Generator().manual_seed(0) if has_generator else None
        return fl.Loader(DATA, 10, sampler=WeightedRandomSampler([1] * 200, 200, False, generator))

    unbroken, later = make(), make()
    list(unbroken)
    batches = iter(unbroken)
    seen = rows_of(itertools.islice(batches, stop))
    later.load_state_dict(saved(unbroken))
    if rest := rows_of(batches):
        assert rows_of(later) == rest and sorted(seen + rest) == list(range(200))
    assert (rows_of(later) == rows_of(unbroken)) == has_generator


def test_one_ranks_own_draw_is_not_given_to_another(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "0")
    loader = fl.Loader(DATA, 10, sampler=RandomSampler(range(200)), shard=False)
    next(iter(loader))
    state = saved(loader)
    monkeypatch.setenv("RANK", "1")
    with pytest.raises(ValueError, match="sampler of rank 0"):
        loader.load_state_dict(state)


@pytest.mark.parametrize("epochs", [[7, 3, 3], [0, 1, 2]])
def test_a_scripts_own_set_epoch_holds_even_after_a_peek(epochs):
    sampler, reference = (DistributedSampler(range(200), 2, 0) for _ in range(2))
    loader = fl.Loader(DATA, 10, sampler=sampler)
    next(iter(loader))
    for epoch in epochs:
        sampler.set_epoch(epoch), reference.set_epoch(epoch)
        assert rows_of(loader) == list(reference)


def test_a_distributed_samplers_state_serves_every_rank():
    first, other = (fl.Loader(DATA, 10, sampler=DistributedSampler(range(200), 2, rank)) for rank in range(2))
    list(first), list(itertools.islice(first, 4))
    other.load_state_dict(saved(first))
    reference = DistributedSampler(range(200), 2, 1)
    reference.set_epoch(1)
    assert rows_of(other) == list(reference)[40:]


def test_the_end_of_an_epoch_goes_to_more_ranks_than_it_has_rows():
    first = fl.Loader(DATA, 49, shuffle=True, seed=0)
    seen = rows_of(itertools.islice(first, 4))
    ranks = [shuffled(shard=(rank, 8)) for rank in range(8)]
    for loader in ranks:
        loader.load_state_dict(saved(first))
    (step,) = zip(*ranks, strict=True)
    assert sorted(seen + rows_of(step)) == list(range(200))


@pytest.mark.parametrize(
    "make",
    [
        lambda shift: fl.from_arrays(image=noise(50, 8, 8) + np.uint8(shift), label=np.arange(50)),
        lambda shift: fl.from_arrays(text=[f"line {row + shift}" for row in range(50)]),
        lambda shift: fl.from_arrays(id=np.arange(50), x=np.arange(50) + shift),
        lambda shift: fl.text.Corpus(np.arange(501) + shift).windows(10),
        lambda shift: fl.from_source([(np.full(3, row * (1.0 + shift)), row % 2) for row in range(50)]),
        lambda shift: fl.from_source([f"line {row + shift}" for row in range(50)]),
        lambda shift: fl.from_arrays(x=np.arange(50) + shift).map(lambda row: {"x": 2 * row["x"]}),
    ],
)
def test_other_data_of_the_same_length_is_refused(make):
    state = saved(fl.Loader(make(0), 10))
    fl.Loader(make(0), 5).load_state_dict(state)
    with pytest.raises(ValueError, match="another data set"):
        fl.Loader(make(1), 10).load_state_dict(state)


@pytest.mark.parametrize("steps", [1, 2, 3, 4])
def test_a_state_saved_soon_after_repeated_peeks_loses_no_row(steps):
    ranks, later = ([shuffled(shard=(rank, 2)) for rank in range(2)] for _ in range(2))
    for _ in range(3):
        next(iter(ranks[0]))
    seen = [row for loader in ranks for row in rows_of(itertools.islice(loader, steps))]
    for loader in later:
        loader.load_state_dict(saved(ranks[0]))
        seen += rows_of(loader)
    assert set(seen) == set(range(200)) and (steps < 3 or len(seen) == 200)


class Augmented:
    def __init__(self, seed, chance):
        self.random, self.chance, self.epoch = np.random.default_rng(seed), chance, 0

    def __len__(self):
        return 50

    def __getitem__(self, row):
        return np.arange(3) + row + self.epoch + (self.random.random() < self.chance), row % 2


@pytest.mark.parametrize(("chance", "epoch"), [(0.05, 0), (0.2, 0), (0.5, 0), (0, 3)])
def test_a_source_that_draws_or_follows_the_epoch_is_still_the_same_data(chance, epoch):
    for seed in range(0, 40, 2):
        source = Augmented(seed, chance)
        first, later = (fl.Loader(fl.from_source(each), 10) for each in (source, Augmented(seed + 1, chance)))
        source.epoch = epoch
        first.set_epoch(3)
        later.load_state_dict(saved(first))
        assert later.epoch == 3
