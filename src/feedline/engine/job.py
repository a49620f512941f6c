"""A job: consecutive batches, rendered by one task or, if a batch is large, by several."""

import functools
import itertools
import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.engine import bus_errors, threads
from feedline.engine.assembly import Batches, assemble
from feedline.engine.clock import Clock
from feedline.engine.feed import Feed, Rendering, Samples
from feedline.engine.outputs import ImageOutput, Shape
from feedline.engine.pipeline import Pipeline
from feedline.errors import DataError
from feedline.native.buffers import BufferPool
from feedline.order.schedule import Schedule
from feedline.order.steps import offsets_of


class _CancelledError(Exception):
    pass


class Job:
    def __init__(
        self, pipeline: Pipeline, pool: BufferPool, schedule: Schedule, first: int, stop: int
    ) -> None:
        self._pipeline, self._pool, self._schedule, self._steps = pipeline, pool, schedule, (first, stop)
        self.cancelled = False
        self.errors: dict[int, DataError] = {}
        """Of unreadable samples."""
        self.clocks: list[Clock] = []
        self._batches: Batches | None = None
        self._failure: BaseException | None = None
        self._unfinished = 0
        self._lock = threading.Lock()
        self._done = threading.Event()

    def start(self, submit: Callable[[threads.Task], None], tasks: int) -> None:
        self._find_rows()
        self._share_out(submit, tasks)

    def result(self) -> Batches:
        self._done.wait()
        if self._failure is not None:
            raise self._failure
        assert self._batches is not None
        return self._batches

    def _find_rows(self) -> None:
        schedule = self._schedule
        self.span = span = schedule.span(*self._steps)
        self.bounds = offsets_of(span.counts)
        """Batch i has the samples bounds[i]..bounds[i + 1]-1."""
        self._batch_of = np.repeat(np.arange(len(span.counts)), span.counts)
        self._places = (
            np.arange(len(span.rows)) - self.bounds[self._batch_of] if span.places is None else span.places
        )
        self._capacity = math.prod(schedule.batch_shape) if schedule.padded else int(span.counts.max())
        self._outputs = {
            feed: [self._output(feed, shape) for shape in feed.usual_shapes] for feed in self._pipeline.feeds
        }

    def _share_out(self, submit: Callable[[threads.Task], None], tasks: int) -> None:
        rows = self.span.rows
        for name, source in self._pipeline.reading_ahead.items():
            column: Any = source.column
            column.prefetch(source.locate(self._to_read(name)))
        self._unfinished = tasks = max(min(tasks, len(rows)), 1)
        for task in range(tasks):
            submit(
                functools.partial(self._guarded, task * len(rows) // tasks, (task + 1) * len(rows) // tasks)
            )

    def run_here(self) -> None:
        """In place of `start`, for a job so small that a thread would cost more than it saves."""
        self._find_rows()
        self._unfinished = 1
        self._run(0, len(self.span.rows))

    def _guarded(self, start: int, stop: int) -> None:
        with bus_errors.reported_to(self._lose_file):
            self._run(start, stop)

    def _lose_file(self) -> None:
        self._failure = self._pipeline.lost_file()
        self._done.set()

    def _run(self, start: int, stop: int) -> None:
        clock = Clock()
        self.clocks.append(clock)
        try:
            self._render(start, stop, clock)
            with self._lock:
                self._unfinished -= 1
                if self._unfinished:
                    return
            self._check()
            self._batches, self._outputs = self._finish(), {}
            clock.lap("assemble")
        except _CancelledError:
            self._failure = self._failure or RuntimeError("the loader was closed while it was being iterated")
        except BaseException as error:
            self._failure = self._failure or error
        self._done.set()

    def _render(self, start: int, stop: int, clock: Clock) -> None:
        span, cuts = self.span, [start, stop]
        if span.owners is not None:
            cuts[1:1] = (np.flatnonzero(np.diff(span.owners[start:stop])) + start + 1).tolist()
        for low, high in itertools.pairwise(cuts) if start < stop else ():
            self._check()
            chain = (
                self._pipeline.chain
                if span.owners is None
                else self._schedule.chain_of(int(span.owners[low]))
            )
            part = slice(low, high)
            samples = Samples(
                span.rows[part],
                span.keys[part],
                self._batch_of[part],
                self._places[part],
                chain,
                clock,
                self._check,
            )
            for feed, outputs in self._outputs.items():
                feed.render(samples, outputs, self._rendering)
            self.errors.update({low + sample: error for sample, error in samples.errors.items()})

    def _to_read(self, name: str) -> Array:
        """The rows of a column that the job will ask for."""
        return self.span.rows

    def _output(self, feed: Feed, usual: Shape) -> Any:
        interleaved = self._pipeline.options.layout != "chw"
        return ImageOutput(self._pool, len(self.span.counts), self._capacity, usual, feed.dtype, interleaved)

    def _rendering(self, feed: Feed, samples: Samples, rows: Array) -> Rendering:
        return Rendering(feed, samples, rows)

    def _finish(self) -> Batches:
        rendered = {feed: [view.batches() for view in views] for feed, views in self._outputs.items()}
        return assemble(self._pipeline, self._schedule, self.span, self._places, rendered, self.errors)

    def _check(self) -> None:
        if self.cancelled or self._failure is not None or threads.exiting.is_set():
            raise _CancelledError
