"""The engine behind Loader and Rounds: it turns a schedule into batches of a framework's tensors."""

import functools
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from feedline.data.dataset import Dataset
from feedline.engine import threads
from feedline.engine.caching import PixelCache
from feedline.engine.clock import PHASES
from feedline.engine.delivery import delivery_for
from feedline.engine.job import Job
from feedline.engine.options import Options
from feedline.engine.pipeline import Pipeline
from feedline.engine.prefetch import Prefetcher
from feedline.errors import DataError
from feedline.order.launchers import default_threads
from feedline.order.schedule import Schedule
from feedline.records import record_type


class Skipped(NamedTuple):
    """A row that `on_error="skip"` left out."""

    row: int
    error: DataError


class Engine:
    def __init__(self, dataset: Dataset, options: Options, cache: PixelCache | None = None) -> None:
        self.dataset, self.options = dataset, options
        self._cache = cache or PixelCache(options.cache)
        self.pipeline = Pipeline(dataset, options, self._cache)
        self.skipped: dict[int, Skipped] = {}
        self._delivery = delivery_for(self.pipeline)
        self._prefetcher: Prefetcher | None = None
        self._totals: dict[str, float] = dict.fromkeys(("samples", "batches", "waiting", *PHASES), 0)

    def __reduce__(self) -> Any:
        return Engine, (self.dataset, self.options)

    @functools.cached_property
    def thread_count(self) -> int:
        """Worked out on first use: the other ranks may start after the loader is made."""
        return self.options.threads or default_threads()

    def with_transform(self, transform: Any) -> "Engine":
        """An engine that goes on with this one's cached images, skipped rows and counts."""
        engine = Engine(self.dataset, replace(self.options, transform=transform), self._cache)
        engine.skipped, engine._totals = self.skipped, self._totals
        engine._delivery.succeed(self._delivery)
        return engine

    def batches(self, schedule: Schedule, first: int, stop: int) -> Iterator[Any]:
        """Batches first..stop-1 of `schedule`."""
        reader = object()
        try:
            while first < stop:
                ready, count, failure = self._next_run(reader, schedule, first, stop)
                yield from ready
                if failure is not None:
                    raise failure
                first += count
        finally:
            if self._prefetcher is not None:
                self._prefetcher.leave(reader)

    def explain(self) -> str:
        workers = f"{self.thread_count} thread(s), into {self.options.framework}"
        return "\n".join([self.pipeline.explain(), *self._delivery.explain(), workers])

    def stats(self) -> dict[str, float]:
        counts = {name: self._totals[name] for name in ("samples", "batches")}
        seconds = {f"{name}_seconds": self._totals[name] for name in ("waiting", *PHASES)}
        return {**counts, "skipped": len(self.skipped), "threads": self.thread_count, **seconds}

    def close(self) -> None:
        if self._prefetcher is not None:
            self._prefetcher.close()
            self._prefetcher = None
            threads.join_dismissed()

    def _next_run(
        self, reader: object, schedule: Schedule, first: int, stop: int
    ) -> tuple[Iterator[Any], int, DataError | None]:
        """The batches from `first` on that one job has, their number, and any error to raise after them."""
        began = time.perf_counter()
        job, part = self._finished_job(reader, schedule, first, stop)
        part, failure = self._heed_errors(job, part)
        totals = self._totals
        totals["waiting"] += time.perf_counter() - began
        totals["batches"] += part.stop - part.start
        totals["samples"] += int(job.bounds[part.stop] - job.bounds[part.start])
        while job.clocks:
            for phase, seconds in job.clocks.pop().seconds.items():
                totals[phase] += seconds
        return self._hand_over(job, part, schedule.padded), part.stop - part.start, failure

    def _finished_job(self, reader: object, schedule: Schedule, first: int, stop: int) -> tuple[Job, slice]:
        delivery = self._delivery
        while True:
            if self._prefetcher is None or self._prefetcher.workers.forked:
                delivery.begin()
                self._prefetcher = Prefetcher(delivery, self.thread_count)
            prefetcher = self._prefetcher
            job, part = prefetcher.claim(reader, schedule, first, stop)
            try:
                job.result()
            except delivery.memory_errors:
                if not delivery.retreat():
                    raise
                # The jobs under way are of the old size.
                prefetcher.close()
                self._prefetcher = None
                continue
            prefetcher.received(schedule, first)
            delivery.look_ahead(prefetcher.following(reader))
            return job, part

    def _heed_errors(self, job: Job, part: slice) -> tuple[slice, DataError | None]:
        """List the unreadable rows of `part`, or cut it short at the first."""
        for sample, error in sorted(job.errors.items()):
            if job.bounds[part.start] <= sample < job.bounds[part.stop]:
                if self.options.on_error == "raise":
                    error.add_note('Pass on_error="skip" to leave unreadable rows out.')
                    return slice(part.start, int(job.bounds.searchsorted(sample, "right")) - 1), error
                row = int(job.span.rows[sample])
                self.skipped.setdefault(row, Skipped(row, error))
        return part, None

    def _hand_over(self, job: Job, part: slice, padded: bool) -> Iterator[Any]:
        fields = (*self.pipeline.fields, "valid") if padded else self.pipeline.fields
        record = functools.partial(tuple.__new__, record_type("Batch", fields))
        return map(record, self._delivery.rows(job, fields, part))
