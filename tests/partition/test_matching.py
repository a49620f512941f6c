import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import feedline as fl
from feedline import partition
from tests.support.splits import assert_loses_nothing, counts_of, labelled

pytestmark = pytest.mark.kernels


@given(st.integers(1, 60), st.integers(10, 3000), st.sampled_from([0.01, 1.0]), st.integers(0, 100))
def test_each_class_is_divided_as_in_training_within_a_row(count, rows, alpha, seed):
    clients, test = partition.dirichlet(labelled(), count, alpha, seed=seed), labelled(rows)
    matched = clients.matching(test, seed=seed)
    assert matched.ids == clients.ids and matched == clients.matching(test, seed=seed)
    assert_loses_nothing(matched)
    exact = counts_of(clients) / 200 * np.bincount(test.column("label"))
    assert np.abs(counts_of(matched) - exact).max() < 1


def test_rounding_favours_no_client():
    sizes = partition.iid(labelled(50_000, 1000), 50).matching(labelled(5000, 1000)).sizes
    assert 60 < sizes.min() < sizes.max() < 140


def test_a_class_that_nobody_trains_on_is_named_or_dropped_on_request():
    clients, test = partition.iid(labelled(), 5), labelled(110, 11)
    with pytest.raises(ValueError, match="has 10 in column 'label'"):
        clients.matching(test)
    dropped = clients.matching(test, unmatched="drop")
    assert sorted(dropped.rows) == np.flatnonzero(test.column("label") < 10).tolist()


def test_classes_numbered_differently_are_refused():
    train = labelled(30, 3).with_column("label", np.arange(30) % 3, classes=["a", "b", "c"])
    test = labelled(4, 2).with_column("label", [0, 0, 1, 1], classes=["b", "c"])
    with pytest.raises(ValueError, match="'a' in training but 'b' in the test set"):
        partition.iid(train, 3).matching(test)


@pytest.mark.parametrize(
    "scheme",
    [
        partition.by_column,
        lambda data: partition.silos(data, 2),
        lambda data: partition.iid(data, 2, "client"),
    ],
)
def test_natural_clients_match_by_id(scheme):
    clients = scheme(fl.from_arrays(client=[*"aabbccdd"], label=[0, 1] * 4))
    matched = clients.matching(fl.from_arrays(client=[*"dcdadcd"], label=[0] * 7))
    assert matched.ids == clients.ids
    assert_loses_nothing(matched)
    assert all(set(matched[one].column("client")) <= set(clients[one].column("client")) for one in clients)
    strangers = fl.from_arrays(client=[*"az"], label=[0, 1])
    with pytest.raises(ValueError, match="has 'z' in column 'client'"):
        clients.matching(strangers)
    assert clients.matching(strangers, unmatched="drop").rows.tolist() == [0]
    assert_loses_nothing(clients.matching(strangers, by="label"))


def test_natural_clients_match_by_class_where_the_test_set_has_no_ids():
    clients = partition.by_column(fl.from_arrays(client=[*"aab"], label=[0, 0, 1]))
    assert clients.matching(fl.from_arrays(label=[1, 0, 1])).indices("b").tolist() == [0, 2]


def test_real_labels_go_to_the_client_with_the_nearest():
    clients = partition.continuous(fl.from_arrays(label=np.arange(100) + 0.5), 4)
    matched = clients.matching(fl.from_arrays(label=[1e3, 51.2, -3.0, 30.1]))
    assert matched.rows.tolist() == [2, 3, 1, 0] and set(matched.sizes) == {1}


def test_without_labels_the_sizes_are_matched():
    clients = partition.iid(fl.from_arrays(x=np.zeros((100, 3))), 2, sizes=[80, 20])
    assert clients.matching(fl.from_arrays(x=np.zeros((10, 3)))).sizes.tolist() == [8, 2]
