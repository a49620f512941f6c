"""What holds for every command: help, mistakes, exit codes, and names as text."""

import contextlib
import os
import subprocess
import sys

import pytest

import feedline as fl
from tests.support.formats import flat_picture, write_folder

COMMANDS = [
    "list",
    "download",
    "inspect",
    "check",
    "preview",
    "partition",
    "prepare",
    "bench",
    "demo",
    "run",
    "cache",
]


def test_help_names_every_command_and_imports_nothing_heavy():
    script = f"""
import sys
from feedline.cli.main import main
for command in [[], *([name] for name in {COMMANDS})]:
    assert main([*command, "--help"]) == 0
assert not {{"numpy", "numba", "rich", "PIL"}} & set(sys.modules)
"""
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert all(f"\n  {name} " in shown and f"Usage: feedline {name}" in shown for name in COMMANDS)


@pytest.mark.parametrize(
    "rest", ["train.py --threads 9 --help -- -h", "-m train --cache x --version", "-mhello -h"]
)
def test_run_leaves_the_script_its_arguments(feedline, monkeypatch, rest):
    calls = []
    monkeypatch.setattr("feedline.cli.run.run", lambda *call: calls.append(call))
    assert feedline(f"run --threads 2 {rest}").code == 0 and calls == [(rest.split(), 2, None)]


def test_the_version(feedline):
    assert feedline("--version") == (0, f"feedline {fl.__version__}\n", "")


@pytest.mark.parametrize(
    ("command", "code", "cause"),
    [
        ("inspec digits", 2, "No such command 'inspec'"),
        ("inspect", 2, "See 'feedline inspect --help'"),
        ("inspect digits --sample -1", 2, "--sample"),
        ("inspect digits --split val", 2, "only ['train', 'test']: choose one with --split"),
        ("inspect digits --root .", 2, "--root goes with a name"),
        ("inspect digit", 3, "Did you mean 'digits'?"),
        ("inspect cifar1O", 3, "Did you mean 'cifar10'?"),
        ("inspect missing/sites.h5", 3, "sites.h5 does not exist"),
        ("inspect notes.md", 3, "notes.md is not in a format"),
        ("inspect cut.h5", 3, "cut.h5 cannot be read as HDF5"),
        ("inspect cifar10 --no-download", 3, "Drop --no-download"),
        ("download cifar", 2, "Did you mean 'cifar10'?"),
        ("preview digits --preset imagnet", 2, "Did you mean 'imagenet'?"),
        ("preview digits --preset mnist --size 8", 2, "--size does not apply"),
        ("preview digits -o sheet.txt", 2, "picture format"),
        ("preview digits -o notes.md/sheet.png", 3, "notes.md is not a folder"),
        ("partition digits -n 500", 2, "the data set has 120"),
        ("partition digits --scheme dirichlet", 2, "needs --alpha"),
        ("partition digits --scheme iid --alpha 1", 2, "takes no --alpha"),
        ("partition digits --alpha 1 --set balance=no", 2, "true or false, not 'no'"),
        ("partition digits --alpha 1 --by kind", 2, "no column 'kind'"),
        ("partition digits --sizes lognormal", 2, "lognormal:NUMBER"),
        ("partition digits --load notes.md", 3, "notes.md is damaged"),
        ("partition digits --load notes.md -n 3", 2, "already made"),
        ("partition digits --save digits", 3, "digits cannot be written"),
        ("bench digits --framework tourch", 2, "Did you mean 'torch'?"),
        ("demo digits --alpha 0", 2, "alpha must lie between"),
    ],
)
def test_a_mistake_gives_one_line(feedline, digits, tmp_path, command, code, cause):
    write_folder(tmp_path, {"notes.md": b"Notes", "cut.h5": b"\x89HDF\r\n\x1a\n"})
    result = feedline(command)
    assert (result.code, result.out) == (code, "")
    assert result.err.startswith("error: ") and result.err.count("\n") == 1 and cause in result.err


def test_a_fault_of_ours_and_an_interruption(feedline, monkeypatch):
    def entries():
        raise failure

    monkeypatch.setattr(fl.catalog, "entries", entries)
    failure = KeyboardInterrupt()
    assert feedline("list") == (130, "", "")
    failure = RuntimeError("one\n  two")
    assert feedline("list") == (
        4,
        "",
        "error: RuntimeError: one; two (FEEDLINE_DEBUG=1 shows the traceback)\n",
    )
    monkeypatch.setenv("FEEDLINE_DEBUG", "1")
    with pytest.raises(RuntimeError):
        feedline("list")


def test_a_closed_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([sys.executable, "-m", "feedline", "list"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.fixture
def odd_names(tmp_path):
    names = ["[bold]a[blink]:smile:", "\x1b]0;title\x07", "two\nlines", "caf\u00e9\u202e"]
    files = {f"{name}/{name}.png": flat_picture(1) for name in names} | {"two\nlines/\x1b[2J.jpg": b"<html>"}
    return write_folder(tmp_path / "[red]odd\x1b[5m", files), sorted(names)


@pytest.mark.parametrize("command", ["inspect", "check", "preview", "bench"])
def test_names_are_printed_as_text(feedline, odd_names, command):
    result = feedline(command, odd_names[0])
    printed = result.out + result.err
    assert all(line.isprintable() for line in printed.split("\n")) and r"[red]odd\x1b[5m" in printed
    if command in ("inspect", "check"):
        assert all(name in printed for name in ("[bold]a[blink]:smile:", r"two\nlines", r"café\u202e"))


def test_json_keeps_names_exactly(feedline, odd_names):
    result = feedline("inspect --json", odd_names[0])
    assert [item["name"] for item in result.json["classes"]] == odd_names[1] and "\x1b" not in result.out


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_a_terminal_gets_progress_and_none_of_the_names_escapes(odd_names, encoding):
    ours, theirs = os.openpty()
    environment = os.environ | {"TERM": "xterm", "PYTHONIOENCODING": encoding}
    command = [sys.executable, "-m", "feedline", "inspect", odd_names[0]]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # How Linux ends a terminal's output.
            while part := os.read(ours, 4096):
                shown += part
    os.close(ours)
    assert process.returncode == 0 and b"Measuring" in shown and b"[bold]a[blink]:smile:" in shown
    assert b"\x1b]0" not in shown and b"\x1b[5m" not in shown
