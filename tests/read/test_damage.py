"""Damaged files are read or refused by name, within caps. FEEDLINE_FUZZ_ROUNDS makes the run longer."""

import collections
import gzip
import json
import os
import pickle
import struct
import subprocess
import sys
import tarfile
import tracemalloc

import h5py
import numpy as np
import pytest

import feedline as fl
from tests.support.formats import varint, write_leaf, write_tff_sqlite

TERABYTES = 1 << 42


@pytest.mark.kernels
@pytest.mark.parametrize(("module", "formats"), [("mutation", 9), ("shard_mutation", 6)])
def test_mutated_files(tmp_path, module, formats):
    cases = 10 * int(os.environ.get("FEEDLINE_FUZZ_ROUNDS", "6"))
    command = [sys.executable, "-m", f"tests.support.{module}", tmp_path, str(cases)]
    environment = os.environ
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 0, (lines[-1:], done.stderr)
    assert [line for line in lines if line[2] not in ("started", "read", "refused")] == []
    refused = collections.Counter(name for name, _, outcome in lines if outcome == "refused")
    assert len(refused) == formats and min(refused.values()) > cases / 4


def _hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("image", (TERABYTES >> 10, 32, 32), np.uint8, chunks=(1, 32, 32))


def _tarball(path):
    member = tarfile.TarInfo("cifar/data_batch_1")
    member.size = TERABYTES
    path.write_bytes(member.tobuf(tarfile.GNU_FORMAT) + bytes(2048))


def _content(content):
    return lambda path: path.write_bytes(content)


_IDX = struct.pack(">4B3I", 0, 0, 8, 3, 1 << 30, 64, 64) + bytes(100)


@pytest.mark.parametrize(
    ("reader", "write"),
    [
        (fl.read.idx, _content(_IDX)),
        (fl.read.idx, _content(gzip.compress(_IDX))),
        (fl.read.cifar, _content(b"\x80\4" + pickle.BINBYTES8 + struct.pack("<Q", TERABYTES) + b".")),
        (fl.read.cifar, _content(b"\x80\2}" + pickle.LONG_BINPUT + struct.pack("<I", 1 << 24) + b".")),
        (fl.read.cifar, _tarball),
        (fl.read.hdf5, _hdf5),
        (fl.read.leaf, lambda path: write_leaf(path, {"a": ([[1]], [1])}, num_samples=[TERABYTES])),
        (
            fl.read.tff_sqlite,
            lambda path: write_tff_sqlite(path, [("train", "a", b"\n" + varint(TERABYTES))]),
        ),
    ],
)
def test_a_huge_claim_is_refused_before_it_is_allocated(tmp_path, reader, write):
    write(tmp_path / "suspect")
    # The first time may import or compile.
    with pytest.raises(fl.DataError, match="suspect") as refusal:
        reader(tmp_path / "suspect")
    tracemalloc.start()
    try:
        with pytest.raises(fl.DataError):
            reader(tmp_path / "suspect")
        assert tracemalloc.get_traced_memory()[1] < 1 << 24 and "Memory" not in str(refusal.value)
    finally:
        tracemalloc.stop()
