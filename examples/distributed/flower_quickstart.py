"""Flower's PyTorch quickstart with Feedline as its loader. Only `load_data` differs: the loops stay as they were.

python examples/distributed/flower_quickstart.py --dataset uoft-cs/cifar10
"""

import local_ray  # isort: split

import argparse

import torch
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation
from flwr_datasets import FederatedDataset
from torch import nn

import feedline as fl
from feedline import transforms as T


def load_data(dataset, partition_id, num_partitions):
    partition = FederatedDataset(dataset=dataset, partitioners={"train": num_partitions}).load_partition(
        partition_id
    )
    train, test = fl.from_table(partition).rename(image="img").split(0.2, seed=42)
    options = {"transform": [T.Normalize([0.5] * 3, [0.5] * 3)], "framework": "torch"}
    return fl.Loader(train, 32, shuffle=True, **options), fl.Loader(test, 32, **options)


def network():
    return nn.Sequential(
        nn.Conv2d(3, 16, 5, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(256, 10)
    )


def opened(message, context):
    """The model that the server sent, and this node's two loaders."""
    model, node = network(), context.node_config
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    return model, *load_data(
        message.content["config"]["dataset"], node["partition-id"], node["num-partitions"]
    )


def train(message, context):
    model, loader, _ = opened(message, context)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    for batch in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(batch["img"]), batch["label"]).backward()
        optimizer.step()
    metrics = MetricRecord({"num-examples": len(loader.dataset)})
    return Message(
        RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics}), reply_to=message
    )


def evaluate(message, context):
    model, _, loader = opened(message, context)
    right = sum((model(batch["img"]).argmax(1) == batch["label"]).sum().item() for batch in loader)
    metrics = MetricRecord({"accuracy": right / len(loader.dataset), "num-examples": len(loader.dataset)})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)


def main(options):
    server, client = ServerApp(), ClientApp()
    client.train()(train)
    client.evaluate()(evaluate)

    @server.main()
    def coordinate(grid, _):
        torch.manual_seed(0)
        start, config = ArrayRecord(network().state_dict()), ConfigRecord({"dataset": options.dataset})
        strategy = FedAvg(min_available_nodes=options.clients)
        result = strategy.start(grid, start, options.rounds, train_config=config, evaluate_config=config)
        for round, metrics in result.evaluate_metrics_clientapp.items():
            print(f"round {round}: {100 * metrics['accuracy']:.0f}% right")

    with local_ray.running(cpus=options.actors):
        run_simulation(server, client, options.clients, backend_config={"client_resources": {"num_cpus": 1}})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="uoft-cs/cifar10", help="on the Hugging Face Hub, or a folder")
    parser.add_argument("--clients", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--actors", type=int, default=2)
    main(parser.parse_args())
