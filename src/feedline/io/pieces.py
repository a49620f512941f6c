"""Byte strings that are costly to make. Each is made once, ahead of need if possible, and then kept.

They go to the disk cache where it has room, and otherwise stay in memory, within a budget.
"""

import contextlib
import os
import queue
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from feedline.io.address import CONNECTIONS
from feedline.io.cache import paged

MEMORY_BUDGET = 1 << 30
AHEAD_BUDGET = 1 << 28
_IDLE_SECONDS = 5


class Piece(NamedTuple):
    key: str
    """A file name that changes when the content does."""
    size: int
    make: Callable[[], Any]
    """Returns `size` bytes."""
    lasting: bool = True
    """If not, it is neither written to disk nor kept after it is read."""


class Task:
    """Whoever needs the piece first makes it, so nobody waits behind the queue. Failures are not kept."""

    def __init__(self, piece: Piece) -> None:
        self.piece, self.held, self._lock = piece, False, threading.Lock()
        self.data: memoryview | None = None

    def result(self) -> memoryview:
        key, size, make, lasting = self.piece
        with self._lock:
            if self.data is None:
                forget = True
                try:
                    data = paged.read(key, size, 0, size) if lasting and paged.has(key) else None
                    if data is None:
                        data = memoryview(make()).cast("B")
                        forget = lasting and len(data) == size and paged.write(key, data)
                    self.data = data
                finally:
                    _shelf.settle(self, forget=forget)
            return self.data


class _Shelf:
    """The tasks that are waiting, running, or holding what the disk could not take; the oldest first."""

    def __init__(self) -> None:
        self.tasks: dict[str, Task] = {}
        self.waiting_bytes = self._held_bytes = self._threads = 0
        self._lock = threading.Lock()
        self._queue: queue.SimpleQueue[Task] = queue.SimpleQueue()

    def task(self, piece: Piece, ahead: bool) -> Task:
        with self._lock:
            known = self.tasks.pop(piece.key, None)
            task = self.tasks[piece.key] = known or Task(piece)
            if known is None:
                self.waiting_bytes += piece.size
                if ahead:
                    self._queue.put(task)
                if ahead and self._threads < CONNECTIONS:
                    self._threads += 1
                    # A daemon, so that a stalled server cannot hold up the program's exit.
                    threading.Thread(target=self._work, name="feedline-fetch", daemon=True).start()
        return task

    def settle(self, task: Task, forget: bool) -> None:
        with self._lock:
            if self.tasks.get(task.piece.key) is not task:
                return
            self.waiting_bytes -= task.piece.size
            if forget:
                del self.tasks[task.piece.key]
                return
            self._held_bytes += task.piece.size
            task.held = True
            while self._held_bytes > MEMORY_BUDGET:
                oldest = next(other for other in self.tasks.values() if other.held)
                if oldest is task:
                    break
                self._drop(oldest)

    def release(self, task: Task) -> None:
        with self._lock:
            if task.held and self.tasks.get(task.piece.key) is task:
                self._drop(task)

    def _drop(self, task: Task) -> None:
        self._held_bytes -= self.tasks.pop(task.piece.key).piece.size

    def _work(self) -> None:
        while True:
            # A failure reaches the reader, who tries for itself.
            with contextlib.suppress(Exception):
                self._queue.get(timeout=_IDLE_SECONDS).result()
                continue
            with self._lock:
                if self._queue.empty():
                    self._threads -= 1
                    return


def is_near(key: str) -> bool:
    """Whether the piece is on this machine, or on its way."""
    return key in _shelf.tasks or paged.has(key)


def start(piece: Piece) -> Task:
    """Begin to make the piece in the background."""
    return _shelf.task(piece, ahead=True)


def prefetch(piece: Piece) -> None:
    """`start`, unless there is no need, or too much is already under way."""
    if _shelf.waiting_bytes < AHEAD_BUDGET and not is_near(piece.key):
        start(piece)


def read(piece: Piece, begin: int = 0, end: int | None = None) -> memoryview:
    if piece.lasting and piece.key not in _shelf.tasks:
        stored = paged.read(piece.key, piece.size, begin, piece.size if end is None else end)
        if stored is not None:
            return stored
    task = _shelf.task(piece, ahead=False)
    data = task.result()
    if not piece.lasting:
        _shelf.release(task)
    return data[begin:end]


def _start_afresh() -> None:
    global _shelf
    _shelf = _Shelf()


_shelf = _Shelf()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
