"""What the readers of annotated images share."""

from collections.abc import Mapping
from pathlib import Path

from feedline.aliases import Array
from feedline.columns.ragged import RaggedColumn
from feedline.errors import DataError
from feedline.io.address import Address
from feedline.io.listing import list_images
from feedline.read.labels import names_by_id

_NAMED_AT_MOST = 5


def images_under(folder: Path | Address) -> list[str]:
    """The sorted paths, from `folder`, of the images at any depth under it."""
    joined = b"".join(list_images(folder).values()).decode(errors="surrogateescape")
    return sorted(joined.split("\0")[:-1])


def without_suffix(path: str) -> str:
    stem, dot, suffix = path.rpartition(".")
    return stem if dot and "/" not in suffix else path


def by_stem(folder: Path | Address, paths: list[str]) -> dict[str, str]:
    """`paths` by what is left of each without its suffix, which must tell them apart."""
    found: dict[str, str] = {}
    for path in paths:
        if (other := found.setdefault(without_suffix(path), path)) != path:
            raise DataError(
                f"{folder} has both {other} and {path}, so their annotations cannot be told apart"
            )
    return found


def labels_column(ids: Array, offsets: Array, names: Mapping[int, str]) -> RaggedColumn:
    """Each image's class ids, with the names of the classes. Two ids may share a name."""
    column = RaggedColumn(ids, offsets)
    column.classes = names_by_id({f"<{number}>": number for number in names})
    for number, name in names.items() if column.classes else ():
        column.classes[number] = name  # type: ignore[index]
    return column


def some_of(names: list[str]) -> str:
    return ", ".join(names[:_NAMED_AT_MOST]) + (", ..." if len(names) > _NAMED_AT_MOST else "")
