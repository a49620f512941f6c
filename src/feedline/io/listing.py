"""The image files under a folder, in torchvision's order, with a cache that notices changes."""

import contextlib
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from feedline.errors import DataError
from feedline.io.address import Address
from feedline.io.cache import CannotWriteError, Draft, Entry, writing

_VERSION = 1
_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".webp", ".avif", ".gif", ".bmp", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".j2k", ".mpo", ".tga", ".pcx", ".qoi"),
    # Pillow reads these only with a plug-in. Listed, they raise; left out, photographs would go missing.
    *(".heic", ".heif", ".jxl"),
)
_CLUTTER = frozenset({"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "lost+found"})
# File systems round times, so a folder that changed this lately could change again under the same stamp.
_SETTLED_NS = 2_000_000_000
_FEWEST_WORTH_CACHING = 1000


class Folder(NamedTuple):
    """What lies directly in one folder."""

    stamp: tuple[int, ...]
    """Changes when an entry is added, removed or renamed. All zeros if it cannot be trusted yet."""
    images: bytes
    """Sorted paths from the root, each followed by a NUL."""
    folders: bytes
    """Likewise."""


def is_image_name(name: str) -> bool:
    return name.lower().endswith(_EXTENSIONS)


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or one that an operating system or a tool leaves about."""
    return name.startswith(".") or name in _CLUTTER


def list_images(root: Path | Address) -> dict[str, bytes]:
    """For each folder in `root`, the images at any depth under it, as paths that each end in a NUL.

    Images in `root` itself come under "". Links are followed; hidden files and folders are left out.
    """
    if isinstance(root, Address):
        return _list_remote(root)
    entry = Entry("listing", [], _VERSION, str(root.resolve()))
    known = _load(entry)
    found = dict(_walk(root, "", known, ()))
    if found != known and sum(folder.images.count(0) for folder in found.values()) >= _FEWEST_WORTH_CACHING:
        with contextlib.suppress(CannotWriteError):
            entry.get(lambda draft: _save(root, found, draft), again=True)
    grouped: dict[str, list[bytes]] = {}
    for path in sorted(found):
        grouped.setdefault(path.partition("/")[0], []).append(found[path].images)
    return {name: b"".join(grouped[name]) for name in sorted(grouped)}


def _list_remote(root: Address) -> dict[str, bytes]:
    grouped: dict[str, list[str]] = {"": []}
    for path in sorted(root.listing, key=lambda path: path.rpartition("/")[::2]):
        *folders, name = parts = path.split("/")
        if not any(is_clutter(part) for part in parts):
            images = grouped.setdefault(folders[0] if folders else "", [])
            if is_image_name(name):
                images.append(path)
    return {name: _join("", grouped[name]) for name in sorted(grouped)}


def _walk(
    root: Path, path: str, known: dict[str, Folder], above: tuple[tuple[int, int], ...]
) -> Iterator[tuple[str, Folder]]:
    try:
        status = (root / path).stat()
        inode = (status.st_dev, status.st_ino)
        if status.st_ino and inode in above:  # A link back to a folder that holds it.
            return
        stamp = (status.st_ino % 2**63, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        folder = known.get(path)
        if folder is None or folder.stamp != stamp:
            settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
            folder = _read(root, path, stamp if settled else (0, 0, 0, 0))
    except OSError as error:
        raise DataError(f"the folder {root / path} cannot be listed: {error.strerror}") from error
    yield path, folder
    for child in _split(folder.folders):
        yield from _walk(root, child, known, (*above, inode))


def _read(root: Path, path: str, stamp: tuple[int, ...]) -> Folder:
    images, folders = [], []
    with os.scandir(root / path) as entries:
        for entry in entries:
            name = entry.name
            if is_clutter(name):
                continue
            if entry.is_dir():
                folders.append(name)
            elif is_image_name(name):
                images.append(name)
            elif entry.is_symlink() and not entry.is_file():
                if not re.search(r"\.\w{1,4}$", name):  # Left out, a class would shift the others' labels.
                    raise DataError(f"{entry.path} is a link to nothing: mount its disk, or remove it")
                # What it points to can appear without this folder changing.
                stamp = (0, 0, 0, 0)
    prefix = f"{path}/" if path else ""
    return Folder(stamp, _join(prefix, sorted(images)), _join(prefix, sorted(folders)))


def _join(prefix: str, names: list[str]) -> bytes:
    return os.fsencode(prefix + f"\0{prefix}".join(names) + "\0") if names else b""


def _split(joined: bytes) -> list[str]:
    return os.fsdecode(joined).split("\0")[:-1]


def _save(root: Path, found: dict[str, Folder], draft: Draft) -> None:
    # Each folder has its own stamp, so a change to one costs only that one's listing.
    draft.sources.append([str(root.resolve())])
    draft.facts.update({path: [*at.stamp, len(at.images), len(at.folders)] for path, at in found.items()})
    with writing(), (draft.folder / "names").open("wb") as names:
        names.writelines(folder.images + folder.folders for folder in found.values())


def _load(entry: Entry) -> dict[str, Folder]:
    with contextlib.suppress(OSError):
        if stored := entry.find():
            with stored.open("names") as names:
                return {
                    path: Folder(tuple(stamp), names.read(images), names.read(folders))
                    for path, (*stamp, images, folders) in stored.facts.items()
                }
    return {}
