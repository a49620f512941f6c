"""What a multi-process launcher says about this process.

A framework is asked only if the program has already imported it and set up its ranks: asking must start nothing.
"""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from feedline.native import machine

# SLURM numbers the shell of `salloc`, and other steps that are no parallel launch, from here up.
_FIRST_SPECIAL_STEP = 0xFFFFFFF0
_MSRUN_WORKERS_A_NODE = 8


class Launch(NamedTuple):
    launcher: str
    rank: int
    world_size: int
    on_node: int | None = None
    """The ranks on this machine, if the launcher tells."""


def current_launch() -> Launch | None:
    """The innermost launcher's answer: under `srun torchrun`, torchrun's. None for a lone process."""
    return next(_launches(), None)


def ranks_on_node() -> int:
    """How many ranks, or Ray workers, share this machine's memory."""
    launch = current_launch()
    if launch is None:
        return _ray_workers_on_node()
    # A framework's ranks are often those of the launcher around it, which knows more about them.
    told = (other.on_node for other in _launches() if other.world_size == launch.world_size)
    return min(next(filter(None, told), None) or _guessed_on_node(launch), launch.world_size)


def default_threads() -> int:
    """This rank's share of the CPUs. One that is pinned to CPUs of its own keeps them all."""
    usable, ranks = machine.usable_cpus(), ranks_on_node()
    if ranks > 1 and hasattr(os, "sched_getaffinity") and usable == len(os.sched_getaffinity(0)):
        return max(min(usable, _cpus_of_launch(usable) // ranks), 1)
    return max(usable // ranks, 1)


def _launches() -> Iterator[Launch]:
    # What is typed into `srun --pty bash` runs in the first task alone, yet inherits all of SLURM's variables.
    in_slurm_shell = "SLURM_PTY_PORT" in os.environ
    launches = [launch for ask in _LAUNCHERS if (launch := ask()) is not None]
    if in_slurm_shell:
        launches = [each for each in launches if each.launcher != "SLURM" and not _is_slurms_pmi(each)]
    # A platform may number its nodes by RANK and WORLD_SIZE, and leave the ranks to a launcher inside each.
    # torchrun's own come with LOCAL_WORLD_SIZE.
    if any(each.launcher in ("Paddle", "MindSpore", "MPI") and each.world_size > 1 for each in launches):
        launches.sort(key=lambda each: each.launcher == "torchrun" and each.on_node is None)
    return iter(launches)


def _is_slurms_pmi(launch: Launch) -> bool:
    """`mpiexec`, typed into such a shell, tells how many ranks the node has. SLURM's PMI does not."""
    return launch.launcher == "MPI" and launch.on_node is None


def _torch() -> Launch | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return None
    return Launch("torch.distributed", distributed.get_rank(), distributed.get_world_size())


def _jax() -> Launch | None:
    # The public jax.process_index() starts the backends, after which jax.distributed cannot be set up.
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    if state is not None and state.client is not None:
        together = _is_loopback(state.coordinator_address)
        return Launch("JAX", state.process_id, state.num_processes, state.num_processes if together else None)
    # A TPU pod's hosts find each other without jax.distributed.
    bridge = sys.modules.get("jax._src.xla_bridge")
    if bridge is not None and bridge.backends_are_initialized() and bridge.process_count() > 1:
        return Launch("JAX", bridge.process_index(), bridge.process_count())
    return None


def _ray_train() -> Launch | None:
    if "ray.train" not in sys.modules or not _in_ray_worker():
        return None
    try:
        context = sys.modules["ray.train"].get_context()
        rank, world_size = context.get_world_rank(), context.get_world_size()
    except RuntimeError:  # Not in a training worker.
        return None
    return Launch("Ray Train", rank, world_size, context.get_local_world_size())


def _mindspore() -> Launch | None:
    communication = sys.modules.get("mindspore.communication")
    if communication is None or not communication.GlobalComm.INITED:
        return None
    return Launch("MindSpore", communication.get_rank(), communication.get_group_size())


def _torchrun() -> Launch | None:
    launch = _from_variables("torchrun", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")
    # Some platforms give every container RANK=0 and WORLD_SIZE=1, whatever is then launched inside it.
    return None if launch and launch.world_size == 1 and not launch.on_node else launch


def _paddle() -> Launch | None:
    launch = _from_variables("Paddle", "PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM", "PADDLE_LOCAL_SIZE")
    if launch is None or launch.on_node:
        return launch
    # paddle.distributed.spawn gives only the ranks' addresses.
    own = os.environ.get("PADDLE_CURRENT_ENDPOINT", "").rpartition(":")[0]
    hosts = [end.rpartition(":")[0] for end in os.environ.get("PADDLE_TRAINER_ENDPOINTS", "").split(",")]
    return launch._replace(on_node=hosts.count(own) if own else None)


def _msrun() -> Launch | None:
    # Where msrun leaves the ranks to be assigned later, its workers inherit the scheduler's RANK_ID of 0.
    if "MS_ROLE" in os.environ and "MS_NODE_ID" not in os.environ:
        return None
    return _from_variables("MindSpore", "RANK_ID", "RANK_SIZE")


def _open_mpi() -> Launch | None:
    return _from_variables(
        "MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"
    )


def _mvapich() -> Launch | None:
    return _from_variables("MPI", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE")


def _hydra() -> Launch | None:
    """The `mpiexec` of MPICH and Intel MPI."""
    return _from_variables("MPI", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS")


def _slurm() -> Launch | None:
    # Only `srun` sets the step's variables. An sbatch script has SLURM_NTASKS too, but is one process.
    launch = _from_variables("SLURM", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS")
    if launch is None or not 0 <= (_number("SLURM_STEP_ID") or 0) < _FIRST_SPECIAL_STEP:
        return None
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))  # "8(x3),4"
    by_node = [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]
    node = _number("SLURM_NODEID") or 0
    return launch._replace(on_node=by_node[node] if node < len(by_node) else None)


_LAUNCHERS: tuple[Callable[[], Launch | None], ...] = (
    *(_torch, _jax, _ray_train, _mindspore),
    *(_torchrun, _paddle, _msrun),
    *(_open_mpi, _mvapich, _hydra, _slurm),
)


def _from_variables(launcher: str, rank: str, world_size: str, on_node: str = "") -> Launch | None:
    own, size = _number(rank), _number(world_size)
    return None if own is None or size is None else Launch(launcher, own, size, _number(on_node))


def _number(variable: str) -> int | None:
    try:
        return int(os.environ[variable])
    except (KeyError, ValueError):
        return None


def _is_loopback(address: str) -> bool:
    return address.startswith(("localhost", "127.", "::1", "[::1]"))


def _guessed_on_node(launch: Launch) -> int:
    if launch.launcher == "MindSpore":
        return _MSRUN_WORKERS_A_NODE
    if launch.launcher not in ("torch.distributed", "torchrun"):
        return 1
    # Lightning and torch.multiprocessing.spawn: all on one machine, or else a rank for each GPU.
    if _is_loopback(os.environ.get("MASTER_ADDR", "localhost")) and launch.world_size <= (
        os.cpu_count() or 1
    ):
        return launch.world_size
    return max(sys.modules["torch"].cuda.device_count(), 1) if "torch" in sys.modules else 1


def _in_ray_worker() -> bool:
    ray = sys.modules.get("ray")
    return (
        ray is not None and ray.is_initialized() and ray.get_runtime_context().worker.mode == ray.WORKER_MODE
    )


def _ray_workers_on_node() -> int:
    """Ray packs a node with as many tasks and actors as their CPU requests allow."""
    if not _in_ray_worker():
        return 1
    requested = sys.modules["ray"].get_runtime_context().get_assigned_resources().get("CPU")
    return max(int(machine.usable_cpus() / requested), 1) if requested else 1


def _cpus_of_launch(own: int) -> int:
    """The CPUs of all this node's ranks: those of the nearest ancestor that is more than one rank's wrapper."""
    import psutil

    cpus = own
    with contextlib.suppress(psutil.Error, OSError, StopIteration):
        launcher = next(parent for parent in psutil.Process().parents() if len(parent.children()) > 1)
        cpus = len(os.sched_getaffinity(launcher.pid))
    # SLURM's daemon may run on the whole node, of which the job has a part.
    return max(min(cpus, _number("SLURM_CPUS_ON_NODE") or cpus), own)
