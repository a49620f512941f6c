"""Federated averaging on CIFAR-10 in Flower's simulator. No data passes through Ray: each actor opens its client.

python examples/distributed/flower_simulation.py --root data
"""

import local_ray  # isort: split

import argparse
from pathlib import Path

import torch
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation
from torch import nn

import feedline as fl


def network(arrays=None):
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 32, 5, stride=2), nn.ReLU(), nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(512, 10)
    )
    if arrays is not None:
        model.load_state_dict(arrays.to_torch_state_dict())
    return model


def train(message, context):
    config, client = message.content["config"], context.node_config["partition-id"]
    # The split depends only on its seed, so every actor arrives at the same one, in milliseconds.
    dataset = fl.load("cifar10", "train", config["root"])
    clients = fl.partition.dirichlet(dataset, context.node_config["num-partitions"], alpha=0.5, seed=0)
    rounds = fl.Rounds(clients, per_round=1, batch_size=32, transform=fl.presets.cifar10(), framework="torch")

    model = network(message.content["arrays"])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    trained = 0
    for images, labels in rounds.cohort(config["server-round"], [client])[client]:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        trained += len(labels)
    reply = {"arrays": ArrayRecord(model.state_dict()), "metrics": MetricRecord({"num-examples": trained})}
    return Message(RecordDict(reply), reply_to=message)


def count_examples(replies, key):
    return MetricRecord({"trained": sum(reply["metrics"][key] for reply in replies)})


def main(options):
    test = fl.load("cifar10", "test", options.root)
    test_loader = fl.Loader(test, 256, transform=fl.presets.cifar10(train=False), framework="torch")
    server, client = ServerApp(), ClientApp()
    client.train()(train)

    @torch.no_grad()
    def evaluate(_, arrays):
        model = network(arrays)
        return MetricRecord({"right": sum(int((model(x).argmax(1) == y).sum()) for x, y in test_loader)})

    @server.main()
    def coordinate(grid, _):
        strategy = FedAvg(
            fraction_train=0.01,  # So that min_train_nodes decides.
            fraction_evaluate=0,
            min_train_nodes=options.per_round,
            min_available_nodes=options.clients,
            train_metrics_aggr_fn=count_examples,
        )
        config = ConfigRecord({"root": str(options.root.absolute())})
        start = ArrayRecord(network().state_dict())
        result = strategy.start(grid, start, options.rounds, train_config=config, evaluate_fn=evaluate)
        for round, metrics in result.train_metrics_clientapp.items():
            right = result.evaluate_metrics_serverapp[round]["right"]
            print(f"round {round}: trained on {metrics['trained']}, {right} of {len(test)} right")

    with local_ray.running(cpus=options.actors):
        run_simulation(server, client, options.clients, backend_config={"client_resources": {"num_cpus": 1}})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default="data")
    parser.add_argument("--clients", type=int, default=100)
    parser.add_argument("--per-round", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--actors", type=int, default=2)
    main(parser.parse_args())
