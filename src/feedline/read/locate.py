"""Find the image files that a table names."""

import functools
import os
import posixpath
from collections.abc import Callable, Sequence
from pathlib import Path

from feedline.errors import DataError
from feedline.io.address import Address

_EXTENSIONS = ("", ".jpg", ".jpeg", ".JPEG", ".JPG", ".png", ".PNG", ".webp", ".bmp", ".tif", ".tiff", ".gif")
# For more names than this, listing their folders is quicker than asking for each.
_MOST_ASKED_FOR = 64


def locate_images(
    table: object, folder: Path | Address, names: Sequence[str], confined: bool = True
) -> list[str | None]:
    """Each image's path from `folder`: its name, with or without an extension, directly or under `a/b/c/`.

    Of several files that fit a name, the same kind is always preferred. `confined` finds none outside `folder`.
    """
    if not (folder.listing if isinstance(folder, Address) else folder.is_dir()):
        raise DataError(f"{folder} is not a folder: name the one that holds the images of {table}")
    tests: list[Callable[[str], bool]]
    if isinstance(folder, Address):
        root, tests = "", [folder.listing.__contains__]
    else:
        root = os.path.normpath(folder).replace(os.sep, "/").rstrip("/") + "/"
        # A listing knows nothing of file systems that ignore letter case, so the system has the last word.
        asked = functools.partial(_is_file_in, root)
        tests = [_is_listed_in(root), asked] if len(names) > _MOST_ASKED_FOR else [asked]

    def find(name: str) -> str | None:
        # Strings, since a Path costs more than the system call.
        if "/" in name or "\\" in name:
            name = posixpath.normpath(name.replace("\\", "/")).removeprefix(root)
            if confined and (name.startswith("../") or os.path.isabs(name)):  # noqa: PTH117
                return None
        stems = [name, "/".join([*name[:3], name])] if "/" not in name and "." not in name[:3] else [name]
        for is_file in tests if name else ():
            for stem in stems:
                for extension in _EXTENSIONS:
                    if is_file(stem + extension):
                        return stem + extension
        return None

    return list(map(find, names))


def require_all(
    table: object, folder: Path | Address, names: Sequence[str], paths: Sequence[str | None], advice: str
) -> None:
    if missing := [name for name, path in zip(names, paths, strict=True) if path is None]:
        raise DataError(
            f"{len(missing):,} of the {len(names):,} images of {table} are missing from {folder}: "
            f"{', '.join(missing[:10])}{', ...' if len(missing) > 10 else ''}. Each should be inside it, as "
            f"<id>, <id>.jpg or a/b/c/<id>.jpg. {advice}"
        )


def _is_file_in(root: str, path: str) -> bool:
    return os.path.isfile(os.path.join(root, path))  # noqa: PTH113, PTH118


def _is_listed_in(root: str) -> Callable[[str], bool]:
    @functools.cache
    def files_of(folder: str) -> frozenset[str]:
        try:
            with os.scandir(os.path.join(root, folder)) as entries:  # noqa: PTH118
                return frozenset(entry.name for entry in entries if entry.is_file())
        except (OSError, ValueError):
            return frozenset()

    def is_listed(path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return name in files_of(folder)

    return is_listed
