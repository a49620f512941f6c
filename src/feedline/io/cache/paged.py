"""Entries of one file, for the pieces of remote data: there may be millions, and most reads want a small part.

So a piece has no manifest. Its name holds its source's version, and each of its pages has a checksum.
"""

import contextlib
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.io.cache import space
from feedline.io.storage import read_at

_PAGE = 1 << 14


def has(key: str) -> bool:
    return os.access(_path(key), os.R_OK)


def write(key: str, data: Any) -> bool:
    """Store the bytes, behind a checksum for each page. False if there is no room."""
    sums, path = _page_sums(key, 0, np.frombuffer(data, np.uint8)), _path(key)
    size, draft = sums.nbytes + len(data), space.draft_of(path)
    if size > space.limit():
        return False
    try:
        (space.make_home() / space.PIECES).mkdir(0o700, exist_ok=True)
        draft.touch(0o600)
        with draft.open("wb") as file:
            file.write(sums.data)
            file.write(data)
        draft.replace(path)
        return space.admit(size) and has(key)
    except OSError:
        space.remove(draft)
        return False


def read(key: str, size: int, start: int, stop: int) -> memoryview | None:
    """Part of the `size` bytes that were stored; None if they are gone or damaged."""
    first, last, path = start // _PAGE, -(-stop // _PAGE), _path(key)
    pages = np.empty(min(last * _PAGE, size) - first * _PAGE, np.uint8)
    sums = np.zeros(8 * (last - first), np.uint8)
    try:
        with path.open("rb", buffering=0) as file:
            read_at(file, sums.data, 8 * first)
            count = read_at(file, pages.data, 8 * -(-size // _PAGE) + first * _PAGE)
        if count != len(pages) or sums.tobytes() != _page_sums(key, first, pages).tobytes():
            path.unlink()
            return None
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return pages[start - first * _PAGE : stop - first * _PAGE].data


def _path(key: str) -> Path:
    return space.home().joinpath(space.PIECES, key)


def _page_sums(key: str, first: int, data: Array) -> Array:
    """Sums of 64-bit words, many times quicker than a CRC. The key and place make zeros and mix-ups show."""
    whole = len(data) // _PAGE * _PAGE
    sums = data[:whole].view("<u8").reshape(-1, _PAGE // 8).sum(axis=1)
    if whole < len(data):
        sums = np.append(sums, np.uint64(zlib.crc32(data[whole:].data)))
    salt = first + 1 + zlib.crc32(key.encode())
    return sums + np.arange(salt, salt + len(sums), dtype=np.uint64)
