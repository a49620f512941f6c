import numpy as np
import pytest
from scipy import stats

import feedline as fl
from feedline import partition
from tests.support.splits import assert_loses_nothing, assert_same_means, counts_of, labelled, statistics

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


def niid_bench_counts(random, clients, per_client, classes=10, rows=200):
    """Client i takes class i and others at random, and each class is shared evenly."""
    holds = np.zeros((clients, classes))
    for client in range(clients):
        others = np.delete(np.arange(classes), client % classes)
        holds[client, [client % classes, *random.choice(others, per_client - 1, replace=False)]] = 1
    return holds * rows / holds.sum(axis=0)


@pytest.mark.parametrize(("count", "per_client"), [(10, 2), (25, 3)])
def test_random_holders_follow_the_procedure_of_niid_bench(count, per_client):
    dataset, random = labelled(), np.random.default_rng(0)
    ours = [
        partition.classes(dataset, count, per_client, holders="random", seed=s).label_counts()
        for s in range(60)
    ]
    assert all(counts[client, client % 10] for counts in ours for client in range(count))
    theirs = [niid_bench_counts(random, count, per_client) for _ in range(60)]
    assert_same_means([*map(statistics, ours)], [*map(statistics, theirs)])


@pytest.mark.parametrize("holders", ["equal", "random"])
@pytest.mark.parametrize(
    ("class_sizes", "per_client"),
    [
        ([50] * 10, [1, 10, 3, 3, 7]),
        ([50] * 10, [4, 3, 3]),
        ([1, 2, 1, 40, 40, 40], [2, 1, 3, 2, 1, 2, 2, 1]),
    ],
)
def test_each_client_gets_its_own_number_of_classes_and_no_class_is_lost(holders, class_sizes, per_client):
    dataset = fl.from_arrays(label=np.repeat(np.arange(len(class_sizes)), class_sizes))
    for seed in range(20):
        clients = partition.classes(dataset, len(per_client), per_client, holders=holders, seed=seed)
        assert_loses_nothing(clients)
        holds = clients.label_counts() > 0
        assert holds.sum(axis=1).tolist() == per_client
        assert holders == "random" or np.ptp(holds.sum(axis=0)[np.array(class_sizes) > 2]) <= 1


@pytest.mark.parametrize("holders", ["equal", "random"])
@pytest.mark.parametrize(
    ("per_client", "cause"), [([3, 3, 1], "too few rows"), ([1, 2], "shape"), ([1, 0, 2], "at least 1")]
)
def test_a_list_that_cannot_be_met(holders, per_client, cause):
    with pytest.raises(ValueError, match=cause):
        partition.classes(fl.from_arrays(label=[0] * 9 + [1] * 9 + [2]), 3, per_client, holders=holders)
