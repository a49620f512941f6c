"""`shard="auto"`: each launcher's variables as it sets them, and the real launcher where it is installed."""

import os
import pickle
import sys
import warnings

import numpy as np
import pytest

import feedline as fl
from feedline.order import launchers
from tests.support.launching import HALVES, reporting_script, reports, run

DATA = fl.from_arrays(label=np.arange(24))
TORCHRUN = "RANK=1 WORLD_SIZE=4 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2"
SBATCH = "SLURM_JOB_ID=7 SLURM_NTASKS=6 SLURM_PROCID=0 SLURM_NODEID=0 SLURM_TASKS_PER_NODE=3(x2)"
SRUN = f"{SBATCH} SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=6 SLURM_STEP_TASKS_PER_NODE=1(x2),4"
OPEN_MPI = "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_LOCAL_SIZE=3"
PADDLE = "PADDLE_TRAINER_ID=1 PADDLE_TRAINERS_NUM=3"


@pytest.fixture
def launch(monkeypatch):
    def set_variables(text):
        for setting in text.split():
            monkeypatch.setenv(*setting.split("="))

    return set_variables


def rows(loader):
    return [int(row) for (labels,) in loader for row in labels]


@pytest.mark.parametrize(
    ("variables", "rank", "world_size", "on_node"),
    [
        ("", 0, 1, 1),
        (TORCHRUN, 1, 4, 2),
        (SBATCH, 0, 1, 1),
        (f"{SRUN} SLURM_PROCID=1 SLURM_NODEID=1", 1, 6, 1),
        (f"{SRUN} SLURM_PROCID=5 SLURM_NODEID=2", 5, 6, 4),
        (f"{SRUN} SLURM_STEP_ID=4294967290", 0, 1, 1),
        (f"{SRUN} SLURM_PTY_PORT=1234", 0, 1, 1),
        (f"{SRUN} SLURM_PTY_PORT=1234 PMI_RANK=0 PMI_SIZE=8", 0, 1, 1),
        (f"{SRUN} SLURM_PTY_PORT=1234 PMI_RANK=1 PMI_SIZE=4 MPI_LOCALNRANKS=4", 1, 4, 4),
        (f"RANK=1 WORLD_SIZE=2 {OPEN_MPI}", 2, 3, 3),
        (f"RANK=0 WORLD_SIZE=2 {PADDLE} PADDLE_LOCAL_SIZE=3", 1, 3, 3),
        (f"{OPEN_MPI} {TORCHRUN}", 1, 4, 2),
        (f"{SRUN} {TORCHRUN}", 1, 4, 2),
        (f"{SRUN} RANK=0 WORLD_SIZE=1 LOCAL_WORLD_SIZE=1", 0, 1, 1),
        (f"{SRUN} SLURM_NODEID=2 RANK=3 WORLD_SIZE=6", 3, 6, 4),
        (f"{SRUN} {OPEN_MPI}", 2, 3, 3),
        (f"RANK=0 WORLD_SIZE=1 {OPEN_MPI}", 2, 3, 3),
        ("PMI_RANK=1 PMI_SIZE=4 MPI_LOCALNRANKS=2", 1, 4, 2),
        ("MV2_COMM_WORLD_RANK=1 MV2_COMM_WORLD_SIZE=4 MV2_COMM_WORLD_LOCAL_SIZE=2", 1, 4, 2),
        (f"{PADDLE} PADDLE_LOCAL_SIZE=3", 1, 3, 3),
        (f"{PADDLE} PADDLE_CURRENT_ENDPOINT=a:2 PADDLE_TRAINER_ENDPOINTS=a:1,a:2,b:1", 1, 3, 2),
        ("RANK_ID=9 RANK_SIZE=12 MS_ROLE=MS_WORKER MS_NODE_ID=9", 9, 12, 8),
        ("RANK_ID=0 RANK_SIZE=4 MS_ROLE=MS_SCHED", 0, 1, 1),
        ("RANK=captain WORLD_SIZE=4", 0, 1, 1),
    ],
)
def test_variables(launch, variables, rank, world_size, on_node):
    loader = fl.Loader(DATA, 1, shard="auto")
    launch(variables)
    assert len(loader) == 24 // world_size
    assert rows(loader) == list(range(rank, 24, world_size))
    assert launchers.ranks_on_node() == on_node


def test_a_look_at_a_batch_before_the_launch_settles_nothing(launch, monkeypatch):
    loader = fl.Loader(DATA, 1, shard="auto")
    assert len(rows(loader)) == len(loader) == 24
    launch(TORCHRUN)
    assert len(loader) == 6 and rows(loader) == list(range(1, 24, 4))
    monkeypatch.setenv("RANK", "2")
    assert rows(loader) == list(range(1, 24, 4))
    assert rows(pickle.loads(pickle.dumps(loader))) == list(range(2, 24, 4))


def test_an_epoch_announced_before_the_first_batch_holds_and_keeps_a_restored_offset():
    expected = rows(fl.Loader(DATA, 4, shuffle=True, seed=0, epoch=3))
    loader = fl.Loader(DATA, 4, shuffle=True, seed=0)
    batches = iter(loader)
    loader.sampler.set_epoch(3)
    assert rows([next(batches)]) == expected[:4]
    loader.load_state_dict(loader.state_dict())
    assert rows(batches) == expected[4:]
    batches = iter(loader)
    loader.sampler.set_epoch(3)
    assert rows(batches) == expected[4:] and loader.epoch == 3


def test_refusals(launch):
    with pytest.raises(ValueError, match="needs seed="):
        fl.Loader(DATA, 1, shuffle=True, shard="auto")
    with pytest.raises(ValueError, match='"auto" or False'):
        fl.Loader(DATA, 1, shard=True)
    launch("RANK=4 WORLD_SIZE=4")
    with pytest.raises(ValueError, match="rank 4 of 4"):
        list(fl.Loader(DATA, 1, shard="auto"))


def test_an_unset_shard_warns_once_and_is_never_applied(launch):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        launch(SBATCH)
        rows(fl.Loader(DATA, 4))
        launch(TORCHRUN)
        rows(fl.Loader(DATA, 4, shard=False)), rows(fl.Loader(DATA, 4, shard=(0, 1)))
        assert not caught
        loader = fl.Loader(DATA, 4)
        assert rows(loader) == rows(loader) == list(range(24))
    (warning,) = caught
    assert "4 processes under torchrun" in str(warning.message)


@pytest.mark.filterwarnings("error")
def test_a_distributed_sampler_shards_by_itself(launch):
    sampler = pytest.importorskip("torch.utils.data").DistributedSampler(range(24), 4, 1, shuffle=False)
    launch(TORCHRUN)
    assert rows(fl.Loader(DATA, 2, sampler=sampler)) == list(range(1, 24, 4))
    with pytest.raises(ValueError, match="divide it again"):
        fl.Loader(DATA, 2, sampler=sampler, shard="auto")


def test_the_cache_budget_is_shared_out(launch):
    from feedline.fields.caching import PixelCache

    launch("RANK=0 WORLD_SIZE=64 LOCAL_WORLD_SIZE=1")
    whole = PixelCache("auto").budget
    before, whole.spent, spent = whole.total, 0, whole.spent
    launch("LOCAL_WORLD_SIZE=8")
    share, whole.spent = PixelCache("auto").budget.total, spent
    assert before / 16 < share < before / 4


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs CPU affinity")
@pytest.mark.parametrize("pinned", [False, True])
def test_threads_are_shared_out_unless_a_rank_has_cpus_of_its_own(pinned, launch, monkeypatch):
    """A machine of 64 CPUs, of which the launcher may use 32."""
    import psutil

    own = set(range(8 if pinned else 32))
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(32)) if pid else own)
    monkeypatch.setattr(launchers.machine, "usable_cpus", lambda: len(own))
    monkeypatch.setattr(psutil.Process, "children", lambda _: [1, 2, 3, 4])
    loader = fl.Loader(DATA, 1, shard="auto")
    launch("RANK=1 WORLD_SIZE=8 LOCAL_WORLD_SIZE=4")
    assert loader.stats()["threads"] == 8
    launch("SLURM_CPUS_ON_NODE=16")
    assert launchers.default_threads() == (4 if pinned else 8)
    monkeypatch.setattr(launchers.machine, "usable_cpus", lambda: 4)  # A container's quota is common to all.
    assert launchers.default_threads() == 1


def test_asking_imports_no_framework(tmp_path):
    run(
        sys.executable,
        reporting_script(tmp_path, "report()"),
        cwd=tmp_path,
        RANK="1",
        WORLD_SIZE="2",
        LOCAL_WORLD_SIZE="2",
    )
    assert reports(tmp_path, slice(None)) == [[*HALVES[1], max(launchers.machine.usable_cpus() // 2, 1), []]]


def test_torch_distributed_without_any_variables(tmp_path):
    pytest.importorskip("torch")
    source = reporting_script(
        tmp_path,
        "import torch",
        "def work(rank):",
        "    torch.distributed.init_process_group('gloo', f'file://{os.getcwd()}/store', rank=rank, world_size=2)",
        "    report()",
        "    torch.distributed.barrier()",
        "torch.multiprocessing.start_processes(work, nprocs=2, start_method='fork')",
    )
    run(sys.executable, source, cwd=tmp_path)
    assert reports(tmp_path) == HALVES
