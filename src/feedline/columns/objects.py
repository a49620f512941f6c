"""Blobs that are whole objects under one remote folder."""

import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.columns.ragged import StringColumn
from feedline.errors import DataError
from feedline.io import pieces
from feedline.io.address import Address, FileChangedError
from feedline.io.blobs import Blobs
from feedline.io.files import Files
from feedline.io.packed import Packed
from feedline.io.pieces import Piece
from feedline.io.storage import digest

_TYPICAL_BYTES = 1 << 17


def as_folder(root: PathLike | Address) -> Path | Address:
    return root if isinstance(root, Address) else Path(root)


def files_in(root: Path | Address, paths: Sequence[str] | bytes) -> Blobs:
    """`Files`, wherever the folder is."""
    if isinstance(root, Address):
        return Objects(root, paths.decode().split("\0")[:-1] if isinstance(paths, bytes) else paths)
    return Files(root, paths)


class Objects(Blobs):
    def __init__(self, root: Address, paths: Sequence[str]) -> None:
        stats = [root.listing[path] for path in paths]
        # Without the listing, which takes far more memory than these arrays.
        self._root = root.sibling(root.url)
        self._place = root.identity()
        self._paths = StringColumn.of(paths)
        self._sizes = np.array([-1 if stat.size is None else stat.size for stat in stats], np.int64)
        self._versions = _digests([repr((path, *stat)) for path, stat in zip(paths, stats, strict=True)])
        self._prefix = digest(self._place)

    def __len__(self) -> int:
        return len(self._paths)

    def describe(self, row: int) -> str:
        return str(self._root / self._paths.item(row))

    def identity(self) -> object:
        return self._place

    def keys(self, rows: Array) -> Array:
        return _digests(self._paths.take(rows).tolist())

    def prefetch(self, rows: Array) -> None:
        for row in rows.tolist():
            pieces.prefetch(self._piece(row))

    def read(self, rows: Array) -> Packed:
        self.prefetch(rows)
        return Packed.of([self._read_one(row) for row in rows.tolist()])

    def _read_one(self, row: int) -> memoryview | DataError:
        try:
            return pieces.read(self._piece(row))
        except FileNotFoundError as error:
            return DataError(str(error))

    def _piece(self, row: int) -> Piece:
        # The index page of a web server gives no sizes or versions, so its files cannot be cached.
        size = int(self._sizes[row])
        key, fetch = f"{self._prefix}{self._versions[row]:+x}", functools.partial(self._fetch, row, size)
        return Piece(key, size, fetch) if size >= 0 else Piece(key, _TYPICAL_BYTES, fetch, lasting=False)

    def _fetch(self, row: int, size: int) -> bytes:
        address = self._root / self._paths.item(row)
        if size <= 0:
            return address.fetch(None)
        # Asking for a byte too many shows an object that has grown.
        if len(data := address.fetch(size, 0, size + 1)) != size:
            raise FileChangedError.of(address)
        return data


def _digests(texts: Sequence[str]) -> Array:
    return np.frombuffer(
        b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts), "<i8"
    )
