"""An image column shrunk to a largest side: the one lossy shortcut."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.data.column import Column, OpenImages
from feedline.data.encoded import DecodingColumn, OpenFiles
from feedline.images.geometry import view_of, whole_windows
from feedline.images.ordinary import resize
from feedline.images.pixels import ADDRESS, Pixels

_CHUNK_BYTES = 4 << 20


class ResizedImages(DecodingColumn):
    """Images keep their proportions, and those that are small enough keep their pixels."""

    def __init__(self, column: Column, max_side: int) -> None:
        self.column, self.max_side = column, max_side

    def __len__(self) -> int:
        return len(self.column)

    @property
    def shape(self) -> tuple[int, ...]:
        shape = (*self.column.shape, 1)
        return (*self._shrunk(np.array([shape[:2]]))[0].tolist(), shape[2])

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8 if self.column.dtype == np.uint8 else np.float32)

    @property
    def blocks(self) -> Array | None:
        return getattr(self.column, "blocks", None)

    def expect(self, rows: Array) -> None:
        if hasattr(self.column, "expect"):
            self.column.expect(rows)

    def describe(self, row: int) -> str:
        return self.column.describe(row)

    def check(self) -> None:
        self.column.check()

    def open_images(self, rows: Array) -> OpenImages:
        full = self.column.open_images(rows)
        sizes = self._shrunk(full.sizes)
        if np.array_equal(sizes, full.sizes):
            return full
        return _Shrinking(sizes, full.dtype, full.channels, full, errors=full.errors)

    def _shrunk(self, sizes: Array) -> Array:
        longest = np.maximum(sizes.max(axis=1, keepdims=True), self.max_side)
        return np.maximum((2 * sizes * self.max_side + longest) // (2 * longest), 1)


@dataclass
class _Shrinking(OpenImages):
    full: OpenImages

    def pixels(self, windows: Array) -> Iterator[Pixels]:
        images, size = [], 0
        for count, image in enumerate(self._images(), 1):
            images.append(image)
            size += 0 if image is None else image.nbytes
            if size >= _CHUNK_BYTES or count == len(self.sizes):
                yield Pixels.of_images(images, self.dtype, self.channels)
                images, size = [], 0

    def _images(self) -> Iterator[Array | None]:
        sizes = iter(self.sizes.tolist())
        if isinstance(self.full, OpenFiles):
            yield from (self.full.decoder.shrunk(place, *size) for place, size in enumerate(sizes))
            return
        for chunk in self.full.pixels(whole_windows(self.full.sizes)):
            for place, size in zip(range(len(chunk)), sizes, strict=False):
                yield resize(view_of(chunk, place), *size) if chunk.table[place, ADDRESS] else None
