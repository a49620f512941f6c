"""Photographs with Ray: its tasks read the images' sizes, and Ray Train runs the ranks.

python examples/distributed/ray_train.py photos --workers 2

On a cluster, set RAY_ADDRESS, and put the photographs, --results and FEEDLINE_CACHE where every node sees them.
"""

import local_ray  # isort: split

import argparse
from pathlib import Path

import ray
import ray.train.torch
import torch
from torch import nn

import feedline as fl


def train(config):
    loader, device = config["loader"], ray.train.torch.get_device()
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 32, 7, stride=4), nn.ReLU(), nn.AdaptiveAvgPool2d(2), nn.Flatten()]
    model = ray.train.torch.prepare_model(nn.Sequential(*layers, nn.Linear(128, config["classes"])))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    for epoch in range(config["epochs"]):
        totals = torch.zeros(2, device=device)
        for images, labels in loader:
            loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            totals[0] += len(labels)
            totals[1] += loss.detach() * len(labels)
        torch.distributed.all_reduce(totals)
        trained, loss = totals.tolist()
        ray.train.report({"loss": loss / trained})
        if ray.train.get_context().get_world_rank() == 0:
            print(f"epoch {epoch}: trained on {trained:.0f}, loss {loss / trained:.3f}", flush=True)


def main(options):
    with local_ray.running(cpus=options.workers):
        photographs = fl.read.image_folder(options.photographs).prepare(local_ray.RayExecutor())
        # The loader travels as the reader's call and its options, and finds its rank where it is iterated.
        augment = fl.presets.imagenet(size=options.size)
        loader = fl.Loader(
            photographs,
            options.batch_size,
            shuffle=True,
            seed=0,
            transform=augment,
            shard="auto",
            framework="torch",
        )
        ray.train.torch.TorchTrainer(
            train,
            train_loop_config={
                "loader": loader,
                "epochs": options.epochs,
                "classes": len(photographs.classes),
            },
            scaling_config=ray.train.ScalingConfig(num_workers=options.workers, use_gpu=options.gpu),
            run_config=ray.train.RunConfig(storage_path=str(options.results.absolute())),
        ).fit()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", help="a folder of class folders")
    parser.add_argument("--results", type=Path, default="ray_results")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--batch-size", type=int, default=64, help="of each worker")
    parser.add_argument("--size", type=int, default=224)
    main(parser.parse_args())
