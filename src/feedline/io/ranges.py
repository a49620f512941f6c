"""Large files that are read in ranges, from any thread: local ones, and remote ones through the cache."""

import collections
import functools
import io
import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, cast

from feedline.errors import DataError
from feedline.io import cache, pieces
from feedline.io.address import Address, FileChangedError, Stat
from feedline.io.cache import paged
from feedline.io.pieces import Piece
from feedline.io.storage import digest, file_identity, read_at

CHUNK_BYTES = 1 << 23
_RANGES_WORTH_A_CHUNK = 3

Range = Sequence[int]
"""A start and a stop."""


class RandomFile(ABC):
    name: str
    """For messages."""
    size: int
    key: str
    """A digest that changes with the content."""
    place: object
    """Where the file is, whatever it holds. It goes into digests only."""

    @abstractmethod
    def open(self, ahead: int | None = None) -> IO[bytes]:
        """For one thread. It fetches just what is read, or else whole chunks and so many more `ahead`."""

    @abstractmethod
    def read_into(self, buffers: Sequence[memoryview], ranges: Sequence[Range]) -> None:
        """Fill each buffer from its range, which lies within the file."""

    def prefetch(self, ranges: Sequence[Range]) -> None:  # noqa: B027
        """Start fetching, without waiting."""

    def read(self, start: int, stop: int) -> bytearray:
        data = bytearray(stop - start)
        self.read_into([memoryview(data)], [(start, stop)])
        return data


class LocalFile(RandomFile):
    """No descriptor stays open, so there may be any number of these."""

    def __init__(self, path: Path) -> None:
        identity = file_identity(path)
        self.path, self.name, self.key = path, str(path), digest(identity)
        self.place, self.size, self._modified, _ = identity

    def open(self, ahead: int | None = None) -> IO[bytes]:
        file = self.path.open("rb", buffering=4096)
        status = os.fstat(file.fileno())
        if (status.st_size, status.st_mtime_ns) != (self.size, self._modified):
            file.close()
            raise FileChangedError.of(self.name)
        return file

    def read_into(self, buffers: Sequence[memoryview], ranges: Sequence[Range]) -> None:
        with self.open() as file:
            for buffer, (start, stop) in zip(buffers, ranges, strict=True):
                while start < stop:
                    count = read_at(file, buffer[start - stop :], start)
                    if not count:
                        raise FileChangedError.of(self.name)
                    start += count


class RemoteFile(RandomFile):
    """Fetched in chunks where those will be kept or much of them is wanted, and otherwise range by range."""

    def __init__(self, address: Address, stat: Stat) -> None:
        if stat.size is None:
            raise DataError(f"the server does not give the size of {address}: download the file instead")
        self.address, self.name, self.size, self._stat = address, str(address), stat.size, stat
        self.place = address.identity()
        self.key = digest(self.place, tuple(stat))
        self.fits_cache = False
        """Whether the whole data set does."""
        self._confirmed = 0.0
        self._confirming: dict[int, threading.Lock] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_confirmed": 0.0, "_confirming": {}}

    def open(self, ahead: int | None = None) -> IO[bytes]:
        return cast(IO[bytes], _Reader(self, ahead))

    def prefetch(self, ranges: Sequence[Range]) -> None:
        by_chunk = collections.defaultdict(list)
        for start, stop in ranges:
            for number, *part in _parts(start, stop):
                by_chunk[number].append(part)
        for number, parts in by_chunk.items():
            chunk = self.chunk(number)
            if pieces.is_near(chunk.key):
                continue
            absent = [piece for part in parts if not pieces.is_near((piece := self._exact(*part)).key)]
            wanted = sum(piece.size for piece in absent)
            whole = self.fits_cache or len(absent) >= _RANGES_WORTH_A_CHUNK or 2 * wanted >= chunk.size
            for piece in [chunk] if whole else absent:
                pieces.prefetch(piece)

    def read_into(self, buffers: Sequence[memoryview], ranges: Sequence[Range]) -> None:
        self.prefetch(ranges)
        for buffer, (start, stop) in zip(buffers, ranges, strict=True):
            for number, begin, end in _parts(start, stop):
                chunk, base = self.chunk(number), number * CHUNK_BYTES
                if self.fits_cache or pieces.is_near(chunk.key):
                    data = pieces.read(chunk, begin - base, end - base)
                else:
                    data = pieces.read(self._exact(begin, end))
                buffer[begin - start : end - start] = data

    def chunk(self, number: int) -> Piece:
        start, stop = number * CHUNK_BYTES, min((number + 1) * CHUNK_BYTES, self.size)
        return Piece(f"{self.key}-{number}", stop - start, functools.partial(self.fetch, start, stop))

    def _exact(self, start: int, stop: int) -> Piece:
        fetch = functools.partial(self.fetch, start, stop)
        return Piece(f"{self.key}-{start}-{stop}", stop - start, fetch, lasting=False)

    def fetch(self, start: int, stop: int) -> bytes:
        try:
            data = self.address.fetch(self.size, start, stop)
        except ConnectionError:
            self._confirm()  # A file that has shrunk looks like a failing server.
            raise
        self._confirm()
        if len(data) != stop - start:
            self._keep_whole(data)
            return data[start:stop]
        return data

    def _confirm(self) -> None:
        """Raise unless the file is still the one that was opened. Fetches that end together share a check."""
        arrived = time.monotonic()
        with self._confirming.setdefault(os.getpid(), threading.Lock()):
            if self._confirmed <= arrived:
                asked = time.monotonic()
                if not self._stat.matches(self.address.stat()):
                    raise FileChangedError.of(self.name)
                self._confirmed = asked

    def _keep_whole(self, data: bytes) -> None:
        """The server ignores ranges, and must not be asked to send it all again."""
        self.fits_cache = True
        for number, start, stop in _parts(0, self.size):
            key = self.chunk(number).key
            if not (paged.has(key) or paged.write(key, memoryview(data)[start:stop])):
                raise OSError(
                    f"the server of {self.name} does not send parts of files, and the cache has no room for "
                    f"all of it: download the file, or raise {cache.LIMIT_VARIABLE}"
                )


def _parts(start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """A range, cut where chunks meet: each chunk's number, and the start and stop within the file."""
    while start < stop:
        number = start // CHUNK_BYTES
        end = min(stop, (number + 1) * CHUNK_BYTES)
        yield number, start, end
        start = end


class _Reader(io.RawIOBase):
    def __init__(self, file: RemoteFile, ahead: int | None) -> None:
        self._file, self._ahead, self._position = file, ahead, 0
        self._window: dict[int, pieces.Task] = {}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        stop = self._position = max(
            start, self._file.size if size < 0 else min(start + size, self._file.size)
        )
        if self._ahead is None and start < stop:
            numbers = range(start // CHUNK_BYTES, (stop - 1) // CHUNK_BYTES + 1)
            near = all(pieces.is_near(self._file.chunk(number).key) for number in numbers)
            return bytes(self._file.read(start, stop)) if near else self._file.fetch(start, stop)
        return b"".join(
            self._chunk(number)[begin - number * CHUNK_BYTES : end - number * CHUNK_BYTES]
            for number, begin, end in _parts(start, stop)
        )

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _chunk(self, number: int) -> memoryview:
        if next(iter(self._window), None) != number:
            wanted = range(number, min(number + (self._ahead or 0) + 1, -(-self._file.size // CHUNK_BYTES)))
            self._window = {n: self._window.get(n) or pieces.start(self._file.chunk(n)) for n in wanted}
        return self._window[number].result()
