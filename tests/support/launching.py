"""Real multi-process jobs, on loopback only."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

from tests.support.pictures import encoded, picture

EXAMPLES = Path(__file__).parents[2] / "examples" / "distributed"
_FENCE = Path(__file__).parent / "fence"
_FOREIGN = ("RAY_ADDRESS", "http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
_REPORT = """
import json, os, sys
import numpy as np
import feedline as fl
from feedline.order.launchers import ranks_on_node

def report():
    loader = fl.Loader(fl.from_arrays(label=np.arange(8)), 1, shard="auto")
    rows = [int(labels[0]) for (labels,) in loader]
    frameworks = [name for name in ("torch", "jax", "ray", "paddle", "mindspore", "mpi4py") if name in sys.modules]
    with open(os.path.join(FOLDER, f"{os.getpid()}.report"), "w") as file:
        json.dump([rows, ranks_on_node(), loader.stats()["threads"], frameworks], file)
"""
HALVES = [[[0, 2, 4, 6], 2], [[1, 3, 5, 7], 2]]
"""The `reports` of two ranks on one machine."""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def torchrun(ranks):
    options = [f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    return [sys.executable, "-m", "torch.distributed.run", "--local-addr=127.0.0.1", *options]


def script(folder, source):
    (folder / "job.py").write_text(textwrap.dedent(source))
    return folder / "job.py"


@contextlib.contextmanager
def started(*command, cwd, **variables):
    """The process, with its output merged. Whatever is left of its group is ended afterwards."""
    environment = {name: value for name, value in os.environ.items() if name not in _FOREIGN}
    loopback = "lo" if sys.platform == "linux" else "lo0"
    # Should an example miss its files, it finds an empty mirror and not the public one.
    environment.update(GLOO_SOCKET_IFNAME=loopback, FEEDLINE_MIRROR=f"http://127.0.0.1:{free_port()}")
    # PyTorch looks up a name for each peer's address. This keeps the C library from asking a name server.
    environment.update(RES_OPTIONS="attempts:0")
    environment.update(CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu", OMP_NUM_THREADS="1", **variables)
    # Ray's workers would otherwise yield to everything else on a busy machine, and be given up on.
    environment.update(RAY_worker_niceness="0", RAY_worker_register_timeout_seconds="400")
    environment.update(RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S="400", RAY_agent_register_timeout_ms="400000")
    strays = Path(cwd, "beyond-loopback")
    environment.update(PYTHONPATH=f"{_FENCE}{os.pathsep}{EXAMPLES}", FENCE_NOTES=str(strays))
    options = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "text": True,
        "process_group": 0,
    }
    with subprocess.Popen(list(map(str, command)), cwd=cwd, env=environment, **options) as process:
        try:
            yield process
        finally:
            # A launcher passes this on to its ranks.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
    assert not strays.exists(), strays.read_text()


def run(*command, cwd, fails=False, **variables):
    for _ in range(3):
        with started(*command, cwd=cwd, **variables) as process:
            output, _ = process.communicate(timeout=550)
        # Ray gives its node a fixed 30 seconds to start, which a busy machine may not keep.
        if "The current node timed out during startup" not in output:
            break
    assert bool(process.returncode) == fails, output[-6000:]
    return output


def numbers(pattern, output):
    return [tuple(map(int, found)) for found in re.findall(pattern, output)]


def reporting_script(folder, *lines):
    """A job of `lines`, in which `report()` leaves a rank's rows and its share of the machine in a file."""
    return script(folder, f"FOLDER = {str(folder)!r}" + _REPORT + "\n".join(lines))


def reports(folder, fields=slice(2)):
    return sorted(json.loads(file.read_text())[fields] for file in folder.glob("*.report"))


def photographs(count):
    return {f"{n % 3}/{n:02}.jpg": encoded(picture(200 + n, 300, seed=n), quality=95) for n in range(count)}


def write_cifar(root, train=505, test=101):
    """CIFAR-10's binary files, in which each class is a noisy colour of its own."""
    generator = np.random.default_rng(0)
    colours = np.array([[level // 9, level // 3 % 3, level % 3] for level in range(0, 20, 2)]) * 100
    (root / "cifar-10-batches-bin").mkdir(parents=True)
    for name, count in {**{f"data_batch_{n}": train // 5 for n in range(1, 6)}, "test_batch": test}.items():
        labels = generator.integers(10, size=count)
        pixels = colours[labels].repeat(1024, axis=1) + generator.integers(50, size=(count, 3072))
        records = np.column_stack([labels, pixels]).astype(np.uint8)
        records.tofile(root / "cifar-10-batches-bin" / f"{name}.bin")
    return root
