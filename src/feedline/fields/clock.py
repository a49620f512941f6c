"""Where the time goes."""

import time

PHASES = ("read", "plan", "decode", "render", "python", "assemble")


class Clock:
    """One task's stopwatch: each lap is charged to the phase that has just ended."""

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(PHASES, 0.0)
        self._last = time.perf_counter()

    def lap(self, phase: str) -> None:
        now = time.perf_counter()
        self.seconds[phase] += now - self._last
        self._last = now
