"""Where the members of a tar file lie. It skips from header to header ten times as fast as `tarfile`."""

import contextlib
import importlib
import lzma
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from feedline.errors import DataError
from feedline.io import cache
from feedline.io.address import FileChangedError
from feedline.io.ranges import LocalFile, RandomFile, Range

_BLOCK = 512
_ZEROS = bytes(_BLOCK)
_CODECS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ\0": "lzma"}
_LONGEST_EXTENSION = 1 << 20
# Above anything that gzip can reach, and far above what samples allow the others.
_LARGEST_INFLATION = 1100


def members(stream: IO[bytes], file_size: int, source: str) -> Iterator[tuple[str, int, int]]:
    """The name, start and stop of each file in a ustar, GNU or PAX archive, or in several joined end to end.

    A link has the range of its target; (-1, -1) if that is not an earlier member.
    """
    position, ended = 0, False
    extension: dict[bytes, bytes] = {}
    seen: dict[bytes, tuple[int, int]] = {}
    while position < file_size:
        stream.seek(position)
        header = stream.read(_BLOCK)
        if header == _ZEROS:
            position, ended = position + _BLOCK, True
            continue
        if not _is_header(header):
            if not position:
                raise DataError(f"{source} is not a tar file: it starts with {header[:16]!r}")
            if ended and not any(header):
                return
            raise DataError(f"{source} is truncated or damaged at byte {position:,}. Download it again.")
        kind, start, ended = header[156:157], position + _BLOCK, False
        try:
            size = int(extension[b"size"]) if b"size" in extension else _number(header[124:136])
            size = 0 if kind in b"123456" else size
            if not 0 <= size <= file_size - start:
                break
            position = start + -(-size // _BLOCK) * _BLOCK
            if kind in b"xLK":
                extension.update(_extension(kind, stream.read(min(size, _LONGEST_EXTENSION))))
                continue
        except ValueError:
            raise DataError(f"{source} has a damaged header at byte {start - _BLOCK:,}") from None
        name = _plain(extension.get(b"path") or _name(header))
        if kind == b"S" or (extension and any(key.startswith(b"GNU.sparse") for key in extension)):
            raise DataError(f"{source} holds sparse files: make it again without tar's --sparse")
        if kind in b"\x000712":
            seen[name] = start, start + size
            if kind in b"12":
                target = extension.get(b"linkpath") or header[157:257].partition(b"\0")[0]
                folder = name[: name.rfind(b"/") + 1] if kind == b"2" else b""
                seen[name] = seen.get(folder + _plain(target), (-1, -1))
            yield name.decode(errors="backslashreplace"), *seen[name]
        extension = {}
    if not ended:
        raise DataError(f"{source} is truncated: it ends before the archive does. Download it again.")


def _is_header(header: bytes) -> bool:
    try:
        return len(header) == _BLOCK and _number(header[148:156]) == sum(header) - sum(header[148:156]) + 256
    except ValueError:
        return False


def _number(field: bytes) -> int:
    return (
        int.from_bytes(field[1:]) if field[0] == 0x80 else int(field.partition(b"\0")[0].strip() or b"0", 8)
    )


def _name(header: bytes) -> bytes:
    name = header[:100].partition(b"\0")[0]
    has_prefix = header[345] and header[257:263] == b"ustar\0"
    return header[345:500].partition(b"\0")[0] + b"/" + name if has_prefix else name


def _plain(name: bytes) -> bytes:
    return name.removeprefix(b"./")


def _extension(kind: bytes, data: bytes) -> dict[bytes, bytes]:
    """What a GNU long name or a PAX record says of the next member."""
    if kind != b"x":
        return {b"path" if kind == b"L" else b"linkpath": data.partition(b"\0")[0]}
    fields, position = {}, 0
    while position < len(data):
        space = data.index(b" ", position)
        stop = position + int(data[position:space])
        if not space < stop <= len(data):
            raise ValueError("bad record length")
        key, _, value = data[space + 1 : stop - 1].partition(b"=")
        fields[key], position = value, stop
    return fields


def codec_of(start: bytes) -> str | None:
    """The module that inflates a file with this first block; None if it needs none."""
    if _is_header(start):
        return None
    return next((codec for magic, codec in _CODECS.items() if start.startswith(magic)), None)


class InflatedFile(RandomFile):
    """Compressed data has no random access, so it is read from a copy in the cache, made on demand."""

    def __init__(self, source: RandomFile, codec: str) -> None:
        self.name, self.key, self.place = source.name, source.key, source.place
        self._source, self._codec = source, codec
        self._copy: LocalFile | None = None

    def open(self, ahead: int | None = None) -> IO[bytes]:
        return self._fresh_copy().open()

    def read_into(self, buffers: Sequence[memoryview], ranges: Sequence[Range]) -> None:
        with contextlib.suppress(OSError):
            if self._copy is not None:
                return self._copy.read_into(buffers, ranges)
        return self._fresh_copy().read_into(buffers, ranges)

    def _fresh_copy(self) -> LocalFile:
        folder = cache.cached_files(cache.Entry("inflated", [], self.key), self._inflate, keep=False)
        self._copy = copy = LocalFile(folder / "shard.tar")
        self.size = copy.size
        return copy

    def _inflate(self, folder: Path) -> None:
        with (
            self._source.open(ahead=2) as packed,
            importlib.import_module(self._codec).open(packed) as stream,
            (folder / "shard.tar").open("wb") as copy,
        ):
            while block := self._next_block(stream):
                copy.write(block)
                if copy.tell() > _LARGEST_INFLATION * self._source.size:
                    raise DataError(
                        f"{self.name} inflates to over {_LARGEST_INFLATION} times its size. "
                        "If that is right, decompress it yourself."
                    )

    def _next_block(self, stream: IO[bytes]) -> bytes:
        try:
            return stream.read(1 << 20)
        except (ConnectionError, FileChangedError, FileNotFoundError, PermissionError):
            raise
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise DataError(f"{self.name} is truncated or damaged ({error}). Download it again.") from None
