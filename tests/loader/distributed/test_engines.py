"""Lightning, Ray, Flower and JAX themselves, and their examples: `make test-cluster`."""

import runpy
import sys

import numpy as np
import pytest

import feedline as fl
from tests.support.formats import write_folder
from tests.support.launching import (
    EXAMPLES,
    HALVES,
    free_port,
    numbers,
    photographs,
    reporting_script,
    reports,
    run,
    script,
    started,
    write_cifar,
)


@pytest.fixture
def here(tmp_path):
    write_cifar(tmp_path / "data")
    return tmp_path


def test_lightning_resumes_to_the_weights_of_an_unbroken_run(here):
    pytest.importorskip("lightning")
    import torch

    # One launch for all four runs. They stop in the middle of an epoch, and at the end of one.
    job = script(
        here,
        """
        from argparse import Namespace
        from pathlib import Path
        from lightning_ddp import main

        options = {"root": "data", "devices": 2, "epochs": 3, "batch_size": 32, "save_every": 4}
        for folder, steps in [("unbroken", -1), ("broken", 12), ("broken", 16), ("broken", -1)]:
            main(Namespace(checkpoints=Path(folder), steps=steps, **options))
        """,
    )
    scores = numbers(r"step (\d+): (\d+) of (\d+) right", run(sys.executable, job, cwd=here))
    assert [(step, scored) for step, _, scored in scores[:3]] == [(8, 101), (16, 101), (24, 101)]
    assert scores[2] == scores[-1] and scores[2][1] > 80
    torch.testing.assert_close(
        *(torch.load(here / name / "last.ckpt")["state_dict"] for name in ("broken", "unbroken"))
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("saving", "stops"),
    [
        ({}, [{"max_epochs": 1}, {"max_epochs": 2}]),
        ({"save_on_train_epoch_end": False}, [{"max_epochs": 1}]),
        ({"every_n_train_steps": 1}, [{"max_steps": steps} for steps in (2, 4, 6, 7)]),
    ],
)
def test_lightning_sees_the_loaders_own_epochs_wherever_it_was_stopped(tmp_path, saving, stops):
    lightning = pytest.importorskip("lightning")
    import torch

    seen, data = [], fl.from_arrays(label=np.arange(8))

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(()))

        def training_step(self, batch):
            seen.append(batch.label.tolist())
            return self.weight**2

        def validation_step(self, batch):
            pass

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    def loader():
        return fl.Loader(data, 2, shuffle=True, seed=0, framework="torch")

    for stop in [*stops, {}]:
        saver = lightning.pytorch.callbacks.ModelCheckpoint(
            tmp_path, "a", enable_version_counter=False, **saving
        )
        options = {
            "max_epochs": 3,
            "accelerator": "cpu",
            "logger": False,
            "enable_progress_bar": False,
            **stop,
        }
        saved = tmp_path / "a.ckpt" if seen else None
        lightning.Trainer(callbacks=saver, **options).fit(Model(), loader(), loader(), ckpt_path=saved)
    plain = loader()
    assert seen == [batch.label.tolist() for _ in range(3) for batch in plain]


def test_ray_train_sees_each_photograph_once(tmp_path):
    pytest.importorskip("ray.train.torch")
    write_folder(tmp_path / "photos", photographs(21))
    output = run(
        sys.executable, EXAMPLES / "ray_train.py", "photos", "--epochs=2", "--batch-size=4", cwd=tmp_path
    )
    assert numbers(r"epoch (\d+): trained on (\d+)", output) == [(0, 21), (1, 21)]


def test_flower_actors_open_clients_that_make_up_the_data_set(here):
    pytest.importorskip("flwr.simulation")
    arguments = ["--clients=4", "--per-round=4", "--rounds=6"]
    output = run(sys.executable, EXAMPLES / "flower_simulation.py", *arguments, cwd=here)
    rounds = numbers(r"round \d+: trained on (\d+), (\d+) of 101 right", output)
    assert [trained for trained, _ in rounds] == [505] * 6, output
    assert rounds[-1][1] > 60


def test_jax_vmap_equals_training_the_clients_one_by_one(here):
    jax = pytest.importorskip("jax")
    example = runpy.run_path(str(EXAMPLES / "jax_fedavg.py"))
    clients = fl.partition.dirichlet(fl.load("cifar10", "train", here / "data", download=False), 6, alpha=0.5)
    rounds = fl.Rounds(clients, per_round=4, batch_size=32, transform=fl.presets.cifar10(), framework="jax")
    cohort = rounds[0]
    assert len({len(batches) for batches in cohort.values()}) > 1
    start, expected = example["initial_weights"](), [0, 0]
    for batches, size in zip(cohort.values(), cohort.sizes, strict=True):
        weights = start
        for images, labels in batches:
            weights = jax.jit(example["local_step"])(weights, images, labels, np.ones(len(labels), bool))
        expected = [
            total + np.asarray(w) * size / cohort.sizes.sum()
            for total, w in zip(expected, weights, strict=True)
        ]
    for ours, theirs in zip(example["train_round"](start, cohort), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)

    output = run(
        sys.executable, EXAMPLES / "jax_fedavg.py", "--clients=6", "--per-round=4", "--rounds=10", cwd=here
    )
    assert numbers(r"round (9): (\d+) of 101 right", output)[0][1] > 60


def test_jax_processes_and_that_asking_starts_no_backend(tmp_path):
    pytest.importorskip("jax")
    address = f"127.0.0.1:{free_port()}"
    source = reporting_script(
        tmp_path,
        "import jax",
        "assert len(fl.Loader(fl.from_arrays(label=np.arange(8)), 1, shard='auto')) == 8",
        # Left to detect its cluster, JAX may ask a cloud's metadata service.
        f"jax.distributed.initialize({address!r}, 2, int(sys.argv[1]), cluster_detection_method='deactivate',",
        f"                           coordinator_bind_address={address!r})",
        "report()",
        "assert not jax._src.xla_bridge.backends_are_initialized()",
    )
    with started(sys.executable, source, 1, cwd=tmp_path) as other:
        run(sys.executable, source, 0, cwd=tmp_path)
        assert other.wait(60) == 0
    assert reports(tmp_path) == HALVES


def test_plain_ray_tasks_prepare_and_ray_train_without_a_process_group(tmp_path):
    pytest.importorskip("ray.train")
    write_folder(tmp_path / "photos", photographs(21))
    source = reporting_script(
        tmp_path,
        "import local_ray, ray.train",
        "from local_ray import RayExecutor",
        "from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer",
        "with local_ray.running(cpus=2):",
        "    assert ranks_on_node() == 1",
        "    cpus = fl.native.machine.usable_cpus()",
        "    assert ray.get(ray.remote(num_cpus=0.5)(lambda: ranks_on_node()).remote()) == 2 * cpus",
        "    known = fl.read.image_folder('photos').prepare(RayExecutor()).source('image').column._sizes",
        "    assert sorted(known.tolist()) == [[200 + n, 300] for n in range(21)]",
        "    scaling, where = ray.train.ScalingConfig(num_workers=2), ray.train.RunConfig(storage_path=os.getcwd())",
        "    DataParallelTrainer(report, scaling_config=scaling, run_config=where).fit()",
    )
    run(sys.executable, source, cwd=tmp_path)
    assert reports(tmp_path) == HALVES
