import json
import pickle
import random

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon

import feedline as fl
from feedline import partition
from tests.support.splits import counts_of, labelled

pytestmark = pytest.mark.kernels


@pytest.fixture
def clients():
    return partition.dirichlet(labelled(), 12, 0.2)


def test_it_is_a_mapping_of_views(clients):
    assert list(clients) == clients.ids == list(range(12))
    assert np.array_equal(clients[3].column("index"), clients.indices(3))
    assert [len(view) for view in clients.values()] == clients.sizes.tolist()
    assert all(clients.get(stranger) is None for stranger in (-1, 12, 1.5, True, None, "x", [1]))


def test_nothing_in_it_can_be_edited(clients):
    with pytest.raises(TypeError, match=r"list\(clients.ids\)"):
        random.shuffle(clients.ids)
    for array in (clients.indices(0), clients.sizes, clients.offsets):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


def test_it_pickles_as_row_numbers_and_a_reference(tmp_path):
    np.save(tmp_path / "images.npy", np.zeros((2000, 16, 16), np.uint8))
    clients = partition.iid(fl.from_arrays(image=np.load(tmp_path / "images.npy", mmap_mode="r")), 10)
    for original in (clients, clients.subset([7, 2])):
        data = pickle.dumps(original)
        assert len(data) < 6000 and pickle.loads(data) == original
        assert pickle.loads(data).rows.dtype == np.int64


def test_labels_and_their_counts(clients):
    assert np.array_equal(clients.label_counts(), counts_of(clients))
    assert clients.labels(5).tolist() == sorted(set(clients[5].column("label")))


@pytest.mark.parametrize(
    ("labels", "names", "counts"),
    [
        ([3, 1, 3], ["0", "1", "2", "3"], [0, 1, 0, 2]),
        ([1, -1, 1], ["-1", "1"], [1, 2]),
        (["dog", "cat", "dog"], ["cat", "dog"], [1, 2]),
        (np.arange(20) + 0.5, [f"{low + 0.5} to {low + 1.5}" for low in range(0, 20, 2)], [2] * 10),
    ],
)
def test_what_the_columns_of_counts_stand_for(labels, names, counts):
    clients = partition.iid(fl.from_arrays(label=labels), 1)
    assert (clients.label_names(), clients.label_counts().tolist()) == (names, [counts])


@pytest.mark.parametrize("rows", [[[5, 2, -100], [2, 2, 4], [1, 1, 1]], [[5, 2], [2, 2, 4], [1, 1, 1]]])
def test_the_labels_of_text_are_its_tokens_without_padding(rows):
    clients = partition.by_column(fl.from_arrays(target=rows, client=[0, 0, 1]))
    assert clients.labels(0).tolist() == [2, 4, 5]
    assert clients.label_counts().tolist() == [[0, 0, 3, 0, 1, 1], [0, 3, 0, 0, 0, 0]]
    assert clients.summary()["heterogeneity"] is None


def test_a_table_too_large_for_memory_is_refused_while_the_summary_works():
    clients = partition.iid(labelled(100_000, 100_000), 50_000)
    with pytest.raises(ValueError, match="40 GB"):
        clients.label_counts()
    assert clients.summary()["classes_per_client"]["max"] == 2


def test_heterogeneity_is_the_size_weighted_distance_from_the_pooled_mix(clients):
    counts = counts_of(clients)
    mixes, pooled = counts / clients.sizes[:, None], counts.sum(axis=0) / counts.sum()
    distances = {
        "total_variation": np.abs(mixes - pooled).sum(axis=1) / 2,
        "hellinger": np.sqrt(1 - np.sqrt(mixes * pooled).sum(axis=1)),
        "jensen_shannon": [jensenshannon(mix, pooled, base=2) ** 2 for mix in mixes],
    }
    expected = {name: np.average(values, weights=clients.sizes) for name, values in distances.items()}
    assert clients.summary()["heterogeneity"] == pytest.approx(expected)
    assert set(partition.iid(labelled(), 1).summary()["heterogeneity"].values()) == {0}


def test_the_summary_is_plain_data_and_prints_as_a_table():
    clients = partition.dirichlet(labelled(), np.int64(12), np.float32(0.5), np.int8(3), seed=np.uint8(1))
    summary = clients.summary()
    assert json.loads(json.dumps(summary)) == summary
    assert "dirichlet(alpha=0.5, seed=1)" in str(summary).splitlines()[0]
    repaired = partition.dirichlet(labelled(), 12, 0.01, min_size=50)
    assert repr(repaired).endswith("dirichlet(alpha=0.01, seed=0, min_size=50))")
    assert repr(clients).startswith("Clients(12 clients, 2,000 rows")


def test_users_text_stays_text_in_a_notebook():
    clients = partition.by_column(fl.from_arrays(**{"<i>": ["<b>x</b>"], "label": [np.nan]}), "<i>")
    page = clients._repr_html_()
    assert "&lt;b&gt;x" in page and "<b>" not in page and "<i>" not in page


def test_validation_rows_come_from_each_client_but_never_its_last():
    clients = partition.iid(labelled(137), 5, sizes=[0, 1, 3, 33, 100], min_size=0)
    train, validation = clients.split(0.2)
    assert validation.sizes.tolist() == [0, 0, 1, 7, 20]
    for client in clients:
        assert sorted([*train.indices(client), *validation.indices(client)]) == sorted(
            clients.indices(client)
        )
    assert clients.split(0.9)[0].sizes.tolist() == [0, 1, 1, 3, 10]
    assert clients.split(0.2)[1] == validation != clients.split(0.2, seed=1)[1]
    assert np.array_equal(clients.split(0.2, shuffle=False)[1].indices(4), clients.indices(4)[80:])


def test_held_out_clients_keep_their_ids_and_rows(clients):
    kept, held = clients.hold_out(3)
    assert len(held) == 3 and sorted(kept.ids + held.ids) == clients.ids
    assert all(
        np.array_equal(part.indices(one), clients.indices(one)) for part in (kept, held) for one in part
    )
    assert held.ids[0] not in kept
    assert clients.hold_out(0.25)[1] == held != clients.hold_out(3, seed=1)[1]
    with pytest.raises(ValueError, match="12 of 12"):
        clients.hold_out(12)


def test_the_same_split_over_another_view(clients):
    view = clients.over(clients.dataset.with_column("double", np.arange(2000) * 2))[4]
    assert np.array_equal(view.column("double"), clients.indices(4) * 2)
    with pytest.raises(ValueError, match="2,000 rows, but this data set has 10"):
        clients.over(labelled(10))


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("fraction", [0, 0.25, 1])
def test_a_stratified_split_takes_each_class_s_share(shuffle, fraction):
    clients = partition.dirichlet(labelled(), 60, 0.05, min_size=0)
    training, validation = clients.split(fraction, stratify=True, shuffle=shuffle)
    assert np.array_equal(validation.sizes, clients.split(fraction)[1].sizes) and (clients.sizes == 0).any()
    assert sorted([*training.rows, *validation.rows]) == list(range(2000))
    shares = clients.label_counts() * (validation.sizes / np.maximum(clients.sizes, 1))[:, None]
    assert (np.abs(validation.label_counts() - shares) < 1).all()
    assert validation == clients.split(fraction, stratify="label", shuffle=shuffle)[1]
