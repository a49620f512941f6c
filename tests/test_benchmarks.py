"""The harness's bookkeeping. No speed is checked here."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SUITE = """
from benchmarks.rows import Measure, Row, Skip

def figure(value, log=None):
    if log:
        with open(log, "a") as file:
            file.write("called\\n")
    return value

def refuse():
    raise Skip("no accelerator")

def peer(name, *arguments, **options):
    return Measure(figure, arguments, name, **options)

SHARED = peer("shared", 20, __file__ + ".log")
ROWS = [
    Row("met", Measure(figure, [100]), [peer("slower", 10), SHARED, peer("gone", 99, needs=["absent"])], 5),
    Row("missed", Measure(figure, [90]), [SHARED, peer("left out", 80, slow=True)], 5),
    Row("seconds", Measure(figure, [{"a": 2, "b": 9}])["a"], [peer("quick", 4), peer("late", 8)], 2, "s"),
    Row("limit", Measure(figure, [{"a": 2, "b": 9}])["b"], target=8, unit="MB", beside=[peer("idle", 3)]),
    Row("skipped", Measure(refuse), target=1),
    Row("broken", Measure(figure, [1, 2, 3]), target=1),
]
"""


@pytest.fixture
def bench(tmp_path):
    """Runs a copy of the harness whose only suite is the one above."""
    shutil.copytree(ROOT / "benchmarks", tmp_path / "benchmarks", ignore=shutil.ignore_patterns("suites"))
    (tmp_path / "benchmarks" / "suites").mkdir()
    (tmp_path / "benchmarks" / "suites" / "__init__.py").touch()
    (tmp_path / "benchmarks" / "suites" / "made_up.py").write_text(SUITE)

    def run(*arguments):
        command = [sys.executable, "-m", "benchmarks", *arguments, "--json", "run.json"]
        environment = {**os.environ, "FEEDLINE_PEERS": str(tmp_path / "none")}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return done, {row["name"]: row for row in json.loads((tmp_path / "run.json").read_text())["rows"]}

    return run


def test_rows_are_judged_against_the_best_peer_or_their_limit(bench, tmp_path):
    done, rows = bench()
    assert {name: (row["ratio"], row["met"]) for name, row in rows.items()} == {
        "met": (5, True),
        "missed": (4.5, False),
        "seconds": (2, True),
        "limit": (None, False),
        "skipped": (None, None),
        "broken": (None, None),
    }
    assert (tmp_path / "benchmarks" / "suites" / "made_up.py.log").read_text() == "called\n"
    for remark in (
        "skipped gone (not installed: absent)",
        "no accelerator",
        "FAILED (TypeError",
        "MB; idle 3",
    ):
        assert remark in done.stdout
    assert done.returncode == 1


def test_slow_peers_run_on_request(bench):
    done, rows = bench("mis*", "--all-peers")
    assert (list(rows), rows["missed"]["fastest"]["name"], done.returncode) == (["missed"], "left out", 0)


def test_the_real_suites_load_and_name_each_row_once():
    listing = subprocess.check_output([sys.executable, "-m", "benchmarks", "--list"], cwd=ROOT, text=True)
    names = [name for line in listing.splitlines() for name in line.split()[1:]]
    assert "cifar" in names and len(names) == len(set(names))
