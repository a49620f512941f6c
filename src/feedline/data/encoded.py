"""A column of images that stay encoded until they are asked for."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.data.blobs import Blobs
from feedline.data.column import Column, OpenImages
from feedline.errors import DataError
from feedline.images import ordinary
from feedline.images.pixels import Pixels


class EncodedImages(Column):
    """Images of any format and size, decoded by content to 8-bit RGB.

    `truncated` accepts files that end early. `as_stored` ignores EXIF orientation and drops alpha.
    """

    def __init__(self, blobs: Blobs, truncated: bool = False, as_stored: bool = False) -> None:
        self.blobs, self.truncated, self.as_stored = blobs, truncated, as_stored

    def __len__(self) -> int:
        return len(self.blobs)

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        for row in range(min(len(self), 16)):
            opened = self.open_images(np.array([row]))
            if not opened.errors:
                return (*opened.sizes[0].tolist(), 3)
        return (256, 256, 3)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8)

    @property
    def blocks(self) -> Array | None:
        return self.blobs.blocks

    def expect(self, rows: Array) -> None:
        self.blobs.expect(rows)

    def describe(self, row: int) -> str:
        return self.blobs.describe(row)

    def take(self, rows: Array) -> Array:
        opened = self.open_images(rows)
        for error in opened.errors.values():
            raise error
        if len(np.unique(opened.sizes, axis=0)) > 1:
            raise DataError(
                "images of unequal size do not make one array: use a Loader with T.Resize((h, w))"
            )
        return np.array(opened.images)

    def open_images(self, rows: Array) -> "_Opened":
        packed = self.blobs.read(rows)
        errors = dict(packed.errors)
        images: list[Array | None] = [None] * len(rows)
        for place, row in enumerate(rows.tolist()):
            try:
                if place not in errors:
                    images[place] = ordinary.decode(packed[place], self.truncated, self.as_stored)
            except Exception as error:
                errors[place] = DataError(f"{self.describe(row)} cannot be decoded: {error}")
        sizes = np.array([(1, 1) if image is None else image.shape[:2] for image in images], np.int64)
        return _Opened(sizes, self.dtype, 3, images, errors=errors)


@dataclass
class _Opened(OpenImages):
    images: list[Array | None]

    def pixels(self, windows: Array) -> Iterator[Pixels]:
        yield Pixels.of_images(self.images, self.dtype, self.channels)
