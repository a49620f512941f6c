"""Opening files, and reading HDF5 that is compressed."""

import io
import pickle
import tarfile
import time

import numpy as np

import feedline as fl
from benchmarks.inputs import kept, sites_file
from benchmarks.rows import Measure, Row
from benchmarks.suites.federated import large_sites


def gzip_sites_file():
    """The `sites` data in the chunks that h5py picks when asked for gzip."""

    def make(path):
        import h5py

        with h5py.File(sites_file()) as plain, h5py.File(path, "w") as file:
            for site in plain["examples"].values():
                for array in site.values():
                    file.create_dataset(array.name, data=array[:], compression="gzip")

    return kept("sites-gzip.h5", make)


def many_clients_file():
    """20,000 clients with five 28x28 images each."""

    def make(path):
        import h5py

        random = np.random.default_rng(0)
        with h5py.File(path, "w") as file:
            for client in range(20_000):
                group = file.create_group(f"examples/{client}")
                group["pixels"] = random.integers(256, size=(5, 28, 28), dtype=np.uint8)
                group["label"] = random.integers(62, size=5, dtype=np.int32)

    return kept("many-clients.h5", make)


def cifar_tarball():
    """Random images in the layout and size of cifar-10-python.tar.gz."""

    def make(path):
        random = np.random.default_rng(0)
        with tarfile.open(path, "w:gz", compresslevel=1) as archive:
            for name in [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]:
                pixels = random.integers(128, size=(10_000, 3072), dtype=np.uint8)
                content = pickle.dumps({"data": pixels, "labels": random.integers(10, size=10_000).tolist()})
                member = tarfile.TarInfo(f"cifar-10-batches-py/{name}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))

    return kept("cifar-10-python.tar.gz", make)


def opening(reader, path):
    """Seconds to open a file with an empty cache, its library's import included, and to open it again."""
    read, times = getattr(fl.read, reader), {}
    for name in ("first", "again"):
        start = time.perf_counter()
        read(path)
        times[name] = time.perf_counter() - start
    return times


_CLIENTS = Measure(opening, ["hdf5", many_clients_file])
_TARBALL = Measure(opening, ["cifar", cifar_tarball])

ROWS = [
    Row(
        "sites-gzip",
        Measure(large_sites, [gzip_sites_file]),
        [Measure(large_sites, [sites_file], name="contiguous")],
        0.5,
        note="after it is decoded once; beside Feedline on the same data stored contiguously",
    ),
    Row("hdf5-open", _CLIENTS["first"], target=2, unit="s", note="20,000 clients, empty cache"),
    Row("hdf5-reopen", _CLIENTS["again"], target=0.1, unit="s", note="20,000 clients"),
    Row("cifar-open", _TARBALL["first"], unit="s", note="the tarball, both splits, empty cache"),
    Row("cifar-reopen", _TARBALL["again"], target=0.1, unit="s", note="the tarball"),
]
