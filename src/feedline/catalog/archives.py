"""Taking files out of archives. No path that an archive names is ever written to."""

import contextlib
import functools
import os
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Collection, Generator, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from feedline.errors import DataError
from feedline.io.storage import atomic_write, cache_path, file_identity


def unpacked(archive: Path, names: tuple[str, ...]) -> list[Path]:
    """The members called `names`, in the cache; where that cannot be written, in a temporary folder."""
    place = cache_path("unpacked", str(archive.resolve()))
    try:
        return _unpack(archive, names, place)
    except OSError:
        return _unpack(archive, names, Path(_temporary_folder().name) / place.name)


def extract(archive: Path, names: Collection[str], folder: Path) -> set[str]:
    """Write those members whose last name is among `names` straight into `folder`. Return the ones found."""
    found: set[str] = set()
    with contextlib.closing(_members(archive)) as members:
        for path, size, blocks in members:
            # Windows' rules know both kinds of slash, and drives.
            member = PureWindowsPath(path)
            if member.anchor or ".." in member.parts:
                raise DataError(f"{archive} is unsafe: its member {path!r} points outside it. Delete it.")
            if member.name in names and member.name not in found and "__MACOSX" not in member.parts:
                if size > shutil.disk_usage(folder).free:
                    raise OSError(f"{folder} has no room for the {size:,} bytes of {path} in {archive}")
                with atomic_write(folder / member.name) as partial, partial.open("wb") as file:
                    file.writelines(blocks)
                found.add(member.name)
    return found


def _members(archive: Path) -> Generator[tuple[str, int, Iterator[bytes]], None, None]:
    """The path, size and content of each file."""
    with archive.open("rb") as file, _reading(archive):
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(file) as packed:
                for item in packed.infolist():
                    if not item.is_dir():
                        yield item.filename, item.file_size, _blocks(archive, packed.open, item)
            return
        with tarfile.open(fileobj=file) as tarball:
            for member in tarball:
                if member.size < 0:  # Older versions of tarfile would go round in circles.
                    raise ValueError("a member has a negative size")
                if member.isfile():
                    yield member.name, member.size, _blocks(archive, tarball.extractfile, member)
            # A compressed stream is compared with its checksum only at its very end.
            tarball.fileobj.seek(0, os.SEEK_END)  # type: ignore[call-arg, union-attr]


def _blocks(archive: Path, open_member: Callable[[Any], Any], member: Any) -> Iterator[bytes]:
    with _reading(archive), open_member(member) as content:
        while block := content.read(1 << 20):
            yield block


@contextlib.contextmanager
def _reading(archive: Path) -> Iterator[None]:
    """Damage makes zipfile, tarfile and their decompressors raise a dozen kinds of error."""
    try:
        yield
    except Exception as error:
        cause = str(error).partition("\n")[0] or "its sizes do not add up"
        raise DataError(
            f"{archive} is truncated or damaged ({cause}). Delete it, and fetch it again."
        ) from error


def _unpack(archive: Path, names: tuple[str, ...], folder: Path) -> list[Path]:
    def stamp(name: str) -> str:
        return repr((file_identity(archive), file_identity(folder / name)))

    def missing() -> Iterator[str]:
        for name in names:
            try:
                if (folder / f".{name}.stamp").read_text(errors="replace") != stamp(name):
                    yield name
            except OSError:
                yield name

    if any(missing()):
        with locked(folder):
            wanted = set(missing())
            if wanted and (absent := wanted - extract(archive, wanted, folder)):
                raise DataError(
                    f"{archive} does not hold {', '.join(sorted(absent))}: it is damaged, or another archive"
                )
            for name in wanted:
                (folder / f".{name}.stamp").write_text(stamp(name))
    return [folder / name for name in names]


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only process that writes to `folder`, and clear away what a killed one left."""
    from filelock import FileLock

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        for leftover in folder.glob(".*.partial"):
            leftover.unlink(missing_ok=True)
        yield


@functools.cache
def _temporary_folder() -> "tempfile.TemporaryDirectory[str]":
    """Kept here, so that it lasts until the process ends."""
    return tempfile.TemporaryDirectory(prefix="feedline-")
