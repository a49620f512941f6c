"""Blobs that are whole files under one folder."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.errors import DataError
from feedline.io.blobs import Blobs
from feedline.io.packed import Packed
from feedline.io.reading import read_files

_BYTES_A_SEARCH = 1 << 20


class Files(Blobs):
    """The paths lie in two arrays, so that a million cost little. A pickle holds paths, never contents."""

    def __init__(self, root: PathLike, paths: Sequence[PathLike] | bytes) -> None:
        """`paths` are relative to `root`, or absolute. As bytes, each is followed by a NUL."""
        self.root = Path(root).absolute()
        joined = paths if isinstance(paths, bytes) else b"".join(os.fsencode(path) + b"\0" for path in paths)
        self.names = joined
        """Each path, followed by a NUL."""
        self._offsets = _offsets_in(joined)
        if not isinstance(paths, bytes) and len(self) != len(paths):
            stray = next(path for path in paths if b"\0" in os.fsencode(path))
            raise DataError(f"{stray!r} cannot be the name of a file in {self.root}: it holds a NUL")

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def read(self, rows: Array) -> Packed:
        root, starts = os.fsencode(self.root), self._offsets[rows]
        return read_files(root, self.names, starts, lambda place: self.describe(int(rows[place])))

    def describe(self, row: int) -> str:
        return str(self.root / os.fsdecode(self._names_of(np.array([row]))[0]))

    def excerpt(self, rows: Array) -> "Files":
        return Files(self.root, b"\0".join([*self._names_of(rows), b""]))

    def _names_of(self, rows: Array) -> list[bytes]:
        bounds = zip(self._offsets[rows].tolist(), self._offsets[rows + 1].tolist(), strict=True)
        return [self.names[start : stop - 1] for start, stop in bounds]


def _offsets_in(names: bytes) -> Array:
    """Where each name begins, and the last ends. In pieces, since a mask would be as large as the names."""
    letters, starts = np.frombuffer(names, np.uint8), range(0, len(names), _BYTES_A_SEARCH)
    ends = [np.flatnonzero(letters[start : start + _BYTES_A_SEARCH] == 0) + start + 1 for start in starts]
    return np.concatenate([np.zeros(1, np.int64), *ends])
