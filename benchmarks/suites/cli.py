"""The command line, from the start of its process to the end."""

import subprocess
import sys
import time

from benchmarks.rows import Measure, Row
from benchmarks.suites.readers import cifar_tarball


def command_seconds(*arguments):
    """The best of a few runs, of which the first fills the caches."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "feedline", *arguments], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


ROWS = [
    Row("cli-help", Measure(command_seconds, ["--help"]), target=0.3, unit="s"),
    Row("cli-inspect", Measure(command_seconds, ["inspect", cifar_tarball]), unit="s", note="50,000 images"),
    Row("cli-check", Measure(command_seconds, ["check", cifar_tarball]), unit="s", note="60,000 images"),
]
