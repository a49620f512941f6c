"""`list`, `download`, `prepare`, `bench` and `cache`."""

import time
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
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


def test_prepare_takes_every_split(feedline, pets):
    splits = feedline("prepare pets --json").json["splits"]
    assert [splits[name]["rows"] for name in ("train", "val")] == [8, 4]


def test_bench_counts_samples_and_shares_out_the_time(feedline, pets):
    report = feedline("bench pets --batch-size 8 --seconds 0.05 --no-cache --threads 1 --json").json
    first, later = report["first_epoch"], report["later_epochs"]
    assert (report["threads"], first["samples"], first["complete"]) == (1, 8, True)
    assert later["samples_per_second"] == pytest.approx(later["samples"] / later["seconds"])
    assert sum(first["stages"].values()) == pytest.approx(1) and first["stages"]["decode"] > 0
    assert "Limited by" in feedline("bench pets --seconds 0.01").out


def test_bench_does_not_time_the_compiler(feedline, digits, monkeypatch):
    from numba.core.compiler_lock import global_compiler_lock

    from feedline.columns.dense import DenseColumn

    take, compiled = DenseColumn.take, []

    def take_after_compiling(column, rows):
        if rows.max(initial=0) > 100 and not compiled:
            with global_compiler_lock:
                compiled.append(time.sleep(1))
        return take(column, rows)

    monkeypatch.setattr(DenseColumn, "take", take_after_compiling)
    report = feedline("bench digits --preset none --seconds 0.02 --json").json
    assert compiled and report["first_epoch"]["seconds"] < 1
