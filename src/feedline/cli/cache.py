"""`feedline cache`. The folder may be shared with other things, so nothing goes because of where it lies.

An entry is deleted only if its name and all of its content are what Feedline writes. Links are never followed.
"""

import contextlib
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from feedline.cli import output
from feedline.io.storage import cache_folder

_DIGEST = re.compile(r"[0-9a-f]{32}")
_PARTIAL = r"\..+\.[0-9a-f]{12}\.partial"
_PARSED_FILE = re.compile(rf"\d+|manifest|{_PARTIAL}")
_SEGMENT = re.compile(rf"\d{{20}}-[0-9a-f]{{8}}\.segment|{_PARTIAL}")
_DOWNLOADS = {
    "datasets": "the catalogue's downloads",
    "remote": "remote files and inflated shards, under a cap",
}
_CONTENTS = {"seek": "JPEG seek indexes", "listings": "lists of image files", "unpacked": "unpacked archives"}


class _Entry(NamedTuple):
    path: Path
    files: list[Path]
    lock: Path | None = None
    """Held by a process that is writing the entry."""

    @property
    def size(self) -> int:
        return sum(map(_size_of, self.files))


def show(as_json: bool) -> None:
    root, kinds = cache_folder(), {}
    for kind, entries in _entries().items():
        kinds[kind] = {"entries": len(entries), "bytes": sum(entry.size for entry in entries)}
    downloads = {kind: bytes_in(root / kind) for kind in _DOWNLOADS if (root / kind).is_dir()}
    if as_json:
        return output.say_json({"folder": str(root), "rebuildable": kinds, "downloads": downloads})
    rows = [
        (kind, output.size(facts["bytes"]), _CONTENTS.get(kind, "parsed data"))
        for kind, facts in kinds.items()
    ]
    rows += [
        (kind, output.size(size), f"{_DOWNLOADS[kind]}; not cleared") for kind, size in downloads.items()
    ]
    output.say(f"The cache is {root}{'' if rows else ', and is empty'}. FEEDLINE_CACHE moves it.")
    return output.say_table(rows, ("Folder", "Size", "Holds"), right=[1]) if rows else None


def clear(dry_run: bool, as_json: bool) -> None:
    from filelock import FileLock, Timeout

    removed, freed, busy = [], 0, []
    for entry in (entry for entries in _entries().values() for entry in entries):
        size = entry.size
        try:
            if not dry_run:
                with FileLock(entry.lock, timeout=0) if entry.lock else contextlib.nullcontext():
                    _delete(entry)
        except Timeout:
            busy.append(str(entry.path))
        else:
            removed.append(str(entry.path))
            freed += size
    if as_json:
        return output.say_json({"dry_run": dry_run, "removed": removed, "bytes": freed, "in_use": busy})
    for path in removed if dry_run else ():
        output.say(path)
    for path in busy:
        output.say(f"Left {path}, which another process is writing.")
    verb = "Would free" if dry_run else "Freed"
    return output.say(f"{verb} {output.size(freed)} in {cache_folder()}. Downloaded data stays.")


def bytes_in(folder: Path) -> int:
    return sum(_size_of(Path(parent, name)) for parent, _, names in os.walk(folder) for name in names)


def _entries() -> dict[str, list[_Entry]]:
    found: dict[str, list[_Entry]] = {}
    for kind in _children(cache_folder()):
        if kind.name not in _DOWNLOADS and kind.is_dir() and not kind.is_symlink():
            for path in _children(kind):
                if _DIGEST.fullmatch(path.name) and not path.is_symlink():
                    with contextlib.suppress(OSError, ValueError, zipfile.BadZipFile):
                        if entry := _recognised(kind.name, path):
                            found.setdefault(kind.name, []).append(entry)
    return found


def _recognised(kind: str, path: Path) -> _Entry | None:
    if kind == "listings" and path.is_file():
        with zipfile.ZipFile(path) as archive:
            return _Entry(path, [path]) if set(archive.namelist()) == {"paths", "table", "entries"} else None
    files = list(path.iterdir())
    names = {file.name for file in files}
    if not files or any(file.is_symlink() or not file.is_file() for file in files):
        return None
    if kind == "seek":
        return _Entry(path, files) if all(map(_SEGMENT.fullmatch, names)) else None
    if kind == "unpacked":
        stamped = [file for file in files if f".{file.name}.stamp" in names]
        own = [*stamped, *(path / f".{file.name}.stamp" for file in stamped)]
        return _Entry(path, own, path / ".lock") if own else None
    if "manifest" in names and all(map(_PARSED_FILE.fullmatch, names)):
        manifest = (path / "manifest").read_bytes()
        if int(manifest[:8], 16) == zlib.crc32(manifest[8:]):
            return _Entry(path, files, path.with_suffix(".lock"))
    return None


def _delete(entry: _Entry) -> None:
    for file in entry.files:
        file.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        entry.path.rmdir()


def _children(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError):
        yield from sorted(folder.iterdir())


def _size_of(file: Path) -> int:
    try:
        return file.lstat().st_size
    except OSError:
        return 0
