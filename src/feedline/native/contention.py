"""Noticing that another thread hogs the GIL, so that kernels can be given more to do at a time.

Beside a thread of pure Python, each return from a kernel waits for a whole switch interval. Larger calls wait
less often, but need more memory, so they are made only then.
"""

import sys
import threading
import time

_WAITS_IN_A_ROW = 2  # A single one may be the system's doing.


class _Waits(threading.local):
    in_a_row = 0


_waits = _Waits()


class Watched:
    """Put this round a call of a kernel that waits for nothing but the GIL."""

    def __enter__(self) -> None:
        self._idle = time.perf_counter() - time.thread_time()

    def __exit__(self, *_: object) -> None:
        waited = time.perf_counter() - time.thread_time() - self._idle
        _waits.in_a_row = _waits.in_a_row + 1 if waited > 0.8 * sys.getswitchinterval() else 0


def is_contended() -> bool:
    """Whether this thread's latest watched calls all had to wait."""
    return _waits.in_a_row >= _WAITS_IN_A_ROW
