"""A column of images that stay encoded until they are asked for."""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from feedline.aliases import Array
from feedline.codecs.decoding import Decoder
from feedline.codecs.formats import ImageFile, open_file
from feedline.codecs.geometry import copy_images, whole_windows
from feedline.codecs.ids import id_dtype
from feedline.codecs.modes import FLOAT32, UINT8, Colors, Decoding, Mode
from feedline.codecs.pixels import Pixels
from feedline.columns.column import Column, OpenImages
from feedline.columns.sizes import UNREADABLE, read_sizes, sizes_in_parallel
from feedline.errors import DataError
from feedline.io.blobs import Blobs

_ROWS_SAMPLED = 16
_ROWS_ON_ONE_THREAD = 4096  # More than a task of a loader has, which is on a thread of its own already.
_JPEG_MAGIC = b"\xff\xd8"


class DecodingColumn(Column):
    """A column whose values are whatever its `open_images` makes."""

    decoded = True

    def take(self, rows: Array) -> Array:
        if not len(rows):
            return np.empty((0, *self.shape), self.dtype)
        opened = self._open_values(rows)
        _raise_first(opened)
        if (opened.sizes != opened.sizes[0]).any():
            raise DataError(
                "images of unequal size do not make one array: use a Loader with T.Resize((h, w))"
            )
        stack = np.empty((len(rows), *opened.sizes[0], opened.channels), opened.dtype)
        homes = Pixels.of_stack(stack).table
        for pixels in opened.pixels(whole_windows(opened.sizes)):
            _raise_first(opened)
            copy_images(pixels.table, homes[: len(pixels)], opened.channels, opened.dtype.itemsize)
            homes = homes[len(pixels) :]
        stack = stack.astype(self.dtype, copy=False)
        return stack[..., 0] if self.kind == "mask" and opened.channels == 1 else stack

    def _open_values(self, rows: Array) -> OpenImages:
        """The images that `take` gives, which need not have a dtype that renderers take."""
        return self.open_images(rows)


class EncodedImages(DecodingColumn):
    """Images or masks of any format and size, decoded by content.

    `Decoding` describes the modes; "auto" is "stored" where most files are deep or have many bands, and
    otherwise "rgb". `truncated` accepts files that end early. `as_stored` ignores EXIF orientation and drops
    alpha. Unless `dtype` is given, that of stored levels and ids is the widest among a sample of the files.
    """

    kind = "image"

    def __init__(
        self,
        blobs: Blobs,
        truncated: bool = False,
        as_stored: bool = False,
        mode: Mode | Literal["auto"] = "auto",
        colors: Colors | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.blobs, self.truncated, self.as_stored = blobs, truncated, as_stored
        self.mode, self._colors, self._dtype = mode, colors, None if dtype is None else np.dtype(dtype)
        if mode == "ids":
            self.kind = "mask"

    def __len__(self) -> int:
        return len(self.blobs)

    @functools.cached_property
    def decoding(self) -> Decoding:
        """What the files are decoded to. Finding that out may read some of them."""
        plain = Decoding("rgb" if self.mode == "auto" else self.mode, self.truncated, self.as_stored)
        if self.mode in ("rgb", "pillow") or (self.mode == "auto" and self._starts_with_jpeg()):
            return plain
        if self._colors is not None:
            return replace(plain, dtype=id_dtype(self._colors), channels=1, colors=self._colors)
        files = self.sample()
        if self.mode == "auto":
            deep = [file for file in files if file.is_deep]
            if 2 * len(deep) <= len(files):
                return plain
            plain, files = replace(plain, mode="stored"), deep
        dtype = self._dtype or np.result_type(*[file.dtype for file in files] or [UINT8])
        bands = collections.Counter([file.bands for file in files] or [3]).most_common(1)[0][0]
        return replace(plain, dtype=dtype, channels=1 if self.mode == "ids" else bands)

    def sample(self) -> list[ImageFile]:
        """The headers of a few files, without those that cannot be read."""
        count = min(len(self), _ROWS_SAMPLED)
        # Rows that are stored together are far cheaper to read together.
        last = len(self) - 1 if self.blocks is None else count - 1
        files, opened = self.blobs.read(np.linspace(0, last, count).astype(np.int64)), []
        for place in range(count):
            with contextlib.suppress(Exception):  # The row reports it when it is read.
                opened.append(open_file(files[place], Decoding("stored")))
        return opened

    def _starts_with_jpeg(self) -> bool:
        return not len(self) or self.blobs.read(np.zeros(1, np.int64))[0][:2].tobytes() == _JPEG_MAGIC

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        channels = () if self.mode == "ids" else (self.decoding.channels,)
        for row in range(min(len(self), _ROWS_SAMPLED)):
            decoder = self.decoder(np.array([row]))
            if not decoder.errors:
                return (*decoder.sizes[0].tolist(), *channels)
        return (256, 256, *channels)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.decoding.dtype

    def as_masks(self) -> Column:
        return self if self.mode == "ids" else EncodedImages(self.blobs, self.truncated, mode="ids")

    @property
    def blocks(self) -> Array | None:  # type: ignore[override]
        return self.blobs.blocks

    def prefetch(self, rows: Array) -> None:
        self.blobs.prefetch(rows)

    def prepare(self, rows: Array, executor: Executor | None) -> None:
        """Fetch the files, and keep their sizes. A bad file is reported when it is loaded."""
        unknown = rows[self._sizes[rows, 0] == UNREADABLE]
        for part, sizes in sizes_in_parallel(self.blobs, self.decoding, unknown, executor):
            self._sizes[part] = sizes

    def stored_sizes(self, rows: Array) -> Array:
        unknown = rows[self._sizes[rows, 0] == UNREADABLE]
        if len(unknown) > _ROWS_ON_ONE_THREAD:
            self.prepare(np.unique(unknown), None)
        elif len(unknown):
            self._sizes[unknown] = read_sizes(self.blobs, self.decoding, unknown)
        return np.maximum(self._sizes[rows], 1).astype(np.int64)

    @functools.cached_property
    def _sizes(self) -> Array:
        return np.full((len(self), 2), UNREADABLE, np.int32)

    def describe(self, row: int) -> str:
        return self.blobs.describe(row)

    def decoder(self, rows: Array) -> Decoder:
        """Read `rows` and their headers, to decode them for a renderer: to bytes or single floats."""
        decoding = self.decoding
        return self._decoder(rows, decoding if decoding.dtype == UINT8 else replace(decoding, dtype=FLOAT32))

    def open_images(self, rows: Array) -> "OpenFiles":
        return self._open(self.decoder(rows))

    def _open_values(self, rows: Array) -> OpenImages:
        return self._open(self._decoder(rows, self.decoding))

    def _decoder(self, rows: Array, decoding: Decoding) -> Decoder:
        return Decoder(self.blobs.read(rows), lambda place: self.describe(int(rows[place])), decoding)

    def _open(self, decoder: Decoder) -> "OpenFiles":
        return OpenFiles(
            decoder.sizes,
            decoder.decoding.dtype,
            decoder.decoding.channels,
            decoder,
            errors=decoder.errors,
            orientations=decoder.orientations,
        )


@dataclass
class OpenFiles(OpenImages):
    decoder: Decoder
    reserve: Callable[[int], Array | None] | None = None
    """Set by a cache, to have whole images decoded straight into its memory."""

    def pixels(self, windows: Array) -> Iterator[Pixels]:
        return self.decoder.pixels(windows, self.reserve)


def _raise_first(opened: OpenImages) -> None:
    if opened.errors:
        raise opened.errors[min(opened.errors)]
