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
from feedline.columns.results import is_pil
from feedline.io.address import Address
from feedline.read.arrow import TEXT, arrow_values, form_of, plain
from feedline.read.label_cells import without_point
from feedline.read.locate import locate_images, require_all

_NAMES_TRIED = 16
_WHOLE_PATH = r"^[^\s\x00\\][^\x00\\]*\.[A-Za-z][A-Za-z0-9]{1,3}$"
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
        tried = cells.take(np.unique(np.linspace(0, len(cells) - 1, _NAMES_TRIED).astype(np.int64))).tolist()
        has_addresses = not self.is_strict and any("://" in cell for cell in tried if isinstance(cell, str))
        if has_addresses and not is_asked:
            return None  # A data file alone must not send us to other hosts.
        if has_addresses or any(map(_is_picture, tried)):
            options: dict[str, Any] = {"truncated": self.truncated, "as_stored": self.as_stored}
            sources = cells.whole().tolist()
            return Images(sources, root, storage_options=self.storage_options, **options), everywhere  # type: ignore[arg-type]
        folder, names = self.home if root is None else root, _names(tried)
        found = locate_images(table, folder, names, self.is_strict)
        if not is_asked and not any(found):
            return None
        is_lazy = not self.is_strict and missing != "drop" and isinstance(folder, Path)
        if is_lazy and _lie_as_named(folder, names, found) and (paths := _joined_paths(cells)):
            return self._files(folder, paths), everywhere
        names = _names(cells.whole().tolist())
        found = locate_images(table, folder, names, self.is_strict)
        if missing != "drop" or not any(found):
            require_all(table, folder, names, found, _ADVICE)
        return self._files(folder, list(filter(None, found))), np.array(list(map(bool, found)))

    def _files(self, folder: Path | Address, paths: list[str] | bytes) -> Column:
        return EncodedImages(files_in(folder, paths), self.truncated, self.as_stored)


def _is_picture(cell: Any) -> bool:
    return isinstance(cell, bytes | Mapping | np.ndarray) or is_pil(cell)


def _names(cells: list[Any]) -> list[str]:
    """Ids may have been read as numbers."""
    return [cell.strip() if isinstance(cell, str) else without_point(str(cell)) for cell in cells]


def _lie_as_named(folder: Path | Address, names: list[str], found: list[str | None]) -> bool:
    """Whether some were found, and none needed an extension or folders added to its name."""
    pairs = [(name, path) for name, path in zip(names, found, strict=True) if path]
    return bool(pairs) and all(Path(str(folder), name) == Path(str(folder), path) for name, path in pairs)


def _joined_paths(cells: Column) -> bytes | None:
    """The names as `Files` takes them, if all look like whole paths. Millions then open at once."""
    import pyarrow as pa
    import pyarrow.compute as pc

    names = plain(arrow_values(cells))
    if form_of(names) != TEXT or not pc.all(pc.match_substring_regex(names, _WHOLE_PATH)).as_py():
        return None
    ended = pc.binary_join_element_wise(names, *pa.array(["", "\0"], names.type))
    return bytes(ended.buffers()[2][: pc.sum(pc.binary_length(ended)).as_py()])
