"""Output memory that is reused once nothing refers to it. Fresh pages cost as much as rendering into them."""

import contextlib
import weakref
from collections import deque

import numpy as np

from feedline.aliases import Array


def aligned_bytes(length: int) -> Array:
    """Uninitialised memory that starts on a cache line."""
    memory = np.empty(length + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + length]


class BufferPool:
    _MOST_SPARE = 64

    def __init__(self) -> None:
        # A deque needs no lock, which matters because buffers come back from inside any thread's garbage.
        self._free: deque[Array] = deque()
        self.spare_bytes = 0
        """About how much unused memory is kept."""

    def lease(self, length: int) -> Array:
        """64-byte aligned bytes. They return to the pool when the last view or tensor made of them goes."""
        with contextlib.suppress(IndexError):
            for _ in range(len(self._free)):
                memory = self._free.pop()
                if length <= len(memory) <= 2 * length:
                    return np.asarray(_Lease(memory, length, self))
                self._free.appendleft(memory)
        return np.asarray(_Lease(aligned_bytes(length), length, self))

    def close(self) -> None:
        self.spare_bytes = 0
        self._free.clear()

    def take_back(self, memory: Array) -> None:
        self._free.append(memory)
        # No global is used here, since the last batches may go while the interpreter is clearing its modules.
        try:
            while len(self._free) * len(memory) > self.spare_bytes or len(self._free) > self._MOST_SPARE:
                self._free.popleft()
        except IndexError:
            return


class _Lease:
    """The owner of a buffer's views. A finalizer on an array would fire while slices of it still lived."""

    def __init__(self, memory: Array, length: int, pool: BufferPool) -> None:
        self._memory, self._pool = memory, weakref.ref(pool)
        self.__array_interface__ = {
            "version": 3,
            "shape": (length,),
            "typestr": "|u1",
            "data": (memory.ctypes.data, False),
        }

    def __del__(self) -> None:
        if (pool := self._pool()) is not None:
            pool.take_back(self._memory)
