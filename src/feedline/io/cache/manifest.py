"""What an entry records of its sources and of its own files, and the rule by which it is still valid."""

import json
import os
import time
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from feedline.io.storage import file_identity

_NAME = "manifest"
_SAMPLED_BYTES = 1 << 16
_MOST_SAMPLED_FILES = 256


class Manifest(NamedTuple):
    version: str
    """A digest of the size and dates of every source."""
    sources: list[list[Any]]
    """Some of them, and any found on the way: each a `file_identity`, or just a path that must exist."""
    files: dict[str, list[int]]
    facts: dict[str, Any]

    def has_its_sources(self) -> bool:
        try:
            return all(list(file_identity(source[0]))[: len(source)] == source for source in self.sources)
        except OSError:
            return False


def write(folder: Path, version: str, sources: list[list[Any]], facts: dict[str, Any]) -> None:
    # Dated in the past, a file shows even an edit made within the same tick of the clock.
    past = time.time_ns() - 2 * 10**9
    for file in _files(folder):
        file.chmod(0o600)
        os.utime(file, ns=(past, past))
    text = json.dumps(Manifest(version, sources, stamps(folder), facts)).encode()
    (folder / _NAME).touch(0o600)
    (folder / _NAME).write_bytes(b"%08x" % zlib.crc32(text) + text)


def read(folder: Path) -> Manifest | None:
    """None if it is missing or damaged."""
    try:
        text = (folder / _NAME).read_bytes()
        return Manifest(*json.loads(text[8:])) if int(text[:8], 16) == zlib.crc32(text[8:]) else None
    except (OSError, ValueError):
        return None


def stamps(folder: Path) -> dict[str, list[int]]:
    """What changes when a file is cut, edited or left unwritten by a crash, without reading all of it."""
    files, found = _files(folder), {}
    for path in files:
        status = path.stat()
        stamp = found[path.relative_to(folder).as_posix()] = [status.st_size, status.st_mtime_ns]
        if len(files) <= _MOST_SAMPLED_FILES:
            with path.open("rb") as file:
                for start in (0, max(status.st_size - _SAMPLED_BYTES, 0)):
                    file.seek(start)
                    stamp.append(zlib.crc32(file.read(_SAMPLED_BYTES)))
    return found


def _files(folder: Path) -> list[Path]:
    found = [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]
    # The hidden files at the top are the marks of the entry's users.
    return [path for path in found if path.parent != folder or not path.name.startswith((".", _NAME))]
