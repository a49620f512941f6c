"""The readers over S3 and HTTP, with a server that fails."""

import collections
import itertools
import logging
import multiprocessing
import pickle
import threading
import time
import traceback

import numpy as np
import pytest

import feedline as fl
from feedline.io import cache
from feedline.io.cache import space
from tests.support.servers import CHUNK, KEY, SECRET, TOKEN
from tests.support.shards import assert_holds, picture, png, samples, write_parquet, write_shards, write_tar


def stored_pieces():
    return list((space.home() / space.PIECES).glob("*"))


def tar_shards(store):
    write_shards(store.folder)
    store.publish()
    return lambda named="shard-{00..02}.tar": fl.read.webdataset(
        f"{store.url}/{named}", storage_options=store.options
    )


def parquet_shards(store):
    for shard, compression in enumerate(["none", "snappy", "zstd"]):
        numbers = range(40 * shard, 40 * shard + 40)
        write_parquet(store.folder / f"shard-{shard:02}.parquet", numbers, compression=compression)
    store.publish()
    return lambda: fl.read.parquet(f"{store.url}/shard-{{00..02}}.parquet", storage_options=store.options)


either_format = pytest.mark.parametrize("shards", [tar_shards, parquet_shards])


@either_format
def test_a_second_run_downloads_no_images(store, shards):
    open_dataset = shards(store)
    assert_holds(open_dataset(), range(120))
    store.server.requests.clear()
    assert_holds(pickle.loads(pickle.dumps(open_dataset())), range(120))
    assert store.server.downloads() == []


@pytest.mark.parametrize("named", ["", "*.tar", "**/shard-*.tar"])
def test_folders_and_wildcards(store, named):
    (store.folder / "notes.txt").write_text("not a shard")
    assert_holds(tar_shards(store)(named), range(120))


def test_settings_from_the_environment_and_compressed_shards(s3):
    write_tar(s3.folder / "a.tgz", samples(range(30)), "w:gz")
    s3.publish()
    assert_holds(fl.read.webdataset(f"{s3.url}/a.tgz"), range(30))


@either_format
@pytest.mark.parametrize("limit", ["0", "1"])
def test_failed_and_cut_responses_are_retried(store, shards, limit, monkeypatch):
    monkeypatch.setenv(cache.LIMIT_VARIABLE, limit)
    open_dataset = shards(store)
    plans = collections.defaultdict(lambda: iter([500, "cut", 503]))
    store.server.fault = lambda r: next(plans[r.method, r.path, r.headers.get("Range")], None)
    assert_holds(open_dataset(), range(120))
    assert len(plans) > 10


def test_retries_are_bounded(store, monkeypatch):
    monkeypatch.setenv(cache.LIMIT_VARIABLE, "0")
    write_tar(store.folder / "a.tar", samples(range(2)))
    store.publish()
    store.server.fault = lambda request: 500
    with pytest.raises(ConnectionError, match=r"a\.tar could not be read in 7 attempts"):
        fl.read.webdataset(f"{store.url}/a.tar", storage_options=store.options)
    assert 7 <= len(store.server.requests) <= 14


def test_missing_and_refused_files_fail_at_once(store):
    with pytest.raises(FileNotFoundError, match=r"/a\.tar does not exist"):
        fl.read.webdataset(f"{store.url}/a.tar", storage_options=store.options)
    store.server.fault = lambda request: 403
    with pytest.raises(PermissionError, match="check the credentials"):
        fl.read.webdataset(f"{store.url}/a.tar", storage_options=store.options)
    assert len(store.server.requests) <= 6


@either_format
def test_the_cache_keeps_to_its_limit(s3, shards, monkeypatch):
    monkeypatch.setenv(cache.LIMIT_VARIABLE, str(4 * CHUNK / 1e9))
    assert_holds(shards(s3)(), range(120))
    assert 0 < sum(file.stat().st_size for file in stored_pieces()) <= 4 * CHUNK


def test_a_damaged_cache_mends_itself(s3):
    dataset = tar_shards(s3)()
    damage = itertools.cycle(
        [lambda data: data[:100], lambda data: bytes(len(data)), lambda data: data[::-1]]
    )
    for file in stored_pieces():
        file.write_bytes(next(damage)(file.read_bytes()))
    assert_holds(dataset, range(120))


def test_no_cache_folder_is_needed(s3, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / "file" / "cache"))
    assert_holds(tar_shards(s3)(), range(120))


def test_one_row_of_a_set_too_large_to_cache_costs_only_its_own_bytes(s3, cache_folder, monkeypatch):
    open_dataset = tar_shards(s3)
    open_dataset()
    for file in stored_pieces():
        file.unlink()
    monkeypatch.setenv(cache.LIMIT_VARIABLE, str(CHUNK / 1e9))
    dataset = open_dataset()
    dataset[0]  # The first read also looks at a few files, to learn their depth.
    s3.server.requests.clear()
    np.testing.assert_array_equal(dataset[50].image, picture(50))
    assert [size for _, size in s3.server.downloads()] == [len(png(50))]


def test_expected_rows_are_fetched_together_without_waiting(web):
    dataset = tar_shards(web)()
    for file in stored_pieces():
        file.unlink()
    arrived, release = threading.Semaphore(0), threading.Event()
    web.server.fault = lambda request: arrived.release() or (release.wait(30) and None)
    dataset.source("image").column.prefetch(np.arange(120))
    assert all(arrived.acquire(timeout=30) for _ in range(12))
    release.set()
    assert_holds(dataset, range(120))


def test_a_replaced_object_is_never_mixed_with_the_old_one(store):
    open_dataset = tar_shards(store)
    dataset = open_dataset()
    for file in stored_pieces():
        file.unlink()
    time.sleep(0.01)
    write_tar(store.folder / "shard-01.tar", samples(range(200, 240)))
    store.publish()
    with pytest.raises(OSError, match=r"shard-01\.tar has changed"):
        dataset[50]
    assert_holds(open_dataset(), [*range(40), *range(200, 240), *range(80, 120)])


@either_format
def test_a_web_server_that_ignores_ranges(web, shards):
    web.server.fault = lambda request: "whole"
    assert_holds(shards(web)(), range(120))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_makes_its_own_connections(store):
    dataset = tar_shards(store)()
    for file in stored_pieces():
        file.unlink()
    child = multiprocessing.get_context("fork").Process(target=assert_holds, args=(dataset, range(120)))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_credentials_reach_no_log_error_or_cache(s3, web, caplog, cache_folder):
    caplog.set_level(logging.DEBUG)
    password, signature, bearer = "pass-w0rd", "f00dfacef00d", "bearer-t0ken"
    signed = web.url.replace("://", f"://someone:{password}@") + f"/shard-00.tar?X-Amz-Signature={signature}"
    calls = [
        (f"{s3.url}/shard-00.tar", s3.options),
        (signed, None),
        (f"{web.url}/shard-00.tar", {"headers": {"Authorization": f"Bearer {bearer}"}}),
    ]
    tar_shards(s3), tar_shards(web)
    seen = []
    for url, options in calls:
        dataset = fl.read.webdataset(url, storage_options=options)
        assert_holds(dataset, range(40))
        column = dataset.source("image").column
        seen += [column.describe(0), repr(column.origin[0].arguments)]
    calls.append((s3.url.replace("://", f"://{KEY}:{SECRET}@") + "/shard-01.tar", s3.options))
    for status, (url, options) in itertools.product([403, 500], calls):
        s3.server.fault = web.server.fault = lambda request, status=status: (
            status * (request.method == "GET") or None
        )
        with pytest.raises(OSError, match="shard-01") as caught:
            fl.read.webdataset(url.replace("shard-00", "shard-01"), storage_options=options)
        assert caught.value.__context__ is None
        seen += traceback.format_exception_only(caught.value)
    assert any(record.name.startswith("botocore") for record in caplog.records)
    seen += [caplog.text, *map(str, cache_folder.rglob("*"))]
    seen += [file.read_bytes().decode("latin1") for file in cache_folder.rglob("*") if file.is_file()]
    for secret in (KEY, SECRET, TOKEN, password, signature, bearer):
        assert not [line for text in seen for line in text.splitlines() if secret in line]


def test_a_fresh_signature_finds_the_same_cache_but_another_query_does_not(web):
    open_dataset = tar_shards(web)
    open_dataset("shard-00.tar?id=1&X-Amz-Signature=aaaa")
    web.server.requests.clear()
    assert_holds(open_dataset("shard-00.tar?id=1&X-Amz-Signature=bbbb"), range(40))
    assert not web.server.downloads()
    open_dataset("shard-00.tar?id=2&X-Amz-Signature=bbbb")
    assert web.server.downloads()


@either_format
@pytest.mark.parametrize("shuffle", [True, "blocks"])
def test_a_loader_gives_the_same_batches_as_from_a_local_copy(s3, shards, shuffle, monkeypatch):
    from feedline import transforms as T

    monkeypatch.setenv(cache.LIMIT_VARIABLE, str(4 * CHUNK / 1e9))
    remote = shards(s3)()
    local = (fl.read.webdataset if shards is tar_shards else fl.read.parquet)(s3.folder)
    count = itertools.count()
    s3.server.fault = lambda request: {0: 503, 5: "cut"}.get(next(count) % 10)
    options = {"shuffle": shuffle, "seed": 0, "transform": [T.RandomCrop(16)], "columns": ["image", "index"]}
    ours, theirs = (list(fl.Loader(dataset, 16, **options)) for dataset in (remote, local))
    assert sorted(np.concatenate([batch.index for batch in ours])) == list(range(120))
    np.testing.assert_equal(ours, theirs)


def test_an_outage_is_not_skipped_as_bad_rows(web):
    dataset = tar_shards(web)()
    for file in stored_pieces():
        file.unlink()
    web.server.fault = lambda request: 503
    with pytest.raises(ConnectionError, match="shard-00"):
        list(fl.Loader(dataset, 16, on_error="skip"))


@either_format
def test_an_excerpt_for_another_machine_touches_only_its_own_shards(store, shards, tmp_path, monkeypatch):
    rows = np.array([45, 119, 41, 80])
    pickled = pickle.dumps(shards(store)().source("image").column.blobs.excerpt(rows))
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / "elsewhere"))
    store.server.requests.clear()
    excerpt = pickle.loads(pickled)
    files = excerpt.read(np.arange(4))
    assert [files[place].tobytes() for place in range(4)] == [png(row) for row in rows]
    assert "shard-02" in excerpt.describe(1)
    assert not [request for request in store.server.requests if "shard-00" in request.path]
