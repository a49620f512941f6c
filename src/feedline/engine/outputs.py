"""The memory that one job renders one image column into."""

import math
import threading

import numpy as np

from feedline.aliases import Array
from feedline.errors import DataError
from feedline.native.buffers import BufferPool
from feedline.render.targets import STORAGE, Target

Shape = tuple[int, ...]

# Output beyond this would only push everything else out of the processor's cache.
_LARGEST_CACHED = 6 << 20
# Small batches share buffers of about this size, which is what holding on to one of them keeps alive.
_SHARED_BYTES = 8 << 20


class UnequalSizes(DataError):
    """Two samples of one batch differ in shape."""

    def __init__(self, sample: int, shape: Shape, other: Shape) -> None:
        sizes = ["x".join(map(str, each[1:] if shape[0] == other[0] else each)) for each in (shape, other)]
        super().__init__(
            f"images of unequal size ({sizes[0]} and {sizes[1]}) cannot share a batch: "
            "add T.Resize((height, width)) or a crop to the transform"
        )
        self.sample = sample


class ImageOutput:
    """Batches of the usual shape share buffers. A batch of any other shape gets its own."""

    def __init__(
        self, pool: BufferPool, batches: int, capacity: int, usual: Shape, dtype: str, interleaved: bool
    ) -> None:
        """`usual` is (channels, height, width)."""
        self._pool, self._capacity, self._usual = pool, capacity, usual
        self._dtype, self._interleaved = dtype, interleaved
        self._lock = threading.Lock()
        self._common: list[Array] = []
        self._starts = np.zeros(0, np.int64)
        self._in_common = np.zeros(batches, bool)
        self._own: dict[int, Array] = {}

    def claim(
        self, batch_of: Array, places: Array, sizes: Array, channels: int, readable: Array | None
    ) -> Target:
        """The target of some samples, given each one's batch, place in it and size."""
        _, height, width = self._usual
        is_usual = (
            channels == self._usual[0] and (sizes[:, 0] == height).all() and (sizes[:, 1] == width).all()
        )
        with self._lock:
            if is_usual and not self._own:
                self._in_common[batch_of[0] : batch_of[-1] + 1] = True
                common = self._common_batches()
                addresses = self._starts.take(batch_of) + places * common[0].strides[0]
                is_large = len(common) * common[0].nbytes > _LARGEST_CACHED
                return Target(addresses, self._dtype, self._interleaved, is_large)
            addresses = np.zeros(len(places), np.int64)
            for sample in range(len(places)) if readable is None else np.flatnonzero(readable).tolist():
                batch = self._buffer_for(int(batch_of[sample]), (channels, *sizes[sample].tolist()), sample)
                addresses[sample] = batch.ctypes.data + places[sample] * batch.strides[0]
            return Target(
                addresses, self._dtype, self._interleaved, self._capacity * batch.strides[0] > _LARGEST_CACHED
            )

    def batches(self) -> list[Array]:
        """Each is (capacity, C, H, W), whatever its order in memory."""
        if not self._own:
            return self._common_batches()
        return [
            self._own[i] if i in self._own else self._common_batches()[i] for i in range(len(self._in_common))
        ]

    def _buffer_for(self, batch: int, shape: Shape, sample: int) -> Array:
        if batch not in self._own and not self._in_common[batch]:
            if shape == self._usual:
                self._in_common[batch] = True
            else:
                self._own[batch] = self._allocate(1, shape)[0]
        buffer = self._own[batch] if batch in self._own else self._common_batches()[batch]
        if buffer.shape[1:] != shape:
            raise UnequalSizes(sample, shape, buffer.shape[1:])
        return buffer

    def _common_batches(self) -> list[Array]:
        if not self._common:
            count = len(self._in_common)
            batch_bytes = self._capacity * math.prod(self._usual) * STORAGE[self._dtype].itemsize
            together = min(max(_SHARED_BYTES // max(batch_bytes, 1), 1), count)
            buffers = [self._allocate(together, self._usual) for _ in range(0, count, together)]
            self._common = [batch for buffer in buffers for batch in buffer][:count]
            firsts = np.array([buffer.ctypes.data for buffer in buffers])
            self._starts = np.add.outer(firsts, np.arange(together) * buffers[0].strides[0]).ravel()
        return self._common

    def _allocate(self, batches: int, shape: Shape) -> Array:
        dtype = STORAGE[self._dtype]
        channels, height, width = shape
        size = dtype.itemsize
        image = math.prod(shape) * size
        batch = (self._capacity * image + 63) & -64
        within = (
            (size, width * channels * size, channels * size)
            if self._interleaved
            else (height * width * size, width * size, size)
        )
        memory = self._pool.lease(batches * batch)
        return np.ndarray((batches, self._capacity, *shape), dtype, memory, 0, (batch, image, *within))
