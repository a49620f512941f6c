import errno
import io
import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from feedline.columns.parsed import parsed


class Parser:
    def __init__(self, source):
        self.source, self.calls = source, 0

    def __call__(self, writer):
        self.calls += 1
        for _ in range(3):
            writer.append("numbers", np.full((50_000, 2), int(self.source.read_text()), np.int32))
            writer.append_strings("words", ["a", "", "né"])
        writer.append("nothing", np.empty((0, 3)))
        writer.facts["shape"] = (1, 2)

    def check(self, *options):
        found = parsed("test", [self.source], self, *options)
        assert np.array_equal(found.arrays["numbers"], np.full((150_000, 2), int(self.source.read_text())))
        assert not found.arrays["numbers"].flags.writeable
        assert found.strings("words").whole().tolist() == ["a", "", "né"] * 3
        assert found.arrays["nothing"].shape == (0, 3)
        assert found.facts == {"shape": [1, 2]}
        return found


@pytest.fixture
def parser(tmp_path):
    (tmp_path / "source").write_text("7")
    return Parser(tmp_path / "source")


def test_parses_once_for_each_set_of_options(parser):
    for options in [(), (), ("other",), ("other",)]:
        parser.check(*options)
    assert parser.calls == 2


def test_an_edit_replaces_the_entry_and_leaves_open_arrays_alone(parser, cache_folder):
    before = parser.check()
    parser.source.write_text("88")
    parser.check()
    assert (before.arrays["numbers"] == 7).all()
    assert len(list(cache_folder.rglob("manifest"))) == 1


def _flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def _zero_under_the_same_date(path):
    status = path.stat()
    path.write_bytes(bytes(status.st_size))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("name", ["0", "manifest"])
@pytest.mark.parametrize(
    "damage", [_flip, _zero_under_the_same_date, Path.unlink, lambda at: os.truncate(at, 9)]
)
def test_a_damaged_entry_is_rebuilt(parser, cache_folder, name, damage):
    parser.check()
    damage(next(cache_folder.rglob(name)))
    parser.check()
    parser.check()
    assert parser.calls == 2


def test_works_with_no_cache_folder_and_then_with_no_disk(parser, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE", str(parser.source / "under-a-file"))
    assert isinstance(parser.check().arrays["numbers"], np.memmap)
    monkeypatch.setattr(tempfile, "tempdir", str(parser.source / "under-a-file"))
    parser.check()


def test_a_disk_that_fills_up_leaves_nothing_behind(parser, cache_folder, monkeypatch):
    class Small(io.FileIO):
        def write(self, data):
            if self.tell():
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    real = Path.open
    monkeypatch.setattr(
        Path,
        "open",
        lambda path, mode="r", *a, **k: Small(path, "x+") if mode == "xb" else real(path, mode, *a, **k),
    )
    parser.check()
    assert parser.calls == 2
    assert not list(cache_folder.rglob("test*"))


def test_a_parser_s_error_reaches_the_caller(parser):
    def parse(writer):
        writer.append("numbers", np.zeros(3))
        raise OSError("the source is unreadable")

    with pytest.raises(OSError, match="the source is unreadable"):
        parsed("test", [parser.source], parse)
    parser.check()


def test_arrays_are_streamed(parser):
    block = np.ones(1 << 20, np.uint8)
    parsed("warm", [parser.source], parser)
    tracemalloc.start()
    found = parsed("test", [parser.source], lambda writer: [writer.append("a", block) for _ in range(64)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found.arrays["a"]) == 64 << 20
    assert peak < 2 << 20


_JOB = """
import os, sys, time, numpy as np
from feedline.columns.parsed import parsed
def parse(writer):
    print("parsing", flush=True)
    writer.append("a", np.arange(5))
    if sys.argv[2] == "die":
        os._exit(1)
    time.sleep(0.3)
print(parsed("test", [sys.argv[1]], parse).arrays["a"].sum())
"""


def test_after_a_kill_four_jobs_at_once_parse_once(parser):
    command = [sys.executable, "-c", _JOB, parser.source]
    assert subprocess.run([*command, "die"], capture_output=True).stdout.split() == [b"parsing"]
    jobs = [subprocess.Popen([*command, "live"], stdout=subprocess.PIPE, text=True) for _ in range(4)]
    assert sorted(word for job in jobs for word in job.communicate()[0].split()) == ["10"] * 4 + ["parsing"]
