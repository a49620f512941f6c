import json

import numpy as np
import pytest
import torch

import feedline as fl
from feedline import transforms as T
from tests.support.loaders import AUGMENT, bytes_of, labels_of, numbered, rows_of


def augmented(dataset, batch_size, **options):
    return fl.Loader(dataset, batch_size, **{"shuffle": True, "seed": 1, "transform": AUGMENT, **options})


def in_global_order(ranks):
    return [sample for step in zip(*ranks, strict=True) for sample in bytes_of(step)]


def test_unshuffled_batches_are_the_rows_in_order():
    dataset = numbered(7)
    batches = list(fl.Loader(dataset, 3))
    assert labels_of(batches) == [[0, 1, 2], [3, 4, 5], [6]]
    expected = dataset.column("image").transpose(0, 3, 1, 2) / np.float32(255)
    assert np.array_equal(np.concatenate([images for images, _ in batches]), expected)


def test_equal_images_get_independent_draws_in_every_epoch():
    same = np.broadcast_to(numbered(1, 200).column("image"), (20, 200, 200, 3))
    loader = fl.Loader(fl.from_arrays(image=same), 5, transform=T.RandomCrop(4), threads=4, seed=0)
    assert len({image.tobytes() for _ in range(2) for (images,) in loader for image in images}) == 40


def test_each_loop_is_a_new_epoch_on_every_rank():
    ranks = [augmented(numbered(40), 4, shard=(rank, 2)) for rank in range(2)]
    epochs = [in_global_order(ranks) for _ in range(3)]
    assert len({tuple(label for label, _ in epoch) for epoch in epochs}) == 3
    for number, epoch in enumerate(epochs):
        assert epoch == bytes_of(augmented(numbered(40), 7, epoch=number))


@pytest.mark.parametrize("side", [8, 300])
def test_threads_and_batch_size_change_no_byte(side):
    dataset, chain = numbered(90, side), [T.RandomResizedCrop(side), T.ColorJitter(0.4, 0.4, 0.4, 0.1)]
    runs = [list(augmented(dataset, 32, transform=chain, threads=threads)) for threads in (1, 2, 8)]
    assert all(labels_of(run) == labels_of(runs[0]) and bytes_of(run) == bytes_of(runs[0]) for run in runs)
    assert bytes_of(augmented(dataset, 1, transform=chain)) == bytes_of(runs[0])


@pytest.mark.parametrize(("count", "batch_size", "world"), [(5, 2, 2), (21, 5, 2), (21, 10, 2), (100, 8, 3)])
def test_ranks_take_equal_steps_and_each_sample_once(count, batch_size, world):
    ranks = [augmented(numbered(count), batch_size, shard=(rank, world)) for rank in range(world)]
    epochs = [list(loader) for loader in ranks]
    assert {len(epoch) for epoch in epochs} == {len(loader) for loader in ranks} == {len(epochs[0])}
    assert sorted(row for epoch in epochs for row in rows_of(epoch)) == list(range(count))


def test_too_few_samples_for_the_ranks_name_padding_which_works():
    with pytest.raises(ValueError, match='last="pad"'):
        list(fl.Loader(numbered(2), 4, shard=(0, 3)))
    batches = [next(iter(fl.Loader(numbered(2), 4, shard=(rank, 3), last="pad"))) for rank in range(3)]
    assert [batch.label[batch.valid].tolist() for batch in batches] == [[0], [1], []]
    assert all(batch.image.shape == (4, 3, 8, 8) and not batch.image[~batch.valid].any() for batch in batches)


def test_drop_leaves_out_the_short_batch_but_never_everything():
    assert labels_of(fl.Loader(numbered(7), 3, last="drop")) == [[0, 1, 2], [3, 4, 5]]
    with pytest.raises(ValueError, match="leaves no batch"):
        list(fl.Loader(numbered(2), 3, last="drop"))


def test_an_empty_data_set_has_no_batches():
    loader = augmented(numbered(5).subset([]), 3)
    assert (len(loader), list(loader)) == (0, [])


def test_weights_make_one_global_draw_whose_repeats_differ():
    labels = (np.arange(2000) % 10 == 0).astype(int)
    dataset, sampler = numbered(2000, 64), fl.Weighted(1 / np.bincount(labels)[labels])
    options = {"shuffle": False, "sampler": sampler, "transform": T.RandomCrop(4)}
    drawn = in_global_order([augmented(dataset, 50, shard=(rank, 2), **options) for rank in range(2)])
    assert drawn == bytes_of(augmented(dataset, 100, **options))
    assert 0.45 < labels[[row for row, _ in drawn]].mean() < 0.55
    assert len(set(drawn)) > 1990 > 1.5 * len({row for row, _ in drawn})


def test_weights_without_replacement_take_only_rows_that_have_some():
    sampler = fl.Weighted([0, 1, 5, 0, 2], replacement=False)
    assert sorted(rows_of(fl.Loader(numbered(5), 2, sampler=sampler))) == [1, 2, 4]


def test_repeated_augmentation_gives_each_row_its_turns_with_new_draws():
    loader = fl.Loader(numbered(30, 64), 4, sampler=fl.Repeated(3), transform=T.RandomCrop(4), seed=0)
    first, second = bytes_of(loader), bytes_of(loader)
    rows = np.array([row for row, _ in first]).reshape(10, 3)
    assert (rows == rows[:, :1]).all() and len(np.unique(rows)) == 10 and len(set(first)) == 30
    assert {row for row, _ in second} != set(rows[:, 0])


def test_samplers_are_rows_functions_or_pytorchs():
    dataset = numbered(9)
    assert rows_of(fl.Loader(dataset, 2, sampler=[5, 5, 0])) == [5, 5, 0]
    growing = fl.Loader(dataset, 2, sampler=lambda epoch: range(epoch + 1))
    assert [rows_of(growing) for _ in range(3)] == [[0], [0, 1], [0, 1, 2]]
    loader = fl.Loader(dataset, 2, sampler=torch.utils.data.DistributedSampler(range(9), 1, 0))
    reference = torch.utils.data.DistributedSampler(range(9), 1, 0)
    for epoch in range(2):
        reference.set_epoch(epoch)
        assert rows_of(loader) == list(reference)


def test_blocks_keep_reads_local_and_lose_nothing():
    dataset = fl.from_arrays(label=np.arange(40_960))
    rows = np.array(rows_of(fl.Loader(dataset, 500, shuffle="blocks", seed=0)))
    assert np.array_equal(np.sort(rows), np.arange(40_960))
    assert len(np.unique(rows[:5000] // 1024)) == 8
    assert (np.diff(rows) == 1).mean() < 0.01


def test_without_a_seed_the_scripts_own_seeding_decides():
    def order(seed):
        torch.manual_seed(seed)
        return rows_of(fl.Loader(numbered(30), 30, shuffle=True))

    assert order(1) == order(1) != order(2)
    with pytest.raises(ValueError, match="needs seed="):
        fl.Loader(numbered(30), 3, shuffle=True, shard=(0, 2))


@pytest.mark.parametrize("steps", [0, 1, 7, 10])
def test_a_restored_loader_goes_on_as_the_unbroken_one(steps):
    unbroken = augmented(numbered(38), 4)
    expected = bytes_of(unbroken) + bytes_of(unbroken) + bytes_of(unbroken)
    loader = augmented(numbered(38), 4)
    batches = iter(loader)
    seen = bytes_of([next(batches) for _ in range(steps)])
    restored = augmented(numbered(38), 5, seed=99)
    restored.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    seen += bytes_of(restored) + bytes_of(restored)
    assert seen == expected[: 114 if steps == 10 else 76]


def test_a_state_resumes_at_another_world_size():
    ranks = [augmented(numbered(101), 4, shard=(rank, 3)) for rank in range(3)]
    seen = in_global_order([[batch for _, batch in zip(range(3), loader, strict=False)] for loader in ranks])
    assert ranks[0].state_dict() == ranks[2].state_dict()
    later = [augmented(numbered(101), 7, shard=(rank, 2)) for rank in range(2)]
    for loader in later:
        loader.load_state_dict(ranks[1].state_dict())
        loader.set_epoch(0)
    assert seen + in_global_order(later) == bytes_of(augmented(numbered(101), 10))


def test_a_state_of_version_1_opens():
    loader = augmented(numbered(10), 2, transform=T.RandomCrop(1))
    loader.load_state_dict(
        {
            "version": 1,
            "seed": 5,
            "epoch": 3,
            "delivered": 6,
            "fingerprint": "33a4954593e12ead88bb1888f731a221",
        }
    )
    assert rows_of(loader) == [5, 4, 0, 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "newer Feedline"),
        ({"fingerprint": "0"}, "another data set"),
        ({"epoch": -1}, "epoch"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(change, message):
    loader = augmented(numbered(10), 2)
    with pytest.raises(ValueError, match=message):
        loader.load_state_dict({**loader.state_dict(), **change})
    with pytest.raises(ValueError, match="another data set"):
        augmented(numbered(11), 2).load_state_dict(loader.state_dict())


def test_the_output_size_can_change_between_epochs():
    loader = augmented(numbered(20), 4, transform=T.RandomResizedCrop(4))
    assert {batch.image.shape[2:] for batch in loader} == {(4, 4)}
    loader.set_transform(T.RandomResizedCrop(12))
    assert bytes_of(loader) == bytes_of(
        augmented(numbered(20), 4, transform=T.RandomResizedCrop(12), epoch=1)
    )


def test_a_sampler_that_differs_between_ranks_is_not_sharded():
    torch = pytest.importorskip("torch")
    with pytest.raises(ValueError, match="shards would overlap"):
        fl.Loader(numbered(9), 3, sampler=torch.utils.data.RandomSampler(range(9)), shard=(0, 2))
    alike = [
        torch.utils.data.RandomSampler(range(8), generator=torch.Generator().manual_seed(1)) for _ in range(2)
    ]
    shards = [rows_of(fl.Loader(numbered(8), 2, sampler=alike[rank], shard=(rank, 2))) for rank in range(2)]
    assert sorted(shards[0] + shards[1]) == list(range(8))
