import numpy as np
import pytest

import feedline as fl
from feedline import partition
from feedline.columns.category import CategoryColumn
from tests.support.splits import assert_loses_nothing, labelled

pytestmark = pytest.mark.kernels

WRITERS = ["b", "10", "é", "2", "b", "007", "2", "b"]


def contents(clients):
    return {client: sorted(view.column("index").tolist()) for client, view in clients.items()}


@pytest.mark.parametrize(
    "column",
    [
        WRITERS,
        np.array(WRITERS),
        np.char.encode(WRITERS, "utf-8"),
        CategoryColumn(np.array([0, 1, 2, 3, 0, 4, 3, 0], np.uint8), ["b", "10", "é", "2", "007"]),
    ],
)
def test_ids_are_the_same_in_any_row_order(column):
    dataset = fl.from_arrays(client=column)
    expected = {"007": [5], "10": [1], "2": [3, 6], "b": [0, 4, 7], "é": [2]}
    for view in (dataset, dataset.subset(slice(None, None, -1))):
        clients = partition.by_column(view, "client")
        assert clients.ids == list(expected) and contents(clients) == expected


@pytest.mark.parametrize("spell", [lambda ids: ids * 10**9 - 7, lambda ids: ids.astype("U3"), np.int16])
def test_large_columns(spell):
    values = spell(np.random.default_rng(0).integers(200, size=600_000))
    clients = partition.by_column(fl.from_arrays(client=values))
    assert clients.ids == sorted(set(values.tolist()))
    assert np.array_equal(values[clients.rows], np.repeat(clients.ids, clients.sizes))


def test_a_number_finds_the_id_spelt_that_way():
    clients = partition.by_column(fl.from_arrays(client=WRITERS))
    assert clients.indices(10).tolist() == clients.indices("10").tolist() == [1]
    assert np.int64(2) in clients and 7 not in clients and 0 not in clients
    with pytest.raises(KeyError, match="no client 7: the ids are '007'"):
        clients[7]


def test_listed_clients_with_no_rows_are_kept_but_not_those_that_a_view_omits():
    dataset = fl.from_arrays(client=CategoryColumn.of_runs(["c", "a", "b"], [2, 0, 1]), label=[0, 1, 1])
    clients = partition.by_column(dataset)
    assert contents(clients) == {"a": [], "b": [2], "c": [0, 1]}
    assert clients.summary()["empty_clients"] == 1 and clients.labels("a").tolist() == []
    assert partition.by_column(dataset.subset([0, 1])).ids == ["a", "c"]


def test_silos_are_runs_of_ids_or_as_given():
    dataset = fl.from_arrays(client=WRITERS)
    assert contents(partition.silos(dataset, 2)) == {0: [1, 3, 5, 6], 1: [0, 2, 4, 7]}
    named = partition.silos(dataset, {"north": ["b", 2], "south": ["é", 10, "007"]})
    assert contents(named) == {"north": [0, 3, 4, 6, 7], "south": [1, 2, 5]}


@pytest.mark.parametrize(
    ("silos", "message"),
    [
        ({0: ["b"]}, "no silo lists '007'"),
        ({0: ["b"], 1: ["b"]}, "twice"),
        ({0: ["z"]}, "'z'"),
        (6, "too few"),
    ],
)
def test_silos_lose_and_repeat_nobody(silos, message):
    with pytest.raises((ValueError, KeyError), match=message):
        partition.silos(fl.from_arrays(client=WRITERS), silos)


def test_a_split_made_elsewhere():
    clients = partition.from_indices(labelled(10), {"a": [4, 1], "b": [], "c": {7}})
    assert clients.rows.tolist() == [4, 1, 7] and clients.summary()["unused_rows"] == 7
    with pytest.raises(ValueError, match="rows 1 recur"):
        partition.from_indices(labelled(10), [[0, 1], [1]])
    with pytest.raises(ValueError, match="given twice"):
        partition.from_indices(labelled(10), {1: [0], "1": [1]})
    with pytest.raises(IndexError, match="client 0 has row 10"):
        partition.from_indices(labelled(10), [[10]])


def test_real_shakespeare(real_data):
    clients = partition.by_column(fl.read.hdf5(real_data / "tff" / "shakespeare_test.h5"))
    assert (len(clients), clients.sizes.sum()) == (715, 2356)
    assert_loses_nothing(clients)


def test_real_writers_find_their_test_rows(real_data):
    train, test = (fl.read.leaf(real_data / "leaf" / "femnist" / split) for split in ("train", "test"))
    matched = partition.by_column(train).matching(test)
    assert (len(matched), matched.sizes.sum()) == (5, 89)
    assert all(set(view.column("client")) == {writer} for writer, view in matched.items())


@pytest.mark.parametrize("ids", [[1.0, 2.0, 1.0], ["1.0", "2.00", "1"], np.array([1.0, 2, 1], object)])
def test_a_whole_number_is_one_client_however_it_is_spelt(ids):
    clients = partition.by_column(fl.from_arrays(client=ids))
    assert [clients.indices(client).tolist() for client in (1, 1.0, "1", "1.0")] == [[0, 2]] * 4
    assert len(clients) == 2 and 1.5 not in clients
    assert clients.matching(fl.from_arrays(client=["2.0", "1.0"])).rows.tolist() == [1, 0]


def test_other_fractions_stay_apart():
    assert partition.by_column(fl.from_arrays(client=["1.1", "1.10", "01", "1"])).sizes.tolist() == [1] * 4


def test_the_parts_of_a_concatenation():
    joined = fl.concat({"north": labelled(30), "south": labelled(20)})
    clients = partition.by_column(joined, "source")
    assert (clients.ids, clients.label_counts().tolist()) == (["north", "south"], [[3] * 10, [2] * 10])


def test_packed_documents(tmp_path):
    documents = fl.from_arrays(
        input_ids=[np.full(1 + n % 5, 7 + n % 2) for n in range(40)], client=list("ab") * 20
    )
    packed = fl.text.pack(documents, 8, within="client")
    clients = partition.by_column(packed)
    assert [clients.labels(client).tolist() for client in "ab"] == [[7], [8]]
    clients.save(tmp_path / "split.npz")
    assert fl.Clients.load(tmp_path / "split.npz", packed) == clients
