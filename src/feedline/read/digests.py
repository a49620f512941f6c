"""A checksum that tells whether a reader has found the same rows again, perhaps on another machine."""

import zlib
from collections.abc import Iterator

import numpy as np

from feedline.aliases import Array
from feedline.columns.category import CategoryColumn
from feedline.columns.column import Column
from feedline.columns.dense import DenseColumn
from feedline.columns.encoded import EncodedImages
from feedline.columns.ragged import RaggedColumn, StringColumn
from feedline.columns.scattered import ScatteredColumn
from feedline.io.blobs import Blobs
from feedline.io.files import Files
from feedline.io.ranges import LocalFile, RandomFile, RemoteFile
from feedline.read.embedded import EmbeddedFiles
from feedline.read.parquet_columns import LazyColumn
from feedline.read.shards import CellColumn, ShardBlobs

_MOST_BYTES = 1 << 24
_SAMPLED_ROWS = 64
_SAMPLED_NAMES = 10_000
_TAIL_BYTES = 1 << 14


def rows_digest(column: Column) -> int:
    """Of file names and small arrays, and of a sample of large ones. Times are left out: copies differ."""
    digest = zlib.crc32(ascii((len(column), column.classes)).encode())
    for part in _parts(column):
        digest = zlib.crc32(part, digest)
    return digest


def _parts(column: Column) -> Iterator[bytes]:
    if isinstance(column, EncodedImages | CellColumn):
        yield from _blob_parts(column.blobs)
    elif isinstance(column, LazyColumn):
        yield from map(_outline, column.table.files)
    elif isinstance(column, DenseColumn):
        column.check()
        yield _sampled(column.array)
    elif isinstance(column, CategoryColumn):
        yield from (_sampled(column.codes), _sampled(column.names))
    elif isinstance(column, StringColumn):
        yield from (_sampled(column.offsets), _sampled(column.data))
    elif isinstance(column, RaggedColumn):
        yield from (_sampled(column.offsets), _sampled(column.values))
    elif isinstance(column, ScatteredColumn):
        yield column.take(_spread(len(column), _SAMPLED_ROWS)).tobytes()


def _blob_parts(blobs: Blobs) -> Iterator[bytes]:
    if isinstance(blobs, ShardBlobs):
        yield from map(_outline, blobs.files)
    elif isinstance(blobs, EmbeddedFiles):
        yield blobs.read(_spread(len(blobs), _SAMPLED_ROWS)).data.tobytes()
    elif isinstance(blobs, Files):
        yield blobs.names
    else:
        yield ascii([blobs.describe(row) for row in _spread(len(blobs), _SAMPLED_NAMES).tolist()]).encode()


def _outline(file: RandomFile) -> bytes:
    """A shard's name and size and, if it is at hand, its end: there Parquet sums up its content."""
    name = ascii(file.name.rpartition("/")[2]).encode()
    if isinstance(file, LocalFile):
        return name + file.read(max(file.size - _TAIL_BYTES, 0), file.size)
    return name + (b"%d" % file.size if isinstance(file, RemoteFile) else b"")


def _sampled(array: Array) -> bytes:
    if array.dtype.hasobject:
        return ascii([value for value in array.flat if isinstance(value, str | int | float)]).encode()
    if array.nbytes > _MOST_BYTES:
        array = array[_spread(len(array), max(_SAMPLED_ROWS, _TAIL_BYTES // array[:1].nbytes))]
    return array.tobytes()


def _spread(length: int, count: int) -> Array:
    return np.linspace(0, length - 1, min(length, count)).astype(np.int64)
