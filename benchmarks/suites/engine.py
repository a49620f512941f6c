"""Arrays in memory, start-up time and memory use."""

import os
import subprocess
import sys
import tempfile

from benchmarks import ours
from benchmarks.inputs import cifar_folder
from benchmarks.peers import peers_for
from benchmarks.rows import Measure, Row
from benchmarks.workloads import IN_MEMORY, count

_FIRST_BATCH = """
import sys, time, torch
start = time.perf_counter()
import feedline as fl
from feedline import transforms as T
chain = [T.RandomCrop(32, padding=4), T.RandomHorizontalFlip(), T.Normalize([0.5] * 3, [0.25] * 3)]
loader = fl.Loader(fl.read.cifar(sys.argv[1], "train"), 128, shuffle=True, transform=chain, framework="torch")
next(iter(loader))
print(time.perf_counter() - start)
"""


def start_up(folder):
    """Seconds to the first batch with no kernel compiled, and then with all of them on disk."""
    environment = {**os.environ, "NUMBA_CACHE_DIR": tempfile.mkdtemp()}
    command = [sys.executable, "-c", _FIRST_BATCH, folder]
    first, *later = (float(subprocess.check_output(command, env=environment)) for _ in range(3))
    return {"first": first, "cached": min(later)}


def memory_growth():
    """Megabytes by which the peak over 100 epochs exceeds the peak over the first five."""
    import psutil

    batches, process = ours.loader(ours.in_memory(IN_MEMORY["cifar"]), "cifar"), psutil.Process()
    resident = []
    for _ in range(100):
        count(batches)
        resident.append(process.memory_info().rss)
    return (max(resident) - max(resident[:5])) / 1e6


_START_UP = Measure(start_up, [cifar_folder])
_START_NOTE = "from `import feedline` to the first CIFAR batch, with PyTorch already imported"

ROWS = [
    Row("cifar", Measure(ours.steady, ["cifar"]), peers_for("cifar"), 5),
    Row("mnist", Measure(ours.steady, ["mnist"]), peers_for("mnist"), 2),
    Row("cifar224", Measure(ours.steady, ["cifar224"]), peers_for("cifar224"), 3),
    Row("start-cached", _START_UP["cached"], target=1, unit="s", note=_START_NOTE),
    Row("start-first", _START_UP["first"], target=15, unit="s", note=_START_NOTE),
    Row("memory-growth", Measure(memory_growth), target=20, unit="MB", note="from epoch 5 to 100 of cifar"),
]
