"""Threads taking turns at Python, so that one is in a kernel while the next prepares its own.

NumPy gives up the GIL at every step on a large array. Threads that begin together would hand it to and fro,
and so reach their kernels together, with all but one processor idle until then.
"""

import threading

_LONGEST_WAIT = 0.002  # A turn only saves time, so none is worth a long wait.

_turn = threading.Lock()


class _ThisThread(threading.local):
    has_turn = False


_this_thread = _ThisThread()


def take_turn() -> None:
    _this_thread.has_turn = _this_thread.has_turn or _turn.acquire(timeout=_LONGEST_WAIT)


def end_turn() -> None:
    """Call this before long work that needs no GIL. Without a turn it does nothing."""
    if _this_thread.has_turn:
        _this_thread.has_turn = False
        _turn.release()
