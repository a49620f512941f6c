"""Exactly once, equal steps on all ranks and exact resuming, for every kind of batch and order over concatenations."""

import itertools
import json
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline import transforms as T

KINDS = ["fixed", "by length", "buckets", "poisson", "batch sampler"]
SHAPES = [(6, 12), (12, 6), (8, 8)]
each_kind = pytest.mark.parametrize("kind", KINDS)
world_sizes = st.integers(1, 4)


class Case(NamedTuple):
    """A concatenation whose labels are its row numbers, and how it is loaded."""

    parts: list[int]
    size: int
    order: str
    weights: list[int]
    seed: int
    epoch: int

    def dataset(self):
        random, parts = np.random.default_rng(self.seed), {}
        for part, rows in enumerate(np.split(np.arange(sum(self.parts)), np.cumsum(self.parts)[:-1])):
            images = [random.integers(256, size=SHAPES[random.integers(3)], dtype=np.uint8) for _ in rows]
            tokens = [np.full(random.integers(1, 9), row) for row in rows]
            parts[str(part)] = fl.from_arrays(image=images, input_ids=tokens, label=rows)
        return fl.concat(parts)

    def ranks(self, kind, world_size):
        options = {"seed": self.seed, "epoch": self.epoch, "columns": ["image", "input_ids", "label"]}
        if kind == "batch sampler":
            random, total = np.random.default_rng(self.seed), sum(self.parts)
            cuts = np.unique(random.integers(1, total, total // self.size))
            batch_size = [batch.tolist() for batch in np.split(random.permutation(total), cuts)]
        else:
            batch_size = {
                "fixed": self.size,
                "by length": fl.ByLength(8 * self.size),
                "buckets": fl.Buckets(self.size, SHAPES),
                "poisson": fl.Poisson(1 / (4 * self.size)),
            }[kind]
            mix = fl.Mix({str(part): self.weights[part] for part in range(len(self.parts))}, num_samples=60)
            options |= {"sampler": mix} if self.order == "mix" else {"shuffle": self.order == "shuffled"}
        dataset, chain = self.dataset(), [T.RandomCrop(4)]
        return [
            fl.Loader(dataset, batch_size, transform=chain, shard=(rank, world_size), **options)
            for rank in range(world_size)
        ]


def cases(orders=("stored", "shuffled", "mix")):
    return st.builds(
        Case,
        parts=st.tuples(st.integers(12, 30), st.lists(st.integers(1, 20), max_size=2)).map(
            lambda sizes: [sizes[0], *sizes[1]]
        ),
        size=st.integers(2, 7),
        order=st.sampled_from(orders),
        weights=st.lists(st.integers(1, 5), min_size=3, max_size=3),
        seed=st.integers(0, 1000),
        epoch=st.integers(0, 3),
    )


def samples(ranks, steps=None):
    """How often each row came with each crop, in the next `steps` steps. The ranks must end together."""
    found = Counter()
    for step in zip(*(list(itertools.islice(rank, steps)) for rank in ranks), strict=True):
        for batch in step:
            assert batch.input_ids[:, :1].ravel().tolist() == batch.label.tolist()
            found.update(zip(batch.label.tolist(), map(bytes, batch.image), strict=True))
    return found


def rows_in(found):
    return sorted(row for row, _ in found.elements())


@each_kind
@settings(max_examples=12)
@given(cases(), world_sizes)
def test_ranks_take_equal_steps_and_together_give_what_one_would(kind, case, world_size):
    ranks = case.ranks(kind, world_size)
    announced = [len(rank) for rank in ranks]
    assert (
        announced == [len(list(rank)) for rank in case.ranks(kind, world_size)] == announced[:1] * world_size
    )
    found = samples(ranks)
    assert found == samples(case.ranks(kind, 1))
    if kind == "batch sampler" or (kind != "poisson" and case.order != "mix"):
        assert rows_in(found) == list(range(sum(case.parts)))


@each_kind
@settings(max_examples=12)
@given(cases(), world_sizes, world_sizes, st.data())
def test_resuming_at_another_world_size_loses_and_repeats_nothing(kind, case, before, after, data):
    unbroken, stopped, ranks = (case.ranks(kind, world_size) for world_size in (1, before, after))
    found = samples(stopped, data.draw(st.integers(0, len(stopped[0]) - 1)))
    state = json.loads(json.dumps(stopped[0].state_dict()))
    assert [rank.state_dict() for rank in stopped] == [state] * before
    for rank in ranks:
        rank.load_state_dict(state)
    assert found + samples(ranks) == samples(unbroken)
    # The next epoch too.
    assert samples(ranks) == samples(unbroken)


@pytest.mark.parametrize("kind", ["fixed", "by length", "buckets"])
@settings(max_examples=6)
@given(cases(["mix"]), world_sizes)
def test_a_mixture_has_its_shares_and_goes_through_each_source_evenly(kind, case, world_size):
    ranks, counts = case._replace(epoch=0).ranks(kind, world_size), np.zeros(sum(case.parts), int)
    weights = np.array(case.weights[: len(case.parts)])
    for _ in range(2):
        epoch = np.bincount(rows_in(samples(ranks)), minlength=len(counts))
        counts += epoch
        starts = np.cumsum([0, *case.parts[:-1]])
        assert epoch.sum() == 60
        assert np.abs(np.add.reduceat(epoch, starts) - 60 * weights / weights.sum()).max() < 1
        assert max(np.ptp(own) for own in np.split(counts, starts[1:])) <= 1
