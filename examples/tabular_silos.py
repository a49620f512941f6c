"""Federated logistic regression on one table, whose rows belong to a few hospitals. Each tests on its own share.

python examples/tabular_silos.py heart.csv --client hospital --label disease --features age chol thalach
"""

import argparse

import numpy as np
import torch
from torch import nn

import feedline as fl


def silos(path, client, label, features):
    """Each silo's training rows, and its test rows, with its own balance of classes."""
    table = fl.read.table(path, client=client, label=label, features=features)
    return fl.partition.by_column(table, "client").split(0.25, stratify="label")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", help="a CSV or JSON Lines file")
    parser.add_argument("--client", required=True, help="the heading of the silos")
    parser.add_argument("--label", required=True, help="the heading of the classes")
    parser.add_argument("--features", nargs="+", required=True, help="the headings of the inputs")
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args(arguments)

    train, test = silos(options.path, options.client, options.label, options.features)
    rounds = fl.Rounds(train, per_round=len(train), batch_size="full", framework="torch")
    tested = fl.Rounds(test, per_round=len(test), batch_size="full", framework="torch")[0]
    known = torch.tensor(train.dataset.column("x")[train.rows])
    mean = known.nanmean(0)
    deviation = (known - mean).square().nanmean(0).sqrt()
    weights = torch.zeros(len(options.features) + 1, int(np.max(train.dataset.column("label"))) + 1)

    def loss_of(weights, x, labels):
        # A missing value is NaN, and counts as the mean.
        scaled = ((x - mean) / deviation).nan_to_num()
        return nn.functional.cross_entropy(scaled @ weights[1:] + weights[0], labels)

    for number in range(options.rounds):
        step = torch.zeros_like(weights)
        for batches in rounds[number].values():
            for x, labels in batches:
                step += len(batches.dataset) / len(known) * torch.func.grad(loss_of)(weights, x, labels)
        weights -= step
        losses = {silo: loss_of(weights, *batch).item() for silo, own in tested.items() for batch in own}
        each = ", ".join(f"{silo} {loss:.3f}" for silo, loss in losses.items())
        print(f"round {number}: test loss {np.mean([*losses.values()]):.4f} ({each})")


if __name__ == "__main__":
    main()
