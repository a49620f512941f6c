"""The worker threads. Loaders that ask for the same number of threads share them, and their buffers."""

import atexit
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable

from feedline.native import scratch
from feedline.native.buffers import BufferPool

Task = Callable[[], None]

_PATIENCE_SECONDS = 10.0
# A thread that has had no task for this long gives its working memory back.
_IDLE_SECONDS = 2.0


class Workers:
    """The threads end when the last reference to this object goes. Tasks must not raise."""

    def __init__(self, count: int) -> None:
        self.count, self._crew = count, _Crew(count)
        self.submit: Callable[[Task], None] = self._crew.tasks.put
        self.when_idle: Callable[[Task], None] = self._crew.chores.add
        """Have a function called now and then, while there is no task."""
        self.buffers = self._crew.buffers
        self.forked = False
        """Set in a child process, where these threads do not exist."""
        weakref.finalize(self, self._crew.dismiss).atexit = False
        # Only now, so that those already started end again if the system refuses one.
        self._crew.start()


class _Crew:
    def __init__(self, count: int) -> None:
        self.tasks: queue.SimpleQueue[Task | None] = queue.SimpleQueue()
        self.chores: set[Task] = set()
        self.buffers = BufferPool()
        self.dismissed = False
        self.busy = [threading.Lock() for _ in range(count)]
        self.threads: list[threading.Thread] = []
        self._last_task = 0.0

    def start(self) -> None:
        for busy in self.busy:
            # A daemon, so that a stuck read cannot keep the process alive. It is given time to end at exit.
            thread = threading.Thread(target=self._work, args=[busy], name="feedline", daemon=True)
            thread.start()
            self.threads.append(thread)
        _crews.add(self)

    def dismiss(self) -> None:
        self.dismissed = True
        self.buffers.clear()
        for _ in self.threads:
            self.tasks.put(None)

    def _work(self, busy: threading.Lock) -> None:
        _this_thread.is_worker = True
        while (task := self._next_task()) is not None:
            with _starting:
                busy.acquire()
            if not self.dismissed:
                task()
            del task
            busy.release()

    def _next_task(self) -> Task | None:
        try:
            task = self.tasks.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            return self._tidy
        self._last_task = time.monotonic()
        return task

    def _tidy(self) -> None:
        scratch.release()
        for chore in list(self.chores):
            chore()
        if time.monotonic() - self._last_task >= _IDLE_SECONDS:
            self.buffers.clear()


class _ThisThread(threading.local):
    is_worker = False


_this_thread = _ThisThread()
_shared: weakref.WeakValueDictionary[int, Workers] = weakref.WeakValueDictionary()
_crews: weakref.WeakSet[_Crew] = weakref.WeakSet()
_starting = threading.RLock()
_paused: list[threading.Lock] = []
exiting = threading.Event()


def workers(count: int) -> Workers:
    return _shared.get(count) or _shared.setdefault(count, Workers(count))


def is_worker() -> bool:
    return _this_thread.is_worker


def run_here(task: Task) -> None:
    """In place of `Workers.submit`."""
    task()


def join_dismissed(seconds: float = _PATIENCE_SECONDS) -> None:
    """Wait for the threads that nobody uses any more."""
    deadline = time.monotonic() + seconds
    for crew in list(_crews):
        for thread in crew.threads if crew.dismissed else ():
            if thread is not threading.current_thread():
                thread.join(max(deadline - time.monotonic(), 0))


def _pause() -> None:
    """A thread that is forked away in mid-task would leave its locks held for ever in the child."""
    _starting.acquire()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for crew in list(_crews):
        for thread, busy in zip(crew.threads, crew.busy, strict=True):
            if thread is not threading.current_thread() and busy.acquire(
                timeout=max(deadline - time.monotonic(), 0)
            ):
                _paused.append(busy)


def _resume() -> None:
    while _paused:
        _paused.pop().release()
    _starting.release()


def _forget_threads() -> None:
    global _starting
    _starting = threading.RLock()
    for inherited in _shared.values():
        inherited.forked = True
    for collection in (_shared, _crews, _paused):
        collection.clear()


@atexit.register
def _stop_all() -> None:
    exiting.set()
    for crew in list(_crews):
        crew.dismiss()
    join_dismissed(seconds=2)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_forget_threads)
