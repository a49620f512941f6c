import time
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import feedline as fl
from feedline import transforms as T
from feedline.engine import sizing, threads
from feedline.native.buffers import BufferPool
from tests.support.loaders import numbered, rows_of


def resident():
    return psutil.Process().memory_info().rss >> 20


@pytest.fixture
def leases(monkeypatch):
    sizes, lease = [], BufferPool.lease
    monkeypatch.setattr(BufferPool, "lease", lambda pool, length: sizes.append(length) or lease(pool, length))
    return sizes


@pytest.mark.parametrize("transform", [None, T.Lambda(lambda image, rng: image)])
def test_large_images_after_thumbnails_do_not_come_all_at_once(monkeypatch, leases, transform):
    monkeypatch.setattr(sizing, "TASK_BYTES", 1 << 20)
    images = [np.zeros((2, 2), np.uint8)] * 300 + [np.ones((250, 500), np.uint8)] * 300
    loader = fl.Loader(fl.from_arrays(image=images, label=np.arange(600)), 1, transform=transform, threads=2)
    rows, ahead = [], []
    for batch in loader:
        rows += batch.label.tolist()
        ahead.append(sum(leases) - max(len(rows) - 300, 0) * 500_000)
    assert rows == list(range(600))
    assert max(ahead) < 50 << 20  # All the large ones take 150 MB.


def test_slow_samples_get_short_runs():
    cost = sizing.Cost(sample_bytes=100, longest_run=512, is_quick=False)
    for _ in range(4):
        cost.record(cost.run_length, cost.run_length * 1e-5, cost.run_length * 100)
    assert cost.run_length == 512
    cost.record(512, 512 * 0.02, 512 << 20)
    assert (cost.run_length, cost.sample_bytes) == (5, 1 << 20)


@pytest.mark.parametrize(
    ("gigabytes", "most_ahead", "is_shared"), [(256, 3 << 30, False), (4, 1 << 30, True)]
)
def test_many_threads_keep_whole_batches_where_there_is_room(monkeypatch, gigabytes, most_ahead, is_shared):
    monkeypatch.setattr(sizing, "available_memory", lambda: gigabytes << 30)
    monkeypatch.setattr(sizing, "_prefetch_bytes", sizing._prefetch_bytes.__wrapped__)
    cost = sizing.Cost(sample_bytes=3 * 224 * 224 * 4, longest_run=512, is_quick=True)
    size = sizing.job_size(cost, SimpleNamespace(batch_shape=(128,), steps=10_000), threads=32, readers=1)
    assert size.ahead * size.tasks > 32
    assert size.ahead * size.batches * 128 * cost.sample_bytes <= most_ahead
    assert (size.tasks > 1) == is_shared


@pytest.mark.parametrize(("threads", "tasks"), [(1, 1), (2, 2), (8, 1)])
def test_few_threads_share_a_large_and_slow_batch(threads, tasks):
    cost = sizing.Cost(sample_bytes=3 * 224 * 224 * 4, longest_run=512, is_quick=True)
    cost.record(200, 0.1, 200 * cost.sample_bytes)
    size = sizing.job_size(cost, SimpleNamespace(batch_shape=(128,), steps=10_000), threads, readers=1)
    assert size.tasks == tasks
    assert size.ahead * size.tasks <= 2 * threads


@pytest.mark.parametrize("how", ["closed", "idle"])
def test_loaders_give_their_memory_back(monkeypatch, how):
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 0.05 if how == "idle" else 60)
    monkeypatch.setattr("feedline.engine.prefetch._IDLE_SECONDS", 0.05 if how == "idle" else 60)
    dataset = numbered(40, 16)
    loaders = [fl.Loader(dataset, 8, transform=T.Resize(256), threads=6) for _ in range(10)]
    list(fl.Loader(dataset, 40, transform=T.Resize(20), threads=0))
    before = resident()
    for loader in loaders:
        assert len(rows_of(loader)) == 40
    assert resident() - before < 160  # An epoch is 30 MB, and the last two loaders hold their next.
    for loader in loaders if how == "closed" else ():
        loader.close()
    deadline = time.monotonic() + 10
    while resident() - before > 25 and time.monotonic() < deadline:
        time.sleep(0.05)
    assert resident() - before <= 25


def test_a_buffer_is_leased_again_only_when_its_last_view_has_gone():
    pool = BufferPool()
    first = pool.lease(1 << 20)
    address, view = first.ctypes.data, np.ndarray((4, 4), np.float32, first)[1:].T
    del first
    assert pool.lease(1 << 20).ctypes.data != address
    held = pool.lease(1 << 20)
    del view
    assert pool.lease(1 << 20).ctypes.data == address != held.ctypes.data


@pytest.mark.parametrize("reader", ["loader", "rounds"])
def test_edits_between_epochs_are_all_seen(reader):
    images, labels = np.zeros((4000, 8, 8), np.uint8), np.zeros(4000, np.int64)
    dataset = fl.from_arrays(image=images, label=labels)
    loader = fl.Loader(dataset, 50, shuffle=True, dtype="uint8")
    rounds = fl.Rounds(fl.partition.iid(dataset, 2), per_round=1, batch_size=50, dtype="uint8")
    for epoch in range(3):
        batches = list(loader if reader == "loader" else next(iter(rounds[epoch].values())))
        assert all((batch.image == epoch).all() and (batch.label == epoch).all() for batch in batches)
        time.sleep(0.05)
        images[:], labels[:] = epoch + 1, epoch + 1
