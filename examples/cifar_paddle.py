"""CIFAR-10 at 224x224 into Paddle, with ImageNet's statistics: the input of a pretrained backbone.

    python examples/cifar_paddle.py cifar-10-python.tar.gz

--paddle-loader keeps Paddle's own DataLoader, over an indexable data set. Feedline's Loader is much faster.
"""

import argparse

import paddle
from paddle import nn

import feedline as fl
from feedline import transforms as T


def loader(path, split, batch_size, paddle_loader=False):
    chain = [T.Resize(224), fl.presets.normalize("imagenet")]
    dataset = fl.load("cifar10", split, path)
    if paddle_loader:
        rows = dataset.with_transform(chain)
        return paddle.io.DataLoader(rows, batch_size=batch_size, shuffle=split == "train")
    return fl.Loader(
        dataset, batch_size, shuffle=split == "train", seed=0, transform=chain, framework="paddle"
    )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", nargs="?", help="the tarball, or a folder that has it or is to get it")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--paddle-loader", action="store_true")
    options = parser.parse_args(arguments)

    paddle.seed(0)
    train, test = (
        loader(options.path, split, options.batch_size, options.paddle_loader) for split in ("train", "test")
    )
    model = nn.Sequential(
        nn.Conv2D(3, 16, 14, 14), nn.ReLU(), nn.AdaptiveAvgPool2D(4), nn.Flatten(), nn.Linear(256, 10)
    )
    optimizer = paddle.optimizer.Adam(parameters=model.parameters())

    for epoch in range(options.epochs):
        for images, labels in train:
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            optimizer.clear_grad()
        with paddle.no_grad():
            total = sum(nn.functional.cross_entropy(model(x), y, reduction="sum").item() for x, y in test)
        print(f"epoch {epoch}: test loss {total / len(test.dataset):.4f} on {len(test.dataset)} samples")


if __name__ == "__main__":
    main()
