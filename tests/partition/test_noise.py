import numpy as np
import pytest
from scipy import stats

import feedline as fl
from feedline import partition
from tests.support.splits import labelled

pytestmark = pytest.mark.kernels


def wrong_counts(noisy, clean):
    return [(noisy[one].column("label") != clean[one].column("label")).sum() for one in clean]


@pytest.mark.parametrize(
    "rate", [lambda client: client / 4, [0, 0.25, 0.5, 0.75, 1], {1: 0.25, 2: 0.5, 3: 0.75, "4": 1}]
)
@pytest.mark.parametrize("scheme", [partition.iid, lambda data, count: partition.classes(data, count, 2)])
def test_noise_that_grows_with_the_clients_number_combines_with_any_split(rate, scheme):
    clients = scheme(labelled(), 5)
    noisy = clients.with_label_noise(rate)
    assert wrong_counts(noisy, clients) == [0, 100, 200, 300, 400]
    assert np.array_equal(clients.dataset.column("label"), labelled().column("label"))


def test_wrong_labels_are_uniform_or_the_next_class():
    clients = partition.iid(labelled(20_000), 4)
    true = clients.dataset.column("label")
    steps = (clients.with_label_noise(1).dataset.column("label") - true) % 10
    assert stats.chisquare(np.bincount(steps)[1:]).pvalue > 0.001
    assert np.array_equal(clients.with_label_noise(1, kind="next").dataset.column("label"), (true + 1) % 10)


def test_the_rate_holds_for_clients_of_one_row():
    clients = partition.iid(labelled(), 2000)
    assert sum(wrong_counts(clients.with_label_noise(0.3), clients)) == pytest.approx(600, abs=80)


def test_the_seed_decides_and_the_column_keeps_its_type_and_names():
    dataset = labelled(100).with_column("label", np.arange(100, dtype=np.int32) % 2, classes=["no", "yes"])
    first, again, other = (partition.iid(dataset, 2).with_label_noise(0.5, seed=s).dataset for s in (0, 0, 1))
    assert first.column("label").tolist() == again.column("label").tolist() != other.column("label").tolist()
    assert (first.column("label").dtype, first.classes) == (np.int32, ["no", "yes"])


def test_test_sets_follow_the_true_labels_and_other_views_keep_the_noise():
    clients = partition.classes(labelled(), 10, 2)
    noisy = clients.with_label_noise(0.3).with_label_noise(0.2, seed=1)
    assert noisy.matching(labelled(500)) == clients.matching(labelled(500))
    assert np.array_equal(noisy.over(labelled()).dataset.column("label"), noisy.dataset.column("label"))


@pytest.mark.parametrize(
    ("labels", "rate", "message"),
    [
        ([0, 1], 20, "between 0 and 1"),
        ([0, 1], [0.1], "one for each client"),
        ([0, 1], {5: 0.1}, "no client 5"),
        ([0.5, 1.5], 0.1, "needs class ids"),
        ([1, 1], 0.1, "only one class"),
    ],
)
def test_bad_requests(labels, rate, message):
    with pytest.raises((ValueError, KeyError), match=message):
        partition.iid(fl.from_arrays(label=labels), 2).with_label_noise(rate)
