"""Reading many files in one call. A thread that took the GIL for each would crawl beside a busy one."""

import os
from collections.abc import Callable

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
_open_in = types.ExternalFunction("openat", types.intc(types.intc, _BYTES, types.intc))
_seek = types.ExternalFunction("lseek", types.int64(types.intc, types.int64, types.intc))
_read = types.ExternalFunction("pread", types.int64(types.intc, _BYTES, types.int64, types.int64))
_close = types.ExternalFunction("close", types.intc(types.intc))


def read_files(root: bytes, names: bytes, name_starts: Array, describe: Callable[[int], str]) -> Packed:
    """Whole files, whose paths begin at `name_starts` and end with a NUL. They are absolute, or under `root`.

    `describe` names a place among them in its error.
    """

    def read_in_python(place: int) -> bytes | DataError:
        name = names[name_starts[place] : names.index(0, name_starts[place])]
        return _read_slowly(os.path.join(root, name), describe(place))  # noqa: PTH118

    count = len(name_starts)
    if not _HAS_LIBC:
        return Packed.of(list(map(read_in_python, range(count))))
    paths = np.frombuffer(root + b"\0", np.uint8), np.frombuffer(names, np.uint8), name_starts
    starts, stops = np.zeros((2, count), np.int64)
    data, done, used = scratch("files", count << 17, whole=True), 0, 0
    while True:
        done, used, needed = _read_whole(*paths, done, data, used, starts, stops)
        if done == count:
            break
        # The files so far are the best guess at those to come, but one giant must not be taken for all.
        larger = scratch("files", min(needed * count // (done + 1), 4 * needed) + needed // 4, whole=True)
        larger[:used] = data[:used]
        data = larger
    failed = (stops < 0).nonzero()[0].tolist()
    if not failed:
        return Packed(data, starts, stops)
    # Python tries again, and knows the reason.
    files: list[object] = [data[start:stop] for start, stop in zip(starts, stops, strict=True)]
    for place in failed:
        files[place] = read_in_python(place)
    return Packed.of(files)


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
    root: Array,
    names: Array,
    name_starts: Array,
    first: int,
    data: Array,
    used: int,
    starts: Array,
    stops: Array,
) -> tuple[int, int, int]:
    """Read from `first` on while there is room. Returns the files done, the bytes used and those needed."""
    # Without the folder, absolute paths still open.
    folder = _open(pointer_to(np.int64(root.ctypes.data)), np.intc(_FLAGS))
    place, needed = first, used
    while place < len(starts) and needed <= len(data):
        file = _open_in(folder, pointer_to(np.int64(names.ctypes.data) + name_starts[place]), np.intc(_FLAGS))
        size = _seek(file, 0, np.intc(os.SEEK_END)) if file >= 0 else -1
        sound = 0 <= size <= LARGEST_FILE
        starts[place], stops[place], needed = used, -1, used + size * sound
        if needed <= len(data):
            if sound and _fill(file, int(np.int64(data.ctypes.data)) + used, size):
                stops[place] = used = needed
            place += 1
        if file >= 0:
            _close(file)
    if folder >= 0:
        _close(folder)
    return place, used, needed


@helper
def _fill(file: int, address: int, size: int) -> bool:
    done = 0
    while done < size:
        count = _read(file, pointer_to(address + done), size - done, done)
        if count <= 0:
            return False
        done += count
    return True
