"""Delivery into pinned memory, and to a GPU: rendered there where that can be, and otherwise uploaded."""

import functools
import math
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import torch

from feedline.engine.cuda.shipment import PinnedPool, Shipment, ShippedJob
from feedline.engine.delivery import Cut, Delivery, converted
from feedline.engine.job import Job
from feedline.engine.pipeline import Pipeline
from feedline.frameworks import devices
from feedline.frameworks.adapter import Convert
from feedline.frameworks.dlpack import RECEIVERS
from feedline.native.buffers import BufferPool
from feedline.order.schedule import Schedule
from feedline.render.cuda.store import DeviceCache

if TYPE_CHECKING:
    from feedline.engine.cuda.feed import GpuFeed
    from feedline.engine.feed import Feed

# A launch costs the thread that iterates more than a small batch does, so jobs and tasks are large. The GPU
# holds the batches of three jobs: the one in use, the next, and what is left of the last.
_JOB_BYTES, _JOBS_IN_MEMORY, _MOST_BATCHES_A_JOB = 256 << 20, 64, 1024
_JOB_WORK, _TASK_WORK = 768 << 20, 96 << 20
_OLDEST_TRITON = (3, 6)
_OUT_OF_MEMORY = "the GPU ran out of memory"


class PinnedDelivery(Delivery):
    """CUDA is left alone until the first iteration, by when a launcher has forked and chosen each rank's GPU."""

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

    def job(self, pool: BufferPool, schedule: Schedule, first: int, stop: int) -> Job:
        return ShippedJob(self._shipment(), self.pipeline, PinnedPool(self.device), schedule, first, stop)

    def rows(self, job: Any, fields: tuple[str, ...], part: slice) -> Iterator[tuple[Any, ...]]:
        batches = job.result()
        return job.shipment.lent(zip(*[batches[name][part] for name in fields], strict=True))

    def explain(self) -> list[str]:
        return ["rendered into pinned memory"]

    def _shipment(self) -> Shipment:
        return Shipment(self.device, self.pipeline.options.dtype == "bfloat16")


class CudaDelivery(PinnedDelivery):
    memory_errors = (torch.cuda.OutOfMemoryError,)

    def __init__(self, pipeline: Pipeline, move: Convert | None = None) -> None:
        super().__init__(pipeline, move)
        cache = pipeline.options.cache
        self._cache, self._retreats = DeviceCache(None if cache == "auto" else int(cache)), 0

    def succeed(self, earlier: Any) -> None:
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
    def obstacle(self) -> str | None:
        """Why the GPU does not render."""
        if not self.pipeline.feeds:
            return "there are no images"
        for transform in self.pipeline.chain.per_batch:
            return f"{type(transform).__name__} works on whole batches on the host"
        return _obstacle_to_triton(self.device.place)

    def cut(self, schedule: Schedule, thread_count: int) -> Cut | None:
        if self.obstacle and not self._retreats:
            return None
        pipeline, samples = self.pipeline, math.prod(schedule.batch_shape)
        uses_cpu = self.obstacle or any(feed.on_cpu for feed in self._feeds.values())
        work = samples * (pipeline.sample_work if uses_cpu else pipeline.reading_work)
        size = max(samples * pipeline.sample_bytes, 1)
        most = min(self._job_bytes // size, _JOB_WORK // work, _MOST_BATCHES_A_JOB, schedule.steps)
        batches = 1 if self._retreats else max(most, 1)
        tasks = min(-(-batches * work // _TASK_WORK), batches * samples)
        return Cut(batches, tasks, -(-thread_count // tasks) + 1, job_bytes=0)

    def job(self, pool: BufferPool, schedule: Schedule, first: int, stop: int) -> Job:
        if self.obstacle:
            return super().job(pool, schedule, first, stop)
        from feedline.engine.cuda.job import GpuJob

        return GpuJob(self._feeds, self._shipment(), self.pipeline, pool, schedule, first, stop)

    def look_ahead(self, job: Job | None) -> None:
        if isinstance(job, ShippedJob) and not self._retreats:
            job.send_early()

    def retreat(self) -> bool:
        """First give up the kept images and render a batch at a time; then leave rendering to the CPU."""
        if self._retreats and self.obstacle:
            return False
        if self._retreats:
            self.obstacle = _OUT_OF_MEMORY
        self._retreats += 1
        self._cache.give_up()
        vars(self).pop("_feeds", None)
        return True

    def explain(self) -> list[str]:
        where = self.device.place if self.device.place.type == "cuda" else "Triton's interpreter"
        if self.obstacle:
            return [f"rendered on the CPU, since {self.obstacle}; uploaded to {where}"]
        pace = f", a batch at a time, since {_OUT_OF_MEMORY}" if self._retreats else ""
        return [*(feed.explain() for feed in self._feeds.values()), f"device: {where}{pace}"]

    @functools.cached_property
    def _feeds(self) -> "dict[Feed, GpuFeed]":
        from feedline.engine.cuda.feed import GpuFeed

        decodes = self.pipeline.options.decode == "gpu"
        return {feed: GpuFeed(feed, self.device, self._cache, decodes) for feed in self.pipeline.feeds}

    @functools.cached_property
    def _job_bytes(self) -> int:
        return min(_JOB_BYTES, self.device.memory()[1] // _JOBS_IN_MEMORY)


class ForeignDelivery(CudaDelivery):
    """To JAX or Paddle: what the GPU renders goes through DLPack, and the framework uploads the rest itself."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._receiver = receiver = RECEIVERS[pipeline.options.framework]
        self._places: list[torch.device] = []
        places = self._places  # Without `self`, so that no cycle keeps GPU memory until the next collection.
        super().__init__(pipeline, lambda array: receiver.move(array, places[0]))

    def begin(self) -> None:
        super().begin()
        self._places[:] = [self.device.place]

    def job(self, pool: BufferPool, schedule: Schedule, first: int, stop: int) -> Job:
        return (Delivery if self.obstacle else CudaDelivery).job(self, pool, schedule, first, stop)

    def rows(self, job: Any, fields: tuple[str, ...], part: slice) -> Iterator[tuple[Any, ...]]:
        if isinstance(job, ShippedJob):
            self.device.wait(job.shipment.event)
        return Delivery.rows(self, job, fields, part)

    def _column(self, name: str, values: list[Any]) -> Iterable[Any]:
        if values and isinstance(values[0][0] if isinstance(values[0], tuple) else values[0], torch.Tensor):
            return converted(values, self._taken)
        return super()._column(name, values)

    def _taken(self, tensor: torch.Tensor) -> Any:
        with torch.cuda.device_of(tensor):  # PyTorch exports only from its current GPU.
            return self._receiver.take(tensor)

    def _shipment(self) -> Shipment:
        return Shipment(self.device, self.pipeline.options.dtype == "bfloat16", self._receiver)


def _obstacle_to_triton(place: torch.device) -> str | None:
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
