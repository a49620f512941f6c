"""What the engine is asked to load: a sequence of batches, of which it can be told any run."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.order.steps import offsets_of


class Picks(NamedTuple):
    """The samples of consecutive batches."""

    rows: Array
    keys: Array
    """The uint64 that each sample's random draws come from."""
    counts: Array
    """The number of samples in each batch."""
    places: Array | None = None
    """Each sample's place in its padded batch. By default they fill it from the front."""
    chains: Array | None = None
    """What to ask `Schedule.chain` for each sample's transforms, where they differ."""


class Schedule(ABC):
    identity: Hashable
    """Equal for schedules of the same batches, so that what was prefetched is found again."""
    steps: int
    batch_shape: tuple[int, ...]
    """Of the largest batch: (batch size,), or (clients, batch size)."""
    padded: bool = False
    """Whether every batch has that shape, and a field `valid`."""
    seed: int = 0
    epoch: int = 0
    """Or the round."""
    is_read_in_order = True
    """Otherwise, batches that were prefetched and passed over may yet be asked for."""

    @abstractmethod
    def picks(self, first: int, stop: int) -> Picks:
        """Batches first..stop-1. It is called from any thread."""

    def following(self) -> "Schedule | None":
        """What will probably be asked for next."""
        return None

    def chain(self, number: int) -> Any:
        """The Chain that one of `Picks.chains` stands for."""
        raise NotImplementedError


class Listed(Schedule):
    """Batches whose rows and keys are given."""

    def __init__(self, rows: Array, counts: Array, keys: Array) -> None:
        self.rows, self.counts, self._keys = rows, counts, keys
        self.bounds = offsets_of(counts)
        self.identity, self.steps, self.batch_shape = object(), len(counts), (int(counts.max()),)
        self.next: Listed | None = None

    @classmethod
    def of_batch(cls, rows: Array, keys: Array | None = None) -> "Listed":
        return cls(rows, np.array([len(rows)]), np.zeros(len(rows), np.uint64) if keys is None else keys)

    def picks(self, first: int, stop: int) -> Picks:
        part = slice(self.bounds[first], self.bounds[stop])
        return Picks(self.rows[part], self._keys[part], self.counts[first:stop])

    def following(self) -> "Listed | None":
        return self.next
