"""IDX, the format of MNIST and its relatives."""

import gzip
import math
import struct
import zlib
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.columns.parsed import Writer, parsed
from feedline.data.dataset import Dataset
from feedline.errors import DataError
from feedline.read.common import as_labels, dataset_of, existing_file, first_bytes
from feedline.read.origin import by_reference

GZIP_MAGIC = b"\x1f\x8b"
_DTYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_BEST_DEFLATE_RATIO = 1032
_BLOCK_BYTES = 1 << 22


@by_reference("images", "labels")
def idx(images: PathLike, labels: PathLike | None = None) -> Dataset:
    """Read an IDX file of images, as MNIST's are, and one of their labels.

    The files may be of any element type. `fl.load` is what turns EMNIST upright and numbers its letters from
    0.

    Parameters
    ----------
    images, labels : path or address
        Each plain or gzipped, whatever its name. `labels` may be left out.
    storage_options : dict, optional
        For fsspec, if they are addresses.

    Returns
    -------
    Dataset
        `image` and `label`, as stored.

    Examples
    --------
    >>> header = np.array([0x803, 5, 28, 28], ">u4").tobytes()
    >>> np.frombuffer(header + bytes(5 * 28 * 28), np.uint8).tofile("images-idx3-ubyte")
    >>> fl.read.idx("images-idx3-ubyte")
    Dataset(5 rows; image: uint8 28x28)
    """
    columns = {"image": idx_array(images)}
    if columns["image"].ndim < 3:
        raise DataError(
            f"{images} holds an array of shape {columns['image'].shape}, not images. "
            "The order of the arguments is idx(images, labels)."
        )
    if labels is not None:
        values = idx_array(labels)
        if len(values) != len(columns["image"]):
            raise DataError(
                f"{images} has {len(columns['image']):,} images, but {labels} has {len(values):,} labels: "
                "are they of the same split?"
            )
        if values.ndim > 2:
            raise DataError(f"{labels} holds an array of shape {values.shape}: images, not labels")
        columns["label"] = as_labels(values)
    return dataset_of(images, columns)


def idx_array(path: PathLike) -> Array:
    """The array in an IDX file, as a read-only memory map."""
    source = existing_file(path, "an IDX file")
    if first_bytes(source, 2) == GZIP_MAGIC:
        found = parsed("idx", [source], lambda writer: _inflate(source, writer))
        return found.arrays["bytes"].view(found.facts["dtype"]).reshape(found.facts["shape"])
    with source.open("rb") as file:
        dtype, shape, size = _header(source, file)
        start = file.tell()
    _check_size(source, shape, size, source.stat().st_size - start)
    return np.memmap(source, dtype, "r", start, shape) if size else np.empty(shape, dtype)


def is_idx_header(start: bytes) -> bool:
    return len(start) >= 4 and start[:2] == b"\0\0" and start[2] in _DTYPES and 1 <= start[3] <= 8


def _header(source: Path, file: BufferedIOBase) -> tuple[str, tuple[int, ...], int]:
    """The dtype, the shape, and the bytes that should follow."""
    magic = file.read(4)
    if not is_idx_header(magic):
        raise DataError(
            f"{source} is not an IDX file: its magic number is {magic.hex(' ') or 'missing'}, "
            "where images have 00 00 08 03 and labels 00 00 08 01"
        )
    sizes = file.read(4 * magic[3])
    if len(sizes) < 4 * magic[3]:
        raise DataError(f"{source} is truncated: it ends inside its header. Download it again.")
    dtype, shape = _DTYPES[magic[2]], struct.unpack(f">{magic[3]}I", sizes)
    return dtype, shape, math.prod(shape) * np.dtype(dtype).itemsize


def _check_size(source: Path, shape: tuple[int, ...], expected: int, actual: int) -> None:
    if actual != expected:
        fault = f"truncated, with at most {actual:,}" if actual < expected else "longer than that"
        raise DataError(
            f"{source} should hold {expected:,} bytes for shape {shape}, but is {fault}. Download it again."
        )


def _inflate(source: Path, writer: Writer) -> None:
    try:
        with gzip.open(source) as file:
            dtype, shape, size = _header(source, file)
            _check_size(source, shape, size, min(size, source.stat().st_size * _BEST_DEFLATE_RATIO))
            writer.append("bytes", np.empty(0, np.uint8))
            while writer.length("bytes") <= size and (block := file.read(_BLOCK_BYTES)):
                writer.append("bytes", np.frombuffer(block, np.uint8))
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DataError(
            f"{source} is a truncated or damaged gzip file ({error}). Download it again."
        ) from None
    _check_size(source, shape, size, writer.length("bytes"))
    writer.facts.update(dtype=dtype, shape=shape)
