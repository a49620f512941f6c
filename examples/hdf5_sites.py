"""Split learning over sites in one HDF5 file, laid out as examples/<site>/{pixels,label}.

    python examples/hdf5_sites.py train.h5 --test val.h5 --sites 0 2

Labels are real numbers, such as bone ages. Each step takes one batch from every site of the round.
"""

import argparse

import torch
from torch import nn

import feedline as fl
from feedline import transforms as T


def training_rounds(path, per_round, batch_size, steps, threads=None):
    sites = fl.partition.by_column(fl.read.hdf5(path), "client")
    augment = [T.RandomCrop(224), T.RandomRot90(), T.RandomHorizontalFlip()]
    return fl.Rounds(
        sites,
        per_round=per_round or len(sites),
        batch_size=batch_size,
        local_steps=steps,
        last="drop",
        transform=augment,
        framework="torch",
        threads=threads,
    )


def evaluation(path, batch_size, threads=None):
    centre = [T.CenterCrop(224)]
    return fl.Loader(fl.read.hdf5(path), batch_size, transform=centre, framework="torch", threads=threads)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", help="the training file")
    parser.add_argument("--test", help="the evaluation file (default: the training file)")
    chosen = parser.add_mutually_exclusive_group()
    chosen.add_argument(
        "--sites", nargs="+", help="the sites of every round; one may come twice (default: all)"
    )
    chosen.add_argument("--per-round", type=int, help="draw this many sites each round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=20, help="in a round")
    parser.add_argument("--batch-size", type=int, default=32, help="at each site")
    parser.add_argument("--threads", type=int, help="that load; with 0, the loop's own does")
    options = parser.parse_args(arguments)

    torch.manual_seed(0)
    rounds = training_rounds(
        options.path, options.per_round, options.batch_size, options.steps, options.threads
    )
    test = evaluation(options.test or options.path, options.batch_size, options.threads)
    count = len(test.dataset)
    at_sites = nn.Sequential(nn.BatchNorm2d(3, momentum=None), nn.Conv2d(3, 16, 8, 8), nn.ReLU())
    at_server = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 1), nn.Flatten(0))
    model = nn.Sequential(at_sites, at_server)
    optimizer = torch.optim.Adam(model.parameters(), 0.002)

    for number in range(options.rounds):
        cohort = rounds.cohort(number, options.sites) if options.sites else rounds[number]
        model.train()
        # Shaped (sites, batch, ...). `valid` is False only where a site has less than one batch in all.
        for images, labels, valid in cohort.stacked():
            loss = nn.functional.l1_loss(model(images[valid]), labels[valid].float().flatten())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            error = sum((model(images) - labels.flatten()).abs().sum() for images, labels in test) / count
        print(f"round {number}: sites {list(cohort.ids)}, test loss {error:.4f} on {count} samples")


if __name__ == "__main__":
    main()
