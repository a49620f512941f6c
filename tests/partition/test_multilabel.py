"""Rows with several labels: multi-hot, objects in images, and masks."""

import numpy as np
import pytest

import feedline as fl
from feedline import partition
from tests.support.splits import assert_loses_nothing, labelled

# Class 0 is in most rows, the last is in none, and some rows have no class.
HOT = np.random.default_rng(0).random((1500, 8)) < [0.7, 0.2, 0.15, 0.1, 0.1, 0.05, 0.05, 0]
LISTS = [np.flatnonzero(row) for row in HOT]
FORMS = {
    "bool": lambda: fl.from_arrays(label=HOT),
    "float": lambda: fl.from_arrays(label=np.where(HOT, 1, np.nan).astype(np.float32)),
    "signs": lambda: fl.from_arrays(label=np.where(HOT, 1, -1)),
    "int": lambda: fl.from_arrays(label=HOT.astype(np.uint8)),
    "ragged": lambda: fl.from_arrays(labels=LISTS),
    "padded": lambda: fl.from_arrays(labels=[[*ids, *[-100] * (8 - len(ids))] for ids in LISTS]),
    "mapped": lambda: fl.from_arrays(row=np.arange(1500)).map(lambda row: {"label": HOT[row["row"]] * 1}),
    "joined": lambda: fl.concat([fl.from_arrays(labels=LISTS[:700]), fl.from_arrays(labels=LISTS[700:])]),
}


def rarest_of(row):
    return min(np.flatnonzero(row), key=lambda code: (HOT[:, code].sum(), code), default=-1)


RAREST = np.array([rarest_of(row) for row in HOT])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_split_of_the_rarest_class_and_counts_every_class(form, tmp_path):
    dataset = FORMS[form]()
    clients = partition.dirichlet(dataset, 6, 0.2, seed=3)
    assert clients == partition.dirichlet(fl.from_arrays(label=RAREST), 6, 0.2, seed=3)
    counts = np.array([HOT[clients.indices(client)].sum(axis=0) for client in clients])
    assert np.array_equal(clients.label_counts()[:, :7], counts[:, :7])
    assert clients.labels(2).tolist() == np.flatnonzero(counts[2]).tolist()
    gaps = np.abs(counts - np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum())
    assert clients.summary()["heterogeneity"]["total_variation"] == pytest.approx(
        gaps.sum() / 2 / counts.sum()
    )
    clients.save(tmp_path / "split.npz")
    assert fl.Clients.load(tmp_path / "split.npz", dataset) == clients


def test_multi_hot_counts_have_a_column_for_each_class():
    clients = partition.iid(fl.from_arrays(label=[[1, 0, 1, 0], [1, 1, 0, 0]]), 1)
    assert clients.label_counts().tolist() == [[2, 1, 1, 0]] and len(clients.label_names()) == 4


def test_one_hot_rows_split_as_their_ids_do():
    ids = labelled()
    hot = fl.from_arrays(label=np.eye(10)[ids.column("label")])
    for scheme, amount in [("dirichlet_per_client", 0.3), ("classes", 2), ("shards", 2)]:
        assert getattr(partition, scheme)(hot, 10, amount) == getattr(partition, scheme)(ids, 10, amount)


def test_rows_with_no_class_are_shared_by_all_holders_of_classes():
    clients = partition.classes(FORMS["ragged"](), 7, 2)
    assert_loses_nothing(clients)
    own = [RAREST[clients.indices(client)] for client in clients]
    assert [len(set(codes) - {-1}) for codes in own] == [2] * 7
    assert np.ptp([(codes == -1).sum() for codes in own]) <= 1


def test_a_test_set_is_matched_by_the_rarest_class_in_training():
    clients = partition.classes(FORMS["int"](), 7, 1)
    test = clients.matching(fl.from_arrays(label=HOT[:100]))
    assert_loses_nothing(test)
    for client in clients:
        assert set(RAREST[test.indices(client)]) <= set(RAREST[clients.indices(client)])


def test_a_class_that_only_ever_occurs_beside_a_rarer_one_is_still_matched():
    clients = partition.from_indices(fl.from_arrays(labels=[[0, 1], [0, 2], [3]]), [[0, 1], [2]])
    test = clients.matching(fl.from_arrays(labels=[[0], [3, 3], np.zeros(0, int)]))
    assert 0 in test.indices(0) and 1 in test.indices(1) and test.sizes.sum() == 3
    with pytest.raises(ValueError, match="has 7 in column 'labels'"):
        clients.matching(fl.from_arrays(labels=[[0, 7], [3]]))


def test_masks_hold_the_classes_of_their_pixels():
    masks = np.zeros((40, 4, 4), np.uint8)
    masks[:, 0], masks[:, 1] = 255, 1 + np.arange(40)[:, None] % 4
    clients = partition.classes(fl.from_arrays(image=masks, mask=fl.Masks(list(masks))), 4, 1)
    assert sorted(clients.label_counts().tolist(), reverse=True) == np.c_[[10] * 4, 10 * np.eye(4)].tolist()


def test_the_targets_of_a_language_model_are_not_taken_for_classes():
    tokens = np.arange(60).reshape(10, 6)
    dataset = fl.from_arrays(input_ids=tokens, labels=tokens)
    clients = partition.iid(dataset, 2)
    assert clients.summary()["heterogeneity"] is None and clients.label_counts().sum() == 60
    with pytest.raises(KeyError, match="label"):
        partition.dirichlet(dataset, 2, 0.5)


def test_what_needs_one_label_a_row_says_so():
    with pytest.raises(ValueError, match="several labels a row"):
        partition.matrix(FORMS["int"](), np.ones((2, 8)))
    with pytest.raises(ValueError, match="one value a row"):
        partition.iid(FORMS["int"](), 2).with_label_noise(0.1)


def test_real_detection_data(real_data):
    dataset = fl.read.voc(real_data / "voc" / "bccd")
    clients = partition.dirichlet(dataset, 4, 0.1)
    assert_loses_nothing(clients)
    totals = dict(zip(clients.label_names(), clients.label_counts().sum(axis=0).tolist(), strict=True))
    assert {name: count for name, count in totals.items() if count} == {
        "RBC": 1406,
        "Platelets": 128,
        "WBC": 107,
    }
