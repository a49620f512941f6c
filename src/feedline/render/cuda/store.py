"""Whole images that stay on the GPU, by row."""

import weakref
from typing import Any

import numpy as np
import torch

from feedline.aliases import Array
from feedline.codecs.pixels import FIELDS
from feedline.columns.column import Column
from feedline.frameworks.devices import Device

_SHARE = 0.25
_everywhere: "weakref.WeakSet[DeviceStore]" = weakref.WeakSet()


class DeviceCache:
    """A loader's stores, which share `limit` bytes.

    With None, all the device's stores together take at most a quarter of what would be free without them.
    """

    def __init__(self, limit: int | None) -> None:
        self._limit, self._family = limit, object()
        self._stores: weakref.WeakKeyDictionary[Column, DeviceStore] = weakref.WeakKeyDictionary()

    def store(self, column: Column, device: Device) -> "DeviceStore":
        if column not in self._stores:
            self._stores[column] = DeviceStore(device, len(column), self._limit, self._family)
        return self._stores[column]

    def give_up(self) -> None:
        """Keep nothing from now on. The memory is free once the jobs that read it have gone."""
        self._limit = 0
        self._stores.clear()


class DeviceStore:
    """It keeps the very blocks that images were uploaded or decoded into, and never evicts.

    It fills as batches are delivered, by when the model has mostly taken its memory. Any thread may read it.
    """

    def __init__(self, device: Device, rows: int, limit: int | None, family: object) -> None:
        self._device, self._limit, self._family = device, limit, family
        self.has_room = limit != 0
        self.nbytes = 0
        self._held, self._table = np.zeros(rows, bool), np.zeros((rows, FIELDS), np.int64)
        self.kind: tuple[np.dtype[Any], int] = np.dtype(np.uint8), 3
        """The dtype and channels of the images."""
        self.orientations = np.ones(rows, np.int8)
        """By which EXIF has turned each."""
        self._blocks: list[torch.Tensor] = []
        _everywhere.add(self)

    def holds(self, rows: Array) -> Array:
        return self._held.take(rows)

    def table(self, rows: Array) -> Array:
        """A Pixels table, which is right for the rows that `holds` has named before this call."""
        return self._table.take(rows, axis=0)

    def offer(self, rows: Array, table: Array, block: torch.Tensor) -> None:
        """`table` says where `rows` lie in `block`, which work already queued fills."""
        new = ~self.holds(rows)
        # Jobs that were prepared together may have brought the same rows.
        if not self.has_room or 2 * new.sum() <= len(rows):
            return
        self.has_room = len(block) <= self._left()
        if self.has_room:
            self._blocks.append(block)
            self.nbytes += len(block)
            self._table[rows[new]] = table[new]
            self._held[rows[new]] = True

    def _left(self) -> float:
        stores = [store for store in list(_everywhere) if store._device.place == self._device.place]
        if self._limit is not None:
            return self._limit - sum(store.nbytes for store in stores if store._family is self._family)
        held = sum(store.nbytes for store in stores)
        return _SHARE * (self._device.memory()[0] + held) - held
