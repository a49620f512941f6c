"""The drop-in inside Lightning and Accelerate, which rebuild loaders from their attributes."""

import os
import sys
from pathlib import Path

import pytest
import torch
from torch.utils import data
from torchvision import transforms

from feedline.torch import DataLoader, take_over
from tests.support.dropin import cifar, compare
from tests.support.launching import free_port, script, started

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.filterwarnings("ignore:.*(workers|deprecated)")


def lightning_run(kind, dataset, **options):
    """Every batch that fitting and predicting meet."""
    import lightning

    seen = []

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(3072, 50)

        def training_step(self, batch):
            seen.append(batch)
            return torch.nn.functional.cross_entropy(self.layer(batch[0].flatten(1)), batch[1])

        def validation_step(self, batch):
            seen.append(batch)

        predict_step = validation_step

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

        def train_dataloader(self):
            return kind(dataset, 8, shuffle=True, num_workers=1)

    lightning.seed_everything(5, workers=True, verbose=False)
    quiet = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    trainer, model = lightning.Trainer(max_epochs=2, accelerator="cpu", **quiet, **options), Model()
    trainer.fit(model, val_dataloaders=kind(data.Subset(dataset, range(21)), 8))
    trainer.predict(model, kind(dataset, 16))
    return [seen, model.layer.weight.detach()]


def accelerate_run(kind, dataset):
    from accelerate import Accelerator

    loader = Accelerator(cpu=True).prepare(kind(dataset, 8, shuffle=True))
    if kind is DataLoader:
        take_over(loader)
    assert isinstance(loader, kind)
    return [list(loader), list(loader), len(loader)]


RUNS = {"lightning": lightning_run, "accelerate": accelerate_run}


def compare_runs(library, folder, **options):
    dataset = cifar(
        folder, transform=transforms.Compose([transforms.RandomCrop(32, 4), transforms.ToTensor()])
    )
    return compare(lambda kind: RUNS[library](kind, dataset, **options))


@pytest.mark.parametrize("library", RUNS)
def test_one_process(tmp_path, monkeypatch, library):
    pytest.importorskip(library)
    monkeypatch.setattr(os, "environ", os.environ.copy())  # `seed_everything` leaves its seed there.
    assert len(compare_runs(library, tmp_path)[0]) >= 7


def test_two_ranks(tmp_path):
    for library in RUNS:
        pytest.importorskip(library)
    source = f"""
        import runpy, sys
        sys.path.append({str(ROOT)!r})
        runpy.run_path({__file__!r})["on_each_rank"]()
    """
    job = sys.executable, script(tmp_path, source)
    world = {
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
    }
    with (
        started(*job, cwd=tmp_path, RANK="0", LOCAL_RANK="0", **world) as first,
        started(*job, cwd=tmp_path, RANK="1", LOCAL_RANK="1", **world) as second,
    ):
        for rank in (first, second):
            output, _ = rank.communicate(timeout=280)
            assert rank.returncode == 0, output[-6000:]


def on_each_rank():
    own_folder = Path(os.environ["RANK"])
    assert len(compare_runs("lightning", own_folder, strategy="ddp", devices=2)[0]) == 2 + 2 * (4 + 2) + 2
    assert compare_runs("accelerate", own_folder)[2] == 4
