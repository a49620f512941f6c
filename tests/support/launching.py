"""Real multi-process jobs, on loopback only."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parents[2] / "examples" / "distributed"
_FOREIGN = ("RAY_ADDRESS", "http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")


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
    options = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "text": True,
        "start_new_session": True,
    }
    with subprocess.Popen(list(map(str, command)), cwd=cwd, env=environment, **options) as process:
        try:
            yield process
        finally:
            # A launcher passes this on to its ranks.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


def run(*command, cwd, fails=False, **variables):
    with started(*command, cwd=cwd, **variables) as process:
        output, _ = process.communicate(timeout=400)
    assert bool(process.returncode) == fails, output[-6000:]
    return output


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
