"""What lies directly in a folder, whether it is local or in a store."""

import itertools
import os
import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from feedline.errors import DataError
from feedline.io.address import Address
from feedline.io.listing import is_clutter, is_image_name

Place = Path | Address

_PEEKED_ENTRIES = 200
_COMPRESSED = re.compile(r"\.(gz|bz2|xz|zstd?)$")


class Contents(NamedTuple):
    """What lies in a local folder, in sorted order. Images are not listed, since there may be a million."""

    folders: list[Path]
    files: list[Path]
    has_images: bool


def contents_of(folder: Path) -> Contents:
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not is_clutter(entry.name)]
    others = sorted(
        (entry for entry in entries if not is_image_name(entry.name)), key=lambda entry: entry.name
    )
    return Contents(
        [folder / entry.name for entry in others if entry.is_dir()],
        [folder / entry.name for entry in others if entry.is_file()],
        len(others) < len(entries),
    )


def only_one(place: Place, candidates: list[Path]) -> Path:
    """The one of `candidates`, or an error that asks the user to choose."""
    if len(candidates) > 1:
        raise DataError(f"{place} holds {[entry.name for entry in candidates[:10]]}: give the path of one")
    return candidates[0]


def name_of(place: Place) -> str:
    name = PurePosixPath(str(place)).name if isinstance(place, Address) else place.name
    return unquote(name) if isinstance(place, Address) and place.is_web else name


def plain_suffix(name: str) -> str:
    """In lower case, and `.csv` for `a.csv.gz`."""
    return PurePosixPath(_COMPRESSED.sub("", name.lower())).suffix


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
            found = {name: stat is None for name, stat in folder.children().items()}
        else:
            with os.scandir(folder) as listing:
                found = {entry.name: entry.is_dir() for entry in listing}
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return {}
    return {name: found[name] for name in sorted(found) if not is_clutter(name)}


def subfolders_of(folder: Place) -> list[str]:
    return [name for name, is_folder in entries_of(folder).items() if is_folder]


def holds_images(folder: Path) -> bool:
    """Whether images lie directly in `folder`, going by its first entries: it may have a million."""
    if not folder.is_dir():
        return False
    with os.scandir(folder) as listing:
        return any(is_image_name(entry.name) for entry in itertools.islice(listing, _PEEKED_ENTRIES))
