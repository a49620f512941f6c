"""Federated rounds: many small clients in memory, and a few large sites in HDF5."""

import itertools

import feedline as fl
from benchmarks import ours
from benchmarks.inputs import sites_file
from benchmarks.peers import peers_for
from benchmarks.rows import Measure, Row
from benchmarks.workloads import (
    CLIENT_BATCH,
    CLIENTS,
    CLIENTS_A_ROUND,
    IN_MEMORY,
    SITE_BATCH,
    count,
    steady_rate,
)


def _rate(clients, **options):
    rounds, numbers = fl.Rounds(clients, seed=0, framework="torch", **options), itertools.count()
    return steady_rate(lambda: sum(count(batches) for _, batches in rounds[next(numbers)].items()))


def small_clients():
    clients = fl.partition.iid(ours.in_memory(IN_MEMORY["cifar"]), CLIENTS)
    return _rate(clients, per_round=CLIENTS_A_ROUND, batch_size=CLIENT_BATCH, transform=ours.chain("cifar"))


def large_sites(path):
    from feedline import transforms as T

    sites = fl.partition.by_column(fl.read.hdf5(path), "client")
    chain = [T.RandomCrop(224), T.RandomRot90(), T.RandomHorizontalFlip()]
    return _rate(sites, per_round=len(sites.ids), batch_size=SITE_BATCH, transform=chain)


ROWS = [
    Row("rounds", Measure(small_clients), peers_for("rounds"), 40),
    Row("sites", Measure(large_sites, [sites_file]), peers_for("sites", sites_file), 3),
]
