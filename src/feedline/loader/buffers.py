"""Output memory that is reused once nothing refers to it. Fresh pages cost as much as rendering into them."""

import contextlib
import weakref
from collections import deque

import numpy as np

from feedline.aliases import Array
from feedline.render.cpu.renderer import aligned_bytes


class BufferPool:
    def __init__(self, spare: int) -> None:
        """At most `spare` unused buffers are kept."""
        # A deque needs no lock, which matters because buffers come back from inside any thread's garbage.
        self._free: deque[Array] = deque(maxlen=spare)

    def lease(self, length: int) -> Array:
        """64-byte aligned bytes. They return to the pool when the last view or tensor made of them goes."""
        with contextlib.suppress(IndexError):
            for _ in range(len(self._free)):
                memory = self._free.pop()
                if length <= len(memory) <= 2 * length:
                    return np.asarray(_Lease(memory, length, self._free))
                self._free.appendleft(memory)
        return np.asarray(_Lease(aligned_bytes(length), length, self._free))

    def close(self) -> None:
        self._free.clear()
        self._free = deque(maxlen=0)


class _Lease:
    """The owner of a buffer's views. A finalizer on an array would fire while slices of it still lived."""

    def __init__(self, memory: Array, length: int, free: deque[Array]) -> None:
        self._memory, self._free = memory, weakref.ref(free)
        self.__array_interface__ = {
            "version": 3,
            "shape": (length,),
            "typestr": "|u1",
            "data": (memory.ctypes.data, False),
        }

    def __del__(self) -> None:
        if (free := self._free()) is not None:
            free.append(self._memory)
