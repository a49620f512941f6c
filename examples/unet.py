"""Train a small U-Net on a folder of images and a folder of masks.

    python examples/unet.py images masks --classes 21 --steps 1000

Masks hold class ids, with 255 for pixels to ignore. With --classes 2, any id above 0 is the second class.
"""

import argparse
import itertools

import torch
from torch import nn
from torch.nn import functional

import feedline as fl
from feedline import transforms as T

IGNORED = 255


def convolutions(inputs, outputs):
    return nn.Sequential(
        *(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()),
        *(nn.Conv2d(outputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()),
    )


class UNet(nn.Module):
    def __init__(self, classes, widths=(16, 32, 64)):
        super().__init__()
        self.down = nn.ModuleList(convolutions(*pair) for pair in itertools.pairwise((3, *widths)))
        self.up = nn.ModuleList(
            convolutions(deep + wide, wide) for deep, wide in itertools.pairwise(widths[::-1])
        )
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, features):
        skipped = []
        for block in self.down:
            features = block(functional.max_pool2d(features, 2) if skipped else features)
            skipped.append(features)
        for block, beside in zip(self.up, skipped[-2::-1], strict=True):
            features = block(torch.cat([functional.interpolate(features, beside.shape[2:]), beside], 1))
        return self.head(features)


def train(dataset, classes, steps, batch_size=4, size=128, device="cpu"):
    """Yields the loss of each step."""
    augment = [
        T.RandomResizedCrop(size, (0.25, 1)),
        T.RandomHorizontalFlip(),
        fl.presets.normalize("imagenet"),
    ]
    loader = fl.Loader(
        dataset, batch_size, shuffle=True, seed=0, transform=augment, framework="torch", device=device
    )
    model = UNet(classes).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    for images, masks in itertools.islice(itertools.chain.from_iterable(itertools.repeat(loader)), steps):
        targets = (masks > 0 if classes == 2 else masks).long()
        loss = functional.cross_entropy(model(images), targets, ignore_index=IGNORED)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images")
    parser.add_argument("masks")
    parser.add_argument("--classes", type=int, default=2)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    pairs = fl.read.pairs(arguments.images, arguments.masks)
    for step, loss in enumerate(train(pairs, arguments.classes, arguments.steps, device=arguments.device), 1):
        print(f"step {step}: loss {loss:.3f}")
