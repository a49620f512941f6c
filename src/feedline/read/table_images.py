"""The pictures that a table's column names or holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Column
from feedline.columns.encoded import EncodedImages
from feedline.columns.images import Images
from feedline.columns.objects import files_in
from feedline.columns.ragged import StringColumn
from feedline.io.address import Address
from feedline.read.arrow import arrow_values
from feedline.read.labels import without_point
from feedline.read.locate import locate_images, require_all

_NAMES_TRIED = 16
_ADVICE = "missing='drop' leaves such rows out."


@dataclass(frozen=True)
class Pictures:
    """How to find and decode them."""

    home: Path | Address
    """Where relative paths start, unless the user names a folder."""
    truncated: bool = False
    as_stored: bool = False
    is_strict: bool = False
    """Whether every file must be found inside the folder now. Otherwise a missing one fails when it is read."""
    storage_options: Mapping[str, Any] | None = None

    def column(
        self, table: str, cells: Column, root: Path | Address | None, missing: str, is_asked: bool
    ) -> tuple[Column, Array] | None:
        """The pictures that are there, and which rows have one. None if nobody asked and none is found."""
        everywhere = np.ones(len(cells), bool)
        if cells.decoded or cells.shape or not len(cells):
            return (cells, everywhere) if is_asked or len(cells.shape) != 1 else None
        folder = self.home if root is None else root
        tried = cells.take(np.unique(np.linspace(0, len(cells) - 1, _NAMES_TRIED).astype(np.int64))).tolist()
        is_remote = any("://" in name for name in tried if isinstance(name, str))
        if is_remote and not (is_asked or self.is_strict):
            return None  # A data file alone must not send us to other hosts.
        if (is_remote and not self.is_strict) or any(
            isinstance(cell, bytes | Mapping) or np.ndim(cell) or hasattr(cell, "getbands") for cell in tried
        ):
            options = {"truncated": self.truncated, "as_stored": self.as_stored}
            return Images(
                cells.whole().tolist(), root, storage_options=self.storage_options, **options
            ), everywhere
        names = _names(tried)
        found = locate_images(table, folder, names, self.is_strict)
        if not is_asked and not any(found):
            return None
        is_lazy = not self.is_strict and missing != "drop" and isinstance(folder, Path)
        if is_lazy and type(cells) is StringColumn and (paths := _whole_paths(cells, names, found)):
            return EncodedImages(files_in(folder, paths), self.truncated, self.as_stored), everywhere
        names = _names(cells.whole().tolist())
        found = locate_images(table, folder, names, self.is_strict)
        if missing != "drop" or not any(found):
            require_all(table, folder, names, found, _ADVICE)
        files = files_in(folder, list(filter(None, found)))
        return EncodedImages(files, self.truncated, self.as_stored), np.array(list(map(bool, found)))


def _names(cells: list[Any]) -> list[str]:
    """Ids may have been read as numbers."""
    return [cell.strip() if isinstance(cell, str) else without_point(str(cell)) for cell in cells]


def _whole_paths(cells: StringColumn, tried: list[str], found: list[str | None]) -> bytes | None:
    """The names as `Files` takes them, if they need no looking for. Millions then open at once."""
    import pyarrow.compute as pc

    if not any(found) or not all(
        path is None or (Path(name).name == Path(path).name and name.count("/") >= path.count("/"))
        for name, path in zip(tried, found, strict=True)
    ):
        return None
    is_plain = pc.match_substring_regex(
        arrow_values(cells), r"^[^\s\x00\\][^\x00\\]*\.[A-Za-z][A-Za-z0-9]{1,3}$"
    )
    if not pc.all(is_plain).as_py():
        return None
    letters = cells.data[cells.offsets[0] : cells.offsets[-1]]
    return np.insert(letters, cells.offsets[1:] - cells.offsets[0], 0).tobytes()
