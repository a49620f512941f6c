"""A Kaggle-style competition: train.csv names each picture and its class, and test.csv only the pictures.

python examples/kaggle_table.py dog-breeds --image id --label breed
"""

import argparse
import csv
from pathlib import Path

import torch
from torch import nn

import feedline as fl
from feedline import transforms as T


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", type=Path, help="holds train.csv, test.csv, train/ and test/")
    parser.add_argument("--image", default="id", help="the heading of the files' names")
    parser.add_argument("--label", default="label", help="the heading of the classes")
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args(arguments)

    path, image, label = options.path, options.image, options.label
    labelled = fl.read.table(path / "train.csv", image=image, root=path / "train", label=label)
    train, held_out = labelled.split(0.2, stratify="label")
    test = fl.read.table(path / "test.csv", image=image, root=path / "test")
    augment, centre = [T.RandomResizedCrop(64), T.RandomHorizontalFlip()], [T.Resize(64), T.CenterCrop(64)]

    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 16, 8, 8),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(16, len(train.classes)),
    )
    optimizer = torch.optim.Adam(model.parameters(), 0.01)

    @torch.no_grad()
    def scores(rows):
        batches = fl.Loader(rows, 64, transform=centre, columns=["image"], framework="torch")
        return torch.cat([model(batch["image"]) for batch in batches])

    loader = fl.Loader(train, 16, shuffle=True, transform=augment, framework="torch")
    for epoch in range(options.epochs):
        for images, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        loss = nn.functional.cross_entropy(scores(held_out), torch.tensor(held_out.column("label")))
        print(f"epoch {epoch}: test loss {loss:.4f} on {len(held_out)} samples")

    ids = fl.read.table(path / "test.csv", text=[image]).column(image)
    answers = [train.classes[best] for best in scores(test).argmax(1)]
    with (path / "submission.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([(image, label), *zip(ids, answers, strict=True)])


if __name__ == "__main__":
    main()
