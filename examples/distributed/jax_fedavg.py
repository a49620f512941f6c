"""Federated averaging on CIFAR-10, with all of a round's clients trained at once under jax.vmap.

python examples/distributed/jax_fedavg.py --root data
"""

import argparse

import jax
import jax.numpy as jnp

import feedline as fl

LEARNING_RATE = 0.02


def initial_weights():
    first, second = jax.random.split(jax.random.key(0))
    return 0.02 * jax.random.normal(first, (3072, 128)), 0.1 * jax.random.normal(second, (128, 10))


def logits(weights, images):
    return jax.nn.relu(images.reshape(len(images), -1) @ weights[0]) @ weights[1]


def local_step(weights, images, labels, valid):
    """One client's step. Once its rows have run out, nothing is valid and its weights stay as they are."""

    def loss(weights):
        chosen = jax.nn.log_softmax(logits(weights, images))[jnp.arange(len(labels)), labels]
        return -(chosen * valid).sum() / jnp.maximum(valid.sum(), 1)

    return jax.tree.map(lambda w, slope: w - LEARNING_RATE * slope, weights, jax.grad(loss)(weights))


cohort_step = jax.jit(jax.vmap(local_step))


def train_round(weights, cohort):
    local = jax.tree.map(lambda w: jnp.broadcast_to(w, (len(cohort), *w.shape)), weights)
    for images, labels, valid in cohort.stacked():  # Always (clients, batch, ...), so it compiles once.
        local = cohort_step(local, images, labels, valid)
    return jax.tree.map(lambda w: jnp.average(w, axis=0, weights=cohort.sizes), local)


def main(options):
    train, test = (fl.load("cifar10", split, options.root) for split in ("train", "test"))
    clients = fl.partition.dirichlet(train, options.clients, alpha=0.5, seed=0)
    augment = fl.presets.cifar10()
    rounds = fl.Rounds(
        clients, per_round=options.per_round, batch_size=32, transform=augment, framework="jax"
    )
    test_loader = fl.Loader(test, 1000, transform=fl.presets.cifar10(train=False), framework="jax")

    weights = initial_weights()
    for round in range(options.rounds):
        weights = train_round(weights, rounds[round])
        right = sum(int((logits(weights, x).argmax(1) == y).sum()) for x, y in test_loader)
        print(f"round {round}: {right} of {len(test)} right")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data")
    parser.add_argument("--clients", type=int, default=100)
    parser.add_argument("--per-round", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=50)
    main(parser.parse_args())
