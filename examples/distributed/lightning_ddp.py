"""CIFAR-10 with Lightning, which starts the ranks and keeps the loader's state in its checkpoints.

python examples/distributed/lightning_ddp.py --root data --devices 2
"""

import argparse
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn

import feedline as fl


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 32, 5, stride=2),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(4),
            nn.Flatten(),
            nn.Linear(512, 10),
        )

    def training_step(self, batch):
        return nn.functional.cross_entropy(self.layers(batch.image), batch.label)

    def on_validation_epoch_start(self):
        self.totals = torch.zeros(2, dtype=torch.int64, device=self.device)

    def validation_step(self, batch):
        right = (self.layers(batch.image).argmax(1) == batch.label) & batch.valid
        self.totals += torch.stack([right.sum(), batch.valid.sum()])

    def on_validation_epoch_end(self):
        right, scored = self.all_gather(self.totals).reshape(-1, 2).sum(0).tolist()
        self.print(f"epoch {self.current_epoch}, step {self.global_step}: {right} of {scored} right")

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.02, momentum=0.9)


def main(options):
    # The ranks do not exist yet. "auto" finds them when Lightning starts to iterate.
    shared = {"shard": "auto", "framework": "torch"}
    train, test = (fl.load("cifar10", split, options.root) for split in ("train", "test"))
    loader = fl.Loader(
        train, options.batch_size, shuffle=True, seed=0, transform=fl.presets.cifar10(), **shared
    )
    test_loader = fl.Loader(test, 256, transform=fl.presets.cifar10(train=False), last="pad", **shared)

    torch.manual_seed(0)
    trainer = lightning.Trainer(
        devices=options.devices,
        strategy="ddp",
        max_epochs=options.epochs,
        max_steps=options.steps,
        num_sanity_val_steps=0,
        logger=False,
        enable_progress_bar=False,
        callbacks=ModelCheckpoint(
            options.checkpoints, "last", every_n_train_steps=options.save_every, enable_version_counter=False
        ),
    )
    last = options.checkpoints / "last.ckpt"
    trainer.fit(Classifier(), loader, test_loader, ckpt_path=last if last.exists() else None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data")
    parser.add_argument("--checkpoints", type=Path, default="checkpoints")
    parser.add_argument("--devices", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--steps", type=int, default=-1, help="stop after so many")
    parser.add_argument("--batch-size", type=int, default=64, help="of each rank")
    parser.add_argument("--save-every", type=int, default=100, help="steps")
    main(parser.parse_args())
