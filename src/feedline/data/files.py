"""Blobs that are whole files under one folder."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.data.blobs import Blobs
from feedline.errors import DataError
from feedline.images.packed import Packed


class Files(Blobs):
    """The paths lie in two arrays, so that a million cost little. A pickle holds paths, never contents."""

    def __init__(self, root: PathLike, paths: Sequence[PathLike] | bytes) -> None:
        """`paths` are relative to `root`, or absolute. As bytes, each is followed by a NUL."""
        self.root = Path(root).absolute()
        joined = paths if isinstance(paths, bytes) else b"".join(os.fsencode(path) + b"\0" for path in paths)
        self._names = np.frombuffer(joined, np.uint8)
        self._offsets = np.append(0, np.flatnonzero(self._names == 0) + 1)
        if not isinstance(paths, bytes) and len(self) != len(paths):
            stray = next(path for path in paths if b"\0" in os.fsencode(path))
            raise DataError(f"{stray!r} cannot be the name of a file in {self.root}: it holds a NUL")

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def read(self, rows: Array) -> Packed:
        return Packed.of([self._read_one(row) for row in rows.tolist()])

    def describe(self, row: int) -> str:
        return str(self.root / os.fsdecode(self._name(row)))

    def identity(self) -> object:
        return str(self.root.resolve())

    def keys(self, rows: Array) -> Array:
        digests = [hashlib.blake2b(self._name(row), digest_size=8).digest() for row in rows.tolist()]
        return np.frombuffer(b"".join(digests), np.int64)

    def excerpt(self, rows: Array) -> "Files":
        return Files(self.root, b"".join(self._name(row) + b"\0" for row in rows.tolist()))

    def _name(self, row: int) -> bytes:
        return self._names[self._offsets[row] : self._offsets[row + 1] - 1].tobytes()

    def _read_one(self, row: int) -> bytes | DataError:
        try:
            return Path(self.describe(row)).read_bytes()
        except OSError as error:
            return DataError(f"{self.describe(row)} cannot be read: {error.strerror}")
