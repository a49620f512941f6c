import itertools
import json

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats

import feedline as fl
from tests.support.images import noise
from tests.support.loaders import labels_of, rows_of

LENGTHS = np.random.default_rng(0).integers(1, 60, 901)
SHAPES = [(20, 41), (33, 16), (18, 18), (17, 30)] * 9 + [(40, 19)]
BUCKETS = [(8, 16), (16, 8), (12, 12)]


def sentences():
    return fl.from_arrays(input_ids=[np.full(n, row) for row, n in enumerate(LENGTHS)], label=np.arange(901))


def pictures():
    return fl.from_arrays(image=[noise(*shape, 3) for shape in SHAPES], label=np.arange(len(SHAPES)))


def batch_sampler():
    rows = torch.utils.data.RandomSampler(range(901), generator=torch.Generator().manual_seed(0))
    return torch.utils.data.BatchSampler(rows, 37, drop_last=False)


KINDS = {
    "by length": lambda **options: fl.Loader(sentences(), fl.ByLength(200), shuffle=True, seed=0, **options),
    "buckets": lambda **options: fl.Loader(
        pictures(), fl.Buckets(4, BUCKETS), shuffle=True, seed=0, **options
    ),
    "batch sampler": lambda **options: fl.Loader(sentences(), batch_sampler(), seed=0, **options),
    "poisson": lambda **options: fl.Loader(sentences(), fl.Poisson(0.02), seed=0, **options),
}


def test_similar_lengths_share_a_batch_within_the_budget():
    loader = KINDS["by length"]()
    batches = list(loader)
    assert sorted(rows_of(batches)) == list(range(901)) and len(batches) == len(loader)
    assert max(batch.input_ids.size for batch in batches) <= 200
    assert LENGTHS.sum() / sum(batch.input_ids.size for batch in batches) > 0.95
    assert all(
        batch.attention_mask.sum(axis=1).tolist() == LENGTHS[batch.label].tolist() for batch in batches
    )
    assert abs(stats.spearmanr(range(len(batches)), [len(batch.label) for batch in batches]).statistic) < 0.3
    assert (
        len({*map(frozenset, labels_of(batches))} & {*map(frozenset, labels_of(loader))}) < len(batches) / 4
    )
    with pytest.raises(fl.DataError, match=r"row \d+ has 5\d tokens"):
        list(fl.Loader(sentences(), fl.ByLength(50)))


def test_each_image_covers_the_bucket_of_its_proportions():
    batches = list(KINDS["buckets"](dtype="uint8", layout="hwc"))
    assert sorted(rows_of(batches)) == list(range(len(SHAPES)))
    for images, labels in batches:
        for image, row in zip(images, labels, strict=True):
            (height, width), size = SHAPES[row], BUCKETS[[0, 1, 2, 0][row % 4] if row < 36 else 1]
            scale = max(size[0] / height, size[1] / width)
            covering = np.array(
                Image.fromarray(noise(height, width, 3)).resize(
                    (round(width * scale), round(height * scale)), Image.BILINEAR
                )
            )
            top, left = (covering.shape[0] - size[0]) // 2, (covering.shape[1] - size[1]) // 2
            assert np.array_equal(image, covering[top : top + size[0], left : left + size[1]])
    assert {len(labels) for _, labels in KINDS["buckets"](last="drop")} == {4}


def test_poisson_takes_each_row_independently():
    loader = fl.Loader(fl.from_arrays(label=np.arange(40)), fl.Poisson(0.05, steps=4000), seed=0)
    taken = np.array([np.isin(np.arange(40), batch.label) for batch in loader])
    assert taken.shape == (4000, 40) and stats.chisquare(taken.sum(axis=0)).pvalue > 0.001
    sizes = np.bincount(taken.sum(axis=1).clip(max=6))
    chances = np.append(stats.binom.pmf(range(6), 40, 0.05), stats.binom.sf(5, 40, 0.05))
    assert stats.chisquare(sizes, chances * 4000).pvalue > 0.001


def test_a_batch_sampler_gives_its_own_batches():
    loader, reference = KINDS["batch sampler"](), batch_sampler()
    assert [labels_of(loader), labels_of(loader)] == [list(reference), list(reference)]
    assert labels_of(fl.Loader(sentences(), [[3, 1], [4]])) == [[3, 1], [4]]


@pytest.mark.parametrize("kind", KINDS)
def test_ranks_share_the_epoch_and_resume_at_another_world_size(kind):
    whole = rows_of(KINDS[kind]())
    ranks = [KINDS[kind](shard=(rank, 3)) for rank in range(3)]
    seen = [
        batch
        for step in zip(*(list(itertools.islice(rank, 2)) for rank in ranks), strict=True)
        for batch in step
    ]
    state = json.loads(json.dumps(ranks[0].state_dict()))
    assert state == ranks[2].state_dict()
    later = [KINDS[kind](shard=(rank, 4)) for rank in range(4)]
    for loader in later:
        loader.load_state_dict(state)
    seen += [batch for step in zip(*later, strict=True) for batch in step]
    assert rows_of(seen) == whole and all(len(batch.label) for batch in seen)


@pytest.mark.parametrize("stacked", [False, True])
def test_under_rounds(stacked):
    clients = fl.partition.iid(sentences(), 5)
    cohort = fl.Rounds(clients, per_round=2, batch_size=fl.ByLength(200), local_epochs=2)[0]
    expected = sorted(row for client in cohort for row in clients[client].column("label").tolist() * 2)
    if stacked:
        assert (
            sorted(row for batch in cohort.stacked() for row in batch.label[batch.valid].tolist()) == expected
        )
        return
    batches = [batch for batches in cohort.values() for batch in batches]
    assert sorted(rows_of(batches)) == expected and max(batch.input_ids.size for batch in batches) <= 200
    private = fl.Rounds(clients, per_round=1, batch_size=fl.Poisson(0.25), local_steps=7)[0]
    assert [len(list(batches)) for batches in private.values()] == [7]
    bucketed = fl.Rounds(fl.partition.iid(pictures(), 2), per_round=2, batch_size=fl.Buckets(4, BUCKETS))[0]
    assert {batch.image.shape[2:] for batches in bucketed.values() for batch in batches} == set(BUCKETS)


@pytest.mark.parametrize("sampler", [None, fl.Weighted(np.ones(901))])
def test_the_length_between_loops_is_the_next_epochs(sampler):
    loader = KINDS["by length"](sampler=sampler)
    pairs = [(len(loader), sum(1 for _ in loader)) for _ in range(6)]
    assert all(told == found for told, found in pairs) and (len(set(pairs)) == 1) == (sampler is None)


def test_a_batch_samplers_empty_batches_are_steps():
    assert labels_of(fl.Loader(sentences(), [[0, 1], [], [2]])) == [[0, 1], [], [2]]


def test_lengths_from_users_python_fail_by_row_and_must_be_fixed():
    numbers = fl.from_arrays(label=np.arange(30))
    tokens = numbers.map(lambda row: {"input_ids": [1] * (60 // (int(row["label"]) - 20) % 7 + 1)})
    assert sorted(rows_of(fl.Loader(tokens, fl.ByLength(8), on_error="skip"))) == [*range(20), *range(21, 30)]
    drawn = numbers.map(lambda row, rng: {"input_ids": [1] * int(rng.integers(1, 9))})
    with pytest.raises(ValueError, match="drawn at random"):
        list(fl.Loader(drawn, fl.ByLength(8)))
