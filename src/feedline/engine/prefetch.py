"""Which jobs are under way: those that live iterators need now, and the next few of each."""

import math
import threading
import weakref
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from feedline.engine import bus_errors, threads
from feedline.engine.delivery import Cut, Delivery
from feedline.engine.job import Job
from feedline.native.buffers import BufferPool
from feedline.order.schedule import Schedule

# A task is long enough that its Python is a few percent of it, and short enough to keep all threads level.
_TASK_WORK = 64 << 20
_SMALLEST_TASK_WORK = 2 << 20
_MOST_BATCHES_A_JOB = 1024
_PREFETCH_BYTES = 1 << 30
# As a process's loaders come to hold this much between them, new ones work in ever smaller jobs.
_BYTES_OF_ALL_LOADERS = 4 << 30

Key = tuple[Hashable, int]

_pools: weakref.WeakValueDictionary[int, BufferPool] = weakref.WeakValueDictionary()


class _Entry(NamedTuple):
    job: Job
    unclaimed: bytearray
    """1 for each batch that no iterator has had. A batch is handed out once, since its holder may edit it."""


class Prefetcher:
    def __init__(self, delivery: Delivery, thread_count: int) -> None:
        self._delivery, self._pipeline, self._thread_count = delivery, delivery.pipeline, thread_count
        self._pool = BufferPool()
        taken = sum(pool.spare_bytes for pool in list(_pools.values()))
        self._task_work = int(_TASK_WORK * (1 - taken / _BYTES_OF_ALL_LOADERS))
        _pools[id(self._pool)] = self._pool
        self._entries: dict[Key, _Entry] = {}
        self._wanted: dict[object, list[Key]] = {}
        self._spent: dict[Hashable, bytearray] = {}
        self._lock = threading.RLock()
        bus_errors.install()
        self.workers = threads.workers(thread_count)

    def cut(self, schedule: Schedule) -> Cut:
        if (cut := self._delivery.cut(schedule, self._thread_count)) is not None:
            return cut
        samples = math.prod(schedule.batch_shape)
        batch_work = samples * self._pipeline.sample_work
        # A short epoch is still shared among the threads.
        fair_share = schedule.steps * batch_work // (2 * self._thread_count)
        task_work = max(min(fair_share, self._task_work), _SMALLEST_TASK_WORK)
        batches = min(max(task_work // batch_work, 1), _MOST_BATCHES_A_JOB)
        tasks = min(max(round(batch_work / task_work), 1), samples)
        job_bytes = max(batches * samples * self._pipeline.sample_bytes, 1)
        ahead = max(min(max(-(-2 * self._thread_count // tasks), 2), _PREFETCH_BYTES // job_bytes), 1)
        # Where few large batches are affordable, each is shared among more threads.
        return Cut(
            batches,
            min(max(tasks, 2 * self._thread_count // (ahead + 1)), samples * batches),
            ahead,
            job_bytes,
        )

    def claim(self, reader: object, schedule: Schedule, first: int, stop: int) -> tuple[Job, slice]:
        """The job that has batch `first`, and the part of it that lies before `stop`. Starts those after it."""
        cut = self.cut(schedule)
        number, start = divmod(first, cut.batches)
        part = slice(start, min(start + stop - first, cut.batches))
        key = (schedule.identity, number)
        self._pool.spare_bytes = (cut.ahead + 2) * cut.job_bytes
        with self._lock:
            if key in self._entries and 0 in self._entries[key].unclaimed[part]:
                del self._entries[key]
            spent = self._spent_jobs(schedule, cut)
            if spent[number]:  # The batches are being read once more.
                last = (stop - 1) // cut.batches
                spent[number : last + 1] = bytes(last + 1 - number)
            self._wanted[reader] = [key]
            upcoming = list(self._upcoming(schedule, number, max(cut.ahead // len(self._wanted), 1)))
            self._wanted[reader] += [(later.identity, index) for later, index in upcoming]
            self._evict(schedule, cut.ahead)
            job, unclaimed = self._start(schedule, number)
            unclaimed[part] = bytes(len(unclaimed[part]))
            if 1 not in unclaimed:
                spent[number] = 1
            for later in upcoming:
                try:
                    self._start(*later)
                except Exception:
                    break  # It is raised again if that job is ever asked for.
            return job, part

    def received(self, schedule: Schedule, first: int) -> None:
        """The job that has batch `first` is done: forget it if all its batches have an owner."""
        key = (schedule.identity, first // self.cut(schedule).batches)
        with self._lock:
            if key in self._entries and 1 not in self._entries[key].unclaimed:
                del self._entries[key]

    def following(self, reader: object) -> Job | None:
        """The job after the one that `reader` last claimed."""
        keys = self._wanted.get(reader, [])
        entry = self._entries.get(keys[1]) if len(keys) > 1 else None
        return None if entry is None else entry.job

    def leave(self, reader: object) -> None:
        self._wanted.pop(reader, None)

    def close(self) -> None:
        for job, _ in list(self._entries.values()):
            job.cancelled = True
        self._entries.clear()
        self._pool.close()

    def _upcoming(self, schedule: Schedule, number: int, count: int) -> Iterator[tuple[Schedule, int]]:
        """The next jobs that nobody has read yet, running on into the following schedule."""
        spent = self._spent[schedule.identity]
        while count and (number := spent.find(0, number + 1)) >= 0:
            yield schedule, number
            count -= 1
        if count and (following := schedule.following()) is not None:
            jobs = -(-following.steps // self.cut(following).batches)
            yield from ((following, number) for number in range(min(count, jobs)))

    def _spent_jobs(self, schedule: Schedule, cut: Cut) -> bytearray:
        if schedule.identity not in self._spent:
            if len(self._spent) > 2:
                del self._spent[next(iter(self._spent))]
            self._spent[schedule.identity] = bytearray(-(-schedule.steps // cut.batches))
        return self._spent[schedule.identity]

    def _start(self, schedule: Schedule, number: int) -> _Entry:
        key = (schedule.identity, number)
        if key not in self._entries:
            cut = self.cut(schedule)
            first = number * cut.batches
            stop = min(first + cut.batches, schedule.steps)
            job = self._delivery.job(self._pool, schedule, first, stop)
            job.start(self.workers.submit, cut.tasks)
            self._entries[key] = _Entry(job, bytearray(b"\1" * (stop - first)))
        return self._entries[key]

    def _evict(self, schedule: Schedule, spare: int) -> None:
        """A few unwanted jobs of the present schedule stay, for clients that are visited out of order."""
        wanted = {key for keys in list(self._wanted.values()) for key in keys}
        for key in reversed([key for key in self._entries if key not in wanted]):
            if spare and key[0] == schedule.identity:
                spare -= 1
            else:
                self._entries.pop(key).job.cancelled = True

    def __del__(self) -> None:
        self.close()
