"""Ray for the examples: the cluster at RAY_ADDRESS, or else a private one that talks only to this machine."""

import contextlib
import os
import secrets
import tempfile
from concurrent.futures import Executor
from pathlib import Path

# Ray and Flower read these on import, so this module comes before them.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1")
# A call that comes after the cluster has ended would otherwise start another, without the settings below.
os.environ.update(RAY_ENABLE_AUTO_CONNECT="0")
if "RAY_ADDRESS" not in os.environ:
    # On Linux too, this keeps Ray to 127.0.0.1. Otherwise it finds its address by a socket to a public resolver.
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    # Ray would keep its token in the home folder that it starts with, which is not that of its workers.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo" if os.uname().sysname == "Linux" else "lo0")


class RayExecutor(Executor):
    def submit(self, function, /, *arguments):
        import ray

        return ray.remote(function).remote(*arguments).future()


@contextlib.contextmanager
def running(cpus):
    import ray

    if "RAY_ADDRESS" in os.environ:
        with ray.init():
            yield
        return
    home = str(Path.home())
    with tempfile.TemporaryDirectory() as empty:
        # Even with usage statistics off, Ray asks the clouds' metadata services where it runs, unless it
        # finds this file in its home folder. With no TPUs, it does not ask about those either.
        Path(empty, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ["HOME"] = empty
        try:
            cluster = ray.init(
                "local",
                num_cpus=cpus,
                resources={"TPU": 0},
                object_store_memory=200 << 20,
                include_dashboard=False,
                runtime_env={"env_vars": {"HOME": home}},
                _node_ip_address="127.0.0.1",
            )
        finally:
            os.environ["HOME"] = home
        with cluster:
            yield
