"""Federated averaging on the usual benchmark sets, with a matching test split and each client's labels.

    python examples/federated_suite.py data --name cifar10 --classes 2
    python examples/federated_suite.py data --name wikitext-2

Stack Overflow and Landmarks come with their own clients. The other sets are dealt IID, or by --classes.
"""

import argparse
import copy
import math

import torch
from torch import nn

import feedline as fl
from feedline import transforms as T

CLASSIC, CORPORA = ["mnist", "cifar10", "cifar100"], ["ptb", "wikitext-2", "wikitext-103"]
NAMES = [*CLASSIC, *CORPORA, "stackoverflow", "landmarks-160k"]
LANES, WINDOW, IGNORE = 100, 64, -100


def datasets(name, root, clients=LANES):
    """The training set, the test set, and the number of classes or tokens."""
    splits = ("train", "test")
    if name in CORPORA:
        train, test = (fl.text.load(name, split, root) for split in splits)
        lanes = max(LANES, clients)
        return train.windows(WINDOW, lanes=lanes), test.windows(WINDOW, lanes=lanes), len(train.vocab)
    train, test = (fl.load(name, split, root) for split in splits)
    if name == "stackoverflow":
        vocab = fl.text.load_vocabulary(name, root)
        return *(fl.text.sentences(posts, vocab, 20, ignore=IGNORE) for posts in (train, test)), len(vocab)
    return train, test, int(max(train.column("label").max(), test.column("label").max())) + 1


def partition(train, count, classes=None):
    if classes:
        return fl.partition.classes(train, count, per_client=classes)
    if "client" in train.columns:
        return fl.partition.by_column(train, "client")
    return fl.partition.iid(train, count, group="lane" if "lane" in train.columns else None)


def chain(name, training):
    if name == "landmarks-160k":
        return [T.Resize(128), T.RandomCrop(92) if training else T.CenterCrop(92)]
    if name in CLASSIC:
        return fl.presets.mnist() if name == "mnist" else getattr(fl.presets, name)(training)
    return None


def rounds_of(name, clients, per_round, batch_size):
    def lanes_of(client, round):
        """A batch of text is the next window of each of a client's lanes, however many it holds."""
        return len(set(clients[client].column("lane").tolist()))

    return fl.Rounds(
        clients,
        per_round=per_round,
        batch_size=lanes_of if name in CORPORA else batch_size,
        shuffle=name not in CORPORA,
        transform=chain(name, training=True),
        framework="torch",
    )


def small_model(train, outputs):
    if "image" not in train.columns:
        return nn.Sequential(nn.Embedding(outputs, 32), nn.Linear(32, outputs))
    convolution = nn.Conv2d(train[0].image.shape[2], 16, 5, 2)
    return nn.Sequential(
        convolution, nn.ReLU(), nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(256, outputs)
    )


def loss_of(logits, targets, reduction="mean"):
    return nn.functional.cross_entropy(logits.flatten(0, -2), targets.flatten().long(), reduction=reduction)


def trained(model, batches):
    local = copy.deepcopy(model)
    optimizer = torch.optim.SGD(local.parameters(), 0.05)
    for inputs, targets in batches:
        optimizer.zero_grad()
        loss_of(local(inputs), targets).backward()
        optimizer.step()
    return local


@torch.no_grad()
def average_into(model, local_models, sizes, held):
    """As in HeteroFL, an output is averaged only over the clients that hold its label."""
    for name, parameter in model.named_parameters():
        shares = torch.tensor(sizes).float()[:, None]
        if name.startswith(f"{len(model) - 1}."):
            shares = shares * held
        shares = (shares / shares.sum(0).clamp(min=1)).reshape(len(sizes), -1, *[1] * (parameter.ndim - 1))
        changes = torch.stack([local.get_parameter(name) - parameter for local in local_models])
        parameter += (shares * changes).sum(0)


@torch.no_grad()
def evaluate(model, batches):
    total = count = 0
    for inputs, targets in batches:
        total += loss_of(model(inputs), targets, "sum").item()
        count += (targets != IGNORE).sum().item()
    return total / count if count else math.nan


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", help="the folder that has the files, or is to get them")
    parser.add_argument("--name", choices=NAMES, default="cifar10")
    parser.add_argument("--clients", type=int, default=100)
    parser.add_argument(
        "--classes", type=int, help="a client, for images (default: IID, or the set's own clients)"
    )
    parser.add_argument("--per-round", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument(
        "--batch-size", type=int, default=10, help="running text takes one window of each lane"
    )
    options = parser.parse_args(arguments)

    torch.manual_seed(0)
    train, test, outputs = datasets(options.name, options.path, options.clients)
    clients = partition(train, options.clients, options.classes)
    test_clients = clients.matching(test, unmatched="drop")
    rounds = rounds_of(options.name, clients, options.per_round, options.batch_size)
    model = small_model(train, outputs)

    for number in range(options.rounds):
        cohort = rounds[number]
        held = torch.zeros(len(cohort), outputs)
        for row, client in zip(held, cohort, strict=True):
            row[clients.labels(client).tolist()] = 1
        average_into(model, [trained(model, batches) for batches in cohort.values()], cohort.sizes, held)

        tested = test_clients.subset(cohort.ids)
        rows = test.subset(tested.rows)
        loss = evaluate(model, fl.Loader(rows, 20, transform=chain(options.name, False), framework="torch"))
        print(f"round {number}: test loss {loss:.4f} on {len(rows)} samples of this round's clients")


if __name__ == "__main__":
    main()
