"""Finding an entry, and making it once however many processes want it."""

import atexit
import contextlib
import errno
import functools
import logging
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from feedline.aliases import PathLike
from feedline.io.cache import manifest, space
from feedline.io.storage import bytes_in, digest, file_identity

_WATCHED_SOURCES = 16

_log = logging.getLogger("feedline")
_kept: dict[tuple[Path, str], "Stored"] = {}
_latest = threading.local()
_temporary: dict[tuple[Path, str], Path] = {}


class CannotWriteError(Exception):
    """The cache has no room, or is read-only. Not an OSError, which a parser might blame on its source."""


@contextlib.contextmanager
def writing() -> Iterator[None]:
    """Turn an OSError into a CannotWriteError."""
    try:
        yield
    except OSError as error:
        raise CannotWriteError from error


@dataclass
class Draft:
    """An entry in the making. Any process may write files to `folder`, under names that begin with no dot."""

    folder: Path
    facts: dict[str, Any] = field(default_factory=dict)
    """Kept with the entry, as JSON."""
    sources: list[list[Any]] = field(default_factory=list)
    """Add the `file_identity` of a source that comes to light, or `[path]` for one that need only exist."""


class Stored:
    """A valid entry. No process evicts it for as long as this object lives."""

    def __init__(self, folder: Path, found: manifest.Manifest, mark: str) -> None:
        self.folder, self.facts, self._stamps = folder, found.facts, found.files
        self.size = sum(stamp[0] for stamp in found.files.values())
        weakref.finalize(self, _release, folder / mark, self.size, os.getpid())

    def open(self, name: str) -> IO[bytes]:
        """One of its files. It raises OSError if the entry has been replaced since it was found."""
        file = (self.folder / name).open("rb")
        status = os.fstat(file.fileno())
        if [status.st_size, status.st_mtime_ns] != self._stamps[name][:2]:
            file.close()
            raise OSError(f"{self.folder} has been replaced")
        return file

    def keep_for(self, user: object) -> None:
        """Stay in use for as long as `user` lives."""
        weakref.finalize(user, id, self)  # The finalizer's arguments live until it is called.


class Entry:
    """The place in the cache of something made from the files `sources`, of which there may be none.

    `identity` is whatever else it depends on, with a `repr` that is the same in every process.
    """

    def __init__(self, kind: str, sources: Sequence[PathLike], *identity: object) -> None:
        resolve = functools.cache(os.path.realpath)
        self._sources = [file_identity(source, resolve) for source in sources]
        self.version = digest(self._sources)
        # Named by the paths alone, so that the entry of an edited file replaces the stale one.
        self.path = space.home() / f"{kind}-{digest([source[0] for source in self._sources], identity)}"

    def find(self) -> Stored | None:
        """The entry, if its sources are unchanged and its files are intact."""
        if not (found := manifest.read(self.path)) or found.version != self.version:
            return None
        mark = space.new_mark()
        with contextlib.suppress(OSError):  # A read-only cache still serves what it has.
            (self.path / mark).touch()
        stored = Stored(self.path, found, mark)
        with contextlib.suppress(OSError):
            if found.has_its_sources() and manifest.stamps(self.path) == found.files and self.path.exists():
                return stored
        return None

    def get(self, fill: Callable[[Draft], None], again: bool = False) -> Stored:
        """The entry, which `fill` writes if need be, or `again` in any case. It may raise CannotWriteError.

        Of several processes, one writes and the rest wait.
        """
        if not again and (found := self.find()):
            return found
        with contextlib.ExitStack() as held:
            with writing():
                space.make_home()
                space.sweep()
                held.enter_context(space.locked(self.path))
            return (not again and self.find()) or self._write(fill)

    def _write(self, fill: Callable[[Draft], None]) -> Stored:
        # Enough of them to tell, when tidying, that the data has been deleted.
        watched = self._sources[:: len(self._sources) // _WATCHED_SOURCES + 1]
        draft, mark = Draft(space.draft_of(self.path), sources=[*map(list, watched)]), space.new_mark()
        stale = space.draft_of(self.path)
        try:
            with writing():
                draft.folder.mkdir(0o700)
                (draft.folder / mark).touch()
            fill(draft)
            with writing():
                manifest.write(draft.folder, self.version, draft.sources, draft.facts)
                size, found = bytes_in(draft.folder), manifest.read(draft.folder)
                if found is None or not (draft.folder / mark).exists():
                    raise OSError(f"{draft.folder} was deleted while it was being written")
                # Old files are unlinked, never overwritten: other processes may have them mapped.
                with contextlib.suppress(FileNotFoundError):
                    self.path.rename(stale)
                stored = Stored(draft.folder.rename(self.path), found, mark)
                if not space.admit(size):
                    _say_no_room(self.path.with_name(self.path.name.rpartition("-")[0]))
            return stored
        finally:
            for folder in (draft.folder, stale):
                shutil.rmtree(folder, ignore_errors=True)


def cached_files(entry: Entry, fill: Callable[[Path], None], keep: bool = True) -> Path:
    """A folder that `fill` has written, to be read by path. Where the cache cannot be written, a temporary one.

    With `keep`, it lasts as long as the process. Without, it may be evicted once this thread asks for another.
    """

    def write(draft: Draft) -> None:
        try:
            (draft.folder / "files").mkdir()
            fill(draft.folder / "files")
        except OSError as error:
            if error.errno is None:  # One of our own, about the source.
                raise
            raise CannotWriteError from error

    name = (entry.path, entry.version)
    if name not in _temporary:
        with contextlib.suppress(CannotWriteError):
            stored = entry.get(write)
            _latest.stored = stored
            if keep or stored.size > space.limit():
                _kept[name] = stored
            return stored.folder / "files"
        folder = Path(tempfile.mkdtemp(prefix="feedline-"))
        atexit.register(_delete_temporary, folder, os.getpid())
        try:
            fill(folder)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise OSError(
                error.errno,
                f"{error.strerror}: neither the cache nor {folder.parent} can take {entry.path.name}. "
                "Set FEEDLINE_CACHE to a writable folder with room",
            ) from None
        _temporary.setdefault(name, folder)
    return _temporary[name]


@functools.cache
def _say_no_room(kind: Path) -> None:
    """Once for a cache and a kind of entry: a corpus has hundreds of shards."""
    _log.warning(
        "The cache has no room to keep an entry of %r, so the next run may have to make it again. Raise %s.",
        *(kind.name, space.LIMIT_VARIABLE),
    )


def _release(mark: Path, size: int, process: int) -> None:
    if os.getpid() == process:  # A forked child inherits the object, but not the mark.
        with contextlib.suppress(OSError, ValueError):
            mark.unlink()
            if mark.is_relative_to(space.home()):
                space.trim(size)


def _delete_temporary(folder: Path, process: int) -> None:
    if os.getpid() == process:
        shutil.rmtree(folder, ignore_errors=True)
