"""A mapped file that shrinks under a worker becomes an error of that worker's job, not the end of the process.

Files are checked before each task, but a kernel may be reading one at the very moment that it is overwritten.
The fault arises in a plain read of memory on a known thread, so it is safe for its handler to run Python. The read
can never succeed, so the handler does not return: a new thread takes the worker's place.
"""

import contextlib
import ctypes
import functools
import signal
import threading
from collections.abc import Callable, Iterator

from feedline.engine import threads

_worker = threading.local()
_previous_action = ctypes.create_string_buffer(512)  # Room for any system's `struct sigaction`.


@contextlib.contextmanager
def reported_to(report: Callable[[], None]) -> Iterator[None]:
    """On a worker thread: if the block meets a bus error, call `report` and leave the block unfinished."""
    _worker.report = report
    try:
        yield
    finally:
        _worker.report = None


@functools.cache
def install() -> None:
    if hasattr(signal, "SIGBUS"):
        libc = ctypes.CDLL(None)
        libc.sigaction(signal.SIGBUS, None, _previous_action)
        libc.signal(signal.SIGBUS, _handle)


@ctypes.CFUNCTYPE(None, ctypes.c_int)
def _handle(number: int) -> None:
    if getattr(_worker, "report", None) is None:
        # Not ours. The instruction is tried again, and then meets the handler that was there before.
        ctypes.CDLL(None).sigaction(number, _previous_action, None)
    else:
        _worker.report()
        threads.give_up_this_thread()
