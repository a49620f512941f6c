"""Image files that a container, such as HDF5, holds as rows of bytes."""

import re

from feedline.aliases import Array
from feedline.columns.column import Column
from feedline.io.blobs import Blobs
from feedline.io.packed import Packed

_JPEG_OR_PNG = re.compile(rb"\xff\xd8\xff[\xc0-\xfe]|\x89PNG\r\n\x1a\n")
_OTHER_IMAGE = re.compile(
    rb"GIF8[79]a.{4}[^ -~]|RIFF.{4}WEBP|II\*\0|MM\0\*|BM.{4}\0{4}|.{4}ftypavif", re.DOTALL
)


def starts_image(content: bytes) -> bool:
    """Whether `content` starts as an image file does."""
    return bool(_JPEG_OR_PNG.match(content) or _OTHER_IMAGE.match(content))


def unpadded_file(content: bytes) -> bytes:
    """Without the zeros that fill a row of fixed width, unless the format's own bytes may end in zeros."""
    return content if _OTHER_IMAGE.match(content) else content.rstrip(b"\0")


class EmbeddedFiles(Blobs):
    """The rows of a uint8 column, ragged or padded with zeros, as files."""

    def __init__(self, rows: Column, source: str, field: str) -> None:
        self._rows, self._source, self._field = rows, source, field

    def __len__(self) -> int:
        return len(self._rows)

    def read(self, rows: Array) -> Packed:
        if not self._rows.ragged:
            return Packed.of([unpadded_file(row.tobytes()) for row in self._rows.take(rows)])
        content, lengths = self._rows.unpadded(rows)
        stops = lengths.cumsum()
        return Packed(content, stops - lengths, stops)

    def describe(self, row: int) -> str:
        return f"{self._field!r} in row {row} of {self._source}"
