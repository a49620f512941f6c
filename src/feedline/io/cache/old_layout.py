"""What release 0.1.0 left in the cache folder. Nothing reads it any more.

It lies among whatever else shares the folder, so it is ours only if both its name and its content say so.
"""

import contextlib
import re
import time
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from feedline.io.storage import bytes_in, cache_folder

_PARSED = ("cifar", "emnist", "hdf5", "idx", "leaf", "parquet", "pt", "tar", "text", "tff")
_DIGEST = r"[0-9a-f]{32}"
_PARTIAL = r"\..+\.[0-9a-f]{12}\.partial"
_FILES_OF = {
    "seek": rf"\d{{20}}-[0-9a-f]{{8}}\.segment|{_PARTIAL}",
    **dict.fromkeys(_PARSED, rf"\d+|manifest|{_PARTIAL}"),
}


def entries(unused_for: float = 0) -> Iterator[tuple[Path, list[Path]]]:
    """Each entry, and its files and folders in an order in which they can be deleted."""
    for kind in ("listings", "remote", "unpacked", *_FILES_OF):
        folder = cache_folder() / kind
        with contextlib.suppress(OSError):
            if folder.is_symlink() or (unused_for and time.time() - folder.stat().st_mtime < unused_for):
                continue
            for path in sorted(folder.iterdir()):
                with contextlib.suppress(OSError, ValueError, zipfile.BadZipFile):
                    if re.match(_DIGEST, path.name) and not path.is_symlink() and (own := _own(kind, path)):
                        yield path, own


def size(files: list[Path]) -> int:
    return sum(bytes_in(path) for path in files if not path.is_dir())


def remove(files: list[Path]) -> None:
    for path in files:
        with contextlib.suppress(OSError):
            path.rmdir() if path.is_dir() else path.unlink()


def _own(kind: str, path: Path) -> list[Path]:
    if kind == "remote":
        if not (path.parent / ".tally").is_file():
            return []
        if path.suffix == ".copy" and (path / "manifest").is_file():
            return [*sorted(path.rglob("*"), reverse=True), path]
        return [path] if path.is_file() and re.fullmatch(rf"{_DIGEST}([-+][0-9a-f]+)?", path.name) else []
    if not re.fullmatch(_DIGEST, path.name):
        return []
    if kind == "listings":
        with zipfile.ZipFile(path) as archive:
            return [path] if set(archive.namelist()) == {"paths", "table", "entries"} else []
    files = list(path.iterdir())
    if not files or any(file.is_symlink() or not file.is_file() for file in files):
        return []
    if kind == "unpacked":
        pairs = [(file, path / f".{file.name}.stamp") for file in files]
        own = [file for pair in pairs if pair[1] in files for file in pair]
        return [*own, path / ".lock", path] if own else []
    if not all(re.fullmatch(_FILES_OF[kind], file.name) for file in files):
        return []
    lock = path.with_suffix(".lock")
    # A conversion that was killed has no manifest, but has left its lock.
    return [*files, path, lock] if kind == "seek" or lock.is_file() or _is_sealed(path) else []


def _is_sealed(entry: Path) -> bool:
    text = (entry / "manifest").read_bytes()
    return int(text[:8], 16) == zlib.crc32(text[8:])
