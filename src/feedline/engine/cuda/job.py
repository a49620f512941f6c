"""A job whose images the GPU renders. Its workers only prepare orders, so waiting costs no GPU memory."""

import functools
import itertools
import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from feedline.aliases import Array
from feedline.engine import threads
from feedline.engine.assembly import Batches, assemble
from feedline.engine.cuda.feed import GpuFeed, GpuRendering
from feedline.engine.cuda.shipment import Shipment, ShippedJob, Stack
from feedline.engine.feed import Feed, Rendering, Samples
from feedline.engine.outputs import Shape, UnequalSizes
from feedline.frameworks.devices import Device
from feedline.frameworks.parcels import View, aligned, torch_dtype
from feedline.render.cuda.launch import Launch
from feedline.render.cuda.passes import check_lengths
from feedline.render.targets import STORAGE


class GpuOutput:
    """One view of one column. Its images get their places last, when it is known which rows were readable."""

    def __init__(self, feed: Feed, batches: int, usual: Shape, layout: str) -> None:
        self._feed, self._usual, self._layout = feed, usual, layout
        self.interleaved = layout != "chw"
        self.orders: list[tuple[Launch, Array, Array, Array]] = []
        self._shapes = np.zeros((batches, 3), np.int64)
        self._lock = threading.Lock()

    def claim(self, batch_of: Array, sizes: Array, channels: int, readable: Array | None) -> None:
        """Check that these samples have the shapes of their batches."""
        if readable is None and (sizes[1:] == sizes[:-1]).all():
            # The first of each batch speaks for it.
            samples = batch_of.searchsorted(np.arange(batch_of[0], batch_of[-1] + 1))
        else:
            samples = np.arange(len(sizes)) if readable is None else np.flatnonzero(readable)
        shapes, batches = np.insert(sizes[samples], 0, channels, axis=1), batch_of[samples]
        with self._lock:
            unset = np.flatnonzero(self._shapes[batches, 0] == 0)[::-1]
            self._shapes[batches[unset]] = shapes[unset]
            expected = self._shapes[batches]
        for i in np.flatnonzero((shapes != expected).any(axis=1))[:1]:
            raise UnequalSizes(int(samples[i]), tuple(shapes[i].tolist()), tuple(expected[i].tolist()))

    def expect(self, order: Launch, batch_of: Array, places: Array, offsets: Array) -> None:
        """`offsets` is the order's, and is filled in by `lay_out`."""
        self.orders.append((order, batch_of, places, offsets))

    def lay_out(
        self, block: int, start: int, leading: list[Shape], moved: Array | None
    ) -> tuple[list[Stack], int]:
        """The batches from byte `start` of a block on, and where they end.

        `leading` is each batch's shape before that of an image. `moved[batch, place]` is a sample's final
        place, or -1.
        """
        shapes = np.where(self._shapes[:, :1] > 0, self._shapes, self._usual)
        image_bytes = shapes.prod(axis=1) * STORAGE[self._feed.dtype].itemsize
        check_lengths(image_bytes)
        lengths = aligned(image_bytes * list(map(math.prod, leading)))
        starts = start + lengths.cumsum() - lengths
        for _, batch_of, places, offsets in self.orders:
            final = places if moved is None else moved[batch_of, places]
            offsets[:] = starts.take(batch_of) + final * image_bytes.take(batch_of)
            if moved is not None:
                offsets[final < 0] = -1
        stacks, first = [], 0
        for (outer, shape), run in itertools.groupby(zip(leading, shapes.tolist(), strict=True)):
            count = len(list(run))
            stacks.append(self._stack(block, int(starts[first]), count, int(lengths[first]), outer, shape))
            first += count
        return stacks, start + int(lengths.sum())

    def _stack(self, block: int, start: int, count: int, pitch: int, leading: Shape, shape: Any) -> Stack:
        column, dtype = self._feed.source.column, STORAGE[self._feed.dtype]
        channels, height, width = shape
        stored = [*leading, *((height, width, channels) if self.interleaved else shape)]
        axes = [(length, math.prod(stored[i + 1 :]) * dtype.itemsize) for i, length in enumerate(stored)]
        if self._feed.is_mask and len(column.shape) == 2:
            del axes[-1 if self.interleaved else -3]
        elif self._layout == "channels_last":
            axes.insert(-2, axes.pop())
        view = View(start, dtype, *zip((count, pitch), *axes, strict=True))
        return Stack(
            block, view, torch_dtype(column.dtype) if self._feed.is_mask and column.dtype != dtype else None
        )


class GpuJob(ShippedJob):
    def __init__(self, feeds: dict[Feed, GpuFeed], shipment: Shipment, *arguments: Any) -> None:
        self._feeds = feeds
        super().__init__(shipment, *arguments)

    def start(self, submit: Callable[[threads.Task], None], tasks: int) -> None:
        """For small images in memory, shuffling would be a third of the work of the thread that iterates."""
        if self._pipeline.reading_ahead:
            super().start(submit, tasks)
        else:
            submit(functools.partial(self._start_on_worker, submit, tasks))

    def _start_on_worker(self, submit: Callable[[threads.Task], None], tasks: int) -> None:
        try:
            super().start(submit, tasks)
        except BaseException as error:
            self._failure = error
            self._done.set()

    def _share_out(self, submit: Callable[[threads.Task], None], tasks: int) -> None:
        """Images that the GPU holds take little work, and one launch serves them best."""
        rows = self.span.rows
        missing = max(len(feed.missing(rows)) for feed in self._feeds.values())
        super()._share_out(submit, -(-tasks * missing // max(len(rows), 1)))

    def _output(self, feed: Feed, usual: Shape) -> Any:
        return GpuOutput(feed, len(self.span.counts), usual, self._pipeline.options.layout)

    def _to_read(self, name: str) -> Array:
        feeds = {feed.name: gpu for feed, gpu in self._feeds.items()}
        return feeds[name].missing(self.span.rows) if name in feeds else self.span.rows

    def _rendering(self, feed: Feed, samples: Samples, rows: Array) -> Rendering:
        return GpuRendering(self._feeds[feed], feed, samples, rows)

    def _finish(self) -> Batches:
        schedule, pipeline, counts, moved = self._schedule, self._pipeline, self.span.counts, None
        if self.errors:
            kept = np.zeros((len(counts), self._capacity), bool)
            kept[self._batch_of, self._places] = ~np.isin(np.arange(len(self._places)), list(self.errors))
            moved = np.where(
                kept, np.arange(self._capacity) if schedule.padded else kept.cumsum(axis=1) - 1, -1
            )
            counts = kept.sum(axis=1)
        leading = [schedule.batch_shape if schedule.padded else (count,) for count in counts.tolist()]
        has_gaps = schedule.padded and bool((counts < self._capacity).any())

        for feed, views in self._outputs.items():
            block = _Block(self.shipment.device, views, has_gaps)
            number, stacks = self.shipment.add_block(block.render), []
            for view in views:
                own, block.size = view.lay_out(number, block.size, leading, moved)
                stacks.append(own)
            self.shipment.add_field(feed.name, tuple(stacks) if pipeline.chain.views else stacks[0])
        self.shipment.pack(assemble(pipeline, schedule, self.span, self._places, {}, self.errors))
        return {}


class _Block:
    """The memory of all the views of one column."""

    def __init__(self, device: Device, views: list[GpuOutput], has_gaps: bool) -> None:
        self._device, self._has_gaps, self.size = device, has_gaps, 0
        self._orders = list(dict.fromkeys(order for view in views for order, *_ in view.orders))

    def render(self) -> torch.Tensor:
        output = self._device.empty(self.size)
        if self._has_gaps:
            output.zero_()
        for order in self._orders:
            order.launch(output)
        return output
