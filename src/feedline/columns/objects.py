"""Blobs that are whole files, local or remote."""

import functools
import hashlib
import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.columns.ragged import StringColumn
from feedline.errors import DataError
from feedline.io import pieces, secrets
from feedline.io.address import Address, FileChangedError, Stat
from feedline.io.blobs import Blobs
from feedline.io.cache import paged
from feedline.io.files import Files
from feedline.io.packed import Packed
from feedline.io.pieces import Piece
from feedline.io.storage import digest

_TYPICAL_BYTES = 1 << 17


def as_folder(root: PathLike | Address) -> Path | Address:
    return root if isinstance(root, Address) else Path(root)


def files_in(root: Path | Address, paths: Sequence[str] | bytes) -> Blobs:
    """Files that a listing of `root` has shown, wherever that is. As bytes, each path is followed by a NUL."""
    if isinstance(root, Address):
        names = paths.decode().split("\0")[:-1] if isinstance(paths, bytes) else paths
        return Objects(root, names, [root.listing[name] for name in names])
    return Files(root, paths)


def files_at(
    paths: Sequence[str],
    root: PathLike | Address | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Blobs:
    """Files by address, by absolute path, or by their path from `root`. One that is missing fails only its row."""
    if not isinstance(root, Address) and "://" in str(root):
        root = Address(str(root), storage_options)
    if isinstance(root, Address):
        is_remote = [not os.path.isabs(path) for path in paths]  # noqa: PTH117
        store, folder = root, Path()
    else:
        is_remote = ["://" in path for path in paths]
        store, folder = Address("", storage_options), Path(root or "").expanduser()
    if not any(is_remote):
        return Files(folder, paths)
    remote = Objects(store, list(itertools.compress(paths, is_remote)))
    if all(is_remote):
        return remote
    local = Files(folder, [path for path, far in zip(paths, is_remote, strict=True) if not far])
    return _NearAndFar(local, remote, np.array(is_remote))


class Objects(Blobs):
    """Each path is one from `root`, or a whole address. Without `stats`, what is cached serves this run alone."""

    def __init__(self, root: Address, paths: Sequence[str], stats: Sequence[Stat] | None = None) -> None:
        stats = stats or [Stat.of({})] * len(paths)
        # Without the listing, which takes far more memory than these arrays.
        self._root = root.sibling(root.url)
        self._stores: dict[str, Address] = {}
        self._paths = StringColumn.of(paths)
        self._sizes = np.array([-1 if stat.size is None else stat.size for stat in stats], np.int64)
        self._versions = _digests([repr((path, *stat)) for path, stat in zip(paths, stats, strict=True)])
        self._prefix = digest(root.url and root.identity(), secrets.public("", root.options))

    def __len__(self) -> int:
        return len(self._paths)

    def describe(self, row: int) -> str:
        return str(self._address(row))

    def prefetch(self, rows: Array) -> None:
        for row in rows.tolist():
            pieces.prefetch(self._piece(row))

    def read(self, rows: Array) -> Packed:
        self.prefetch(rows)
        return Packed.of([self._read_one(row) for row in rows.tolist()])

    def _read_one(self, row: int) -> memoryview | DataError:
        piece = self._piece(row)
        try:
            data = pieces.read(piece)
        except FileNotFoundError as error:
            return DataError(str(error))
        if not piece.lasting and paged.write(piece.key, data):
            self._sizes[row] = len(data)
        return data

    def _piece(self, row: int) -> Piece:
        size = int(self._sizes[row])
        key, fetch = f"{self._prefix}{self._versions[row]:+x}", functools.partial(self._fetch, row, size)
        return Piece(key, size, fetch) if size >= 0 else Piece(key, _TYPICAL_BYTES, fetch, lasting=False)

    def _address(self, row: int) -> Address:
        path = self._paths.item(row)
        if "://" not in path:
            return self._root / path
        address = Address(path, self._root.options)
        # One set of connections serves the whole web, and one each bucket.
        store = "" if address.is_web else "/".join(path.split("/")[:3])
        return self._stores.setdefault(store, address).sibling(path)

    def _fetch(self, row: int, size: int) -> bytes:
        address = self._address(row)
        if size <= 0:
            return address.fetch(None)
        # Asking for a byte too many shows an object that has grown.
        if len(data := address.fetch(size, 0, size + 1)) != size:
            raise FileChangedError.of(address)
        return data


class _NearAndFar(Blobs):
    """Local files and remote objects, mixed."""

    def __init__(self, local: Blobs, remote: Blobs, is_remote: Array) -> None:
        self._local, self._remote, self._is_remote = local, remote, is_remote
        self._places = np.where(is_remote, is_remote.cumsum(), (~is_remote).cumsum()) - 1

    def __len__(self) -> int:
        return len(self._places)

    def describe(self, row: int) -> str:
        return (self._remote if self._is_remote[row] else self._local).describe(int(self._places[row]))

    def prefetch(self, rows: Array) -> None:
        self._remote.prefetch(self._places[rows[self._is_remote[rows]]])

    def read(self, rows: Array) -> Packed:
        files: list[object] = [None] * len(rows)
        for blobs, chosen in ((self._remote, self._is_remote[rows]), (self._local, ~self._is_remote[rows])):
            packed = blobs.read(self._places[rows[chosen]])
            for number, place in enumerate(np.flatnonzero(chosen).tolist()):
                # The next read may use the same scratch memory.
                files[place] = packed.errors.get(number) or packed[number].tobytes()
        return Packed.of(files)


def _digests(texts: Sequence[str]) -> Array:
    return np.frombuffer(
        b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts), "<i8"
    )
