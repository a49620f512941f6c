"""A job: consecutive batches, made by one task or, if a batch is large, by several."""

import functools
import math
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Calls
from feedline.engine import threads
from feedline.engine.backend import Backend
from feedline.engine.collation import collate
from feedline.engine.pipeline import Pipeline
from feedline.engine.sizing import JobSize
from feedline.errors import RowErrors
from feedline.fields.clock import Clock
from feedline.fields.field import Samples
from feedline.fields.layout import Layout
from feedline.native.buffers import BufferPool
from feedline.native.turns import end_turn, take_turn
from feedline.order.schedule import Schedule
from feedline.order.steps import offsets_of


class Oversized(BaseException):
    """A job's samples are far larger than those that it was sized by."""


class _Cancelled(BaseException):
    pass


class Done(NamedTuple):
    """What a job has made."""

    batches: Any
    """As the back end packed them."""
    bounds: Array
    """Batch i was to have the samples bounds[i]..bounds[i + 1]-1."""
    kept: Array | None
    """The samples that it has, if not all."""
    rows: Array
    errors: dict[int, Exception]
    """By sample."""
    clocks: list[Clock]


class Job:
    """It knows no kind of field: it cuts its samples into runs, and finds and leaves out those that fail."""

    def __init__(
        self, pipeline: Pipeline, backend: Backend, schedule: Schedule, steps: range, size: JobSize
    ) -> None:
        self._pipeline, self._backend = pipeline, backend
        self._schedule, self._steps, self._size = schedule, steps, size
        self._room = size.most_bytes if len(steps) > 1 else math.inf
        self._runs: list[tuple[Array | slice, list[Any]]] = []
        self._errors: dict[int, Exception] = {}
        self._end = math.inf
        """No sample from here on is needed, since an error will be raised before it."""
        self._clocks: list[Clock] = []
        self._outcome: Done | BaseException | None = None
        self._lock, self._ended = threading.Lock(), threading.Event()

    def start(
        self, submit: Callable[[threads.Task], None], buffers: BufferPool, is_wanted: Callable[[], object]
    ) -> None:
        """The job stops early once `is_wanted` returns None."""
        self._is_wanted = is_wanted
        if self._pipeline.is_quick and self._size.tasks == 1:
            # For small images in memory, shuffling would be a third of the work of the thread that iterates.
            submit(functools.partial(self._guarded, self._run_whole, buffers))
        else:
            self._guarded(self._share_out, submit, buffers)

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    def result(self) -> Done:
        self._ended.wait()
        if isinstance(self._outcome, Done):
            return self._outcome
        raise self._outcome or RuntimeError("the loader was stopped while it was being iterated")

    def _guarded(self, work: Callable[..., None], *arguments: Any) -> None:
        try:
            self._check()
            work(*arguments)
        except _Cancelled:
            self._ended.set()
        except BaseException as error:
            self._outcome = self._outcome or error
            self._ended.set()
            if not isinstance(error, Exception | Oversized) and not threads.is_worker():
                raise  # Such as Ctrl-C, while this job is only being started ahead.

    def _run_whole(self, buffers: BufferPool) -> None:
        # The turn ends where rendering begins.
        if self._pipeline.pictures and threads.is_worker():
            take_turn()
        try:
            self._share_out(threads.run_here, buffers)
        finally:
            end_turn()

    def _share_out(self, submit: Callable[[threads.Task], None], buffers: BufferPool) -> None:
        schedule, pipeline, backend = self._schedule, self._pipeline, self._backend
        self._picks = picks = schedule.picks(self._steps.start, self._steps.stop)
        count = len(picks.rows)
        if pipeline.by_row:
            self._layout = Layout(np.ones(count, np.int64))
        else:
            self._layout = Layout(
                picks.counts, schedule.batch_shape if schedule.padded else None, picks.places
            )
        self._reserved = [backend.reserve(field, self._layout, buffers) for field in pipeline.fields]
        unread = backend.prefetch(picks.rows)
        self._unfinished = tasks = max(min(-(-self._size.tasks * unread // max(count, 1)), count), 1)
        for task in range(tasks):
            submit(
                functools.partial(
                    self._guarded, self._task, task * count // tasks, (task + 1) * count // tasks
                )
            )

    def _task(self, start: int, stop: int) -> None:
        clock, chains = Clock(), self._picks.chains
        self._clocks.append(clock)
        for source in self._pipeline.sources.values():
            source.column.check()
        while start < stop:
            # A little over the usual length, rather than leave a short run for the end.
            end = start + self._pipeline.cost.run_length
            end = stop if 4 * (stop - end) < end - start else end
            if chains is not None:
                end = start + int(np.append(chains[start:end] != chains[start], True).argmax())
            self._attempt(slice(start, end), clock)
            start = end
        with self._lock:
            self._unfinished -= 1
            if self._unfinished:
                return
        self._check()
        done = self._finish()
        clock.lap("assemble")
        self._outcome = done
        self._ended.set()

    def _attempt(self, numbers: slice | Array, clock: Clock) -> None:
        """Run the samples `numbers`, or as many of them as can be."""
        if self._end < math.inf:
            numbers = _listed(numbers)[_listed(numbers) < self._end]
        if not len(self._picks.rows[numbers]):
            return
        try:
            self._runs.append((numbers, self._run(numbers, clock)))
            return
        except RowErrors as failed:
            errors = dict(failed.errors)
        except (ConnectionError, TimeoutError):
            raise  # No row is at fault, and each attempt has waited through its retries.
        except Exception as error:
            errors = {0: error} if len(_listed(numbers)) == 1 else {}
        listed = _listed(numbers)
        for place, cause in errors.items():
            self._fail(int(listed[place]), cause)
        for rest in [np.delete(listed, list(errors))] if errors else np.array_split(listed, 2):
            self._attempt(rest, clock)

    def _run(self, numbers: slice | Array, clock: Clock) -> list[Any]:
        """Each field's part."""
        self._check()
        pipeline, picks, spent = self._pipeline, self._picks, 0

        def spend(nbytes: int) -> None:
            nonlocal spent
            spent += nbytes
            if spent > self._room:
                raise Oversized

        chain = (
            pipeline.chain if picks.chains is None else self._schedule.chain(int(picks.chains[numbers][0]))
        )
        schedule, workers = self._schedule, pipeline.options.workers
        calls = Calls(
            picks.keys[numbers],
            workers,
            self._check,
            epoch=schedule.epoch,
            seed=schedule.seed,
            version=schedule,
        )
        samples = Samples(picks.rows[numbers], numbers, chain, calls, clock, spend)
        # Waiting for a disk or the GIL says nothing of a sample, but users' Python may well wait for its work.
        timer = time.perf_counter if pipeline.calls_python else time.thread_time
        began = timer()
        parts = [field.run(samples, own) for field, own in zip(pipeline.fields, self._reserved, strict=True)]
        pipeline.cost.record(len(samples), timer() - began, spent)
        self._room -= spent
        return parts

    def _fail(self, sample: int, error: Exception) -> None:
        with self._lock:
            self._errors[sample] = error
            if self._pipeline.skips(error):
                _drop_frames(error)
            else:
                self._end = min(self._end, sample)

    def _finish(self) -> Done:
        runs, layout, picks = self._runs, self._layout, self._picks
        runs.sort(key=lambda run: run[0].start if isinstance(run[0], slice) else run[0][0])
        if self._errors:
            layout = layout.keeping(
                np.concatenate([_listed(slice(0, 0)), *(_listed(run[0]) for run in runs)])
            )
        parts = [[run[1][place] for run in runs] for place in range(len(self._reserved))]
        batches = collate(self._pipeline, layout, picks.keys, parts, self._reserved, self._errors)
        self._runs, self._reserved = [], []
        bounds = offsets_of(picks.counts)
        return Done(self._backend.pack(batches), bounds, layout.kept, picks.rows, self._errors, self._clocks)

    def _check(self) -> None:
        if self._is_wanted() is None or self._outcome is not None or threads.exiting.is_set():
            raise _Cancelled


def _listed(numbers: slice | Array) -> Array:
    return np.arange(numbers.start, numbers.stop) if isinstance(numbers, slice) else numbers


def _drop_frames(error: BaseException) -> None:
    """A skipped row's error is kept for good, and its frames would keep the job's batches alive."""
    waiting = [error]
    while waiting:
        if (each := waiting.pop()).__traceback__ is not None and each is not error:
            each.add_note("".join(traceback.format_tb(each.__traceback__)).rstrip())
        each.__traceback__ = None
        waiting += [other for other in (each.__cause__, each.__context__) if other and other.__traceback__]
