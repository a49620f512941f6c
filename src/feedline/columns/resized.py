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
    """Images keep their proportions, and those that are small enough keep their pixels. Masks keep their ids."""

    def __init__(self, column: Column, max_side: int) -> None:
        super().__init__(column)
        self.max_side = max_side

    @property
    def shape(self) -> tuple[int, ...]:
        shape = (*self.column.shape, 1)
        size = self._shrunk(np.array([shape[:2]]))[0].tolist()
        return tuple(size) if self.kind == "mask" and shape[2] == 1 else (*size, shape[2])

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype = self.column.dtype
        return dtype if self.kind == "mask" or dtype == np.uint8 else np.dtype(np.float32)

    def as_masks(self) -> Column:
        return self if self.kind == "mask" else ResizedImages(self.column.as_masks(), self.max_side)

    def open_images(self, rows: Array) -> OpenImages:
        full = self.column.open_images(rows)
        sizes = self._shrunk(full.sizes)
        if np.array_equal(sizes, full.sizes):
            return full
        nearest = self.kind == "mask"
        return _Shrinking(
            sizes,
            full.dtype,
            full.channels,
            full,
            nearest,
            errors=full.errors,
            orientations=full.orientations,
        )

    def _shrunk(self, sizes: Array) -> Array:
        longest = np.maximum(sizes.max(axis=1, keepdims=True), self.max_side)
        return np.maximum((2 * sizes * self.max_side + longest) // (2 * longest), 1)


@dataclass
class _Shrinking(OpenImages):
    full: OpenImages
    nearest: bool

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
        if isinstance(self.full, OpenFiles) and self.full.decoder.decoding.is_rgb:
            yield from (self.full.decoder.shrunk(place, *size) for place, size in enumerate(sizes))
            return
        for chunk in self.full.pixels(whole_windows(self.full.sizes)):
            for place, (height, width) in zip(range(len(chunk)), sizes, strict=False):
                readable = chunk.table[place, ADDRESS]
                yield resize(view_of(chunk, place), height, width, nearest=self.nearest) if readable else None
