"""CIFAR-10 with DistributedDataParallel. Stop it at any moment, and start it again on any number of ranks.

torchrun --nproc-per-node 2 examples/distributed/ddp.py --root data
"""

import argparse
from pathlib import Path

import torch
from torch import distributed, nn

import feedline as fl


def main(options):
    distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    rank = distributed.get_rank()
    device = f"cuda:{distributed.get_node_local_rank()}" if torch.cuda.is_available() else "cpu"
    if torch.cuda.is_available():
        torch.cuda.set_device(device)

    shared = {"shard": "auto", "framework": "torch", "device": device}
    train, test = (fl.load("cifar10", split, options.root) for split in ("train", "test"))
    loader = fl.Loader(
        train, options.batch_size, shuffle=True, seed=0, transform=fl.presets.cifar10(), **shared
    )
    test_loader = fl.Loader(test, 256, transform=fl.presets.cifar10(train=False), last="pad", **shared)

    torch.manual_seed(0)
    layers = [
        nn.Conv2d(3, 32, 5, stride=2),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(4),
        nn.Flatten(),
        nn.Linear(512, 10),
    ]
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers).to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    if options.checkpoint.exists():
        for name, state in torch.load(options.checkpoint, map_location=device).items():
            parts[name].load_state_dict(state)

    def save():
        if rank == 0:  # The loader's state is the same on every rank.
            partial = options.checkpoint.with_suffix(".partial")
            torch.save({name: part.state_dict() for name, part in parts.items()}, partial)
            partial.replace(options.checkpoint)

    for epoch in range(loader.epoch, options.epochs):
        loader.set_epoch(epoch)
        trained = torch.zeros((), dtype=torch.int64, device=device)
        for step, (images, labels) in enumerate(loader, 1):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            trained += len(labels)
            if step % options.save_every == 0:
                save()
        save()
        distributed.all_reduce(trained)
        right, scored = evaluate(model.module, test_loader, device)
        if rank == 0:
            print(f"epoch {epoch}: trained on {trained}, {right} of {scored} right", flush=True)
    distributed.destroy_process_group()


@torch.no_grad()
def evaluate(model, loader, device):
    """Every test image counts exactly once, however many ranks there are."""
    totals = torch.zeros(2, dtype=torch.int64, device=device)
    for images, labels, valid in loader:
        totals += torch.stack([((model(images).argmax(1) == labels) & valid).sum(), valid.sum()])
    distributed.all_reduce(totals)
    return totals.tolist()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data")
    parser.add_argument("--checkpoint", type=Path, default="checkpoint.pt")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--batch-size", type=int, default=64, help="of each rank")
    parser.add_argument("--save-every", type=int, default=100, help="steps")
    main(parser.parse_args())
