"""Output memory that is reused once nothing refers to it. Fresh pages cost as much as rendering into them."""

import contextlib
import mmap
import sys
import threading

import numpy as np

from feedline.aliases import Array

LARGEST_CACHED = 6 << 20
"""Output beyond this would only push everything else out of the processor's cache."""
_MOST_REMEMBERED = 256
# From here up, memory comes straight from the system, since `malloc` would not give it back.
_LEAST_MAPPED = 256 << 10


def unused(owners: list[Array]) -> list[int]:
    """The places of the arrays that the list alone refers to.

    NumPy makes the owning array the base of every view, however many views lie between, and tensors hold
    the view that they wrap. A finalizer would tell the same, but can swallow a Ctrl-C.
    """
    return [place for place, count in enumerate(map(sys.getrefcount, owners)) if count == _UNUSED]


class BufferPool:
    """It holds at most a quarter more than was once in use at the same time. Any thread may lease."""

    def __init__(self) -> None:
        self._owners: list[Array] = []
        """In use or not; the one leased last comes last."""
        self._lock = threading.Lock()
        self._most_in_use = 0

    def lease(self, length: int) -> Array:
        """64-byte aligned bytes, which are leased again only when no view or tensor of them is left."""
        with self._lock:
            owners = self._owners
            free = unused(owners)
            fitting = [place for place in free if length <= len(owners[place]) - 64 <= 2 * length]
            if fitting:
                owners.append(owners.pop(fitting[-1]))
            else:
                self._drop(free, length)
                owners.append(_allocate(length + 64))
                del owners[:-_MOST_REMEMBERED]
            return _aligned(owners[-1], length)

    def clear(self) -> None:
        """Give back what is unused now, and the rest as soon as it is."""
        self._owners, self._most_in_use = [], 0

    def _drop(self, free: list[int], length: int) -> None:
        """Make room for `length` bytes, among the buffers that have been unused for longest."""
        sizes = list(map(len, self._owners))
        self._most_in_use = max(self._most_in_use, sum(sizes) - sum(sizes[place] for place in free) + length)
        # With no slack, an epoch's short last batch would push out a buffer that the next batch needs.
        excess = sum(sizes) + length - self._most_in_use * 5 // 4
        for dropped, place in enumerate(free):
            if excess <= 0:
                return
            excess -= len(self._owners.pop(place - dropped))


def _allocate(length: int) -> Array:
    if length < _LEAST_MAPPED:
        return np.empty(length, np.uint8)
    try:
        memory = mmap.mmap(-1, length, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError(f"no memory is left for batches of {length:,} bytes") from error
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, np.uint8)


def _aligned(memory: Array, length: int) -> Array:
    start = -memory.ctypes.data % 64 if memory.base is None else 0  # What is mapped starts on a page.
    return memory[start : start + length]


(_UNUSED,) = map(sys.getrefcount, [np.empty(0)])
