"""Decoded pixels kept in memory, by row."""

import time
import weakref
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.codecs.geometry import copy_images, packed
from feedline.codecs.pixels import (
    ADDRESS,
    FIELDS,
    HEIGHT,
    ROW_STRIDE,
    Pixels,
)
from feedline.columns.budget import Budget
from feedline.native.jit import kernel
from feedline.native.locking import lock

# NumPy asks for huge pages under large arrays, so filling a slab takes few page faults.
_SLAB_BYTES = 128 << 20
_OVERREAD = 64  # Renderers load whole vectors, past an image's last pixel.
# Under a hypervisor that backs memory on first touch, a fresh page costs more than decoding its pixels. An
# automatic budget spends this many seconds, and this many more a byte, on rows that may never come again.
_FAULT_SECONDS, _FAULT_SECONDS_A_BYTE = 0.04, 0.1 / 2**30
_PAGE_BYTES = 4096
ROW_BYTES = 8 * FIELDS
"""What a stored image costs besides its pixels."""


class PixelStore:
    """For any thread. It fills until its budget is spent, and never evicts.

    In a shuffled epoch every row is as likely as any other, so a store that evicted would hit no more often,
    and would pay for the copies. The budget gets its bytes back when the store is collected.
    """

    def __init__(self, rows: int, dtype: Any, channels: int, budget: Budget) -> None:
        self.dtype, self.channels, self.budget = np.dtype(dtype), channels, budget
        # Pages of these that are never written cost nothing. Slot 0 stands for a row that is absent.
        self._slots = np.zeros(rows, np.int64)
        self._table = np.zeros((min(rows, budget.total // ROW_BYTES) + 1, FIELDS), np.int64)
        self._count = 0
        self._offered = np.zeros(rows, bool)
        self._fault_allowance = _FAULT_SECONDS
        _touch_pages(np.empty(0, np.uint8))  # Loading the kernel must not count as slow memory.
        self._slabs: list[Array] = []
        self._bounds: list[tuple[int, int]] = []
        self._free = np.empty(0, np.uint8)
        self._spent = [0]
        weakref.finalize(self, lambda spent: budget.give_back(spent[0]), self._spent)

    def __len__(self) -> int:
        """How many rows are stored."""
        return self._count

    @property
    def nbytes(self) -> int:
        return self._spent[0]

    def holds(self, rows: Array) -> Array:
        return self._slots[rows] != 0

    def get(self, rows: Array) -> Pixels:
        """With a table row of zeros for each row that is absent. The pixels must not be written to."""
        return Pixels(self._table.take(self._slots.take(rows), axis=0), self.dtype, self.channels, self)

    def wants(self, rows: Array) -> Array:
        """Which of these absent rows to keep: all, or where fresh memory has proved slow, those seen before."""
        wanted = self._offered[rows] | (self._fault_allowance > 0 or not self.budget.automatic)
        self._offered[rows] = True
        return wanted

    def reserve(self, size: int) -> Array | None:
        """Bytes to decode an image straight into, which `put` then need not copy; None if none are left."""
        taken = self._allocate(size)
        if taken is not None:
            self._touch(taken)
        return taken

    def put(self, rows: Array, pixels: Pixels) -> None:
        """Keep packed (H, W, C) copies of as many as fit and are wanted. Unreadable images are passed over."""
        if (pixels.dtype, pixels.channels, len(pixels)) != (self.dtype, self.channels, len(rows)):
            raise ValueError(f"the store takes one {self.channels}-channel {self.dtype} image for each row")
        places = np.flatnonzero((pixels.table[:, ADDRESS] != 0) & ~self.holds(rows))
        places = places[np.sort(np.unique(rows[places], return_index=True)[1])]
        places = places[self.wants(rows[places])]
        if not len(places):
            return
        rows, sources = rows[places], pixels.table[places]
        bounds = np.array(self._bounds, np.int64).reshape(-1, 2, 1)
        inside: Any = ((bounds[:, 0] <= sources[:, ADDRESS]) & (sources[:, ADDRESS] < bounds[:, 1])).any(
            axis=0
        )
        table = np.where(inside[:, None], sources, packed(sources, self.channels, self.dtype.itemsize))
        sizes = np.where(inside, 0, table[:, ROW_STRIDE] * table[:, HEIGHT])
        with lock:
            kept: Array = inside | ((sizes + ROW_BYTES).cumsum() <= self.budget.left)
            copied = kept & ~inside
            home = self._allocate(int(sizes[copied].sum()))
            if home is None:
                return
            overhead = min(ROW_BYTES * int(kept.sum()), self.budget.left)
            self._spent[0] += overhead * self.budget.take(overhead)
        if len(home):
            self._touch(home)
            table[copied, ADDRESS] = home.ctypes.data + sizes[copied].cumsum() - sizes[copied]
            copy_images(sources[copied], table[copied], self.channels, self.dtype.itemsize)
        with lock:
            places = np.flatnonzero(kept & ~self.holds(rows))[: len(self._table) - 1 - self._count]
            slots = np.arange(len(places)) + self._count + 1
            # Readers take no lock, so a slot is published only once its table row is there.
            self._table[slots] = table[places]
            self._slots[rows[places]] = slots
            self._count += len(places)

    def _allocate(self, size: int) -> Array | None:
        with lock:
            allowed = self.budget.left
            if not self.budget.take(size):
                return None
            self._spent[0] += size
            if size > len(self._free):
                slab = np.empty(max(size, min(_SLAB_BYTES, allowed)) + _OVERREAD, np.uint8)
                self._slabs.append(slab)
                self._bounds.append((slab.ctypes.data, slab.ctypes.data + len(slab)))
                self._free = slab[:-_OVERREAD]
            taken, self._free = self._free[:size], self._free[size:]
            return taken

    def _touch(self, fresh: Array) -> None:
        if self.budget.automatic and self._fault_allowance > 0:
            start = time.thread_time()
            _touch_pages(fresh)
            self._fault_allowance += len(fresh) * _FAULT_SECONDS_A_BYTE - (time.thread_time() - start)


@kernel
def _touch_pages(memory: Array) -> None:
    for byte in range(0, len(memory), _PAGE_BYTES):
        memory[byte] = 0
