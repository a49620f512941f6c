"""Shared memory that carries one batch after another from a worker, and that later workers inherit."""

import ctypes
import math
import mmap
import os
import sys
import uuid
import weakref
from typing import Any

import numpy as np
import torch

from feedline.aliases import Array
from feedline.torch.memory import size_class

# A block's first byte says whether the loop's process has it. Tensors begin on the next cache line.
_HEADER = 64
_BATCHES_KEPT_IDLE, _BATCHES_KEPT_BUSY = 8, 32
_MADV_POPULATE_READ = 22


class SharedBlock:
    def __init__(self, name: int, storage: torch.UntypedStorage) -> None:
        self.name, self.storage = name, storage
        self._bytes: Array = torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).numpy()
        self.start, self.length = storage.data_ptr() + _HEADER, storage.nbytes() - _HEADER
        self._views: Any = lambda: None
        self._is_mapped = False

    def __reduce__(self) -> tuple[type, tuple[int, torch.UntypedStorage]]:
        return SharedBlock, (self.name, self.storage)

    @property
    def is_sent(self) -> bool:
        return bool(self._bytes[0])

    @is_sent.setter
    def is_sent(self, value: bool) -> None:
        self._bytes[0] = value

    @property
    def is_viewed(self) -> bool:
        """Whether a tensor of this process lies in it."""
        return self._views() is not None

    def map_pages(self) -> None:
        """All in one call, which is several times quicker than a fault for each. Older kernels refuse."""
        if not self._is_mapped and sys.platform == "linux":
            first = self.start - self.start % mmap.PAGESIZE
            span = ctypes.c_void_p(first), ctypes.c_size_t(self.start + self.length - first)
            ctypes.CDLL(None).madvise(*span, _MADV_POPULATE_READ)
        self._is_mapped = True

    def lease(self, gives_back: bool = False) -> Array:
        """Its bytes. With `gives_back`, the worker may use them again once the last view of them goes."""
        owner = _ViewOwner(self, os.getpid() if gives_back else None)
        self._views = weakref.ref(owner)
        return np.asarray(owner)


class _ViewOwner:
    def __init__(self, block: SharedBlock, process: int | None) -> None:
        self._block, self._process, self._getpid = block, process, os.getpid
        self.__array_interface__ = {
            "version": 3,
            "shape": (block.length,),
            "typestr": "|u1",
            "data": (block.start, False),
        }

    def __del__(self) -> None:
        # A forked child has a copy of this, and must not give back what its parent still holds.
        if self._process == self._getpid():
            self._block.is_sent = False


def tensor_at(memory: Array, start: int, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """A compact tensor whose storage is just its own bytes."""
    stop = start + math.prod(shape) * dtype.itemsize
    return torch.from_numpy(memory[start:stop]).view(dtype).view(shape)


class BlockPool:
    """A worker's blocks."""

    def __init__(self, inherited: list[SharedBlock]) -> None:
        self._batch = 0
        self.last_used = {SharedBlock(block.name, block.storage): 0 for block in inherited}
        """The batch in which each block was last taken."""

    def take(self, length: int) -> SharedBlock:
        """A block that nobody uses. Lease it before taking another."""
        free = [block for block in self.last_used if not block.is_sent and not block.is_viewed]
        fitting = [block for block in free if length <= block.length <= 4 * length]
        if fitting:
            block = min(fitting, key=lambda block: block.length)
        else:
            if outgrown := [block for block in free if length / 2 < block.length < length]:
                del self.last_used[outgrown[0]]
            block = SharedBlock(
                uuid.uuid4().int, torch.UntypedStorage._new_shared(_HEADER + size_class(length))
            )
        self.last_used[block] = self._batch
        block.map_pages()
        return block

    def holding(self, address: int) -> SharedBlock | None:
        return next((block for block in self.last_used if 0 <= address - block.start < block.length), None)

    def end_batch(self) -> None:
        self._batch += 1
        self.last_used = {
            block: batch
            for block, batch in self.last_used.items()
            if self._batch - batch <= (_BATCHES_KEPT_BUSY if block.is_sent else _BATCHES_KEPT_IDLE)
        }


class SpareBlocks:
    """The blocks of the last workers to end, for the next to start. They go when the last loader does."""

    def __init__(self) -> None:
        self._by_worker: dict[int, list[SharedBlock]] = {}
        self._process = os.getpid()

    def __reduce__(self) -> Any:
        return spare_blocks, ()

    def put(self, by_worker: dict[int, list[SharedBlock]], process: int) -> None:
        if process == os.getpid() and any(by_worker.values()):
            self._by_worker, self._process = by_worker, process

    def take(self) -> dict[int, list[SharedBlock]]:
        taken = vars(self).pop("_by_worker", {})  # In one step, since two threads may start workers at once.
        if self._process != os.getpid():
            return {}  # They are still the parent's.
        for blocks in taken.values():
            for block in blocks:
                if not block.is_viewed:
                    block.is_sent = False  # It may have been on its way when its pass ended.
        return taken


_spare: Any = lambda: None  # noqa: E731


def spare_blocks() -> SpareBlocks:
    global _spare
    if (spare := _spare()) is None:
        _spare = weakref.ref(spare := SpareBlocks())
    return spare
