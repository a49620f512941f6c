"""An image column shrunk to a largest side: the one lossy shortcut."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.codecs.geometry import view_of, whole_windows
from feedline.codecs.pillow import resize
from feedline.codecs.pixels import ADDRESS, Pixels
from feedline.columns.column import Column, ColumnOver, OpenImages
from feedline.columns.encoded import DecodingColumn, OpenFiles

_CHUNK_BYTES = 4 << 20


class ResizedImages(ColumnOver, DecodingColumn):
    """Images keep their proportions, and those that are small enough keep their pixels."""

    def __init__(self, column: Column, max_side: int) -> None:
        super().__init__(column)
        self.max_side = max_side

    @property
    def shape(self) -> tuple[int, ...]:
        shape = (*self.column.shape, 1)
        return (*self._shrunk(np.array([shape[:2]]))[0].tolist(), shape[2])

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8 if self.column.dtype == np.uint8 else np.float32)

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
