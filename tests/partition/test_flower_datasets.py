"""The same statistics as Flower Datasets, for the schemes that both have."""

import os

import numpy as np
import pytest

import feedline as fl
from feedline import partition
from tests.support.splits import assert_same_means, counts_of, labelled, statistics

os.environ.update(FLWR_TELEMETRY_ENABLED="0", HF_HUB_OFFLINE="1")
flower = pytest.importorskip("flwr_datasets.partitioner", reason="needs: pip install flwr-datasets")
datasets = pytest.importorskip("datasets")

COUNT = 20
DATA = labelled(2000, age=np.arange(2000) / 7, client=np.arange(2000) // 50)
DATA = DATA.with_column("decade", np.arange(2000) // 200)
TABLE = datasets.Dataset.from_dict({name: DATA.column(name) for name in (*DATA.columns, "index")})


def opened(partitioner, table=TABLE):
    partitioner.dataset = table
    parts = (partitioner.load_partition(client) for client in range(partitioner.num_partitions))
    return partition.from_indices(DATA, [part.with_format("numpy")[:]["index"] for part in parts])


def assert_agree(ours, theirs, trials=40, column="label", figures=slice(None), slack=0.0):
    sides = [ours, lambda seed: opened(theirs(seed))]
    results = [
        [statistics(counts_of(side(seed), column))[figures] for seed in range(trials)] for side in sides
    ]
    assert_same_means(*results, slack)


@pytest.mark.parametrize("balance", [False, True])
@pytest.mark.parametrize("alpha", [0.3, 1.0, 10.0])
def test_dirichlet(alpha, balance):
    assert_agree(
        lambda seed: partition.dirichlet(DATA, COUNT, alpha, 0, balance=balance, seed=seed),
        lambda seed: flower.DirichletPartitioner(COUNT, "label", alpha, 0, balance, seed=seed),
    )


@pytest.mark.parametrize("alpha", [0.3, 5.0])
def test_dirichlet_per_client(alpha):
    sizes = [50, 150] * 10
    assert_agree(
        lambda seed: partition.dirichlet_per_client(DATA, COUNT, alpha, sizes=sizes, seed=seed),
        lambda seed: flower.InnerDirichletPartitioner(sizes, "label", alpha, seed=seed),
    )


def test_shards():
    assert_agree(
        lambda seed: partition.shards(DATA, COUNT, 2, seed=seed),
        lambda seed: flower.ShardPartitioner(COUNT, "label", 2, seed=seed),
    )


def test_classes():
    """Flower's random mode gives classes unequal numbers of holders. Its other modes, like ours, do not."""
    assert_agree(
        lambda seed: partition.classes(DATA, COUNT, 2, seed=seed),
        lambda seed: flower.PathologicalPartitioner(COUNT, "label", 2, "deterministic", seed=seed),
        trials=3,
    )
    assert_agree(
        lambda seed: partition.classes(DATA, COUNT, 4, seed=seed),
        lambda seed: flower.PathologicalPartitioner(COUNT, "label", 4, "random", seed=seed),
        figures=slice(None, None, 2),
        slack=0.01,
    )


def test_iid():
    theirs = (opened(flower.IidPartitioner(COUNT), TABLE.shuffle(seed)) for seed in range(30))
    ours = (partition.iid(DATA, COUNT, seed=seed) for seed in range(30))
    assert_same_means(*([statistics(counts_of(split)) for split in side] for side in (ours, theirs)))


@pytest.mark.parametrize("strictness", [0.3, 0.8, 1.0])
def test_continuous(strictness):
    assert_agree(
        lambda seed: partition.continuous(DATA, COUNT, by="age", strictness=strictness, seed=seed),
        lambda seed: flower.ContinuousPartitioner(COUNT, "age", strictness, seed=seed),
        trials=20,
        column="decade",
    )


@pytest.mark.parametrize("law", ["linear", "square", "exponential"])
def test_sizes(law):
    theirs = opened(getattr(flower, f"{law.title()}Partitioner")(6)).sizes
    ours = partition.iid(DATA, 6, sizes=getattr(partition.sizes, law)(6)).sizes
    # Flower rounds down, and gives what is left to the last client.
    assert set((ours - theirs)[:-1]) <= {0, 1}


def test_natural_ids_and_silos():
    assert opened(flower.NaturalIdPartitioner("client")) == partition.by_column(DATA)
    assert opened(flower.GroupedNaturalIdPartitioner("client", 8, sort_unique_ids=True)) == partition.silos(
        DATA, 5
    )


def test_vertical():
    theirs = flower.VerticalEvenPartitioner(2, "label", "add_to_first", shuffle=False)
    theirs.dataset = TABLE
    ours = partition.vertical(fl.from_arrays(**TABLE.to_dict()), 2)
    assert [theirs.load_partition(party).column_names for party in ours] == [
        [*one.columns] for one in ours.values()
    ]
