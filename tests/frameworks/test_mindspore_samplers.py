"""Each of MindSpore's samplers, beside what MindSpore itself draws with it."""

from collections import Counter

import numpy as np
import pytest
from PIL import Image

import feedline as fl

COUNT = 23


@pytest.fixture
def ds():
    return pytest.importorskip("mindspore.dataset")


def ours(sampler, **options):
    loader = fl.Loader(fl.from_arrays(x=np.arange(COUNT)), 4, sampler=sampler, **options)
    return [row for batch in loader for row in batch.x.tolist()]


def theirs(ds, sampler):
    rows = ds.GeneratorDataset(np.arange(COUNT)[:, None], ["x"], sampler=sampler)
    return [x.item() for (x,) in rows.create_tuple_iterator(num_epochs=1, output_numpy=True)]


def chained(ds):
    sampler = ds.SequentialSampler(1, 3)
    sampler.add_child(ds.SubsetSampler([9, 8, 7, 6, 5]))
    return sampler


def own(ds):
    class Backwards(ds.Sampler):
        def __iter__(self):
            return iter(range(self.dataset_size - 1, -1, -2))

    return Backwards(num_samples=5)


@pytest.mark.parametrize(
    "make",
    [
        lambda ds: ds.SequentialSampler(3, 9),
        lambda ds: ds.SubsetSampler([5, 1, 5], 2),
        lambda ds: ds.DistributedSampler(4, 3, shuffle=False),
        own,
    ],
)
def test_mindspore_samplers_that_draw_nothing_give_the_same_rows(ds, make):
    assert ours(make(ds)) == theirs(ds, make(ds))


@pytest.mark.parametrize(
    ("make", "allowed"),
    [
        (lambda ds: ds.RandomSampler(), range(COUNT)),
        (lambda ds: ds.RandomSampler(num_samples=7), range(COUNT)),
        (lambda ds: ds.SubsetRandomSampler([2, 4, 6, 8, 10, 12, 14]), range(2, 15, 2)),
        (lambda ds: ds.WeightedRandomSampler([0, 1, 1, 1, 1, 1, 1, 1], 5, replacement=False), range(1, 8)),
    ],
)
def test_mindspore_random_samplers_give_as_many_distinct_rows(ds, make, allowed):
    rows = ours(make(ds), seed=0)
    assert len(rows) == len(set(rows)) == len(theirs(ds, make(ds))) and set(rows) <= set(allowed)
    assert rows == ours(make(ds), seed=0) != ours(make(ds), seed=1)


def test_mindspore_weights_with_replacement(ds):
    counts = Counter(ours(ds.WeightedRandomSampler([0, 3, 1], 4000), seed=0))
    assert counts.total() == 4000 and set(counts) == {1, 2} and 2850 < counts[1] < 3150


def test_mindspore_shards_agree_without_a_seed(ds):
    shards = [ours(ds.DistributedSampler(3, rank)) for rank in range(3)]
    assert [len(shard) for shard in shards] == [8] * 3 and set(np.ravel(shards)) == set(range(COUNT))


def epochs_of_folders(ds, folder, make, count):
    """Our epochs and MindSpore's, over rows 0 to 7 of one class and rows 8 and 9 of another."""
    for number in range(10):
        (folder / "ab"[number > 7]).mkdir(exist_ok=True)
        Image.new("RGB", (4, 4), (number, 0, 0)).save(folder / "ab"[number > 7] / f"{number}.png")
    reference = ds.ImageFolderDataset(str(folder), sampler=make(ds), decode=True)
    rows = reference.create_tuple_iterator(num_epochs=count, output_numpy=True)
    loader = fl.Loader(fl.read.image_folder(folder), 1, sampler=make(ds), seed=0, dtype="uint8")
    return [np.array([[image.flat[0] for image, _ in side] for _ in range(count)]) for side in (loader, rows)]


def test_mindspore_chained_samplers_over_class_folders(ds, tmp_path):
    np.testing.assert_array_equal(*epochs_of_folders(ds, tmp_path, chained, 1))


@pytest.mark.parametrize("shuffle", [False, True])
def test_mindspore_pk_sampler_draws_each_class_anew_with_replacement(ds, tmp_path, shuffle):
    sides = epochs_of_folders(ds, tmp_path, lambda ds: ds.PKSampler(3, shuffle=shuffle), 60)
    allowed = {(0, 0, 0, 1, 1, 1), (1, 1, 1, 0, 0, 0)} if shuffle else {(0, 0, 0, 1, 1, 1)}
    our_orders, their_orders = ({*map(tuple, epochs // 8)} for epochs in sides)
    # MindSpore shuffles the classes only once.
    assert their_orders <= our_orders == allowed
    for epochs in sides:
        assert set(epochs.flat) == set(range(10))
        assert any(len(set(epoch[epoch < 8])) < 3 for epoch in epochs)


def test_mindspore_data_set_knows_its_batch_size(ds):
    from feedline.frameworks.mindspore import as_dataset

    dataset = as_dataset(fl.Loader(fl.from_arrays(x=np.arange(10)), 4), ["x"])
    assert (dataset.get_dataset_size(), dataset.get_batch_size()) == (3, 4)
