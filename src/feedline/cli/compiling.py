"""Notice when Numba compiles, so that no timing includes it."""

import time

from numba.core import event
from numba.core.compiler_lock import global_compiler_lock


class CompilerWatch(event.Listener):
    """Adds up the time for which any thread holds the compiler, to compile kernels or to load them."""

    KIND = "numba:compiler_lock"

    def __init__(self) -> None:
        self._starts: list[float] = []
        self._finished = 0.0

    def on_start(self, event: event.Event) -> None:
        self._starts.append(time.perf_counter())

    def on_end(self, event: event.Event) -> None:
        # The lock is taken again and again within one compilation, and only the outermost span counts.
        began = self._starts.pop() if self._starts else time.perf_counter()
        if not self._starts:
            self._finished += time.perf_counter() - began

    def seconds(self) -> float:
        """So far. It waits for a compilation that is under way."""
        global_compiler_lock.acquire()
        global_compiler_lock.release()
        return self._finished
