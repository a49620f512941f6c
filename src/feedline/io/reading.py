"""Reading many files in one call. A thread that took the GIL for each would crawl beside a busy one."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numba import types

from feedline.aliases import Array
from feedline.errors import DataError
from feedline.io.packed import Packed
from feedline.native.jit import helper, kernel
from feedline.native.scratch import scratch
from feedline.native.words import pointer_to

LARGEST_FILE = 2**31
_HAS_LIBC = os.name == "posix" and np.intp is np.int64
# Without O_NONBLOCK, opening a named pipe would wait for ever.
_FLAGS = os.O_RDONLY | sum(getattr(os, name, 0) for name in ("O_NONBLOCK", "O_CLOEXEC", "O_BINARY"))
_BYTES = types.CPointer(types.uint8)
_open = types.ExternalFunction("open", types.intc(_BYTES, types.intc))
_seek = types.ExternalFunction("lseek", types.int64(types.intc, types.int64, types.intc))
_read = types.ExternalFunction("pread", types.int64(types.intc, _BYTES, types.int64, types.int64))
_close = types.ExternalFunction("close", types.intc(types.intc))


def read_files(paths: list[bytes], describe: Callable[[int], str]) -> Packed:
    """Whole files. `describe` names a place among them in its error."""
    if not _HAS_LIBC:
        return Packed.of([_read_slowly(path, describe(place)) for place, path in enumerate(paths)])
    names, count = _as_names(paths), len(paths)
    starts, stops = np.zeros((2, count), np.int64)
    data, done, used = scratch("files", count << 17, whole=True), 0, 0
    while True:
        done, used, needed = _read_whole(*names, done, data, used, starts, stops)
        if done == count:
            break
        # The files so far are the best guess at those to come, but one giant must not be taken for all.
        larger = scratch("files", min(needed * count // (done + 1), 4 * needed) + needed // 4, whole=True)
        larger[:used] = data[:used]
        data = larger
    failed = np.flatnonzero(stops < 0).tolist()
    if not failed:
        return Packed(data, starts, stops)
    # Python tries again, and knows the reason.
    files: list[object] = [data[start:stop] for start, stop in zip(starts, stops, strict=True)]
    for place in failed:
        files[place] = _read_slowly(paths[place], describe(place))
    return Packed.of(files)


def read_ranges(paths: list[bytes], offsets: Array, into: Array, starts: Array, stops: Array) -> None:
    """Fill each `into[start:stop]` from a file at an offset, as far as that can be done."""
    if _HAS_LIBC:
        _read_parts(*_as_names(paths), offsets, into, starts, stops)
        return
    for path, offset, start, stop in zip(paths, offsets, starts, stops, strict=True):
        try:
            with Path(os.fsdecode(path)).open("rb") as file:
                file.seek(offset)
                file.readinto(into[start:stop].data)
        except OSError:
            continue


def _as_names(paths: list[bytes]) -> tuple[Array, Array]:
    lengths = np.array([len(path) + 1 for path in paths], np.int64)
    return np.frombuffer(b"\0".join([*paths, b""]), np.uint8), lengths.cumsum() - lengths


def _read_slowly(path: bytes, name: str) -> bytes | DataError:
    try:
        with open(path, "rb", opener=lambda path, _: os.open(path, _FLAGS)) as file:
            size = file.seek(0, os.SEEK_END)
            if size > LARGEST_FILE:
                return DataError(f"{name} has {size:,} bytes, and an image file may have {LARGEST_FILE:,}")
            file.seek(0)
            return file.read(size)
    except OSError as error:
        return DataError(f"{name} cannot be read: {error.strerror or error}")


@kernel
def _read_whole(
    names: Array, name_starts: Array, first: int, data: Array, used: int, starts: Array, stops: Array
) -> tuple[int, int, int]:
    """Read from `first` on while there is room. Returns the files done, the bytes used and those needed."""
    for place in range(first, len(starts)):
        file = _open_named(names, name_starts[place])
        size = _seek(file, 0, np.intc(os.SEEK_END)) if file >= 0 else -1
        sound = 0 <= size <= LARGEST_FILE
        fits = used + size <= len(data)
        starts[place], stops[place] = used, -1
        if sound and fits and _fill(file, 0, data[used : used + size]):
            stops[place] = used = used + size
        if file >= 0:
            _close(file)
        if sound and not fits:
            return place, used, used + size
    return len(starts), used, used


@kernel
def _read_parts(
    names: Array, name_starts: Array, offsets: Array, into: Array, starts: Array, stops: Array
) -> None:
    for place in range(len(starts)):
        file = _open_named(names, name_starts[place])
        if file >= 0:
            _fill(file, offsets[place], into[starts[place] : stops[place]])
            _close(file)


@helper
def _open_named(names: Array, start: int) -> int:
    return _open(pointer_to(np.int64(names.ctypes.data) + start), np.intc(_FLAGS))


@helper
def _fill(file: int, offset: int, into: Array) -> bool:
    done = 0
    while done < len(into):
        count = _read(file, pointer_to(np.int64(into.ctypes.data) + done), len(into) - done, offset + done)
        if count <= 0:
            return False
        done += count
    return True
