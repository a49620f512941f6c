"""Taking files out of archives. No path that an archive names is ever written to."""

import contextlib
import errno
import os
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Collection, Generator, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from feedline.errors import DataError
from feedline.io import cache, locks
from feedline.io.storage import atomic_write


def unpacked(archive: Path, names: tuple[str, ...]) -> list[Path]:
    """The members called `names`, in the cache; where that cannot be written, in a temporary folder."""

    def fill(folder: Path) -> None:
        if absent := set(names) - extract(archive, names, folder):
            raise DataError(
                f"{archive} does not hold {', '.join(sorted(absent))}: it is damaged, or another archive"
            )

    folder = cache.cached_files(cache.Entry("unpacked", [archive], names), fill)
    return [folder / name for name in names]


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
                    room = f"{folder} has no room for the {size:,} bytes of {path} in {archive}"
                    raise OSError(errno.ENOSPC, room)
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


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only process that writes to `folder`, and clear away what a killed one left."""
    folder.mkdir(parents=True, exist_ok=True)
    with locks.exclusive(folder / ".lock"):
        for leftover in folder.glob(f".*.{'[0-9a-f]' * 12}.partial"):
            leftover.unlink(missing_ok=True)
        yield
