"""The back end for ordinary memory: where batches are made, and how they become a framework's tensors."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from feedline.aliases import Array
from feedline.engine.pipeline import Pipeline
from feedline.engine.sizing import JobSize, job_size
from feedline.fields.field import Field
from feedline.fields.layout import Layout
from feedline.frameworks.adapter import Convert, adapter_for
from feedline.native.buffers import BufferPool
from feedline.order.schedule import Schedule


class Backend:
    """Rendering on the CPU. The back ends for GPUs and pinned memory build on it."""

    def __init__(self, pipeline: Pipeline, move: Convert | None = None) -> None:
        """`move` takes one of the framework's tensors to another device."""
        self.pipeline = pipeline
        self.bfloat16 = {field.name for field in pipeline.pictures if field.form.dtype == "bfloat16"}
        """The fields whose int16 arrays hold the bits of bfloat16."""
        self.with_views = {field.name for field in pipeline.fields if field.has_views}
        adapter = adapter_for(pipeline.options.framework)
        self._for_numbers = _then(adapter.for_numbers(), move)
        self._for_bfloat16 = _then(adapter.for_bfloat16(), move) if self.bfloat16 else None

    def inherit_cache(self, earlier: "Backend") -> None:
        """Go on with the images that `earlier`, which had another transform, keeps on its device."""

    def begin(self) -> None:
        """Called before the first job, and again in a forked process."""

    def job_size(self, schedule: Schedule, threads: int, readers: int) -> JobSize:
        return job_size(self.pipeline.cost, schedule, threads, readers)

    def reserve(self, field: Field, layout: Layout, buffers: BufferPool) -> Any:
        return field.reserve(layout, buffers)

    def prefetch(self, rows: Array) -> int:
        """Start fetching a job's rows. Returns how many of them the host has to read."""
        if not self.pipeline.is_quick:
            for field in self.pipeline.fields:
                field.prefetch(rows)
        return len(rows)

    def pack(self, batches: dict[str, Any]) -> Any:
        """The last step of a job, on its thread."""
        return batches

    def send(self, packed: Any) -> None:
        """The first step on the thread that iterates. It may be called again."""

    def values(self, packed: Any, names: Sequence[str], part: slice) -> Iterator[tuple[Any, ...]]:
        """The values of each batch in `part`. Built of C iterators, so that a batch costs little."""
        columns = [
            self.zipped(name, [self.converted(name, view[part]) for view in packed[name]]) for name in names
        ]
        return zip(*columns, strict=True)

    def zipped(self, name: str, views: list[Iterable[Any]]) -> Iterable[Any]:
        """One field's value in each batch."""
        return zip(*views, strict=True) if name in self.with_views else views[0]

    def converted(self, name: str, batches: list[Any]) -> Iterable[Any]:
        convert = self._for_bfloat16 if name in self.bfloat16 else self._for_numbers
        # No framework has tensors of strings that are worth having.
        if convert is None or not batches or batches[0].dtype.kind in "OSUVMm":
            return batches
        return map(convert, batches)

    def recover(self, error: Exception) -> bool:
        """Change how later jobs are made, so that they escape `error`. False if nothing would help."""
        return False

    def explain(self) -> list[str]:
        device = self.pipeline.options.device
        return [] if device == "cpu" else [f"rendered on the CPU; uploaded to {device}"]


def _then(first: Convert | None, second: Convert | None) -> Convert | None:
    return first if first is None or second is None else lambda array: second(first(array))
