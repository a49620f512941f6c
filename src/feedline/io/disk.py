"""The size-capped folder of fetched data, shared by all processes. What was used longest ago goes first."""

import atexit
import contextlib
import errno
import functools
import json
import math
import os
import shutil
import tempfile
import threading
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.io.storage import atomic_write, cache_folder

LIMIT_VARIABLE = "FEEDLINE_REMOTE_CACHE_GB"
_DEFAULT_LIMIT = 64e9
_PAGE = 1 << 14
_COPY = ".copy"
# Readers open a copy by its path, so it outlasts pieces, which are fetched again unnoticed.
_COPY_GRACE_SECONDS = 86_400
_ABANDONED_SECONDS = 3600

_pinned: set[str] = set()
_locks: dict[int, threading.Lock] = {}


def folder() -> Path:
    return cache_folder() / "remote"


def limit() -> int:
    """Bytes: the variable's value, or else 64 GB or half of the room that there is, whichever is less."""
    if setting := os.environ.get(LIMIT_VARIABLE):
        with contextlib.suppress(ValueError):
            if 0 <= float(setting) < math.inf:
                return int(float(setting) * 1e9)
        raise ValueError(f"{LIMIT_VARIABLE} must be a number of gigabytes, not {setting!r}")
    try:
        folder().mkdir(0o700, parents=True, exist_ok=True)
        return int(min(_DEFAULT_LIMIT, (shutil.disk_usage(folder()).free + (_tally() or 0)) / 2))
    except OSError:
        return 0


def has(key: str) -> bool:
    return os.access(folder() / key, os.R_OK)


def write(key: str, data: Any) -> bool:
    """Store the bytes, behind a checksum for each page. False if there is no room."""
    sums = _page_sums(key, 0, np.frombuffer(data, np.uint8))
    try:
        folder().mkdir(0o700, parents=True, exist_ok=True)
        with atomic_write(folder() / key) as partial, partial.open("wb") as file:
            _reserve(sums.nbytes + len(data), file.truncate)
            file.write(sums.data)
            file.write(data)
    except OSError:
        return False
    return True


def read(key: str, size: int, start: int, stop: int) -> memoryview | None:
    """Part of the `size` bytes that were stored; None if they are gone or damaged."""
    first, last, path = start // _PAGE, -(-stop // _PAGE), folder() / key
    pages = np.empty(min(last * _PAGE, size) - first * _PAGE, np.uint8)
    try:
        with path.open("rb", buffering=0) as file:
            sums = os.pread(file.fileno(), 8 * (last - first), 8 * first)
            count = os.preadv(file.fileno(), [pages.data], 8 * -(-size // _PAGE) + first * _PAGE)
        if count != len(pages) or sums != _page_sums(key, first, pages).tobytes():
            path.unlink()
            return None
    except OSError:
        return None
    _touch(path)
    return pages[start - first * _PAGE : stop - first * _PAGE].data


def copy(key: str, size: int, fill: Callable[[Path], None], pin: bool = False) -> Path:
    """A folder that `fill` has written about `size` bytes to. This process never evicts a pinned one.

    What the cache cannot hold goes to a temporary folder, which lasts as long as the process.
    """
    from filelock import FileLock

    cached = folder() / (key + _COPY)
    if pin:
        _pinned.add(cached.name)
    if _is_intact(cached):
        _touch(cached)
        return cached / "files"
    spare = _spare_folder(os.getpid()) / key
    try:
        folder().mkdir(0o700, parents=True, exist_ok=True)
        with FileLock(folder() / f".{key[:2]}.lock"):
            if _is_intact(cached):
                return cached / "files"
            if not spare.exists():
                _reserve(size)
                _fill(cached, fill, lambda written: _reserve(max(written - size, 0)))
                return cached / "files"
    except OSError as error:
        if error.errno is None and not isinstance(error, TimeoutError):  # The source failed, not the disk.
            raise
    with FileLock(spare.with_suffix(".lock")):
        if not _is_intact(spare):
            _fill(spare, fill, lambda written: None)
    return spare / "files"


def _page_sums(key: str, first: int, data: Array) -> Array:
    """Sums of 64-bit words, many times quicker than a CRC. The key and place make zeros and mix-ups show."""
    whole = len(data) // _PAGE * _PAGE
    sums = data[:whole].view("<u8").reshape(-1, _PAGE // 8).sum(axis=1)
    if whole < len(data):
        sums = np.append(sums, np.uint64(zlib.crc32(data[whole:].data)))
    salt = first + 1 + zlib.crc32(key.encode())
    return sums + np.arange(salt, salt + len(sums), dtype=np.uint64)


def _fill(target: Path, fill: Callable[[Path], None], account: Callable[[int], None]) -> None:
    with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=target.parent) as scratch:
        entry = Path(scratch, "entry")
        (entry / "files").mkdir(parents=True)
        fill(entry / "files")
        account(_bytes_in(entry))
        # Dated in the past, a file shows even an edit made within the same tick of the clock.
        for file in entry.rglob("*"):
            os.utime(file, (time.time() - 2,) * 2)
        (entry / "manifest").write_text(_manifest(entry))
        shutil.rmtree(target, ignore_errors=True)
        entry.rename(target)


def _manifest(entry: Path) -> str:
    files = {str(path.relative_to(entry)): path.stat() for path in entry.glob("files/**/*") if path.is_file()}
    return json.dumps(sorted((name, status.st_size, status.st_mtime_ns) for name, status in files.items()))


def _is_intact(entry: Path) -> bool:
    try:
        return (entry / "manifest").read_bytes() == _manifest(entry).encode()
    except OSError:
        return False


@functools.cache
def _spare_folder(owner: int) -> Path:
    spare = Path(tempfile.mkdtemp(prefix="feedline-"))

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(spare, ignore_errors=True)

    return spare


def _touch(path: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(path)


def _tally() -> int | None:
    try:
        return int((folder() / ".tally").read_bytes())
    except (OSError, ValueError):
        return None


def _reserve(size: int, claim: Callable[[int], object] = int) -> None:
    """Count `size` more bytes against the limit, evicting to make room; or raise OSError.

    `claim` gives a file that size before anyone else can add up the folder.
    """
    from filelock import FileLock

    if size > (room := limit()):
        raise OSError(errno.ENOSPC, "the cache is too small")
    lock = FileLock(folder() / ".tally.lock")
    with _locks.setdefault(os.getpid(), threading.Lock()), lock.acquire(timeout=60, poll_interval=0.002):
        used = _tally()
        if used is None or not 0 <= used <= room - size:
            # A tenth to spare, so that the folder is not listed at every write.
            used = _evict_down_to(int(0.9 * room) - size)
        fits = used + size <= room
        # Overwritten in place: some file systems flush a file that is truncated and written again.
        with os.fdopen(os.open(folder() / ".tally", os.O_WRONLY | os.O_CREAT, 0o666), "wb") as tally:
            tally.write(b"%20d" % (used + size * fits))
        if not fits:
            raise OSError(errno.ENOSPC, "the cache is full")
        claim(size)


def _evict_down_to(goal: int) -> int:
    """Returns the bytes that remain."""
    used, candidates = 0, []
    for path in folder().iterdir():
        if path.suffix == ".partial" and not path.exists():  # Finished since the folder was listed.
            path = path.with_name(path.name.split(".")[1])
        with contextlib.suppress(OSError):
            size, age = _bytes_in(path), time.time() - path.stat().st_mtime
            used += size
            is_being_written = path.suffix == ".partial" and age < _ABANDONED_SECONDS
            if path.suffix != ".lock" and path.name not in (".tally", *_pinned) and not is_being_written:
                candidates.append((age - _COPY_GRACE_SECONDS * (path.suffix == _COPY), size, path))
    for _, size, path in sorted(candidates, reverse=True):
        if used <= goal:
            break
        with contextlib.suppress(OSError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
            used -= size
    return used


def _bytes_in(path: Path) -> int:
    return sum(map(_bytes_in, path.iterdir())) if path.is_dir() else path.stat().st_size
