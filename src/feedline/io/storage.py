"""Where caches live, and how files are written so that a kill or a full disk leaves no half file."""

import contextlib
import hashlib
import io
import os
import re
import stat
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, cast

import platformdirs

from feedline.aliases import PathLike
from feedline.printing import safe_message


def cache_folder() -> Path:
    """The root of every cache: `FEEDLINE_CACHE`, or the user's cache folder. It may not exist yet."""
    return Path(os.environ.get("FEEDLINE_CACHE") or platformdirs.user_cache_dir("feedline"))


def digest(*identity: object) -> str:
    """A file name for anything whose `repr` is the same in every process."""
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:32]


def file_identity(
    path: PathLike, resolve: Callable[[str], str] = os.path.realpath
) -> tuple[str, int, int, int]:
    """What changes when the file is edited or replaced: for keying caches.

    For many files, pass a `resolve` that remembers its answers, and their folder is looked up once.
    """
    path = os.fspath(path)
    if stat.S_ISREG((status := os.lstat(path)).st_mode):
        folder, name = os.path.split(path)
        path = os.path.join(resolve(folder), name)  # noqa: PTH118
    else:
        path, status = resolve(path), Path(path).stat()
    return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def local_path(path: PathLike) -> Path:
    """For what reads or writes only local files. An address would pass for an odd path, and be quoted whole."""
    if re.match(r"\w\w+:/", os.fspath(path)):
        raise ValueError(safe_message(f"{path} must be a local path, not an address"))
    return Path(path).expanduser()


def read_at(file: IO[bytes], buffer: memoryview, start: int) -> int:
    """Fill `buffer` from `start` on. Returns how many bytes came."""
    if hasattr(os, "preadv"):  # One call in place of two, and so one wait for the GIL.
        return os.preadv(file.fileno(), [buffer], start)
    file.seek(start)
    return cast(io.BufferedIOBase, file).readinto(buffer)


def bytes_in(path: Path) -> int:
    """The size of a file, or of all in a folder. Links are not followed, and what has gone counts as nothing."""
    try:
        status = path.lstat()
        return sum(map(bytes_in, path.iterdir())) if stat.S_ISDIR(status.st_mode) else status.st_size
    except OSError:
        return 0


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` if the block ends well."""
    target = local_path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:12]}.partial")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
