"""Locks between processes, which also work where the file system has no `flock`."""

import contextlib
import errno
import functools
import os
import platform
import time
from collections.abc import Iterator
from pathlib import Path

from feedline.io.storage import digest

_POLL_SECONDS = 0.005
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
# Without flock, nothing tells whether a process on another machine has died.
_LONGEST_HOLD_SECONDS = 600


@contextlib.contextmanager
def exclusive(path: Path, wait: bool = True) -> Iterator[None]:
    """Be the only holder of the lock at `path`. Without `wait`, raise TimeoutError if there is another."""
    from filelock import FileLock

    with contextlib.ExitStack() as held:
        try:
            held.enter_context(FileLock(path).acquire(-1 if wait else 0, _POLL_SECONDS))
        except (NotImplementedError, OSError) as error:
            if isinstance(error, OSError) and error.errno not in _NO_FLOCK:
                raise
            held.enter_context(_signed_file(path.with_suffix(".held"), wait))
        yield


def signature() -> str:
    """Names this process, among all that may share a folder."""
    return f"{_machine()}-{os.getpid()}"


def is_running(signed: str, file: Path, patience: float) -> bool:
    """Whether the process that signed `file` lives. On another machine, it is taken to for `patience` seconds."""
    import psutil

    machine, _, process = signed.partition("-")
    try:
        if machine == _machine():
            return psutil.Process(int(process)).status() != psutil.STATUS_ZOMBIE
        return time.time() - file.stat().st_mtime < patience
    except (psutil.Error, OSError, ValueError):
        return False


@functools.cache
def _machine() -> str:
    # Containers may share a host's name, and still not see each other's processes.
    namespace = Path("/proc/self/ns/pid")
    return digest(platform.node(), namespace.exists() and namespace.stat().st_ino)[:12]


@contextlib.contextmanager
def _signed_file(path: Path, wait: bool) -> Iterator[None]:
    while True:
        with contextlib.suppress(FileExistsError), path.open("x") as file:
            file.write(signature())
            break
        with contextlib.suppress(FileNotFoundError):
            holder = path.read_text()
            # An empty file is about to be signed, unless its maker was killed just then.
            if not is_running(holder, path, _LONGEST_HOLD_SECONDS if holder else 5):
                if path.read_text() == holder:
                    path.unlink()
            elif not wait:
                raise TimeoutError(f"{path} is held by another process")
        time.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
