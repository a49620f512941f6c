"""The engine behind Loader, Rounds and the drop-in: it turns a schedule into batches of tensors."""

import contextlib
import functools
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from feedline.columns.column import Source
from feedline.engine import threads
from feedline.engine.backend import Backend
from feedline.engine.collation import VALID, BatchError
from feedline.engine.handover import hand_over
from feedline.engine.job import Done, Job, Oversized
from feedline.engine.options import Options
from feedline.engine.pipeline import Pipeline, is_rows_fault
from feedline.engine.prefetch import Prefetcher
from feedline.fields.caching import PixelCache
from feedline.fields.clock import PHASES
from feedline.native import processes
from feedline.order.launchers import default_threads
from feedline.order.schedule import Schedule


class Skipped(NamedTuple):
    """A row that `on_error="skip"` left out."""

    row: int
    error: Exception


class Engine:
    def __init__(
        self, sources: Mapping[str, Source], options: Options, cache: PixelCache | None = None
    ) -> None:
        """`sources` are the columns of a batch, in their order."""
        self.sources, self.options = sources, options
        # The host's cache would take the decoding away from the GPU.
        self._cache = cache or PixelCache(False if options.decode == "gpu" else options.cache)
        self.pipeline = Pipeline(sources, options, self._cache)
        self.skipped: dict[int, Skipped] = {}
        self._backend = _backend_for(self.pipeline)
        self._prefetcher: Prefetcher | None = None
        self._totals: dict[str, float] = dict.fromkeys(("samples", "batches", "waiting", *PHASES), 0)

    def __reduce__(self) -> Any:
        return Engine, (self.sources, self.options)

    @functools.cached_property
    def thread_count(self) -> int:
        """Worked out on first use: the other ranks may start after the loader is made."""
        if self.options.threads is not None:
            return self.options.threads
        # Each process needs a thread to wait for it.
        return max(default_threads(), self.options.workers)

    def with_transform(self, transform: Any) -> "Engine":
        """An engine that goes on with this one's cached images, skipped rows and counts."""
        engine = Engine(self.sources, replace(self.options, transform=transform), self._cache)
        engine.skipped, engine._totals = self.skipped, self._totals
        engine._backend.inherit_cache(self._backend)
        return engine

    def check_padding(self, stacked: bool = False) -> None:
        """Raise unless batches can be padded. Lists need no padding rows: they are just shorter."""
        if stacked and self.pipeline.by_row:
            raise ValueError('stacked batches need collate=None or "dict": lists have no padding rows')
        if VALID in self.sources:
            raise ValueError(
                f"padded batches have a field {VALID!r}: rename the data set's column of that name"
            )

    def batches(self, schedule: Schedule, first: int, stop: int) -> Iterator[Any]:
        """Batches first..stop-1 of `schedule`."""
        reader = object()
        try:
            while first < stop:
                ready, count, failure = self._next_batches(reader, schedule, first, stop)
                yield from ready
                if failure is not None:
                    raise failure
                first += count
        finally:
            if self._prefetcher is not None:
                self._prefetcher.leave(reader)

    def run_now(self, schedule: Schedule) -> Done:
        """A schedule's first batch, for rows that cannot be known ahead. The caller takes a task itself."""
        workers = self._current_prefetcher().workers
        count = 1 if threads.is_worker() else max(workers.count, 1)
        size = self._backend.job_size(schedule, count, readers=1)
        job = Job(
            self.pipeline, self._backend, schedule, range(1), size._replace(tasks=min(size.tasks, count))
        )
        tasks: list[threads.Task] = []
        job.start(tasks.append, workers.buffers, lambda: True)
        for task in tasks[1:]:
            workers.submit(task)
        for task in tasks[:1]:
            task()
        return job.result()

    def explain(self) -> str:
        workers = f"{self.thread_count} thread(s), into {self.options.framework}"
        return "\n".join([*self.pipeline.explain(), *self._backend.explain(), workers])

    def stats(self) -> dict[str, float]:
        counts = {name: self._totals[name] for name in ("samples", "batches")}
        seconds = {f"{name}_seconds": self._totals[name] for name in ("waiting", *PHASES)}
        return {**counts, "skipped": len(self.skipped), "threads": self.thread_count, **seconds}

    def close(self) -> None:
        if self._prefetcher is not None:
            self._prefetcher.clear()
            self._prefetcher.workers.buffers.clear()
            self._prefetcher = None
            threads.join_dismissed()
        if self.options.workers:
            processes.end_idle_pools()

    def _next_batches(
        self, reader: object, schedule: Schedule, first: int, stop: int
    ) -> tuple[Iterator[Any], int, BaseException | None]:
        """The batches from `first` on that one job has, their number, and any error to raise after them."""
        began = time.perf_counter()
        done, part = self._wait(reader, schedule, first, stop)
        part, failure = self._heed_errors(done, part)
        totals = self._totals
        totals["waiting"] += time.perf_counter() - began
        totals["batches"] += part.stop - part.start
        totals["samples"] += int(done.bounds[part.stop] - done.bounds[part.start])
        while done.clocks:
            for phase, seconds in done.clocks.pop().seconds.items():
                totals[phase] += seconds
        return hand_over(self._backend, done, part, schedule.padded), part.stop - part.start, failure

    def _wait(self, reader: object, schedule: Schedule, first: int, stop: int) -> tuple[Done, slice]:
        while True:
            prefetcher = self._current_prefetcher()
            try:
                ticket, part = prefetcher.claim(reader, schedule, first, stop)
                done = ticket.job.result()
                self._backend.send(done.batches)
            except Oversized:
                self.pipeline.cost.forget()
            except Exception as error:
                if not self._backend.recover(error):
                    raise
            except BaseException:
                prefetcher.clear()  # Ctrl-C may have left a job half started.
                raise
            else:
                # A device works on the next job while this one is in use. What fails now fails again in turn.
                if (following := prefetcher.following(reader)) is not None and following.has_ended:
                    with contextlib.suppress(Exception, Oversized):
                        self._backend.send(following.result().batches)
                return done, part
            prefetcher.clear()  # The jobs under way were made in the old way.

    def _current_prefetcher(self) -> Prefetcher:
        if self._prefetcher is None or self._prefetcher.workers.forked:
            backend, count = self._backend, self.thread_count
            backend.begin()
            self._prefetcher = Prefetcher(
                threads.workers(count),
                functools.partial(Job, self.pipeline, backend),
                lambda schedule, readers: backend.job_size(schedule, count, readers),
                runs_ahead=not self.pipeline.can_change,
            )
        return self._prefetcher

    def _heed_errors(self, done: Done, part: slice) -> tuple[slice, BaseException | None]:
        """List the skipped rows of `part`, and cut it short at the first error that is to be raised."""
        for sample, error in sorted(done.errors.items()):
            if sample >= done.bounds[part.stop]:
                break
            if self.pipeline.skips(error):
                if sample >= done.bounds[part.start]:
                    self.skipped.setdefault(int(done.rows[sample]), Skipped(int(done.rows[sample]), error))
                continue
            if sample < done.bounds[part.start]:
                # It belongs to another client, but the job ended there. This part is made anew.
                assert self._prefetcher is not None
                self._prefetcher.clear()
                return slice(part.start, part.start), None
            if is_rows_fault(error):
                error.add_note('Pass on_error="skip" to leave such rows out.')
            failure = error.__cause__ if isinstance(error, BatchError) else error
            return slice(part.start, int(done.bounds.searchsorted(sample, "right")) - 1), failure
        return part, None


def _backend_for(pipeline: Pipeline) -> Backend:
    options = pipeline.options
    device, framework, is_cuda = options.device, options.framework, options.device.startswith("cuda")
    if not re.fullmatch(r"[a-z]+(:\d+)?", device):
        raise ValueError(f'device must be like "cpu", "cuda", "cuda:1" or "mps", not {device!r}')
    if options.decode == "gpu" and not is_cuda:
        raise ValueError('decode="gpu" needs device="cuda"')
    if options.pin_memory and framework != "torch":
        raise ValueError('pin_memory=True is for framework="torch"')
    if device == "cpu" and not options.pin_memory:
        return Backend(pipeline)
    if framework not in (frameworks := ("torch", "jax", "paddle") if is_cuda else ("torch",)):
        raise ValueError(
            f'device="{device}" needs framework= to be one of {list(frameworks)}, not {framework!r}'
        )
    try:
        from feedline.engine.cuda.choice import device_backend
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ImportError(
            f"device={device!r} with pin_memory={options.pin_memory} needs PyTorch: pip install 'feedline[cuda]'"
        ) from error
    return device_backend(pipeline)
