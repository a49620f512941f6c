"""How large jobs are, from what earlier ones cost."""

import functools
import math
from typing import NamedTuple

from feedline.native.machine import available_memory
from feedline.order.schedule import Schedule

# A task is long enough that its Python is a few percent of it, and short enough to keep all threads level.
TASK_BYTES, _TASK_SECONDS = 64 << 20, 0.1
_SMALLEST_SHARE, _FEW_THREADS = 32, 4
_TRIAL_SAMPLES, _MOST_GROWTH = 4, 8
_MOST_BATCHES_A_JOB = 1024
_PREFETCH_BYTES, _PREFETCH_BYTES_A_THREAD = 1 << 30, 96 << 20
# Besides its result, a sample takes room in the plans and tables.
_LEAST_SAMPLE_BYTES = 1 << 10


class Cost:
    """The time and memory that a sample takes, measured as jobs run."""

    def __init__(self, sample_bytes: int, longest_run: int, is_quick: bool) -> None:
        self.sample_bytes, self._longest = max(sample_bytes, _LEAST_SAMPLE_BYTES), longest_run
        self.run_length = min(
            max(TASK_BYTES // self.sample_bytes, 1) if is_quick else _TRIAL_SAMPLES, longest_run
        )
        """How many samples a task can do in its time."""

    def record(self, samples: int, seconds: float, nbytes: int) -> None:
        self.sample_bytes = max(nbytes // samples, self.sample_bytes // 2, _LEAST_SAMPLE_BYTES)
        fitting = int(samples * _TASK_SECONDS / max(seconds, 1e-6))
        if seconds < _TASK_SECONDS:
            # A short run is mostly overhead, so it can only show that more would fit.
            fitting = min(max(fitting, self.run_length), _MOST_GROWTH * self.run_length)
        self.run_length = min(max(fitting, 1), self._longest)

    def forget(self) -> None:
        """The samples have turned out to be unlike those that were measured."""
        self.run_length = 1


class JobSize(NamedTuple):
    batches: int
    tasks: int
    """In each job."""
    ahead: int
    """Jobs to keep under way."""
    most_bytes: int
    """A job of several batches that meets more is given up, and its batches are shared among smaller ones."""
    is_small: bool = False
    """Whether handing it to a thread would take longer than the job."""


def job_size(cost: Cost, schedule: Schedule, threads: int, readers: int) -> JobSize:
    """`readers` is the number of iterators that are under way in the process."""
    threads = max(threads, 1)
    batch = max(math.prod(schedule.batch_shape), 1)
    room = _prefetch_bytes(threads)
    # The loaders that are being read share twice the room of one, so a hundred of them each work in small jobs.
    task_bytes = min(TASK_BYTES, 2 * room // (max(readers, 1) * (2 * threads + 2)))
    most = max(min(cost.run_length, task_bytes // cost.sample_bytes), 1)
    # Equal tasks, and as many for each thread, so that a short epoch is shared and all threads end together.
    total = schedule.steps * batch
    tasks_in_all = max(-(-total // (most * threads)), 2) * threads
    samples = max(-(-total // tasks_in_all), most // _SMALLEST_SHARE, 1)
    batches = min(-(-samples // batch), max(most // batch, 1), _MOST_BATCHES_A_JOB)
    tasks = min(max(round(batch / samples), 1), 2 * threads)
    if 1 < threads <= _FEW_THREADS and batch > most and 3 * batch >= cost.run_length:
        # Two threads to a large, slow batch need half the buffers, and a few can spare the extra Python.
        tasks = max(tasks, 2)
    ahead = max(min(max(-(-2 * threads // tasks), 2), room // (batches * batch * cost.sample_bytes)), 1)
    # Where few large batches are affordable, each is shared among more threads.
    tasks = min(max(tasks, 2 * threads // (ahead + 1)), batch * batches)
    is_small = min(batches, schedule.steps) * batch <= most // _SMALLEST_SHARE
    return JobSize(batches, 1 if is_small else tasks, ahead, 4 * TASK_BYTES, is_small)


@functools.cache
def _prefetch_bytes(threads: int) -> int:
    """Many threads get more room if the machine has it. Short tasks would leave them waiting for the GIL."""
    wanted = threads * _PREFETCH_BYTES_A_THREAD
    return (
        _PREFETCH_BYTES
        if wanted <= _PREFETCH_BYTES
        else max(min(wanted, available_memory() // 8), _PREFETCH_BYTES)
    )
