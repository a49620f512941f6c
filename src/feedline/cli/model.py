"""The demo's model: a network with one hidden layer, in NumPy, trained by federated averaging."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from feedline.aliases import Array

_HIDDEN = 128
_RATE, _SERVER_MOMENTUM = 0.05, 0.7

Weights = list[Array]
Batches = Iterable[Any]


class FederatedModel:
    """FedAvg (McMahan et al., 2017), with momentum at the server (Hsu et al., 2019)."""

    def __init__(self, inputs: int, classes: int, seed: int) -> None:
        random = np.random.default_rng(seed)
        hidden = random.standard_normal((inputs, _HIDDEN), np.float32) * math.sqrt(1 / inputs)
        output = random.standard_normal((_HIDDEN, classes), np.float32) * math.sqrt(1 / _HIDDEN)
        self.weights = [hidden, np.zeros(_HIDDEN, np.float32), output, np.zeros(classes, np.float32)]
        self._velocity = [np.zeros_like(part) for part in self.weights]

    def train_round(self, cohort: Mapping[Any, Batches], progress: float) -> int:
        """`progress` runs from 0 to 1 over the rounds, and lowers the rate. Returns the samples seen."""
        rate = _RATE * (1 + math.cos(math.pi * progress)) / 2
        changes, total = [np.zeros_like(part) for part in self.weights], 0
        for batches in cohort.values():
            local, seen = [part.copy() for part in self.weights], 0
            for images, labels in batches:
                if len(labels):
                    _descend(local, images.reshape(len(images), -1), labels, rate)
                    seen += len(labels)
            for change, own, shared in zip(changes, local, self.weights, strict=True):
                change += seen * (own - shared)
            total += seen
        for shared, velocity, change in zip(self.weights, self._velocity, changes, strict=True):
            velocity *= _SERVER_MOMENTUM
            velocity += change / max(total, 1)
            shared += velocity
        return total

    def accuracy(self, batches: Batches) -> float:
        right = total = 0
        for images, labels in batches:
            if len(labels):
                _, scores = _forward(self.weights, images.reshape(len(images), -1))
                right += int((scores.argmax(axis=1) == labels).sum())
                total += len(labels)
        return right / max(total, 1)


def _forward(weights: Weights, inputs: Array) -> tuple[Array, Array]:
    hidden = np.maximum(inputs @ weights[0] + weights[1], 0)
    return hidden, hidden @ weights[2] + weights[3]


def _descend(weights: Weights, inputs: Array, labels: Array, rate: float) -> None:
    """One step of SGD on the cross-entropy, in place."""
    hidden, scores = _forward(weights, inputs)
    error = np.exp(scores - scores.max(axis=1, keepdims=True))
    error /= error.sum(axis=1, keepdims=True)
    error[np.arange(len(labels)), labels] -= 1
    error *= rate / len(labels)
    inner = (error @ weights[2].T) * (hidden > 0)
    weights[3] -= error.sum(axis=0)
    weights[2] -= hidden.T @ error
    weights[1] -= inner.sum(axis=0)
    weights[0] -= inputs.T @ inner
