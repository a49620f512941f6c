"""Damaged text, vocabularies and archives are read rightly or refused by name, within caps."""

import json
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from tests.support.text_mutation import FORMATS


@pytest.mark.kernels
def test_mutated_text_and_archives(tmp_path):
    rounds = 10 * int(os.environ.get("FEEDLINE_FUZZ_ROUNDS", "10"))
    run = subprocess.run(
        [sys.executable, "-m", "tests.support.text_mutation", tmp_path, str(rounds)],
        env=os.environ,
        capture_output=True,
    )
    assert run.returncode == 0, (run.stdout[-200:], run.stderr)
    seen = {(name, outcome) for name, _, outcome in map(json.loads, run.stdout.splitlines())}
    assert {pair for pair in seen if pair[1] not in ("started", "read")} == {
        (name, "refused") for name in FORMATS
    }


def test_a_negative_row_count_in_parquet_is_refused(tmp_path):
    pq.write_table(pa.table({"text": ["a"] * 37}), path := tmp_path / "text.parquet")
    # The last 37 is the row group's count. Thrift's zigzag code spells it 74, and -37 as 73.
    path.write_bytes(b"\x16\x49".join(path.read_bytes().rsplit(b"\x16\x4a", 1)))
    assert pq.read_metadata(path).row_group(0).num_rows == -37
    with pytest.raises(fl.DataError, match=r"text\.parquet.*footer is damaged"):
        fl.text.read(path)
