"""Encoded pictures that lie in an Arrow array, as Hugging Face keeps them: their bytes, or else their paths."""

import contextlib
from typing import Any, SupportsIndex

import numpy as np

from feedline.aliases import Array
from feedline.codecs import pillow
from feedline.columns.objects import files_at
from feedline.errors import DataError
from feedline.io.blobs import Blobs
from feedline.io.packed import Packed
from feedline.order.steps import offsets_of

_BINARY = ("binary", "large_binary", "binary_view")


def holds_files(values: Any) -> bool:
    """Whether an Arrow array holds bytes, or structs of "bytes" and "path"."""
    from pyarrow import types

    if types.is_struct(values.type):
        return {field.name for field in values.type} == {"bytes", "path"}
    return str(values.type) in _BINARY


class ArrowBlobs(Blobs):
    """The array may be mapped from disk. A row's bytes are touched only when it is read."""

    def __init__(self, name: str, values: Any, table: Any = None) -> None:
        """`table` is Hugging Face's own, which pickles as the paths of its files."""
        self._table = table
        self._name, self._chunks = (
            name,
            [chunk for chunk in getattr(values, "chunks", [values]) if len(chunk)],
        )
        self._starts = offsets_of([len(chunk) for chunk in self._chunks])

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return (
            super().__reduce_ex__(protocol) if self._table is None else (_reopened, (self._name, self._table))
        )

    def __len__(self) -> int:
        return int(self._starts[-1])

    def read(self, rows: Array) -> Packed:
        cells = self._cells(rows)
        files: list[Any] = [content for content, _ in cells]
        outside = [place for place, (content, path) in enumerate(cells) if content is None and path]
        if outside:
            read = files_at([cells[place][1] for place in outside]).read(np.arange(len(outside)))
            for number, place in enumerate(outside):
                files[place] = read.errors.get(number) or read[number]
        for place in (place for place, file in enumerate(files) if file is None):
            files[place] = DataError(f"{self.describe(int(rows[place]))} holds no picture")
        return Packed.of(files)

    def describe(self, row: int) -> str:
        [(_, path)] = self._cells(np.array([row]))
        return path or f"row {row} of {self._name!r}"

    def starts_with_a_picture(self) -> bool:
        with contextlib.suppress(Exception):  # Pillow raises many kinds.
            return pillow.open_image(self.read(np.zeros(1, np.int64))[0]) is not None
        return False

    def _cells(self, rows: Array) -> list[tuple[Any, str]]:
        """Each row's bytes as a buffer, or None; and its path, or ""."""
        import pyarrow as pa

        numbers, cells = np.searchsorted(self._starts, rows, "right") - 1, []
        for number, row in zip(numbers.tolist(), (rows - self._starts[numbers]).tolist(), strict=True):
            content, path = self._chunks[number][row], None
            if content.is_valid and isinstance(content, pa.StructScalar):
                content, path = content["bytes"], content["path"].as_py()
            cells.append((content.as_buffer() if content.is_valid else None, path or ""))
        return cells


def _reopened(name: str, table: Any) -> ArrowBlobs:
    return ArrowBlobs(name, table.table.column(name), table)
