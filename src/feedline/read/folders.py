"""What lies directly in a folder, whether it is local or in a store."""

import os
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from feedline.io.address import Address
from feedline.io.listing import _CLUTTER, _EXTENSIONS

Place = Path | Address


def is_clutter(name: str) -> bool:
    """Whether a file or folder is left by an operating system or a tool, and is no part of the data."""
    return name.startswith(".") or name in _CLUTTER


def is_image_name(name: str) -> bool:
    return name.lower().endswith(_EXTENSIONS) and not is_clutter(name)


def name_of(place: Place) -> str:
    name = PurePosixPath(str(place)).name if isinstance(place, Address) else place.name
    return unquote(name) if isinstance(place, Address) and place.is_web else name


def parent_of(place: Place) -> Place | None:
    """None at the top of a disk, a bucket or a server."""
    if isinstance(place, Path):
        return place.parent if place.parent != place else None
    url, mark, query = place.url.partition("?")
    above = url.rstrip("/").rpartition("/")[0]
    return place.sibling(f"{above}{mark}{query}") if above.partition("://")[2] else None


def entries_of(folder: Place) -> dict[str, bool]:
    """The sorted names in `folder`, each with whether it is a folder. Empty if it may not be listed."""
    try:
        if isinstance(folder, Address):
            found = _remote_entries(folder)
        else:
            with os.scandir(folder) as listing:
                found = {entry.name: entry.is_dir() for entry in listing}
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return {}
    return {name: found[name] for name in sorted(found) if not is_clutter(name)}


def subfolders_of(folder: Place) -> list[str]:
    return [name for name, is_folder in entries_of(folder).items() if is_folder]


def _remote_entries(folder: Address) -> dict[str, bool]:
    def listed(filesystem: Any, path: str) -> dict[str, bool]:
        prefix = path.rstrip("/") + "/"
        found = filesystem.ls(prefix if folder.is_web else path, detail=True)
        names = {item["name"].removeprefix(prefix).rstrip("/"): item["type"] == "directory" for item in found}
        return {
            unquote(name) if folder.is_web else name: is_folder
            for name, is_folder in names.items()
            if name and "/" not in name and "?" not in name
        }

    return folder.request(listed)
