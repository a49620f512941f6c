"""Memory and ordering on a GPU, through PyTorch. Every call into CUDA but a kernel's launch is here.

Worker threads call `host_bytes` and nothing else. All work on the GPU is queued on one side stream, by a
thread that iterates, so memory that is not handed over may be freed at any time: only that stream reuses it.
"""

import contextlib
import functools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from feedline.native.machine import available_memory

_MOST_JOBS_QUEUED = 3


class KernelFault(RuntimeError):
    """A kernel has failed to run, or has given other pixels than the CPU's."""


class Device:
    """The host standing in for a GPU, which is where Triton's interpreter runs kernels."""

    place = torch.device("cpu")

    def host_bytes(self, size: int) -> torch.Tensor:
        """Uninitialised memory to upload from. It is not reused while a copy from it is in flight."""
        return torch.empty(_whole(size), dtype=torch.uint8, device="cpu")

    def empty(self, size: int) -> torch.Tensor:
        return torch.empty(_whole(size), dtype=torch.uint8, device=self.place)

    def upload(self, host: torch.Tensor, room: int = 0) -> torch.Tensor:
        """A copy on the device, followed by `room` uninitialised bytes."""
        block = self.empty(len(host) + room)
        block[: len(host)].copy_(host, non_blocking=True)
        return block

    def memory(self) -> tuple[int, int]:
        """The bytes that are free, and those there are."""
        return available_memory(), available_memory()

    def working(self) -> contextlib.AbstractContextManager[Any]:
        """The block in which to allocate, upload and launch."""
        # A job may be launched during evaluation, and its batches be trained on.
        return torch.inference_mode(False)

    def mark(self) -> Any:
        """An event that follows all the work queued so far."""

    def consumer(self) -> int:
        """Identifies the caller's current stream. It is cheap enough to ask at every batch."""
        return 0

    def lend(self, event: Any, blocks: Iterable[torch.Tensor]) -> None:
        """Let the caller's current stream use `blocks`, once `event` has passed."""

    def wait(self, event: Any) -> None:
        """Hold the calling thread until `event` has passed."""


class PinnedHost(Device):
    """Batches that stay in pinned memory, for their user to upload."""

    def __init__(self, index: int) -> None:
        self.index = index

    def host_bytes(self, size: int) -> torch.Tensor:
        # A new thread's current device is the first, on which every rank would then open a context.
        with torch.cuda.device(self.index), contextlib.suppress(RuntimeError):
            return torch.empty(_whole(size), dtype=torch.uint8, device="cpu", pin_memory=True)
        return super().host_bytes(size)  # Where no more can be pinned, copies are slower but as right.

    def upload(self, host: torch.Tensor, room: int = 0) -> torch.Tensor:
        return host


class Cuda(PinnedHost):
    upload = Device.upload

    def __init__(self, index: int) -> None:
        super().__init__(index)
        self.place = torch.device("cuda", index)
        self._stream = torch.cuda.Stream(self.place)
        self._queued: deque[Any] = deque(maxlen=_MOST_JOBS_QUEUED)

    def memory(self) -> tuple[int, int]:
        return torch.cuda.mem_get_info(self.index)

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        # A loop that never waits for the GPU would otherwise queue jobs until no memory was left. It is the
        # loop's own stream that must catch up: a block is not free until that has finished with it.
        if len(self._queued) == _MOST_JOBS_QUEUED:
            self._queued[0].synchronize()
        self._queued.append(torch.cuda.current_stream(self.index).record_event())
        with super().working(), torch.cuda.device(self.index), torch.cuda.stream(self._stream):
            yield

    def mark(self) -> Any:
        return self._stream.record_event()

    def consumer(self) -> int:
        # What Triton itself asks. The public call builds a Stream, which takes longer than a small batch.
        return torch._C._cuda_getCurrentRawStream(self.index)

    def lend(self, event: Any, blocks: Iterable[torch.Tensor]) -> None:
        stream = torch.cuda.current_stream(self.index)
        stream.wait_event(event)
        for block in blocks:
            block.record_stream(stream)

    def wait(self, event: Any) -> None:
        event.synchronize()


@functools.cache
def cuda(index: int) -> Cuda:
    """Loaders share a side stream, since PyTorch keeps freed memory for the stream that allocated it."""
    return Cuda(index)


def _whole(size: int) -> int:
    """A length that is never zero, and that can be viewed as any dtype."""
    return max(size + 15 & -16, 16)
