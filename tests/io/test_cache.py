"""The cache's entries, its cap, and what may and may not be deleted."""

import gc
import os
import subprocess
import sys
import threading
import time
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import filelock
import numpy as np
import pytest

from feedline.columns.parsed import already_parsed, parsed
from feedline.io import cache, locks
from feedline.io.cache import paged, space
from feedline.io.storage import bytes_in, digest

MB = 10**6


def make(name, size=MB, sources=()):
    return parsed("test", sources, lambda writer: writer.append("a", np.full(size, 7, np.uint8)), name)


def is_cached(name, sources=()):
    return cache.Entry("test", sources, (name,)).path.exists()


@pytest.fixture
def cap(monkeypatch):
    return lambda size: monkeypatch.setenv(cache.LIMIT_VARIABLE, str(size / 1e9))


@pytest.fixture(params=["flock", "no flock"])
def locking(request, monkeypatch):
    def refuse(*arguments, **options):
        raise NotImplementedError("FileSystem does not appear to support flock")

    if request.param == "no flock":
        monkeypatch.setattr(filelock.FileLock, "acquire", refuse)


def test_nobody_else_can_read_it(cache_folder):
    before = os.umask(0)
    try:
        make("a"), paged.write(digest("piece"), b"private")
    finally:
        os.umask(before)
    assert [path.stat().st_mode & 0o777 for path in cache_folder.iterdir()] == [0o700]
    assert {path.stat().st_mode & 0o777 for path in files_with_content(cache_folder)} == {0o600}


def test_one_cap_covers_every_kind_and_the_longest_unused_goes_first(cap, cache_folder):
    cap(3.5 * MB)
    assert paged.write(digest("piece"), bytes(MB))
    make("a")
    copy = cache.cached_files(cache.Entry("copy", []), lambda at: (at / "x").write_bytes(bytes(MB)))
    make("b")
    assert not paged.has(digest("piece")) and is_cached("a")
    time.sleep(0.02)
    assert already_parsed("test", [], "a")
    make("c")
    assert [is_cached(name) for name in "abc"] == [True, False, True] and (copy / "x").exists()
    assert bytes_in(cache_folder) <= 3.5 * MB


def test_entries_in_use_outlast_the_cap_and_go_afterwards(cap, cache_folder):
    cap(2.5 * MB)
    views = [np.asarray(make(name).arrays["a"])[5:] for name in "abcd"]
    assert all(map(is_cached, "abcd")) and not paged.write(digest("piece"), bytes(MB))
    assert [view.sum() for view in views] == [7 * (MB - 5)] * 4
    del views
    gc.collect()
    assert 2 * MB < bytes_in(cache_folder) <= 2.5 * MB


def test_an_entry_larger_than_the_cap_pushes_nothing_out(cap, caplog):
    cap(2.5 * MB)
    make("small")
    large = make("large", 3 * MB)
    make("later")
    assert large.arrays["a"].sum() == 21 * MB and cache.LIMIT_VARIABLE in caplog.text
    del large
    assert [is_cached(name) for name in ("small", "large", "later")] == [True, False, True]


def test_the_default_cap_grows_to_keep_a_large_entry(monkeypatch):
    monkeypatch.setattr(space, "_DEFAULT_LIMIT", MB)
    make("large", 3 * MB), make("small")
    assert is_cached("large") and is_cached("small")


def test_a_cap_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv(cache.LIMIT_VARIABLE, "lots")
    with pytest.raises(ValueError, match="FEEDLINE_CACHE_GB must be a number of gigabytes"):
        make("a")


def test_entries_of_deleted_sources_go_and_those_with_none_stay(tmp_path):
    source = tmp_path / "source"
    source.touch()
    make("a", sources=[source]), make("no source")
    source.unlink()
    space._next_sweep.clear()
    make("b")
    assert len(list(space.survey())) == 2 and is_cached("no source")


def test_threads_that_start_together_make_an_entry_once(locking):
    calls, together = [], threading.Barrier(4)

    def parse(writer):
        calls.append(time.sleep(0.1))
        make("made within another's making")
        writer.append("a", np.arange(5))

    def job(_):
        together.wait()
        return parsed("test", [], parse).arrays["a"].sum()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, range(4))) == [10] * 4
    assert len(calls) == 1 and paged.write(digest("piece"), b"x")


_HOLDER = """
import sys, filelock
from feedline.io import cache
if sys.argv[1] == "no flock":
    def refuse(*arguments): raise NotImplementedError
    filelock.FileLock.acquire = refuse
def fill(draft):
    (draft.folder / "0").write_bytes(bytes(1000))
    if draft.folder.name.startswith("half"):
        print(flush=True), sys.stdin.read()
held = cache.Entry("held", []).get(fill)
cache.Entry("half", []).get(fill)
"""


def test_another_process_keeps_its_entries_until_it_is_killed(locking, request, cap):
    command = [sys.executable, "-c", _HOLDER, request.node.callspec.params["locking"]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        cap(1100)
        make("a", 500)
        assert {"held", "half"} <= {item.kind for item in space.survey()}
        holder.kill()
    space._next_sweep.clear()
    make("b", 500)
    assert {item.kind for item in space.survey()} == {"test"}
    assert not list(space.home().glob("half*"))


def test_a_process_on_another_machine_is_believed_for_a_while(tmp_path):
    mark = tmp_path / "mark"
    mark.touch()
    assert locks.is_running("elsewhere-1", mark, 60)
    os.utime(mark, (0, 0))
    assert not locks.is_running("elsewhere-1", mark, 60)


def test_a_draft_that_was_taken_away_is_never_published():
    def fill(folder):
        (folder / "first").touch()
        if folder.is_relative_to(space.home()):
            folder.parent.rename(folder.parent.with_name("taken"))
            folder.mkdir(parents=True)
        (folder / "second").touch()

    folder = cache.cached_files(cache.Entry("copy", []), fill)
    assert sorted(path.name for path in folder.iterdir()) == ["first", "second"]


def write_old_layout(root):
    """As release 0.1.0 wrote it."""
    name, other = "a" * 32, "b" * 32
    files = {
        f"idx/{name}/0": b"array",
        f"idx/{name}/manifest": b"%08x{}" % zlib.crc32(b"{}"),
        f"idx/{other}/0": b"killed",
        f"idx/{other}.lock": b"",
        f"seek/{name}/{'1' * 20}-{'c' * 8}.segment": b"index",
        f"unpacked/{name}/wiki.tokens": b"text",
        f"unpacked/{name}/.wiki.tokens.stamp": b"stamp",
        "remote/.tally": b"",
        f"remote/{name}-12": b"chunk",
        f"remote/{name}.copy/manifest": b"[]",
        f"remote/{name}.copy/files/a.h5": b"copy",
    }
    write(root, files)
    (root / "listings").mkdir()
    with zipfile.ZipFile(root / "listings" / name, "w") as archive:
        for member in ("paths", "table", "entries"):
            archive.writestr(member, b"x")


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def write_strangers(root, elsewhere):
    name, ours = "d" * 32, space.make_home().name
    names = [
        "notes.txt",
        "datasets/mnist/file",
        f"datasets/{name}/0",
        f"cifar/{name}/thesis",
        f"text/{name}/0",
    ]
    names += [f"seek/{name}/0", f"listings/{name}", "remote/notes", f"{ours}/notes/0", f"{ours}/pieces/notes"]
    write(root, dict.fromkeys(names, b"keep"))
    write(elsewhere, {"0": b"keep"})
    (root / ours / f"idx-{name}").symlink_to(elsewhere)
    return {root / name for name in names} | {elsewhere / "0"}


def files_with_content(*folders):
    found = {path for folder in folders for path in folder.rglob("*") if path.is_file()}
    return {path for path in found if path.stat().st_size and path.name != "tally"}


def test_the_old_layout_goes_once_it_is_idle_and_nothing_else_does(cache_folder, tmp_path, cap):
    write_old_layout(cache_folder)
    strangers = write_strangers(cache_folder, tmp_path)
    before = files_with_content(cache_folder, tmp_path)
    cap(0)
    make("a")
    assert files_with_content(cache_folder, tmp_path) == before
    for folder in cache_folder.iterdir():
        os.utime(folder, (0, 0))
    space._next_sweep.clear()
    make("a")
    assert files_with_content(cache_folder, tmp_path) == strangers


def test_long_unused_entries_make_way_for_many_pieces(cap):
    cap(2.05 * MB)
    for name in "ab":
        make(name)
        os.utime(cache.Entry("test", [], (name,)).path, (0, 0))
    assert all(paged.write(digest(number), bytes(MB // 10)) for number in range(15))
    assert all(paged.has(digest(number)) for number in range(15))
