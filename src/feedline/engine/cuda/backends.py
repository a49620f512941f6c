"""The back ends for pinned memory and for a GPU, which renders where it can and is otherwise uploaded to."""

import functools
import math
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import torch

from feedline.aliases import Array
from feedline.engine.backend import Backend
from feedline.engine.cuda.shipment import PinnedPool, Shipment
from feedline.engine.pipeline import Pipeline
from feedline.engine.sizing import JobSize
from feedline.fields.field import Field
from feedline.fields.layout import Layout
from feedline.fields.pictures import PictureField
from feedline.frameworks import devices
from feedline.frameworks.adapter import Convert
from feedline.frameworks.dlpack import RECEIVERS, Receiver
from feedline.native.buffers import BufferPool
from feedline.order.schedule import Schedule
from feedline.render.cuda.store import DeviceCache

if TYPE_CHECKING:
    from feedline.engine.cuda.resident import ResidentImages

# A launch costs the thread that iterates more than a small batch does, so jobs are large. The GPU holds the
# batches of three jobs: the one in use, the next, and what is left of the last.
_JOB_BYTES, _JOBS_IN_MEMORY, _MOST_BATCHES_A_JOB, _MOST_TASKS_A_JOB = 256 << 20, 64, 1024, 8
_OLDEST_TRITON = (3, 6)
_OUT_OF_MEMORY = "the GPU ran out of memory"


class PinnedBackend(Backend):
    """CUDA is left alone until the first iteration, by when a launcher has forked and chosen each rank's GPU."""

    _receiver: Receiver | None = None

    def __init__(self, pipeline: Pipeline, move: Convert | None = None) -> None:
        super().__init__(pipeline, move)
        self._process: int | None = None

    @functools.cached_property
    def device(self) -> devices.Device:
        if not torch.cuda.is_available():
            return devices.Device()
        self._process = os.getpid()
        return devices.PinnedHost(torch.cuda.current_device())

    def begin(self) -> None:
        if self._process not in (None, os.getpid()):
            raise RuntimeError(
                "this loader used CUDA before the process was forked, and CUDA does not survive that: "
                'start processes with the "spawn" method'
            )
        _ = self.device  # On this thread, whose current GPU is the rank's.

    def reserve(self, field: Field, layout: Layout, buffers: BufferPool) -> Any:
        return field.reserve(layout, buffers if self._receiver else PinnedPool(self.device))

    def pack(self, batches: dict[str, Any]) -> Shipment:
        return Shipment(batches, self.device, self.bfloat16, self._receiver)

    def send(self, packed: Shipment) -> None:
        packed.send()

    def values(self, packed: Shipment, names: Sequence[str], part: slice) -> Iterator[tuple[Any, ...]]:
        return packed.lent(super().values(packed.batches, names, part))

    def converted(self, name: str, batches: list[Any]) -> Iterable[Any]:
        return batches

    def explain(self) -> list[str]:
        return ["rendered into pinned memory"]


class CudaBackend(PinnedBackend):
    def __init__(self, pipeline: Pipeline, move: Convert | None = None) -> None:
        super().__init__(pipeline, move)
        cache = pipeline.options.cache
        self._cache = DeviceCache(None if cache == "auto" else int(cache))
        self._is_short_of_memory = False

    def inherit_cache(self, earlier: Any) -> None:
        self._cache, self._process = earlier._cache, earlier._process
        if "device" in vars(earlier):  # The current GPU may be another by now.
            self.device = earlier.device

    @functools.cached_property
    def device(self) -> devices.Device:
        if not torch.cuda.device_count():
            return devices.Device()
        self._process, index = os.getpid(), torch.device(self.pipeline.options.device).index
        return devices.cuda(torch.cuda.current_device() if index is None else index)

    @functools.cached_property
    def cpu_fallback_reason(self) -> str | None:
        """Why the GPU does not render."""
        pipeline = self.pipeline
        if not pipeline.pictures:
            return "there are no images"
        for transform in pipeline.chain.per_batch:
            return f"{type(transform).__name__} works on whole batches on the host"
        if any(field.pads_to_largest for field in pipeline.pictures):
            return "images are padded on the host"
        return _faults.get(self.device.place) or _why_triton_cannot_render(self.device.place)

    def begin(self) -> None:
        super().begin()
        _ = self._residents

    def job_size(self, schedule: Schedule, threads: int, readers: int) -> JobSize:
        size = super().job_size(schedule, threads, readers)
        if self._is_short_of_memory:
            return size._replace(batches=1)
        if self.cpu_fallback_reason:
            return size
        batch, cost = math.prod(schedule.batch_shape), self.pipeline.cost
        most = min(self._job_bytes // cost.sample_bytes, _MOST_TASKS_A_JOB * cost.run_length)
        batches = max(min(most // batch, _MOST_BATCHES_A_JOB, schedule.steps), 1)
        tasks = min(-(-batches * batch // cost.run_length), max(threads, 1))
        return JobSize(batches, tasks, -(-threads // tasks) + 1, 4 * _JOB_BYTES)

    def reserve(self, field: Field, layout: Layout, buffers: BufferPool) -> Any:
        if isinstance(field, PictureField) and (resident := self._residents.get(field.name)):
            from feedline.engine.cuda.output import CudaOutput

            return CudaOutput(field.form, layout, resident)
        return super().reserve(field, layout, buffers)

    def prefetch(self, rows: Array) -> int:
        """Images that the GPU holds take little work, and one launch serves them best."""
        missing = {name: resident.missing(rows) for name, resident in self._residents.items()}
        for field in self.pipeline.fields:
            field.prefetch(missing.get(field.name, rows))
        return max(map(len, missing.values()), default=len(rows))

    def recover(self, error: Exception) -> bool:
        """After a kernel's fault, leave rendering to the CPU. Short of memory, first try a batch at a time."""
        if isinstance(error, torch.cuda.OutOfMemoryError):
            if self._is_short_of_memory and self.cpu_fallback_reason:
                return False
            if self._is_short_of_memory:
                self.cpu_fallback_reason = _OUT_OF_MEMORY
            self._is_short_of_memory = True
        elif isinstance(error, devices.KernelFault):
            if self.device.place not in _faults:
                warnings.warn(
                    f"Feedline renders on the CPU and uploads the batches, since {error}.", stacklevel=1
                )
            self.cpu_fallback_reason = _faults[self.device.place] = str(error)
        else:
            return False
        self._cache.give_up()
        del self._residents
        return True

    def explain(self) -> list[str]:
        where = self.device.place if self.device.place.type == "cuda" else "Triton's interpreter"
        if self.cpu_fallback_reason:
            return [f"rendered on the CPU, since {self.cpu_fallback_reason}; uploaded to {where}"]
        pace = f", a batch at a time, since {_OUT_OF_MEMORY}" if self._is_short_of_memory else ""
        return [*(resident.explain() for resident in self._residents.values()), f"device: {where}{pace}"]

    @functools.cached_property
    def _residents(self) -> "dict[str, ResidentImages]":
        """For the fields that the GPU renders. Their modules need Triton."""
        if self.cpu_fallback_reason:
            return {}
        from feedline.engine.cuda.resident import ResidentImages

        decodes, fields = self.pipeline.options.decode == "gpu", self.pipeline.pictures
        return {field.name: ResidentImages(field, self.device, self._cache, decodes) for field in fields}

    @functools.cached_property
    def _job_bytes(self) -> int:
        return min(_JOB_BYTES, self.device.memory()[1] // _JOBS_IN_MEMORY)


class ForeignBackend(CudaBackend):
    """To JAX or Paddle: what the GPU renders goes through DLPack, and the framework uploads the rest itself."""

    _receiver: Receiver

    def __init__(self, pipeline: Pipeline) -> None:
        self._receiver = receiver = RECEIVERS[pipeline.options.framework]
        self._places: list[torch.device] = []
        places = self._places  # Without `self`, so that no cycle keeps GPU memory until the next collection.
        super().__init__(pipeline, lambda array: receiver.move(array, places[0]))

    def begin(self) -> None:
        super().begin()
        self._places[:] = [self.device.place]

    def values(self, packed: Shipment, names: Sequence[str], part: slice) -> Iterator[tuple[Any, ...]]:
        self.device.wait(packed.event)
        return Backend.values(self, packed.batches, names, part)

    def converted(self, name: str, batches: list[Any]) -> Iterable[Any]:
        if batches and isinstance(batches[0], torch.Tensor):
            return map(self._taken, batches)
        return Backend.converted(self, name, batches)

    def _taken(self, tensor: torch.Tensor) -> Any:
        with torch.cuda.device_of(tensor):  # PyTorch exports only from its current GPU.
            return self._receiver.take(tensor)


_faults: dict[torch.device, str] = {}
"""What has gone wrong with the kernels on each GPU, so that no later loader of the process tries them."""


def _why_triton_cannot_render(place: torch.device) -> str | None:
    try:
        import triton
    except ImportError:
        return "Triton is not installed (pip install 'feedline[cuda]')"
    if tuple(map(int, triton.__version__.split(".")[:2])) < _OLDEST_TRITON:
        return f"Triton {triton.__version__} is too old (pip install 'feedline[cuda]')"
    from feedline.render.cuda.jit import INTERPRETED

    if place.type == "cpu":
        return None
    if INTERPRETED:
        return "TRITON_INTERPRET is set, and the interpreter cannot reach a GPU's memory"
    if torch.version.hip or torch.cuda.get_device_capability(place) < (8, 0):
        return "the kernels need an NVIDIA GPU of compute capability 8.0 or later"
    try:
        triton.runtime.driver.active.get_current_target()
    except Exception as error:  # It builds a small C module first, and a slim container has no compiler.
        return f"Triton cannot start ({error})"
    return None
