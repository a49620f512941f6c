"""What every scheme promises."""

import hashlib

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline import partition
from feedline.partition import sizes
from tests.support.splits import assert_loses_nothing, labelled

pytestmark = pytest.mark.kernels


def _shares(dataset, clients, seed):
    cells = np.arange(clients * (dataset.column("label").max() + 1)).reshape(clients, -1)
    return partition.matrix(dataset, 0.5 + cells * 7 % 5, min_size=1, seed=seed)


def _sized(law):
    return lambda dataset, clients, seed: partition.iid(dataset, clients, sizes=law(clients), seed=seed)


SCHEMES = {
    "iid": lambda data, n, seed: partition.iid(data, n, seed=seed),
    "group": lambda data, n, seed: partition.iid(data, n, group="client", seed=seed),
    "classes": lambda data, n, seed: partition.classes(data, n, 2, seed=seed),
    "sized classes": lambda data, n, seed: partition.classes(data, n, 2, sizes=sizes.square(n), seed=seed),
    "shards": lambda data, n, seed: partition.shards(data, n, 2, seed=seed),
    "dirichlet": lambda data, n, seed: partition.dirichlet(data, n, 0.5, seed=seed),
    "tiny alpha": lambda data, n, seed: partition.dirichlet(data, n, 1e-9, min_size=2, seed=seed),
    "huge alpha": lambda data, n, seed: partition.dirichlet(data, n, 1e9, seed=seed),
    "balanced": lambda data, n, seed: partition.dirichlet(data, n, 0.1, balance=True, seed=seed),
    "per client": lambda data, n, seed: partition.dirichlet_per_client(data, n, 0.3, seed=seed),
    "sized per client": lambda data, n, seed: partition.dirichlet_per_client(
        data, n, 1e-9, sizes=sizes.lognormal(n, 2), seed=seed
    ),
    "two level": lambda data, n, seed: partition.dirichlet_two_level(data, n, seed=seed),
    "matrix": _shares,
    "continuous": lambda data, n, seed: partition.continuous(data, n, by="age", strictness=0.7, seed=seed),
    "sorted": lambda data, n, seed: partition.continuous(data, n, by="age", seed=seed),
    "linear": _sized(sizes.linear),
    "square": _sized(sizes.square),
    "exponential": _sized(sizes.exponential),
    "power law": _sized(lambda n: sizes.power_law(n, 1.5)),
    "lognormal": _sized(lambda n: sizes.lognormal(n, 1.0)),
    "dirichlet sizes": _sized(lambda n: sizes.dirichlet(n, 0.01)),
    "natural": lambda data, n, seed: partition.by_column(
        data.with_column("id", data.column("client") % n), "id"
    ),
    "silos": lambda data, n, seed: partition.silos(data, n),
}
PINNED = {
    "iid": "52554739",
    "group": "3bbe536c",
    "classes": "3a42d41d",
    "sized classes": "2c5465f6",
    "shards": "b4856215",
    "dirichlet": "4f73af27",
    "tiny alpha": "e399e731",
    "huge alpha": "b33ea364",
    "balanced": "a0ccebd2",
    "per client": "2a6c23d7",
    "sized per client": "2cfc932f",
    "two level": "4d938f51",
    "matrix": "c9683c71",
    "continuous": "4380cdb5",
    "sorted": "0755501b",
    "linear": "86e36cc0",
    "square": "a9815453",
    "exponential": "6a678e47",
    "power law": "057cef3c",
    "lognormal": "fb8e3786",
    "dirichlet sizes": "5b7e2376",
    "natural": "5cc2e48f",
    "silos": "d9b5cce5",
}
UNSEEDED = {"natural", "silos"}


def complete(dataset):
    rows = np.arange(len(dataset))
    extra = {"coarse_label": dataset.column("label") // 3, "client": rows // 2, "age": rows * 37 % 101 / 8}
    return fl.from_arrays(label=dataset.column("label"), **extra)


@pytest.mark.parametrize("name", SCHEMES)
@settings(max_examples=60)
@given(
    class_sizes=st.lists(st.integers(0, 3) | st.integers(0, 150), min_size=1, max_size=12),
    count=st.integers(1, 40),
    seed=st.integers(0, 2**70),
)
def test_disjoint_complete_and_repeatable(name, class_sizes, count, seed):
    labels = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(class_sizes)), class_sizes))
    assume(len(labels) >= 4)
    dataset, count = complete(fl.from_arrays(label=labels)), min(count, len(labels) // 2)
    if (
        "classes" in name
        and not np.count_nonzero(class_sizes) <= 2 * count <= np.minimum(class_sizes, count).sum()
    ):
        with pytest.raises(ValueError, match="classes"):
            SCHEMES[name](dataset, count, seed)
        return
    clients = SCHEMES[name](dataset, count, seed)
    assert clients.ids == list(range(count))
    assert clients.sizes.min() >= (2 if name == "tiny alpha" else 1)
    assert_loses_nothing(clients)
    assert SCHEMES[name](dataset, count, seed) == clients
    if "classes" in name:
        assert {len(set(view.column("label"))) for view in clients.values()} == {2}


@pytest.mark.parametrize("name", sorted(SCHEMES.keys() - UNSEEDED))
def test_the_seed_matters(name):
    dataset = complete(labelled(1002))
    assert SCHEMES[name](dataset, 20, 0) != SCHEMES[name](dataset, 20, 1)


@pytest.mark.parametrize("name", SCHEMES)
def test_splits_are_pinned(name):
    """A published seed must give the same split for ever."""
    clients = SCHEMES[name](complete(labelled(1002)), 20, 7)
    content = np.concatenate([clients.rows, clients.offsets]).astype("<i8").tobytes()
    assert hashlib.sha256(content).hexdigest()[:8] == PINNED[name]


@pytest.mark.parametrize("name", sorted(SCHEMES.keys() - {"natural"}))
def test_more_clients_than_rows_is_refused(name):
    with pytest.raises(ValueError, match=r"11 clients .* has 10"):
        SCHEMES[name](complete(labelled(10)), 11, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: partition.iid(data, 0), "num_clients must be at least 1"),
        (lambda data: partition.iid(data, 2.5), "num_clients must be a whole number"),
        (lambda data: partition.iid(data, 10**12, min_size=0), "at most"),
        (lambda data: partition.iid(data, 2, seed=None), "seed must be a whole number"),
        (lambda data: partition.iid(data.column("label"), 2), "from_arrays"),
        (lambda data: partition.iid(data.subset([]), 2), "no rows"),
        (lambda data: partition.iid(data, 11, group="label"), "10 groups, too few"),
        (lambda data: partition.iid(data, 2, sizes=[1, 2]), "add up to 3, but there are 100 rows"),
        (lambda data: partition.iid(data, 2, sizes=[1.0]), "one for each client"),
        (lambda data: partition.iid(data, 2, sizes=[1.0, np.nan]), "finite"),
        (lambda data: partition.iid(data, 2, sizes=[0.0, 0.0]), "all zero"),
        (lambda data: partition.iid(data, 2, sizes="linear"), r"sizes.linear\(2\)"),
        (lambda data: partition.dirichlet(data, 5, 0), "alpha must lie between"),
        (lambda data: partition.dirichlet(data, 5, np.nan), "alpha must lie between"),
        (lambda data: partition.dirichlet(data, 2, [1, 0]), "alpha must lie between"),
        (
            lambda data: partition.dirichlet(data, 5, 1, min_size=21),
            "need 105 rows, but the data set has 100",
        ),
        (lambda data: partition.dirichlet(data, 5, 1, by="lable"), "Did you mean 'label'"),
        (lambda data: partition.dirichlet(data, 5, 1, by="age"), "continuous"),
        (
            lambda data: partition.dirichlet(data.with_column("label", np.eye(100) / 2), 5, 1),
            "zeros and ones",
        ),
        (lambda data: partition.shards(data.with_column("label", [np.nan] * 100), 5, 1), "nan in row 0"),
        (lambda data: partition.classes(data, 5, 11), "only 10 classes"),
        (lambda data: partition.classes(data, 4, 2), "per_client must be at least 3"),
        (lambda data: partition.continuous(data, 5, strictness=2), "strictness"),
        (lambda data: partition.continuous(data.with_column("label", [1.5] * 100), 5), "1.5 in every row"),
        (lambda data: partition.matrix(data, np.ones((2, 9))), r"shape \(2, 10\)"),
        (lambda data: partition.matrix(data, np.ones((2, 10), int)), "2 of the 10 rows of class 0"),
        (lambda data: partition.matrix(data, np.eye(9, 10)), "0 of the 10 rows of class 9"),
    ],
)
def test_an_impossible_request_says_why(call, message):
    with pytest.raises((ValueError, TypeError, KeyError), match=message):
        call(complete(labelled(100)))


@pytest.mark.parametrize(
    "recode",
    [
        lambda labels: labels.astype(np.uint8),
        lambda labels: labels.astype(">i4")[:, None],
        lambda labels: labels.astype(np.float32),
        lambda labels: labels * 10**12 - 5,
        lambda labels: [f"class {label}" for label in labels],
        lambda labels: labels.astype("S"),
    ],
)
def test_the_spelling_of_labels_does_not_change_the_split(recode):
    dataset = labelled()
    other = fl.from_arrays(label=recode(dataset.column("label")))
    assert partition.dirichlet(other, 10, 0.5) == partition.dirichlet(dataset, 10, 0.5)
