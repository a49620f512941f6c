"""Which jobs are under way: those that live iterators need now, and the next few of each."""

import bisect
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

from feedline.engine import threads
from feedline.engine.job import Job
from feedline.engine.sizing import JobSize
from feedline.order.schedule import Schedule

# A loader that has not been read for this long gives up what it has prefetched.
_IDLE_SECONDS = 5.0

_everywhere: "weakref.WeakSet[Prefetcher]" = weakref.WeakSet()


@dataclass(eq=False)
class Ticket:
    """A job goes on for as long as someone holds its ticket."""

    job: Job
    steps: range


@dataclass
class _Progress:
    """Of one schedule."""

    is_read_in_order: bool
    tickets: list[Ticket] = field(default_factory=list)
    """For the jobs that have batches left to hand out. No two overlap."""
    edges: list[int] = field(default_factory=list)
    """Where each run of batches that have been handed out begins and ends, rising."""

    def is_taken(self, step: int) -> bool:
        return bisect.bisect_right(self.edges, step) % 2 == 1

    def next_edge(self, step: int, default: int) -> int:
        place = bisect.bisect_right(self.edges, step)
        return self.edges[place] if place < len(self.edges) else default

    def next_free(self, step: int) -> int:
        return self.next_edge(step, step) if self.is_taken(step) else step

    def mark(self, first: int, stop: int, taken: bool) -> None:
        low, high = bisect.bisect_left(self.edges, first), bisect.bisect_right(self.edges, stop)
        self.edges[low:high] = [edge for edge, place in ((first, low), (stop, high)) if place % 2 != taken]


class Prefetcher:
    """A batch is handed out once, since its holder may edit it. To be read again, it is made again."""

    def __init__(
        self,
        workers: threads.Workers,
        make_job: Callable[[Schedule, range, JobSize], Job],
        size_of: Callable[[Schedule, int], JobSize],
        runs_ahead: bool,
    ) -> None:
        """`size_of` is also told the number of readers in the process. `runs_ahead` lets it begin the
        schedule that follows."""
        self.workers, self._make_job, self._size_of, self._runs_ahead = workers, make_job, size_of, runs_ahead
        self._progress: dict[Hashable, _Progress] = {}
        """The schedule that was read last comes last."""
        self._wanted: dict[object, list[Ticket]] = {}
        # An iterator may leave while the interpreter is clearing its modules.
        self._now = time.monotonic
        self._last_read = self._now()
        self._lock = threading.RLock()
        _everywhere.add(self)
        workers.when_idle(_clear_idle)

    def claim(self, reader: object, schedule: Schedule, first: int, stop: int) -> tuple[Ticket, slice]:
        """The job that has batch `first`, and its part that lies before `stop`. Starts the jobs after it."""
        if reader not in self._wanted:
            _clear_idle(but=self, sparing=1)
        size = self._size_of(schedule, sum(len(each._wanted) for each in list(_everywhere)))
        # A thread that waited for the others could be waiting for itself.
        alone = threads.is_worker() or not self.workers.count
        if threads.is_worker():
            size = size._replace(batches=1)
        with self._lock:
            progress = self._progress_of(schedule)
            if progress.is_taken(first):
                progress.mark(first, stop, False)
                progress.tickets = [
                    t for t in progress.tickets if t.steps.stop <= first or stop <= t.steps.start
                ]
            if threads.is_worker():
                progress.tickets = [ticket for ticket in progress.tickets if ticket.job.has_ended]
            ticket, is_new = self._ticket(schedule, first, size)
            runs_here = is_new and (alone or size.is_small)
            if is_new and not runs_here:
                self._start(ticket, self.workers.submit)
            stop = min(stop, ticket.steps.stop, progress.next_edge(first, stop))
            progress.mark(first, stop, True)
            if progress.next_free(ticket.steps.start) >= ticket.steps.stop:
                progress.tickets.remove(ticket)
            self._wanted[reader] = [ticket]
            count = 0 if alone else max(size.ahead // len(self._wanted), 1)
            self._wanted[reader] += self._upcoming(schedule, ticket.steps.stop, size, count)
            self._evict(size.ahead)
            if runs_here and ticket in progress.tickets:
                # Another reader may claim the rest of it, and must find it begun.
                self._start(ticket, threads.run_here)
                runs_here = False
        if runs_here:
            self._start(ticket, threads.run_here)
        return ticket, slice(first - ticket.steps.start, stop - ticket.steps.start)

    def following(self, reader: object) -> Job | None:
        """The job after the one that `reader` last claimed."""
        tickets = self._wanted.get(reader, [])
        return tickets[1].job if len(tickets) > 1 else None

    def leave(self, reader: object) -> None:
        self._wanted.pop(reader, None)
        self._last_read = self._now()

    def clear(self) -> None:
        """Give up every job that no reader is waiting for."""
        self._progress, self._wanted = {}, {reader: [] for reader in list(self._wanted)}

    def _progress_of(self, schedule: Schedule) -> _Progress:
        progress = self._progress.pop(schedule.identity, None) or _Progress(schedule.is_read_in_order)
        self._progress[schedule.identity] = progress
        return progress

    def _ticket(self, schedule: Schedule, step: int, size: JobSize) -> tuple[Ticket, bool]:
        """The job that has a batch which is not taken, and whether it has yet to be started."""
        progress = self._progress.setdefault(schedule.identity, _Progress(schedule.is_read_in_order))
        for ticket in progress.tickets:
            if step in ticket.steps:
                return ticket, False
        later = [ticket.steps.start for ticket in progress.tickets if ticket.steps.start > step]
        steps = range(step, min(step + size.batches, progress.next_edge(step, schedule.steps), *later))
        progress.tickets.append(Ticket(self._make_job(schedule, steps, size), steps))
        return progress.tickets[-1], True

    def _start(self, ticket: Ticket, submit: Callable[[threads.Task], None]) -> None:
        ticket.job.start(submit, self.workers.buffers, weakref.ref(ticket))

    def _upcoming(self, schedule: Schedule, step: int, size: JobSize, count: int) -> Iterator[Ticket]:
        """Start the next `count` jobs whose batches nobody has had, running on into the following schedule."""
        runs_ahead = self._runs_ahead
        while count:
            progress = self._progress.get(schedule.identity)
            step = step if progress is None else progress.next_free(step)
            if step < schedule.steps:
                ticket, is_new = self._ticket(schedule, step, size)
                if is_new:
                    self._start(ticket, self.workers.submit)
                yield ticket
                step, count = ticket.steps.stop, count - 1
            elif runs_ahead and (following := _following(schedule)) is not None:
                schedule, step, runs_ahead = following, 0, False
            else:
                return

    def _evict(self, spare: int) -> None:
        """A few jobs that no reader wants stay, for clients that are visited out of order."""
        wanted = {ticket for tickets in list(self._wanted.values()) for ticket in tickets}
        for age, (identity, progress) in enumerate(reversed(list(self._progress.items()))):
            unwanted = [ticket for ticket in progress.tickets if ticket not in wanted]
            kept = [] if progress.is_read_in_order else unwanted[:spare]
            spare -= len(kept)
            progress.tickets = [ticket for ticket in progress.tickets if ticket in wanted or ticket in kept]
            if age > 2 and not progress.tickets:
                self._progress.pop(identity, None)


def _following(schedule: Schedule) -> Schedule | None:
    try:
        return schedule.following()
    except Exception:
        return None  # It is raised again if that schedule is ever asked for.


def _clear_idle(but: Prefetcher | None = None, sparing: int | None = None) -> None:
    """Free what was prefetched for loaders that nobody reads, except for the last `sparing` to be read."""
    idle = [each for each in list(_everywhere) if each._progress and not each._wanted and each is not but]
    idle.sort(key=lambda each: each._last_read, reverse=True)
    for age, prefetcher in enumerate(idle):
        is_old = time.monotonic() - prefetcher._last_read > _IDLE_SECONDS
        if (is_old or (sparing is not None and age >= sparing)) and prefetcher._lock.acquire(blocking=False):
            try:
                prefetcher.clear()
            finally:
                prefetcher._lock.release()
