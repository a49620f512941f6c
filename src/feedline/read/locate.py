"""Find the image files that a table names."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from feedline.errors import DataError
from feedline.io.address import Address

_EXTENSIONS = ("", ".jpg", ".jpeg", ".png", ".JPEG", ".JPG", ".PNG", ".webp", ".bmp", ".tif", ".tiff", ".gif")
_LAYOUTS: tuple[Callable[[str], str], ...] = (lambda name: name, lambda name: "/".join([*name[:3], name]))


def locate_images(table: Path, folder: Path | Address, names: Sequence[str]) -> list[str | None]:
    """Each image's path from `folder`: its name, with or without an extension, directly or under `a/b/c/`."""
    if not (folder.listing if isinstance(folder, Address) else folder.is_dir()):
        raise DataError(f"{folder} is not a folder: images= names the one that holds the images of {table}")
    is_file: Callable[[str], bool]
    if isinstance(folder, Address):
        root, is_file = "", folder.listing.__contains__
    else:
        root, is_file = os.path.normpath(folder).rstrip(os.sep) + os.sep, os.path.isfile
    ways = [(layout, extension) for extension in _EXTENSIONS for layout in _LAYOUTS]
    paths: list[str | None] = []
    for name in names:
        for place, (layout, extension) in enumerate(ways):
            # Strings, since a Path costs more than the system call.
            path = os.path.normpath(os.path.join(root, layout(name) + extension))  # noqa: PTH118
            if path.startswith(root) and is_file(path):
                paths.append(path[len(root) :])
                ways.insert(0, ways.pop(place))  # The next one most likely lies the same way.
                break
        else:
            paths.append(None)
    return paths


def require_all(
    table: Path, folder: Path | Address, names: Sequence[str], paths: Sequence[str | None], advice: str
) -> None:
    if missing := [name for name, path in zip(names, paths, strict=True) if path is None]:
        raise DataError(
            f"{len(missing):,} of the {len(names):,} images of {table} are missing from {folder}: "
            f"{', '.join(missing[:10])}{', ...' if len(missing) > 10 else ''}. Each should be inside it, as "
            f"<id>, <id>.jpg or a/b/c/<id>.jpg. {advice}"
        )
