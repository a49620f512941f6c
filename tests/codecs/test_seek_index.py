import gc
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import feedline as fl
from feedline.codecs import seek_index
from feedline.columns.encoded import EncodedImages
from tests.support.pictures import (
    InMemory,
    assert_windows_match,
    encoded,
    picture,
    set_variable,
    upright,
    write_folder,
)

pytestmark = pytest.mark.kernels


@pytest.fixture(scope="module")
def files():
    return [encoded(picture(160, 200 + seed, seed), quality=50 + 2 * seed) for seed in range(24)]


@pytest.fixture
def folder(tmp_path, files):
    return write_folder(tmp_path, {f"a/{number:02}.jpg": file for number, file in enumerate(files)})


def images_of(folder):
    gc.collect()  # As in a new process: nothing is left in memory.
    return fl.read.image_folder(folder).source("image").column


def unindexed(column):
    """The rows that would have to be scanned."""
    rows = np.arange(len(column))
    keys = column.blobs.keys(rows)
    return np.flatnonzero(np.isin(keys, list(column.decoder(rows).new_records(column.index, keys)))).tolist()


def segments(cache_folder):
    return sorted(cache_folder.rglob("*.segment"))


def test_it_is_built_by_reading_and_kept_small(folder, files, cache_folder):
    assert len(unindexed(images_of(folder))) == len(files)
    for seed in range(3):
        assert_windows_match(images_of(folder), [upright(file) for file in files], seed=seed)
    assert unindexed(images_of(folder)) == []
    assert 0 < sum(path.stat().st_size for path in segments(cache_folder)) < 0.05 * sum(map(len, files))
    assert len(list(folder.rglob("*"))) == 1 + len(files)


def test_a_file_replaced_under_the_same_size_and_time(folder, files):
    fl.read.image_folder(folder).prepare()
    path, other = folder / "a/23.jpg", encoded(picture(160, 223, 99), quality=95)
    before = path.stat()
    path.write_bytes(other.ljust(before.st_size, b"\0"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert unindexed(images_of(folder)) == [23]
    assert_windows_match(images_of(folder), [upright(file) for file in [*files[:23], other]])
    assert unindexed(images_of(folder)) == []


def test_a_new_file_costs_only_its_own_scan(folder, files):
    fl.read.image_folder(folder).prepare()
    (folder / "a/0.jpg").write_bytes(files[5])
    assert unindexed(images_of(folder)) == [0]


@pytest.mark.parametrize("damage", ["flipped", "cut", "emptied", "noise", "removed"])
def test_a_damaged_index_mends_itself(folder, files, cache_folder, damage):
    fl.read.image_folder(folder).prepare()
    rng = np.random.default_rng(0)
    for path in segments(cache_folder):
        data = np.fromfile(path, np.uint8)
        data[rng.integers(len(data), size=4)] ^= 4
        versions = {"flipped": data.tobytes(), "cut": data[:-13].tobytes(), "noise": rng.bytes(len(data))}
        path.write_bytes(versions.get(damage, b""))
        if damage == "removed":
            path.unlink()
    assert unindexed(images_of(folder))
    for seed in range(3):
        assert_windows_match(images_of(folder), [upright(file) for file in files], seed=seed)
    assert unindexed(images_of(folder)) == []


def test_segments_that_were_wholly_superseded_are_removed(files, cache_folder):
    for version in files[:6]:
        fl.from_arrays(image=EncodedImages(InMemory([version]))).prepare()
    assert len(segments(cache_folder)) == 1


@pytest.mark.parametrize("room", [10**6, 1])
def test_without_a_writable_cache_folder(folder, files, monkeypatch, room):
    monkeypatch.setenv("FEEDLINE_CACHE", str(folder / "a/00.jpg/cache"))
    monkeypatch.setattr(seek_index, "_MOST_UNSAVED", room)
    column, expected = images_of(folder), [upright(file) for file in files]
    assert assert_windows_match(column, expected, range(12)).mean() < 0.6
    later = assert_windows_match(column, expected, range(12, 24))
    assert (later == 1).all() == (room == 1)


def test_prepare_says_when_it_cannot_keep_its_work(folder, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE", str(folder / "a/00.jpg/cache"))
    with pytest.raises(OSError, match="FEEDLINE_CACHE"):
        fl.read.image_folder(folder).prepare()


def test_prepare_covers_a_subset_and_passes_over_other_files(folder):
    write_folder(folder, {"a/x.png": encoded(picture(9, 9), "PNG"), "a/y.jpg": b""})
    fl.read.image_folder(folder).subset(np.arange(2, 26)).prepare()
    assert unindexed(images_of(folder)) == [0, 1]


def test_prepare_on_processes_that_have_another_cache_folder(folder, files, tmp_path_factory):
    elsewhere = ("FEEDLINE_CACHE", str(tmp_path_factory.mktemp("elsewhere")))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), set_variable, elsewhere) as pool:
        fl.read.image_folder(folder).prepare(pool)
        fl.from_arrays(image=EncodedImages(InMemory(files))).prepare(pool)
    assert unindexed(images_of(folder)) == unindexed(EncodedImages(InMemory(files))) == []


def test_writers_that_know_nothing_of_each_other(tmp_path):
    writers = [seek_index.SeekIndex(tmp_path) for _ in range(4)]
    for number, writer in enumerate(writers):
        writer.add({number: bytes([number]) * 16, 99: b"x" * 8})
        writer.save()
    records, known = seek_index.SeekIndex(tmp_path).fetch(np.array([3, 7, 0, 99]), np.array([16, 16, 16, 8]))
    assert known.tolist() == [True, False, True, True]
    assert records.data.tobytes() == b"\3" * 16 + bytes(32) + b"x" * 8


def test_the_newest_record_counts_though_tables_are_merged_only_now_and_then(tmp_path, monkeypatch):
    monkeypatch.setattr(seek_index, "_FEWEST_APART", 0)
    index, expected, rng, most_tables = seek_index.SeekIndex(tmp_path), {}, np.random.default_rng(0), 0
    for turn in range(60):
        records = dict.fromkeys(rng.integers(500, size=8).tolist(), bytes([turn]) * 8)
        expected |= records
        index.add(records)
        index.save()
        most_tables = max(most_tables, len(index._known[1]))
        for reader in (index, seek_index.SeekIndex(tmp_path)):
            found, known = reader.fetch(np.arange(500), np.full(500, 8))
            assert np.flatnonzero(known).tolist() == sorted(expected)
            assert found.data.tobytes() == b"".join(expected.get(key, bytes(8)) for key in range(500))
    assert 1 < most_tables < 5
