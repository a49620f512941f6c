"""What the engine is asked to load: a sequence of batches, of which it can be told any run."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple

from feedline.aliases import Array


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
