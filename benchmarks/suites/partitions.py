"""Partitioning: beside Flower Datasets, and at the size of Stack Overflow's client list."""

import os
import resource
import time

import numpy as np

import feedline as fl
from benchmarks.rows import Measure, Row

# Rows, classes and clients.
SIZES = {"cifar": (50_000, 10, 100), "imagenet": (1_281_167, 1_000, 1_000)}
MANY_ROWS, MANY_CLIENTS = 10_000_000, 342_477
ALPHA, PER_CLIENT = 0.5, 2


def _labels(rows, classes):
    return np.random.default_rng(0).integers(classes, size=rows)


def _ours(scheme, dataset, clients):
    if scheme == "by_column":
        return fl.partition.by_column(dataset, "label")
    if scheme == "random-holders":
        return fl.partition.classes(dataset, clients, PER_CLIENT, holders="random")
    options = {"iid": [], "classes": [PER_CLIENT], "shards": [PER_CLIENT]}.get(scheme, [ALPHA])
    return getattr(fl.partition, scheme)(dataset, clients, *options)


def _seconds(open_all, size):
    """To make and open every partition, after a small job of the same kind has loaded the code."""
    rows, classes, clients = SIZES[size]
    open_all(_labels(2_000, 10), 10)()
    job = open_all(_labels(rows, classes), clients)
    start = time.perf_counter()
    opened = job()
    seconds = time.perf_counter() - start
    assert opened > 0.8 * rows
    return seconds


def feedline_seconds(scheme, size):
    def open_all(labels, clients):
        dataset = fl.from_arrays(label=labels)
        return lambda: sum(len(view) for view in _ours(scheme, dataset, clients).values())

    return _seconds(open_all, size)


def flower_seconds(scheme, size):
    os.environ.update(FLWR_TELEMETRY_ENABLED="0", HF_HUB_OFFLINE="1")
    import datasets
    from flwr_datasets import partitioner

    kind, options = {
        "dirichlet": (partitioner.DirichletPartitioner, {"alpha": ALPHA, "min_partition_size": 1}),
        "shards": (partitioner.ShardPartitioner, {"num_shards_per_partition": PER_CLIENT}),
        "classes": (partitioner.PathologicalPartitioner, {"num_classes_per_partition": PER_CLIENT}),
        "random-holders": (
            partitioner.PathologicalPartitioner,
            {"num_classes_per_partition": PER_CLIENT, "class_assignment_mode": "first-deterministic"},
        ),
    }[scheme]

    def open_all(labels, clients):
        split = kind(clients, "label", **options)
        split.dataset = datasets.Dataset.from_dict({"label": labels})
        return lambda: sum(len(split.load_partition(client)) for client in range(clients))

    return _seconds(open_all, size)


def many_clients(scheme, classes):
    """The first call in a process, and the peak memory of all of that process."""
    dataset = fl.from_arrays(label=_labels(MANY_ROWS, classes))
    start = time.perf_counter()
    clients = _ours(scheme, dataset, MANY_CLIENTS)
    seconds = time.perf_counter() - start
    assert len(clients) == MANY_CLIENTS and len(clients.rows) == MANY_ROWS
    return {"seconds": seconds, "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024e-9}


def _beside_flower(scheme, size):
    ours = Measure(feedline_seconds, [scheme, size], repeat=2)
    flower = Measure(flower_seconds, [scheme, size], name="flower-datasets", needs=["flwr_datasets"])
    return Row(f"partition-{scheme}-{size}", ours, [flower], 10, unit="s")


def _at_scale(name, scheme, classes):
    measure = Measure(many_clients, [scheme, classes])
    return [
        Row(f"partition-10m-{name}", measure["seconds"], target=5, unit="s"),
        Row(f"partition-10m-{name}-memory", measure["memory"], target=1, unit="GB"),
    ]


ROWS = [
    *(_beside_flower(scheme, "cifar") for scheme in ("dirichlet", "shards", "classes", "random-holders")),
    *(_beside_flower(scheme, "imagenet") for scheme in ("dirichlet", "shards")),
    *_at_scale("natural", "by_column", MANY_CLIENTS),
    *_at_scale("dirichlet", "dirichlet", 10),
    *_at_scale("dirichlet-1000-classes", "dirichlet", 1_000),
]
