"""What each framework's output costs, beside NumPy's. `make test-frameworks` builds the environments."""

import feedline as fl
from benchmarks import ours
from benchmarks.peers import peer
from benchmarks.rows import Measure, Row
from benchmarks.workloads import IN_MEMORY, steady_rate

FRAMEWORKS = ("torch", "jax", "paddle", "mindspore", "tensorflow")
SMALL_BATCH = 16


def rates(framework):
    """Samples a second. The two outputs take turns in one process, so that both meet the same conditions."""
    found = {}
    for workload, batch_size in (("cifar224", 128), ("cifar", SMALL_BATCH), ("mnist", SMALL_BATCH)):
        dataset = ours.in_memory(IN_MEMORY[workload])
        for output in ("numpy", framework) * 2:
            options = {"shuffle": True, "seed": 0, "transform": ours.chain(workload), "framework": output}
            with fl.Loader(dataset, batch_size, **options) as loader:
                rate = steady_rate(lambda loader=loader: _epoch(loader), seconds=0.7, windows=1)
            found[f"{workload} {output}"] = max(rate, found.get(f"{workload} {output}", 0))
    return found


def _epoch(loader):
    # Counting rows would time the framework's own `len`, which can take longer than the batch did.
    for _ in loader:
        pass
    return len(loader.dataset)


def _measure(workload, framework, output):
    name = "feedline" if output == framework else "feedline-numpy"
    return Measure(rates, [framework], name, needs=[framework, "simplejpeg"])[f"{workload} {output}"]


def _beside_numpy(name, workload, framework, **options):
    measures = [_measure(workload, framework, output) for output in (framework, "numpy")]
    return Row(name, measures[0], measures[1:], **options)


ROWS = [
    Row(
        "paddle-loader",
        _measure("cifar224", "paddle", "paddle"),
        [peer("paddle", "cifar224")],
        20,
        note="cifar224",
    ),
    *(_beside_numpy(f"cifar224-{name}", "cifar224", name, target=0.8) for name in FRAMEWORKS),
    *(
        _beside_numpy(f"{workload}-small-{name}", workload, name, note=f"batches of {SMALL_BATCH}")
        for workload in ("cifar", "mnist")
        for name in FRAMEWORKS
    ),
]
