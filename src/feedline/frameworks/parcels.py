"""Many arrays in one block of memory, so that they cross the bus in one copy."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from feedline.aliases import Array
from feedline.frameworks.devices import Device

_ALIGNMENT = 64


class View(NamedTuple):
    """Where an array lies in a block of bytes. The offset and strides are in bytes."""

    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def tensor(self, block: torch.Tensor) -> torch.Tensor:
        size = self.dtype.itemsize
        strides = [stride // size for stride in self.strides]
        return block.view(torch_dtype(self.dtype)).as_strided(self.shape, strides, self.offset // size)

    def array(self, block: Array) -> Array:
        return np.ndarray(self.shape, self.dtype, block, self.offset, self.strides)


class Parcel:
    """Arrays are added, and then copied when the parcel is sealed."""

    host: torch.Tensor
    memory: Array
    """The same bytes as `host`."""

    def __init__(self) -> None:
        self._contents: list[tuple[View, Any]] = []
        self._size = 0

    def add(self, array: Array) -> View:
        array = np.ascontiguousarray(array)
        return self._put(View(self._size, array.dtype, array.shape, array.strides), array, array.nbytes)

    def add_stack(self, arrays: Sequence[Array]) -> View:
        """Arrays of one shape, along a new first axis. Each is aligned, and its axes keep their order."""
        like = np.empty_like(arrays[0])
        pitch = aligned(like.nbytes)
        view = View(self._size, like.dtype, (len(arrays), *like.shape), (pitch, *like.strides))
        return self._put(view, arrays, len(arrays) * pitch)

    def seal(self, device: Device) -> None:
        self.host = device.host_bytes(self._size)
        self.memory = self.host.numpy()
        for view, values in self._contents:
            view.array(self.memory)[...] = values
        self._contents.clear()

    def _put(self, view: View, values: Any, size: int) -> View:
        self._contents.append((view, values))
        self._size += aligned(size)
        return view


def aligned(size: Any) -> Any:
    return size + _ALIGNMENT - 1 & -_ALIGNMENT


@functools.cache
def torch_dtype(dtype: np.dtype[Any]) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype
