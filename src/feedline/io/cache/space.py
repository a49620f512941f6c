"""The cache's folder and its cap: what lies there, who is using it, and what goes when room is short."""

import contextlib
import getpass
import math
import os
import re
import shutil
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from feedline.io import locks
from feedline.io.cache import manifest, old_layout
from feedline.io.storage import bytes_in, cache_folder

LIMIT_VARIABLE = "FEEDLINE_CACHE_GB"
PIECES = "pieces"
_DEFAULT_LIMIT = 64e9
_FOLDER_NAME = re.compile(r"(?P<kind>.+)-[0-9a-f]{32}(\.[0-9a-f]{12}\.draft)?")
_PIECE_NAME = re.compile(r"[0-9a-f]{32}[-+0-9a-f]*(\.[0-9a-f]{12}\.draft)?")
_DAY = 86_400
_QUICK_SWEEP_SECONDS = 0.05

_thread_locks: dict[int, threading.Lock] = {}
_next_sweep: dict[Path, float] = {}


class Item(NamedTuple):
    """Something of ours in the cache."""

    path: Path
    kind: str
    size: int
    last_used: float


def home() -> Path:
    """Each user has a folder that nobody else can read, so the cache folder itself may be shared."""
    return cache_folder().absolute() / f"built-{getattr(os, 'getuid', getpass.getuser)()}"


def make_home() -> Path:
    folder = home()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder


def draft_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.{uuid.uuid4().hex[:12]}.draft")


@contextlib.contextmanager
def locked(entry: Path, wait: bool = True) -> Iterator[None]:
    """Held by whoever is writing a draft of the entry."""
    lock = entry.with_name(f"{entry.name}.lock")
    with contextlib.ExitStack() as afterwards, locks.exclusive(lock, wait):
        # At worst, deleting it lets two processes make the same entry.
        afterwards.callback(_unlink, lock)
        yield


def new_mark() -> str:
    """The name of a file that, inside an entry, says that this process is using it."""
    return f".{locks.signature()}.{uuid.uuid4().hex[:12]}.use"


def limit(wanted: int = 0) -> int:
    """The cap in bytes: the variable's, or else 64 GB, but no more than half of the room that there is.

    The default grows to twice the largest entry, `wanted` included, which would otherwise be made anew in each run.
    """
    for variable in (LIMIT_VARIABLE, "FEEDLINE_REMOTE_CACHE_GB"):
        if setting := os.environ.get(variable):
            with contextlib.suppress(ValueError):
                if 0 <= float(setting) < math.inf:
                    return int(float(setting) * 1e9)
            raise ValueError(f"{variable} must be a number of gigabytes, not {setting!r}")
    used, largest = _tally() or (0, 0)
    try:
        room = shutil.disk_usage(make_home()).free + used + wanted
    except OSError:
        return 0
    return int(min(max(_DEFAULT_LIMIT, 2 * largest, 2 * wanted), room / 2))


def admit(size: int) -> bool:
    """Count a new entry, and evict others to make room. False if it cannot stay without breaking the cap."""
    if size > (cap := limit(size)):
        return False
    with _thread_locks.setdefault(os.getpid(), threading.Lock()), locks.exclusive(home() / "tally.lock"):
        tally = _tally()
        if tally and tally[0] + size <= cap:
            sizes = (tally[0] + size, max(tally[1], size))
        else:
            kept = _evict(cap)
            sizes = (sum(kept), max(kept, default=0))
        # Overwritten in place: some file systems flush a file that is truncated and written again.
        with os.fdopen(os.open(home() / "tally", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(b"%20d %20d" % sizes)
    return sizes[0] <= cap


def trim(size: int) -> None:
    """An entry of this size is no longer in use. If it was kept in spite of the cap, something can now go.

    It takes no lock, since the garbage collector may call it in a thread that holds one.
    """
    if max(size, (_tally() or (0, 0))[0]) > (cap := limit()):
        _evict(cap)


def sweep() -> None:
    """Delete what can never be used: abandoned drafts, entries whose sources have gone, and the old layout."""
    if (started := time.monotonic()) < _next_sweep.get(home(), 0):
        return
    for path, _ in _folders():
        found = None if path.suffix == ".draft" else manifest.read(path)
        if not (found and found.has_its_sources()):
            remove(path)
    for _, files in old_layout.entries(unused_for=_DAY):
        old_layout.remove(files)
    # However many entries there are, a process that makes many spends little of its time here.
    _next_sweep[home()] = started + 50 * (time.monotonic() - started - _QUICK_SWEEP_SECONDS)


def forget_tally() -> None:
    """After deleting much: the next entry then adds up the folder afresh."""
    _unlink(home() / "tally")


def survey() -> Iterator[Item]:
    """Every entry and draft."""
    pieces = ((path, PIECES) for path, _ in _named(home() / PIECES, _PIECE_NAME))
    for listed in (_folders(), pieces):
        for path, kind in listed:
            with contextlib.suppress(OSError):
                yield Item(path, kind, bytes_in(path), path.stat().st_mtime)


def is_in_use(path: Path) -> bool:
    """Whether a living process is reading this entry, or writing this draft."""
    if not path.is_dir():
        return False
    if path.suffix != ".draft":
        return _is_marked(path)
    try:
        with locked(_entry_of(path), wait=False):
            return False
    except OSError:
        return True


def remove(path: Path) -> bool:
    """Delete an entry or a draft, unless it is in use. Returns whether it has gone."""
    if is_in_use(path):
        return False
    with contextlib.suppress(OSError):
        if not path.is_dir():
            path.unlink()
            return True
        # Renamed first, so that nobody finds half of it. Someone may have begun to use it just before.
        taken = path.rename(draft_of(_entry_of(path)))
        if path.suffix != ".draft" and _is_marked(taken):
            taken.rename(path)
        else:
            shutil.rmtree(taken)
    return not path.exists()


def _evict(cap: int) -> list[int]:
    """Delete what was used longest ago, until there is room. Returns the sizes of the entries that remain."""
    # One that could never fit goes when its users end, and must not push the others out until then.
    items = []
    for item in survey():
        if item.size > cap or (item.path.suffix == ".draft" and item.kind != PIECES):
            remove(item.path)
        else:
            items.append(item)
    # A piece costs one request to replace, and anything else far more.
    items.sort(key=lambda item: item.last_used - _DAY * (item.kind == PIECES))
    used, kept = sum(item.size for item in items), []
    # A tenth to spare, so that the folder is not listed for each piece that arrives.
    goal = cap if used <= cap else 0.9 * cap
    for item in items:
        if used > goal and remove(item.path):
            used -= item.size
        else:
            kept.append(item.size)
    return kept


def _entry_of(path: Path) -> Path:
    return path.with_suffix("").with_suffix("") if path.suffix == ".draft" else path


def _unlink(file: Path) -> None:
    with contextlib.suppress(OSError):
        file.unlink()


def _folders() -> Iterator[tuple[Path, str]]:
    return ((path, name["kind"]) for path, name in _named(home(), _FOLDER_NAME))


def _named(folder: Path, pattern: re.Pattern[str]) -> Iterator[tuple[Path, re.Match[str]]]:
    """Only what has a name of our making is ever counted or deleted, and links never are."""
    with contextlib.suppress(OSError):
        for child in list(os.scandir(folder)):
            if (name := pattern.fullmatch(child.name)) and not child.is_symlink():
                yield Path(child.path), name


def _is_marked(entry: Path) -> bool:
    return any(locks.is_running(mark.name.split(".")[1], mark, 7 * _DAY) for mark in entry.glob(".*.use"))


def _tally() -> tuple[int, int] | None:
    """The bytes in all and in the largest entry. It errs on the high side, until the next eviction corrects it."""
    try:
        used, largest = map(int, (home() / "tally").read_bytes().split())
    except (OSError, ValueError):
        return None
    return used, largest
