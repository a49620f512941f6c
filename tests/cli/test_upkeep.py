"""`list`, `download`, `prepare`, `bench` and `cache`."""

from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

import feedline as fl
from tests.support.formats import cifar_files, write_folder, write_tarball
from tests.support.mirror import idx_bytes, serving, unchecked


def test_list(feedline):
    entries = {entry["name"]: entry for entry in feedline("list --json").json}
    assert list(entries) == [entry.name for entry in fl.catalog.entries()]
    assert (entries["cifar100"]["classes"], entries["imagenet"]["downloadable"]) == (100, False)
    assert [line.split()[0] for line in feedline("list").out.splitlines()] == ["Name", *entries]


def test_download_then_use_by_name(feedline, monkeypatch):
    # The made-up files cannot have the real checksums.
    entry, download = unchecked("kmnist"), fl.catalog.download
    monkeypatch.setattr(fl.catalog, "download", lambda _, *rest, **options: download(entry, *rest, **options))
    with serving() as server:
        server.files["t10k-images-idx3-ubyte.gz"] = idx_bytes(np.zeros((3, 28, 28)))
        server.files["t10k-labels-idx1-ubyte.gz"] = idx_bytes([0, 1, 1])
        failed = feedline("download kmnist --root data --split test --mirror", server.url("gone"))
        assert failed.code == 3 and failed.err.splitlines()[-1].startswith("error: ")
        fetched = feedline("download kmnist --root data --split test --json --mirror", server.url()).json
    assert {
        Path(file["path"]).name: Path(file["path"]).read_bytes() for file in fetched["files"]
    } == server.files
    report = feedline("inspect kmnist --root data --split test --no-download --json").json
    assert report["classes"][1] == {"name": "ki", "rows": 2}


def test_prepare_indexes_every_split_once(feedline, pets):
    splits = feedline("prepare pets --json").json["splits"]
    assert [splits[name]["rows"] for name in ("train", "val")] == [8, 4]
    assert splits["train"]["index_bytes"] > splits["val"]["index_bytes"] > 0
    assert (
        feedline("prepare pets --json").json["splits"]["train"]["index_bytes"]
        == splits["train"]["index_bytes"]
    )


def test_bench_counts_samples_and_shares_out_the_time(feedline, pets):
    report = feedline("bench pets --batch-size 8 --seconds 0.05 --no-cache --threads 1 --json").json
    first, later = report["first_epoch"], report["later_epochs"]
    assert (report["threads"], first["samples"], first["complete"]) == (1, 8, True)
    assert later["samples_per_second"] == pytest.approx(later["samples"] / later["seconds"])
    assert sum(first["stages"].values()) == pytest.approx(1) and first["stages"]["decode"] > 0
    assert "Limited by" in feedline("bench pets --seconds 0.01").out


def test_clear_removes_what_was_built_and_nothing_else(feedline, pets, tmp_path, cache_folder):
    write_tarball(tmp_path / "cifar.tar.gz", cifar_files()[0])
    feedline("prepare pets"), feedline("prepare cifar.tar.gz")
    names = ["notes.txt", "datasets/mnist/file", f"cifar/{'a' * 32}/thesis", f"seek/{'b' * 32}/0"]
    write_folder(cache_folder, dict.fromkeys(names, b"keep"))
    shown = feedline("cache --json").json
    assert {"cifar", "seek"} <= set(shown["rebuildable"]) and shown["downloads"] == {"datasets": 4}
    planned = feedline("cache clear --dry-run --json").json
    assert feedline("cache show --json").json == shown
    assert feedline("cache clear --json").json == planned | {"dry_run": False}
    assert planned["bytes"] == sum(kind["bytes"] for kind in shown["rebuildable"].values())
    left = [path for path in cache_folder.rglob("*") if path.is_file() and path.stat().st_size]
    assert sorted(left) == sorted(cache_folder / name for name in names)
    assert feedline("inspect cifar.tar.gz --json").json["rows"] == 20


def test_clear_leaves_an_entry_that_is_being_written(feedline, tmp_path, cache_folder):
    fl.read.cifar(write_tarball(tmp_path / "cifar.tar", cifar_files()[0]))
    [manifest] = cache_folder.glob("cifar/*/manifest")
    with FileLock(manifest.parent.with_suffix(".lock")):
        assert feedline("cache clear --json").json["in_use"] == [str(manifest.parent)]
    assert manifest.exists()
