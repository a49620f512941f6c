"""A batch on its way from a worker: large tensors in reused shared memory, and small ones in the message."""

import io
import math
import os
import pickle
import uuid
import weakref
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

import torch
from torch.multiprocessing.reductions import reduce_tensor

from feedline.torch import kernels
from feedline.torch.memory import SMALL_BYTES, is_ordinary
from feedline.torch.recording.notes import Notes
from feedline.torch.recording.tensors import force
from feedline.torch.shared_blocks import BlockPool, SharedBlock, SpareBlocks, tensor_at

_MOST_BLOCKS_HELD = 2


class _Place(NamedTuple):
    """Where a tensor lies."""

    block: int
    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype


class Parcel(NamedTuple):
    """It is unpacked as it is unpickled, so PyTorch's iterator and its pinning thread see only the batch."""

    inbox: int
    worker: int
    blocks: list[SharedBlock | int]
    """All that the worker has: by name, where the inbox has them already."""
    places: list[_Place]
    pickled: bytes
    notes: Notes
    loaded: list[kernels.Specialisation]
    """The worker's kernels that it has not reported before."""

    def __reduce__(self) -> Any:
        return _unpack, tuple(self)


class Outbox:
    """A worker's end."""

    def __init__(self, inbox: int, worker: int, inherited: list[SharedBlock]) -> None:
        self._inbox, self._worker, self._pool = inbox, worker, BlockPool(inherited)
        self._known = {block.name for block in inherited}
        self._kernels = kernels.News()

    def empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        """A tensor that can be sent without a copy."""
        length = math.prod(shape) * dtype.itemsize
        if length <= SMALL_BYTES:
            return torch.empty(shape, dtype=dtype, device="cpu")
        return tensor_at(self._pool.take(length).lease(), 0, shape, dtype)

    @property
    def is_hoarded(self) -> bool:
        """Whether the data set keeps what it is given. Each block takes a file descriptor."""
        return sum(block.is_viewed for block in self._pool.last_used) > _MOST_BLOCKS_HELD

    def pack(self, batch: Any, notes: Notes) -> Parcel:
        pickled, large = _pickled(batch)
        places = self._placed(large)
        sent = {place.block for place in places}
        for block in self._pool.last_used:
            if block.name in sent:
                block.is_sent = True
        self._pool.end_batch()
        blocks = [block.name if block.name in self._known else block for block in self._pool.last_used]
        self._known = {block.name for block in self._pool.last_used}
        return Parcel(self._inbox, self._worker, blocks, places, pickled, notes, self._kernels.take())

    def _placed(self, tensors: list[torch.Tensor]) -> list[_Place]:
        """Tensors that are not in a block yet are copied into one together."""
        places: dict[int, _Place] = {}
        starts, length = {}, 0
        for number, tensor in enumerate(tensors):
            block = self._pool.holding(tensor.data_ptr())
            if block is not None and not block.is_sent and tensor.is_contiguous():
                start = tensor.data_ptr() - block.start
                places[number] = _Place(block.name, start, tuple(tensor.shape), tensor.stride(), tensor.dtype)
            else:
                starts[number], length = length, length + (tensor.nbytes + 63 & -64)
        if starts:
            block = self._pool.take(length)
            memory = block.lease()
            for number, start in starts.items():
                tensor = tensors[number]
                strides = torch.empty_like(tensor, device="meta").stride()
                places[number] = _Place(block.name, start, tuple(tensor.shape), strides, tensor.dtype)
                _tensor_in(memory, places[number]).copy_(tensor)
        return [places[number] for number in range(len(tensors))]


class Inbox:
    """The loop's end, for one set of workers."""

    def __init__(self, spare: SpareBlocks, notes: Notes) -> None:
        self.name, self.blocks = uuid.uuid4().int, spare.take()
        self._spare, self._notes, self._process = spare, notes, os.getpid()
        _inboxes[self.name] = self

    def close(self) -> None:
        """Once the workers have ended."""
        self._spare.put(self.blocks, self._process)

    def unpack(self, parcel: Parcel) -> Any:
        known = {block.name: block for block in self.blocks.get(parcel.worker, ())}
        blocks = [known[block] if isinstance(block, int) else block for block in parcel.blocks]
        self.blocks[parcel.worker] = blocks
        self._notes.add(parcel.notes)
        kernels.load_soon(parcel.loaded)  # So that the workers of later passes are forked with them.
        sent = {place.block for place in parcel.places}
        memory = {block.name: block.lease(gives_back=True) for block in blocks if block.name in sent}
        large = [_tensor_in(memory[place.block], place) for place in parcel.places]
        return _Unpickler(parcel.pickled, large).load()


_inboxes: weakref.WeakValueDictionary[int, Inbox] = weakref.WeakValueDictionary()


def _unpack(*fields: Any) -> Any:
    parcel = Parcel(*fields)
    return _inboxes[parcel.inbox].unpack(parcel)


def _tensor_in(memory: Any, place: _Place) -> torch.Tensor:
    tensor = tensor_at(memory, place.start, place.shape, place.dtype)
    return tensor if tensor.stride() == place.strides else tensor.as_strided(place.shape, place.strides)


def _pickled(batch: Any) -> tuple[bytes, list[torch.Tensor]]:
    """The batch without its large tensors, and those."""
    large: list[torch.Tensor] = []

    def reduce(tensor: torch.Tensor) -> Any:
        force([tensor])  # One that the data set has kept from an earlier batch.
        if not is_ordinary(tensor) or (tensor.nbytes > SMALL_BYTES and tensor.is_shared()):
            return reduce_tensor(tensor)
        if tensor.nbytes > SMALL_BYTES:
            large.append(tensor)
            return _large_tensor, (len(large) - 1,)
        values = torch.empty(tensor.nbytes, dtype=torch.uint8, device="cpu")
        values.view(tensor.dtype).view(tensor.shape).copy_(tensor)
        return _small_tensor, (bytearray(values.numpy()), tuple(tensor.shape), tensor.dtype)

    file = io.BytesIO()
    pickler = ForkingPickler(file, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table[torch.Tensor] = reduce  # type: ignore[index]
    pickler.dump(batch)
    return file.getvalue(), large


def _small_tensor(values: bytearray, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    if not values:
        return torch.empty(shape, dtype=dtype, device="cpu")
    return torch.frombuffer(values, dtype=dtype).view(shape).clone()


def _large_tensor(number: int) -> torch.Tensor:
    raise AssertionError("_Unpickler puts the parcel's own tensors in this function's place")


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, large: list[torch.Tensor]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._large = large

    def find_class(self, module: str, name: str) -> Any:
        is_large = (module, name) == (__name__, _large_tensor.__name__)
        return self._large.__getitem__ if is_large else super().find_class(module, name)
