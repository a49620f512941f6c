"""Where batches are rendered, and how they become a framework's tensors."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from feedline.engine.job import Job
from feedline.engine.pipeline import Pipeline
from feedline.frameworks.adapter import Convert, adapter_for
from feedline.native.buffers import BufferPool
from feedline.order.schedule import Schedule


class Cut(NamedTuple):
    """How a schedule is divided."""

    batches: int
    """In each job."""
    tasks: int
    """In each job."""
    ahead: int
    """Jobs to keep under way."""
    job_bytes: int
    """What each takes from the buffer pool."""


class Delivery:
    """Rendering on the CPU, into ordinary memory. Those for GPUs and pinned memory build on it."""

    memory_errors: tuple[type[Exception], ...] = ()
    """What a job may raise that `retreat` can help with."""

    def __init__(self, pipeline: Pipeline, move: Convert | None = None) -> None:
        """`move` takes one of the framework's tensors to another device."""
        self.pipeline, options = pipeline, pipeline.options
        adapter = adapter_for(options.framework)
        self._for_numbers = _then(adapter.for_numbers(), move)
        self._for_images = (
            _then(adapter.for_bfloat16(), move) if options.dtype == "bfloat16" else self._for_numbers
        )

    def succeed(self, earlier: "Delivery") -> None:
        """Go on with the images that `earlier`, which had another transform, keeps on its device."""

    def begin(self) -> None:
        """Called before the first job, and again in a forked process."""

    def cut(self, schedule: Schedule, thread_count: int) -> Cut | None:
        """None for the cut that suits the CPU."""
        return None

    def job(self, pool: BufferPool, schedule: Schedule, first: int, stop: int) -> Job:
        return Job(self.pipeline, pool, schedule, first, stop)

    def look_ahead(self, job: Job | None) -> None:
        """`job` comes after the one that is now being handed over."""

    def rows(self, job: Job, fields: tuple[str, ...], part: slice) -> Iterator[tuple[Any, ...]]:
        """Built of C iterators alone, so that a batch costs little more than wrapping its arrays."""
        batches = job.result()
        return zip(*[self._column(name, batches[name][part]) for name in fields], strict=True)

    def retreat(self) -> bool:
        """Make later jobs take less memory. False if they cannot."""
        return False

    def explain(self) -> list[str]:
        device = self.pipeline.options.device
        return [] if device == "cpu" else [f"rendered on the CPU; uploaded to {device}"]

    def _column(self, name: str, values: list[Any]) -> Iterable[Any]:
        convert = self._for_images if name == "image" else self._for_numbers
        # No framework has tensors of strings that are worth having.
        if not values or (not isinstance(values[0], tuple) and values[0].dtype.kind in "OSUVMm"):
            return values
        return values if convert is None else converted(values, convert)


def delivery_for(pipeline: Pipeline) -> Delivery:
    options = pipeline.options
    device, framework, is_cuda = options.device, options.framework, options.device.startswith("cuda")
    if not re.fullmatch(r"[a-z]+(:\d+)?", device):
        raise ValueError(f'device must be like "cpu", "cuda", "cuda:1" or "mps", not {device!r}')
    if options.decode == "gpu" and not is_cuda:
        raise ValueError('decode="gpu" needs device="cuda"')
    if options.pin_memory and framework != "torch":
        raise ValueError('pin_memory=True is for framework="torch"')
    if device == "cpu" and not options.pin_memory:
        return Delivery(pipeline)
    if framework not in (frameworks := ("torch", "jax", "paddle") if is_cuda else ("torch",)):
        raise ValueError(
            f'device="{device}" needs framework= to be one of {list(frameworks)}, not {framework!r}'
        )
    try:
        from feedline.engine.cuda.choice import device_delivery
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ImportError(
            f"device={device!r} with pin_memory={options.pin_memory} needs PyTorch: pip install 'feedline[cuda]'"
        ) from error
    return device_delivery(pipeline)


def converted(values: list[Any], convert: Convert) -> Iterable[Any]:
    """Each batch of one field, or each of its views."""
    if values and isinstance(values[0], tuple):
        return (tuple(map(convert, views)) for views in values)
    return map(convert, values)


def _then(first: Convert | None, second: Convert | None) -> Convert | None:
    return first if first is None or second is None else lambda array: second(first(array))
