import numpy as np
import pytest
from scipy import stats

import feedline as fl
from feedline import partition
from tests.support.splits import assert_loses_nothing, counts_of, labelled

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize(("classes", "per_client"), [(10, 1), (10, 2), (10, 5), (10, 10), (47, 2), (100, 1)])
def test_exactly_so_many_classes_and_no_row_lost(classes, per_client):
    clients = partition.classes(labelled(9400, classes), 100, per_client)
    counts = counts_of(clients)
    assert_loses_nothing(clients)
    assert set((counts > 0).sum(axis=1)) == {per_client}
    assert np.ptp((counts > 0).sum(axis=0)) <= 1
    assert all(np.ptp(column[column > 0]) <= 1 for column in counts.T)


def test_every_pair_of_classes_is_equally_likely():
    held = counts_of(partition.classes(labelled(18_000), 4500, 2)) > 0
    _, counts = np.unique(held, axis=0, return_counts=True)
    assert len(counts) == 45 and stats.chisquare(counts).pvalue > 0.001


def test_a_rare_class_has_no_more_holders_than_rows():
    dataset = fl.from_arrays(label=np.repeat(range(4), [1, 2, 500, 500]))
    assert sorted((counts_of(partition.classes(dataset, 20, 2)) > 0).sum(axis=0)) == [1, 2, 18, 19]
    with pytest.raises(ValueError, match="too few rows"):
        partition.classes(dataset, 20, 3)


def test_holders_share_a_class_by_their_sizes():
    counts = counts_of(partition.classes(labelled(2004, 2), 2, 2, sizes=[1.0, 4.0]))
    assert counts.tolist() == [[201, 201], [801, 801]]


def test_shards_are_runs_of_sorted_labels():
    counts = counts_of(partition.shards(labelled(6000), 100, 2))
    assert set(counts.ravel()) == {0, 30, 60} and set(counts.sum(axis=1)) == {60}


def test_shards_need_not_divide_evenly():
    clients = partition.shards(labelled(9451, 47), 100, 2)
    assert_loses_nothing(clients)
    assert np.ptp(clients.sizes) <= 2


def test_a_table_of_counts_is_followed_exactly():
    table = partition.dirichlet(labelled(), 30, 0.1).label_counts()
    assert np.array_equal(counts_of(partition.matrix(labelled(), table, seed=5)), table)


def test_a_table_of_shares_is_followed_within_a_row():
    shares = np.random.default_rng(0).random((7, 10)) * (np.arange(70).reshape(7, 10) % 3 > 0)
    counts = counts_of(partition.matrix(labelled(), shares))
    assert np.abs(counts - 200 * shares / shares.sum(axis=0)).max() < 1
    assert not counts[shares == 0].any()
