"""A column of images that stay encoded until they are asked for."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.codecs.decoding import UINT8, Decoder
from feedline.codecs.geometry import view_of, whole_windows
from feedline.codecs.pixels import Pixels
from feedline.codecs.seek_index import SeekIndex, index_of
from feedline.columns.column import Column, OpenImages
from feedline.errors import DataError
from feedline.io.blobs import Blobs

_ROWS_TRIED_FOR_SHAPE = 16


class DecodingColumn(Column):
    """A column whose values are whatever its `open_images` makes."""

    decoded = True

    def take(self, rows: Array) -> Array:
        if not len(rows):
            return np.empty((0, *self.shape), self.dtype)
        opened = self.open_images(rows)
        _raise_first(opened)
        if (opened.sizes != opened.sizes[0]).any():
            raise DataError(
                "images of unequal size do not make one array: use a Loader with T.Resize((h, w))"
            )
        stack = np.empty((len(rows), *opened.sizes[0], opened.channels), opened.dtype)
        slots = iter(stack)
        for pixels in opened.pixels(whole_windows(opened.sizes)):
            _raise_first(opened)
            for place in range(len(pixels)):
                next(slots)[...] = view_of(pixels, place)
        return stack


class EncodedImages(DecodingColumn):
    """Images of any format and size, decoded by content to 8-bit RGB.

    `truncated` accepts files that end early. `as_stored` ignores EXIF orientation and drops alpha.
    """

    kind = "image"

    def __init__(self, blobs: Blobs, truncated: bool = False, as_stored: bool = False) -> None:
        self.blobs, self.truncated, self.as_stored = blobs, truncated, as_stored

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "index"}

    def __len__(self) -> int:
        return len(self.blobs)

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        for row in range(min(len(self), _ROWS_TRIED_FOR_SHAPE)):
            decoder = self.decoder(np.array([row]))
            if not decoder.errors:
                return (*decoder.sizes[0].tolist(), 3)
        return (256, 256, 3)

    @property
    def dtype(self) -> np.dtype[Any]:
        return UINT8

    @functools.cached_property
    def index(self) -> SeekIndex:
        return index_of(self.blobs.identity())

    @property
    def blocks(self) -> Array | None:  # type: ignore[override]
        return self.blobs.blocks

    def prefetch(self, rows: Array) -> None:
        self.blobs.prefetch(rows)

    def prepare(self, rows: Array, executor: Executor | None) -> None:
        from feedline.columns.indexing import build_index

        build_index(self, rows, executor)

    def describe(self, row: int) -> str:
        return self.blobs.describe(row)

    def decoder(self, rows: Array) -> Decoder:
        """Read `rows` and their headers."""
        return Decoder(
            self.blobs.read(rows),
            lambda place: self.describe(int(rows[place])),
            self.truncated,
            self.as_stored,
        )

    def open_images(self, rows: Array) -> "OpenFiles":
        decoder, keys = self.decoder(rows), self.blobs.keys(rows)
        return OpenFiles(
            decoder.sizes,
            UINT8,
            3,
            decoder,
            self.index,
            keys,
            errors=decoder.errors,
            orientations=decoder.orientations,
        )

    def save_index(self) -> None:
        """Let other processes have the newest seek records now, if the cache folder can take them."""
        with contextlib.suppress(OSError):
            self.index.save()


@dataclass
class OpenFiles(OpenImages):
    decoder: Decoder
    index: SeekIndex
    keys: Array
    reserve: Callable[[int], Array | None] | None = None
    """Set by a cache, to have whole images decoded straight into its memory."""

    def pixels(self, windows: Array) -> Iterator[Pixels]:
        return self.decoder.pixels(windows, self.index, self.keys, self.reserve)


def _raise_first(opened: OpenImages) -> None:
    if opened.errors:
        raise opened.errors[min(opened.errors)]
