"""CIFAR-10/100, MNIST or EMNIST in PyTorch, with the training and test sets chosen independently.

python examples/classic_sets.py data --train emnist-balanced --test mnist
"""

import argparse

import torch
from torch import nn

import feedline as fl
from feedline import transforms as T

NAMES = ["cifar10", "cifar100", "mnist", "emnist-balanced"]


def loader(name, split, root, batch_size, size=32):
    training, chain = split == "train", [fl.presets.normalize(name)]
    if name.startswith("cifar"):
        crop = [T.RandomCrop(size, padding=4), T.RandomHorizontalFlip()] if training else [T.CenterCrop(size)]
        chain = crop + chain
    dataset = fl.load(name, split, root)
    return fl.Loader(
        dataset, batch_size, shuffle=training, transform=chain, framework="torch", pin_memory=True
    )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", help="the folder that has the files, or is to get them")
    parser.add_argument("--train", choices=NAMES, default="cifar10")
    parser.add_argument("--test", choices=NAMES, help="default: the same as --train")
    parser.add_argument("--size", type=int, default=32, help="of CIFAR's crops")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--batch-size", type=int, default=128)
    options = parser.parse_args(arguments)

    torch.manual_seed(0)
    train = loader(options.train, "train", options.path, options.batch_size, options.size)
    test = loader(options.test or options.train, "test", options.path, options.batch_size, options.size)
    classes = max(len(train.dataset.classes), len(test.dataset.classes))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = nn.Sequential(
        nn.Conv2d(3, 32, 5, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(512, classes)
    ).to(device)
    optimizer = torch.optim.Adam(model.parameters())

    def forward(batch):
        # Grey images are repeated, so that one model serves any pair of sets.
        logits = model(batch["image"].to(device, non_blocking=True).expand(-1, 3, -1, -1))
        return nn.functional.cross_entropy(logits, batch["label"].to(device, non_blocking=True))

    for epoch in range(options.epochs):
        for batch in train:
            optimizer.zero_grad()
            forward(batch).backward()
            optimizer.step()
        with torch.no_grad():
            loss = sum(forward(batch) * len(batch["label"]) for batch in test) / len(test.dataset)
        print(f"epoch {epoch}: test loss {loss:.4f} on {len(test.dataset)} samples")


if __name__ == "__main__":
    main()
