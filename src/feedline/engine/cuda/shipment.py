"""A job's batches on their way from the host to tensors: a few blocks of memory, and views into them."""

import contextlib
import functools
import itertools
import operator
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from feedline.aliases import Array
from feedline.engine.assembly import Batches
from feedline.engine.job import Job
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


class Shipment:
    """Packed by a worker, and sent by a thread that iterates."""

    def __init__(self, device: Device, bfloat16: bool, receiver: Receiver | None = None) -> None:
        """With a `receiver`, only what the GPU renders becomes tensors."""
        self.device, self._bfloat16, self._receiver = device, bfloat16, receiver
        self._parcel = Parcel()
        self._makers: list[Callable[[], torch.Tensor]] = [functools.partial(_uploaded, device, self._parcel)]
        self._homes: dict[int, int] = {}
        self._stacks: dict[str, list[Stack] | tuple[list[Stack], ...]] = {}
        self._batches: Batches = {}
        self._blocks: list[torch.Tensor] = []
        self._lock = threading.Lock()
        self.event: Any = None

    def add_block(self, make: Callable[[], torch.Tensor]) -> int:
        self._makers.append(make)
        return len(self._makers) - 1

    def add_field(self, name: str, stacks: list[Stack] | tuple[list[Stack], ...]) -> None:
        """A tuple is the views of each sample."""
        self._stacks[name] = stacks

    def pack(self, batches: Batches) -> None:
        """Add these fields, as the last. Text and dates stay NumPy arrays."""
        for name, values in batches.items():
            if isinstance(values[0], tuple):
                self.add_field(name, tuple(map(self._stacked, zip(*values, strict=True))))
            elif values[0].dtype.kind in "biufc" and self._receiver is None:
                self.add_field(name, self._stacked(values))
            else:
                self._batches[name] = values
        self._parcel.seal(self.device)

    def send(self) -> Batches:
        """Queue the work, unless that has been done. Read the tensors only through `lent`."""
        with self._lock:
            if self._makers:
                with self.device.working():
                    blocks = [make() for make in self._makers]
                    for name, stacks in self._stacks.items():
                        tensors = functools.partial(self._tensors, name, blocks)
                        self._batches[name] = (
                            list(zip(*map(tensors, stacks), strict=True))
                            if isinstance(stacks, tuple)
                            else tensors(stacks)
                        )
                    self.event, self._blocks, self._makers = self.device.mark(), blocks, []
                del self._parcel
        return self._batches

    def lent(self, batches: Iterator[Any]) -> Iterator[Any]:
        """Each batch is safe to use on the stream that is current when it is taken."""
        consumer, latest = self.device.consumer, None
        for batch in batches:
            if latest != (latest := consumer()):
                self.device.lend(self.event, self._blocks)
            yield batch

    def _stacked(self, arrays: Any) -> list[Stack]:
        if _home(arrays[0]) is None:
            groups = itertools.groupby(arrays, _FORM)
            return [Stack(0, self._parcel.add_stack(list(group))) for _, group in groups]
        stacks: list[Stack] = []
        for array in arrays:
            home = _home(array)
            if home is None or not array.size or min(array.strides) < 0:
                stacks.append(Stack(0, self._parcel.add_stack([array])))
                continue
            if id(home) not in self._homes:
                self._homes[id(home)] = self.add_block(functools.partial(self.device.upload, home))
            view = View(
                array.ctypes.data - home.data_ptr(), array.dtype, (1, *array.shape), (0, *array.strides)
            )
            _append(stacks, Stack(self._homes[id(home)], view))
        return stacks

    def _tensors(self, name: str, blocks: list[torch.Tensor], stacks: list[Stack]) -> list[torch.Tensor]:
        tensors: list[torch.Tensor] = []
        for block, view, dtype in stacks:
            stack = view.tensor(blocks[block])
            if name == "image" and self._bfloat16:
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


class ShippedJob(Job):
    """Rendered on the CPU."""

    def __init__(self, shipment: Shipment, *arguments: Any) -> None:
        self.shipment = shipment
        super().__init__(*arguments)

    def result(self) -> Batches:
        super().result()
        return self.shipment.send()

    def send_early(self) -> None:
        """Have the device work on this job while the one before it is in use, if the workers have finished."""
        if self._done.is_set():
            with contextlib.suppress(Exception):  # It is raised again if the job is ever asked for.
                self.result()

    def _finish(self) -> Batches:
        self.shipment.pack(super()._finish())
        return {}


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
