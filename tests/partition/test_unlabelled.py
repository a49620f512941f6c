import numpy as np
import pytest

import feedline as fl
from feedline import partition
from feedline.partition import sizes
from tests.support.splits import assert_loses_nothing, counts_of, labelled

pytestmark = pytest.mark.kernels


def test_iid_deals_the_remainder_and_mixes_sorted_data():
    clients = partition.iid(fl.from_arrays(label=np.arange(10_003) // 1001), 10)
    assert clients.sizes.tolist() == [1001] * 3 + [1000] * 7
    assert 65 < counts_of(clients).min() < counts_of(clients).max() < 135


def test_groups_stay_whole_and_in_order():
    lanes = np.tile(np.arange(100), 30)
    clients = partition.iid(fl.from_arrays(lane=lanes), 25, group="lane")
    assert_loses_nothing(clients)
    for view in clients.values():
        steps = view.column("lane").reshape(30, 4)
        assert (steps == steps[0]).all()


def test_whole_sizes_are_counts_and_floats_are_shares():
    assert partition.iid(labelled(100), 3, sizes=[70, 1, 29]).sizes.tolist() == [70, 1, 29]
    assert partition.iid(labelled(100), 3, sizes=[2.0, 1.0, 1.0]).sizes.tolist() == [50, 25, 25]
    assert partition.iid(labelled(100), 2, sizes=[100, 0], min_size=0).sizes.tolist() == [100, 0]


@pytest.mark.parametrize(
    ("shares", "weights"),
    [
        (sizes.linear, lambda ranks: ranks),
        (sizes.square, np.square),
        (sizes.exponential, np.exp),
        (lambda count: sizes.power_law(count, 1.5), lambda ranks: ranks**-1.5),
    ],
)
def test_sizes_follow_their_law(shares, weights):
    exact = weights(np.arange(1.0, 7))
    found = partition.iid(labelled(5000), 6, sizes=shares(6)).sizes
    assert np.abs(found - 5000 * exact / exact.sum()).max() < 1


def test_random_sizes_have_the_spread_asked_for():
    assert np.log(sizes.lognormal(20_000, 0.7)).std() == pytest.approx(0.7, rel=0.02)
    assert (sizes.dirichlet(20_000, 4.0) * 20_000).var() == pytest.approx(1 / 4, rel=0.05)


def test_exponential_sizes_for_many_clients_are_repaired_and_reported():
    clients = partition.iid(labelled(5000), 1000, sizes=sizes.exponential(1000), min_size=2)
    assert clients.sizes.min() == 2 and (np.diff(clients.sizes) >= 0).all()
    assert clients.summary()["repair"]["clients_topped_up"] > 990


def test_strictness_runs_from_iid_to_sorted():
    dataset = fl.from_arrays(age=np.random.default_rng(0).normal(1000, 50, 20_000))

    def variance_between_clients(strictness):
        clients = partition.continuous(dataset, 100, by="age", strictness=strictness)
        return np.var([view.column("age").mean() for view in clients.values()]) / 50**2

    assert [variance_between_clients(level) for level in (0, 0.5, 1)] == pytest.approx([0, 0.5, 1], abs=0.03)


def test_strict_clients_have_separate_ranges_of_time():
    days = np.datetime64("2020-01-01") + np.random.default_rng(0).permutation(90)
    clients = partition.continuous(fl.from_arrays(day=days), 3, by="day")
    assert np.array_equal(np.sort([view.column("day") for view in clients.values()]).ravel(), np.sort(days))


def test_lanes_of_text_give_each_client_its_own_tokens():
    windows = fl.text.Corpus(np.arange(1000)).windows(8, lanes=10)
    clients = partition.iid(windows, 10, group="lane")
    for client, view in clients.items():
        start = 100 * view[0].lane
        assert clients.labels(client).tolist() == list(range(start + 1, start + 100))
