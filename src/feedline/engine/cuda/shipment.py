"""A job's batches on their way from the host to tensors: a few blocks of memory, and views into them."""

import functools
import itertools
import operator
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from feedline.aliases import Array
from feedline.frameworks.devices import Device
from feedline.frameworks.dlpack import Receiver
from feedline.frameworks.parcels import Parcel, View
from feedline.native.buffers import BufferPool

_FORM = operator.attrgetter("shape", "dtype")


class Stack(NamedTuple):
    """Consecutive batches of one shape, along the first axis of `view`."""

    block: int
    view: View
    dtype: torch.dtype | None = None
    """To convert to."""


class Rendered(NamedTuple):
    """In place of a field's Views, where the GPU renders them."""

    render: Callable[[], torch.Tensor]
    """Queues the work, and returns the block that it fills."""
    views: list[list[Stack]]


class Shipment:
    """Packed by a worker, and sent by a thread that iterates."""

    def __init__(
        self, batches: dict[str, Any], device: Device, bfloat16: set[str], receiver: Receiver | None = None
    ) -> None:
        """With a `receiver`, only what the GPU renders becomes tensors. Text and dates never do."""
        self.device, self._bfloat16, self._receiver = device, bfloat16, receiver
        self._parcel = Parcel()
        self._makers: list[Callable[[], torch.Tensor]] = [functools.partial(_uploaded, device, self._parcel)]
        self._homes: dict[int, int] = {}
        self._stacks: dict[str, list[list[Stack]]] = {}
        self._blocks: list[torch.Tensor] = []
        self._lock = threading.Lock()
        self.batches: dict[str, list[list[Any]]] = {}
        """Each field's views. It is complete once sent, and its tensors are read only through `lent`."""
        self.event: Any = None
        for name, views in batches.items():
            if isinstance(views, Rendered):
                block = self._add_block(views.render)
                self._stacks[name] = [[stack._replace(block=block) for stack in view] for view in views.views]
            elif receiver is None and all(batch.dtype.kind in "biufc" for batch in views[0][:1]):
                self._stacks[name] = list(map(self._stacked, views))
            else:
                self.batches[name] = views
        self._parcel.seal(device)

    def send(self) -> None:
        """Queue the work, unless that has been done."""
        with self._lock:
            if self._makers:
                with self.device.working():
                    blocks = [make() for make in self._makers]
                    for name, views in self._stacks.items():
                        self.batches[name] = [self._tensors(name, blocks, stacks) for stacks in views]
                    self.event, self._blocks, self._makers = self.device.mark(), blocks, []
                del self._parcel

    def lent(self, batches: Iterator[Any]) -> Iterator[Any]:
        """Each batch is safe to use on the stream that is current when it is taken."""
        consumer, latest = self.device.consumer, None
        for batch in batches:
            if latest != (latest := consumer()):
                self.device.lend(self.event, self._blocks)
            yield batch

    def _add_block(self, make: Callable[[], torch.Tensor]) -> int:
        self._makers.append(make)
        return len(self._makers) - 1

    def _stacked(self, arrays: list[Array]) -> list[Stack]:
        if not arrays or _home(arrays[0]) is None:
            groups = itertools.groupby(arrays, _FORM)
            return [Stack(0, self._parcel.add_stack(list(group))) for _, group in groups]
        stacks: list[Stack] = []
        for array in arrays:
            home = _home(array)
            if home is None or not array.size or min(array.strides) < 0:
                stacks.append(Stack(0, self._parcel.add_stack([array])))
                continue
            if id(home) not in self._homes:
                self._homes[id(home)] = self._add_block(functools.partial(self.device.upload, home))
            view = View(
                array.ctypes.data - home.data_ptr(), array.dtype, (1, *array.shape), (0, *array.strides)
            )
            _append(stacks, Stack(self._homes[id(home)], view))
        return stacks

    def _tensors(self, name: str, blocks: list[torch.Tensor], stacks: list[Stack]) -> list[torch.Tensor]:
        tensors: list[torch.Tensor] = []
        for block, view, dtype in stacks:
            stack = view.tensor(blocks[block])
            if name in self._bfloat16:
                stack = stack.view(torch.bfloat16)
            batches = _unstacked(stack)
            if dtype is not None:
                batches = [batch.to(dtype) for batch in batches]
                blocks += batches
            if self._receiver is not None:
                batches = list(map(self._receiver.prepare, batches))
            tensors += batches
        return tensors


class PinnedPool(BufferPool):
    """Images are rendered straight into memory from PyTorch, which knows when copies from it have ended."""

    def __init__(self, device: Device) -> None:
        super().__init__()
        self._device = device

    def lease(self, length: int) -> Array:
        return np.asarray(_Lease(self._device.host_bytes(length)))


class _Lease:
    def __init__(self, block: torch.Tensor) -> None:
        self.block = block
        self.__array_interface__ = block.numpy().__array_interface__


def _unstacked(stack: torch.Tensor) -> list[torch.Tensor]:
    """Unlike slices, each has a version counter of its own: editing a batch does not upset another's gradient."""
    count, length = stack.shape[:2]
    if stack.stride(0) == length * stack.stride(1):  # Twice as quick.
        return list(stack.flatten(0, 1).unsafe_split_with_sizes([length] * count))
    return [batch.data for batch in stack.unbind()]


def _uploaded(device: Device, parcel: Parcel) -> torch.Tensor:
    return device.upload(parcel.host)


def _home(array: Any) -> torch.Tensor | None:
    """The block of a PinnedPool that `array` lies in."""
    while isinstance(array, np.ndarray):
        array = array.base
    return array.block if isinstance(array, _Lease) else None


def _append(stacks: list[Stack], single: Stack) -> None:
    """Lengthen the last stack, if the batch is its next."""
    if stacks and stacks[-1].block == single.block:
        last, new = stacks[-1].view, single.view
        count, distance = last.shape[0], new.offset - last.offset
        pitch = last.strides[0] if count > 1 else distance
        alike = (last.dtype, last.shape[1:], last.strides[1:]) == (new.dtype, new.shape[1:], new.strides[1:])
        if alike and distance == count * pitch > 0:
            longer = last._replace(shape=(count + 1, *last.shape[1:]), strides=(pitch, *last.strides[1:]))
            stacks[-1] = Stack(single.block, longer)
            return
    stacks.append(single)
